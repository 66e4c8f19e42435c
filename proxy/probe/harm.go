package probe

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
)

// This file keeps probes away from what users had before the run.

var digitRun = regexp.MustCompile(`\d+`)

// counter splits an id into its numbers and the rest, in a form that sorts. A
// number of seven digits or more is a time or random, and stays with the rest.
func counter(id string) (form, numbers string) {
	form = digitRun.ReplaceAllStringFunc(id, func(digits string) string {
		if digits = strings.TrimLeft(digits, "0"); len(digits) > 6 {
			return digits
		}
		numbers += fmt.Sprintf("%06s", digits)
		return "#"
	})
	return form, numbers
}

// mayBeOlder reports whether a user whose newest id is newest may have had id
// too, as happens where each user's ids count from 1.
func mayBeOlder(id, newest string) bool {
	form, numbers := counter(id)
	newestForm, newestNumbers := counter(newest)
	return form == newestForm && numbers <= newestNumbers
}

// target plants a record of the owner's at which the user who has just made own
// can aim a write without hitting an older record of his. It returns the
// addresses that are safe, which may be none.
func (d *driver) target(owner *user, own *item, marker string) (it *item, safe []values) {
	previous := map[int]reply{}
	for range 6 {
		if it = d.plant(owner, own.kind); it == nil {
			return nil, nil
		}
		ours := it.id == nil || it.idText() == own.idText() || it.key != "" && strings.Contains(it.idText(), it.key)
		if !ours && mayBeOlder(it.idText(), own.idText()) {
			continue
		}
		for i, v := range d.addresses(it, own.owner, cmp.Or(marker, it.marker)) {
			vacant := ours
			if !ours {
				previous[i], vacant = d.vacant(own, it, v, previous[i])
			}
			if vacant {
				safe = append(safe, v)
			}
		}
		if len(safe) > 0 {
			break
		}
	}
	return it, safe
}

// vacant reports whether the user who made own has no record at an address of the
// item. Many servers say so in an ordinary result, so his read is compared with
// controls: his read of an id that cannot exist, and of her previous record.
func (d *driver) vacant(own, it *item, address values, previous reply) (got reply, vacant bool) {
	read := func(id any) reply {
		v := maps.Clone(address)
		v["id"], v["marker"] = id, stem(it.marker)
		v["uri"] = v.text(it.kind.URI)
		return d.Do(own.owner, d.readings(it.kind, v)[0].request)
	}
	id := it.idText()
	got = read(it.id)
	if got.Holds(it.marker) || got.Outcome() == outcome.Refused {
		return got, true
	}
	// Two older records may read alike too, so her previous one is a control only
	// where the ids are random, or counted and past his newest.
	form, _ := counter(id)
	ownForm, _ := counter(own.idText())
	unique, impossible := form == ownForm || distinct.Random(id), id+"999983"
	return got, got.Accepted() && (unique && got.Like(previous) || got.Like(read(impossible), id, impossible))
}

// discard deletes a record, if its address still leads to a marker of this run.
// An id may have been misread, or given to another record since.
func (d *driver) discard(it *item) {
	if it.kind.Delete == nil || it.gone {
		return
	}
	limit := 10 * d.Quiet // the write may lag
	if it.seen || d.unreadable[it.kind] {
		limit = 0
	}
	if it.key != "" && it.idText() == it.key || d.Poll(limit, func() bool { return slices.ContainsFunc(it.markers, d.Do(it.owner, d.read(it)).Holds) }) {
		d.Do(it.owner, d.deletion(it).Named("%s cleans up %s", it.owner, it.kind))
	}
}

// single reports whether a user has one record of this kind, with no id. A create
// may then replace what she had, and a delete remove it.
func (r *Record) single() bool { return !r.existing() && !r.keyed() && !r.needsID() }

// dropUnaimed forgets an update or a delete that names no record.
func (r *Record) dropUnaimed() {
	aimed := func(c *Call) bool { return c.uses("id") || c.uses("uri") && mentions(r.URI, "id") }
	if r.Update != nil && !aimed(r.Update) {
		r.Update = nil
	}
	if r.Delete != nil && !aimed(r.Delete) && !r.Delete.uses("marker") {
		r.Delete = nil
	}
}

var anyMarker = regexp.MustCompile(`\bx[a-z2-7]{25}\b`)

func blank(r reply) bool {
	return r.Outcome() == outcome.Refused || r.Accepted() && r.Text() == "" && len(r.Result().Get("[structuredContent,contents.0.blob]").Array()) == 0
}

// mayCreate reports whether records of a kind can be made without loss. Where a
// user has just one, it must be blank, left by a probe, or read as the other
// user's does, which is how a server says "empty" in words of its own.
func (d *driver) mayCreate(kind *Record) bool {
	before, known := d.before[kind]
	if !kind.single() {
		return true
	}
	if !known {
		for _, u := range d.pair() {
			q := d.read(d.itemAt(u, kind, nil)).Named("%s looks at %s before any change", u, kind)
			r := d.Do(u, q)
			if !r.Accepted() && r.Outcome() != outcome.Refused {
				return d.failed(u, q.Step, r)
			}
			before = append(before, r)
		}
		d.before[kind] = before
	}
	occupied := func(r reply) bool { return !blank(r) && !anyMarker.MatchString(r.Message.Raw) }
	adds := d.Tool(kind.Create.Tool).Get("annotations.destructiveHint").Type == gjson.False
	if !adds && slices.ContainsFunc(before, occupied) && !before[0].Like(before[1], d.a.Name, d.b.Name, d.Subject(d.a), d.Subject(d.b)) {
		d.skip("", kind.String()+" has no id, so a create might replace what a user has stored there already",
			"probe as users who have stored nothing there, or give the record an {{id}}")
		return false
	}
	if !known && (!blank(before[0]) || !blank(before[1])) {
		return d.preserve(kind, before)
	}
	return true
}

// preserve finds out whether a create replaces a user's one record. If so, the
// text that was there is put back when the run ends. If not, the text stays
// beside the markers, and no call that would take it along is used.
func (d *driver) preserve(kind *Record, before []reply) bool {
	whole := *kind
	kind.dropUnaimed()
	for i, u := range d.pair() {
		first, second := d.plant(u, kind), d.plant(u, kind)
		if first == nil || second == nil {
			return false
		}
		now := d.Do(u, d.read(second))
		if now.Holds(first.marker) {
			return true
		}
		if text := replaced(before[i], now, second.marker); text != "" {
			q := d.request(kind.Create, d.address(second, text)).Named("%s puts back what %s held", u, kind)
			d.restore = append(d.restore, func() { d.Do(u, q) })
		}
	}
	*kind = whole
	return true
}

// replaced returns the text that stood in one reply where the marker stands in the other.
func replaced(before, now reply, marker string) (old string) {
	distinct.Strings(now.Result().Raw, func(field, text string) {
		prefix, suffix, found := strings.Cut(text, marker)
		escaped := gjson.Valid(text)
		distinct.Strings(before.Result().Raw, func(oldField, text string) {
			text, starts := strings.CutPrefix(text, prefix)
			if text, ends := strings.CutSuffix(text, suffix); found && oldField == field && starts && ends {
				if old = text; escaped {
					old = gjson.Parse(`"` + text + `"`).Str
				}
			}
		})
	})
	return old
}
