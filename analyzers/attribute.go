package analyzers

import (
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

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
	u.tailored = p != nil && p.rule == "delegation/stale"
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
	vs, torn := &cs.known.values, false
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
		if other != v.from.user && cs.known.values.relation(key, other) != 0 {
			return false
		}
	}
	if v.is(marker) {
		return true
	}
	if v.is(public | shared | address | authored) {
		return !v.is(common) && slices.ContainsFunc(v.from.user.open, func(c *call) bool { return c.event.Seq == v.seq })
	}
	// Long after her call, it is stored data that another caller's request has read.
	return !v.is(common) && (len(cs.busy) == 0 || v.from.user.recently(cs.known.now.Time))
}

// route returns a path without its query, its ids and its users' names.
func (cs *causes) route(path string) string {
	path, _, _ = strings.Cut(path, "?")
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if strings.ContainsAny(part, "0123456789") || len(cs.known.users.named(part)) > 0 {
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
