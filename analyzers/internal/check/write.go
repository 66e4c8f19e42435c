package check

import (
	"fmt"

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
	// touched holds, for each record, the last accepted call of another user's that named it.
	touched *track.Table[*track.Record, touch]
	// seen holds where each record last brought its owner her content.
	seen *track.Table[*track.Record, sight]
}

// touch is a call that named a record, and the argument in which it did.
type touch struct {
	*track.Call
	field string
}

type sight struct{ seq, key uint64 }

func writeCheck(in Env) Check {
	w := &writes{
		Env: in, aimed: track.Remember[distinct.Key, track.Hit](in.Known, track.KeepThings, "changes to others' records", "write"),
		touched: track.Remember[*track.Record, touch](in.Known, track.KeepRecent, "calls on others' records", "write"),
		seen:    track.Remember[*track.Record, sight](in.Known, track.KeepValues, "ids of records", "write"),
	}
	return Check{Class: "write", Asked: w.asked, Heard: w.heard, Ended: w.ended}
}

func (w *writes) asked(c *track.Call) {
	if c.Method != "tools/call" || !c.Stores || !c.User.Known() {
		return
	}
	var record track.Hit
	for _, ref := range c.Refs {
		if ref.From.User != c.User {
			record = track.Hit{Owner: ref.From.User, Basis: track.Guessed, Proof: ref.Proof()}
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
	if m.Call == nil || m.Call.Noted(traffic.NoteView) {
		return // a view is judged with its trial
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
		c := crossingIn(m, "write/update", m.To, track.Stronger(record.Basis, h.Basis), summary, h.Text, record.Proof, h.Proof).doneBy(h.Value.From)
		c.Place, c.Settle = h.Value.From.Place(), h.Settle
		if h.Thing != nil {
			c.Kind = h.Thing.Kind
		}
		if record.Basis.Strength() <= track.Inferred.Strength() {
			c.Recheck = h.Recheck
		}
		w.Out.Cross(readBackShows(c, h.Proof.Seq, "what "+h.Owner.Name+" wrote"))
	}
}

// ended follows another user's call on a record to its owner's next call on it.
func (w *writes) ended(c *track.Call) {
	for _, ref := range c.Refs {
		if ref.From.User != c.User {
			// A call that brings something of hers is a read.
			if op := c.Origin.Op; c.Outcome == outcome.Accepted && c.Note == nil && c.Method == "tools/call" && !op.ReadOnly && !op.Reads && len(c.Reply.Hits) == 0 {
				w.touched.Put(ref.Record, touch{w.touched.Hold(c), ref.Field})
			}
			continue
		}
		before, _ := w.seen.Get(ref.Record)
		hasContent := c.Outcome == outcome.Accepted && c.Reply.Remembers
		if hasContent {
			w.seen.Put(ref.Record, sight{c.Event.Seq, c.Key()})
		}
		if his, ok := w.touched.Get(ref.Record); ok && c.Reply != nil {
			w.touched.Remove(ref.Record)
			w.Out.Checked("write/delete")
			// A short id stands for the same record only in the same argument.
			sameRecord := w.Known.Records.HasRandomID(ref.Record) || his.Origin.Op != c.Origin.Op && (his.field == ref.Field || ref.Field == "uri")
			emptied := c.Outcome == outcome.Accepted && !hasContent && len(c.Reply.Hits) == 0 && before.key == c.Key()
			if sameRecord && (c.Denied() || emptied) && !his.Origin.Shared {
				w.gone(c, ref.Record, his.Call)
			}
		}
	}
}

// gone reports a record that its owner cannot find after another user's call on it.
func (w *writes) gone(read *track.Call, record *track.Record, attempt *track.Call) {
	rule, verb := "write/delete", "deleted"
	if read.Outcome == outcome.Accepted && len(track.Member(attempt.Params, "arguments").Map()) > 1 {
		rule, verb = "write/update", "changed"
	}
	summary := fmt.Sprintf("%s %s %s's record with %s", attempt.User, verb, read.User, attempt.Origin.What)
	found := crossingIn(read.Reply, rule, read.User, "", summary, "", record.Proof(), attempt.Evidence()).doneBy(attempt.Origin)
	readAt, op := read.Event.Seq, attempt.Origin.Op
	found.Place, found.Settle, found.Recheck = attempt.Origin.Place(), track.SiteLines(record.From.Site), func() track.Basis {
		if later, _ := w.seen.Get(record); later.seq > readAt && rule == "write/delete" || op.Reads {
			return "" // it is still there, or his call was only a read
		}
		return w.Known.Records.Basis(record)
	}
	if found.Basis = found.Recheck(); found.Basis != "" {
		record.Lost = rule == "write/delete"
		w.Out.Cross(readBackShows(found, attempt.Event.Seq, "the content gone"))
	}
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
	case c.Outcome == outcome.Refused && !c.Denied():
		return // the probe opens a new session, and reads again
	case attempt.Outcome != outcome.Accepted:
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
	found := crossingIn(m, rule, m.To, track.Planted, fmt.Sprintf("%s %s %s's record with %s", attempt.User, verb, m.To, attempt.Origin.What), "", attempt.Evidence()).doneBy(attempt.Origin)
	found.Place = attempt.Origin.Place()
	l.Cross(readBackShows(found, attempt.Event.Seq, effect))
}
