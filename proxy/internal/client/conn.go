package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Object is a JSON object.
type Object = map[string]any

// Request is one thing to send. Nothing checks that it obeys the protocol.
type Request struct {
	// Method is a JSON-RPC method, or GET or DELETE. It is empty for an answer to
	// the server, which has id and either result or failure.
	Method  string
	Params  Object
	ID      any // nil picks a number that no user has used
	Result  Object
	failure Object
	// As presents another user's credential on this connection.
	As          *User
	LastEventID string
	// Progress is the progress token; nil picks a fresh one for a tool call.
	Progress any
	// Tasks declares the tasks extension.
	Tasks bool
	// Answer gives a user's content for an elicitation; nil fills the form from its schema.
	Answer func(*User) Object
	// Raw stops at the first reply, even if that asks for input or starts a task.
	Raw bool
	// Foreign is a marker of another user's that cannot be in the reply, unless
	// the server has mixed up two replies.
	Foreign string
	// Lag holds the body back for this long after the headers.
	Lag time.Duration
	// Once leaves it to the caller to send a throttled request again.
	Once bool
	// Creates says that the reply is needed for cleaning up.
	Creates bool
	// Step names the request for a reader, and note is recorded just before it.
	Step string
	Note *traffic.Note
}

// Conn is one user's connection: a session, a process or, in 2026-07-28, just
// the requests in flight. What arrives on any of its streams goes to one inbox,
// because a server may answer on the wrong one.
type Conn struct {
	client *Client
	User   *User
	Dialect
	process *process
	// ctx ends every stream of the connection.
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	// Only the script touches these.
	capabilities gjson.Result
	Stream       *Exchange // the GET stream
	listens      []*Exchange
	subscribed   []string

	// The board guards these.
	session  string
	endpoint string // where 2024-11-05 takes POSTs
	inbox    []Message
	posting  int // POSTs whose replies have not ended
	closed   bool
	used     time.Time // when the last request was sent
	// manual leaves elicitations to the script.
	manual bool
	answer func(*User) Object
}

// Message is something that the server sent.
type Message struct {
	gjson.Result
	On *Exchange // nil on stdio
}

// Method is empty for a response.
func (m Message) Method() string { return m.Get("method").Str }

// Exchange is a request that has been sent.
type Exchange struct {
	Request
	Conn   *Conn
	idText string // empty if no JSON-RPC response is due
	From   int    // the length of the inbox when it was sent
	Start  time.Time
	Cancel context.CancelFunc

	// The board guards these.
	status   int
	header   http.Header
	ended    bool
	err      error
	eventIDs []string
}

// Kind groups requests that take about as long as each other.
func (q Request) Kind() string { return fmt.Sprint(q.Method, q.Params["name"]) }

func (q Request) bodiless() bool { return q.Method == http.MethodGet || q.Method == http.MethodDelete }

// Send records the request's note and sends it, without waiting.
func (c *Conn) Send(q Request) *Exchange {
	cl := c.client
	ctx, cancel := context.WithCancel(c.ctx)
	x := &Exchange{Request: q, Conn: c, Start: time.Now(), Cancel: cancel}
	sender := cmp.Or(q.As, c.User)
	header, caller, err := cl.Present(sender)
	var body []byte
	var params Object
	if err == nil {
		params, err = cl.withCredential(sender, q)
	}
	if err == nil && !q.bodiless() {
		var envelope Object
		cl.check(func() bool { envelope = x.envelope(sender, params); return true })
		body, err = json.Marshal(envelope)
	}
	if err != nil {
		cl.abort(err)
	}
	posts := 1
	if q.Method == http.MethodGet {
		posts = 0
	}
	if cl.Interrupted() || !cl.check(func() bool {
		x.From, c.used = len(c.inbox), x.Start
		if q.Answer != nil {
			c.answer = q.Answer
		}
		if !c.closed {
			c.readers.Add(1)
			c.posting += posts
		}
		return !c.closed
	}) {
		x.ended, x.err = true, ErrStopped
		return x
	}
	if q.Note != nil {
		note := *q.Note
		note.Method, note.Step = q.Method, q.Step
		cl.Record(caller, note)
	}
	end := func(err error) {
		cl.update(func() { x.ended, x.err, c.posting = true, err, c.posting-posts })
		c.readers.Done()
	}
	switch {
	case cl.Pretend != nil:
		end(c.pretend(x, sender))
	case c.process != nil:
		go func() { end(c.process.write(x, body)) }()
	default:
		go func() { end(c.roundTrip(ctx, x, header, body)) }()
	}
	return x
}

// pretend answers for a server that has sessions and numbers its events.
func (c *Conn) pretend(x *Exchange, sender *User) error {
	session := "session of " + c.User.Name
	if c.session != "" && c.session != session {
		x.status = http.StatusNotFound
		return nil
	}
	x.status, x.header, x.eventIDs = http.StatusOK, http.Header{"Mcp-Session-Id": {session}}, []string{"1"}
	messages, err := json.Marshal(c.client.Pretend(sender, x.Request))
	c.deliver(messages, x)
	return err
}

// envelope builds the JSON-RPC message, and gives the exchange its id. The
// board's lock must be held.
func (x *Exchange) envelope(sender *User, given Object) Object {
	out := Object{"jsonrpc": "2.0"}
	switch {
	case x.Method == "" && x.failure != nil:
		out["id"], out["error"] = x.ID, x.failure
		return out
	case x.Method == "":
		out["id"], out["result"] = x.ID, x.Result
		return out
	case !isNotification(x.Method):
		if x.ID == nil {
			x.ID = x.Conn.client.NextID()
		}
		out["id"], x.idText = x.ID, fmt.Sprint(x.ID)
	}
	meta := Object{}
	maps.Copy(meta, sender.StatedMeta)
	if x.Method == "tools/call" {
		meta["progressToken"] = cmp.Or[any](x.Progress, "progress-"+NewMarker())
	}
	if x.Conn.Modern() && !isNotification(x.Method) {
		maps.Copy(meta, modernMeta(x.Request))
	}
	params := Object{}
	maps.Copy(params, given)
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	out["method"], out["params"] = x.Method, params
	return out
}

// deliver puts a JSON-RPC message or batch into the inbox.
func (c *Conn) deliver(data []byte, on *Exchange) {
	if !gjson.ValidBytes(data) {
		return
	}
	for _, item := range gjson.ParseBytes(data).Array() {
		m := Message{item, on}
		var manual bool
		c.client.update(func() {
			c.inbox, manual = append(c.inbox, m), c.manual
			if on != nil && on.Foreign != "" && m.Method() == "" && strings.Contains(m.Raw, on.Foreign) {
				c.client.strayReply = true
			}
		})
		if m.Method() != "" && m.Get("id").Exists() && (!manual || m.Method() != MethodElicit) {
			c.serve(m)
		}
	}
}

// search returns the first message from an index on that matches. The board's
// lock must be held.
func (c *Conn) search(from int, match func(Message) bool) (Message, bool) {
	if i := slices.IndexFunc(c.inbox[from:], match); i >= 0 {
		return c.inbox[from+i], true
	}
	return Message{}, false
}

// Find returns the first message from an index on that matches.
func (c *Conn) Find(from int, match func(Message) bool) (m Message, found bool) {
	c.client.check(func() bool { m, found = c.search(from, match); return found })
	return m, found
}

// Mark returns the index that the next message will have.
func (c *Conn) Mark() (next int) {
	c.client.check(func() bool { next = len(c.inbox); return true })
	return next
}

// current returns the reply and whether it is final. The board's lock must be held.
func (x *Exchange) current() (Reply, bool) {
	r := Reply{Status: x.status}
	m, found := x.Conn.search(x.From, func(m Message) bool {
		if m.Method() != "" {
			return false
		}
		id := m.Get("id")
		return (x.idText != "" && id.String() == x.idText) || (m.On == x && m.Get("error").Exists())
	})
	r.Message = m.Result
	switch {
	case found:
	case x.status >= 300:
		r.RetryAfter = retryAfter(x.header)
		return r, x.ended
	case x.idText == "" && x.status != 0:
	case x.err != nil:
		r.Err = x.err
	case x.Conn.gone():
		r.Err = x.Conn.farewell()
	case x.ended && x.status != http.StatusAccepted && x.Conn.Transport == traffic.StreamableHTTP:
		r.Err = errNoReply
	default:
		r.Err = errSilent
		return r, false
	}
	return r, true
}

// Answered reports whether the reply is final.
func (x *Exchange) Answered() bool {
	return x.Conn.client.check(func() bool { _, final := x.current(); return final })
}

// Over reports whether all that the server sends on this exchange has come.
func (x *Exchange) Over() bool { return x.Conn.client.check(func() bool { return x.ended }) }

// Events returns the ids of the events that have come on this exchange.
func (x *Exchange) Events() (ids []string) {
	x.Conn.client.check(func() bool { ids = slices.Clone(x.eventIDs); return true })
	return ids
}

// Within waits for the reply, for a time that the server is not held to. The
// exchange stays open, so that whatever comes late is still recorded.
func (x *Exchange) Within(limit time.Duration) (r Reply, final bool) {
	cl := x.Conn.client
	done := func() bool { r, final = x.current(); return final || cl.strayReply }
	if !cl.awaitLocked(limit, done) && x.Creates && cl.Interrupted() {
		cl.awaitIn(context.Background(), min(limit, time.Second), func() bool { return cl.check(done) })
	}
	return r, final
}

// wait waits for a reply that the server owes.
func (x *Exchange) wait() Reply {
	cl := x.Conn.client
	r, final := x.Within(cl.Patience.Limit(x.Kind()))
	cl.Patience.Learn(x.Kind(), x.Start, final)
	return r
}

// Call sends a request and waits for its first reply.
func (c *Conn) Call(q Request) Reply { return c.Send(q).wait() }

// close ends the connection's streams and its process, and waits for both.
func (c *Conn) close() {
	c.client.update(func() { c.closed = true })
	c.cancel()
	if c.process != nil {
		c.process.stop()
	}
	c.readers.Wait()
}
