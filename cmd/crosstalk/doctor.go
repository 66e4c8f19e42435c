package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/advice"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config against the server, before a probe",
		Long: `Show who each identity is, that they differ, that the server accepts each, and
what each probe still needs. For Keycloak, Entra and Okta tokens it gives the
config lines that they call for. It reads the server's lists and calls no tool.

It exits 0 if a probe could reach a verdict, 3 if something would keep it from
one, and 2 if a token or the server cannot be had at all.`,
		Args: between(0, 0, "crosstalk doctor --config crosstalk.yaml"),
		RunE: func(*cobra.Command, []string) error { return a.doctor() },
	}
	a.flags.addTarget(cmd)
	a.flags.addProbing(cmd)
	return cmd
}

func (a *app) doctor() error {
	stop, _ := a.onSignals()
	cfg, err := a.flags.loadServer()
	if err != nil {
		return err
	}
	r, err := a.newRig(cfg)
	if err != nil {
		return err
	}
	defer r.Stop(stop)
	o, err := a.startLooking(stop, r)
	if err != nil {
		return err
	}
	checkup, err := probe.Check(stop, o)
	if err != nil {
		return err
	}
	d := &diagnosis{out: a.Out, cfg: cfg, Checkup: checkup}
	d.showServer()
	d.showIdentities()
	d.showAdvice()
	d.showProbes()
	if a.code = d.conclude(); a.code != exitOK && len(checkup.Callers) > 0 && !r.Answered() {
		a.code = exitError
	}
	return nil
}

// diagnosis prints a checkup, and counts what must be mended.
type diagnosis struct {
	*probe.Checkup
	out      *console.Stream
	cfg      *config.Config
	problems int
}

func (d *diagnosis) heading(text string) { d.out.Printf("%s\n", d.out.Paint(console.Strong, text)) }

func (d *diagnosis) line(tone console.Tone, mark, text string) {
	const indent = "           "
	d.out.Printf("  %s %s\n", d.out.Paint(tone, fmt.Sprintf("%-8s", mark)), strings.ReplaceAll(console.Clean(text), "\n", "\n"+indent))
}

func (d *diagnosis) good(format string, args ...any) {
	d.line(console.Good, "ok", fmt.Sprintf(format, args...))
}

func (d *diagnosis) bad(format string, args ...any) {
	d.problems++
	d.line(console.Bad, "problem", fmt.Sprintf(format, args...))
}

func (d *diagnosis) showServer() {
	d.heading("Server")
	where := traffic.ShowAddress(d.cfg.Target)
	if where == "" {
		where = programName(d.cfg.Command)
	}
	if d.Server == nil {
		d.line(console.Unsure, "unknown", where+" let nobody read its lists")
		return
	}
	d.good("%s is %s", where, describeServer(d.Server))
}

func describeServer(s *probe.Server) string {
	name := console.Line(cmp.Or(strings.TrimSpace(s.Name+" "+s.Version), "an MCP server"))
	return fmt.Sprintf("%.80s, on revision %s, with %s and %s", name, console.Line(s.Revision), count(len(s.Tools), "tool"), count(len(s.Templates), "resource template"))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func (d *diagnosis) showIdentities() {
	d.heading("\nIdentities")
	for _, c := range d.Callers {
		if c.Credential != nil {
			d.showCredential(c.Name, c.Credential)
		}
		if c.Err != nil {
			d.bad("%v", c.Err)
		} else {
			d.good("the server accepts %s", c.Name)
		}
	}
	if len(d.Callers) < 2 {
		d.bad("the config has %d of the two identities that a probe needs\nhint: list them under identities, as in bob: {token_env: BOB_TOKEN}", len(d.Callers))
		return
	}
	d.showDifference()
}

func (d *diagnosis) showCredential(name string, c *traffic.Credential) {
	if !c.Identity.Known() {
		d.bad("%s is nobody: %s\nhint: give the issuer a subject_claim, or the identity a subject", name, c.Problem)
		return
	}
	who := fmt.Sprintf("%s is subject %q", name, c.Identity.Subject)
	if c.Identity.Issuer != "" {
		who += " of " + console.Line(c.Identity.Issuer)
	}
	d.good("%s%s", who, describeCredential(c))
	switch {
	case c.Signature == traffic.Invalid:
		d.bad("%s's token is not signed by the keys at its issuer's jwks\nhint: check that address, and that the token is from this environment", name)
	case c.Signature == traffic.Unverifiable:
		d.bad("the keys to check %s's token could not be fetched\nhint: check the issuer's jwks address", name)
	case c.Expires != 0 && time.Now().Unix() >= c.Expires:
		d.bad("%s's token expired at %s\nhint: get a new one; a token_command is rerun near expiry", name, time.Unix(c.Expires, 0).UTC().Format(time.DateTime+" MST"))
	case c.Machine:
		d.line(console.Unsure, "note", name+"'s token stands for a client, not a user; that serves only if the server keeps clients apart")
	case c.Claims["cnf"] != "":
		d.line(console.Unsure, "note", name+"'s token is bound to a key, which a probe does not have; watch a real client with proxy listen")
	}
}

func describeCredential(c *traffic.Credential) string {
	var facts []string
	switch {
	case c.Format == "":
		return ""
	case c.Format != traffic.JWT:
		facts = append(facts, string(c.Format)+" token, so the config is taken at its word")
	case c.Signature == traffic.Valid:
		facts = append(facts, "signature checked")
	case c.Signature == traffic.Unchecked:
		facts = append(facts, "signature not checked, as no configured jwks can check it")
	}
	if len(c.Audience) > 0 {
		facts = append(facts, "audience "+strings.Join(c.Audience, " "))
	}
	if len(c.Scope) > 0 {
		facts = append(facts, "scope "+strings.Join(c.Scope, " "))
	}
	if left := time.Until(time.Unix(c.Expires, 0)); left > 0 {
		facts = append(facts, "expires in "+count(int(left.Round(time.Minute).Minutes()), "minute"))
	}
	if len(facts) == 0 {
		return ""
	}
	return "\n" + console.Line(strings.Join(facts, "; "))
}

// showDifference checks that no two identities are one user, and that the policy
// lets nothing cross between the two that probes use.
func (d *diagnosis) showDifference() {
	before := d.problems
	for i, a := range d.Callers {
		for _, b := range d.Callers[i+1:] {
			if a.Credential == nil || b.Credential == nil {
				continue
			}
			if a.Credential.Fingerprint == b.Credential.Fingerprint || a.Credential.Identity.Known() && a.Credential.Identity == b.Credential.Identity {
				d.bad("%s and %s are one user\nhint: give each the token of an account of its own", a.Name, b.Name)
			}
		}
	}
	a, b := d.Callers[0], d.Callers[1]
	if a.Credential == nil || b.Credential == nil || !a.Credential.Identity.Known() || !b.Credential.Identity.Known() {
		return
	}
	if claim := d.cfg.Sharing.GroupClaim; claim != "" && a.Credential.Claims[claim] != "" && a.Credential.Claims[claim] == b.Credential.Claims[claim] {
		d.bad("%s and %s have the same %s, so they may share everything\nhint: list users of two groups first", a.Name, b.Name, claim)
	}
	for _, c := range d.Callers[:2] {
		if slices.Contains(d.cfg.Sharing.Trusted, c.Name) || slices.Contains(d.cfg.Sharing.Trusted, c.Credential.Identity.Subject) {
			d.bad("%s is trusted, and so may see everything\nhint: list two ordinary users first", c.Name)
		}
	}
	if d.problems == before {
		d.good("%s and %s are different users; probes use them as A and B", a.Name, b.Name)
	}
}

func (d *diagnosis) showAdvice() {
	var credentials []*traffic.Credential
	for _, c := range d.Callers {
		credentials = append(credentials, c.Credential)
	}
	for _, a := range advice.For(d.cfg, credentials) {
		d.heading(fmt.Sprintf("\n%s tokens from %s", a.Provider, console.Line(a.Issuer)))
		for _, reason := range a.Reasons {
			d.out.Paragraph("  ", reason)
		}
		if a.YAML != "" {
			d.out.Printf("  Merge these lines into %s:\n\n%s", d.cfg.Path, a.YAML)
		}
	}
}

func (d *diagnosis) showProbes() {
	d.heading("\nProbes")
	for _, err := range d.Problems {
		d.bad("%v", err)
	}
	var needs []string
	classes := map[string][]string{}
	for _, script := range d.Plan {
		if script.Needs != "" && slices.Contains(d.cfg.Require, script.Class) {
			d.bad("%s is required, and needs %s", script.Class, script.Needs)
			continue
		}
		if classes[script.Needs] == nil && script.Needs != "" {
			needs = append(needs, script.Needs)
		}
		classes[script.Needs] = append(classes[script.Needs], script.Class)
	}
	if ready := classes[""]; ready != nil {
		d.line(console.Good, "set up", strings.Join(ready, ", "))
	}
	for _, need := range needs {
		d.line(console.Faint, "skipped", strings.Join(classes[need], ", ")+", for want of "+need)
	}
	if !d.cfg.Probes.NamesCalls() && len(d.cfg.Require) == 0 {
		d.bad("the config names no call, so no user's data would be tested\nhint: describe a record under probes, or uncomment the guesses that \"crosstalk init\" wrote there")
	}
}

func (d *diagnosis) conclude() (exit int) {
	if d.problems == 0 {
		d.out.Printf("\nReady. \"crosstalk probe --dry-run\" lists the calls, and \"crosstalk probe\" makes them.\n")
		return exitOK
	}
	d.out.Printf("\n%s to mend before a probe can reach a verdict.\n", count(d.problems, "problem"))
	if slices.ContainsFunc(d.Callers, func(c probe.Caller) bool { return c.Credential == nil }) {
		return exitError
	}
	return exitInconclusive
}
