package probe

import (
	"net/http"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// connect returns u's connection, and opens one if there is none. If that fails
// it returns nil and the handshake's reply. first is as for greet.
func (d *driver) connect(u *user, first *request) (*conn, reply) {
	if c := u.conn; c != nil {
		if !d.check(c.gone) {
			return c, reply{}
		}
		d.drop(c)
	}
	if d.oneSession {
		d.hangUp()
	}
	grants := d.grants()
	c, r := d.dial(u, first)
	d.eager = d.eager || c != nil && !c.modern() && c.transport == traffic.StreamableHTTP && d.grants() > grants
	// Failing beside another user's session is how a server shows that it keeps
	// only one. It can still be probed, with the users taking turns.
	if c == nil && (u == d.a || u == d.b) && !r.turnedAway() && slices.ContainsFunc(d.conns, (*conn).stateful) && !d.stdio() {
		if r.err == nil {
			c, r = d.dial(u, nil)
		}
		if c == nil {
			d.hangUp()
			d.pause(d.Quiet)
			c, r = d.dial(u, nil)
			d.oneSession = c != nil
		}
	}
	if c == nil {
		r.unsent = true
		return nil, r
	}
	u.conn, d.conns = c, append(d.conns, c)
	return c, r
}

func (d *driver) dial(u *user, first *request) (*conn, reply) {
	if d.dialect.revision == "" {
		return d.negotiate(u)
	}
	c := d.newConn(u, d.dialect)
	r := c.greet(first)
	if !r.accepted() {
		c.close()
		return nil, r
	}
	return c, r
}

// stateful reports whether the connection is a session that a request can name.
func (c *conn) stateful() bool {
	return c.d.check(func() bool { return c.session != "" || c.endpoint != "" })
}

// hangUp ends every session, so that the next script starts afresh. Processes
// are slow to start, so they stay, with their subscriptions ended.
func (d *driver) hangUp() {
	for _, c := range slices.Clone(d.conns) {
		if c.process != nil {
			c.unsubscribe()
		} else {
			d.drop(c)
		}
	}
}

// drop ends one connection, and tells the server if it holds a session.
func (d *driver) drop(c *conn) {
	if c.transport == traffic.StreamableHTTP && c.stateful() {
		// A server may wait for its streams before it ends a session.
		if c.stream != nil {
			c.stream.cancel()
		}
		c.send(request{method: http.MethodDelete}).within(d.patience.limit(http.MethodDelete) / 10)
	}
	c.close()
	c.user.conn = nil
	d.conns = slices.DeleteFunc(d.conns, func(other *conn) bool { return other == c })
}

// together connects A and B, for a script in which they must overlap.
func (d *driver) together() bool {
	for _, u := range d.pair() {
		if c, r := d.connect(u, nil); c == nil {
			return d.failed(u, u.Name+" connects", r)
		}
	}
	return d.a.conn != nil && d.b.conn != nil
}

// withSessions runs a script once more in the revision with sessions, on a
// server that speaks both that and 2026-07-28: they are two implementations,
// and clients in the field reach both.
func (d *driver) withSessions(script func()) {
	if !d.dialect.modern() || d.Revision != "" || d.stdio() || d.modernOnly {
		return
	}
	modern := d.dialect
	defer func() { d.dialect, d.secondEra = modern, false }()
	d.dialect.revision, d.secondEra = revisionSessions, true
	if c, _ := d.connect(d.a, nil); c == nil || !c.stateful() {
		d.modernOnly = true
	} else {
		script()
	}
	d.tidy()
}

// dismiss ends the connections of users who are not needed any more.
func (d *driver) dismiss(users ...*user) {
	for _, u := range users {
		if u.conn != nil {
			d.drop(u.conn)
		}
	}
}
