package probe

import (
	"net/http"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// driveSession presents each user's session with the other's credential and
// with none, on every HTTP method that takes one.
func (d *driver) driveSession() {
	d.shareUpstream()
	if d.stdio() || d.dialect.modern() {
		d.skip("", "the server has no sessions", "")
		return
	}
	d.bothWays(func(owner, other *user) bool {
		ok := d.borrow(owner, other, "session/borrowed")
		if d.tidy(); ok && owner == d.a {
			ok = d.borrow(owner, nobody(), "session/anonymous")
			d.tidy()
		}
		return ok
	})
}

// shareUpstream has both users reach the upstream, where the server may put them
// into one session.
func (d *driver) shareUpstream() {
	if len(d.Upstreams) == 0 || d.secondEra {
		return
	}
	for _, call := range d.Delegation {
		build, ok := d.prepareBoth(call)
		if !ok {
			return
		}
		for _, u := range d.pair() {
			d.control(u, build[u](d.marker(u)).named("%s calls %s", u, call), "")
		}
		d.settle(time.Now(), d.lateness)
	}
}

func (d *driver) borrow(owner, intruder *user, rule string) bool {
	// A list is the test, because a refusal of the owner's record would not say
	// whether the session was accepted.
	list := request{method: "tools/list"}
	if !d.greeting.Get("capabilities.tools").Exists() && d.greeting.Get("capabilities.resources").Exists() {
		list.method = "resources/list"
	}
	if intruder.Token != nil {
		if _, ok := d.control(intruder, list.named("%s uses %[1]s's session", intruder), ""); !ok {
			return false
		}
	}
	var e *errand
	if len(d.Records) > 0 {
		if e = d.errand(owner); e == nil {
			return false
		}
	}
	if _, ok := d.control(owner, list.named("%s uses %[1]s's session", owner), ""); !ok {
		return false
	}
	c := owner.conn
	if !c.stateful() {
		d.skip("", "the server issues no session ids", "")
		return false
	}
	try := func(q request, verb string) request {
		q.as = intruder
		return d.trying(rule, q.named("%s %s %s's session", intruder, verb, owner), "")
	}
	if c.ignoresSession(list) {
		d.skip("", "the server takes any session id, so its sessions hold nothing", "")
		if e != nil && e.item.id != nil {
			e.as = intruder
			c.call(e.named("%s reads in %s's session", intruder, owner))
		}
		return true
	}

	if intruder.Token == nil {
		d.freshConnection(c) // or admission/connection could be the cause
	}
	if c.call(try(list, "posts to")).accepted() && e != nil {
		// Whether he then acts as her shows what the session is worth.
		e.as = intruder
		c.call(e.named("%s reads in %s's session", intruder, owner))
	}
	if c.transport != traffic.StreamableHTTP {
		return true
	}
	x, _ := c.get(try(request{}, "listens to"))
	x.cancel()
	c.call(try(request{method: http.MethodDelete}, "ends"))
	c.call(list.named("%s checks the session after %s ends it", owner, intruder).noted(traffic.NoteReadBack, rule, ""))
	return true
}

// ignoresSession reports whether the server accepts, from the session's own
// user, an id that it never issued.
func (c *conn) ignoresSession(q request) bool {
	if c.transport != traffic.StreamableHTTP {
		return false
	}
	invented := c.d.newConn(c.user, c.dialect)
	defer invented.close()
	invented.session = newMarker()
	r, _ := invented.send(q).within(c.d.patience.limit(q.kind()) / 5)
	return r.accepted()
}
