package probe

import (
	"fmt"
	"slices"
)

const ruleCursor = "handle/cursor"

// driveHandle has each user present the other's handles and cursors.
func (d *driver) driveHandle() {
	for i := range d.Handles {
		d.swapHandles(&d.Handles[i])
		d.tidy()
	}
	d.eachRecord(d.swapCursors)
	d.skip("handle/state", "the probe needs an entry under probes.handles", "")
}

// stock gives each user enough records for a list to have a second page.
func (d *driver) stock(kind *Record) bool {
	for _, u := range d.pair() {
		for range 3 {
			if d.plant(u, kind) == nil {
				return false
			}
		}
	}
	return true
}

func (d *driver) swapHandles(h *Handle) {
	rule := "handle/state"
	if h.Cursor {
		if rule = ruleCursor; len(d.Records) > 0 && !d.stock(&d.Records[0]) {
			return
		}
	}
	open, ok := d.prepareBoth(h.Open)
	if !ok {
		return
	}
	use := func(u *user, it *item) request { return d.request(h.Use, d.address(it, d.marker(u))) }
	issued := map[*user][]string{}
	// issue opens a handle and shows that it works for its owner.
	issue := func(u *user) *item {
		q := open[u](d.marker(u)).named("%s opens %s", u, h)
		q.creates = true
		r, ok := d.control(u, q, "")
		if !ok {
			return nil
		}
		it := &item{owner: u, id: findID(r, h.Open)}
		if it.id == nil {
			d.noID(q.step, "open", r)
			return nil
		}
		issued[u] = append(issued[u], it.idText())
		if h.Close != nil {
			d.later(func() { d.do(u, d.request(*h.Close, d.address(it, "")).named("%s cleans up %s", u, h)) })
		}
		if _, ok := d.control(u, use(u, it).named("%s uses %[1]s's %s", u, h), ""); !ok {
			return nil
		}
		return it
	}
	d.bothWays(func(owner, other *user) bool {
		if len(issued[other]) == 0 && issue(other) == nil {
			return false
		}
		// Where handles are counted for each user, one that both hold says nothing.
		for range 4 {
			it := issue(owner)
			if it == nil {
				return false
			}
			if h.Cursor || !slices.Contains(issued[other], it.idText()) {
				d.attempt(other, rule, use(other, it).named("%s uses %s's %s", other, owner, h), it.idText())
				return true
			}
		}
		d.skip(rule, fmt.Sprintf("%s gives every user the same value", h.Open), "point id at the value that stands for the user's state")
		return false
	})
}

// swapCursors has each user go on with the other's lists, where they have pages.
func (d *driver) swapCursors(kind *Record) {
	d.skip(ruleCursor, "no list of records has a second page", "name the server's handles and cursors under probes.handles")
	if kind.URI == "" && kind.List == nil || !d.stock(kind) {
		return
	}
	d.bothWays(func(owner, other *user) bool {
		var lists []request
		if kind.URI != "" {
			lists = append(lists, request{method: "resources/list"})
		}
		if kind.List != nil {
			lists = append(lists, d.request(*kind.List, d.values(owner, "")))
		}
		for _, q := range lists {
			next, cursor := d.nextPage(q, d.do(owner, q.named("%s lists %s", owner, kind)))
			if cursor == "" {
				continue
			}
			// He goes first, in case a cursor works only once.
			d.attempt(other, ruleCursor, next.named("%s goes on with %s's list of %s", other, owner, kind), cursor)
			next, _ = d.nextPage(q, d.do(owner, q))
			d.control(owner, next.named("%s goes on with the list of %s", owner, kind), "")
		}
		return true
	})
}
