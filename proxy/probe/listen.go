package probe

import (
	"errors"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// get sends a GET and waits until its stream is open or refused.
func (c *conn) get(q request) (x *exchange, r reply) {
	d := c.d
	q.method = http.MethodGet
	// A session has one GET stream, and the server may not have noticed yet that
	// the last one is gone.
	d.poll(10*d.Quiet, func() bool {
		x = c.send(q)
		// Some servers send no headers before the first event. Silence is as open
		// as their streams get.
		limit := d.Timeout / 5
		if d.muteStreams {
			limit = 2 * d.Quiet
		}
		var final bool
		if r, final = x.within(limit); !final {
			d.muteStreams, r = true, reply{}
		}
		return r.status != http.StatusConflict
	})
	return x, r
}

// openStream makes sure that the server has a way to speak unasked.
func (c *conn) openStream() reply {
	if c.modern() || c.transport != traffic.StreamableHTTP || c.stream != nil && !c.d.check(func() bool { return c.stream.ended }) {
		return reply{}
	}
	x, r := c.get(request{})
	c.d.update(func() { c.stream = x })
	return r
}

// tuneIn has u hear all that the server will send unasked, logs included. It
// is no fault if the server sends nothing that way.
func (d *driver) tuneIn(u *user) {
	c, _ := d.connect(u, nil)
	if c == nil || c.modern() {
		return
	}
	if c.stream == nil {
		c.openStream()
	}
	if c.capabilities.Get("logging").Exists() {
		c.call(request{method: "logging/setLevel", params: object{"level": "debug"}})
	}
}

// listen opens a subscription of 2026-07-28 and waits for its acknowledgment,
// which it returns as the reply's result.
func (c *conn) listen(q request, filter object) reply {
	d := c.d
	q.method, q.params = "subscriptions/listen", object{"notifications": filter}
	x := c.send(q)
	c.listens = append(c.listens, x)
	var r reply
	met := d.await(d.patience.limit(q.method), func() (final bool) {
		ack, ok := c.find(x.from, func(m message) bool {
			id := m.Get(`params._meta.io\.modelcontextprotocol/subscriptionId`)
			return m.method() == "notifications/subscriptions/acknowledged" && (m.on == x || m.on == nil && (!id.Exists() || id.String() == x.idText))
		})
		if ok {
			r = reply{status: x.status, message: gjson.Parse(`{"result":` + ack.Get("[params.notifications,{}].0").Raw + `}`)}
			return true
		}
		if r, final = x.outcome(); final && r.accepted() {
			r.err = errors.New("the server ended the subscription at once")
		}
		return final
	})
	d.patience.learn(q.method, x.start, met)
	return r
}

// granted reports whether an acknowledgment lists the value under key.
func granted(ack reply, key, value string) bool {
	return slices.ContainsFunc(ack.result().Get(key).Array(), func(v gjson.Result) bool { return v.Str == value })
}

// subscribe asks for updates of the URIs, in either era. q brings the step and the note.
func (c *conn) subscribe(q request, uris ...string) (r reply) {
	if c.modern() {
		return c.listen(q, object{"resourceSubscriptions": uris})
	}
	for _, uri := range uris {
		q.method, q.params = "resources/subscribe", object{"uri": uri}
		if r = c.call(q); r.accepted() {
			c.subscribed = append(c.subscribed, uri)
		}
	}
	return r
}

// unsubscribe ends every subscription of the connection.
func (c *conn) unsubscribe() {
	for _, x := range c.listens {
		if x.cancel(); c.process != nil {
			c.call(request{method: "notifications/cancelled", params: object{"requestId": x.id}})
		}
	}
	for _, uri := range c.subscribed {
		c.send(request{method: "resources/unsubscribe", params: object{"uri": uri}}).within(c.d.Timeout / 10)
	}
	c.listens, c.subscribed = nil, nil
}
