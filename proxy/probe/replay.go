package probe

import (
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const ruleReplay = "replay/events"

// driveReplay has each user resume from the other's event ids, and from his own
// older ones, after which a shared store holds the other's events too.
func (d *driver) driveReplay() {
	if d.Dialect.Modern() || d.Dialect.Transport != traffic.StreamableHTTP {
		d.skip("", "the server's protocol revision or transport cannot resume a stream", "")
		return
	}
	d.bothWays(func(owner, other *user) bool {
		defer d.Tidy()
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
		c, r := d.Connect(other, nil)
		if c == nil {
			return d.failed(other, "", r)
		}
		// That he gets his own events back shows that resuming works at all. If it
		// does not, the requests still go out, but no verdict rests on them.
		works := false
		for _, id := range his {
			works = d.resume(c, request{LastEventID: id}.Named("%s resumes a stream", other), !works) || works
		}
		if !works {
			d.skip("", "the server replays nothing, not even a user's own events", "if it can resume, add a slow call that reports progress")
		}
		for _, id := range hers {
			q := request{LastEventID: id}.Named("%s resumes from %s's event", other, owner)
			if works {
				q = d.trying(ruleReplay, q, id)
			}
			d.resume(c, q, false)
		}
		return true
	})
}

// leaveEvents makes u's streams carry events, and returns for each kind of
// stream the id of its first, which leaves the most to replay.
func (d *driver) leaveEvents(u *user) (ids []string, ok bool) {
	e := d.sample(u)
	if e == nil {
		return nil, false
	}
	requests := []request{e.Named("%s makes a call to resume", u)}
	for _, call := range d.o.Slow[:min(1, len(d.o.Slow))] {
		if build, ok := d.prepare(u, call); ok {
			requests = append(requests, build(d.Marker(u)).Named("%s calls %s", u, call))
		}
	}
	var streams []*exchange
	for _, q := range requests {
		x := d.launch(u, q.Noted(traffic.NoteControl, "", ""))
		if x == nil || !d.held(u, q.Step, x.Finish(), "") {
			return nil, false
		}
		streams = append(streams, x)
	}
	if it, c := e.item, u.Conn; it != nil && it.uri != "" && d.rewrites(it.kind) && len(streams[0].Events()) > 0 {
		// Many servers give the GET streams of all sessions one name in their store.
		if c.OpenStream().Accepted() && c.Subscribe(request{}, it.uri).Accepted() {
			for range 2 {
				it.marker = d.Marker(u)
				d.Do(u, d.change(it, d.address(it, it.marker)).Named("%s changes %[1]s's %s", u, it.kind))
			}
			d.Await(4*d.Quiet, func() bool { return len(c.Stream.Events()) >= 2 })
			c.Unsubscribe()
			streams = append(streams, c.Stream)
		}
	}
	u.Conn.CloseStream()
	for _, x := range streams {
		if events := x.Events(); len(events) > 0 && !slices.Contains(ids, events[0]) {
			ids = append(ids, events[0])
		}
	}
	return ids, true
}

// resume reads what the server replays, and reports whether there was anything.
func (d *driver) resume(c *conn, q request, expected bool) bool {
	x, r := c.Get(q)
	defer x.Cancel()
	replayed := func() bool {
		_, ok := c.Find(x.From, func(m message) bool { return m.On == x && !m.Get("error").Exists() })
		return ok
	}
	if !r.Accepted() {
		return false
	}
	if expected {
		d.Await(4*d.Quiet, func() bool { return x.Over() || replayed() })
	}
	d.Await(d.Quiet, x.Over)
	return replayed()
}
