package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
)

func (a *app) listenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "listen",
		Short: "Watch the traffic between HTTP clients and a server",
		Long: `Run the proxy, with the config's upstreams and test login server, and print
findings as they happen. Point clients at the proxy in place of the target, or
use the same port as their HTTP proxy. A verdict takes traffic from two users.

On Ctrl-C or SIGTERM it writes its reports and exits with the verdict.`,
		Example: "  crosstalk proxy listen --target http://127.0.0.1:8000/mcp --ui\n  crosstalk proxy listen --capture run.jsonl --report report.html",
		Args:    between(0, 0, "crosstalk proxy listen --target http://127.0.0.1:8000/mcp"),
		RunE:    func(*cobra.Command, []string) error { return a.listen() },
	}
	a.flags.addConfig(cmd)
	a.flags.addTarget(cmd)
	a.flags.addNetwork(cmd, config.DefaultListen)
	a.flags.addWatching(cmd)
	a.flags.addOutputs(cmd)
	return cmd
}

// loadHTTP is load for a command that cannot tap a stdio server.
func (f *flags) loadHTTP() (*config.Config, error) {
	cfg, err := f.load()
	if err == nil && len(cfg.Command) > 0 {
		return nil, errors.New("the config names a stdio server, and this command watches HTTP\nhint: use \"crosstalk proxy stdio --as NAME\" or \"crosstalk probe\", or add --target URL")
	}
	return cfg, err
}

func (a *app) listen() error {
	stop, hurry := onSignals()
	cfg, err := a.flags.loadHTTP()
	if err != nil {
		return err
	}
	s, err := a.newSession(cfg, sessionOptions{results: a.Out})
	if err != nil {
		return err
	}
	defer s.abandon()
	if err := s.startWatching(stop, cmp.Or(cfg.Listen, config.DefaultListen)); err != nil {
		return err
	}
	if err := s.capture.open(); err != nil {
		return err
	}
	s.announceBackstage()
	if cfg.Target == "" {
		a.Log.Info().Str("url", s.Proxy.URL()).Msg("listening; with no target, set this as the clients' HTTP proxy; Ctrl-C gives the verdict")
	} else {
		a.Log.Info().Str("url", rig.WithoutQuery(s.Proxy.URL())).Str("target", rig.WithoutQuery(cfg.Target)).Msg("listening; point the clients at this url; Ctrl-C gives the verdict")
	}
	go a.watchReports(stop)
	<-stop.Done()
	return s.finish(hurry)
}
