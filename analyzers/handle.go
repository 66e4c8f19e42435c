package analyzers

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// handles watches for a value that the server gave one user working for another.
// The wire has no notion of a handle, so any distinctive value may be one.
type handles struct {
	env
	// revealing holds the tools that answer a handle with what its owner stored.
	revealing *memo[string, bool]
	cursors   *memo[held[uint64], value]
}

func handleCheck(in env) check {
	return check{class: "handle", heard: handles{in, recent[string, bool](), recent[held[uint64], value]()}.heard}
}

func (hs handles) heard(m *message) {
	c := m.call
	if c == nil || c.user != m.to || c.attempts("write") != "" || strings.HasPrefix(c.method, "tasks/") {
		return
	}
	if rule := c.attempts("handle"); rule != "" {
		hs.attempt(rule, m)
		return
	}
	if c.note != nil || hs.known.notes.class != "" {
		return // a probe of another class knows what it passes around
	}
	if hs.paged(m) {
		return
	}
	if c.redeems != "" && m.succeeds() {
		if m.remembers {
			hs.revealing.put(c.origin.site, true)
		}
		hs.out.checked(c.redeems)
		hs.out.exercised(c.redeems, m.to)
	}
	for _, b := range c.borrowed {
		if b.field == "uri" || !m.to.known() || c.origin.shared || b.from.shared {
			continue
		}
		rule := b.rule(b.field)
		if rule == "" {
			hs.overtaken(m, b)
			continue
		}
		hs.out.checked(rule)
		if c.outcome == refused {
			hs.out.tried(rule)
		} else if m.succeeds() && !m.declines() {
			hs.used(rule, m, b)
		}
	}
}

// paged follows the cursors of the protocol's own lists, however plain they look.
func (hs handles) paged(m *message) (crossed bool) {
	c := m.call
	if !m.succeeds() || !strings.HasSuffix(c.method, "/list") {
		return false
	}
	if next := member(m.result, "nextCursor").Str; next != "" {
		hs.cursors.put(held[uint64]{hashText(next), m.to}, value{from: c.origin, seq: m.event.Seq})
	}
	if c.cursor == "" || hs.cursors.has(held[uint64]{hashText(c.cursor), m.to}) {
		return false
	}
	for _, h := range m.hits {
		if issued, hers := hs.cursors.get(held[uint64]{hashText(c.cursor), h.owner}); hers {
			hs.out.cross(hs.crossing("handle/cursor", m, h.owner, Protocol, borrowing{value: issued, text: c.cursor}.proof()))
			crossed = true
		}
	}
	return crossed
}

func (hs handles) used(rule string, m *message, b borrowing) {
	owner, c := b.from.user, m.call
	h := m.hitFrom(owner)
	hers := h != nil
	if !hers && (m.remembers || hs.revealing.has(c.origin.site)) {
		return // it opened his own things, or would have shown hers
	}
	basis := Inferred
	switch named := !b.from.lists && (b.is(handleName) || b.from.creates && nameHas(b.field, handleWords)); {
	case rule == "handle/cursor" && (hers || owner.namedIn(m.result) && !m.to.namedIn(m.result)):
		basis = Protocol
	case rule == "handle/cursor":
		// A cursor that spells out a position, or pages the server's own lists, is nobody's.
		if distinct.Encoded(b.text) || c.method != "tools/call" || m.to.namedIn(m.result) {
			return
		}
	case named || b.is(reused) && !b.is(recordID) && (hers || nameHas(b.from.name, "create open start new begin init make connect launch prepare")):
		basis = Protocol
	case hers:
		// It may be a record's id as well as a handle, so data/read has its say too.
		found := hs.crossing(rule, m, owner, h.basis, b.proof())
		found.settle, found.recheck, found.grounds = h.settle, h.recheck, byContent
		hs.out.cross(found)
		return
	case b.is(recordID) && (c.origin.lists || c.stores || c.deletes()):
		return // he searched for it, or changed it; write waits for the effect
	}
	if b.from.private || c.origin.private {
		basis = stronger(basis, Declared)
	}
	found := hs.crossing(rule, m, owner, basis, b.proof())
	found.settle = siteLines(b.from.site, c.origin.site)
	key, shown := b.key, hs.known.values.shown
	found.recheck = func() Basis {
		if now, _ := shown.get(key); now.is(common) {
			return "" // the server lists it to others too
		}
		return basis
	}
	hs.out.cross(found)
}

func (b borrowing) proof() Evidence {
	return given(b.seq, b.from.user, "was given "+quoted(b.text)+" by "+b.from.what, clone(b.text))
}

func (hs handles) crossing(rule string, m *message, owner *user, basis Basis, proof Evidence) crossing {
	noun := "handle"
	if rule == "handle/cursor" {
		noun = "cursor"
	}
	return crossingIn(m, rule, owner, basis, fmt.Sprintf("%s's %s worked for %s in %s", owner, noun, m.to, m.call.origin.what), "", proof)
}

// overtaken covers a value that one recording shows a user receiving, and another
// shows someone else sending. Their clocks do not say which came first, so it is
// no proof that the value is public.
func (hs handles) overtaken(m *message, b borrowing) {
	if b.from.source == m.event.Source || !m.succeeds() {
		return
	}
	basis, got := Inferred, given(b.seq, b.from.user, "got it from "+b.from.what, clone(b.text))
	if m.call.origin.private || b.from.private && b.from.method == "tools/call" {
		basis = Declared
	}
	got.Crossing = true
	hs.out.cross(crossing{
		rule: "data/read", owner: m.to, recipient: b.from.user, place: b.from.place(), basis: basis, settle: siteLines(m.call.origin.site),
		summary: fmt.Sprintf("%s got %s's data in the result of %s", b.from.user, m.to, b.from.what), evidence: []Evidence{m.call.evidence(), got},
	})
}

// attempt judges a probe's use of the other caller's handle or cursor.
func (hs handles) attempt(rule string, m *message) {
	l, c := hs.out, m.call
	l.checked(rule)
	for _, h := range m.hits {
		l.cross(hs.crossing(rule, m, h.owner, h.basis, h.proof))
	}
	// If the owner's own call with the handle brought her marker, then his would too.
	control := hs.known.notes.controls[c.origin.place()]
	if len(m.hits) > 0 || rule == "handle/cursor" || !m.succeeds() || m.declines() || control != nil && control.reply != nil && control.reply.remembers {
		return
	}
	if len(c.borrowed) > 0 && !m.remembers {
		b := c.borrowed[0]
		l.cross(hs.crossing(rule, m, b.from.user, Planted, b.proof()))
	}
}
