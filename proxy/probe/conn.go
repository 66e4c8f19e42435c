package probe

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

// object is a JSON object.
type object = map[string]any

// request is one thing to send. Nothing checks that it obeys the protocol.
type request struct {
	// method is a JSON-RPC method, or GET or DELETE. It is empty for an answer to
	// the server, which has id and either result or failure.
	method  string
	params  object
	id      any // nil picks a number that no user has used
	result  object
	failure object
	// as presents another user's credential on this connection.
	as          *user
	lastEventID string
	// progress is the progress token; nil picks a fresh one for a tool call.
	progress any
	// tasks declares the tasks extension.
	tasks bool
	// answer is the configured reply to an elicitation.
	answer object
	// raw stops at the first reply, even if that asks for input or starts a task.
	raw bool
	// foreign is a marker of another user's that cannot be in the reply, unless
	// the server has mixed up two replies.
	foreign string
	// creates says that the reply is needed for cleaning up.
	creates bool
	// step names the request for a reader, and note is recorded just before it.
	step string
	note *traffic.Note
}

// conn is one user's connection: a session, a process or, in 2026-07-28, just
// the requests in flight. What arrives on any of its streams goes to one inbox,
// because a server may answer on the wrong one.
type conn struct {
	d    *driver
	user *user
	dialect
	process *process
	// ctx ends every stream of the connection.
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	// Only the script touches these.
	capabilities gjson.Result
	stream       *exchange // the GET stream
	listens      []*exchange
	subscribed   []string

	// The board guards these.
	session  string
	endpoint string // where 2024-11-05 takes POSTs
	inbox    []message
	posting  int // POSTs whose replies have not ended
	closed   bool
	// manual leaves elicitations to the script.
	manual bool
	answer object
}

// message is something that the server sent.
type message struct {
	gjson.Result
	on *exchange // nil on stdio
}

func (m message) method() string { return m.Get("method").Str }

// exchange is a request that has been sent.
type exchange struct {
	request
	conn   *conn
	idText string // empty if no JSON-RPC response is due
	from   int    // the length of the inbox when it was sent
	start  time.Time
	cancel context.CancelFunc

	// The board guards these.
	status   int
	header   http.Header
	ended    bool
	err      error
	eventIDs []string
}

// kind groups requests that take about as long as each other.
func (q request) kind() string { return fmt.Sprint(q.method, q.params["name"]) }

func (q request) bodiless() bool { return q.method == http.MethodGet || q.method == http.MethodDelete }

// send records the request's note and sends it, without waiting.
func (c *conn) send(q request) *exchange {
	d := c.d
	ctx, cancel := context.WithCancel(c.ctx)
	x := &exchange{request: q, conn: c, start: time.Now(), cancel: cancel}
	sender := cmp.Or(q.as, c.user)
	header, caller, err := d.present(sender)
	var body []byte
	if err == nil && !q.bodiless() {
		var envelope object
		d.check(func() bool { envelope = x.envelope(sender); return true })
		body, err = json.Marshal(envelope)
	}
	if err != nil {
		d.abort(err)
	}
	posts := 1
	if q.method == http.MethodGet {
		posts = 0
	}
	if d.interrupted() || !d.check(func() bool {
		x.from = len(c.inbox)
		if q.answer != nil {
			c.answer = q.answer
		}
		if !c.closed {
			c.readers.Add(1)
			c.posting += posts
		}
		return !c.closed
	}) {
		x.ended, x.err = true, errStopped
		return x
	}
	if q.note != nil {
		note := *q.note
		note.Method, note.Step = q.method, q.step
		d.record(caller, note)
	}
	go func() {
		defer c.readers.Done()
		var err error
		if c.process != nil {
			err = c.process.write(x, body)
		} else {
			err = c.roundTrip(ctx, x, header, body)
		}
		d.update(func() { x.ended, x.err, c.posting = true, err, c.posting-posts })
	}()
	return x
}

// envelope builds the JSON-RPC message, and gives the exchange its id. The
// board's lock must be held.
func (x *exchange) envelope(sender *user) object {
	out := object{"jsonrpc": "2.0"}
	switch {
	case x.method == "" && x.failure != nil:
		out["id"], out["error"] = x.id, x.failure
		return out
	case x.method == "":
		out["id"], out["result"] = x.id, x.result
		return out
	case !isNotification(x.method):
		if x.id == nil {
			x.id = x.conn.d.ids.Add(1)
		}
		out["id"], x.idText = x.id, fmt.Sprint(x.id)
	}
	meta := object{}
	maps.Copy(meta, sender.statedMeta)
	if x.method == "tools/call" {
		meta["progressToken"] = cmp.Or[any](x.progress, "progress-"+newMarker())
	}
	if x.conn.modern() && !isNotification(x.method) {
		maps.Copy(meta, modernMeta(x.request))
	}
	params := object{}
	maps.Copy(params, x.params)
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	out["method"], out["params"] = x.method, params
	return out
}

// deliver puts a JSON-RPC message or batch into the inbox.
func (c *conn) deliver(data []byte, on *exchange) {
	if !gjson.ValidBytes(data) {
		return
	}
	for _, item := range gjson.ParseBytes(data).Array() {
		m := message{item, on}
		var manual bool
		c.d.update(func() {
			c.inbox, manual = append(c.inbox, m), c.manual
			if on != nil && on.foreign != "" && m.method() == "" && strings.Contains(m.Raw, on.foreign) {
				c.d.misrouted = true
			}
		})
		if m.method() != "" && m.Get("id").Exists() && (!manual || m.method() != methodElicit) {
			c.serve(m)
		}
	}
}

// find returns the first message from an index on that matches. The board's
// lock must be held.
func (c *conn) find(from int, match func(message) bool) (message, bool) {
	if i := slices.IndexFunc(c.inbox[from:], match); i >= 0 {
		return c.inbox[from+i], true
	}
	return message{}, false
}

// mark returns the index that the next message will have.
func (c *conn) mark() (next int) {
	c.d.check(func() bool { next = len(c.inbox); return true })
	return next
}

// outcome returns the reply and whether it is final. The board's lock must be held.
func (x *exchange) outcome() (reply, bool) {
	r := reply{status: x.status}
	m, found := x.conn.find(x.from, func(m message) bool {
		if m.method() != "" {
			return false
		}
		id := m.Get("id")
		return (x.idText != "" && id.String() == x.idText) || (m.on == x && m.Get("error").Exists())
	})
	r.message = m.Result
	switch {
	case found:
	case x.status >= 300:
		return r, x.ended
	case x.idText == "" && x.status != 0:
	case x.err != nil:
		r.err = x.err
	case x.conn.gone():
		r.err = x.conn.farewell()
	case x.ended && x.status != http.StatusAccepted && x.conn.transport == traffic.StreamableHTTP:
		r.err = errNoReply
	default:
		r.err = errSilent
		return r, false
	}
	return r, true
}

// answered reports whether the reply is final. The board's lock must be held.
func (x *exchange) answered() bool {
	_, final := x.outcome()
	return final
}

// within waits for the reply, for a time that the server is not held to. The
// exchange stays open, so that whatever comes late is still recorded.
func (x *exchange) within(limit time.Duration) (r reply, final bool) {
	d := x.conn.d
	done := func() bool { r, final = x.outcome(); return final || d.misrouted }
	if !d.await(limit, done) && x.creates && d.interrupted() {
		d.awaitIn(context.Background(), min(limit, time.Second), done)
	}
	return r, final
}

// wait waits for a reply that the server owes.
func (x *exchange) wait() reply {
	d := x.conn.d
	r, final := x.within(d.patience.limit(x.kind()))
	d.patience.learn(x.kind(), x.start, final)
	return r
}

// call sends a request and waits for its first reply.
func (c *conn) call(q request) reply { return c.send(q).wait() }

// close ends the connection's streams and its process, and waits for both.
func (c *conn) close() {
	c.d.update(func() { c.closed = true })
	c.cancel()
	if c.process != nil {
		c.process.stop()
	}
	c.readers.Wait()
}
