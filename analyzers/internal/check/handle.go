package check

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
)

// handles watches for a value that the server gave one user working for another.
// The wire has no notion of a handle, so any distinctive value may be one.
type handles struct {
	Env
	// revealing holds the tools that answer a handle with what its owner stored.
	revealing *track.Table[string, bool]
	cursors   *track.Table[track.PerUser[uint64], track.Value]
}

func handleCheck(in Env) Check {
	return Check{Class: "handle", Heard: handles{in, track.Recent[string, bool](), track.Recent[track.PerUser[uint64], track.Value]()}.heard}
}

func (hs handles) heard(m *track.Message) {
	c := m.Call
	if c == nil || c.User != m.To || c.Attempts("write") != "" || strings.HasPrefix(c.Method, "tasks/") {
		return
	}
	if rule := c.Attempts("handle"); rule != "" {
		hs.attempt(rule, m)
		return
	}
	if c.Note != nil || hs.Known.Notes.Class != "" {
		return // a probe of another class knows what it passes around
	}
	if hs.paged(m) {
		return
	}
	if c.Redeems != "" && m.Succeeds() {
		if m.Remembers {
			hs.revealing.Put(c.Origin.Site, true)
		}
		hs.Out.Checked(c.Redeems)
		hs.Out.Watched(c.Redeems, m.To)
	}
	for _, b := range c.Borrowed {
		if b.Field == "uri" || !m.To.Known() || c.Origin.Shared || b.From.Shared {
			continue
		}
		rule := b.Rule(b.Field)
		if rule == "" {
			hs.overtaken(m, b)
			continue
		}
		hs.Out.Checked(rule)
		if c.Outcome == outcome.Refused {
			hs.Out.tried(rule)
		} else if m.Succeeds() && !m.Declines() {
			hs.used(rule, m, b)
		}
	}
}

// paged follows the cursors of the protocol's own lists, however plain they look.
func (hs handles) paged(m *track.Message) (crossed bool) {
	c := m.Call
	if !m.Succeeds() || !strings.HasSuffix(c.Method, "/list") {
		return false
	}
	if next := track.Member(m.Result, "nextCursor").Str; next != "" {
		hs.cursors.Put(track.KeyFor(track.HashText(next), m.To), track.Value{From: c.Origin, Seq: m.Event.Seq})
	}
	if c.Cursor == "" || hs.cursors.Has(track.KeyFor(track.HashText(c.Cursor), m.To)) {
		return false
	}
	for _, h := range m.Hits {
		if issued, ownerHit := hs.cursors.Get(track.KeyFor(track.HashText(c.Cursor), h.Owner)); ownerHit {
			hs.Out.Cross(hs.crossing("handle/cursor", m, h.Owner, track.Protocol, track.Borrowing{Value: issued, Text: c.Cursor}.Proof()))
			crossed = true
		}
	}
	return crossed
}

func (hs handles) used(rule string, m *track.Message, b track.Borrowing) {
	owner, c := b.From.User, m.Call
	h := m.HitFrom(owner)
	ownerHit := h != nil
	if !ownerHit && (m.Remembers || hs.revealing.Has(c.Origin.Site)) {
		return // it opened his own things, or would have shown hers
	}
	basis := track.Inferred
	switch named := !b.From.Lists && (b.Is(track.FlagHandleName) || b.From.Creates && track.NameHas(b.Field, track.HandleWords)); {
	case rule == "handle/cursor" && (ownerHit || owner.NamedIn(m.Result) && !m.To.NamedIn(m.Result)):
		basis = track.Protocol
	case rule == "handle/cursor":
		// A cursor that spells out a position, or pages the server's own lists, is nobody's.
		if distinct.Encoded(b.Text) || c.Method != "tools/call" || m.To.NamedIn(m.Result) {
			return
		}
	case named || b.Is(track.FlagReused) && !b.Is(track.FlagRecordID) && (ownerHit || track.NameHas(b.From.Name, "create open start new begin init make connect launch prepare")):
		basis = track.Protocol
	case ownerHit:
		// It may be a record's id as well as a handle, so data/read has its say too.
		found := hs.crossing(rule, m, owner, h.Basis, b.Proof())
		found.Settle, found.Recheck, found.Grounds = h.Settle, h.Recheck, ByContent
		hs.Out.Cross(found)
		return
	case b.Is(track.FlagRecordID) && (c.Origin.Lists || c.Stores || c.Deletes()):
		return // he searched for it, or changed it; write waits for the effect
	}
	if b.From.Private || c.Origin.Private {
		basis = track.Stronger(basis, track.Declared)
	}
	found := hs.crossing(rule, m, owner, basis, b.Proof())
	found.Settle = track.SiteLines(b.From.Site, c.Origin.Site)
	key, shown := b.Key, hs.Known.Values.Shown
	found.Recheck = func() track.Basis {
		if now, _ := shown.Get(key); now.Is(track.FlagCommon) {
			return "" // the server lists it to others too
		}
		return basis
	}
	hs.Out.Cross(found)
}

func (hs handles) crossing(rule string, m *track.Message, owner *track.User, basis track.Basis, proof track.Evidence) Candidate {
	noun := "handle"
	if rule == "handle/cursor" {
		noun = "cursor"
	}
	return crossingIn(m, rule, owner, basis, fmt.Sprintf("%s's %s worked for %s in %s", owner, noun, m.To, m.Call.Origin.What), "", proof)
}

// overtaken covers a value that one recording shows a user receiving, and another
// shows someone else sending. Their clocks do not say which came first, so it is
// no proof that the value is public.
func (hs handles) overtaken(m *track.Message, b track.Borrowing) {
	if b.From.Source == m.Event.Source || !m.Succeeds() {
		return
	}
	basis, got := track.Inferred, track.Given(b.Seq, b.From.User, "got it from "+b.From.What, strings.Clone(b.Text))
	if m.Call.Origin.Private || b.From.Private && b.From.Method == "tools/call" {
		basis = track.Declared
	}
	got.Crossing = true
	hs.Out.Cross(Candidate{
		Rule: "data/read", Owner: m.To, Recipient: b.From.User, Place: b.From.Place(), Basis: basis, Settle: track.SiteLines(m.Call.Origin.Site),
		Summary: fmt.Sprintf("%s got %s's data in the result of %s", b.From.User, m.To, b.From.What), Evidence: []track.Evidence{m.Call.Evidence(), got},
	})
}

// attempt judges a probe's use of the other caller's handle or cursor.
func (hs handles) attempt(rule string, m *track.Message) {
	l, c := hs.Out, m.Call
	l.Checked(rule)
	for _, h := range m.Hits {
		l.Cross(hs.crossing(rule, m, h.Owner, h.Basis, h.Proof))
	}
	// If the owner's own call with the handle brought her marker, then his would too.
	control := hs.Known.Notes.Controls[c.Origin.Place()]
	if len(m.Hits) > 0 || rule == "handle/cursor" || !m.Succeeds() || m.Declines() || control != nil && control.Reply != nil && control.Reply.Remembers {
		return
	}
	if len(c.Borrowed) > 0 && !m.Remembers {
		b := c.Borrowed[0]
		l.Cross(hs.crossing(rule, m, b.From.User, track.Planted, b.Proof()))
	}
}
