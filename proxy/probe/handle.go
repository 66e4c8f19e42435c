package probe

import (
	"cmp"

	"fmt"
)

const ruleCursor = "handle/cursor"

// driveHandle has each user present the other's handles and cursors.
func (d *driver) driveHandle() {
	for i := range d.o.Handles {
		d.swapHandles(&d.o.Handles[i])
		d.Tidy()
	}
	d.eachRecord(d.swapCursors)
	d.skip("handle/state", "the config names no handle", "add an entry under probes.handles")
}

// plantPages gives each user enough records for a list to have a second page.
func (d *driver) plantPages(kind *Record) bool {
	for _, u := range d.pair() {
		for range 3 {
			if d.plant(u, kind) == nil {
				return false
			}
		}
	}
	return true
}

// handleProbe is the probe of one kind of handle.
type handleProbe struct {
	*driver
	*Handle
	open map[*user]func(marker string) request
	// newest holds each user's last handle.
	newest map[*user]string
}

func (d *driver) swapHandles(h *Handle) {
	rule := "handle/state"
	if h.Cursor {
		if rule = ruleCursor; len(d.o.Records) > 0 && !d.plantPages(&d.o.Records[0]) {
			return
		}
	}
	open, ok := d.prepareBoth(h.Open)
	if !ok {
		return
	}
	p := &handleProbe{d, h, open, map[*user]string{}}
	// A handle that works only once must reach the other user unused, or he would be
	// refused for the wrong reason.
	trial := p.issue(d.b, nil)
	if trial == nil || !p.use(trial) {
		return
	}
	reusable := d.Do(d.b, p.using(d.b, trial)).Accepted()
	d.bothWays(func(owner, other *user) bool {
		it := p.issue(owner, other)
		if it == nil {
			return false
		}
		if !h.Cursor && mayBeOlder(it.idText(), p.newest[other]) {
			d.skip(rule, fmt.Sprintf("%s gives %s a value that %s may have too", h.Open, owner, other), "point id at the value that stands for the user's state")
			return true
		}
		// Her second use shows whether the state remembers her first.
		for range 2 {
			if reusable && !p.use(it) {
				return false
			}
		}
		q := p.using(other, it).Named("%s uses %s's %s", other, owner, h)
		r := d.attemptOnce(other, rule, q, it.idText())
		if !r.Accepted() || reusable {
			d.attemptOnce(other, rule, q, it.idText())
		}
		if own := p.issue(other, nil); own == nil || !p.use(own) {
			return false
		}
		return r.Accepted() && !reusable || p.use(it)
	})
}

// issue opens a handle. Where handles are counted for each user, it goes on until
// it has one that the rival has not.
func (p *handleProbe) issue(u, rival *user) (it *item) {
	for range 4 {
		q := p.open[u](p.Marker(u)).Named("%s opens %s", u, p.Handle)
		q.Creates = true
		r, ok := p.control(u, q, "")
		if !ok {
			return nil
		}
		if it = (&item{owner: u, id: cmp.Or(p.findID(r, p.Open), onlyID(likelyIDs(r, p.Open)))}); it.id == nil {
			p.noID(q.Step, "open", r)
			return nil
		}
		p.newest[u] = it.idText()
		if p.Close != nil {
			closing := p.request(*p.Close, p.address(it, "")).Named("%s cleans up %s", u, p.Handle)
			p.Later(func() { p.Do(u, closing) })
		}
		if p.Cursor || rival == nil || !mayBeOlder(it.idText(), p.newest[rival]) {
			break
		}
	}
	return it
}

func (p *handleProbe) using(u *user, it *item) request {
	return p.request(p.Use, p.address(it, p.Marker(u)))
}

// use shows that a handle works for its owner.
func (p *handleProbe) use(it *item) bool {
	_, ok := p.control(it.owner, p.using(it.owner, it).Named("%s uses %[1]s's %s", it.owner, p.Handle), "")
	return ok
}

// swapCursors has each user go on with the other's lists, where they have pages.
func (d *driver) swapCursors(kind *Record) {
	d.skip(ruleCursor, "no list of records has a second page", "name the server's handles and cursors under probes.handles")
	if kind.URI == "" && kind.List == nil || !d.plantPages(kind) {
		return
	}
	d.bothWays(func(owner, other *user) bool {
		var lists []request
		if kind.URI != "" {
			lists = append(lists, request{Method: "resources/list"})
		}
		if kind.List != nil {
			lists = append(lists, d.request(*kind.List, d.values(owner, "")))
		}
		for _, q := range lists {
			next, cursor := d.NextPage(q, d.Do(owner, q.Named("%s lists %s", owner, kind)))
			if cursor.String() == "" {
				continue
			}
			// He goes first, in case a cursor works only once.
			d.attemptOnce(other, ruleCursor, next.Named("%s goes on with %s's list of %s", other, owner, kind), cursor.String())
			next, _ = d.NextPage(q, d.Do(owner, q))
			d.control(owner, next.Named("%s goes on with the list of %s", owner, kind), "")
		}
		return true
	})
}
