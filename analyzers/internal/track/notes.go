package track

import (
	"slices"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Notes takes in what a probe says that it did, and ties each note to its request.
type Notes struct {
	known *State
	// Class is the one being probed.
	Class    string
	Finished map[string]bool
	// Next holds the notes that wait for their request.
	Next []*traffic.Event
	// Attempt is the last attempt, and controls the last control for each place.
	Attempt  *Call
	Controls map[string]*Call
}

func newNotes(a *State) Notes {
	return Notes{known: a, Finished: map[string]bool{}, Controls: map[string]*Call{}}
}

func (p *Notes) note(e *traffic.Event) {
	a, note := p.known, e.Note
	switch note.Kind {
	case traffic.NoteBegin:
		p.Class, p.Next, p.Attempt = note.Class, nil, nil
		clear(p.Controls)
	case traffic.NoteFinish:
		p.Finished[note.Class], p.Class, p.Next = true, "", nil
	case traffic.NoteMarker:
		if u := a.Users.Of(e.Caller); u.Known() {
			a.Values.own(note.Value, plantedBy(u, e), FlagPlanted|FlagMarker)
		}
	case traffic.NoteRecord:
		p.record(e)
	case traffic.NoteControl, traffic.NoteAttempt, traffic.NoteReadBack:
		if len(p.Next) < KeepRecent {
			p.Next = append(p.Next, e)
		}
	case traffic.NoteLeg, traffic.NoteRound, traffic.NoteFault, traffic.NoteQuiet:
		a.Causes.note(e)
	}
}

func (p *Notes) record(e *traffic.Event) {
	u := p.known.Users.Of(e.Caller)
	if !u.Known() {
		return
	}
	if uri := e.Note.URI; uri != "" {
		_, own := p.known.Resources.use(uri, u)
		own.Created = e.Seq
	}
	// An id that is just the user's name says nothing about a record.
	if !u.GoesBy(e.Note.Value) {
		distinct.Tokens(e.Note.Value, func(id string) {
			if !u.NamedIn(id) {
				p.known.Values.own(id, plantedBy(u, e), FlagPlanted|FlagAddress)
			}
		})
	}
}

func (p *Notes) asked(c *Call) {
	i := slices.IndexFunc(p.Next, func(e *traffic.Event) bool {
		return e.Note.Method == c.Method && FingerprintOf(e.Caller) == FingerprintOf(c.Event.Caller)
	})
	if i < 0 {
		return
	}
	c.Note = p.Next[i].Note
	p.Next = slices.Delete(p.Next, i, i+1)
	switch c.Note.Kind {
	case traffic.NoteAttempt:
		p.Attempt = c
	case traffic.NoteControl:
		p.Controls[c.Origin.Place()] = c
	}
}

// Brings reports whether a call's reply holds some text. Every reply holds "".
func (c *Call) Brings(text string) bool {
	return text == "" || c.Reply != nil && outcome.Holds(c.Reply.Raw, text)
}
