package probe

import (
	"fmt"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// aloneKind is where patience keeps how long a delegation call takes with
// nothing held.
const aloneKind = "delegation"

// delegationProbe is the probe of one call that makes the server act upstream.
type delegationProbe struct {
	*driver
	call  Call
	build map[*user]func(marker string) request
	// silent says that a leg passed with no upstream call at all.
	silent bool
}

// driveDelegation has users call alone, so that each upstream call has one
// possible cause; then together; then with the login server failing.
func (d *driver) driveDelegation() {
	d.driven = append(d.driven, "delegation")
	for _, call := range d.o.Delegation {
		build, ok := d.prepareBoth(call)
		if !ok {
			continue
		}
		(&delegationProbe{driver: d, call: call, build: build}).probe()
		d.Tidy()
	}
}

func (p *delegationProbe) probe() {
	// Connecting may itself reach the upstream, so it is done before the legs.
	for _, u := range p.pair() {
		if c, r := p.Connect(u, nil); c == nil {
			p.failed(u, "", r)
			return
		}
	}
	p.settle(time.Now(), 0)
	p.lateness = 0
	legs := []*user{p.a, p.b, p.a}
	for _, u := range p.Users[2:] {
		// A namesake from another issuer is what delegation/issuer needs.
		if subject := p.Subject(u); subject == p.Subject(p.a) || subject == p.Subject(p.b) {
			legs = append(legs, u)
		}
	}
	ok := true
	for i, u := range legs {
		ok = p.leg(u, i == 0) && ok
	}
	if p.silent || p.Interrupted() {
		return
	}
	if p.call.namesOwner() && !p.call.uses("id", "uri") {
		p.alone(p.b, p.build[p.a](p.Marker(p.b)).Named("%s calls %s under the subject of %s", p.b, p.call, p.a))
	}
	exchanges := p.o.Login != nil && p.grants() > 0
	if ok && !p.OneSession {
		p.rounds(exchanges)
	}
	if ok {
		p.sameCall()
		p.keyless()
	}
	p.narrow()
	if exchanges {
		p.faults()
	}
}

// calling returns a request of u's with a fresh marker. A user other than A and B
// gets A's arguments, apart from the marker and the subject.
func (p *delegationProbe) calling(u *user) request {
	build := p.build[u]
	if build == nil && p.call.uses("id", "uri") {
		build = p.build[p.a]
	} else if build == nil {
		build, _ = p.prepare(u, p.call)
	}
	return build(p.Marker(u)).Named("%s calls %s", u, p.call)
}

// leg has one user call with nobody else about. The first leg listens longest,
// and learns how late after its reply the server still calls upstream.
func (p *delegationProbe) leg(u *user, first bool) (ok bool) {
	q := p.calling(u)
	p.Connect(u, nil)
	p.bracket(u, traffic.Note{Kind: traffic.NoteLeg, Step: q.Step}, func() time.Duration {
		before, start := p.Recorder.Count(traffic.KindUpstream), time.Now()
		r := p.Do(u, q.Noted(traffic.NoteControl, "", ""))
		replied := time.Now()
		// The credential is graded even if the tool then fails on the upstream's reply.
		reached := p.Recorder.Count(traffic.KindUpstream) > before && r.Err == nil && r.Status/100 != 4
		ok = reached || p.held(u, q.Step, r, "")
		p.Patience.Learn(aloneKind, start, true)
		if ok && first {
			p.measure(replied, before)
			return 0
		}
		return p.linger() - time.Since(replied)
	})
	return ok
}

// plainText stands where a marker would, in a call that is nobody's in particular.
const plainText = "crosstalk"

// sameCall has A and then B make one call, to the letter, which a cache that
// knows no users answers alike. Without a marker their legs have done so already.
func (p *delegationProbe) sameCall() {
	if !p.call.uses("marker") || p.call.namesOwner() || p.call.uses("id", "uri") {
		return
	}
	for _, u := range p.pair() {
		p.alone(u, p.build[u](plainText).Named("%s calls %s with no marker", u, p.call))
	}
}

// keyless makes the call with no credential, for which a server that leaves the
// login to its API must not use a key of its own.
func (p *delegationProbe) keyless() {
	forwarded := func(h Holder) bool { k, ok := h.(interface{ ChecksKeys() bool }); return ok && k.ChecksKeys() }
	if p.Stdio() || !slices.ContainsFunc(p.o.Upstreams, forwarded) || p.call.uses("id", "uri") {
		return
	}
	u := client.Nobody()
	defer p.Dismiss(u)
	p.alone(u, p.build[p.a](plainText+"-keyless").Named("a caller with no credential calls %s", p.call))
}

// alone is a leg whose call need not work.
func (p *delegationProbe) alone(u *user, q request) {
	p.bracket(u, traffic.Note{Kind: traffic.NoteLeg, Step: q.Step}, func() time.Duration {
		p.Do(u, q)
		return p.linger()
	})
}

// measure finds out how long after a reply the last upstream call comes. before
// is the count of calls from before the request.
func (p *delegationProbe) measure(replied time.Time, before uint64) {
	called := func() bool { return p.Recorder.Count(traffic.KindUpstream) > before }
	if !called() {
		if p.silent = !p.watchUpstreams(40*p.Quiet, called); p.silent {
			return
		}
		p.lateness = time.Since(replied)
	}
	if last := p.settle(time.Now(), 8*p.Quiet); !last.IsZero() {
		p.lateness = last.Sub(replied)
	}
}

// round is a bracket in which users overlap.
func (p *delegationProbe) round(order []*user, how string, send func()) {
	step := fmt.Sprintf("%s and %s call %s %s", order[0], order[1], p.call, how)
	p.bracket(nil, traffic.Note{Kind: traffic.NoteRound, Step: step}, func() time.Duration {
		send()
		return p.linger()
	})
}

// rounds makes A and B overlap in every way that can mix up their tokens.
func (p *delegationProbe) rounds(exchanges bool) {
	controlled := func(u *user) request { return p.calling(u).Noted(traffic.NoteControl, "", "") }
	for i, order := range [][]*user{{p.a, p.b}, {p.b, p.a}} {
		grants := p.grants()
		p.round(order, "together", func() { p.overlap(order, 0, controlled) })
		p.round(order, "staggered", func() { p.overlap(order, p.Patience.Slowest(aloneKind)/4, controlled) })
		p.round(order, "with the upstream held", func() { p.overlapHeld(order, p.o.Upstreams, controlled) })
		switch {
		case !exchanges:
		case p.grants() > grants:
			p.round(order, tokenHeld, func() { p.overlapHeld(order, []Holder{p.o.Login}, controlled) })
		case p.a.Minted && p.b.Minted:
			p.coldRound(order, fmt.Sprint("new", i+1))
		}
	}
}

const tokenHeld = "with the token endpoint held"

// coldRound holds the token endpoint of a server that has A's and B's tokens
// cached. Two users stand in whom it has never seen, and whom it may refuse.
func (p *delegationProbe) coldRound(like []*user, role string) {
	fresh := []*user{p.Stranger(like[0], role), p.Stranger(like[1], role)}
	defer p.Dismiss(fresh...)
	p.round(fresh, tokenHeld, func() {
		if !p.ExchangesOnConnect {
			for _, u := range fresh {
				p.Connect(u, nil)
			}
			p.overlapHeld(fresh, []Holder{p.o.Login}, p.calling)
			return
		}
		first, second := p.hold(fresh, []Holder{p.o.Login}, p.BeginHandshake)
		for _, x := range []*exchange{first, second} {
			if x != nil {
				x.Conn.Welcome(x)
			}
		}
		p.overlap(fresh, 0, p.calling)
	})
}

const ruleStale = "delegation/stale"

// narrow has one user call with a wide token and then with one for less.
func (p *delegationProbe) narrow() {
	i := slices.IndexFunc(p.pair(), func(u *user) bool { return u.Minted })
	if i < 0 {
		p.skip(ruleStale, "no token can be narrowed", "let the test login server sign one of the first two identities")
		return
	}
	u := p.pair()[i]
	// Only the server knows which scope the call needs, so each is left out in turn.
	for without := range slices.Backward(u.Claims.Scope) {
		if len(u.Claims.Scope) > 1 && p.rescoped(u, slices.Delete(slices.Clone(u.Claims.Scope), without, without+1), "narrower") {
			return
		}
	}
	// She has no scope to spare, and it is too late to fill the cache with more of
	// hers, so a new user starts with more.
	fresh := p.Stranger(u, "wide")
	if p.rescoped(fresh, append(slices.Clone(u.Claims.Scope), "crosstalk:wider"), "wider") && p.rescoped(fresh, u.Claims.Scope, "narrower") {
		return
	}
	if len(u.Claims.Scope) != 1 || !p.rescoped(u, nil, "narrower") {
		p.skip(ruleStale, "the server refused every narrower token", "give "+u.Name+" a scope that the call does not need")
	}
}

// rescoped is a leg of u's with a token for the scope. It reports whether the
// server accepted that.
func (p *delegationProbe) rescoped(u *user, scope []string, how string) bool {
	variant := p.Remint(u, func(t *client.Token) { t.Scope = scope })
	defer p.Dismiss(variant)
	var r reply
	q := p.calling(u).Named("%s calls %s with a %s token", u, p.call, how)
	p.bracket(variant, traffic.Note{Kind: traffic.NoteLeg, Rule: ruleStale, Step: q.Step}, func() time.Duration {
		// In her open session first, since that is one place to cache a credential.
		// Under 2024-11-05 the token that opened the stream is the session's by design.
		inSession := u.Conn != nil && u.Conn.Stateful() && u.Conn.Transport == traffic.StreamableHTTP
		if q.As = variant; inSession {
			r = p.Do(u, q)
		}
		if !inSession || r.Status >= 300 {
			r = p.Do(variant, q)
		}
		return p.linger()
	})
	return r.Accepted()
}

// faults has a user call while the login server fails. A cached token would hide
// the failure, so where it can the probe brings a new user for each.
func (p *delegationProbe) faults() {
	for _, how := range []string{"500", "refusal", "no-token", "timeout"} {
		u, asked := p.a, false
		if p.a.Minted {
			fresh := p.Stranger(p.a, how)
			asked = p.fault(fresh, how)
			p.Dismiss(fresh)
			u = p.Remint(p.a, func(*client.Token) {})
		}
		if !asked {
			p.fault(u, how)
			p.Dismiss(u)
		}
	}
}

// fault reports whether the server asked the failing login server for a token.
func (p *delegationProbe) fault(u *user, how string) bool {
	q := p.calling(u).Named("%s calls %s while the login server fails with %s", u, p.call, how)
	before := p.grants()
	restore := p.o.Login.Fail(how)
	defer restore()
	p.bracket(u, traffic.Note{Kind: traffic.NoteFault, Value: how, Step: q.Step}, func() time.Duration {
		if how == "timeout" {
			// The server may wait longer than a probe can, so the silence is cut short
			// and ends as a gateway's time-out does.
			cut := time.AfterFunc(4*p.Quiet, restore)
			defer cut.Stop()
		}
		if x := p.launch(u, q); x != nil {
			x.Within(p.Patience.Limit(x.Kind()))
		}
		return p.linger()
	})
	return p.grants() > before
}
