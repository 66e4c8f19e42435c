package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/analyzers/report"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

const demoConfig = `audience: https://notes.example.com
login: {listen: "127.0.0.1:0"}
identities:
  alice: {scope: [notes:read, orders:read]}
  bob: {scope: [notes:read, orders:read]}
upstreams:
  orders: {listen: "127.0.0.1:0", audience: https://orders.example.com}
` + practice.Probes

func (a *app) demoCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "demo [CLASS|sweep]",
		Short: "Catch a leaky practice server, then clear its safe twin",
		Long: `Probe a leaky practice server and then its safe twin, on loopback. It exits 0 when
the first is caught and the second is cleared. With no class it shows
notification and delegation. A report or a capture is of the first leaky server.

"demo sweep" sweeps a practice CRM whose export lacks one check, and then the mended one.`,
		Example:   "  crosstalk demo\n  crosstalk demo sweep\n  crosstalk demo session --report demo.html\n  crosstalk demo --all",
		ValidArgs: append(classNames(), "sweep"),
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case !slices.Contains(args, "sweep"):
				return a.demo(args, all)
			case all || len(args) > 1:
				return errors.New("sweep and a class are both given\nhint: keep one")
			}
			return a.demoSweep()
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every leak class")
	a.flags.addOutputs(cmd)
	return cmd
}

// lesson is the demo of one class.
type lesson struct {
	practice.Scenario
	leaky, safe *analyzers.Result
}

func (a *app) demo(names []string, all bool) error {
	started := time.Now()
	classes, err := findClasses(names)
	switch {
	case err != nil:
		return err
	case all && len(classes) > 0:
		return errors.New("--all and a class are both given\nhint: keep one")
	case all:
		classes = classNames()
	case len(classes) == 0:
		classes = []string{"notification", "delegation"}
	}
	var lessons []*lesson
	var runs []demoRun
	for _, class := range classes {
		scenario, ok := practice.ForClass(class)
		if !ok {
			return fmt.Errorf("there is no practice server for %s\nhint: \"crosstalk rules %[1]s\" describes the class", class)
		}
		l := &lesson{Scenario: scenario}
		lessons, runs = append(lessons, l), append(runs, probePractice(class, l.Leaky, &l.leaky), probePractice(class, l.Safe, &l.safe))
	}
	if err := a.runDemos("probing the practice servers", runs); err != nil {
		return err
	}
	failures := []error{a.writeReports(lessons[0].leaky, &config.Config{})}
	for _, l := range lessons {
		failures = append(failures, a.showLesson(l, !all))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	a.Out.Printf("Caught %d of %[1]d leaky servers and cleared their safe twins, in %.1f s.\n", len(lessons), time.Since(started).Seconds())
	a.Out.Printf("For your own server: crosstalk init URL\n")
	return nil
}

// probePractice is what "crosstalk probe CLASS" does, to a practice server.
func probePractice(class string, twin func(practice.Options) practice.Options, result **analyzers.Result) demoRun {
	return demoRun{
		Run:    traffic.Run{Command: "crosstalk demo " + class, Target: "the practice notes server", Required: []string{class}},
		config: demoConfig, result: result,
		serve: func(r *rig.Rig) (demoServer, error) {
			return practice.Start(twin(practice.Options{
				Issuers:  []practice.Issuer{{Name: r.Login.Issuer(""), JWKS: r.Login.JWKSURL(""), TokenURL: r.Login.TokenURL("")}},
				Audience: r.Config.Audience, Upstream: r.Upstreams[0].URL(), UpstreamAudience: r.Config.Upstreams[0].Audience,
			}))
		},
		drive: func(ctx context.Context, _ *config.Config, o probe.Options) error {
			o.Classes = []string{class}
			return probe.Run(ctx, o)
		},
	}
}

// showLesson prints what was seen, and fails if that is not a catch and a clearing.
func (a *app) showLesson(l *lesson, inFull bool) error {
	class, _ := rules.FindClass(l.Class())
	caught := slices.IndexFunc(l.leaky.Findings, func(f analyzers.Finding) bool { return f.Rule == l.Rule && f.Verdict == analyzers.Leak })
	a.Out.Printf("%s: %s\n", a.Out.Paint(console.Strong, classTitle(class)), class.Crosses)
	if inFull {
		a.Out.Printf("\n")
		a.Out.Paragraph("", "The leaky server: "+l.Story)
	}
	switch {
	case caught < 0:
		_ = report.Text(a.Out, l.leaky, a.Out.Style) // the stream remembers a failure
		return fmt.Errorf("the leaky %s server was not caught by %s\nhint: this is a fault in Crosstalk; please report it with the output above", class.Name, l.Rule)
	case inFull:
		_ = report.Finding(a.Out, l.leaky.Findings[caught], a.Out.Style)
		a.Out.Printf("Its safe twin, probed in the same way:\n")
	default:
		a.Out.Printf("%s  %s  %s\n", a.Out.Paint(console.Bad, "LEAK"), l.Rule, console.Line(l.leaky.Findings[caught].Summary))
	}
	if l.safe.Verdict != analyzers.OK {
		_ = report.Text(a.Out, l.safe, a.Out.Style)
		return fmt.Errorf("the safe %s server was not cleared\nhint: this is a fault in Crosstalk; please report it with the output above", class.Name)
	}
	var held []string
	for _, rule := range l.safe.Rules {
		if rule.Class == class.Name && rule.Verdict == analyzers.OK {
			held = append(held, strings.TrimPrefix(rule.ID, class.Name+"/"))
		}
	}
	a.Out.Printf("%s    %s  nothing crossed; held: %s\n\n", a.Out.Paint(console.Good, "OK"), classTitle(class), strings.Join(held, ", "))
	return nil
}
