package repro

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/script"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// round plays the trial once, with fresh things, and removes them.
func (p *player) round() {
	p.trial++
	p.values, p.counted, p.marks, p.sent = map[*script.Value]string{}, map[*script.Value]countedID{}, slices.Clone(p.Marks), nil
	p.Later(p.cleanUp)
	p.play()
	p.Tidy()
}

// thing returns the number that a thing of the script has in this round.
func (p *player) thing(number int) int { return 2*(p.trial-1) + number }

// play sends the steps in order, and stops at one that leaves the rest without a meaning.
func (p *player) play() {
	inTrial, attempted := false, false
	for _, step := range p.Steps {
		if p.Err() != nil || step.Role == script.Cleanup {
			break
		}
		p.declare()
		partOfTrial := step.Role == script.View || step.Role == script.Attempt
		if inTrial && !partOfTrial {
			p.Record(nil, traffic.Note{Kind: traffic.NoteDone, Trial: p.trial})
		}
		if step.Role == script.Attempt && !attempted {
			if attempted = true; !step.Reads && !p.clearOfOlderThings(step) {
				return
			}
			// A call of hers that names him is otherwise taken to let him in.
			p.access(traffic.Revoked)
		}
		if inTrial = partOfTrial; !p.do(step) {
			return
		}
	}
}

// declare tells the analyzers of each mark whose text is known by now.
func (p *player) declare() {
	p.marks = slices.DeleteFunc(p.marks, func(m script.Mark) bool {
		text, known := m.Text.Fill(p.value)
		if known {
			kind := map[bool]traffic.NoteKind{true: traffic.NoteHad, false: traffic.NoteThing}[m.Had]
			p.Record(p.Caller(p.users[m.Owner]), traffic.Note{Kind: kind, Thing: p.thing(m.Thing), Value: text, Operation: m.Operation, Rule: traffic.KnownPrivate})
			if p.Kind == traffic.TryRevoked && m.Thing == p.Target {
				p.access(traffic.Granted)
			}
		}
		return known
	})
}

func (p *player) access(access string) {
	p.Record(p.Caller(p.users[p.Recipient]), traffic.Note{Kind: traffic.NoteAccess, Thing: p.thing(p.Target), Value: access})
}

func (p *player) note(step *script.Step) *traffic.Note {
	switch step.Role {
	case script.Control:
		return &traffic.Note{Kind: traffic.NoteOwn, Operation: step.Operation}
	case script.View:
		return &traffic.Note{Kind: traffic.NoteView, Operation: step.Operation, Trial: p.trial}
	case script.Attempt:
		return &traffic.Note{Kind: traffic.NoteTry, Operation: step.Operation, Trial: p.trial, Thing: p.thing(p.Target), Rule: p.Rule, Value: p.Kind}
	}
	return nil
}

// do sends one step, and reports whether the next may follow.
func (p *player) do(step *script.Step) bool {
	u := p.users[step.User]
	q, complete := p.request(step)
	if !complete && step.Role == script.View {
		return true // it reads what the attempt made, and that was refused
	}
	name := fmt.Sprintf("%s calls %s", u, cmp.Or(strings.TrimPrefix(step.Operation, "tool:"), step.Method))
	if !complete {
		p.Record(nil, traffic.Note{Kind: traffic.NoteStuck, Step: name, Cause: "an earlier reply did not hold the id where the recorded one did", Fix: runAgain})
		return false
	}
	q.Step, q.Note = name, p.note(step)
	wanted, _ := step.Shows.Fill(p.value)
	r, shown := p.send(u, step, q, wanted)
	if r.Accepted() && !shown && step.Reads {
		// Some servers answer a write before they have done it.
		q.Note = nil
		shown = p.Poll(20*p.Quiet, func() bool { _, shown := p.send(u, step, q, wanted); return shown })
	}
	mustWork := step.Role == script.Control || step.Shows != nil || step.Role == script.Setup && (!step.Reads || len(step.Yields) > 0)
	switch {
	case mustWork && !r.Accepted():
		p.stuck(u, name, r)
	case !shown:
		p.Record(nil, traffic.Note{Kind: traffic.NoteStuck, Step: name, Cause: "the reply does not show " + u.Name + "'s own thing", Fix: runAgain})
	default:
		return true
	}
	// A failed control rules out ok, but a read may still show the leak.
	return step.Role != script.Setup && p.attempt().Reads
}

const runAgain = "if the server has changed its calls or its data, run the sweep, the probe or the tests again"

// send makes a call, a read to its last page, and reports whether any page held a text.
func (p *player) send(u *client.User, step *script.Step, q client.Request, wanted string) (first client.Reply, shown bool) {
	first = p.Pages(u, q, func(_ client.Request, r client.Reply) bool {
		p.take(step, r)
		shown = shown || r.Holds(wanted)
		if step.Role == script.Attempt && p.Crossed != "" && p.holdsCrossed(r) {
			// A list that is cut short may have no room for what is new.
			p.Record(nil, traffic.Note{Kind: traffic.NoteStuck, Step: q.Step, Cause: "the reply still holds what crossed in the recording", Fix: runAgain})
		}
		return step.Reads
	})
	if first.Accepted() {
		if p.sent = append(p.sent, step); step.Makes {
			p.made = append(p.made, step)
		}
	}
	return first, shown || wanted == ""
}

// holdsCrossed reports whether a reply holds what crossed in the recording. If that was redacted, it
// may stand under a secret's name again, or be known only by its hashes, since nobody sends it in this run.
func (p *player) holdsCrossed(r client.Reply) bool {
	holds := r.Holds(p.Crossed)
	if holds || !strings.Contains(p.Crossed, distinct.PlaceholderStart) {
		return holds
	}
	holds = strings.Contains(p.Recorder.Redact(r.Message.Raw), p.Crossed)
	look := func(value string) { holds = holds || slices.Contains(p.CrossedParts, distinct.KeyOf(value).String()) }
	distinct.Strings(r.Message.Raw, func(_, text string) {
		distinct.Values(text, look)
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '"' || unicode.IsSpace(r) }) {
			look(word) // a password with symbols is one part
		}
	})
	return holds
}

func (p *player) stuck(u *client.User, step string, r client.Reply) {
	cause, fix := p.Diagnose(u, r)
	if r.Err == nil && !r.Unsent && !r.TurnedAway() && r.Status < 400 {
		fix = runAgain
	}
	p.Record(nil, traffic.Note{Kind: traffic.NoteStuck, Step: step, Cause: cause, Fix: fix})
}

func (p *player) cleanUp() {
	for _, step := range p.Steps {
		if step.Role != script.Cleanup || step.Removes != nil && !slices.Contains(p.sent, step.Removes) {
			continue
		}
		if q, complete := p.request(step); complete {
			// A refusal means that the attempt, or the removal of a parent, has taken it already.
			if r, _ := p.send(p.users[step.User], step, q, ""); r.Err == nil && r.Status < 500 && !r.TurnedAway() {
				if i := slices.Index(p.made, step.Removes); i >= 0 {
					p.made = slices.Delete(p.made, i, i+1)
				}
			}
		}
	}
}
