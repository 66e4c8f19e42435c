package probe

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	clientName = "crosstalk-probe"
	// revisionModern has no handshake, and revisionSessions is the last with one.
	revisionModern   = "2026-07-28"
	revisionSessions = "2025-11-25"
	revisionSSE      = "2024-11-05"
	tasksExtension   = "io.modelcontextprotocol/tasks"
)

// revisions lists what the client speaks, newest first.
var revisions = []string{revisionModern, revisionSessions, "2025-06-18", "2025-03-26", revisionSSE}

// dialect is a way of talking to the server.
type dialect struct {
	revision  string
	transport traffic.Transport
	url       string
}

func (t dialect) modern() bool { return t.revision == revisionModern }

func isNotification(method string) bool { return strings.HasPrefix(method, "notifications/") }

func clientInfo() object { return object{"name": clientName, "version": "1"} }

// clientCapabilities leaves out roots, which some servers take as an order to
// change where they keep their data.
func clientCapabilities() object {
	return object{"elicitation": object{"form": object{}, "url": object{}}, "sampling": object{}}
}

func modernMeta(q request) object {
	const prefix = "io.modelcontextprotocol/"
	capabilities := clientCapabilities()
	if q.tasks {
		capabilities["extensions"] = object{tasksExtension: object{}}
	}
	meta := object{prefix + "protocolVersion": revisionModern, prefix + "clientInfo": clientInfo(), prefix + "clientCapabilities": capabilities}
	if q.method == "tools/call" {
		meta[prefix+"logLevel"] = "debug"
	}
	return meta
}

// newConn returns a connection on which nothing has been sent.
func (d *driver) newConn(u *user, t dialect) *conn {
	c := &conn{d: d, user: u, dialect: t, capabilities: d.greeting.Get("capabilities")}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if d.stdio() {
		if err := c.start(); err != nil {
			d.abort(err)
			c.closed = true
		}
	}
	return c
}

// negotiate finds out how the server talks, and keeps that for the run. It
// returns the connection that it made on the way, or nil.
func (d *driver) negotiate(u *user) (*conn, reply) {
	t := d.dialect
	c, r := d.discover(u, t)
	// Frameworks redirect /mcp to /mcp/.
	for hops := 0; c == nil && d.moved != "" && hops < 3; hops++ {
		t.url, d.moved = d.moved, ""
		c, r = d.discover(u, t)
	}
	if c != nil {
		d.dialect, d.greeting = c.dialect, r.result()
		c.capabilities = d.greeting.Get("capabilities")
	}
	return c, r
}

func (d *driver) discover(u *user, t dialect) (*conn, reply) {
	if t.revision = cmp.Or(d.Revision, revisionModern); !t.modern() {
		return d.shakeHands(d.newConn(u, t))
	}
	c := d.newConn(u, t)
	x := c.send(request{method: "server/discover"})
	limit := d.Timeout
	if c.process != nil && d.Revision == "" {
		limit /= 5 // older stdio servers ignore a method that they do not know
	}
	r, _ := x.within(limit)
	if speaksModern(r) {
		return c, r
	}
	if d.redirected(x) || r.status == http.StatusUnauthorized || d.Revision != "" {
		c.close()
		if r.accepted() {
			r.err = errors.New("the server does not offer revision " + revisionModern)
		}
		return nil, r
	}

	older := t
	older.revision = cmp.Or(newestOffered(r), revisionSessions)
	if c.process == nil || d.check(c.gone) {
		c.close()
		c = d.newConn(u, older)
	}
	d.update(func() { c.dialect = older })
	c, hello := d.shakeHands(c)
	if late, _ := x.within(0); speaksModern(late) {
		// The process was only slow to start.
		if c != nil {
			c.close()
		}
		return d.newConn(u, t), late
	}
	if c == nil && r.code() == codeMethodNotFound && hello.err == nil {
		// It may be a server of 2026-07-28 that lacks server/discover.
		c = d.newConn(u, t)
		if r = c.call(request{method: "tools/list"}); r.result().Get("resultType").Exists() {
			return c, r
		}
		c.close()
		c = nil
	}
	return c, hello
}

// speaksModern reports whether a reply to server/discover shows a server that
// takes 2026-07-28.
func speaksModern(r reply) bool {
	offered := slices.ContainsFunc(r.result().Get("supportedVersions").Array(), func(v gjson.Result) bool { return v.Str == revisionModern })
	return offered || r.code() == codeHeaderMismatch || r.code() == codeMissingCapability
}

// newestOffered picks a revision with a handshake from those that a reply names.
func newestOffered(r reply) string {
	offered := r.message.Get("[result.supportedVersions,error.data.supported].@flatten").Array()
	for _, revision := range revisions[1:] {
		if slices.ContainsFunc(offered, func(v gjson.Result) bool { return v.Str == revision }) {
			return revision
		}
	}
	return ""
}

// shakeHands tries initialize and then what is left: a revision that the server
// names in its refusal, or the 2024-11-05 transport.
func (d *driver) shakeHands(c *conn) (*conn, reply) {
	hello := c.greet(nil)
	if hello.accepted() {
		return c, hello
	}
	c.close()
	t := c.dialect
	switch offered := newestOffered(hello); {
	case d.Revision == "" && offered != "" && offered < t.revision:
		t.revision = offered
	case slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, hello.status):
		t.transport, t.revision = traffic.SSE, cmp.Or(d.Revision, revisionSessions)
	default:
		return nil, hello
	}
	c = d.newConn(c.user, t)
	r := c.greet(nil)
	if r.accepted() {
		return c, r
	}
	c.close()
	if r.turnedAway() {
		return nil, r
	}
	return nil, hello
}

// redirected notes where a 307 or 308 points, for the next try.
func (d *driver) redirected(x *exchange) bool {
	return d.check(func() bool {
		if x.status != http.StatusTemporaryRedirect && x.status != http.StatusPermanentRedirect {
			return false
		}
		d.moved, _ = viaProxy(x.conn.url, x.header.Get("Location"))
		return true
	})
}

// greet does the handshake, if the revision has one. The note of first, if
// given, goes with its first request.
func (c *conn) greet(first *request) reply {
	if c.modern() {
		return reply{}
	}
	d := c.d
	var q request
	if first != nil {
		q.step, q.note = first.step, first.note
	}
	if c.transport == traffic.SSE {
		q.method = http.MethodGet
		stream := c.send(q)
		d.update(func() { c.stream = stream })
		if r := stream.wait(); !r.accepted() {
			d.redirected(stream)
			return r
		}
		d.await(d.patience.limit("endpoint"), func() bool { return c.endpoint != "" || stream.ended })
		if d.check(func() bool { return c.endpoint == "" }) {
			return reply{err: errors.New("the server's stream named no endpoint")}
		}
		q.note = nil
	}
	return c.welcome(c.initialize(q))
}

func (c *conn) initialize(q request) *exchange {
	q.method = "initialize"
	q.params = object{"protocolVersion": c.revision, "capabilities": clientCapabilities(), "clientInfo": clientInfo()}
	return c.send(q)
}

// welcome completes the handshake that x began.
func (c *conn) welcome(x *exchange) reply {
	d, r := c.d, x.wait()
	agreed := r.result().Get("protocolVersion").Str
	if !r.accepted() {
		d.redirected(x)
		return r
	}
	if agreed == "" {
		r.err = errors.New("the answer to initialize is not MCP")
		return r
	}
	d.update(func() { c.revision, c.session = agreed, x.header.Get("Mcp-Session-Id") })
	c.capabilities = r.result().Get("capabilities")
	c.call(request{method: "notifications/initialized"})
	return r
}
