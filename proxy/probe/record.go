package probe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// item is one record that a probe made.
type item struct {
	kind   *Record
	owner  *user
	marker string
	id     any // a string or a json.Number; nil if the record has none
	uri    string
	// key is the fresh name that the create gave it, if the caller names records.
	key string
	// markers holds all that this run has written to it, or tried to.
	markers    []string
	seen, gone bool
}

// itemAt returns u's record with an id, which need not exist.
func (d *driver) itemAt(u *user, kind *Record, id any) *item {
	it := &item{kind: kind, owner: u, id: id}
	it.uri = d.address(it, "").text(kind.URI)
	return it
}

func (it *item) idText() string {
	if it.id == nil {
		return ""
	}
	return fmt.Sprint(it.id)
}

// address fills the placeholders that lead to the item.
func (d *driver) address(it *item, marker string) values {
	v := d.values(it.owner, marker)
	v["id"], v["uri"] = it.id, it.uri
	return v
}

// stem is the start of a marker: enough to search by, and too little to echo it.
func stem(marker string) string { return strings.ToValidUTF8(marker[:min(16, len(marker)*2/3)], "") }

// needsID reports whether anything refers to a record by its id.
func (r *Record) needsID() bool {
	return mentions(r.URI, "id") || slices.ContainsFunc([]*Call{r.Read, r.Update, r.Delete}, func(c *Call) bool { return c != nil && c.uses("id") })
}

// keyed reports whether the caller names the record.
func (r *Record) keyed() bool {
	return r.Create.uses("id") || r.Create.uses("uri") && mentions(r.URI, "id")
}

func newKey() string { return "k" + client.NewMarker()[1:14] }

// draft returns a record that is not made yet, and the request that makes it.
func (d *driver) draft(u *user, kind *Record, marker string) (*item, request) {
	it := d.itemAt(u, kind, nil)
	if kind.keyed() {
		it = d.itemAt(u, kind, newKey())
	}
	it.key, it.marker, it.markers = it.idText(), marker, []string{marker}
	q := d.request(kind.Create, d.address(it, marker))
	q.Creates = true
	return it, q
}

// locate completes a draft from the reply to its create, and reports whether the
// record can now be addressed.
func (d *driver) locate(it *item, created reply) bool {
	if create := it.kind.Create; create.ID != "" || create.IDPattern != "" || !it.kind.keyed() {
		if it.id = d.findID(created, create); it.id == nil && it.kind.needsID() {
			it.id = d.learnID(it, created)
		}
	}
	it.uri = d.address(it, "").text(it.kind.URI)
	return it.id != nil || !it.kind.needsID()
}

// create makes a record with a fresh marker, to be deleted when the script ends.
// Of a kind that exists already, it returns the one that u has.
func (d *driver) create(u *user, kind *Record) *item {
	if kind.existing() {
		return d.find(kind)[u]
	}
	if !d.mayCreate(kind) {
		return nil
	}
	it, q := d.draft(u, kind, d.Marker(u))
	q = q.Named("%s creates %s", u, kind)
	r, ok := d.control(u, q, "")
	if !ok {
		return nil
	}
	if !d.locate(it, r) {
		d.noID(q.Step, "create", r)
		return nil
	}
	d.newest[u] = it.idText()
	d.keep(it, q.Step)
	return it
}

// keep notes that the item is its owner's, and has it deleted when the script ends.
func (d *driver) keep(it *item, step string) {
	d.Record(d.Caller(it.owner), traffic.Note{Kind: traffic.NoteRecord, Step: step, Value: it.idText(), URI: it.uri})
	d.Later(func() { d.discard(it) })
}

func (d *driver) deletion(it *item) request {
	return d.request(*it.kind.Delete, d.address(it, it.marker))
}

// change returns the request that puts a new marker into a record.
func (d *driver) change(it *item, v values) request {
	it.markers = append(it.markers, v.text("{{marker}}"))
	if it.kind.Update != nil {
		return d.request(*it.kind.Update, v)
	}
	return d.request(it.kind.Create, v)
}

// reading is one way to read a record.
type reading struct {
	request
	// by names the way for a reader.
	by string
}

// readings lists the ways to read a record that the values lead to.
func (d *driver) readings(kind *Record, v values) []reading {
	var ways []reading
	if kind.Read != nil {
		ways = append(ways, reading{d.request(*kind.Read, v), kind.Read.String()})
	}
	if kind.URI != "" {
		ways = append(ways, reading{request{Method: "resources/read", Params: object{"uri": v["uri"]}}, "URI"})
	}
	return ways
}

func (d *driver) reads(it *item) []reading {
	return d.readings(it.kind, d.address(it, stem(it.marker)))
}

// read is the main way to read an item.
func (d *driver) read(it *item) request { return d.reads(it)[0].request }

// addresses lists the ways in which another user can name an item: as its owner
// does and, for servers that check the subject and then look up by id alone, with
// his own subject and name.
func (d *driver) addresses(it *item, other *user, marker string) []values {
	all := []values{d.address(it, marker)}
	if it.id != nil {
		all = append(all, d.address(d.itemAt(other, it.kind, it.id), marker))
	}
	return all
}

// shows waits until the owner's read holds the item's marker, since some servers
// answer a write before they have done it. It returns the last reply.
func (d *driver) shows(it *item, q request) (r reply) {
	limit := 40 * d.Quiet
	if d.unreadable[it.kind] {
		limit = 2 * d.Quiet
	}
	if !d.Poll(limit, func() bool {
		r = d.Do(it.owner, q)
		it.seen = r.Accepted() && r.Holds(it.marker)
		return it.seen || r.Err != nil || r.TurnedAway()
	}) {
		d.unreadable[it.kind] = true
	}
	return r
}

// readBack has the owner read her item, as a control.
func (d *driver) readBack(it *item, way reading) bool {
	q := way.Named("%s reads back %s by %s", it.owner, it.kind, way.by)
	r := d.shows(it, q)
	if r.Err != nil || r.Unsent {
		return d.failed(it.owner, q.Step, r)
	}
	if r.Indirect {
		// The marker is not in the first reply, which is all that a note can point at.
		r, ok := d.control(it.owner, q, "")
		return ok && d.held(it.owner, q.Step, r, it.marker)
	}
	_, ok := d.control(it.owner, q, it.marker)
	return ok
}

// plant makes a record and reads it back. It returns nil if either fails.
func (d *driver) plant(u *user, kind *Record) *item {
	it := d.create(u, kind)
	if it == nil || !d.readBack(it, d.reads(it)[0]) {
		return nil
	}
	return it
}

// plantBoth plants a record as A and one as B.
func (d *driver) plantBoth(kind *Record) (map[*user]*item, bool) {
	items := map[*user]*item{}
	for _, u := range d.pair() {
		if items[u] = d.plant(u, kind); items[u] == nil {
			return nil, false
		}
	}
	return items, true
}

// eachRecord runs a script for every kind of record, each with a clean slate.
func (d *driver) eachRecord(script func(*Record)) {
	for i := range d.o.Records {
		script(&d.o.Records[i])
		d.Tidy()
	}
}

// stillReadable shows that each item that its owner could read before an attempt
// can be read after it, so that what stopped the attempt was no outage.
func (d *driver) stillReadable(items ...*item) {
	for _, it := range items {
		for _, way := range d.reads(it) {
			if it.seen {
				d.readBack(it, way)
			}
		}
	}
}
