package analyzers

import (
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// moment is how long after a request its effects may still trickle in.
const moment = 5 * time.Second

// clue is how the cause of an upstream call is known. It is never the
// credential, which is what is under test.
type clue uint8

const (
	noClue clue = iota
	byTiming
	byLeg
	byTrace
	byValue
)

// upstreamCall is a call that reached an upstream, and who caused it.
type upstreamCall struct {
	event *traffic.Event
	// shape is the same for calls of one kind, whatever ids they hold.
	shape uint64
	// routine marks a handshake, a list or a token request: the server's own business.
	routine bool

	clue clue
	// from is the call that caused it, which stands at seq; nil without a clue.
	from *origin
	seq  uint64
	// idle says that no request was open, overlap that several callers had one,
	// and crowded that another caller had one a moment ago.
	idle, overlap, crowded bool
	// tailored says that a probe chose the caller's scope, so it is no yardstick.
	tailored bool
}

func (u *upstreamCall) by() *user {
	if u.from == nil {
		return nil
	}
	return u.from.user
}

// guessed reports whether only timing ties the call to its caller, with another
// caller's request a moment before.
func (u *upstreamCall) guessed() bool { return u.clue == byTiming && u.crowded }

// incidental reports whether only timing ties the call to anyone, and only to a
// handshake or a list: gateways discover their upstreams then.
func (u *upstreamCall) incidental() bool {
	return u.clue != noClue && u.clue < byTrace && routineMethod(u.from.method)
}

// phase is a leg or a round of the delegation probe.
type phase struct {
	// user is a leg's only caller; a round has none.
	user *user
	// last is the leg's last request, and served the callers whose requests succeeded.
	last   *call
	served []*user
	shapes []uint64
	// rule is the one that a leg is for, if it is for one.
	rule string
}

// causes works out who caused each upstream call.
type causes struct {
	known *state
	// busy counts each caller's open requests.
	busy   map[*user]int
	traces *memo[string, value]
	// endpoints holds the upstream paths that speak MCP.
	endpoints *memo[uint64, bool]
	// lately holds the last two callers to have finished a request.
	lately [2]*user
	// actor is the caller of the last tool call.
	actor *user

	phase  *phase
	legs   map[*user]*phase
	rounds []Round
}

func newCauses(a *state) causes {
	return causes{known: a, busy: map[*user]int{}, traces: recent[string, value](), endpoints: recent[uint64, bool](), legs: map[*user]*phase{}}
}

func (cs *causes) forget() {
	for u := range cs.busy {
		if u != nil {
			u.open = nil
		}
	}
	clear(cs.busy)
}

// traceOf returns the trace id of a request, from its header or its _meta.
func traceOf(e *traffic.Event, body *envelope) string {
	if e.Trace == "" && strings.Contains(body.meta, "traceparent") {
		if parts := strings.Split(member(body.meta, "traceparent").Str, "-"); len(parts) >= 4 {
			return clone(parts[1])
		}
	}
	return e.Trace
}

func (cs *causes) asked(c *call) {
	if !c.awaitsReply() || c.listens() {
		return
	}
	c.busy = true
	cs.busy[c.user]++
	if u := c.user; u != nil {
		u.open = append(u.open, c)
		if c.method == "tools/call" {
			u.lastCall, cs.actor = c.event.Seq, u
		}
	}
	if trace := traceOf(c.event, &c.envelope); trace != "" {
		first, seen := cs.traces.get(trace)
		if seen && first.from.user != c.user {
			first.flags = common
		}
		cs.traces.put(trace, value{c.origin, c.event.Seq, first.flags})
	}
	if p := cs.phase; p != nil && p.user == c.user {
		p.last = c
	} else if p != nil && p.user == nil && len(cs.busy) > 1 {
		cs.rounds[len(cs.rounds)-1].Overlapped = true
	}
}

func (cs *causes) ended(c *call) {
	if !c.busy {
		return
	}
	c.busy = false
	if cs.busy[c.user]--; cs.busy[c.user] <= 0 {
		delete(cs.busy, c.user)
	}
	u := c.user
	if u == nil {
		return
	}
	if i := slices.Index(u.open, c); i >= 0 {
		u.open = slices.Delete(u.open, i, i+1)
	}
	if u.lastEnd = cs.known.now.Time; cs.lately[0] != u {
		cs.lately = [2]*user{u, cs.lately[0]}
	}
	if p := cs.phase; p != nil && c.outcome == accepted && c.fetches() && !slices.Contains(p.served, u) {
		p.served = append(p.served, u)
	}
}

func (cs *causes) note(e *traffic.Event) {
	if p := cs.phase; p != nil && len(p.served) > 0 && p.user != nil {
		cs.legs[p.user] = p
	}
	cs.phase = nil
	switch u := cs.known.users.of(e.Caller); {
	case e.Note.Kind == traffic.NoteRound && len(cs.rounds) < keepRecent:
		cs.phase, cs.rounds = &phase{}, append(cs.rounds, Round{Step: e.Note.Step})
	case e.Note.Kind != traffic.NoteRound && e.Note.Kind != traffic.NoteQuiet && u.known():
		cs.phase = &phase{user: u, rule: e.Note.Rule}
	}
}

// recently reports whether a user had a request open at a time or a moment before.
func (u *user) recently(at time.Time) bool {
	return u != nil && (len(u.open) > 0 || !u.lastEnd.IsZero() && at.Sub(u.lastEnd) < moment)
}

// acting reports whether a user's tool call is open, or was the last and has just ended.
func (cs *causes) acting(u *user, at time.Time) bool {
	return slices.ContainsFunc(u.open, func(c *call) bool { return c.method == "tools/call" }) || cs.actor == u && u.recently(at)
}

// explains reports whether a user's own tool call may be why a resource changed.
func (cs *causes) explains(u *user, own *use, at time.Time) bool {
	return cs.acting(u, at) || u.lastCall > max(own.heard, own.subscribed) && u.recently(at)
}
