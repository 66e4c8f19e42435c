package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	defaultTimeout = 10 * time.Second
	defaultQuiet   = 50 * time.Millisecond
	// cleanupLimit bounds the cleaning up after an interrupt.
	cleanupLimit = 5 * time.Second
)

// Run drives the server. Whatever the server does ends up in the recorded
// events. An error means that the options are wrong, a token could not be had,
// the server could not be reached at all, or ctx ended.
func Run(ctx context.Context, o Options) error {
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	if len(o.Identities) < 2 {
		return fmt.Errorf("probes need two identities, and there are %d\nhint: name two users under identities", len(o.Identities))
	}
	d, err := newDriver(ctx, o)
	if err != nil {
		return err
	}
	defer d.close()
	d.a, d.b = d.users[0], d.users[1]
	d.caller(d.a)
	d.caller(d.b)
	if r := d.meet(d.a); d.err() == nil && unreachable(r) {
		return unreachableError(r)
	}
	for _, class := range chosen {
		if d.err() == nil {
			d.drive(class)
		}
	}
	return d.err()
}

// driver is the state of one run. Scripts run one at a time on the caller's
// goroutine; the board guards what they share with the readers of streams.
type driver struct {
	Options
	board
	// run ends on an interrupt, or when abort is called.
	run      context.Context
	abort    context.CancelCauseFunc
	http     *http.Client
	patience patience
	ids      atomic.Int64

	users []*user
	a, b  *user
	conns []*conn

	// What has been learnt about the server.
	dialect     dialect
	greeting    gjson.Result // the result of server/discover or initialize
	refusal     reply        // why the first handshake failed, if it did
	tools       map[string]Tool
	moved       string
	oneSession  bool
	modernOnly  bool
	muteStreams bool
	unreadable  map[*Record]bool
	insertOnly  map[*Record]bool
	// eager says that the server exchanges a token as a session opens.
	eager bool
	// misrouted, which the board guards, says that a reply has gone to the wrong
	// user, so that its owner need not wait for it.
	misrouted bool
	// lateness is how long after its reply the server last called an upstream.
	lateness time.Duration

	script
}

func newDriver(ctx context.Context, o Options) (*driver, error) {
	switch {
	case o.Recorder == nil:
		return nil, errors.New("probes need a recorder\nhint: set Recorder to the one that the proxy records to")
	case (o.Proxy == nil) == (len(o.Command) == 0):
		return nil, errors.New("probes need one server\nhint: give either a target URL or the command of a stdio server")
	}
	for i, id := range o.Identities {
		switch {
		case id.Name == "" || slices.ContainsFunc(o.Identities[:i], func(other Identity) bool { return other.Name == id.Name }):
			return nil, fmt.Errorf("identity %d has no name of its own\nhint: give each identity a different name", i+1)
		case o.Proxy != nil && id.Token == nil && o.Mint == nil:
			return nil, fmt.Errorf("identity %s has no token\nhint: give it token_env, token_file or token_command, or turn on the test login server", id.Name)
		}
	}
	o.Timeout, o.Quiet = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.Quiet, defaultQuiet)
	if o.Stderr != nil {
		o.Stderr = &sharedWriter{to: o.Stderr}
	}
	d := &driver{Options: o, http: newHTTPClient(), unreadable: map[*Record]bool{}, insertOnly: map[*Record]bool{}}
	d.patience = patience{timeout: o.Timeout, slowest: map[string]time.Duration{}}
	d.run, d.abort = context.WithCancelCause(ctx)
	d.ctx = d.run
	d.dialect.transport = traffic.Stdio
	if o.Proxy != nil {
		d.dialect = dialect{transport: traffic.StreamableHTTP, url: o.Proxy.URL()}
	}
	for _, id := range o.Identities {
		d.users = append(d.users, d.newUser(id))
	}
	return d, nil
}

func (d *driver) err() error { return context.Cause(d.run) }

func (d *driver) pair() []*user { return []*user{d.a, d.b} }

// bothWays runs a script with A as the owner, then with B, and stops at a failure.
func (d *driver) bothWays(script func(owner, other *user) bool) {
	if script(d.a, d.b) {
		script(d.b, d.a)
	}
}

// meet makes first contact, and reads the schemas of the tools.
func (d *driver) meet(u *user) reply {
	c, r := d.connect(u, nil)
	if c == nil {
		d.refusal = r
	} else {
		d.learnTools(u)
	}
	return r
}

func unreachable(r reply) bool {
	return r.unsent && (r.status == http.StatusBadGateway || r.status == 0 && !errors.Is(r.err, errSilent) || errors.Is(r.err, errExited))
}

func unreachableError(r reply) error {
	if errors.Is(r.err, errExited) {
		return fmt.Errorf("%w before it answered\nhint: run the command by hand, with the identity's env, and read what it prints", r.err)
	}
	return fmt.Errorf("the server cannot be reached: %s\nhint: start the server, and check the target's address", r.problem())
}

// drive runs the script of one class between its notes.
func (d *driver) drive(c class) {
	d.script = script{class: c.name}
	if needs := c.needs(d.Options); needs != "" {
		d.record(nil, traffic.Note{Kind: traffic.NoteSkip, Cause: "the probe needs " + needs})
		return
	}
	d.record(nil, traffic.Note{Kind: traffic.NoteBegin})
	switch {
	case d.dialect.revision == "":
		d.failed(d.a, "", d.refusal)
	case sameUser(d.caller(d.a), d.caller(d.b)):
		d.stuck("", "", d.a.Name+" and "+d.b.Name+" are the same identity", "give each the token of a different user; crosstalk doctor shows who each is")
	default:
		c.drive(d)
		d.tidy()
		if c.bothEras {
			d.withSessions(func() { c.drive(d) })
		}
	}
	if d.err() != nil {
		d.record(nil, traffic.Note{Kind: traffic.NoteStuck, Step: "the probe runs to its end", Cause: errStopped.Error(), Fix: "run it again"})
		return
	}
	d.reportSkips()
	d.record(nil, traffic.Note{Kind: traffic.NoteFinish})
}

func sameUser(a, b *traffic.Credential) bool {
	return a != nil && b != nil && (a.Fingerprint == b.Fingerprint || a.Identity.Known() && a.Identity == b.Identity)
}

// later registers something to undo when the script ends, however it ends.
func (d *driver) later(undo func()) { d.undo = append(d.undo, undo) }

// tidy undoes what a script made and ends its sessions.
func (d *driver) tidy() {
	// An interrupt must not stop this, but it does put a limit on it.
	ctx, cancel := context.WithCancel(context.WithoutCancel(d.run))
	defer cancel()
	defer context.AfterFunc(d.run, func() {
		select {
		case <-time.After(cleanupLimit):
			cancel()
		case <-ctx.Done():
		}
	})()
	d.update(func() { d.ctx, d.misrouted = ctx, false })
	defer d.update(func() { d.ctx = d.run })

	for _, c := range d.conns {
		c.unsubscribe()
	}
	for len(d.undo) > 0 {
		undo := d.undo[len(d.undo)-1]
		d.undo = d.undo[:len(d.undo)-1]
		undo()
	}
	d.hangUp()
}

func (d *driver) close() {
	d.tidy()
	for _, c := range d.conns {
		c.close()
	}
	d.http.CloseIdleConnections()
	d.abort(nil)
}
