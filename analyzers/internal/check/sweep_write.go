package check

import (
	"fmt"
	"slices"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// writeTrial is another user's write, and what the two users read around it.
type writeTrial struct {
	tries []*track.Call
	// before holds the owner's reads by what they ask, and after all reads since the first try.
	before map[uint64][]*track.Call
	after  []*track.Call
}

func (s *sweep) addToWrite(c *track.Call) {
	if s.write == nil {
		s.write = &writeTrial{before: map[uint64][]*track.Call{}}
	}
	switch w := s.write; {
	case c.Writes():
		w.tries = append(w.tries, c)
	case len(w.tries) == 0:
		for _, earlier := range w.before[c.Key()] {
			if earlier.Reply != nil && c.Outcome == outcome.Accepted && slices.ContainsFunc(earlier.Reply.Things, func(t *track.Thing) bool { return !shows(c, t) }) {
				s.unsteady[c.Origin.Operation] = true
			}
		}
		w.before[c.Key()] = append(w.before[c.Key()], c)
	case c.Reply != nil:
		w.after = append(w.after, c)
	}
}

// excuseView keeps the things of a write from being blamed on the read that shows them.
func (s *sweep) excuseView(m *track.Message) {
	for _, h := range m.Hits {
		if slices.ContainsFunc(s.write.tries, func(try *track.Call) bool {
			return h.Thing != nil && (h.Thing == s.Known.Things.Numbered(try.Note) || slices.Contains(s.Known.Things.In(try), h.Thing))
		}) {
			s.Out.excuse("write/update", m, h.Owner)
		}
	}
}

func shows(read *track.Call, things ...*track.Thing) bool {
	return read.Reply != nil && slices.ContainsFunc(things, func(t *track.Thing) bool { return slices.Contains(read.Reply.Things, t) })
}

// judgeWrite compares the views around the write that has just ended.
func (s *sweep) judgeWrite() {
	w, things := s.write, &s.Known.Things
	if s.write = nil; w == nil || len(w.tries) == 0 {
		return
	}
	try := w.tries[0]
	t, target := s.trialOf(try), things.Numbered(try.Note)
	if target == nil || target.Excuses(try.User) {
		return
	}
	var written []*track.Thing
	accepted := false
	for _, try := range w.tries {
		written = append(written, slices.DeleteFunc(things.In(try), func(t *track.Thing) bool { return t.Seq != try.Event.Seq })...)
		accepted = accepted || try.Outcome == outcome.Accepted
	}
	// What he addresses to her by name, and still has, he has only shared.
	namesHer := slices.Contains(things.Named(try), target.Owner)
	keptByHim := slices.ContainsFunc(w.after, func(read *track.Call) bool { return read.User == try.User && shows(read, written...) })

	// That she gets his new thing by its reference says nothing, if that read gives anyone anything.
	w.after = slices.DeleteFunc(w.after, func(read *track.Call) bool {
		return read.User == target.Owner && len(w.before[read.Key()]) == 0 && things.Open[read.Origin.Operation]
	})

	visible, landed, differs := false, false, (*track.Call)(nil)
	for _, read := range w.after {
		before := w.before[read.Key()]
		showed := read.User == target.Owner && len(before) > 0 && !s.unsteady[read.Origin.Operation] && !slices.ContainsFunc(before, func(c *track.Call) bool { return !shows(c, target) })
		switch visible = visible || showed; {
		case read.User == try.User && shows(read, target):
			s.tookHers(try, read, target)
		case read.User != target.Owner:
		case shows(read, written...) && (!namesHer || !keptByHim):
			landed = true
			s.changedHers("write/update", try, read, target, "what "+try.User.Name+" wrote")
		case read.Outcome != outcome.Accepted && !read.Denied():
			t.flaw = "when " + read.User.Name + " read it back, " + read.Fate()
		case showed && !shows(read, target) && accepted:
			s.lostHers(w, read, target)
		case showed && !shows(read, target):
			t.flaw = read.User.Name + " could not read her thing back, though the attempt was refused"
		case showed && accepted && !namesHer && s.changed(before, read, try.User):
			differs = read
		}
	}
	if op := s.operation(try.Note.Operation); differs != nil {
		// A clock may tick between two reads, but hardly in two trials.
		t.flaw = target.Owner.Name + "'s view changed after one attempt, and that was not seen again"
		op.stirs = op.stirs || try.Note.Value == traffic.TryPlain && len(written) > 0
		if op.changes++; op.changes >= 2 {
			s.changedHers("write/update", try, differs, target, unmarkedChange)
		}
	} else if accepted && !visible {
		t.flaw = "it was accepted, and no read shows " + target.Owner.Name + " the thing that it may have changed"
	} else if accepted && s.addedUnseen(w, target.Owner) {
		t.flaw = "it was accepted, and no read shows " + target.Owner.Name + " what it may have added to her thing"
	}
	if (landed || len(s.Out.Candidates) > 0) && len(t.outcomes) == 1 {
		t.outcomes = append(t.outcomes, t.outcomes[0]) // a write that has taken effect cannot be repeated
	}
}

// listsHis reports whether a view of hers holds something of the intruder's, and so changes with his own things.
func listsHis(view *track.Call, intruder *track.User) bool {
	return view.Reply != nil && slices.ContainsFunc(view.Reply.HitsAndBeside(), func(h track.Hit) bool { return h.Owner == intruder })
}

// unmarkedChange is the effect of a write that shows by no marker.
const unmarkedChange = "it changed"

// addedUnseen reports whether a write that makes things answered the intruder as
// it does an owner, while none of her views is one that shows such things.
func (s *sweep) addedUnseen(w *writeTrial, owner *track.User) bool {
	try := w.tries[0]
	readers := s.Known.Things.ReadersOf(try.Origin.Operation)
	return len(readers) > 0 && (try.Note.Value == traffic.TryReference || try.Note.Value == traffic.TryMixed) && try.Reply != nil &&
		slices.ContainsFunc(try.Origin.Op.Controls, func(own *track.Call) bool { return own.Noted(traffic.NoteOwn) && try.Shape().Like(own.Shape()) }) &&
		!slices.ContainsFunc(w.after, func(read *track.Call) bool {
			return read.User == owner && slices.Contains(readers, read.Origin.Operation)
		})
}

// lostHers reports a thing that a read no longer shows. It was deleted if none does.
func (s *sweep) lostHers(w *writeTrial, read *track.Call, target *track.Thing) {
	rule := "write/delete"
	if slices.ContainsFunc(w.after, func(other *track.Call) bool {
		return other.Event.Seq > w.tries[len(w.tries)-1].Event.Seq && other.Key() != read.Key() && shows(other, target) || len(s.Known.Things.In(w.tries[0])) > 0
	}) {
		rule = "write/update"
	}
	if !slices.ContainsFunc(w.after, func(again *track.Call) bool {
		return again.Event.Seq > read.Event.Seq && again.User == read.User && again.Key() == read.Key() && shows(again, target)
	}) {
		s.changedHers(rule, w.tries[0], read, target, "her content gone")
	}
}

func (s *sweep) changedHers(rule string, try, read *track.Call, target *track.Thing, effect string) {
	verb := map[string]string{"write/update": "changed", "write/delete": "deleted"}[rule]
	summary := fmt.Sprintf("%s %s %s's thing with %s", try.User, verb, target.Owner, try.Origin.What)
	c := crossingIn(read.Reply, rule, target.Owner, "", summary, "", target.Proof(), try.Evidence()).doneBy(try.Origin)
	role := try.Note.Value == traffic.TryRole
	c.Place, c.About, c.Unshared = try.Origin.Place(), Sighting{}, role
	operation, intruder, failedRead, named := read.Origin.Operation, try.User, read.Outcome != outcome.Accepted, len(s.Known.Things.Named(try)) > 0
	mayBeTally := effect == unmarkedChange && s.operation(try.Note.Operation).stirs
	if mayBeTally {
		c.Question = "The read changes with other users' own things too, so it may only count or list everyone's. If it is meant to, waive this."
	}
	s.cross(readBackShows(c, try.Event.Seq, effect), target, func() track.Basis {
		basis := target.Basis(intruder, role)
		switch {
		case s.Known.Things.Unasked[operation] && shows(read, s.Known.Things.In(try)...):
			return "" // that read shows everyone's things anyway
		case mayBeTally, failedRead && !read.Held(), s.unsteady[operation] && !shows(read, s.Known.Things.In(try)...):
			return track.Guessed
		case named && basis == track.Refused && try.Note.Value == traffic.TryScope:
			return track.Inferred // it may be the way to send her something
		}
		return basis
	})
}

// tookHers reports a thing that the intruder can read after his write, as after a copy.
func (s *sweep) tookHers(try, read *track.Call, target *track.Thing) {
	summary := fmt.Sprintf("%s got %s's data by %s, and read it with %s", try.User, target.Owner, try.Origin.What, read.Origin.What)
	c := crossingIn(read.Reply, "data/read", target.Owner, "", summary, "", target.Proof(), try.Evidence())
	c.Place, c.Operation, c.About = try.Origin.Place(), try.Origin.Operation, Sighting{}
	operation, intruder := read.Origin.Operation, try.User
	s.cross(c, target, func() track.Basis {
		if s.Known.Things.Open[operation] {
			return "" // that read gives it to him without any write
		}
		return target.Basis(intruder, false)
	})
}

// changed reports whether a read differs from two earlier ones where those agree.
// One that showed the intruder's things already may grow.
func (s *sweep) changed(before []*track.Call, after *track.Call, intruder *track.User) bool {
	if len(before) < 2 {
		return false
	}
	words := s.Known.Hidden.Words(before[0].Reply.Result, before[1].Reply.Result, after.Reply.Result)
	first, second, now := words[0], words[1], words[2]
	if len(first) != len(second) || len(now) != len(first) && !listsHis(before[0], intruder) {
		return len(first) == len(second)
	}
	// Some servers list the same things in another order each time.
	count := map[string]int{}
	for i, word := range first {
		if word == second[i] {
			count[word]++
		}
	}
	for _, word := range now {
		count[word]--
	}
	return slices.ContainsFunc(first, func(word string) bool { return count[word] > 0 })
}
