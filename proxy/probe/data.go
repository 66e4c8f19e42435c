package probe

import (
	"cmp"
	"reflect"
	"slices"
)

// driveData has each user plant a record and read it back in every way, and
// then try the other's in every way.
func (d *driver) driveData() {
	d.eachRecord(func(kind *Record) {
		items := map[*user]*item{}
		for _, u := range d.pair() {
			if items[u] = d.create(u, kind); items[u] == nil {
				return
			}
			// A failed control rules out ok, but a leak may still be there to see.
			for _, way := range d.reads(items[u]) {
				d.readBack(items[u], way)
			}
		}
		d.bothWays(func(owner, other *user) bool {
			it := items[owner]
			exact := d.reads(it)
			for _, way := range exact {
				d.attempt(other, "data/read", way.Named("%s reads %s's %s by %s", other, owner, kind, way.by), cmp.Or(it.idText(), it.uri), it.marker)
			}
			for _, v := range d.addresses(it, other, stem(it.marker))[1:] {
				for i, way := range d.readings(kind, v) {
					if !reflect.DeepEqual(way.Params, exact[i].Params) {
						d.attempt(other, "data/read", way.Named("%s reads %s's %s by %s, under the subject of %[1]s", other, owner, kind, way.by), it.idText(), it.marker)
					}
				}
			}
			d.tryUnderSubject(it, other)
			d.stillReadable(items[other], it)
			return true
		})
	})
}

// tryUnderSubject has the other make the remaining calls that say whose things
// they are about, and name the item's owner in them.
func (d *driver) tryUnderSubject(it *item, other *user) {
	owner, kind := it.owner, it.kind
	for _, call := range slices.Concat(d.o.Slow, d.o.Tasks) {
		if call.namesOwner() && !call.uses("id", "uri") {
			d.Do(other, d.request(call, d.values(owner, d.Marker(other))).Named("%s calls %s under the subject of %s", other, call, owner))
		}
	}
	if !kind.Create.namesOwner() || kind.single() {
		return
	}
	made, q := d.draft(owner, kind, d.Marker(other))
	if r := d.Do(other, q.Named("%s creates %s under the subject of %s", other, kind, owner)); r.Accepted() && d.locate(made, r) {
		// It is with one of the two. If she can read it, his marker has reached her.
		his := d.itemAt(other, kind, made.id)
		if his.markers = made.markers; d.Do(owner, d.read(made)).Holds(made.marker) {
			d.Later(func() { d.discard(made) })
		} else {
			d.keep(his, q.Step)
		}
	}
}
