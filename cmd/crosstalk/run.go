package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/child"
	"github.com/crosstalk/crosstalk/proxy/sweep"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// lateCalls is how long the upstreams stay up after the command, for a server
// that calls them after it has replied.
const lateCalls = 250 * time.Millisecond

func (a *app) runCommand() *cobra.Command {
	var forward, thenSweep bool
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Watch the traffic of a test command",
		Long: `Run the proxy, the upstreams and the test login server for as long as COMMAND
runs. The command finds the server's URL through the proxy in CROSSTALK_URL, and
its output passes through.

A leak exits 1. Otherwise a command that failed exits 2.`,
		Example: "  crosstalk run --target http://127.0.0.1:8000/mcp -- npm test\n  crosstalk run --forward --report crosstalk.sarif -- pytest",
		Args:    between(1, -1, "crosstalk run --target http://127.0.0.1:8000/mcp -- npm test"),
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case thenSweep:
				return a.run(args, forward, &f)
			case f.write:
				return errors.New("--write is for a sweep\nhint: add --sweep")
			}
			return a.run(args, forward, nil)
		},
	}
	cmd.Flags().SetInterspersed(false)
	a.flags.addConfig(cmd)
	a.flags.addTarget(cmd)
	a.flags.addNetwork(cmd, "a free port")
	a.flags.addWatching(cmd)
	a.flags.addOutputs(cmd)
	cmd.Flags().BoolVar(&forward, "forward", false, "also export the proxy and CA variables that Node, Python and curl read")
	cmd.Flags().BoolVar(&thenSweep, "sweep", false, "then sweep as the config's identities, with the command's calls as examples")
	f.addWrite(cmd)
	return cmd
}

// run watches a command, and then sweeps if that is asked for.
func (a *app) run(command []string, forward bool, sweeping *sweepFlags) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, stopSignals()...)
	stop, hurry := a.onSignals()
	cfg, err := a.flags.loadHTTP()
	if err != nil {
		return err
	}
	if cfg.Target == "" && !forward {
		return errors.New("there is no target for CROSSTALK_URL to lead to\nhint: add --target URL; or --forward, for tests that follow HTTP_PROXY")
	}
	if err := checkProgram(command[0]); err != nil {
		return err
	}
	o, examples := sessionOptions{results: a.Out, child: command}, new(sweep.Examples)
	if sweeping != nil {
		if cfg.Target == "" {
			return errors.New("there is no server to sweep\nhint: add --target URL")
		}
		if err := checkTwoUsers(cfg); err != nil {
			return err
		}
		o.observers = []traffic.Observer{examples}
	}
	s, err := a.newSession(cfg, o)
	if err != nil {
		return err
	}
	defer s.abandon()
	if err := s.startWatching(stop, cfg.Listen); err != nil {
		return err
	}
	env, err := s.SuiteEnv(stop, forward)
	if err != nil {
		return err
	}
	s.announceBackstage()
	suite, err := child.Start(command, env)
	if err != nil {
		return fmt.Errorf("cannot run %.60q: %w\nhint: a script needs a #! line, or its interpreter before it", command[0], cause(err))
	}
	if err := s.capture.open(); err != nil {
		a.Error(err)
	}
	watching, stopWatching := context.WithCancel(stop)
	go a.watchReports(watching)
	suiteErr := suite.Wait(signals)
	stopWatching()
	if suiteErr != nil {
		suiteErr = fmt.Errorf("the test command failed: %w\nhint: the verdict covers only the traffic that it did send; its own output is above", suiteErr)
	}
	if len(s.Upstreams) > 0 {
		time.Sleep(lateCalls)
	}
	if sweeping == nil {
		return errors.Join(s.finish(hurry), suiteErr)
	}
	s.Recorder.Flush()
	client, err := a.clientOptions(stop, s.Rig)
	if err = cmp.Or(err, stop.Err()); err != nil {
		return errors.Join(s.finishAfter(hurry, "sweep", err), suiteErr)
	}
	return errors.Join(s.sweep(stop, hurry, sweeping.options(cfg, client, examples)), suiteErr)
}
