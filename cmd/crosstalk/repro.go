package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/analyzers/report"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/retry"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// reproRecall is how many bytes of a capture's calls repro keeps in mind.
const reproRecall = 512 << 20

func (a *app) reproCommand() *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "repro FINGERPRINT CAPTURE...",
		Short: "Send the calls behind one finding again, to try a fix",
		Long: `Send only the calls behind one finding again, with fresh markers, ids and tokens.
It exits 1 if the server still leaks, 0 if it holds, and 3 if it cannot tell.

The server and the users are the config's or the flags', and else those of the capture.`,
		Example: "  crosstalk repro 3f9c1e0a52b7 run.jsonl",
		Args:    between(2, -1, "crosstalk repro 3f9c1e0a52b7 run.jsonl"),
		RunE:    func(_ *cobra.Command, args []string) error { return a.repro(args[0], args[1:], f) },
	}
	a.flags.addTarget(cmd)
	a.flags.addProbing(cmd)
	a.flags.addOutputs(cmd)
	f.addUsers(cmd)
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "list the calls and send none")
	return cmd
}

func (a *app) repro(fingerprint string, files []string, f sweepFlags) error {
	stop, hurry := a.onSignals()
	cfg, err := a.flags.load()
	if err != nil {
		return err
	}
	recorded, run, err := a.recall(cfg, files)
	if err != nil {
		return err
	}
	plan, err := retry.New(recorded, fingerprint, cfg.Probes.Config)
	if err != nil {
		return err
	}
	a.Out.Paragraph("", console.Line(plan.Intro()))
	if plan.Obstacle != "" {
		a.code = exitInconclusive
		a.showOutcome(retry.Outcome{Verdict: analyzers.Inconclusive, Reasons: []analyzers.Doubt{{Cause: plan.Obstacle, Fix: plan.WayOut}}, Text: "No call was sent."})
		return nil
	}
	if f.dryRun {
		for _, line := range plan.Calls() {
			a.Out.Printf("  %s\n", console.Line(line))
		}
		a.Out.Printf("\nThis was a dry run: nothing was sent.\n")
		return nil
	}
	if err := a.completeFrom(cfg, run, f); err != nil {
		return err
	}
	s, err := a.newSession(cfg, sessionOptions{results: a.Out, brief: true})
	if err != nil {
		return err
	}
	defer s.abandon()
	o, err := s.startClient(stop)
	if err != nil {
		return err
	}
	left, err := plan.Run(stop, o, cfg.Policy().Sharing.GroupClaim)
	if err != nil {
		return err
	}
	return s.finishRepro(hurry, plan, left)
}

// recall audits the captures as crosstalk audit would, and returns the first one's start too.
func (a *app) recall(cfg *config.Config, files []string) (*analyzers.Result, *traffic.Run, error) {
	if slices.ContainsFunc(files, func(file string) bool { return a.flags.capture != "" && sameFile(file, a.flags.capture) }) {
		return nil, nil, errors.New("--capture would replace the capture that is read\nhint: give it another name")
	}
	o := analyzers.Options{Recall: reproRecall}
	if cfg.Path != "" {
		o.Policy = rig.Policy(cfg)
	}
	audit := &startKeeper{Audit: analyzers.New(o), run: &traffic.Run{}}
	if err := a.readCaptures(cfg, files, audit); err != nil {
		return nil, nil, err
	}
	return audit.Result(), audit.run, nil
}

// startKeeper keeps the description of the first run that names a target. That ends in ? if it lacks a query.
type startKeeper struct {
	*analyzers.Audit
	run *traffic.Run
}

func (k *startKeeper) Observe(e *traffic.Event) {
	if e.Run != nil && k.run.Target == "" {
		k.run = new(*e.Run)
	}
	// A run's target is recorded without its query, which may choose what is served.
	if e.Kind == traffic.KindRequest && e.Transport == traffic.StreamableHTTP && strings.Contains(e.Path, "?") && !strings.HasSuffix(k.run.Target, "?") {
		k.run.Target += "?"
	}
	k.Audit.Observe(e)
}

// completeFrom takes from the recorded run what neither the config nor the flags say. Who
// authorized it is not among that: a file cannot allow a target that is not local.
func (a *app) completeFrom(cfg *config.Config, run *traffic.Run, f sweepFlags) error {
	named, err := f.identities()
	switch {
	case err != nil:
		return err
	case len(named) > 0:
		cfg.Identities = named
	case len(cfg.Identities) == 0:
		for _, login := range run.Logins {
			if _, set := os.LookupEnv(login.TokenEnv); login.TokenEnv != "" && !set {
				return fmt.Errorf("%.60q, which held %.60q's token, is not set\nhint: set it, or give --token-env once for each user", login.TokenEnv, login.Name)
			} else if set {
				a.Log.Info().Str("name", login.Name).Str("token_env", login.TokenEnv).Msg("a user from the capture")
				cfg.Identities = append(cfg.Identities, config.Identity{Name: login.Name, Source: config.Source{TokenEnv: login.TokenEnv}, Header: login.Header})
			}
		}
	}
	if cfg.Target == "" && len(cfg.Command) == 0 {
		if config.CheckURL(run.Target) != nil || strings.Contains(run.Target, distinct.PlaceholderStart) || strings.HasSuffix(run.Target, "?") {
			return errors.New("the capture does not give the server's whole address\nhint: add --target URL, or run this beside the run's " + config.DefaultFile)
		}
		cfg.Target = run.Target
	}
	if len(cfg.Identities) < 2 {
		return errors.New("repro needs the two users' tokens\nhint: give --token-env NAME once for each, or run this beside the run's " + config.DefaultFile)
	}
	// The question is whether the fault is there, whatever is waived or required.
	cfg.Waivers, cfg.Require = nil, nil
	if len(cfg.Command) > 0 {
		return checkProgram(cfg.Command[0])
	}
	return nil
}

func (s *session) finishRepro(hurry context.Context, plan *retry.Plan, left []string) error {
	captureErr := s.endRecording(hurry)
	result, a := s.audit.Result(), s.app
	outcome := plan.Judge(result)
	a.code = exitCode(outcome.Verdict)
	reportErr := a.writeReports(result, s.Config)
	a.SetLive(false)
	if outcome.Finding != nil {
		a.Out.Printf("\n")
		_ = report.Finding(a.Out, *outcome.Finding, a.Out.Style) // the stream remembers a failure
	}
	for _, other := range outcome.Others {
		a.Out.Paragraph("", "Also seen: "+console.Line(other.Rule+": "+other.Summary))
	}
	if len(left) > 0 {
		slices.Sort(left)
		a.Out.Paragraph("", fmt.Sprintf("Left on the server, since no call in the capture is known to delete it: %d made by %s", len(left), console.Line(strings.Join(slices.Compact(left), ", "))))
	}
	a.showOutcome(outcome)
	return errors.Join(captureErr, reportErr, s.ServerErr())
}

func (a *app) showOutcome(o retry.Outcome) {
	for _, reason := range o.Reasons {
		a.Out.Paragraph("  ", "- "+console.Line(reason.Cause))
		if reason.Fix != "" {
			a.Out.Paragraph("    ", "fix: "+console.Line(reason.Fix))
		}
	}
	style := cmp.Or(map[analyzers.Verdict]console.Tone{analyzers.Leak: console.Bad, analyzers.OK: console.Good}[o.Verdict], console.Strong)
	a.Out.Printf("%s  %s\n", a.Out.Paint(style, strings.ToUpper(string(o.Verdict))), console.Line(o.Text))
}
