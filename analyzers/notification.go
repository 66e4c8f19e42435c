package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// twinQuiet is how long a user must have been idle before an update of a URI that
// he shares by name cannot be a late one of his own. The probe waits longer.
const twinQuiet = 900 * time.Millisecond

// notifications watches resource updates, progress and log messages.
type notifications struct {
	env
	// progress holds the latest request that registered each progress token, and
	// own the same for each user.
	progress *memo[string, registration]
	own      *memo[held[string], registration]
	// strangers holds updates of private resources whose owners have not called yet.
	strangers strangers
}

type registration struct {
	from *origin
	seq  uint64
	// task says that progress may go on after the reply.
	task bool
}

func notificationCheck(in env) check {
	n := &notifications{
		env: in, progress: recent[string, registration](),
		own: remember[held[string], registration](in.known, keepThings, "progress tokens", "notification/progress"),
	}
	return check{class: "notification", asked: n.asked, heard: n.heard, settle: func() { n.strangers.settle(in) }}
}

func (n *notifications) asked(c *call) {
	if c.progress != "" && c.user != nil {
		token, r := clone(c.progress), registration{c.origin, c.event.Seq, member(c.params, "task").Exists()}
		n.progress.put(token, r)
		n.own.put(held[string]{token, c.user}, r)
	}
}

func (n *notifications) heard(m *message) {
	switch {
	case m.method == "" || m.id != "":
	case m.method == "notifications/subscriptions/acknowledged":
		n.out.excuseAll("notification/log", m) // it repeats what he asked for
	case m.method == "notifications/resources/updated":
		n.updated(m)
		n.out.crossAll("notification/resource", m, byKind)
	case m.method == "notifications/progress":
		n.progressed(m)
		n.out.crossAll("notification/progress", m, byKind)
	default:
		n.out.checked("notification/log")
		if m.method == "notifications/message" && len(m.hits) == 0 && (m.own != nil || m.exchange.calls[0].fetches()) {
			n.out.exercised("notification/log", m.to)
		}
		n.out.crossAll("notification/log", m, byKind)
	}
}

func (n *notifications) updated(m *message) {
	const rule = "notification/resource"
	a, uri, to := n.known, m.uri, m.to
	n.out.checked(rule)
	own := cmp.Or(a.resources.find(uri).of(to), &use{user: to})
	caused := a.causes.explains(to, own, m.event.Time)
	summary := fmt.Sprintf("%s was told that %s changed", to, brief(uri))
	h, foreign := n.owner(m, own, caused)
	switch stance := a.policy.on(uri); {
	case foreign:
		if value := m.hitFrom(h.owner); value != nil && value.basis.strength() > h.basis.strength() {
			h = *value
		}
		c := crossingIn(m, rule, h.owner, h.basis, summary, uri, h.proof)
		if mine := n.subscription(uri, to); mine != nil && mine.subscribed > 0 {
			c.evidence = append(c.evidence, sent(mine.subscribed, to, "subscribed to it", brief(uri)))
		}
		c.place, c.settle, c.recheck = scheme(uri), h.settle, h.recheck
		n.out.cross(c)
	case stance.subject != "" && !to.goesBy(stance.subject) && !meansCaller(stance.subject):
		c := crossingIn(m, rule, nil, Declared, summary, uri)
		c.place = scheme(uri)
		n.strangers.add(stance.subject, c)
	case len(m.hits) == 0 && !stance.shared && (caused || stance.private || n.subscriber(uri, to) == nil):
		n.out.exercised(rule, to)
	}
}

// owner says whose change an update tells of, if not its recipient's.
func (n *notifications) owner(m *message, own *use, caused bool) (hit, bool) {
	a, uri, to := n.known, m.uri, m.to
	h, foreign := a.resources.owner(uri, to, true)
	// Where a URI does not say whose it is, his own note://1 may have changed.
	if foreign && caused && !a.causes.acting(h.owner, m.event.Time) && !distinct.Random(uri) && !h.owner.namedIn(unescaped(uri)) && h.basis != Refused {
		foreign = false
	}
	if foreign && h.basis != Inferred {
		return h, true
	}
	mine := n.subscription(uri, to)
	if mine != nil {
		// Both created the same URI, he has changed nothing since he subscribed, and she has.
		if twin := a.resources.find(uri).other(to, func(u *use) bool { return u.created > 0 }); twin != nil && own.created > 0 &&
			mine.subscribed > to.lastCall && twin.user.lastCall > mine.subscribed && a.notes.class == "notification" && m.event.Time.Sub(to.lastEnd) > twinQuiet {
			return hit{owner: twin.user, basis: Planted, proof: sent(twin.user.lastCall, twin.user, "changed the resource that this URI means to them", "")}, true
		}
		return h, foreign
	}
	other := n.subscriber(uri, to)
	if other == nil || a.policy.on(uri).shared || own.created > 0 && caused || n.isOwnOrPublic(uri, own, other) ||
		caused && !a.causes.acting(other.user, m.event.Time) || a.wire.missed(m.exchange) {
		return h, foreign
	}
	source, unordered := m.event.Source, m.event.Unordered
	uri = clone(uri)
	return hit{owner: other.user, basis: Protocol, proof: sent(other.subscribed, other.user, "alone subscribed to "+brief(uri), brief(uri)), recheck: func() Basis {
		if later := n.subscription(uri, to); later != nil && (later.source != source || unordered) {
			return h.basis
		}
		return Protocol
	}}, true
}

// isOwnOrPublic reports whether a resource names its recipient alone, or reads
// the same to him as to its subscriber.
func (n *notifications) isOwnOrPublic(uri string, own, other *use) bool {
	return own.content != 0 && own.content == other.content ||
		slices.ContainsFunc(segments(uri), func(s string) bool { return own.user.goesBy(unescaped(s)) && !other.user.goesBy(unescaped(s)) })
}

// subscription returns a user's standing request to hear of a URI or its parent.
func (n *notifications) subscription(uri string, u *user) *use {
	for name := range lineage(uri) {
		if own := n.known.resources.find(name).of(u); own != nil && own.asked > 0 {
			return own
		}
	}
	return nil
}

// subscriber returns a subscription to a URI or its parent by anyone but u.
func (n *notifications) subscriber(uri string, u *user) *use {
	for name := range lineage(uri) {
		if other := n.known.resources.find(name).other(u, func(u *use) bool { return u.subscribed > 0 }); other != nil {
			return other
		}
	}
	return nil
}

func (n *notifications) progressed(m *message) {
	const rule = "notification/progress"
	l, token := n.out, scalar(member(m.params, "progressToken"))
	l.checked(rule)
	registered := func(c *call) bool { return c.progress == token }
	report := func(owner *user, from *origin, seq uint64) {
		summary := fmt.Sprintf("%s got the progress of %s's %s", m.to, owner, from.what)
		l.cross(crossingIn(m, rule, owner, Protocol, summary, "", sent(seq, owner, "called "+from.what+" with the progress token "+brief(token), "")))
	}
	for _, h := range m.hits {
		if i := slices.IndexFunc(h.owner.open, registered); i >= 0 && (h.basis == Planted || m.holdsFrom(h.owner.open[i])) {
			report(h.owner, h.owner.open[i].origin, h.owner.open[i].event.Seq)
			return
		}
	}
	own, ever := n.own.get(held[string]{token, m.to})
	if slices.ContainsFunc(m.to.open, registered) || slices.ContainsFunc(m.exchange.calls, registered) {
		l.exercised(rule, m.to)
		return
	}
	// His own progress may come late, but not on the stream of another request.
	elsewhere := m.exchange.calls[0].fetches() && direct(m.exchange.request) && !own.task
	latest, seen := n.progress.get(token)
	if !seen || latest.from.user == m.to || !latest.from.user.known() || latest.from.source != m.event.Source {
		return
	}
	owner := latest.from.user
	waiting := slices.ContainsFunc(owner.open, registered)
	// Some servers report progress unasked, with the request's id for a token.
	unasked := slices.ContainsFunc(m.to.open, func(c *call) bool { return c.id == token })
	if ever && elsewhere && waiting || !ever && !n.known.wire.missed(m.exchange) && (waiting || !unasked) {
		report(owner, latest.from, latest.seq)
	}
}
