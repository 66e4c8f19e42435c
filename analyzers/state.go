package analyzers

import (
	"fmt"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// state is all that is known of a run so far.
type state struct {
	policy    policy
	users     users
	wire      wire
	values    values
	resources resources
	answers   answers
	eventIDs  eventIDs
	causes    causes
	notes     notes
	coverage  coverage
	// now is the event being read.
	now *traffic.Event
	// merged says that the events come from several recordings.
	merged bool

	listener listener
}

// listener is told what each event means, once the state has taken it in.
type listener interface {
	// event comes first for every event. The exchange is the open one that a
	// response, message or close belongs to, or nil.
	event(*traffic.Event, *exchange)
	// asked is told what a client sent, before anything is known of its fate.
	asked(*call)
	// heard is told what the server sent to a client.
	heard(*message)
	// ended is told a call's outcome, after its reply. A call that lapsed and was
	// answered after all ends twice.
	ended(*call)
	// reached is told of a call that reached an upstream.
	reached(*upstreamCall)
	// doubt is told what could not be read or kept.
	doubt(doubt)
}

// doubt is something that could not be seen or settled.
type doubt struct {
	cause, fix string
	// affects lists classes and rules; none means all.
	affects []string
	// firm makes the rules inconclusive even if they were never exercised.
	firm bool
	// root says that the doubt explains a lack of identities.
	root bool
}

// newState returns a state that has seen nothing yet.
func newState(to listener) *state {
	a := &state{listener: to, now: &traffic.Event{}}
	a.users, a.wire, a.values, a.resources = newUsers(a), newWire(a), newValues(a), newResources(a)
	a.answers, a.eventIDs, a.causes, a.notes = newAnswers(a), newEventIDs(a), newCauses(a), newNotes(a)
	return a
}

// adopt makes a policy the one in force.
func (a *state) adopt(p rules.Policy) {
	a.policy = compilePolicy(p)
	a.users.declare()
}

// observe takes in the next event.
func (a *state) observe(e *traffic.Event) {
	a.now, a.merged = e, a.merged || e.Source > 1
	var x *exchange
	switch e.Kind {
	case traffic.KindRequest:
		a.users.of(e.Caller)
	case traffic.KindResponse, traffic.KindMessage, traffic.KindClose:
		x = a.wire.exchanges[e.Exchange]
	}
	a.listener.event(e, x)
	switch e.Kind {
	case traffic.KindRequest:
		a.wire.request(e)
	case traffic.KindResponse, traffic.KindMessage, traffic.KindClose:
		a.wire.response(e)
	case traffic.KindOther:
		a.wire.others++
	case traffic.KindUpstream:
		a.listener.reached(a.causes.attribute(e))
	case traffic.KindNote:
		a.notes.note(e)
	case traffic.KindGap:
		a.gap(e.Gap.Cause, e.Gap.Fix, e.Gap.Classes...)
	case traffic.KindStart, traffic.KindGrant, traffic.KindEnd:
	default:
		a.gap(fmt.Sprintf("an event of the unknown kind %.40q was skipped", e.Kind), "audit the capture with the version of Crosstalk that wrote it")
	}
}

func (a *state) gap(cause, fix string, affects ...string) {
	a.listener.doubt(doubt{cause: cause, fix: fix, affects: affects})
}
