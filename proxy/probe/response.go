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
	for _, order := range [][]*user{{d.a, d.b}, {d.b, d.a}} {
		d.collide(order)
		d.tidy()
	}
}

// collide runs the rounds with the users connecting in the order given.
func (d *driver) collide(order []*user) {
	calls := slices.Concat(d.Slow, d.Elicitations, d.Delegation)
	builds := make([]map[*user]func(string) request, len(calls))
	errands := map[*user]*errand{}
	// Each user gets ready before the next connects, since some servers answer only
	// the newest client.
	for _, u := range order {
		if len(d.Records) > 0 || len(calls) == 0 {
			errands[u] = d.errand(u)
		}
		for i, call := range calls {
			build, ok := d.prepare(u, call)
			if !ok {
				return
			}
			if builds[i] == nil {
				builds[i] = map[*user]func(string) request{}
			}
			builds[i][u] = build
		}
		d.tuneIn(u)
	}
	if !d.together() {
		if d.oneSession {
			d.skip("", "the server keeps one session at a time, so no two users' requests can be open together", "let it serve several clients at once")
		}
		return
	}

	same := func(build func(*user) request) func(*user) request {
		id := d.ids.Add(1)
		return func(u *user) request {
			q := build(u)
			q.id, q.progress = id, id
			return d.trying(ruleReply, q, "")
		}
	}
	reversed := []*user{order[1], order[0]}
	for i, call := range calls {
		build := func(u *user) request {
			return builds[i][u](d.marker(u)).named("%s calls %s with the request id of another user", u, call)
		}
		// Alone first: that shows the call to work, and how long it takes.
		start := time.Now()
		d.control(order[1], builds[i][order[1]](d.marker(order[1])).named("%s calls %s", order[1], call), "")
		gap := min(time.Since(start)/4, 4*d.Quiet)
		d.overlap(order, gap, same(build))
		d.overlap(reversed, 0, same(build))
		if i >= len(calls)-len(d.Delegation) && len(d.Upstreams) > 0 {
			d.overlapHeld(order, d.Upstreams, same(build))
		}
	}
	if errands[d.a] == nil || errands[d.b] == nil {
		return
	}
	// A quick call overlaps another only by luck, so it gets several tries.
	for range 3 {
		for _, users := range [][]*user{order, reversed} {
			d.overlap(users, 0, same(func(u *user) request {
				return errands[u].named("%s repeats a call with the request id of another user", u)
			}))
		}
	}
}
