package probe

import (
	"fmt"
	"reflect"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	ruleUpdate = "write/update"
	ruleDelete = "write/delete"
)

// overwritable reports whether a second user can aim a change at a record: by
// its update, or by a create that lands in the same place.
func (r *Record) overwritable() bool {
	return !r.existing() && (r.Update != nil || r.keyed() || r.single())
}

// tryRewriting finds out whether a create under a key that is taken changes the
// record. Many servers ignore or refuse it, which is no fault.
func (d *driver) tryRewriting(kind *Record) {
	if _, known := d.insertOnly[kind]; known || kind.Update != nil || !kind.keyed() {
		return
	}
	defer d.Tidy()
	if it := d.plant(d.a, kind); it != nil {
		marker := d.Marker(d.a)
		r := d.Do(d.a, d.change(it, d.address(it, marker)).Named("%s creates %s under the same key", d.a, kind))
		d.insertOnly[kind] = !r.Accepted() || !d.Poll(10*d.Quiet, func() bool { return d.Do(d.a, d.read(it)).Holds(marker) })
	}
}

// rewrites is overwritable, less what the server has shown not to work.
func (d *driver) rewrites(kind *Record) bool { return kind.overwritable() && !d.insertOnly[kind] }

// driveWrite has each user change and delete the other's record. The reply to
// that proves nothing either way, so the owner then reads it back.
func (d *driver) driveWrite() {
	d.eachRecord(func(kind *Record) {
		if !d.mayCreate(kind) {
			return
		}
		d.tryRewriting(kind)
		d.bothWays(func(owner, other *user) bool {
			ok := true
			if d.rewrites(kind) {
				ok = d.tryWriting(kind, owner, other, ruleUpdate)
			} else {
				d.skip(ruleUpdate, "no record has an update", "add update to a record")
			}
			if kind.Delete != nil {
				return d.tryWriting(kind, owner, other, ruleDelete) && ok
			}
			d.skip(ruleDelete, "no record has a delete that removes just that record", "add delete to a record, with {{id}} in it")
			return ok
		})
	})
}

// tryWriting has the other aim one write at a record of the owner's, between two
// writes to records of his own.
func (d *driver) tryWriting(kind *Record, owner, other *user, rule string) bool {
	own := d.plant(other, kind)
	if own == nil {
		return false
	}
	ok := d.writeOwn(own, rule)
	verb, marker, build := "changes", d.Marker(other), d.change
	if rule == ruleDelete {
		verb, marker = "deletes", ""
		build = func(it *item, v values) request { return d.request(*it.kind.Delete, v) }
	}
	it, addresses := d.target(owner, own, marker)
	if it == nil {
		return false
	}
	if len(addresses) == 0 {
		d.skip(rule, other.Name+" may have an older record with the id of "+owner.Name+"'s, which a probe must not touch", "probe with test users who own nothing else")
		return ok
	}
	accepted := false
	intact := func() bool {
		if accepted {
			d.Pause(d.Quiet)
		}
		q := d.read(it).Named("%s checks %s after %s %s it", owner, kind, other, verb)
		r := d.Do(owner, q.Noted(traffic.NoteReadBack, rule, it.marker))
		if r.Unsent {
			ok = d.failed(owner, q.Step, r)
		}
		return r.Holds(it.marker)
	}
	var last object
	for _, v := range addresses {
		q := build(it, v).Named("%s %s %s's %s", other, verb, owner, kind)
		if reflect.DeepEqual(q.Params, last) {
			continue
		}
		if last != nil {
			q.Step += ", under the subject of " + other.Name
		}
		last = q.Params
		// A write that took effect is not repeated: a second delete would be refused.
		if r := d.attemptOnce(other, rule, q, it.idText()); r.Accepted() {
			if accepted = true; !intact() {
				return ok
			}
		} else if r.Err != nil {
			continue
		}
		accepted = d.attemptOnce(other, rule, q, it.idText()).Accepted() || accepted
	}

	// Once this write is visible, the server has got past the attempt too.
	after := d.plant(other, kind)
	ok = after != nil && d.writeOwn(after, rule) && ok
	if !intact() {
		return ok
	}
	// An update of what is not there may have created it, in his own space.
	if made := d.itemAt(other, kind, it.id); accepted && rule == ruleUpdate && it.id != nil && d.Do(other, d.read(made)).Holds(marker) {
		made.marker, made.markers, made.seen = marker, []string{marker}, true
		d.keep(made, fmt.Sprintf("%s creates %s by changing it", other, kind))
	}
	return d.writeOwn(it, rule) && ok
}

// writeOwn shows that the write works for a user on a record of his own.
func (d *driver) writeOwn(own *item, rule string) bool {
	u, kind := own.owner, own.kind
	if rule == ruleUpdate {
		own.marker = d.Marker(u)
		_, ok := d.control(u, d.change(own, d.address(own, own.marker)).Named("%s changes %[1]s's %s", u, kind), "")
		return ok && d.readBack(own, d.reads(own)[0])
	}
	q := d.deletion(own).Named("%s deletes %[1]s's %s", u, kind)
	if _, own.gone = d.control(u, q, ""); !own.gone {
		return false
	}
	if !d.Poll(20*d.Quiet, func() bool { return !d.Do(u, d.read(own)).Holds(own.marker) }) {
		d.skip(rule, "a deleted record can still be read, so a delete cannot be seen", "give the record a read that leaves out what is deleted")
	}
	return true
}
