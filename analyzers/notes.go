package analyzers

import (
	"slices"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// notes takes in what a probe says that it did, and ties each note to its request.
type notes struct {
	known *state
	// class is the one being probed.
	class    string
	finished map[string]bool
	// next holds the notes that wait for their request.
	next []*traffic.Event
	// attempt is the last attempt, and controls the last control for each place.
	attempt  *call
	controls map[string]*call
}

func newNotes(a *state) notes {
	return notes{known: a, finished: map[string]bool{}, controls: map[string]*call{}}
}

func (p *notes) note(e *traffic.Event) {
	a, note := p.known, e.Note
	switch note.Kind {
	case traffic.NoteBegin:
		p.class, p.next, p.attempt = note.Class, nil, nil
		clear(p.controls)
	case traffic.NoteFinish:
		p.finished[note.Class], p.class, p.next = true, "", nil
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
	case traffic.NoteLeg, traffic.NoteRound, traffic.NoteFault, traffic.NoteQuiet:
		a.causes.note(e)
	}
}

func (p *notes) record(e *traffic.Event) {
	u := p.known.users.of(e.Caller)
	if !u.known() {
		return
	}
	if uri := e.Note.URI; uri != "" {
		_, own := p.known.resources.use(uri, u)
		own.created = e.Seq
	}
	// An id that is just the user's name says nothing about a record.
	if !u.goesBy(e.Note.Value) {
		distinct.Tokens(e.Note.Value, func(id string) {
			if !u.namedIn(id) {
				p.known.values.own(id, plantedBy(u, e), planted|address)
			}
		})
	}
}

func (p *notes) asked(c *call) {
	i := slices.IndexFunc(p.next, func(e *traffic.Event) bool {
		return e.Note.Method == c.method && fingerprintOf(e.Caller) == fingerprintOf(c.event.Caller)
	})
	if i < 0 {
		return
	}
	c.note = p.next[i].Note
	p.next = slices.Delete(p.next, i, i+1)
	switch c.note.Kind {
	case traffic.NoteAttempt:
		p.attempt = c
	case traffic.NoteControl:
		p.controls[c.origin.place()] = c
	}
}

// brings reports whether a call's reply holds some text. Every reply holds "".
func (c *call) brings(text string) bool {
	return text == "" || c.reply != nil && holds(c.reply.raw, text)
}
