package main

import (
	"context"
	"errors"
	"os"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// demoRun is one run of a demo, against a server that it starts.
type demoRun struct {
	traffic.Run
	// config is an ordinary one, but for the target, which has no port yet.
	config string
	serve  func(*rig.Rig) (demoServer, error)
	drive  func(context.Context, *config.Config, probe.Options) error
	// result is where the run's result goes.
	result **analyzers.Result
}

type demoServer interface {
	URL() string
	Close() error
}

// runDemos does the runs all at once, since each mostly waits. The capture is of the first.
func (a *app) runDemos(progress string, runs []demoRun) error {
	stop, _ := a.onSignals()
	if err := checkReports(a.flags.reports, a.flags.capture); err != nil {
		return err
	}
	// One signing key serves all the login servers: making one is the slowest step.
	keys, err := os.MkdirTemp("", "crosstalk-demo-")
	if err == nil {
		defer os.RemoveAll(keys)
		if err := rig.MakeKeys(keys); err != nil {
			return err
		}
	}
	// The demo is over in a moment, so the error that close returns is soon enough.
	recording, err := a.newLateCapture(func(error) {})
	if err != nil {
		return err
	}
	a.Progress(progress)
	o := rig.Options{KeyDir: keys, Log: zerolog.Nop()}
	if a.flags.output.Verbose {
		o.Log = a.Log
	}
	group, ctx := errgroup.WithContext(stop)
	for i, run := range runs {
		var observers []traffic.Observer
		if i == 0 && recording != nil {
			observers = append(observers, recording)
		}
		group.Go(func() error { return run.do(ctx, o, observers) })
	}
	if err = group.Wait(); stop.Err() != nil {
		err = errors.New("the demo was interrupted")
	}
	return errors.Join(err, recording.close())
}

func (d demoRun) do(ctx context.Context, o rig.Options, observers []traffic.Observer) error {
	cfg, err := config.Parse("the demo's config", d.config)
	if err != nil {
		return err
	}
	r, err := rig.New(cfg, o)
	if err != nil {
		return err
	}
	defer r.Stop(ctx)
	audit := analyzers.New(analyzers.Options{})
	d.Version = version()
	if err := r.Record(d.Run, append(observers, audit)...); err != nil {
		return err
	}
	if err := r.StartBackstage(); err != nil {
		return err
	}
	server, err := d.serve(r)
	if err != nil {
		return err
	}
	defer server.Close()
	cfg.Target = server.URL()
	if err := r.StartProxy("", nil); err != nil {
		return err
	}
	client, err := r.ProbeOptions(ctx)
	if err != nil {
		return err
	}
	if err := d.drive(ctx, cfg, client); err != nil {
		return err
	}
	r.Stop(ctx)
	*d.result = audit.Result()
	return nil
}
