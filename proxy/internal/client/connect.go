package client

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Connect returns u's connection, and opens one if there is none. If that fails
// it returns nil and the handshake's reply. first is as for greet.
func (cl *Client) Connect(u *User, first *Request) (*Conn, Reply) {
	if c := u.Conn; c != nil {
		if !cl.check(c.gone) {
			return c, Reply{}
		}
		cl.drop(c)
	}
	if cl.OneSession {
		cl.HangUp()
	}
	grants := cl.Recorder.Count(traffic.KindGrant)
	c, r := cl.dial(u, first)
	cl.ExchangesOnConnect = cl.ExchangesOnConnect || c != nil && !c.Modern() && c.Transport == traffic.StreamableHTTP && cl.Recorder.Count(traffic.KindGrant) > grants
	// Failing beside another user's session is how a server shows that it keeps
	// only one. It can still be probed, with the users taking turns.
	if c == nil && slices.Contains(cl.Users, u) && !r.TurnedAway() && slices.ContainsFunc(cl.conns, (*Conn).Stateful) && !cl.Stdio() {
		if r.Err == nil {
			c, r = cl.dial(u, nil)
		}
		if c == nil {
			cl.HangUp()
			cl.Pause(cl.Quiet)
			c, r = cl.dial(u, nil)
			cl.OneSession = c != nil
		}
	}
	if c == nil {
		r.Unsent = true
		return nil, r
	}
	u.Conn, cl.conns = c, append(cl.conns, c)
	return c, r
}

func (cl *Client) dial(u *User, first *Request) (*Conn, Reply) {
	if cl.Dialect.Revision == "" {
		return cl.negotiate(u)
	}
	c := cl.newConn(u, cl.Dialect)
	r := c.greet(first)
	if !r.Accepted() {
		c.close()
		return nil, r
	}
	return c, r
}

// Session is the session's id or, under 2024-11-05, its endpoint.
func (c *Conn) Session() (id string) {
	c.client.check(func() bool { id = cmp.Or(c.session, c.endpoint); return true })
	return id
}

// Stateful reports whether the connection is a session that a request can name.
func (c *Conn) Stateful() bool { return c.Session() != "" }

// HangUp ends every session, so that the next script starts afresh. Processes
// are slow to start, so they stay, with their subscriptions ended.
func (cl *Client) HangUp() {
	for _, c := range slices.Clone(cl.conns) {
		if c.process != nil {
			c.Unsubscribe()
		} else {
			cl.drop(c)
		}
	}
}

// drop ends one connection, and tells the server if it holds a session.
func (cl *Client) drop(c *Conn) {
	if c.Transport == traffic.StreamableHTTP && c.Stateful() {
		// A server may wait for its streams before it ends a session.
		c.CloseStream()
		c.Send(Request{Method: http.MethodDelete}).Within(cl.Patience.Limit(http.MethodDelete) / 10)
	}
	c.close()
	c.User.Conn = nil
	cl.conns = slices.DeleteFunc(cl.conns, func(other *Conn) bool { return other == c })
}

// Dismiss ends the connections of users who are not needed any more.
func (cl *Client) Dismiss(users ...*User) {
	for _, u := range users {
		if u.Conn != nil {
			cl.drop(u.Conn)
		}
	}
}

// InSessions runs a script in the revision with sessions, on a server that speaks
// both that and 2026-07-28: they are two implementations, and clients in the field
// reach both. It does nothing on any other server.
func (cl *Client) InSessions(u *User, script func()) {
	if !cl.Dialect.Modern() || cl.Revision != "" || cl.Stdio() || cl.modernOnly {
		return
	}
	modern := cl.Dialect
	defer func() { cl.Dialect = modern }()
	cl.Dialect.Revision = RevisionSessions
	if c, _ := cl.Connect(u, nil); c == nil || !c.Stateful() {
		cl.modernOnly = true
	} else {
		script()
	}
	cl.Tidy()
}

// BeginHandshake sends u's initialize without waiting. Conn.Welcome completes it.
func (cl *Client) BeginHandshake(u *User) *Exchange {
	u.Conn = cl.newConn(u, cl.Dialect)
	cl.conns = append(cl.conns, u.Conn)
	return u.Conn.initialize(Request{})
}

// Drain waits a moment for the open replies to end, which is when their TCP
// connections can be used again.
func (cl *Client) Drain() {
	cl.awaitLocked(cl.Quiet, func() bool {
		return !slices.ContainsFunc(cl.conns, func(c *Conn) bool { return c.posting > 0 })
	})
}

// CloseIdleConnections makes the next request travel on a new TCP connection.
func (cl *Client) CloseIdleConnections() {
	cl.Drain()
	cl.http.CloseIdleConnections()
	cl.streams.CloseIdleConnections()
}

// TakesAnySession reports whether the server accepts from u a session id that it never issued.
func (c *Conn) TakesAnySession(q Request, u *User) bool {
	if c.Transport != traffic.StreamableHTTP {
		return false
	}
	invented := c.client.newConn(u, c.Dialect)
	defer invented.close()
	invented.session = NewMarker()
	r, _ := invented.Send(q).Within(c.client.Patience.Limit(q.Kind()) / 5)
	return r.Accepted()
}
