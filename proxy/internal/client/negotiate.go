package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const clientName = "crosstalk-probe"

// Names from the protocol. 2026-07-28 has no handshake, and RevisionSessions is the last with one.
const (
	revisionModern   = "2026-07-28"
	RevisionSessions = "2025-11-25"
	revisionSSE      = "2024-11-05"
	TasksExtension   = "io.modelcontextprotocol/tasks"
)

// Revisions lists what the client speaks, newest first.
var Revisions = []string{revisionModern, RevisionSessions, "2025-06-18", "2025-03-26", revisionSSE}

// Dialect is a way of talking to the server.
type Dialect struct {
	Revision  string
	Transport traffic.Transport
	url       string
}

// Modern reports whether the revision is 2026-07-28, which has no sessions.
func (t Dialect) Modern() bool { return t.Revision == revisionModern }

func isNotification(method string) bool { return strings.HasPrefix(method, "notifications/") }

func clientInfo() Object { return Object{"name": clientName, "version": "1"} }

// clientCapabilities leaves out roots, which some servers take as an order to
// change where they keep their data.
func clientCapabilities() Object {
	return Object{"elicitation": Object{"form": Object{}, "url": Object{}}, "sampling": Object{}}
}

func modernMeta(q Request) Object {
	const prefix = "io.modelcontextprotocol/"
	capabilities := clientCapabilities()
	if q.Tasks {
		capabilities["extensions"] = Object{TasksExtension: Object{}}
	}
	meta := Object{prefix + "protocolVersion": revisionModern, prefix + "clientInfo": clientInfo(), prefix + "clientCapabilities": capabilities}
	if q.Method == "tools/call" {
		meta[prefix+"logLevel"] = "debug"
	}
	return meta
}

// newConn returns a connection on which nothing has been sent.
func (cl *Client) newConn(u *User, t Dialect) *Conn {
	c := &Conn{client: cl, User: u, Dialect: t, capabilities: cl.Greeting.Get("capabilities")}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if cl.Stdio() && cl.Pretend == nil {
		if err := c.start(); err != nil {
			cl.abort(err)
			c.closed = true
		}
	}
	return c
}

// negotiate finds out how the server talks, and keeps that for the run. It
// returns the connection that it made on the way, or nil.
func (cl *Client) negotiate(u *User) (*Conn, Reply) {
	t := cl.Dialect
	c, r := cl.discover(u, t)
	// Frameworks redirect /mcp to /mcp/.
	for hops := 0; c == nil && cl.moved != "" && hops < 3; hops++ {
		t.url, cl.moved = cl.moved, ""
		c, r = cl.discover(u, t)
	}
	if c != nil {
		cl.Dialect, cl.Greeting = c.Dialect, r.Result()
		c.capabilities = cl.Greeting.Get("capabilities")
	}
	return c, r
}

func (cl *Client) discover(u *User, t Dialect) (*Conn, Reply) {
	if t.Revision = cmp.Or(cl.Revision, revisionModern); !t.Modern() {
		return cl.shakeHands(cl.newConn(u, t))
	}
	c := cl.newConn(u, t)
	x := c.Send(Request{Method: "server/discover"})
	limit := cl.Timeout
	if c.process != nil && cl.Revision == "" {
		limit /= 5 // older stdio servers ignore a method that they do not know
	}
	r, _ := x.Within(limit)
	if speaksModern(r) {
		return c, r
	}
	if cl.redirected(x) || r.Status == http.StatusUnauthorized || cl.Revision != "" {
		c.close()
		if r.Accepted() {
			r.Err = errors.New("the server does not offer revision " + revisionModern)
		}
		return nil, r
	}

	older := t
	older.Revision = cmp.Or(newestOffered(r), RevisionSessions)
	if c.process == nil || cl.check(c.gone) {
		c.close()
		c = cl.newConn(u, older)
	}
	cl.update(func() { c.Dialect = older })
	c, hello := cl.shakeHands(c)
	if late, _ := x.Within(0); speaksModern(late) {
		// The process was only slow to start.
		if c != nil {
			c.close()
		}
		return cl.newConn(u, t), late
	}
	if c == nil && r.Code() == outcome.CodeMethodNotFound && hello.Err == nil {
		// It may be a server of 2026-07-28 that lacks server/discover.
		c = cl.newConn(u, t)
		if r = c.Call(Request{Method: "tools/list"}); r.Result().Get("resultType").Exists() {
			return c, r
		}
		c.close()
		c = nil
	}
	return c, hello
}

// speaksModern reports whether a reply to server/discover shows a server that
// takes 2026-07-28.
func speaksModern(r Reply) bool {
	offered := slices.ContainsFunc(r.Result().Get("supportedVersions").Array(), func(v gjson.Result) bool { return v.Str == revisionModern })
	return offered || r.Code() == outcome.CodeHeaderMismatch || r.Code() == outcome.CodeMissingCapability
}

// newestOffered picks a revision with a handshake from those that a reply names.
func newestOffered(r Reply) string {
	offered := r.Message.Get("[result.supportedVersions,error.data.supported].@flatten").Array()
	for _, revision := range Revisions[1:] {
		if slices.ContainsFunc(offered, func(v gjson.Result) bool { return v.Str == revision }) {
			return revision
		}
	}
	return ""
}

// shakeHands tries initialize and then what is left: a revision that the server
// names in its refusal, no capabilities, or the 2024-11-05 transport.
func (cl *Client) shakeHands(c *Conn) (*Conn, Reply) {
	hello := c.greet(nil)
	if hello.Accepted() {
		return c, hello
	}
	c.close()
	t := c.Dialect
	switch offered := newestOffered(hello); {
	case cl.Revision == "" && offered != "" && offered < t.Revision:
		t.Revision = offered
	case !cl.plainHello && !hello.TurnedAway() && (hello.Code() != 0 || hello.Status == http.StatusInternalServerError || errors.Is(hello.Err, errNoRevision)):
		cl.plainHello = true
		c, r := cl.shakeHands(cl.newConn(c.User, t))
		cl.plainHello = cl.plainHello && c != nil
		return c, r
	case slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, hello.Status):
		cl.plainHello = false
		t.Transport, t.Revision = traffic.SSE, cmp.Or(cl.Revision, RevisionSessions)
	default:
		return nil, hello
	}
	c = cl.newConn(c.User, t)
	r := c.greet(nil)
	if r.Accepted() {
		return c, r
	}
	c.close()
	if r.TurnedAway() {
		return nil, r
	}
	return nil, hello
}

// redirected notes where a 307 or 308 points, for the next try.
func (cl *Client) redirected(x *Exchange) bool {
	return cl.check(func() bool {
		if x.status != http.StatusTemporaryRedirect && x.status != http.StatusPermanentRedirect {
			return false
		}
		cl.moved, _ = viaProxy(x.Conn.url, x.header.Get("Location"))
		return true
	})
}

// greet does the handshake, if the revision has one. The note of first, if
// given, goes with its first request.
func (c *Conn) greet(first *Request) Reply {
	if c.Modern() {
		return Reply{}
	}
	cl := c.client
	var q Request
	if first != nil {
		q.Step, q.Note = first.Step, first.Note
	}
	if c.Transport == traffic.SSE {
		q.Method = http.MethodGet
		stream := c.Send(q)
		cl.update(func() { c.Stream = stream })
		if r := stream.wait(); !r.Accepted() {
			cl.redirected(stream)
			return r
		}
		cl.awaitLocked(cl.Patience.Limit("endpoint"), func() bool { return c.endpoint != "" || stream.ended })
		if cl.check(func() bool { return c.endpoint == "" }) {
			return Reply{Err: errors.New("the server's stream named no endpoint")}
		}
		q.Note = nil
	}
	return c.Welcome(c.initialize(q))
}

func (c *Conn) initialize(q Request) *Exchange {
	q.Method = "initialize"
	q.Params = Object{"protocolVersion": c.Revision, "capabilities": clientCapabilities(), "clientInfo": clientInfo()}
	if c.client.plainHello {
		q.Params["capabilities"] = Object{}
	}
	return c.Send(q)
}

// Welcome completes the handshake that x began.
func (c *Conn) Welcome(x *Exchange) Reply {
	cl, r := c.client, x.wait()
	agreed := r.Result().Get("protocolVersion").Str
	if !r.Accepted() {
		cl.redirected(x)
		return r
	}
	if agreed == "" {
		r.Err = errNoRevision
		return r
	}
	cl.update(func() { c.Revision, c.session = agreed, x.header.Get("Mcp-Session-Id") })
	c.capabilities = r.Result().Get("capabilities")
	c.Call(Request{Method: "notifications/initialized"})
	return r
}
