package analyzers

import (
	"fmt"
	"net/http"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// writes watches for one user's call changing what another reads back.
type writes struct {
	env
	// aimed holds, for each value sent along with the id of another user's
	// record, whose record that was.
	aimed *memo[distinct.Key, hit]
	// removed holds, by the record's id, another user's accepted call to delete it.
	removed *memo[distinct.Key, *call]
}

func writeCheck(in env) check {
	w := &writes{env: in, aimed: recent[distinct.Key, hit](), removed: recent[distinct.Key, *call]()}
	return check{class: "write", asked: w.asked, heard: w.heard, ended: w.ended}
}

func (w *writes) asked(c *call) {
	if c.method != "tools/call" || !c.stores || !c.user.known() {
		return
	}
	var record hit
	for _, b := range c.borrowed {
		if b.from.creates {
			record = hit{owner: b.from.user, basis: Inferred, proof: given(b.seq, b.from.user, "was given the record's id by "+b.from.what, "")}
		}
	}
	distinct.Strings(c.arguments, func(_, text string) {
		if isURI(text) {
			if h, foreign := w.known.resources.owner(text, c.user, false); foreign {
				record = h
			}
		}
	})
	if record.owner != nil {
		for _, key := range c.fresh {
			w.aimed.put(key, record)
		}
	}
}

func (w *writes) heard(m *message) {
	if m.call == nil {
		return
	}
	if note, attempt := m.call.note, w.known.notes.attempt; note != nil && note.Kind == traffic.NoteReadBack && attempt.attempts("write") != "" {
		w.readBack(m, attempt)
		return
	}
	for _, h := range m.hits {
		record, ok := w.aimed.get(h.key)
		if !ok || record.owner != m.to || h.value.is(address|public) {
			continue
		}
		w.out.checked("write/update")
		summary := fmt.Sprintf("%s changed %s's record with %s", h.owner, m.to, h.value.from.what)
		c := crossingIn(m, "write/update", m.to, stronger(record.basis, h.basis), summary, h.text, record.proof, h.proof)
		c.recipient, c.about.whose, c.place, c.settle = h.owner, h.owner, h.value.from.place(), h.settle
		if record.basis == Inferred {
			c.recheck = h.recheck
		}
		w.out.cross(readBackShows(c, h.proof.Seq, "what "+h.owner.name+" wrote"))
	}
}

// ended follows a watched delete to the owner's next request for the record.
func (w *writes) ended(c *call) {
	if w.known.notes.class != "" || !c.fetches() || !c.user.known() || len(c.borrowed) == 0 && len(w.removed.fresh) == 0 {
		return
	}
	for _, b := range c.borrowed {
		if c.deletes() && c.outcome == accepted && b.from.creates && !c.reply.declines() {
			w.removed.put(b.key, c)
		}
	}
	settle := func(_, id string) {
		key := distinct.KeyOf(id)
		attempt, _ := w.removed.get(key)
		first, _ := w.known.values.shown.get(key)
		if attempt == nil || first.from == nil || first.from.user != c.user {
			return
		}
		w.removed.remove(key)
		w.out.checked("write/delete")
		if !c.denied() || c.reply == nil || first.from.shared || attempt.origin.shared {
			return
		}
		basis := Inferred
		if v, _ := w.known.values.sent.get(key); v.is(declared) || first.from.private {
			basis = Declared
		}
		found := crossingIn(c.reply, "write/delete", c.user, basis, fmt.Sprintf("%s deleted %s's record with %s", attempt.user, c.user, attempt.origin.what), "",
			borrowing{value: first, text: id}.proof(), attempt.evidence())
		found.recipient, found.place, found.settle = attempt.user, attempt.origin.place(), siteLines(first.from.site)
		w.out.cross(readBackShows(found, attempt.event.Seq, "it gone"))
	}
	eachValue(c.arguments, settle)
	distinct.Tokens(c.uri, func(id string) { settle("", id) })
}

// readBack judges a probe's attempt by what the owner finds afterwards.
func (w *writes) readBack(m *message, attempt *call) {
	l, c, rule := w.out, m.call, attempt.note.Rule
	l.checked(rule)
	his := m.hitFrom(attempt.user) != nil
	switch {
	case his:
	case c.outcome == failed || c.outcome == accepted && c.brings(c.note.Value):
		return
	case attempt.outcome != accepted || c.exchange.status == http.StatusUnauthorized:
		w.out.stuck(c.note, "the owner cannot read the record back, though the server did not accept the other caller's change",
			"check that a record can be read more than once, and that nothing else changes it during the probe")
		return
	}
	verb, effect := "changed", "the content gone"
	if his {
		effect = "what " + attempt.user.String() + " wrote"
	}
	if rule == "write/delete" {
		verb = "deleted"
	}
	found := crossingIn(m, rule, m.to, Planted, fmt.Sprintf("%s %s %s's record with %s", attempt.user, verb, m.to, attempt.origin.what), "", attempt.evidence())
	found.recipient, found.about.whose, found.place = attempt.user, attempt.user, attempt.origin.place()
	l.cross(readBackShows(found, attempt.event.Seq, effect))
}
