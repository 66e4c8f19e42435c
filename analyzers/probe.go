package analyzers

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// probe holds a probe's notes up against the traffic. Controls only ever add
// doubts: they neither make a finding nor take one away.
type probe struct {
	audit *Audit
	// class is the one being probed, and pair the users who have a control in it.
	class    string
	pair     []*user
	finished map[string]bool
	// next holds the notes that wait for their request.
	next []*traffic.Event
	// open holds the noted calls that have not succeeded or been refused yet.
	open     []*call
	expected []*traffic.Event
	// attempt is the last attempt, and control the last control for each place.
	attempt  *call
	controls map[string]*call
	skipped  []Doubt
}

func newProbe(a *Audit) probe {
	return probe{audit: a, finished: map[string]bool{}, controls: map[string]*call{}}
}

func (p *probe) note(e *traffic.Event) {
	a, note := p.audit, e.Note
	switch note.Kind {
	case traffic.NoteBegin:
		p.conclude(a.ledger)
		p.class, p.pair, p.next, p.open, p.expected, p.attempt = note.Class, nil, nil, nil, nil, nil
		clear(p.controls)
	case traffic.NoteFinish:
		p.finished[note.Class] = true
		p.conclude(a.ledger)
		p.class, p.next, p.open, p.expected = "", nil, nil, nil
	case traffic.NoteSkip:
		if len(p.skipped) < maxDoubts {
			p.skipped = append(p.skipped, Doubt{Cause: note.Cause, Fix: note.Fix, Affects: []string{cmp.Or(note.Rule, note.Class)}})
		}
	case traffic.NoteStuck:
		p.fail(a.ledger, note, note.Cause, note.Fix)
	case traffic.NoteMarker:
		if u := a.users.of(e.Caller); u.known() {
			a.values.own(note.Value, plantedBy(u, e), planted|marker)
		}
	case traffic.NoteRecord:
		p.record(e)
	case traffic.NoteControl, traffic.NoteAttempt, traffic.NoteReadBack:
		if len(p.next) < keepRecent {
			p.next = append(p.next, e)
		}
	case traffic.NoteExpect:
		p.expected = append(p.expected, e)
	case traffic.NoteLeg, traffic.NoteRound, traffic.NoteFault, traffic.NoteQuiet:
		a.causes.note(e)
	}
}

func (p *probe) record(e *traffic.Event) {
	u := p.audit.users.of(e.Caller)
	if !u.known() {
		return
	}
	if uri := e.Note.URI; uri != "" {
		_, own := p.audit.resources.use(uri, u)
		own.created = e.Seq
	}
	// An id that is just the user's name says nothing about a record.
	if !u.goesBy(e.Note.Value) {
		distinct.Tokens(e.Note.Value, func(id string) {
			if !u.namedIn(id) {
				p.audit.values.own(id, plantedBy(u, e), planted|address)
			}
		})
	}
}

func (p *probe) asked(c *call) {
	i := slices.IndexFunc(p.next, func(e *traffic.Event) bool {
		return e.Note.Method == c.method && fingerprintOf(e.Caller) == fingerprintOf(c.event.Caller)
	})
	if i < 0 {
		return
	}
	c.note = p.next[i].Note
	p.open = slices.DeleteFunc(p.open, func(lost *call) bool {
		return lost.outcome == refused && lost.user == c.user && lost.note.Step == c.note.Step
	})
	p.next, p.open = slices.Delete(p.next, i, i+1), append(p.open, c)
	switch c.note.Kind {
	case traffic.NoteAttempt:
		p.attempt = c
	case traffic.NoteControl:
		p.controls[c.origin.place()] = c
		if c.user.known() && !slices.Contains(p.pair, c.user) {
			p.pair = append(p.pair, c.user)
		}
	}
}

func (p *probe) heard(m *message) {
	if m.method != "notifications/resources/updated" {
		return
	}
	// One update bears out one expectation, the oldest that it can.
	for name := range lineage(m.uri) {
		if i := slices.IndexFunc(p.expected, func(e *traffic.Event) bool {
			return e.Note.URI == name && p.audit.users.of(e.Caller) == m.to
		}); i >= 0 {
			p.expected = slices.Delete(p.expected, i, i+1)
			return
		}
	}
}

func (p *probe) ended(c *call) {
	// A server may drop a session at any time. The probe then repeats the step.
	if c.note == nil || c.outcome == unanswered || c.note.Kind != traffic.NoteAttempt && c.event.Session != "" && c.exchange.status == http.StatusNotFound {
		return
	}
	p.open = slices.DeleteFunc(p.open, func(open *call) bool { return open == c })
	l := p.audit.ledger
	switch note := c.note; {
	case note.Kind == traffic.NoteControl && c.outcome != accepted:
		p.fail(l, note, c.fate(), "make this call work for both identities; crosstalk doctor shows what each is missing")
	case note.Kind == traffic.NoteControl && !c.brings(note.Value):
		p.fail(l, note, "the reply does not hold what the caller had planted", "check under probes that the call returns the caller's own content")
	case c.outcome == failed:
		p.fail(l, note, c.fate()+", which is neither a refusal nor a success", "have the server refuse such a request with HTTP 4xx, a JSON-RPC error or isError")
	case note.Kind == traffic.NoteAttempt && note.Rule != "":
		l.tried(note.Rule)
	}
}

// brings reports whether a call's reply holds some text. Every reply holds "".
func (c *call) brings(text string) bool {
	return text == "" || c.reply != nil && holds(c.reply.raw, text)
}

// fail records that a step proved nothing. The first failure of a class is its
// root cause and hides the later ones, but a later note may know a better fix.
func (p *probe) fail(l *ledger, note *traffic.Note, cause, fix string) {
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
	d := doubt{cause: cause, fix: fix, firm: true, probed: true, step: note.Step}
	if note.Step != "" {
		d.cause = fmt.Sprintf("step %q: %s", note.Step, cause)
	}
	if affects != "" {
		d.affects = []string{affects}
	}
	l.doubt(d)
}

// conclude turns all that is still awaited into doubts.
func (p *probe) conclude(l *ledger) {
	if p.class == "" {
		return
	}
	for _, c := range p.open {
		p.fail(l, c.note, c.fate(), "look for a hang in the server's log, or allow more time")
	}
	for _, e := range p.next {
		if e.Note.Method != "" || e.Note.Kind != traffic.NoteReadBack {
			p.fail(l, e.Note, "the request never reached the proxy", "run the probe again")
		}
	}
	for _, e := range p.expected {
		p.fail(l, e.Note, p.audit.users.of(e.Caller).String()+" never heard of the change to their own resource",
			"have the server send notifications/resources/updated, and check uri and update under probes")
	}
	whole := &traffic.Note{Class: p.class}
	if !p.finished[p.class] {
		p.fail(l, whole, "the probe stopped before its end", "run it again and let it finish")
	}
	if len(p.pair) >= 2 && p.pair[0].mayReceive(p.pair[1]) && p.pair[1].mayReceive(p.pair[0]) && p.class != "delegation" {
		p.fail(l, whole, fmt.Sprintf("%s and %s may share everything, so nothing between them can be a leak", p.pair[0], p.pair[1]),
			"list first two identities that are neither trusted nor in one group")
	}
}

func (p *probe) settle(l *ledger) { p.conclude(l) }
