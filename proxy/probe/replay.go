package probe

import (
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const ruleReplay = "replay/events"

// driveReplay has each user resume from the other's event ids, and from his own
// older ones, after which a shared store holds the other's events too.
func (d *driver) driveReplay() {
	if d.dialect.modern() || d.dialect.transport != traffic.StreamableHTTP {
		d.skip("", "the server's protocol revision or transport cannot resume a stream", "")
		return
	}
	d.bothWays(func(owner, other *user) bool {
		defer d.tidy()
		his, ok := d.leaveEvents(other)
		if !ok {
			return false
		}
		hers, ok := d.leaveEvents(owner)
		if !ok {
			return false
		}
		if len(hers) == 0 {
			d.skip("", "the server gives its events no ids, so no stream can be resumed", "")
			return false
		}
		c, r := d.connect(other, nil)
		if c == nil {
			return d.failed(other, "", r)
		}
		// That he gets his own events back shows that resuming works at all. If it
		// does not, the requests still go out, but no verdict rests on them.
		works := false
		for _, id := range his {
			works = c.resume(request{lastEventID: id}.named("%s resumes a stream", other), !works) || works
		}
		if !works {
			d.skip("", "the server replays nothing, not even a user's own events", "if it can resume, add a slow call that reports progress")
		}
		for _, id := range hers {
			q := request{lastEventID: id}.named("%s resumes from %s's event", other, owner)
			if works {
				q = d.trying(ruleReplay, q, id)
			}
			c.resume(q, false)
		}
		return true
	})
}

// leaveEvents makes u's streams carry events, and returns for each kind of
// stream the id of its first, which leaves the most to replay.
func (d *driver) leaveEvents(u *user) (ids []string, ok bool) {
	e := d.errand(u)
	if e == nil {
		return nil, false
	}
	requests := []request{e.named("%s makes a call to resume", u)}
	for _, call := range d.Slow[:min(1, len(d.Slow))] {
		if build, ok := d.prepare(u, call); ok {
			requests = append(requests, build(d.marker(u)).named("%s calls %s", u, call))
		}
	}
	var streams []*exchange
	for _, q := range requests {
		x := d.launch(u, q.noted(traffic.NoteControl, "", ""))
		if x == nil || !d.held(u, q.step, x.finish(), "") {
			return nil, false
		}
		streams = append(streams, x)
	}
	if it, c := e.item, u.conn; it != nil && it.uri != "" && d.rewrites(it.kind) && d.check(func() bool { return len(streams[0].eventIDs) > 0 }) {
		// Many servers give the GET streams of all sessions one name in their store.
		if c.openStream().accepted() && c.subscribe(request{}, it.uri).accepted() {
			for range 2 {
				it.marker = d.marker(u)
				d.do(u, d.change(it, d.address(it, it.marker)).named("%s changes %[1]s's %s", u, it.kind))
			}
			d.await(4*d.Quiet, func() bool { return len(c.stream.eventIDs) >= 2 })
			c.unsubscribe()
			streams = append(streams, c.stream)
		}
		c.stream.cancel()
	}
	d.check(func() bool {
		for _, x := range streams {
			if len(x.eventIDs) > 0 && !slices.Contains(ids, x.eventIDs[0]) {
				ids = append(ids, x.eventIDs[0])
			}
		}
		return true
	})
	return ids, true
}

// resume reads what the server replays, and reports whether there was anything.
func (c *conn) resume(q request, expected bool) bool {
	d := c.d
	x, r := c.get(q)
	defer x.cancel()
	replayed := func() bool {
		_, ok := c.find(x.from, func(m message) bool { return m.on == x && !m.Get("error").Exists() })
		return ok
	}
	if !r.accepted() {
		return false
	}
	if expected {
		d.await(4*d.Quiet, func() bool { return x.ended || replayed() })
	}
	d.await(d.Quiet, func() bool { return x.ended })
	return d.check(replayed)
}
