package analyzers

import (
	"fmt"
	"slices"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// caches watches what is marked as fit for a shared cache, and what comes out of one.
type caches struct{ env }

func cacheCheck(in env) check {
	cs := &caches{in}
	return check{class: "cache", heard: cs.heard}
}

func (cs *caches) heard(m *message) {
	c := m.call
	if c == nil || c.user != m.to || !m.to.known() {
		return
	}
	if m.succeeds() && m.cacheScope != "" {
		cs.scope(m)
	}
	if c.attempts("cache") != "" {
		// The probe has seen that the call gives him nothing while the cache is cold.
		for _, h := range m.hits {
			found := crossingOf(&h, "cache/shared", m)
			found.summary = fmt.Sprintf("%s repeated %s's call of %s and got %[2]s's result", m.to, h.owner, c.origin.what)
			cs.out.cross(found)
		}
	}
	if m.earlier != nil {
		cs.repeated(m)
	}
}

// scope judges a result's cacheScope, which only revisions with a per-request
// envelope give a meaning.
func (cs *caches) scope(m *message) {
	const rule = "cache/public"
	l, c := cs.out, m.call
	if !c.metaValue("protocolVersion").Exists() {
		return
	}
	l.checked(rule)
	basis, proof := cs.personal(m)
	if basis == "" {
		return
	}
	l.exercised(rule, m.to)
	if m.cacheScope != "public" {
		return
	}
	if member(m.result, "ttlMs").Num <= 0 {
		l.remark(rule, "per-user results have cacheScope public, but a ttlMs of 0; make them private before raising it")
		return
	}
	summary := fmt.Sprintf("%s holds %s's own content and is marked cacheScope: public", m.what(), m.to)
	found := crossingIn(m, rule, m.to, basis, summary, "cacheScope", proof...)
	found.recipient, found.anyone, found.about, found.settle = nil, true, sightingOf{}, siteLines(c.origin.site)
	l.report(found)
}

// personal says how a result is known to be its recipient's own.
func (cs *caches) personal(m *message) (basis Basis, proof []Evidence) {
	c := m.call
	if own := m.own; own != nil && own.basis != "" && !holds(c.arguments, own.text) {
		basis, proof = own.basis, []Evidence{sent(own.seq, m.to, "sent the value in "+own.from.what, clone(own.text))}
	}
	switch {
	case m.private:
		basis = stronger(basis, Declared)
	case c.origin.shared && basis != Planted:
		return "", nil
	case slices.ContainsFunc(segments(c.uri), func(s string) bool { return meansCaller(s) || m.to.goesBy(unescaped(s)) && telling(s) }):
		basis = stronger(basis, Inferred)
	}
	return basis, proof
}

// repeated compares a result with what the same call last brought another user.
func (cs *caches) repeated(m *message) {
	const rule = "cache/shared"
	l, c, last := cs.out, m.call, m.earlier
	l.checked(rule)
	owner := last.from.user
	if !m.repeats {
		if len(m.hits) == 0 && (m.own != nil || last.own != 0 || m.to.namedIn(m.result)) {
			l.tried(rule)
		}
		return
	}
	if m.own != nil || m.listsOwn || addresses(c, owner) || c.origin.lists && !m.to.stores {
		return // a list of everything, or his asking for hers, explains it without a cache
	}
	found := crossingIn(m, rule, owner, "", fmt.Sprintf("%s got the very result that %s had got from %s", m.to, owner, c.origin.what), "",
		given(last.seq, owner, "got the same result", ""))
	found.settle, found.grounds = siteLines(c.origin.site), byContent
	if h := m.hitFrom(owner); h != nil {
		// A probe tells a cache from an open record by its own attempts, except
		// where a user's read of his own brings hers.
		if cs.known.notes.class == "" || c.note != nil && c.note.Kind == traffic.NoteControl {
			found.basis, found.recheck = h.basis, h.recheck
		}
	} else if len(m.hits) == 0 && !c.origin.shared && !c.origin.lists && owner.namedIn(m.wording()) && !m.to.namedIn(m.result) {
		if found.basis = Inferred; c.origin.private {
			found.basis = Declared
		}
	}
	if found.basis != "" {
		l.cross(found)
	}
}

// addresses reports whether a call picks out one thing, which may be the owner's.
func addresses(c *call, owner *user) (picks bool) {
	if len(c.borrowed) > 0 || owner.namedIn(unescaped(c.uri)+c.arguments) {
		return true
	}
	if c.uri != "" {
		last := segments(c.uri)
		return len(last) > 0 && len(nameWords(last[len(last)-1])) != 1 && !slices.ContainsFunc(last, meansCaller) || distinct.Random(c.uri)
	}
	for field := range member(c.params, "arguments").Map() {
		picks = picks || nameHas(field, "id ids uri url path")
	}
	return picks
}
