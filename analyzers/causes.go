package analyzers

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/internal/distinct"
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
}

func (u *upstreamCall) by() *user {
	if u.from == nil {
		return nil
	}
	return u.from.user
}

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
}

// causes works out who caused each upstream call.
type causes struct {
	audit *Audit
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

func newCauses(a *Audit) causes {
	return causes{audit: a, busy: map[*user]int{}, traces: recent[string, value](), endpoints: recent[uint64, bool](), legs: map[*user]*phase{}}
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
	if u.lastEnd = cs.audit.now.Time; cs.lately[0] != u {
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
	switch u := cs.audit.users.of(e.Caller); {
	case e.Note.Kind == traffic.NoteRound && len(cs.rounds) < keepRecent:
		cs.phase, cs.rounds = &phase{}, append(cs.rounds, Round{Step: e.Note.Step})
	case e.Note.Kind != traffic.NoteRound && e.Note.Kind != traffic.NoteQuiet && u.known():
		cs.phase = &phase{user: u}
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

func (cs *causes) attribute(e *traffic.Event) *upstreamCall {
	var body envelope
	envelopes(e.Body, func(first envelope) {
		if body.raw == "" || routineMethod(body.method) {
			body = first
		}
	})
	u := &upstreamCall{event: e, idle: len(cs.busy) == 0, overlap: len(cs.busy) > 1}
	u.shape = hashText(e.Upstream, e.Method, cs.route(e.Path), body.method, body.name)
	endpoint := hashText(e.Upstream, e.Path)
	if body.method != "" && body.params+body.id != "" {
		cs.endpoints.put(endpoint, true)
	}
	// At an MCP endpoint a request with no body opens a stream, ends a session or
	// looks for the login challenge.
	u.routine = routineMethod(body.method) || len(e.Body) == 0 && (e.Session != "" || cs.endpoints.has(endpoint)) || e.Method == http.MethodOptions || tokenRequest(e)

	trace, traced := cs.traces.get(traceOf(e, &body))
	p := cs.phase
	switch v, found := cs.carried(e); {
	case found:
		u.clue, u.from, u.seq, u.routine = byValue, v.from, v.seq, tokenRequest(e)
	case traced && !trace.is(common) && trace.from.user.known():
		u.clue, u.from, u.seq = byTrace, trace.from, trace.seq
	case p != nil && p.last != nil:
		u.clue, u.from, u.seq = byLeg, p.last.origin, p.last.event.Seq
	case len(cs.busy) == 1:
		for only := range cs.busy {
			// Recordings that were merged have no order between them.
			if only.known() && len(only.open) > 0 && only.open[0].event.Source == e.Source {
				u.clue, u.from, u.seq = byTiming, only.asking(), only.open[len(only.open)-1].event.Seq
			}
		}
	}
	for _, other := range cs.lately {
		u.crowded = u.crowded || other != u.by() && other.recently(e.Time)
	}
	if p != nil && !u.routine {
		if p.user == nil {
			cs.rounds[len(cs.rounds)-1].Calls++
		} else if len(p.shapes) < 1024 {
			p.shapes = append(p.shapes, u.shape)
		}
	}
	return u
}

// asking returns the origin of the user's latest open request. If her open
// requests carry several tokens, it names none of them.
func (u *user) asking() *origin {
	o := *u.open[len(u.open)-1].origin
	if slices.ContainsFunc(u.open, func(c *call) bool { return c.origin.credential != o.credential }) {
		o.credential = nil
	}
	return &o
}

// carried finds the value in an upstream call that tells who caused it: a marker,
// or else a value of one caller's alone. Values of two callers tell nothing.
func (cs *causes) carried(e *traffic.Event) (best value, found bool) {
	vs, torn := &cs.audit.values, false
	weigh := func(key distinct.Key, _ string) {
		v, ok := vs.sent.get(key)
		if !ok || !v.from.user.known() || !cs.tells(key, v) {
			return
		}
		switch {
		case !found || v.is(marker) && !best.is(marker):
			best, found, torn = v, true, false
		case v.is(marker) != best.is(marker):
		case v.from.user != best.from.user:
			torn = true
		case v.seq > best.seq:
			best = v
		}
	}
	search := func(_, text string) { distinct.Layers(text, func(layer string, _ bool) { vs.findIn(layer, weigh) }) }
	distinct.Strings(view(e.Body), search)
	search("", e.Path)
	for _, header := range e.Headers {
		search("", header)
	}
	if !found || torn {
		return value{}, false
	}
	// The value may be from an earlier call of hers, made with another token.
	if u := best.from.user; len(u.open) > 0 && !slices.ContainsFunc(u.open, func(c *call) bool { return c.event.Seq == best.seq }) {
		best.from = u.asking()
	}
	return best, true
}

// tells reports whether only its first sender can have caused a value to go upstream.
func (cs *causes) tells(key distinct.Key, v value) bool {
	for other := range cs.busy {
		if other != v.from.user && cs.audit.values.relation(key, other) != 0 {
			return false
		}
	}
	if v.is(marker) {
		return true
	}
	if v.is(public | shared | address | authored) {
		return !v.is(common) && slices.ContainsFunc(v.from.user.open, func(c *call) bool { return c.event.Seq == v.seq })
	}
	return !v.is(common)
}

// route returns a path without its query, its ids and its users' names.
func (cs *causes) route(path string) string {
	path, _, _ = strings.Cut(path, "?")
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if strings.ContainsAny(part, "0123456789") || len(cs.audit.users.named(part)) > 0 {
			parts[i] = "*"
		}
	}
	return strings.Join(parts, "/")
}

func routineMethod(method string) bool {
	switch method {
	case "initialize", "server/discover", "ping", "logging/setLevel",
		"tools/list", "prompts/list", "resources/list", "resources/templates/list":
		return true
	}
	return strings.HasPrefix(method, "notifications/")
}

// tokenRequest recognises an exchange sent to a mock that is login server and
// API in one. The inbound token belongs in it.
func tokenRequest(e *traffic.Event) bool {
	body := view(e.Body)
	return len(e.Found) > 0 && strings.Contains(body, "grant_type") && (strings.Contains(body, "token-exchange") || strings.Contains(body, "jwt-bearer"))
}

// evidence returns the call that caused an upstream call, and the upstream call.
func (u *upstreamCall) evidence(summary string) (evidence []Evidence) {
	if u.from != nil {
		how := [...]string{
			byTiming: "and nobody else had a request open", byLeg: "while the probe kept everyone else quiet",
			byTrace: "under the same trace id", byValue: "with a value that reached the upstream",
		}[u.clue]
		evidence = append(evidence, sent(u.seq, u.by(), "called "+u.from.what+" "+how, ""))
	}
	arrival := u.arrival(summary)
	arrival.Crossing = true
	return append(evidence, arrival)
}

func (u *upstreamCall) arrival(summary string) Evidence {
	e := u.event
	return arrival(e.Seq, e.Upstream, summary, excerpt(e.Method+" "+e.Path+" "+excerpt(view(e.Body), ""), ""))
}

func arrival(seq uint64, upstream, summary, quote string) Evidence {
	return Evidence{Seq: seq, Summary: summary, From: server, To: Party{Role: RoleUpstream, Name: upstream}, Excerpt: strings.TrimSpace(quote)}
}
