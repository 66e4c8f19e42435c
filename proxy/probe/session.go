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
	d.controls = nil
	if intruder.Token != nil && !d.controlAround(intruder, list.Named("%s uses %[1]s's session", intruder), "") {
		return false
	}
	var sample *sampleCall
	if len(d.o.Records) > 0 {
		if sample = d.sample(owner); sample == nil {
			return false
		}
	}
	if !d.controlAround(owner, list.Named("%s uses %[1]s's session", owner), "") {
		return false
	}
	c := owner.Conn
	if !c.Stateful() || c.Transport == traffic.SSE && intruder.Conn != nil && intruder.Conn.Session() == c.Session() {
		d.skip("", "the server issues no session ids", "")
		return false
	}
	try := func(q request, verb string) request {
		q.As = intruder
		return d.trying(rule, q.Named("%s %s %s's session", intruder, verb, owner), "")
	}
	// Whether he then acts as her shows what the session is worth.
	act := func() {
		if sample != nil {
			sample.As = intruder
			if c.Call(sample.Named("%s reads in %s's session", intruder, owner)).Holds(sample.marker) && intruder.Token == nil {
				c.Call(try(sample.request, "reads again in"))
			}
		}
		d.delegateIn(c, intruder)
	}
	if intruder.Token == nil {
		d.freshConnection() // or admission/connection could be the cause
	}
	if owner.Argument != "" {
		d.skip(rule, "the credential is a tool argument, so a session is nobody's", "")
		if intruder.Token != nil {
			act()
		}
		return true
	}
	if c.TakesAnySession(list, intruder) {
		d.skip(rule, "the server takes any session id, so its sessions hold nothing", "")
		act()
		return true
	}
	if acceptedInTwo(func() reply { return c.Call(try(list, "posts to")) }) {
		act()
	}
	if c.Transport == traffic.StreamableHTTP {
		c.CloseStream()
		x, _ := c.Get(try(request{}, "listens to"))
		x.Cancel()
		c.Call(try(request{Method: http.MethodDelete}, "ends"))
		c.Call(list.Named("%s checks the session after %s ends it", owner, intruder).Noted(traffic.NoteReadBack, rule, ""))
	}
	if !d.OneSession {
		d.repeatControls()
	}
	return true
}

// delegateIn makes the delegation calls in another user's session, which may have
// kept the credential that opened it.
func (d *driver) delegateIn(c *conn, intruder *user) {
	for _, call := range d.o.Delegation {
		if intruder.Token == nil || len(d.o.Upstreams) == 0 || d.OneSession && call.uses("id", "uri") {
			continue
		}
		if build, ok := d.prepare(intruder, call); ok {
			q := build(d.Marker(intruder)).Named("%s calls %s in %s's session", intruder, call, c.User)
			q.As = intruder
			d.bracket(intruder, traffic.Note{Kind: traffic.NoteLeg, Step: q.Step}, func() time.Duration {
				c.Send(q).Finish()
				return d.linger()
			})
		}
	}
}
