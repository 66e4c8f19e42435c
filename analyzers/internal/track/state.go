// Package track turns events into calls and messages, and keeps what is known:
// who the users are, whose each value, record and URI is and why, what each
// operation does, and who caused each upstream call. It judges nothing.
package track

import (
	"fmt"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// State is all that is known of a run so far.
type State struct {
	Policy     Policy
	Users      Users
	Wire       Wire
	Values     Values
	Hidden     Hidden
	Resources  Resources
	Records    Records
	Things     Things
	answers    answers
	operations map[string]*Operation
	longPlaces longPlaces
	EventIDs   EventIDs
	Causes     Causes
	Replies    Replies
	Notes      Notes
	Coverage   Coverage
	// now is the event being read.
	now *traffic.Event
	// Merged says that the events come from several recordings.
	Merged bool

	listener Listener
}

// Listener is told what each event means, once the state has taken it in.
type Listener interface {
	// Event comes first for every event. The exchange is the open one that a
	// response, message or close belongs to, or nil.
	Event(*traffic.Event, *Exchange)
	// Asked is told what a client sent, before anything is known of its fate.
	Asked(*Call)
	// Heard is told what the server sent to a client.
	Heard(*Message)
	// Ended is told a call's outcome, after its reply. A call that lapsed and was
	// answered after all ends twice.
	Ended(*Call)
	// Reached is told of a call that reached an upstream.
	Reached(*UpstreamCall)
	// Doubt is told what could not be read or kept.
	Doubt(Doubt)
}

// Doubt is something that could not be seen or settled.
type Doubt struct {
	Cause, Fix string
	// Affects lists classes and rules; none means all.
	Affects []string
	// Firm makes the rules inconclusive even if they were never exercised.
	Firm bool
	// Root says that the doubt explains a lack of identities.
	Root bool
}

// New returns a state that has seen nothing yet.
func New(to Listener) *State {
	a := &State{listener: to, now: &traffic.Event{}, operations: map[string]*Operation{}, longPlaces: longPlaces{kept: map[string]string{}}}
	a.Users, a.Wire, a.Values, a.Resources = newUsers(a), newWire(a), newValues(a), newResources(a)
	a.answers, a.EventIDs, a.Causes, a.Notes = newAnswers(a), newEventIDs(a), newCauses(a), newNotes(a)
	a.Records, a.Things, a.Coverage = newRecords(a), newThings(a), Coverage{callers: map[string]map[*User]bool{}, unnamed: map[string]bool{}}
	a.Replies, a.Hidden = newReplies(a), newHidden(a)
	return a
}

// Adopt makes a policy the one in force.
func (a *State) Adopt(p rules.Policy) {
	a.Policy = compilePolicy(p)
	a.Users.declare()
}

// Observe takes in the next event.
func (a *State) Observe(e *traffic.Event) {
	if e.Kind == traffic.KindRequest {
		e = a.Users.withinLimits(e)
	}
	a.now, a.Merged = e, a.Merged || e.Source > 1
	a.Hidden.event(e)
	var x *Exchange
	switch e.Kind {
	case traffic.KindRequest:
		a.Users.presentFurther(e, a.Users.Of(e.Caller))
	case traffic.KindResponse, traffic.KindMessage, traffic.KindClose:
		x = a.Wire.exchanges[e.Exchange]
	}
	a.listener.Event(e, x)
	switch e.Kind {
	case traffic.KindRequest:
		a.Wire.request(e)
	case traffic.KindResponse, traffic.KindMessage, traffic.KindClose:
		a.Wire.response(e)
	case traffic.KindOther:
		a.Wire.Others++
	case traffic.KindUpstream:
		u := a.Causes.attribute(e)
		a.Replies.called(u)
		a.listener.Reached(u)
	case traffic.KindUpstreamReply:
		a.Replies.replied(e)
	case traffic.KindGrant:
		if e.Issued != nil {
			a.Causes.Grants.PutSized(e.Issued.Fingerprint, e, e.Size())
		}
	case traffic.KindNote:
		a.Notes.note(e)
	case traffic.KindGap:
		a.gap(e.Gap.Cause, e.Gap.Fix, e.Gap.Classes...)
	case traffic.KindStart, traffic.KindEnd:
	default:
		a.gap(fmt.Sprintf("an event of the unknown kind %.40q was skipped", e.Kind), "audit the capture with the version of Crosstalk that wrote it")
	}
}

func (a *State) gap(cause, fix string, affects ...string) {
	a.listener.Doubt(Doubt{Cause: cause, Fix: fix, Affects: affects})
}
