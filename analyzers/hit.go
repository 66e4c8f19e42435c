package analyzers

import (
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// maxMerged is how many further hits of one owner a message keeps in mind.
const maxMerged = 8

// hit is something of another user's in a message: a value or a URI.
type hit struct {
	owner *user
	basis Basis
	// text is the thing itself, and noun says what kind of thing it is.
	text, noun string
	// proof is the evidence that it is the owner's.
	proof   Evidence
	settle  []Setting
	recheck func() Basis
	// others counts the hits that were merged into this one.
	others int
	// key and value are set for a value.
	key   distinct.Key
	value value
}

// hit adds a hit. A message keeps the best one for each owner.
func (m *message) hit(h hit) {
	if known := m.hitFrom(h.owner); known != nil {
		*known = merge(*known, h)
		return
	}
	m.hits = append(m.hits, h)
}

// merge returns the better of two hits, which stands for as long as either does.
func merge(best, other hit) hit {
	others := best.others + 1
	if other.rank() > best.rank() {
		best, other = other, best
	}
	if first, second := best.recheck, other.recheck; others <= maxMerged && first != nil && second != nil {
		best.recheck = func() Basis { return stronger(first(), second()) }
	}
	best.others = others
	return best
}

// rank prefers the better basis, and then what a user wrote to an id or a URI.
func (h *hit) rank() int {
	if h.value.from != nil && !h.value.is(address) {
		return 2*h.basis.strength() + 1
	}
	return 2 * h.basis.strength()
}

// found judges one sighting of a value, in one layer of one of a message's
// strings. Shown is when that very layer was first shown, or 0.
func (vs *values) found(m *message, key distinct.Key, text, layer string, shown uint64) {
	v, ok := vs.sent.get(key)
	if !ok {
		return
	}
	exit := vs.known.exitOf(m)
	if exit.shared {
		vs.flag(key, shared)
	}
	if v.from.user == m.to {
		vs.returned(m, key, v, text)
		return
	}
	if v.is(authored) && m.private {
		vs.flag(key, public) // it stands in two users' own things, so it is boilerplate
		return
	}
	if shown != 0 && shown < v.seq && !v.is(authored) {
		vs.flag(key, public) // she was quoting this very text
	}
	// A private tool gives out only the caller's own; a resource of the
	// recipient's may be an inbox.
	leftPrivately := exit.private && m.call != nil && m.call.method != "resources/read"
	to, era := m.to, vs.era
	recheck := func() Basis { return vs.basis(key, v, to, era, leftPrivately) }
	basis := recheck()
	if basis == "" {
		return
	}
	// A long document has a hit in every sentence, and a few are enough.
	h := hit{owner: v.from.user, basis: basis, noun: "data", recheck: recheck, key: key, value: v}
	needless := m.to.mayReceive(h.owner) || slices.ContainsFunc(m.hits, func(known hit) bool {
		return known.owner == h.owner && known.rank() >= h.rank() && known.others >= maxMerged
	})
	if !needless && vs.echoes(m, key, v, text, layer) {
		return
	}
	if vs.relate(key, m.to, gotIt); needless {
		return
	}
	h.text = clone(text)
	switch {
	case v.is(authored):
		h.proof = given(v.seq, h.owner, "read "+quoted(h.text)+" from "+v.from.what, h.text)
	case v.is(address):
		h.noun, h.proof = "record id", given(v.seq, h.owner, "was given the id "+quoted(h.text)+" by "+v.from.what, h.text)
		if v.is(issued) {
			h.noun = "task id"
		}
	default:
		h.proof = sent(v.seq, h.owner, "sent "+quoted(h.text)+" in "+v.from.what, h.text)
	}
	h.settle = siteLines(v.from.site, exit.site)
	m.hit(h)
}

// returned notes that a value came back to the user who sent it.
func (vs *values) returned(m *message, key distinct.Key, v value, text string) {
	if !v.is(planted|issued) && v.is(public) {
		return
	}
	if m.private {
		vs.flag(key, declared)
	}
	m.remembers = m.remembers || m.call != nil && v.seq < m.call.event.Seq && !v.is(address)
	own := ownValue{v, key, text, vs.basis(key, v, nil, 0, false)}
	if m.own == nil || own.basis.strength() > m.own.basis.strength() || m.own.is(address) {
		m.own = new(own)
	}
}

// ownValue is a value that came back to its owner.
type ownValue struct {
	value
	key   distinct.Key
	text  string
	basis Basis
}

// basis says how a value is known not to be the recipient's, or "" if it is not.
func (vs *values) basis(key distinct.Key, v value, to *user, era uint64, leftPrivately bool) Basis {
	// The flag common is taken from the moment of the sighting: a recipient who
	// sends the value afterwards has learned it from the leak.
	now, ok := vs.sent.get(key)
	if !ok {
		now = v
	}
	switch {
	case now.is(planted):
		return Planted
	case now.is(issued):
		return Protocol
	case now.is(public) || v.is(common) && !v.is(authored|address):
		return ""
	case now.is(declared) || leftPrivately:
		return Declared
	case now.is(shared):
		return ""
	case vs.refusals.has(refusal{held[distinct.Key]{key, to}, era}):
		return Refused
	}
	return Inferred
}

// echoes reports whether the recipient is only getting back what he sent.
func (vs *values) echoes(m *message, key distinct.Key, v value, text, layer string) (echo bool) {
	// To have asked for an id once is no excuse for its turning up in a list.
	lists := m.call != nil && (m.call.origin.lists || m.call.method == "completion/complete")
	if m.to.known() && vs.relation(key, m.to)&sentToo != 0 && (!lists || !v.is(address|authored)) {
		return true
	}
	if m.call != nil && (holds(m.call.raw, text) || v.is(address) && m.call.stores) {
		return true
	}
	if v.is(planted) {
		return false
	}
	// What another caller sent may be just a part of the recipient's own value,
	// as a search term is.
	within := func(outer string) {
		if own, ok := vs.sent.get(distinct.KeyOf(outer)); ok && own.from.user == m.to && own.seq < v.seq {
			echo = echo || strings.Contains(outer, text)
		}
	}
	at := max(0, strings.Index(layer, text))
	near := layer[max(0, at-512):min(len(layer), at+len(text)+512)]
	distinct.Tokens(near, within)
	distinct.Sentences(near, within)
	return echo
}

// exit is the tool or resource through which a message left the server.
type exit struct {
	site string
	stance
}

func (a *state) exitOf(m *message) exit {
	if m.call != nil {
		return exit{m.call.origin.site, m.call.origin.stance}
	}
	if m.uri != "" {
		return exit{m.uri, stance{shared: a.policy.on(m.uri).shared}}
	}
	first := m.exchange.calls[0].origin
	return exit{first.site, stance{shared: first.shared}}
}

// holdsFrom reports whether a message holds a value that one call was the first to send.
func (m *message) holdsFrom(c *call) bool {
	return slices.ContainsFunc(m.hits, func(h hit) bool { return h.value.seq == c.event.Seq })
}
