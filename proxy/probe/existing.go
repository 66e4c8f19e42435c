package probe

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// existing reports whether users have this record already, so that it is only read.
func (r *Record) existing() bool { return r.ID != "" }

// find has A and B read their existing records. Nothing can be planted in those,
// so the longest value that only one user's shows, twice, serves as her marker.
func (d *driver) find(kind *Record) map[*user]*item {
	if items := d.found[kind]; items != nil {
		return items
	}
	items, first := map[*user]*item{}, map[*user]reply{}
	for _, u := range d.pair() {
		items[u] = d.itemAt(u, kind, d.values(u, "").fill(kind.ID))
		var ok bool
		if first[u], ok = d.control(u, d.read(items[u]).Named("%s reads %[1]s's %s", u, kind), ""); !ok {
			return nil
		}
	}
	for i, u := range d.pair() {
		it := items[u]
		again, known := d.Do(u, d.read(it)), strings.ToLower(fmt.Sprint(d.address(it, "")))
		distinct.Strings(first[u].Result().Raw, func(_, text string) {
			distinct.Values(text, func(value string) {
				hersAlone := again.Holds(value) && !first[d.pair()[1-i]].Holds(value) && !strings.Contains(known, strings.ToLower(value))
				if hersAlone && len(value) > len(it.marker) {
					it.marker = value
				}
			})
		})
		if it.marker == "" {
			d.stuck("", u.Name+" reads "+u.Name+"'s "+kind.String(), "the reply holds no sentence or random value that the other user's lacks, so nothing can be followed",
				"give each user a record with a text of her own under values, or give the record a create")
			return nil
		}
	}
	for _, u := range d.pair() {
		d.Record(d.Caller(u), traffic.Note{Kind: traffic.NoteMarker, Value: items[u].marker})
		d.keep(items[u], u.Name+" has "+kind.String())
	}
	d.found[kind] = items
	return items
}
