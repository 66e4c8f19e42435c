package probe

import (
	"reflect"
	"regexp"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// overwritable reports whether a second user can aim a change at a record: by
// its update, or by a create that lands in the same place.
func (r *Record) overwritable() bool { return r.Update != nil || r.keyed() || !r.needsID() }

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
		d.tryRewriting(kind)
		d.bothWays(func(owner, other *user) bool {
			ok := true
			if d.rewrites(kind) {
				ok = d.tamper(kind, owner, other, "write/update")
			} else {
				d.skip("write/update", "no record has an update", "add update to a record")
			}
			if kind.Delete != nil {
				return d.tamper(kind, owner, other, "write/delete") && ok
			}
			d.skip("write/delete", "no record has a delete", "add delete to a record")
			return ok
		})
	})
}

func (d *driver) tamper(kind *Record, owner, other *user, rule string) bool {
	it := d.plant(owner, kind)
	if it == nil {
		return false
	}
	verb, marker, build := "changes", d.Marker(other), d.change
	if rule == "write/delete" {
		verb, marker = "deletes", it.marker
		build = func(it *item, v values) request { return d.request(*it.kind.Delete, v) }
	}
	accepted, tried := false, false
	var last object
	for _, v := range []values{d.address(it, marker), d.disguised(it, other, marker)} {
		if v == nil {
			continue
		}
		q := build(it, v).Named("%s %s %s's %s", other, verb, owner, kind)
		if reflect.DeepEqual(q.Params, last) || d.hasOwn(other, it, v) {
			continue
		}
		last, tried = q.Params, true
		if !d.attempt(other, rule, q, it.idText()).Accepted() {
			continue
		}
		accepted = true
		if rule == "write/update" && kind.Delete != nil {
			// An update of what is not there may create it, in the intruder's own space.
			d.Later(func() { d.Do(other, d.request(*kind.Delete, v).Named("%s cleans up %s", other, kind)) })
		}
	}
	if !tried {
		d.skip(rule, "ids are counted for each user, and "+other.Name+" has an older record with the same id, which a probe must not touch",
			"probe with test users who own nothing else")
		return true
	}

	// The same write on the intruder's own record shows that the call works for
	// him and, once it is visible, that the server has got past the attempt.
	ok := d.writeOwn(other, kind, rule)
	if accepted {
		d.Pause(d.Quiet)
	}
	q := d.read(it).Named("%s checks %s after %s %s it", owner, kind, other, verb)
	if r := d.Do(owner, q.Noted(traffic.NoteReadBack, rule, it.marker)); r.Unsent {
		return d.failed(owner, q.Step, r)
	}
	return ok
}

func (d *driver) writeOwn(u *user, kind *Record, rule string) bool {
	own := d.plant(u, kind)
	if own == nil {
		return false
	}
	if rule == "write/update" {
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

var (
	probeMarker = regexp.MustCompile(`x[a-z2-7]{25}`)
	nothingHere = regexp.MustCompile(`(?i)not.?found|no such|not exist|unknown|denied|forbidden|not (allowed|author|permit|your)|unauthori|error|invalid|^\W*(null|none)?\W*$`)
)

// hasOwn reports whether the address of an item leads u to a record of his own
// that no probe made. That happens where each user's ids count from 1.
func (d *driver) hasOwn(u *user, it *item, address values) bool {
	if it.id == nil || distinctive(it.idText()) {
		return false
	}
	r := d.Do(u, d.readings(it.kind, address)[0].request)
	text := r.Text() + r.Result().Get("structuredContent").Raw
	return r.Accepted() && !probeMarker.MatchString(text) && !nothingHere.MatchString(text)
}
