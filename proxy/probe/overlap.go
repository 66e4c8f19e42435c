package probe

import "time"

// launch starts a request of u's, on a connection made beforehand if the timing
// matters. It returns nil if u cannot connect.
func (d *driver) launch(u *user, q request) *exchange {
	x, r := d.begin(u, q)
	if x == nil && q.note != nil {
		d.failed(u, q.step, r)
	}
	return x
}

// land sees requests through that were launched together.
func (d *driver) land(open ...*exchange) {
	for _, x := range open {
		if x == nil {
			continue
		}
		if r := x.finish(); x.note != nil && r.err != nil {
			d.failed(x.conn.user, x.step, r)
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
			d.pause(gap)
		}
		open = append(open, d.launch(u, requests[i]))
	}
	d.land(open...)
}

// overlapHeld is overlap with the first user's request kept open by one of the
// holders.
func (d *driver) overlapHeld(users []*user, holders []Holder, build func(*user) request) {
	d.land(d.hold(users, holders, func(u *user) *exchange { return d.launch(u, build(u)) }))
}

// hold starts the first user's request and, once what it causes is held, the
// second user's. It lets go when the second is answered or has had its time. If
// nothing arrives at a holder, there is no second request.
func (d *driver) hold(users []*user, holders []Holder, start func(*user) *exchange) (first, second *exchange) {
	var arrived bool
	released := make(chan struct{})
	var releases []func()
	for _, holder := range holders {
		arrival, release := holder.Hold()
		releases = append(releases, release)
		go func() {
			select {
			case <-arrival:
				d.update(func() { arrived = true })
			case <-released:
			}
		}()
	}
	if first = start(users[0]); first != nil {
		d.await(d.patience.limit(first.kind()), func() bool { return arrived || first.answered() })
		if d.await(d.lateness, func() bool { return arrived }) {
			// A server that takes one call at a time never answers the second here.
			if second = start(users[1]); second != nil {
				second.within(4*d.Quiet + 2*d.patience.slowest[aloneKind])
			}
		}
	}
	close(released)
	for _, release := range releases {
		release()
	}
	return first, second
}
