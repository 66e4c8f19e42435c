package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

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

// demoConfig is an ordinary config, but for the target, which has no port yet.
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
		Use:   "demo [CLASS]",
		Short: "Catch a leaky practice server, then clear its safe twin",
		Long: `Probe a leaky practice server and then its safe twin, on loopback. It exits 0 when
the first is caught and the second is cleared. With no class it shows
notification and delegation. A report or a capture is of the first leaky server.`,
		Example:   "  crosstalk demo\n  crosstalk demo session --report demo.html\n  crosstalk demo --all",
		ValidArgs: classNames(),
		RunE:      func(_ *cobra.Command, args []string) error { return a.demo(args, all) },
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
	stop, _ := a.onSignals()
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
	if err := checkReports(a.flags.reports, a.flags.capture); err != nil {
		return err
	}
	// The demo is over in a moment, so the error that close returns is soon enough.
	recording, err := newLateCapture(a.flags.capture, a.flags.overwrite, func(error) {})
	if err != nil {
		return err
	}
	a.Progress("probing the practice servers")
	lessons, err := a.teach(stop, classes, recording)
	if err := errors.Join(err, recording.close()); err != nil {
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

// teach probes every server at once, since each probe mostly waits.
func (a *app) teach(stop context.Context, classes []string, recording *lateCapture) ([]*lesson, error) {
	var lessons []*lesson
	for _, class := range classes {
		scenario, ok := practice.ForClass(class)
		if !ok {
			return nil, fmt.Errorf("there is no practice server for %s\nhint: \"crosstalk rules %[1]s\" describes the class", class)
		}
		lessons = append(lessons, &lesson{Scenario: scenario})
	}
	// One signing key serves all the login servers: making one is the slowest step.
	keys, err := os.MkdirTemp("", "crosstalk-demo-")
	if err == nil {
		defer os.RemoveAll(keys)
		if err := rig.MakeKeys(keys); err != nil {
			return nil, err
		}
	}
	o := rig.Options{KeyDir: keys, Log: zerolog.Nop()}
	if a.flags.output.Verbose {
		o.Log = a.Log
	}
	runs, ctx := errgroup.WithContext(stop)
	for i, l := range lessons {
		var observers []traffic.Observer
		if i == 0 && recording != nil {
			observers = append(observers, recording)
		}
		runs.Go(func() (err error) {
			l.leaky, err = probePractice(ctx, l.Class(), l.Leaky, o, observers...)
			return err
		})
		runs.Go(func() (err error) {
			l.safe, err = probePractice(ctx, l.Class(), l.Safe, o)
			return err
		})
	}
	if err := runs.Wait(); stop.Err() != nil {
		return nil, errors.New("the demo was interrupted")
	} else if err != nil {
		return nil, err
	}
	return lessons, nil
}

// probePractice does what "crosstalk probe CLASS" does, to a practice server.
func probePractice(ctx context.Context, class string, twin func(practice.Options) practice.Options, o rig.Options, observers ...traffic.Observer) (*analyzers.Result, error) {
	cfg, err := config.Parse("the demo's config", demoConfig)
	if err != nil {
		return nil, err
	}
	r, err := rig.New(cfg, o)
	if err != nil {
		return nil, err
	}
	defer r.Stop(ctx)
	audit := analyzers.New(analyzers.Options{})
	run := traffic.Run{Version: version(), Command: "crosstalk demo " + class, Target: "the practice notes server", Required: []string{class}}
	if err := r.Record(run, append(observers, audit)...); err != nil {
		return nil, err
	}
	if err := r.StartBackstage(); err != nil {
		return nil, err
	}
	server, err := practice.Start(twin(practice.Options{
		Issuers:  []practice.Issuer{{Name: r.Login.Issuer(""), JWKS: r.Login.JWKSURL(""), TokenURL: r.Login.TokenURL("")}},
		Audience: cfg.Audience, Upstream: r.Upstreams[0].URL(), UpstreamAudience: cfg.Upstreams[0].Audience,
	}))
	if err != nil {
		return nil, err
	}
	defer server.Close()
	cfg.Target = server.URL()
	if err := r.StartProxy("", nil); err != nil {
		return nil, err
	}
	probing, err := r.ProbeOptions(ctx)
	if err != nil {
		return nil, err
	}
	probing.Classes = []string{class}
	if err := probe.Run(ctx, probing); err != nil {
		return nil, err
	}
	r.Stop(ctx)
	return audit.Result(), nil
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
