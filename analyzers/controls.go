package analyzers

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// controls holds a probe's notes up against the traffic. Controls only ever add
// doubts: they neither make a finding nor take one away.
type controls struct {
	known *state
	// class is the one being probed, and pair the users who have a control in it.
	class string
	pair  []*user
	// open holds the noted calls that have not succeeded or been refused yet.
	open     []*call
	expected []*traffic.Event
	skipped  []Doubt
}

func (p *controls) note(l *ledger, e *traffic.Event) {
	switch note := e.Note; note.Kind {
	case traffic.NoteBegin:
		p.conclude(l, false)
		p.class, p.pair, p.open, p.expected = note.Class, nil, nil, nil
	case traffic.NoteFinish:
		p.conclude(l, true)
		p.class, p.open, p.expected = "", nil, nil
	case traffic.NoteSkip:
		if len(p.skipped) < maxDoubts {
			p.skipped = append(p.skipped, Doubt{Cause: note.Cause, Fix: note.Fix, Affects: []string{cmp.Or(note.Rule, note.Class)}})
		}
	case traffic.NoteStuck:
		p.fail(l, note, note.Cause, note.Fix)
	case traffic.NoteExpect:
		p.expected = append(p.expected, e)
	}
}

func (p *controls) asked(c *call) {
	if c.note == nil {
		return
	}
	p.open = append(slices.DeleteFunc(p.open, func(lost *call) bool {
		return lost.outcome == refused && lost.user == c.user && lost.note.Step == c.note.Step
	}), c)
	if c.note.Kind == traffic.NoteControl && c.user.known() && !slices.Contains(p.pair, c.user) {
		p.pair = append(p.pair, c.user)
	}
}

func (p *controls) heard(m *message) {
	if m.method != "notifications/resources/updated" {
		return
	}
	// One update bears out one expectation, the oldest that it can.
	for name := range lineage(m.uri) {
		if i := slices.IndexFunc(p.expected, func(e *traffic.Event) bool {
			return e.Note.URI == name && p.known.users.of(e.Caller) == m.to
		}); i >= 0 {
			p.expected = slices.Delete(p.expected, i, i+1)
			return
		}
	}
}

func (p *controls) ended(l *ledger, c *call) {
	// A server may drop a session at any time. The probe then repeats the step.
	if c.note == nil || c.outcome == unanswered || c.note.Kind != traffic.NoteAttempt && c.event.Session != "" && c.exchange.status == http.StatusNotFound {
		return
	}
	p.open = slices.DeleteFunc(p.open, func(open *call) bool { return open == c })
	switch note := c.note; {
	case note.Kind == traffic.NoteControl && c.outcome != accepted:
		p.fail(l, note, c.fate(), "make this call work for both identities; crosstalk doctor shows what each is missing")
	case note.Kind == traffic.NoteControl && !c.brings(note.Value):
		p.fail(l, note, "the reply does not hold what the caller had planted", "check under probes that the call returns the caller's own content")
	case c.outcome == failed:
		p.fail(l, note, c.fate()+", which is neither a refusal nor a success", "have the server refuse such a request with HTTP 4xx, a JSON-RPC error or isError")
	case note.Kind == traffic.NoteAttempt && note.Rule != "":
		l.tally(note.Rule).tried = true
	}
}

// fail records that a step proved nothing. The first failure of a class is its
// root cause and hides the later ones, but a later note may know a better fix.
func (p *controls) fail(l *ledger, note *traffic.Note, cause, fix string) {
	affects := cmp.Or(note.Class, p.class)
	if note.Rule != "" && note.Kind != traffic.NoteControl {
		affects = note.Rule
	}
	for i := range l.doubts {
		if d := &l.doubts[i]; d.probed && (slices.Contains(d.affects, affects) || slices.Contains(d.affects, rules.Rule{ID: affects}.Class())) {
			if d.step == note.Step && note.Kind == traffic.NoteStuck {
				d.fix = cmp.Or(fix, d.fix)
			}
			return
		}
	}
	d := listedDoubt{doubt: doubt{cause: cause, fix: fix, firm: true}, probed: true, step: note.Step}
	if note.Step != "" {
		d.cause = fmt.Sprintf("step %q: %s", note.Step, cause)
	}
	if affects != "" {
		d.affects = []string{affects}
	}
	l.list(d)
}

// conclude turns all that is still awaited into doubts.
func (p *controls) conclude(l *ledger, finished bool) {
	if p.class == "" {
		return
	}
	for _, c := range p.open {
		p.fail(l, c.note, c.fate(), "look for a hang in the server's log, or allow more time")
	}
	for _, e := range p.known.notes.next {
		if e.Note.Method != "" || e.Note.Kind != traffic.NoteReadBack {
			p.fail(l, e.Note, "the request never reached the proxy", "run the probe again")
		}
	}
	for _, e := range p.expected {
		p.fail(l, e.Note, p.known.users.of(e.Caller).String()+" never heard of the change to their own resource",
			"have the server send notifications/resources/updated, and check uri and update under probes")
	}
	whole := &traffic.Note{Class: p.class}
	if !finished {
		p.fail(l, whole, "the probe stopped before its end", "run it again and let it finish")
	}
	if len(p.pair) >= 2 && p.pair[0].mayReceive(p.pair[1]) && p.pair[1].mayReceive(p.pair[0]) && p.class != "delegation" {
		p.fail(l, whole, fmt.Sprintf("%s and %s may share everything, so nothing between them can be a leak", p.pair[0], p.pair[1]),
			"list first two identities that are neither trusted nor in one group")
	}
}
