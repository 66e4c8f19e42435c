package track

import "slices"

// This file follows the values in an acknowledgment that are not known to be the record's id.
// One may be a key that the server made for her, or something public that she was the first to
// see. The traffic cannot tell which, so another user's getting it is always a question.

// shownAgain takes in a value that came with an acknowledgment. Asked says that a message's recipient has sent it.
func (rs *Records) shownAgain(m *Message, s *sighting, asked bool) {
	a := rs.known
	r, ok := rs.byID.Get(s.key)
	if !ok || r.notMade {
		return
	}
	op, owner := r.From.Op, r.From.User
	if !asked && m.Call != nil && m.Call.Origin.Op == op && m.Event.Seq > r.Seq || a.exitOf(m).Shared {
		r.notMade = true
		return
	}
	followed, _ := a.Values.Sent.Get(s.key)
	thing := a.Things.of(s.key)
	if owner == m.To || owner.GoesBy(r.ID) || followed.Is(FlagAddress|FlagAuthored) || a.MayHave(m, r.From) || thing != nil && thing.Excuses(m.To) || hitFrom(m.Beside, owner) != nil {
		return
	}
	// A second acknowledgment would have shown what is the same every time, and a search keeps nothing.
	mayBeMade := !asked && r.content != 0 && op.acknowledgments >= 2 && op.keeps
	if !mayBeMade && (!r.From.soundsLikeCreate || r.LabelIn(m) == "") {
		return
	}
	recheck := func() Basis {
		if r.notMade || rs.isShared(r) {
			return ""
		}
		return Guessed
	}
	if recheck() != "" {
		m.Beside = append(m.Beside, Hit{
			Owner: owner, Basis: Guessed, Recheck: recheck, Text: r.ID, Noun: "value from " + r.From.What, Token: r.From.Credential, Thing: thing, Settle: SiteLines(r.From.Site),
			Proof: Given(r.Seq, owner, "was given "+Quoted(r.ID)+" by "+r.From.What+" for what it stored", r.ID),
		})
	}
}

// HitsAndBeside returns the message's hits, and what it has of Beside from owners without one.
func (m *Message) HitsAndBeside() []Hit {
	hits := slices.Clip(m.Hits)
	for _, h := range m.Beside {
		if m.HitFrom(h.Owner) == nil {
			hits = append(hits, h)
		}
	}
	return hits
}
