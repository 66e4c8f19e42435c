package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

// Options says which server to talk to, and as whom.
type Options struct {
	// URL is the server's URL through the proxy. Command starts a stdio server
	// instead, once for each user, and Stderr receives what those print.
	URL     string
	Command []string
	Stderr  io.Writer
	// Recorder is the one that the proxy records to.
	Recorder   *traffic.Recorder
	Identities []Identity
	// Mint has the test login server sign a token, if one runs.
	Mint func(Token) (traffic.Secret, error)
	// Revision pins the protocol revision.
	Revision string
	// Timeout limits each wait for the server, and Quiet is how long silence must
	// last to count. Zero picks the default.
	Timeout, Quiet time.Duration
	// Progress is told of each named request as it starts.
	Progress func(step string)
	// Pretend makes a dry client, which sends nothing and starts no process. It
	// gives the messages that the server would answer each request with.
	Pretend func(sender *User, q Request) []Object
}

// Client talks to one server as several users. Call it from one goroutine.
type Client struct {
	// Options has its defaults filled in.
	Options
	board
	// Users has one entry for each of the identities.
	Users []*User
	// Class goes into every note, and before each step that Progress is told of.
	Class    string
	Patience Patience

	// Dialect is how the server talks. Its Revision is empty until a user connects.
	Dialect Dialect
	// Greeting is the result of server/discover or initialize.
	Greeting gjson.Result
	// OneSession says that the server keeps one session at a time.
	OneSession bool
	// ExchangesOnConnect says that the server asks for a token as a session opens.
	ExchangesOnConnect bool

	// run ends on an interrupt, or when abort is called.
	run   context.Context
	abort context.CancelCauseFunc
	// GETs have TCP connections of their own, so that a POST always travels on the
	// one that the last POST left.
	http, streams *http.Client
	ids           atomic.Int64
	conns         []*Conn
	undo          []func()

	tools       map[string]gjson.Result
	keyed       map[string]bool // the tools that declare a credential's argument
	moved       string          // where a redirect points
	plainHello  bool            // the server fails on capabilities that it does not know
	modernOnly  bool
	muteStreams bool // the server sends no headers before a stream's first event
	strayReply  bool // guarded by the board
}

// New returns a client that has sent nothing yet. It stops when ctx ends.
func New(ctx context.Context, o Options) (*Client, error) {
	switch {
	case o.Recorder == nil:
		return nil, errors.New("probes need a recorder\nhint: set Recorder to the one that the proxy records to")
	case (o.URL == "") == (len(o.Command) == 0):
		return nil, errors.New("probes need one server\nhint: give either a target URL or the command of a stdio server")
	}
	for i, id := range o.Identities {
		switch {
		case id.Name == "" || slices.ContainsFunc(o.Identities[:i], func(other Identity) bool { return other.Name == id.Name }):
			return nil, fmt.Errorf("identity %d has no name of its own\nhint: give each identity a different name", i+1)
		case o.URL != "" && id.Token == nil && o.Mint == nil:
			return nil, fmt.Errorf("identity %s has no token\nhint: give it token_env, token_file or token_command, or turn on the test login server", id.Name)
		}
	}
	o.Timeout, o.Quiet = cmp.Or(o.Timeout, defaultTimeout), cmp.Or(o.Quiet, defaultQuiet)
	if o.Stderr != nil {
		o.Stderr = &sharedWriter{to: o.Stderr}
	}
	cl := &Client{Options: o, http: newHTTPClient(), streams: newHTTPClient(), Dialect: Dialect{Transport: traffic.StreamableHTTP, url: o.URL}}
	cl.Patience = Patience{timeout: o.Timeout, slowestOf: map[string]time.Duration{}}
	cl.run, cl.abort = context.WithCancelCause(ctx)
	cl.ctx = cl.run
	if cl.Stdio() {
		cl.Dialect.Transport = traffic.Stdio
	}
	for _, id := range o.Identities {
		cl.Users = append(cl.Users, cl.NewUser(id))
	}
	return cl, nil
}

// NextID returns a request id that no user has used.
func (cl *Client) NextID() int64 { return cl.ids.Add(1) }

// Misrouted reports whether a reply has held its request's Foreign marker since the
// last Tidy. From then on nobody waits for replies, which may never come.
func (cl *Client) Misrouted() bool { return cl.check(func() bool { return cl.strayReply }) }

// Err says why the client has stopped, if it has.
func (cl *Client) Err() error { return context.Cause(cl.run) }

// Later registers something to undo when the script ends, however it ends.
func (cl *Client) Later(undo func()) { cl.undo = append(cl.undo, undo) }

// Tidy undoes what a script made and ends its sessions.
func (cl *Client) Tidy() {
	// An interrupt must not stop this, but it does put a limit on it.
	ctx, cancel := context.WithCancel(context.WithoutCancel(cl.run))
	defer cancel()
	defer context.AfterFunc(cl.run, func() {
		select {
		case <-time.After(cleanupLimit):
			cancel()
		case <-ctx.Done():
		}
	})()
	cl.update(func() { cl.ctx, cl.strayReply = ctx, false })
	defer cl.update(func() { cl.ctx = cl.run })

	for _, c := range cl.conns {
		c.Unsubscribe()
	}
	for len(cl.undo) > 0 {
		undo := cl.undo[len(cl.undo)-1]
		cl.undo = cl.undo[:len(cl.undo)-1]
		undo()
	}
	cl.HangUp()
}

// Close tidies up, and ends every connection and process.
func (cl *Client) Close() {
	cl.Tidy()
	for _, c := range cl.conns {
		c.close()
	}
	cl.http.CloseIdleConnections()
	cl.streams.CloseIdleConnections()
	cl.abort(nil)
}
