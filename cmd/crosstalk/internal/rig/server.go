package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/child"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	defaultServeTimeout = 2 * time.Minute
	// readyPoll is the pause between attempts to connect to a server that is starting.
	readyPoll = 25 * time.Millisecond
)

// served is the server under test, when the rig has started it.
type served struct {
	*child.Server
	// endWatch says that its end is expected, and watched is closed once died is final.
	endWatch context.CancelFunc
	watched  chan struct{}
	died     error
}

// StartServer starts the config's serve.command, if it has one, and waits until
// the target accepts connections. It comes after StartBackstage.
func (r *Rig) StartServer(ctx context.Context) error {
	cfg := r.Config
	if cfg.Serve == nil {
		return nil
	}
	if cfg.Target == "" {
		return cfg.Errorf("serve", "has no target to wait for\nhint: add the URL at which the server will listen, as in target: http://127.0.0.1:8000/mcp")
	}
	if r.Reach(ctx) == nil {
		return cfg.Errorf("serve", "cannot start the server: something listens at %s already\nhint: stop it, or give the server and target another port; to test a server that is running, remove serve", config.Origin(cfg.Target))
	}
	cmd, err := r.serverCommand()
	if err != nil {
		return err
	}
	server, err := child.StartServer(cmd, r.ServerLog, r.Recorder.LogRedactor())
	if err != nil {
		return r.explainStart(err)
	}
	watching, endWatch := context.WithCancel(context.Background())
	r.server = &served{Server: server, endWatch: endWatch, watched: make(chan struct{})}
	// The program is then about to exit, wherever Stop has got to.
	context.AfterFunc(r.Hurry, r.StopServer)
	r.Log.Debug().Msg("waiting for the server to listen")
	if err := r.awaitServer(ctx); err != nil {
		close(r.server.watched)
		return err
	}
	go r.watchServer(watching)
	return nil
}

func (r *Rig) serverCommand() (*exec.Cmd, error) {
	cfg := r.Config
	env := append(os.Environ(), r.backstageEnv()...)
	if r.Outgoing != "" {
		env = append(env, proxyEnv(r.Outgoing, []string{"127.0.0.1", "localhost"})...)
	}
	if r.Outgoing != "" || cfg.Login != nil && cfg.Login.TLS {
		trust, err := r.trustEnv()
		if err != nil {
			return nil, err
		}
		env = append(env, trust...)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Serve.Env)) {
		written := cfg.Serve.Env[name]
		value, err := r.fill("serve.env."+name, written)
		if err != nil {
			return nil, err
		}
		// TOKEN_URL may well be "{{login}}/token".
		if secretName.MatchString(name) && !config.ServePlaceholder.MatchString(written) {
			r.Recorder.Hide(traffic.NewSecret(value))
		}
		env = append(env, name+"="+value)
	}
	words := make([]string, len(cfg.Serve.Command))
	for i, written := range cfg.Serve.Command {
		var err error
		if words[i], err = r.fill(fmt.Sprintf("serve.command[%d]", i), written); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = cfg.Dir(), env
	return cmd, nil
}

// fill replaces the placeholders and each ${NAME} in the value of a key under serve.
func (r *Rig) fill(key, text string) (_ string, err error) {
	text = config.ServePlaceholder.ReplaceAllStringFunc(text, func(placeholder string) string {
		value, failed := r.address(config.ServePlaceholder.FindStringSubmatch(placeholder)[1])
		err = cmp.Or(err, failed)
		return value
	})
	text = variable.ReplaceAllStringFunc(text, func(ref string) string {
		secret, failed := lookUp(ref)
		if failed != nil && err == nil {
			err = r.Config.Errorf(key, "cannot be filled in: %w", failed)
		}
		r.Recorder.Hide(secret)
		return secret.Reveal()
	})
	return text, err
}

// address gives the value of a placeholder that the config has checked.
func (r *Rig) address(name string) (string, error) {
	for i, u := range r.Config.Upstreams {
		if name == "upstreams."+u.Name {
			return r.Upstreams[i].URL(), nil
		}
	}
	if name == "login" {
		return r.Login.Issuer(""), nil
	}
	return r.bundle()
}

func (r *Rig) explainStart(err error) error {
	if failed, ok := errors.AsType[*exec.Error](err); ok {
		err = failed.Err
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return r.Config.Errorf("serve.command", "cannot run %.60q: %w\nhint: name a program on PATH or give its path from the config's folder, with each argument as a word of its own; a script needs a #! line",
		r.Config.Serve.Command[0], err)
}

func (r *Rig) awaitServer(ctx context.Context) error {
	cfg := r.Config
	limit := cmp.Or(cfg.Serve.Timeout, defaultServeTimeout)
	for overdue := time.After(limit); ; {
		err := r.Reach(ctx)
		if _, refused := errors.AsType[*guard.Refusal](err); err == nil || refused {
			return err
		}
		select {
		case <-time.After(readyPoll):
		case <-ctx.Done():
			return errors.New("interrupted while the server was starting")
		case <-r.server.Exited():
			return cfg.Errorf("serve.command", "ended with %s before anything listened at %s\nhint: any output of it is above; it must serve HTTP there, and stay in the foreground", r.server.State(), config.Origin(cfg.Target))
		case <-overdue:
			return cfg.Errorf("serve.command", "did not listen at %s within %v\nhint: any output of it is above; check that it uses the target's host and port, or raise serve.timeout", config.Origin(cfg.Target), limit)
		}
	}
}

// watchServer keeps a run whose server has died from being called ok.
func (r *Rig) watchServer(watching context.Context) {
	defer close(r.server.watched)
	select {
	case <-watching.Done():
	case <-r.server.Exited():
	}
	select {
	case <-r.server.Exited():
	default:
		return
	}
	cause := "the server ended during the run, with " + r.server.State()
	r.server.died = errors.New(cause + "\nhint: the end of its output is above, and --verbose shows all of it")
	r.Log.Warn().Msg("the server has ended")
	r.Recorder.Record(&traffic.Event{Kind: traffic.KindGap, Gap: &traffic.Gap{Cause: cause, Fix: "find the cause in its output"}})
}

// StopServer ends a server that the rig has started, with its children. Stop does that too.
func (r *Rig) StopServer() {
	if r.server == nil {
		return
	}
	r.server.endWatch()
	select {
	case <-r.server.watched:
	case <-time.After(time.Second / 4): // the recording is stuck
	}
	r.server.Stop(r.Hurry.Done())
}

// ServerErr says, after Stop, whether a server that the rig had started ended by itself.
func (r *Rig) ServerErr() error {
	if r.server == nil {
		return nil
	}
	select {
	case <-r.server.watched:
		return r.server.died
	default:
		return nil
	}
}
