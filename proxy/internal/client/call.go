package client

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var wholeNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)$`)

// ToolCall returns a call of a tool, shaped as its entry in tools/list asks.
func (cl *Client) ToolCall(name string, arguments Object) Request {
	fit(cl.tools[name].Get("inputSchema"), arguments)
	q := Request{Method: "tools/call", Params: Object{"name": name, "arguments": arguments}}
	if cl.tools[name].Get("execution.taskSupport").Str == "required" {
		return cl.AsTask(q)
	}
	return q
}

// fit gives an id the type that the tool asks for, since a server may return 7
// and want "7", or mention 7 in prose and want a number.
func fit(schema gjson.Result, arguments Object) {
	for name, property := range schema.Get("properties").Map() {
		switch value := arguments[name].(type) {
		case json.Number:
			if property.Get("type").Str == "string" {
				arguments[name] = value.String()
			}
		case string:
			if kind := property.Get("type").Str; (kind == "integer" || kind == "number") && wholeNumber.MatchString(value) {
				arguments[name] = json.Number(value)
			}
		case Object:
			fit(property, value)
		}
	}
}

// With returns the request with more parameters.
func (q Request) With(more Object) Request {
	params := Object{}
	maps.Copy(params, q.Params)
	maps.Copy(params, more)
	q.Params = params
	return q
}

// AsTask lets a tool call run as a task.
func (cl *Client) AsTask(q Request) Request {
	if q.Tasks = true; cl.Dialect.Modern() {
		return q
	}
	return q.With(Object{"task": Object{"ttl": time.Minute.Milliseconds()}})
}

// Begin sends a request as u without waiting. If u cannot connect it returns nil
// and the handshake's reply.
func (cl *Client) Begin(u *User, q Request) (*Exchange, Reply) {
	if cl.Progress != nil && q.Step != "" {
		cl.Progress(cl.Class + ": " + q.Step)
	}
	// A noted request that met an expired session would be judged by that 404.
	const idle = 200 * time.Millisecond
	if c := u.Conn; c != nil && q.Note != nil && cl.check(func() bool { return time.Since(c.used) > idle }) && c.expired() {
		cl.drop(c)
	}
	c, r := cl.Connect(u, nil)
	if c == nil {
		return nil, r
	}
	if q.Method == "tools/call" && c.Stream == nil && c.Stateful() {
		// During a call the server may ping on the GET stream, and expect an answer.
		stream := c.Send(Request{Method: http.MethodGet})
		cl.update(func() { c.Stream = stream })
		stream.Within(max(cl.Quiet, cl.Patience.Slowest(Request{Method: "initialize"}.Kind())))
	}
	return c.Send(q), r
}

// Do sends a request as u and sees it through to its result.
func (cl *Client) Do(u *User, q Request) Reply {
	x, r := cl.Begin(u, q)
	if x == nil {
		return r
	}
	if r = x.Finish(); r.Status == http.StatusNotFound && q.As == nil && x.Conn.expired() {
		// The 404 was about the session and not about the request, so it counts
		// neither as a refusal nor as a failure.
		cl.drop(x.Conn)
		if x, r = cl.Begin(u, q); x != nil {
			r = x.Finish()
		}
	}
	u.admitted = u.admitted || r.Accepted() && q.As == nil
	return r
}

// expired reports whether the server has ended the user's own session.
func (c *Conn) expired() bool {
	if c.Transport != traffic.StreamableHTTP || !c.Stateful() {
		return false
	}
	r, _ := c.Send(Request{Method: "ping"}).Within(c.client.Patience.Limit("ping") / 5)
	return r.Status == http.StatusNotFound
}

// Finish waits for the reply and, as an ordinary client would, supplies the
// input that it asks for or waits for the task that it starts.
func (x *Exchange) Finish() Reply {
	c, q, r := x.Conn, x.Request, x.wait()
	q.ID, q.Note = nil, nil
	for rounds := 0; rounds < 8; rounds++ {
		switch task := TaskOf(r); {
		case r.Status == http.StatusTooManyRequests && x.Note == nil && !q.Once:
			c.client.Pause(c.client.Timeout / 20)
			r = c.Call(q)
		case task.Exists() && q.Method == "tools/call":
			c.client.cancelLater(c.User, task)
			if !q.Raw {
				r = c.TaskResult(task, c.client.Patience.Limit("task"))
				r.Indirect = true
			}
			return r
		case q.Raw:
			return r
		case r.Code() == outcome.CodeMissingCapability && !q.Tasks:
			q.Tasks = true
			r = c.Call(q)
			r.Indirect = true
		case NeedsInput(r):
			r = c.Call(c.Retry(q, r))
			r.Indirect = true
		default:
			return r
		}
	}
	return r
}
