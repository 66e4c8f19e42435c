package probe

import (
	"cmp"
	"reflect"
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
			d.stillReadable(items[other], it)
			return true
		})
	})
}
