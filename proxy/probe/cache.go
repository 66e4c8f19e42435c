package probe

import "slices"

const ruleShared = "cache/shared"

// driveCache has each user repeat, byte for byte, a call that the other has just
// made. It first makes sure that the call gives him nothing of hers while no
// cache holds it, since that would be another class's leak.
func (d *driver) driveCache() {
	d.eachRecord(func(kind *Record) {
		d.bothWays(func(owner, other *user) bool {
			own := d.plant(other, kind)
			return own != nil && d.tryCachedReads(owner, own)
		})
	})
	for _, call := range slices.Concat(d.o.Delegation, d.o.Slow) {
		if build, ok := d.prepareBoth(call); ok {
			d.bothWays(func(owner, other *user) bool { return d.repeat(call, build, owner, other) })
		}
	}
	// Lists carry a cacheScope too.
	for _, feature := range []string{"tools", "resources", "prompts"} {
		if d.Dialect.Modern() && d.Greeting.Get("capabilities."+feature).Exists() {
			for _, u := range d.pair() {
				d.List(u, feature+"/list", feature)
			}
		}
	}
}

func (d *driver) tryCachedReads(owner *user, own *item) bool {
	kind, other := own.kind, own.owner
	it := d.create(owner, kind)
	if it == nil {
		return false
	}
	for _, way := range d.reads(it) {
		// Without an id, his early read would fill the cache with his own record, and
		// her read would be the one to show it.
		if d.Do(other, way.Named("%s asks for %s's %s by %s", other, owner, kind, way.by)).Holds(it.marker) {
			d.skip(ruleShared, "the record is open to other users without any cache", "mend data/read first")
			continue
		}
		ok := d.readBack(it, way)
		d.attempt(other, ruleShared, way.Named("%s repeats %s's read of %s by %s", other, owner, kind, way.by), "", it.marker)
		if !ok {
			return false
		}
	}
	if kind.List != nil {
		q := d.request(*kind.List, d.values(owner, "")).Named("%s lists %s", owner, kind)
		before := d.Do(other, q)
		if r := d.Do(owner, q); !before.Holds(it.marker) && r.Holds(it.marker) {
			d.attempt(other, ruleShared, q.Named("%s repeats %s's list of %s", other, owner, kind), "", it.marker)
		}
	}
	d.stillReadable(own, it)
	return true
}

// repeat has the owner make a call and the other make it again: with a marker of
// his own, for a cache that leaves out the arguments, and with the same ones.
func (d *driver) repeat(call Call, build map[*user]func(string) request, owner, other *user) bool {
	marker := d.Marker(owner)
	r, ok := d.control(owner, build[owner](marker).Named("%s calls %s", owner, call), "")
	if !ok {
		return false
	}
	own := d.Marker(other)
	q := build[other](own).Named("%s repeats %s's call of %s", other, owner, call)
	if r.Holds(marker) {
		// A reply with either marker is no refusal, and needs no second look.
		if r = d.attemptOnce(other, ruleShared, q, ""); !r.Holds(own) && !r.Holds(marker) {
			d.attemptOnce(other, ruleShared, q, "")
			d.control(other, q.Named("%s calls %s", other, call), own)
		}
	} else {
		d.skip(ruleShared, "no call returns anything that is one user's alone", "add a record under probes.records")
		d.Do(other, q)
	}
	if call.uses("marker") && !call.uses("id", "uri") {
		same := build[owner]("crosstalk")
		d.Do(owner, same.Named("%s calls %s", owner, call))
		d.Do(other, same.Named("%s repeats %s's call of %s", other, owner, call))
	}
	return true
}
