package probe

import (
	"slices"
	"time"
)

const ruleReply = "response/reply"

// driveResponse opens the same request id and progress token for A and B at
// once. A server that routes by either alone then has two places for one reply.
// It goes on past unanswered calls, because those are what misrouting looks like.
func (d *driver) driveResponse() {
	d.bothWays(func(first, second *user) bool {
		defer d.Tidy()
		return d.collide([]*user{first, second})
	})
}

// collide runs the rounds with the users connecting in the order given. It
// reports whether there is more to be learnt.
func (d *driver) collide(order []*user) bool {
	calls := slices.Concat(d.o.Elicitations, d.o.Slow, d.o.Delegation)
	builds := map[*user][]func(string) request{}
	samples := map[*user]*sampleCall{}
	// Each user gets ready before the next connects, since some servers answer only
	// the newest client.
	for _, u := range order {
		if len(d.o.Records) > 0 || len(calls) == 0 {
			samples[u] = d.sample(u)
		}
		for _, call := range calls {
			build, ok := d.prepare(u, call)
			if !ok {
				return false
			}
			builds[u] = append(builds[u], build)
		}
		d.HearAll(u)
	}
	if !d.together() {
		if d.OneSession {
			d.skip("", "the server keeps one session at a time, so no two users' requests can be open together", "let it serve several clients at once")
		}
		return false
	}

	reversed := []*user{order[1], order[0]}
	for i, call := range calls {
		fresh := func(u *user) *sampleCall {
			marker := d.Marker(u)
			return &sampleCall{request: builds[u][i](marker).Named("%s calls %s", u, call), marker: marker}
		}
		// Alone first: that shows the call to work, and how long it takes.
		start := time.Now()
		d.control(order[1], fresh(order[1]).request, "")
		gap := min(time.Since(start)/4, 4*d.Quiet)
		if d.overlap(order, gap, d.sameID(fresh, false)); d.Misrouted() {
			return false
		}
		if i >= len(calls)-len(d.o.Delegation) && len(d.o.Upstreams) > 0 {
			d.overlapHeld(reversed, d.o.Upstreams, d.sameID(fresh, true))
		} else {
			d.overlap(reversed, 0, d.sameID(fresh, true))
		}
		if i == 0 && samples[d.a] == nil && !d.Misrouted() {
			d.overlapSlowly(order, d.sameID(fresh, true))
		}
		if d.Misrouted() {
			return false
		}
	}
	own := func(u *user) *sampleCall { return samples[u] }
	if samples[d.a] == nil || samples[d.b] == nil {
		return true
	}
	d.overlapSlowly(order, d.sameID(own, true))
	// A quick call overlaps another only by luck, so it gets several tries.
	for try := 0; try < 6 && !d.Misrouted(); try++ {
		d.overlap([][]*user{order, reversed}[try%2], 0, d.sameID(own, true))
	}
	return !d.Misrouted()
}

// sameID returns a request for A and one for B, with one id. Progress tokens
// that differ say whose progress strayed with a reply; equal ones may make it stray.
func (d *driver) sameID(sampleOf func(*user) *sampleCall, sameToken bool) func(*user) request {
	id := d.NextID()
	hers, his := sampleOf(d.a), sampleOf(d.b)
	return func(u *user) request {
		own, other := hers, his
		if u == d.b {
			own, other = his, hers
		}
		q := own.Named("%s calls with the request id of another user", u)
		if q.ID, q.Foreign = id, other.marker; sameToken {
			q.Progress = id
		}
		return d.trying(ruleReply, q, "")
	}
}
