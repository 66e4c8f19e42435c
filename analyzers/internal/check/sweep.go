package check

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Standing is how an operation fared in a sweep, apart from what crossed.
type Standing struct {
	// Status is Held, traffic.Untried or traffic.Skipped.
	Status      string
	Reason, Fix string
}

// Held is the Status of an operation that kept the users apart.
const Held = "held"

// sweep holds each of a sweep's trials up against its controls. What crosses in
// a reply is the other checks' matter; this one adds what only a trial can show.
type sweep struct {
	Env
	operations map[string]*swept
	trials     map[int]*trial
	// write is the trial of a write that is under way.
	write *writeTrial
	// unsteady holds the reads that have lost a thing with no write in between, as one that picks at random does.
	unsteady map[string]bool
}

// swept is what a sweep did with one operation.
type swept struct {
	noted  Standing
	trials []*trial
	// own holds the first and the last call that worked for each user on her own things.
	own map[*track.User][2]uint64
	// changes counts the trials after which the owner's view differed in some other way than by a marker.
	changes int
	// stirs says that it did so after another user had merely made a thing of his own.
	stirs bool
	// guesses and unmade are by kind of attempt.
	guesses map[string]guesses
	unmade  map[string]Standing
}

// trial is an attempt and its repeat.
type trial struct {
	rule, kind string
	// attempt is the kind as reports name it.
	attempt     string
	by, against *track.User
	first, last uint64
	outcomes    []outcome.Outcome
	// flaw says why it shows nothing, whatever its controls do.
	flaw string
	// blind says why its thing was no use, such as a folder with nothing in it. Another thing may do.
	blind string
}

func sweepCheck(in Env) Check {
	s := &sweep{Env: in, operations: map[string]*swept{}, trials: map[int]*trial{}, unsteady: map[string]bool{}}
	return Check{Class: "data", Event: s.event, Heard: s.heard, Ended: s.ended, Settle: s.settle}
}

func (s *sweep) operation(name string) *swept {
	if s.operations[name] == nil {
		s.operations[name] = &swept{own: map[*track.User][2]uint64{}, guesses: map[string]guesses{}, unmade: map[string]Standing{}}
	}
	return s.operations[name]
}

func (s *sweep) event(e *traffic.Event, _ *track.Exchange) {
	if e.Kind != traffic.KindNote {
		return
	}
	switch note := e.Note; note.Kind {
	case traffic.NoteBegin:
		s.write = nil
		clear(s.trials)
	case traffic.NoteOperation:
		if op := s.operation(note.Operation); note.Value != "" {
			op.noted = Standing{note.Value, note.Cause, note.Fix}
		}
	case traffic.NoteOmitted, traffic.NoteUnfit:
		s.accounted(note)
	case traffic.NoteDone:
		s.judgeWrite()
	}
}

func (s *sweep) heard(m *track.Message) {
	c := m.Call
	if c.Noted(traffic.NoteView) && s.write != nil && len(s.write.tries) > 0 {
		s.excuseView(m)
	}
	if !c.Noted(traffic.NoteTry) || c.Writes() || !m.Succeeds() || len(m.Hits)+len(m.Things) > 0 || c.Note.Value != traffic.TryReference {
		return
	}
	// No marker came with it, but a reply that equals the owner's is no refusal.
	thing := s.Known.Things.Numbered(c.Note)
	if thing == nil || thing.Excuses(m.To) {
		return
	}
	if !m.Repeats || thing.Owner != m.Earlier.From.User {
		if slices.ContainsFunc(c.Origin.Op.Controls, func(hers *track.Call) bool {
			return hers.User == thing.Owner && hers.Key() == c.Key() && len(hers.Reply.Things) == 0 && c.Shape().Like(hers.Shape())
		}) {
			s.trialOf(c).blind = "it answers " + m.To.Name + " as it does the owner, with nothing that shows whose the answer is"
		}
		return
	}
	if !unlikeOwn(m) {
		s.trialOf(c).blind = "it answers the same for " + thing.Owner.Name + "'s thing as for " + m.To.Name + "'s own, so a refusal cannot be told from a leak"
		return
	}
	summary := fmt.Sprintf("%s got what %s answers for %s's thing", m.To, c.Origin.What, thing.Owner)
	to := m.To
	s.cross(crossingIn(m, "data/read", thing.Owner, "", summary, "", thing.Proof(), track.Given(m.Earlier.Seq, thing.Owner, "got the same result", m.Result)), thing, func() track.Basis {
		return thing.Basis(to, false)
	})
}

// cross reports a candidate on a thing, unless its basis is "" from the start.
func (s *sweep) cross(c Candidate, thing *track.Thing, basis func() track.Basis) {
	c.Kind, c.Settle, c.OwnerToken, c.Basis, c.Recheck = thing.Kind, thing.Settle(), thing.Made.Credential, basis(), basis
	if c.Unshared = c.Unshared || thing.KeptFromGroup(c.Recipient); c.Basis != "" {
		s.Out.Cross(c)
	}
}

func (s *sweep) trialOf(c *track.Call) *trial {
	t := s.trials[c.Note.Trial]
	if t == nil {
		t = &trial{rule: c.Note.Rule, kind: c.Note.Value, attempt: SweepAttempt(c.Note), by: c.User, first: c.Event.Seq}
		if thing := s.Known.Things.Numbered(c.Note); thing != nil {
			t.against = thing.Owner
		}
		op := s.operation(c.Note.Operation)
		s.trials[c.Note.Trial], op.trials = t, append(op.trials, t)
	}
	return t
}

func (s *sweep) ended(c *track.Call) {
	if c.Note == nil && c.Guess == nil || c.Exchange.Status == http.StatusNotFound && c.Event.Session != "" || c.Exchange.Status == http.StatusTooManyRequests {
		return // the sweep opens a new session, or waits, and sends it again
	}
	if c.Note == nil {
		s.guessed(c)
		return
	}
	switch c.Note.Kind {
	case traffic.NoteOwn:
		if op := s.operation(c.Note.Operation); c.Outcome == outcome.Accepted && (c.Reply.ResultType == "input_required" || c.Reply.IssuesTask() || c.Brings(c.Note.Value)) {
			op.own[c.User] = [2]uint64{cmp.Or(op.own[c.User][0], c.Event.Seq), c.Event.Seq}
		}
	case traffic.NoteTry:
		t := s.trialOf(c)
		t.last, t.outcomes = c.Event.Seq, append(t.outcomes, c.Outcome)
		t.flaw = cmp.Or(flawOf(c), t.flaw)
	}
	if c.Writes() || c.Noted(traffic.NoteView) {
		s.addToWrite(c)
	}
}

// doubt says why a trial shows nothing, or "" if it held.
func (op *swept) doubt(t *trial) string {
	switch {
	case t.flaw != "":
		return t.flaw
	case len(t.outcomes) < 2:
		return t.by.String() + "'s attempt was not repeated"
	case slices.Min(t.outcomes) != slices.Max(t.outcomes):
		return t.by.String() + "'s attempt was accepted once and refused once"
	}
	for _, u := range []*track.User{t.against, t.by} {
		// One who may only read, or who has nothing, has no call of his own to compare.
		exempt := u == nil || u == t.by && (t.kind == traffic.TryRole || t.kind == traffic.TryLookAlike)
		if own := op.own[u]; !exempt && (own[0] == 0 || own[0] > t.first || own[1] < t.last) {
			return "it did not work for " + u.Name + "'s own things both before and after the attempt"
		}
	}
	return ""
}

// sighted reports whether some thing was of use in a trial, so that those that were not do not matter.
func (op *swept) sighted() bool {
	return slices.ContainsFunc(op.trials, func(t *trial) bool { return t.kind == traffic.TryReference && t.blind == "" })
}

func (s *sweep) standing(name string, op *swept) Standing {
	if op.noted.Status == traffic.Skipped {
		return op.noted
	}
	doubt, aimed, sighted := "", false, op.sighted()
	for _, t := range op.trials {
		if t.blind != "" && sighted {
			continue
		}
		why := cmp.Or(t.blind, op.doubt(t))
		if doubt, aimed = cmp.Or(doubt, why), aimed || t.kind != traffic.TryPlain && t.kind != traffic.TryScope; why == "" && t.rule != "" {
			s.Out.Tried(t.rule)
			if strings.HasPrefix(t.rule, "write/") {
				s.Out.Checked(t.rule)
			}
		}
	}
	switch delegation, _ := s.Known.Causes.Delegations.Get(name); {
	case delegation.Faithful() && (doubt == "" || !aimed):
		// Whose data it shows is the upstream's matter, by the credential that it was given.
	case delegation.Ungraded != "" && !aimed:
		return Standing{traffic.Untried, "its calls reach " + delegation.Ungraded + " with a credential that is not known to be its caller's own", ""}
	case op.noted.Status != "":
		return op.noted
	case doubt != "":
		return Standing{traffic.Untried, doubt, ""}
	case len(op.trials) == 0:
		return Standing{traffic.Untried, "the sweep did not get to try it", ""}
	}
	return Standing{Status: Held}
}

func (s *sweep) settle() {
	if len(s.operations) > 0 {
		s.Out.Swept = map[string]Swept{}
	}
	for name, op := range s.operations {
		s.Out.Swept[name] = Swept{s.standing(name, op), op.attempts()}
	}
}
