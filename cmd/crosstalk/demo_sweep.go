package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/analyzers/report"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/internal/practice/apps"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/sweep"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// demoSweep sweeps a CRM that gets its main read right and its export wrong.
func (a *app) demoSweep() error {
	started := time.Now()
	crm := apps.CRM()
	fault, _ := crm.Fault("export-any-contact")
	var leaky, mended *analyzers.Result
	if err := a.runDemos("sweeping the practice CRM", []demoRun{sweepPractice(crm, fault.Name, &leaky), sweepPractice(crm, "", &mended)}); err != nil {
		return err
	}
	if err := errors.Join(a.writeReports(leaky, &config.Config{}), a.showSweeps(fault, leaky, mended)); err != nil {
		return err
	}
	a.Out.Printf("Found the one leaky tool and cleared the mended server, in %.1f s.\n", time.Since(started).Seconds())
	a.Out.Printf("For your own server: crosstalk sweep --target URL --token-env ALICE_TOKEN --token-env BOB_TOKEN --write\n")
	return nil
}

// sweepPractice is what "crosstalk sweep --write" does, to a practice application.
func sweepPractice(app apps.App, fault string, result **analyzers.Result) demoRun {
	return demoRun{
		Run:    traffic.Run{Command: "crosstalk demo sweep", Target: "the practice " + app.Name},
		config: "login: {listen: \"127.0.0.1:0\"}\n" + app.Config, result: result,
		serve: func(r *rig.Rig) (demoServer, error) {
			return app.Start(apps.Options{Fault: fault, JWKS: r.Login.JWKSURL("")})
		},
		drive: func(ctx context.Context, cfg *config.Config, o probe.Options) error {
			// The application's two strangers are enough here, and are quicker.
			o.Identities, cfg.Identities = o.Identities[:2], cfg.Identities[:2]
			_, err := sweep.Run(ctx, sweepFlags{write: true}.options(cfg, o, nil))
			return err
		},
	}
}

// showSweeps prints what was seen, and fails if that is not a catch and a clearing.
func (a *app) showSweeps(fault apps.Fault, leaky, mended *analyzers.Result) error {
	const hint = "\nhint: this is a fault in Crosstalk; please report it with the output above"
	a.Out.Printf("%s: every tool, tried as the other user\n\n", a.Out.Paint(console.Strong, "sweep"))
	a.Out.Paragraph("", "The leaky CRM: "+fault.Story+". The sweep is told who its users are and how they share, and has to learn the rest.")
	caught := slices.IndexFunc(leaky.Findings, func(f analyzers.Finding) bool { return f.Verdict == analyzers.Leak && f.Operation == fault.Operation })
	if caught < 0 {
		_ = report.Text(a.Out, leaky, a.Out.Style) // the stream remembers a failure
		return errors.New("the leak in " + fault.Operation + " was not caught" + hint)
	}
	_ = report.Finding(a.Out, leaky.Findings[caught], a.Out.Style)
	a.Out.Printf("The mended CRM, swept in the same way:\n")
	if mended.Verdict != analyzers.OK {
		_ = report.Text(a.Out, mended, a.Out.Style)
		return errors.New("the mended CRM was not cleared" + hint)
	}
	held := slices.DeleteFunc(slices.Clone(mended.Coverage), func(op analyzers.Coverage) bool { return op.Status != analyzers.StatusHeld })
	a.Out.Printf("%s    nothing crossed; %d of %d tools held\n\n", a.Out.Paint(console.Good, "OK"), len(held), len(mended.Coverage))
	return nil
}
