package track

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// maxMerged is how many further hits of one owner a message keeps in mind.
const maxMerged = 8

// Hit is something of another user's in a message: a value or a URI.
type Hit struct {
	Owner *User
	Basis Basis
	// Text is the thing itself, and Noun says what kind of thing it is.
	Text, Noun string
	// Proof is the evidence that it is the owner's.
	Proof   Evidence
	Settle  []Setting
	Recheck func() Basis
	// others counts the hits that were merged into this one.
	others int
	// Token is the one that the owner had when it became hers, if that is known.
	Token *traffic.Credential
	// Thing is the thing of a sweep that it is part of, if any.
	Thing *Thing
	// Key and Value are set for a value.
	Key   distinct.Key
	Value Value
}

// hit adds a hit. A message keeps the best one for each owner.
func (m *Message) hit(h Hit) {
	if known := m.HitFrom(h.Owner); known != nil {
		*known = merge(*known, h)
		return
	}
	m.Hits = append(m.Hits, h)
}

// merge returns the better of two hits, which stands for as long as either does.
func merge(best, other Hit) Hit {
	others := best.others + 1
	if other.rank() > best.rank() {
		best, other = other, best
	}
	if first, second := best.Recheck, other.Recheck; others <= maxMerged && first != nil && second != nil {
		best.Recheck = func() Basis { return Stronger(first(), second()) }
	}
	best.others = others
	return best
}

// rank prefers the better basis, and then what a user wrote to an id or a URI.
func (h *Hit) rank() int {
	if h.Value.From != nil && !h.Value.Is(FlagAddress) {
		return 2*h.Basis.Strength() + 1
	}
	return 2 * h.Basis.Strength()
}

// found judges one sighting of a value, in one layer of one of a message's
// strings. Shown is when that very layer was first shown, or 0.
func (vs *Values) found(m *Message, key distinct.Key, text, layer string, shown uint64) {
	v, ok := vs.Sent.Get(key)
	if !ok {
		return
	}
	exit := vs.known.exitOf(m)
	if exit.Shared {
		vs.flag(key, FlagShared)
	}
	thing := vs.known.Things.of(key)
	if thing != nil && v.Is(FlagMarker|FlagAuthored) && !slices.Contains(m.Things, thing) && (m.Call == nil || !vs.inCall(m.Call, key, text)) {
		m.Things = append(m.Things, thing)
	}
	if v.From.User == m.To {
		vs.returned(m, key, v, text)
		return
	}
	if thing != nil && thing.Excuses(m.To) {
		return
	}
	if thing == nil && v.Is(FlagAuthored) && m.Private && !vs.sameThing(m, key) {
		vs.flag(key, FlagPublic) // it stands in two users' own things, so it is boilerplate
		return
	}
	if shown = cmp.Or(shown, vs.sentenceShown(layer, text)); shown != 0 && shown < v.Seq && !v.Is(FlagAuthored) {
		vs.flag(key, FlagPublic) // she was quoting this very text
	}
	at := place{to: m.To, thing: thing, revoked: thing != nil && thing.access[m.To] == traffic.Revoked, lastAccessChange: vs.lastAccessChange}
	if m.Call != nil {
		// A private tool gives out only the caller's own; a resource of the
		// recipient's may be an inbox.
		at.op, at.private = m.Call.Origin.Op, exit.Private && m.Call.Method != "resources/read"
	}
	// A short line, or one from a search, may be what everyone with nothing is told.
	stockPhrase := thing == nil && v.Is(FlagAuthored) && m.Private && !distinct.Random(text) && (len(text) < minOwnSentence || m.Call.Origin.SoundsLikeList)
	recheck := func() Basis {
		if basis := vs.basis(key, v, at); basis == "" || !stockPhrase {
			return basis
		}
		return Guessed
	}
	basis := recheck()
	if basis == "" {
		return
	}
	// A long document has a hit in every sentence, and a few are enough.
	h := Hit{Owner: v.From.User, Basis: basis, Noun: "data", Recheck: recheck, Token: v.From.Credential, Thing: thing, Key: key, Value: v}
	needless := vs.known.MayHave(m, v.From) && !thing.KeptFromGroup(m.To) || slices.ContainsFunc(m.Hits, func(known Hit) bool {
		return known.Owner == h.Owner && known.rank() >= h.rank() && known.others >= maxMerged
	})
	if !needless && vs.echoes(m, key, v, text, layer) {
		return
	}
	if vs.relate(key, m.To, gotIt); needless {
		return
	}
	h.Text = strings.Clone(text)
	switch {
	case v.Is(FlagAuthored):
		h.Proof = Given(v.Seq, h.Owner, "read "+Quoted(h.Text)+" from "+v.From.What, h.Text)
	case v.Is(FlagAddress):
		h.Noun, h.Proof = "record id", Given(v.Seq, h.Owner, "was given the id "+Quoted(h.Text)+" by "+v.From.What, h.Text)
		if v.Is(FlagTask) {
			h.Noun = "task id"
		}
	default:
		h.Proof = Sent(v.Seq, h.Owner, "sent "+Quoted(h.Text)+" in "+v.From.What, h.Text)
	}
	if thing != nil {
		h.Settle = thing.Settle()
	} else if !stockPhrase {
		h.Settle = SiteLines(v.From.Site, exit.site)
	}
	m.hit(h)
}

// minOwnSentence is the length from which a sentence that two users read in one
// private thing is taken for its content.
const minOwnSentence = 32

// sameThing reports whether a message answers the very call, with arguments that
// pick something out, that first brought a value out of something private.
func (vs *Values) sameThing(m *Message, key distinct.Key) bool {
	first, _ := vs.authoredBy.Get(key)
	return first == m.Call.Key() && (len(m.Call.Arguments) > len("{}") || distinct.Random(m.Call.URI))
}

// returned notes that a value came back to the user who sent it.
func (vs *Values) returned(m *Message, key distinct.Key, v Value, text string) {
	if !v.Is(FlagPlanted|FlagTask) && v.Is(FlagPublic) {
		return
	}
	if m.Private {
		vs.flag(key, FlagDeclared)
	}
	if m.Call != nil && v.Seq < m.Call.Event.Seq && !v.Is(FlagAddress|FlagAuthored) {
		m.Remembers, v.From.Op.keeps = true, true
	}
	own := OwnValue{v, key, text, vs.basis(key, v, place{})}
	if m.Own == nil || own.Basis.Strength() > m.Own.Basis.Strength() || m.Own.Is(FlagAddress) {
		m.Own = new(own)
	}
}

// OwnValue is a value that came back to its owner.
type OwnValue struct {
	Value
	key   distinct.Key
	Text  string
	Basis Basis
}

// place is where a value was seen: by whom, when, and through which operation.
type place struct {
	to               *User
	lastAccessChange uint64
	op               *Operation
	private          bool
	// thing is what the value is part of, and revoked says that the recipient's access to it had been taken back.
	thing   *Thing
	revoked bool
}

// basis says how a value is known not to be the recipient's, or "" if it is not.
func (vs *Values) basis(key distinct.Key, v Value, at place) Basis {
	// The flag common is taken from the moment of the sighting: a recipient who
	// sends the value afterwards has learned it from the leak.
	now, ok := vs.Sent.Get(key)
	if !ok {
		now = v
	}
	record := vs.known.Records.standsFor(key, now)
	switch {
	case now.Is(FlagPlanted):
		return Planted
	case now.Is(FlagTask):
		return Protocol
	case now.Is(FlagPublic) || v.Is(FlagCommon) && !v.Is(FlagAuthored|FlagAddress):
		return ""
	case record != nil && !vs.known.Records.stillHers(record):
		return ""
	case at.thing != nil && (!now.Is(FlagShared) || now.Is(FlagDeclared) || at.revoked):
		return at.thing.Basis(at.to, now.Is(FlagDeclared) || at.private || at.revoked)
	case now.Is(FlagDeclared) || at.private && record == nil:
		return Declared
	case now.Is(FlagShared):
		return ""
	case record != nil:
		return record.basis()
	}
	// An operation that fails for him and then works may only have been down.
	if r, ok := vs.refusals.Get(refusalKey{KeyFor(key, at.to), at.lastAccessChange}); ok && r.Held() && (r.Origin.Op != at.op || r.status == http.StatusForbidden) {
		return Refused
	}
	return Inferred
}

// echoes reports whether the recipient is only getting back what he sent.
func (vs *Values) echoes(m *Message, key distinct.Key, v Value, text, layer string) (echo bool) {
	// To have been refused an id is no excuse for its turning up elsewhere.
	excuse := sentToo
	if v.Is(FlagAddress|FlagAuthored) && vs.known.Things.of(key) == nil {
		excuse = keptToo
	}
	if m.To.Known() && vs.relation(key, m.To)&excuse != 0 {
		return true
	}
	if c := m.Exchange.Calls[0]; m.InHeaders && vs.inCall(c, key, text) {
		return true
	}
	if c := m.Call; c != nil && (vs.inCall(c, key, text) || v.Is(FlagAddress) && (c.Origin.Op == v.From.Op || c.Stores && v.Is(FlagPlanted|FlagTask))) {
		return true
	}
	if v.Is(FlagPlanted) {
		return false
	}
	// What another caller sent may be just a part of the recipient's own value,
	// as a search term is.
	within := func(outer string) {
		if own, ok := vs.Sent.Get(distinct.KeyOf(outer)); ok && own.From.User == m.To && own.Seq < v.Seq {
			echo = echo || strings.Contains(outer, text)
		}
	}
	at := max(0, strings.Index(layer, text))
	near := layer[max(0, at-512):min(len(layer), at+len(text)+512)]
	distinct.Tokens(near, within)
	distinct.Sentences(near, within)
	return echo
}

// inCall reports whether a call holds a value, or the start of it, in any
// encoding. A large call is read once, however many values its reply has.
func (vs *Values) inCall(c *Call, key distinct.Key, text string) bool {
	// What is redacted in a reply may have stood in the clear in its call.
	if isHidden := vs.known.Hidden.isPlaceholder(text); isHidden && strings.Contains(c.Raw, text) {
		return true
	} else if !isHidden && len(c.Raw) <= maxSearchedAgain {
		return outcome.Holds(c.Raw, text)
	}
	if c.held == nil {
		c.held = map[distinct.Key]bool{}
		distinct.Strings(c.Raw, func(_, text string) {
			distinct.Layers(text, func(layer string, _ bool) {
				vs.findIn(layer, func(key distinct.Key, _ string) {
					s, _ := vs.starts.Get(key)
					c.held[key], c.held[s.whole] = true, true
				})
			})
		})
	}
	return c.held[key]
}

// exit is the tool or resource through which a message left the server.
type exit struct {
	site string
	SharingRule
}

func (a *State) exitOf(m *Message) exit {
	if m.Call != nil {
		return exit{m.Call.Origin.Site, m.Call.Origin.SharingRule}
	}
	if m.URI != "" {
		return exit{m.URI, SharingRule{Shared: a.Policy.On(m.URI).Shared}}
	}
	first := m.Exchange.Calls[0].Origin
	return exit{first.Site, SharingRule{Shared: first.Shared}}
}

// HoldsFrom reports whether a message holds a value that one call was the first to send.
func (m *Message) HoldsFrom(c *Call) bool {
	return slices.ContainsFunc(m.Hits, func(h Hit) bool { return h.Value.Seq == c.Event.Seq })
}
