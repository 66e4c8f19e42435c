package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// caches watches what is marked as fit for a shared cache, and what comes out of one.
type caches struct{ Env }

func cacheCheck(in Env) Check {
	cs := &caches{in}
	return Check{Class: "cache", Heard: cs.heard}
}

func (cs *caches) heard(m *track.Message) {
	c := m.Call
	if c == nil || c.User != m.To || !m.To.Known() {
		return
	}
	if m.Succeeds() && m.CacheScope != "" {
		cs.scope(m)
	}
	if c.Attempts("cache") != "" {
		// The probe has seen that the call gives him nothing while the cache is cold.
		for _, h := range m.Hits {
			found := crossingOf(&h, "cache/shared", m)
			found.Summary = fmt.Sprintf("%s repeated %s's call of %s and got %[2]s's result", m.To, h.Owner, c.Origin.What)
			cs.Out.Cross(found)
		}
	}
	if m.Earlier != nil {
		cs.repeated(m)
	}
}

// scope judges a result's cacheScope, which only revisions with a per-request
// envelope give a meaning.
func (cs *caches) scope(m *track.Message) {
	const rule = "cache/public"
	l, c := cs.Out, m.Call
	if !c.MetaValue("protocolVersion").Exists() {
		return
	}
	l.Checked(rule)
	basis, proof := cs.personal(m)
	if basis == "" {
		return
	}
	l.Watched(rule, m.To)
	if m.CacheScope != "public" {
		return
	}
	if track.Member(m.Result, "ttlMs").Num <= 0 {
		l.remark(rule, "per-user results have cacheScope public, but a ttlMs of 0; make them private before raising it")
		return
	}
	summary := fmt.Sprintf("%s holds %s's own content and is marked cacheScope: public", m.What(), m.To)
	found := crossingIn(m, rule, m.To, basis, summary, "cacheScope", proof...)
	found.Recipient, found.Anyone, found.About, found.Settle = nil, true, Sighting{}, track.SiteLines(c.Origin.Site)
	l.Breach(found)
}

// personal says how a result is known to be its recipient's own.
func (cs *caches) personal(m *track.Message) (basis track.Basis, proof []track.Evidence) {
	c := m.Call
	if own := m.Own; own != nil && own.Basis != "" && !outcome.Holds(c.Arguments, own.Text) {
		basis, proof = own.Basis, []track.Evidence{track.Sent(own.Seq, m.To, "sent the value in "+own.From.What, strings.Clone(own.Text))}
	}
	switch {
	case m.Private:
		basis = track.Stronger(basis, track.Declared)
	case c.Origin.Shared && basis != track.Planted:
		return "", nil
	case slices.ContainsFunc(track.Segments(c.URI), func(s string) bool {
		return track.MeansCaller(s) || m.To.GoesBy(track.Unescaped(s)) && track.Telling(s)
	}):
		basis = track.Stronger(basis, track.Inferred)
	}
	return basis, proof
}

// repeated compares a result with what the same call last brought another user.
func (cs *caches) repeated(m *track.Message) {
	const rule = "cache/shared"
	l, c, last := cs.Out, m.Call, m.Earlier
	l.Checked(rule)
	owner := last.From.User
	if !m.Repeats {
		if len(m.Hits) == 0 && (m.Own != nil || last.Own != 0 || m.To.NamedIn(m.Result)) {
			l.tried(rule)
		}
		return
	}
	if m.Own != nil || m.ListsOwn || addresses(c, owner) || c.Origin.Lists && !m.To.Stores {
		return // a list of everything, or his asking for hers, explains it without a cache
	}
	found := crossingIn(m, rule, owner, "", fmt.Sprintf("%s got the very result that %s had got from %s", m.To, owner, c.Origin.What), "",
		track.Given(last.Seq, owner, "got the same result", ""))
	found.Settle, found.Grounds = track.SiteLines(c.Origin.Site), ByContent
	if h := m.HitFrom(owner); h != nil {
		// A probe tells a cache from an open record by its own attempts, except
		// where a user's read of his own brings hers.
		if cs.Known.Notes.Class == "" || c.Note != nil && c.Note.Kind == traffic.NoteControl {
			found.Basis, found.Recheck = h.Basis, h.Recheck
		}
	} else if len(m.Hits) == 0 && !c.Origin.Shared && !c.Origin.Lists && owner.NamedIn(m.Wording()) && !m.To.NamedIn(m.Result) {
		if found.Basis = track.Inferred; c.Origin.Private {
			found.Basis = track.Declared
		}
	}
	if found.Basis != "" {
		l.Cross(found)
	}
}

// addresses reports whether a call picks out one thing, which may be the owner's.
func addresses(c *track.Call, owner *track.User) (picks bool) {
	if len(c.Borrowed) > 0 || owner.NamedIn(track.Unescaped(c.URI)+c.Arguments) {
		return true
	}
	if c.URI != "" {
		last := track.Segments(c.URI)
		return len(last) > 0 && len(track.NameWords(last[len(last)-1])) != 1 && !slices.ContainsFunc(last, track.MeansCaller) || distinct.Random(c.URI)
	}
	for field := range track.Member(c.Params, "arguments").Map() {
		picks = picks || track.NameHas(field, "id ids uri url path")
	}
	return picks
}
