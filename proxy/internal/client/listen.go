package client

import (
	"errors"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Get sends a GET and waits until its stream is open or refused.
func (c *Conn) Get(q Request) (x *Exchange, r Reply) {
	cl := c.client
	q.Method = http.MethodGet
	// A session has one GET stream, and the server may not have noticed yet that
	// the last one is gone.
	cl.Poll(10*cl.Quiet, func() bool {
		x = c.Send(q)
		// Some servers send no headers before the first event. Silence is as open
		// as their streams get.
		limit := cl.Timeout / 5
		if cl.muteStreams {
			limit = 2 * cl.Quiet
		}
		var final bool
		if r, final = x.Within(limit); !final {
			cl.muteStreams, r = true, Reply{}
		}
		return r.Status != http.StatusConflict
	})
	return x, r
}

// OpenStream makes sure that the server has a way to speak unasked.
func (c *Conn) OpenStream() Reply {
	if c.Modern() || c.Transport != traffic.StreamableHTTP || c.Stream != nil && !c.Stream.Over() {
		return Reply{}
	}
	x, r := c.Get(Request{})
	c.client.update(func() { c.Stream = x })
	return r
}

// CloseStream ends the GET stream of a session, of which a server allows one.
func (c *Conn) CloseStream() {
	if c.Stream != nil && c.Transport == traffic.StreamableHTTP {
		c.Stream.Cancel()
		c.client.update(func() { c.Stream = nil })
	}
}

// HearAll has u hear all that the server will send unasked, logs included. It
// is no fault if the server sends nothing that way.
func (cl *Client) HearAll(u *User) {
	c, _ := cl.Connect(u, nil)
	if c == nil || c.Modern() {
		return
	}
	c.OpenStream()
	if c.capabilities.Get("logging").Exists() {
		c.Call(Request{Method: "logging/setLevel", Params: Object{"level": "debug"}})
	}
}

// Listen opens a subscription of 2026-07-28 and waits for its acknowledgment,
// which it returns as the reply's result.
func (c *Conn) Listen(q Request, filter Object) Reply {
	cl := c.client
	q.Method, q.Params = "subscriptions/listen", Object{"notifications": filter}
	x := c.Send(q)
	c.listens = append(c.listens, x)
	var r Reply
	met := cl.awaitLocked(cl.Patience.Limit(q.Method), func() (final bool) {
		ack, ok := c.search(x.From, func(m Message) bool {
			id := m.Get(`params._meta.io\.modelcontextprotocol/subscriptionId`)
			return m.Method() == "notifications/subscriptions/acknowledged" && (m.On == x || m.On == nil && (!id.Exists() || id.String() == x.idText))
		})
		if ok {
			r = Reply{Status: x.status, Message: gjson.Parse(`{"result":` + ack.Get("[params.notifications,{}].0").Raw + `}`)}
			return true
		}
		if r, final = x.current(); final && r.Accepted() {
			r.Err = errors.New("the server ended the subscription at once")
		}
		return final
	})
	cl.Patience.Learn(q.Method, x.Start, met)
	return r
}

// Granted reports whether an acknowledgment lists the value under key.
func Granted(ack Reply, key, value string) bool {
	return slices.ContainsFunc(ack.Result().Get(key).Array(), func(v gjson.Result) bool { return v.Str == value })
}

// Subscribe asks for updates of the URIs, in either era. q brings the step and the note.
func (c *Conn) Subscribe(q Request, uris ...string) (r Reply) {
	if c.Modern() {
		return c.Listen(q, Object{"resourceSubscriptions": uris})
	}
	for _, uri := range uris {
		q.Method, q.Params = "resources/subscribe", Object{"uri": uri}
		if r = c.Call(q); r.Accepted() {
			c.subscribed = append(c.subscribed, uri)
		}
	}
	return r
}

// Unsubscribe ends every subscription of the connection.
func (c *Conn) Unsubscribe() {
	for _, x := range c.listens {
		if x.Cancel(); c.process != nil {
			c.Call(Request{Method: "notifications/cancelled", Params: Object{"requestId": x.ID}})
		}
	}
	for _, uri := range c.subscribed {
		c.Send(Request{Method: "resources/unsubscribe", Params: Object{"uri": uri}}).Within(c.client.Timeout / 10)
	}
	c.listens, c.subscribed = nil, nil
}
