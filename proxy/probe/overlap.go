package probe

import (
	"sync/atomic"
	"time"
)

// launch starts a request of u's, on a connection made beforehand if the timing
// matters. It returns nil if u cannot connect.
func (d *driver) launch(u *user, q request) *exchange {
	x, r := d.Begin(u, q)
	if x == nil && q.Note != nil {
		d.failed(u, q.Step, r)
	}
	return x
}

// finishAll sees requests through that were launched together.
func (d *driver) finishAll(open ...*exchange) {
	for _, x := range open {
		if x == nil {
			continue
		}
		if r := x.Finish(); x.Note != nil && r.Err != nil {
			d.failed(x.Conn.User, x.Step, r)
		}
	}
}

// overlap starts one request for each user in turn, a gap apart, and waits for all.
func (d *driver) overlap(users []*user, gap time.Duration, build func(*user) request) {
	var requests []request
	for _, u := range users {
		requests = append(requests, build(u))
	}
	var open []*exchange
	for i, u := range users {
		if i > 0 && gap > 0 {
			d.Pause(gap)
		}
		open = append(open, d.launch(u, requests[i]))
	}
	d.finishAll(open...)
}

// overlapSlowly puts the second user's headers between the first's headers and her
// body, for a server that notes whom to answer as the headers come.
func (d *driver) overlapSlowly(users []*user, build func(*user) request) {
	d.overlap(users, d.Quiet/2, func(u *user) request {
		q := build(u)
		q.Lag, q.Step = d.Quiet, q.Step+" and a slow body"
		return q
	})
}

// overlapHeld is overlap with the first user's request kept open by one of the
// holders.
func (d *driver) overlapHeld(users []*user, holders []Holder, build func(*user) request) {
	d.finishAll(d.hold(users, holders, func(u *user) *exchange { return d.launch(u, build(u)) }))
}

// hold starts the first user's request and, once what it causes is held, the
// second user's. It lets go when the second is answered or has had its time. If
// nothing arrives at a holder, there is no second request.
func (d *driver) hold(users []*user, holders []Holder, start func(*user) *exchange) (first, second *exchange) {
	var arrived atomic.Bool
	released := make(chan struct{})
	var releases []func()
	for _, holder := range holders {
		arrival, release := holder.Hold()
		releases = append(releases, release)
		go func() {
			select {
			case <-arrival:
				arrived.Store(true)
				d.Wake()
			case <-released:
			}
		}()
	}
	if first = start(users[0]); first != nil {
		d.Await(d.Patience.Limit(first.Kind()), func() bool { return arrived.Load() || first.Answered() })
		if d.Await(d.lateness, arrived.Load) {
			// A server that takes one call at a time never answers the second here.
			if second = start(users[1]); second != nil {
				second.Within(4*d.Quiet + 2*d.Patience.Slowest(aloneKind))
			}
		}
	}
	close(released)
	for _, release := range releases {
		release()
	}
	return first, second
}
