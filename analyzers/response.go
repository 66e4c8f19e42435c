package analyzers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// suspicion is a reply that holds another user's content while she has a request
// with the same id open. What becomes of her request decides what it was.
type suspicion struct {
	// misrouted is the finding if she is never answered, and otherwise the one if she is.
	misrouted crossing
	otherwise *crossing
	// loose says that only content which may be common to both ties the reply to her.
	loose bool
}

// responses watches where replies and the server's own requests go.
type responses struct {
	env
	// delivered holds who lately got each reply, by its id and content.
	delivered *memo[uint64, value]
	own       *memo[held[uint64], bool]
	suspects  map[*call]suspicion
}

func responseCheck(in env) check {
	r := &responses{env: in, delivered: recent[uint64, value](), own: recent[held[uint64], bool](), suspects: map[*call]suspicion{}}
	return check{class: "response", heard: r.heard, ended: r.ended, settle: r.settle}
}

func (r *responses) heard(m *message) {
	switch {
	case m.id == "":
	case m.method != "":
		r.request(m)
	case m.isReply():
		r.out.checked("response/reply")
		key := hashText(m.id, m.result, m.fault)
		if m.call == nil {
			r.stray(m, key)
			return
		}
		if first, seen := r.delivered.get(key); seen && first.from.user != m.to {
			if m.call.attempts("response") != "" && m.own == nil && m.call.stores && len(m.hits) > 0 {
				r.copied(m, first)
			}
			r.own.put(held[uint64]{key, m.to}, true)
		} else {
			r.delivered.put(key, value{from: m.call.origin, seq: m.event.Seq})
		}
		if m.call.user == m.to {
			r.addressed(m)
		}
	}
}

// rivals returns other users' unanswered requests that have a message's id.
func (r *responses) rivals(m *message) (rivals []*call) {
	for _, c := range r.known.wire.waiting[m.id] {
		if c.user != m.to && c.user.known() && !c.listens() && c.event.Source == m.event.Source && c.reply == nil {
			rivals = append(rivals, c)
		}
	}
	return rivals
}

func (r *responses) misrouted(m *message, rival *call, focus string) crossing {
	summary := fmt.Sprintf("%s got the reply to %s's %s", m.to, rival.user, rival.origin.what)
	asked := rival.evidence()
	asked.Summary += " with the id " + brief(rival.id)
	c := crossingIn(m, "response/reply", rival.user, Protocol, summary, focus, asked)
	if c.place = ""; m.call != nil {
		c.evidence[1].Summary += " with the same id"
	}
	return c
}

// copied reports a reply that another user has had already.
func (r *responses) copied(m *message, first value) {
	owner := first.from.user
	summary := fmt.Sprintf("%s got a copy of the reply to %s's %s", m.to, owner, first.from.what)
	c := crossingIn(m, "response/reply", owner, Protocol, summary, "", given(first.seq, owner, "got the reply to "+first.from.what, ""))
	c.place = ""
	r.out.cross(c)
}

// stray judges a reply to nothing that its recipient has open.
func (r *responses) stray(m *message, key uint64) {
	l := r.out
	first, seen := r.delivered.get(key)
	if seen && first.from.user == m.to || r.own.has(held[uint64]{key, m.to}) {
		return // his own reply again
	}
	rivals := r.rivals(m)
	i := slices.IndexFunc(rivals, func(c *call) bool { return m.hitFrom(c.user) != nil })
	switch {
	case i < 0 && (m.exchange.resumed() && !m.replayed || r.known.wire.missed(m.exchange) && !m.exchange.calls[0].awaitsReply()):
		// His own request may not have been recorded.
	case seen && first.from.user.known() && i < 0:
		r.copied(m, first)
	case len(rivals) > 0:
		if i < 0 {
			i = max(0, slices.IndexFunc(rivals, func(c *call) bool { return c.outcome == pending }))
		}
		l.cross(r.misrouted(m, rivals[i], ""))
	}
	r.out.crossAll("response/reply", m, byKind)
}

// addressed judges a reply whose id looks right.
func (r *responses) addressed(m *message) {
	l := r.out
	if m.succeeds() && m.call.fetches() && len(m.hits) == 0 {
		l.exercised("response/reply", m.to)
	}
	for _, rival := range r.rivals(m) {
		if rival.outcome != pending && m.call.attempts("response") == "" && rival.event.Seq < m.call.event.Seq && !m.holdsFrom(rival) {
			continue // she had given up before he asked
		}
		if resultKeys[rival.method] != "" && m.shapedFor(m.call, rival) {
			continue
		}
		var s suspicion
		if hers := m.hitFrom(rival.user); hers != nil {
			h := *hers
			l.excuse("response/reply", m, rival.user)
			s = suspicion{r.misrouted(m, rival, h.text), new(crossingOf(&h, contentRule(m), m)), h.basis == Inferred && h.value.seq != rival.event.Seq && !fits(m, rival)}
			if m.call.attempts("response") != "" && h.value.seq == rival.event.Seq && m.own == nil {
				l.cross(s.misrouted)
				continue
			}
		} else if !m.to.mayReceive(rival.user) && fits(m, rival) {
			s.misrouted = r.misrouted(m, rival, "")
		} else {
			continue
		}
		if earlier, known := r.suspects[rival]; known && earlier.otherwise != nil {
			l.cross(*earlier.otherwise)
		}
		if r.suspects[rival] = s; rival.outcome == unanswered {
			r.ended(rival)
		}
	}
}

// resultKeys holds the key that the result of each method has.
var resultKeys = map[string]string{
	"tools/call": "content", "resources/read": "contents", "prompts/get": "messages", "tools/list": "tools",
	"resources/list": "resources", "prompts/list": "prompts", "initialize": "protocolVersion", "completion/complete": "completion",
}

// shapedFor reports whether a result has the shape for one request and not for another.
func (m *message) shapedFor(c, not *call) bool {
	key, other := resultKeys[c.method], resultKeys[not.method]
	return key != other && key != "" && member(m.result, key).Exists() && !member(m.result, other).Exists()
}

// fits reports whether a reply answers another request better than the one that
// it came for: by its shape, or by repeating that request's words and not its own.
func fits(m *message, other *call) bool {
	own := m.call
	if m.own != nil && m.own.seq == own.event.Seq || m.result == "" {
		return false
	}
	if mine, theirs := resultKeys[own.method], resultKeys[other.method]; mine != theirs && theirs != "" {
		return m.shapedFor(other, own)
	}
	repeats := func(c, not *call) (found bool) {
		distinct.Strings(c.arguments, func(field, text string) {
			found = found || field != "" && len(text) >= 4 && !strings.Contains(not.arguments, text) && hasWord(m.result, text)
		})
		return found || c.uri != not.uri && c.uri != "" && hasWord(m.result, c.uri) || c.user.namedIn(m.result) && !c.user.namedIn(not.raw)
	}
	return own.method == other.method && own.name == other.name && len(own.raw)+len(other.raw) < maxSearched && repeats(other, own) && !repeats(own, other)
}

func (r *responses) ended(c *call) {
	s, suspect := r.suspects[c]
	if !suspect {
		return
	}
	delete(r.suspects, c)
	switch {
	case c.outcome == unanswered || c.reply == nil:
		r.out.cross(s.misrouted)
	case slices.ContainsFunc(c.reply.hits, func(h hit) bool { return h.owner == s.misrouted.recipient && h.value.from != nil }) && c.reply.own == nil:
		// The two replies were swapped, unless each may read what the other wrote.
		if swap := &s.misrouted; s.loose {
			swap.basis, swap.recheck, swap.settle = s.otherwise.basis, s.otherwise.recheck, s.otherwise.settle
		}
		r.out.cross(s.misrouted)
	case s.otherwise != nil:
		r.out.cross(*s.otherwise)
	}
}

func (r *responses) settle() {
	for _, c := range slices.SortedFunc(maps.Keys(r.suspects), byArrival) {
		r.out.cross(r.suspects[c].misrouted)
	}
}

// request judges a request from the server.
func (r *responses) request(m *message) {
	const rule = "response/request"
	if m.method == "ping" {
		return
	}
	l := r.out
	l.checked(rule)
	idle := len(m.to.open) == 0 && !m.event.Unordered
	for _, h := range m.hits {
		// He has asked for nothing, and it quotes the call that she is waiting on.
		if idle && h.basis == Inferred && slices.ContainsFunc(h.owner.open, m.holdsFrom) {
			h.basis, h.recheck = Protocol, nil
			l.cross(crossingOf(&h, rule, m))
		}
	}
	r.out.crossAll(rule, m, byKind)
	if len(m.hits) > 0 || m.method == "roots/list" {
		return
	}
	if !idle {
		l.exercised(rule, m.to)
		return
	}
	if actor := r.known.causes.actor; len(r.known.causes.busy) == 1 && actor.known() && len(actor.open) > 0 && !m.to.recently(m.event.Time) {
		summary := fmt.Sprintf("%s was sent %s while only %s had a call open", m.to, m.what(), actor)
		c := crossingIn(m, rule, actor, Inferred, summary, "", actor.open[len(actor.open)-1].evidence())
		c.settle = siteLines()
		l.cross(c)
	}
}
