package probe

import (
	"net/http"
	"time"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// driveSession presents each user's session with the other's credential and
// with none, on every HTTP method that takes one.
func (d *driver) driveSession() {
	d.shareUpstream()
	if d.Stdio() || d.Dialect.Modern() {
		d.skip("", "the server has no sessions", "")
		return
	}
	d.bothWays(func(owner, other *user) bool {
		ok := d.borrow(owner, other, "session/borrowed")
		if d.Tidy(); ok && owner == d.a {
			ok = d.borrow(owner, client.Nobody(), "session/anonymous")
			d.Tidy()
		}
		return ok
	})
}

// shareUpstream has both users reach the upstream, where the server may put them
// into one session.
func (d *driver) shareUpstream() {
	if len(d.o.Upstreams) == 0 || d.secondEra {
		return
	}
	for _, call := range d.o.Delegation {
		build, ok := d.prepareBoth(call)
		if !ok {
			return
		}
		for _, u := range d.pair() {
			d.control(u, build[u](d.Marker(u)).Named("%s calls %s", u, call), "")
		}
		d.settle(time.Now(), d.lateness)
	}
}

func (d *driver) borrow(owner, intruder *user, rule string) bool {
	// A list is the test, because a refusal of the owner's record would not say
	// whether the session was accepted.
	list := request{Method: "tools/list"}
	if !d.Greeting.Get("capabilities.tools").Exists() && d.Greeting.Get("capabilities.resources").Exists() {
		list.Method = "resources/list"
	}
	if intruder.Token != nil {
		if _, ok := d.control(intruder, list.Named("%s uses %[1]s's session", intruder), ""); !ok {
			return false
		}
	}
	var e *sampleCall
	if len(d.o.Records) > 0 {
		if e = d.sample(owner); e == nil {
			return false
		}
	}
	if _, ok := d.control(owner, list.Named("%s uses %[1]s's session", owner), ""); !ok {
		return false
	}
	c := owner.Conn
	if !c.Stateful() {
		d.skip("", "the server issues no session ids", "")
		return false
	}
	try := func(q request, verb string) request {
		q.As = intruder
		return d.trying(rule, q.Named("%s %s %s's session", intruder, verb, owner), "")
	}
	if c.IgnoresSession(list) {
		d.skip("", "the server takes any session id, so its sessions hold nothing", "")
		if e != nil && e.item.id != nil {
			e.As = intruder
			c.Call(e.Named("%s reads in %s's session", intruder, owner))
		}
		return true
	}

	if intruder.Token == nil {
		d.freshConnection() // or admission/connection could be the cause
	}
	if c.Call(try(list, "posts to")).Accepted() && e != nil {
		// Whether he then acts as her shows what the session is worth.
		e.As = intruder
		c.Call(e.Named("%s reads in %s's session", intruder, owner))
	}
	if c.Transport != traffic.StreamableHTTP {
		return true
	}
	x, _ := c.Get(try(request{}, "listens to"))
	x.Cancel()
	c.Call(try(request{Method: http.MethodDelete}, "ends"))
	c.Call(list.Named("%s checks the session after %s ends it", owner, intruder).Noted(traffic.NoteReadBack, rule, ""))
	return true
}
