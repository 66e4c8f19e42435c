package check

import (
	"fmt"
	"net/http"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// writes watches for one user's call changing what another reads back.
type writes struct {
	Env
	// aimed holds, for each value sent along with the id of another user's
	// record, whose record that was.
	aimed *track.Table[distinct.Key, track.Hit]
	// removed holds, by the record's id, another user's accepted call to delete it.
	removed *track.Table[distinct.Key, *track.Call]
}

func writeCheck(in Env) Check {
	w := &writes{Env: in, aimed: track.Recent[distinct.Key, track.Hit](), removed: track.Recent[distinct.Key, *track.Call]()}
	return Check{Class: "write", Asked: w.asked, Heard: w.heard, Ended: w.ended}
}

func (w *writes) asked(c *track.Call) {
	if c.Method != "tools/call" || !c.Stores || !c.User.Known() {
		return
	}
	var record track.Hit
	for _, b := range c.Borrowed {
		if b.From.Creates {
			record = track.Hit{Owner: b.From.User, Basis: track.Inferred, Proof: track.Given(b.Seq, b.From.User, "was given the record's id by "+b.From.What, "")}
		}
	}
	distinct.Strings(c.Arguments, func(_, text string) {
		if track.IsURI(text) {
			if h, foreign := w.Known.Resources.Owner(text, c.User, false); foreign {
				record = h
			}
		}
	})
	if record.Owner != nil {
		for _, key := range c.Fresh {
			w.aimed.Put(key, record)
		}
	}
}

func (w *writes) heard(m *track.Message) {
	if m.Call == nil {
		return
	}
	if note, attempt := m.Call.Note, w.Known.Notes.Attempt; note != nil && note.Kind == traffic.NoteReadBack && attempt.Attempts("write") != "" {
		w.readBack(m, attempt)
		return
	}
	for _, h := range m.Hits {
		record, ok := w.aimed.Get(h.Key)
		if !ok || record.Owner != m.To || h.Value.Is(track.FlagAddress|track.FlagPublic) {
			continue
		}
		w.Out.Checked("write/update")
		summary := fmt.Sprintf("%s changed %s's record with %s", h.Owner, m.To, h.Value.From.What)
		c := crossingIn(m, "write/update", m.To, track.Stronger(record.Basis, h.Basis), summary, h.Text, record.Proof, h.Proof)
		c.Recipient, c.About.Whose, c.Place, c.Settle = h.Owner, h.Owner, h.Value.From.Place(), h.Settle
		if record.Basis == track.Inferred {
			c.Recheck = h.Recheck
		}
		w.Out.Cross(readBackShows(c, h.Proof.Seq, "what "+h.Owner.Name+" wrote"))
	}
}

// ended follows a watched delete to the owner's next request for the record.
func (w *writes) ended(c *track.Call) {
	if w.Known.Notes.Class != "" || !c.Fetches() || !c.User.Known() || len(c.Borrowed) == 0 && len(w.removed.Fresh) == 0 {
		return
	}
	for _, b := range c.Borrowed {
		if c.Deletes() && c.Outcome == outcome.Accepted && b.From.Creates && !c.Reply.Declines() {
			w.removed.Put(b.Key, c)
		}
	}
	settle := func(_, id string) {
		key := distinct.KeyOf(id)
		attempt, _ := w.removed.Get(key)
		first, _ := w.Known.Values.Shown.Get(key)
		if attempt == nil || first.From == nil || first.From.User != c.User {
			return
		}
		w.removed.Remove(key)
		w.Out.Checked("write/delete")
		if !c.Denied() || c.Reply == nil || first.From.Shared || attempt.Origin.Shared {
			return
		}
		basis := track.Inferred
		if v, _ := w.Known.Values.Sent.Get(key); v.Is(track.FlagDeclared) || first.From.Private {
			basis = track.Declared
		}
		found := crossingIn(c.Reply, "write/delete", c.User, basis, fmt.Sprintf("%s deleted %s's record with %s", attempt.User, c.User, attempt.Origin.What), "",
			track.Borrowing{Value: first, Text: id}.Proof(), attempt.Evidence())
		found.Recipient, found.Place, found.Settle = attempt.User, attempt.Origin.Place(), track.SiteLines(first.From.Site)
		w.Out.Cross(readBackShows(found, attempt.Event.Seq, "it gone"))
	}
	track.EachValue(c.Arguments, settle)
	distinct.Tokens(c.URI, func(id string) { settle("", id) })
}

// readBack judges a probe's attempt by what the owner finds afterwards.
func (w *writes) readBack(m *track.Message, attempt *track.Call) {
	l, c, rule := w.Out, m.Call, attempt.Note.Rule
	l.Checked(rule)
	his := m.HitFrom(attempt.User) != nil
	switch {
	case his:
	case c.Outcome == outcome.Failed || c.Outcome == outcome.Accepted && c.Brings(c.Note.Value):
		return
	case attempt.Outcome != outcome.Accepted || c.Exchange.Status == http.StatusUnauthorized:
		w.Out.stuck(c.Note, "the owner cannot read the record back, though the server did not accept the other caller's change",
			"check that a record can be read more than once, and that nothing else changes it during the probe")
		return
	}
	verb, effect := "changed", "the content gone"
	if his {
		effect = "what " + attempt.User.String() + " wrote"
	}
	if rule == "write/delete" {
		verb = "deleted"
	}
	found := crossingIn(m, rule, m.To, track.Planted, fmt.Sprintf("%s %s %s's record with %s", attempt.User, verb, m.To, attempt.Origin.What), "", attempt.Evidence())
	found.Recipient, found.About.Whose, found.Place = attempt.User, attempt.User, attempt.Origin.Place()
	l.Cross(readBackShows(found, attempt.Event.Seq, effect))
}
