package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// lingerTime is how long a server may go on after its client has closed the input.
const lingerTime = 10 * time.Second

func (a *app) stdioCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "stdio --as NAME [flags] -- SERVER...",
		Short: "Watch the traffic between a client and a stdio server",
		Long: `Start a stdio server and pass the protocol through, on behalf of the user NAME.
Standard output carries the protocol alone; findings go to standard error. With
no SERVER, it starts the config's command.

One process serves one user, so it cannot be ok on its own: give each user's
wrapper a --capture, and audit the captures together. It opens no port; the
config's upstreams are served by "crosstalk proxy listen".`,
		Example: "  crosstalk proxy stdio --as alice --capture alice.jsonl -- node server.js\n  crosstalk audit alice.jsonl bob.jsonl",
		RunE:    func(_ *cobra.Command, args []string) error { return a.stdio(name, args) },
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&name, "as", "", "the `NAME` of the user whom this process serves")
	a.flags.addConfig(cmd)
	a.flags.addOutputs(cmd)
	return cmd
}

func (a *app) stdio(name string, server []string) error {
	const example = "\nhint: write it as in: crosstalk proxy stdio --as alice -- node server.js"
	stop, hurry := a.onSignals()
	if name == "" {
		return errors.New("--as is missing, and nothing on stdio says who the user is" + example)
	}
	cfg, err := a.flags.load()
	if err != nil {
		return err
	}
	if len(server) > 0 {
		cfg.Target, cfg.Command = "", server
	}
	if len(cfg.Command) == 0 {
		return errors.New("there is no server to start" + example)
	}
	if err := checkProgram(cfg.Command[0]); err != nil {
		return err
	}
	s, err := a.newSession(cfg, sessionOptions{results: a.Err, child: server})
	if err != nil {
		return err
	}
	defer s.abandon()
	tap, err := s.startStdio(stop, name)
	if err != nil {
		return err
	}
	defer tap.Close()
	if err := s.capture.open(); err != nil {
		return err
	}
	serverErr := relay(stop, tap)
	return errors.Join(s.finish(hurry), serverErr)
}

func (s *session) startStdio(ctx context.Context, name string) (*proxy.Stdio, error) {
	id := config.Identity{Name: name}
	if i := slices.IndexFunc(s.Config.Identities, func(id config.Identity) bool { return id.Name == name }); i >= 0 {
		id = s.Config.Identities[i]
	}
	env, err := s.Env(ctx, id)
	if err != nil {
		return nil, err
	}
	return proxy.StartStdio(proxy.StdioOptions{
		Command: s.Config.Command, Env: env, Stderr: s.app.Err, Recorder: s.Recorder, Log: s.Log,
		Caller: s.Recorder.Local(name, traffic.Identity{Issuer: id.Issuer, Subject: id.Subject}),
	})
}

// relay joins the standard streams to the server until the server ends, its
// client has gone or stop ends. It fails if the server does so of its own accord.
func relay(stop context.Context, tap *proxy.Stdio) error {
	inputEnded, outputEnded := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(inputEnded)
		_, _ = io.Copy(tap, os.Stdin) // a server that stopped reading shows in its exit
		_ = tap.CloseWrite()
	}()
	go func() {
		_, err := io.Copy(os.Stdout, tap)
		if err != nil {
			outputEnded <- nil // the client left, which is how these runs end
			return
		}
		outputEnded <- tap.Wait()
	}()
	defer tap.Close()
	for linger := (<-chan time.Time)(nil); ; {
		select {
		case <-inputEnded:
			inputEnded, linger = nil, time.After(lingerTime)
		case <-linger:
			return nil
		case <-stop.Done():
			return nil
		case err := <-outputEnded:
			if err != nil && stop.Err() == nil {
				return fmt.Errorf("the server failed: %s\nhint: what it printed on standard error is above", firstLine(err))
			}
			return nil
		}
	}
}
