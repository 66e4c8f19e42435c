package track

import (
	"slices"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Notes takes in what a probe says that it did, and ties each note to its request.
type Notes struct {
	known *State
	// Driven says that a probe has begun, and Finished which have run to their end.
	Driven   bool
	Finished map[string]bool
	// Next holds the notes that wait for their request.
	Next []*traffic.Event
	// Attempt is the last attempt.
	Attempt *Call
	// guess is the NoteGuess that waits for its request.
	guess *traffic.Event
}

func newNotes(a *State) Notes {
	return Notes{known: a, Finished: map[string]bool{}}
}

func (p *Notes) note(e *traffic.Event) {
	a, note := p.known, e.Note
	switch note.Kind {
	case traffic.NoteBegin:
		p.Driven, p.Next, p.Attempt = true, nil, nil
		clear(a.Things.byNumber)
	case traffic.NoteFinish:
		p.Finished[note.Class], p.Next = true, nil
	case traffic.NoteMarker:
		if u := a.Users.Of(e.Caller); u.Known() {
			a.Values.own(a.Hidden.keyOf(note.Value), note.Value, plantedBy(u, e), FlagPlanted|FlagMarker)
			a.Values.addStart(note.Value, minMarkerStart)
		}
	case traffic.NoteGuess:
		p.guess = e
	case traffic.NoteRecord:
		p.record(e)
	case traffic.NoteThing, traffic.NoteHad, traffic.NoteAccess, traffic.NoteDone, traffic.NoteLookAlike:
		a.Things.note(e)
	case traffic.NoteControl, traffic.NoteAttempt, traffic.NoteReadBack, traffic.NoteOwn, traffic.NoteTry, traffic.NoteView:
		if len(p.Next) < KeepRecent {
			p.Next = append(p.Next, e)
		} else {
			a.gap("more of a probe's requests were missing than can be kept", "run the probe again")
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
		p.known.Hidden.eachID(e.Note.Value, func(key distinct.Key, id string) {
			if !u.NamedIn(id) {
				p.known.Values.own(key, id, plantedBy(u, e), FlagPlanted|FlagAddress)
			}
		})
	}
}

func (p *Notes) asked(c *Call) {
	if p.guess != nil && c.Fetches() && FingerprintOf(p.guess.Caller) == FingerprintOf(c.Event.Caller) {
		c.Guess, p.guess = p.guess.Note, nil
	}
	i := slices.IndexFunc(p.Next, func(e *traffic.Event) bool {
		return e.Note.Method == c.Method && FingerprintOf(e.Caller) == FingerprintOf(c.Event.Caller)
	})
	if i < 0 {
		return
	}
	c.Note = p.Next[i].Note
	p.Next = slices.Delete(p.Next, i, i+1)
	if c.Note.Kind == traffic.NoteAttempt {
		p.Attempt = c
	}
}
