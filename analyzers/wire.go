package analyzers

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// maxWaiting bounds the requests that await a reply, and the open exchanges.
const maxWaiting = 1 << 17

// wire turns events into calls and messages, and matches replies to requests.
type wire struct {
	known     *state
	exchanges map[uint64]*exchange
	// waiting holds the requests that have had no reply, by id. One whose stream
	// has ended stays for a while, since its reply may yet turn up elsewhere.
	waiting map[string][]*call
	count   int
	lapsed  []*call
	// streams holds the stream that carries each session's replies, for the
	// transports that have one.
	streams map[string]*exchange
	// opened holds the sessions whose start was recorded.
	opened *memo[string, bool]
	// requests and others count the MCP requests and the rest.
	requests, others, unreachable int
}

func newWire(a *state) wire {
	return wire{known: a, exchanges: map[uint64]*exchange{}, waiting: map[string][]*call{}, streams: map[string]*exchange{}, opened: &memo[string, bool]{limit: keepThings}}
}

// missed reports whether an exchange's client may have subscribed or called
// unseen: its session began before the recording, or a request could not be read.
func (w *wire) missed(x *exchange) bool {
	return x.user.unread || x.session != "" && x.request.Transport != traffic.Stdio && !w.opened.has(x.session)
}

func (w *wire) request(e *traffic.Event) {
	if len(w.exchanges) >= maxWaiting || w.count >= maxWaiting {
		w.known.gap("more requests were left open than can be kept, and they were forgotten", "have clients close or cancel the requests that they give up on")
		w.known.causes.forget()
		w.exchanges, w.waiting, w.streams, w.lapsed, w.count = map[uint64]*exchange{}, map[string][]*call{}, map[string]*exchange{}, nil, 0
	}
	w.requests++
	x := &exchange{request: e, user: w.known.users.of(e.Caller), session: e.Session}
	w.exchanges[e.Exchange] = x
	if stream := w.streams[e.Session]; stream != nil && stream.request.Caller == nil && !stream.user.known() {
		stream.user = x.user // some clients send the token only with their POSTs
	}
	if e.Method == http.MethodGet && e.Session != "" && !direct(e) {
		w.streams[e.Session] = x
	}
	envelopes(e.Body, func(sent envelope) { w.ask(x, sent) })
	if len(x.calls) == 0 {
		w.ask(x, envelope{method: e.Method})
	}
	if first := x.calls[0]; x.user.known() && (first.method == http.MethodPost || first.method == "" && !first.isReply()) {
		x.user.unread = true
	}
}

// direct reports whether a request's reply belongs on its own exchange.
func direct(request *traffic.Event) bool {
	return request.Transport != traffic.SSE && request.Transport != traffic.Stdio
}

func (w *wire) ask(x *exchange, sent envelope) {
	a := w.known
	w.doubtAmbiguity(&sent)
	c := &call{envelope: sent, event: x.request, exchange: x, user: x.user}
	c.origin = a.originOf(c)
	if strings.Contains(c.meta, "rogress") {
		c.progress = scalar(member(c.meta, "progressToken"))
	}
	x.calls = append(x.calls, c)
	if c.awaitsReply() && (!c.listens() || !direct(c.event)) {
		w.waiting[c.id] = append(w.waiting[c.id], c)
		w.count++
	}
	a.notes.asked(c)
	a.causes.asked(c)
	a.values.asked(c)
	a.resources.asked(c)
	a.listener.asked(c)
	if c.method == "notifications/cancelled" {
		for _, open := range w.waiting[scalar(member(c.params, "requestId"))] {
			if open.user == c.user && open.exchange.session == x.session {
				w.lapse(open)
				break
			}
		}
	}
}

func (w *wire) doubtAmbiguity(e *envelope) {
	if e.ambiguous {
		w.known.gap("a message has the same JSON key twice, so parsers disagree on what it says", "have its sender write each key once, in one case")
	}
}

// response takes any event that follows a request.
func (w *wire) response(e *traffic.Event) {
	x := w.exchanges[e.Exchange]
	if x == nil {
		if len(e.Body) > 0 {
			w.known.gap("a message belongs to no request that was recorded", "record the traffic from its start, in one piece")
		}
		return
	}
	if e.Kind == traffic.KindResponse {
		x.status, x.conn = e.Status, e.Conn
	}
	if x.session == "" && e.Session != "" {
		x.session = e.Session
		w.opened.put(e.Session, true)
	}
	if e.Kind == traffic.KindMessage && e.Session != "" {
		w.streams[e.Session] = x
	}
	w.known.eventIDs.event(e, x)
	envelopes(e.Body, func(got envelope) { w.deliver(x, e, got) })
	if e.Kind == traffic.KindResponse && statusOutcome(e.Status) == accepted {
		for _, c := range x.calls {
			if !c.awaitsReply() && c.outcome == pending {
				c.reply = &message{event: e, exchange: x, to: x.user, call: c} // an accepted call always has one
				w.end(c, accepted)
			}
		}
	}
	if e.Done || e.Kind == traffic.KindClose {
		w.close(x, e)
	}
}

func (w *wire) deliver(x *exchange, e *traffic.Event, got envelope) {
	a := w.known
	w.doubtAmbiguity(&got)
	m := &message{envelope: got, event: e, exchange: x, to: x.user}
	m.call = w.answered(m)
	settles := m.call != nil && m.call.reply == nil && (m.call.outcome == pending || m.call.outcome == unanswered)
	if settles {
		m.call.reply, m.call.outcome = m, replyOutcome(cmp.Or(x.status, http.StatusOK), &m.envelope)
	}
	if m.to != nil {
		m.private = m.succeeds() && m.call.origin.privateTo(m.to)
		a.values.heard(m)
		a.resources.heard(m)
		a.answers.heard(m)
		a.eventIDs.heard(m)
		a.listener.heard(m)
		a.values.noteTask(m)
		a.resources.updated(m)
	}
	if settles {
		w.finish(m.call)
	} else if m.method == "notifications/subscriptions/acknowledged" {
		if listen := w.listenOf(m); listen != nil && listen.outcome == pending {
			listen.reply = m
			w.end(listen, accepted)
		}
	}
}

// answered finds the call that a message replies to: on its own exchange, else
// in its session, else among its recipient's other requests.
func (w *wire) answered(m *message) *call {
	x := m.exchange
	if x.status != 0 && statusOutcome(x.status) != accepted || m.fault != "" && (m.id == "" || !x.calls[0].awaitsReply()) {
		if len(x.calls) == 1 && x.calls[0].outcome == pending && (m.id == "" || m.result == "") {
			return x.calls[0] // a refusal need not be JSON-RPC, or have the id
		}
	}
	if !m.isReply() || m.id == "" {
		return nil
	}
	for _, c := range x.calls {
		if c.awaitsReply() && c.id == m.id && (c.reply == nil || c.listens()) {
			return c
		}
	}
	var own *call
	for _, c := range w.waiting[m.id] {
		if x.session != "" && c.exchange.session == x.session && (c.user == m.to || !direct(c.event)) {
			return c
		}
		if c.user == m.to && c.outcome == pending && own == nil {
			own = c
		}
	}
	return own
}

// listenOf finds the subscriptions/listen that a notification belongs to.
func (w *wire) listenOf(m *message) *call {
	if first := m.exchange.calls[0]; first.method == "subscriptions/listen" {
		return first
	}
	for _, c := range w.waiting[scalar(m.metaValue("subscriptionId"))] {
		if c.listens() && c.exchange.session == m.exchange.session {
			return c
		}
	}
	return nil
}

func (w *wire) close(x *exchange, e *traffic.Event) {
	delete(w.exchanges, e.Exchange)
	if x.unreachable = e.Cause == traffic.Unreachable; x.unreachable {
		w.unreachable++
	}
	for _, c := range x.calls {
		switch {
		case c.outcome != pending:
		case x.status != 0 && statusOutcome(x.status) != accepted:
			w.end(c, statusOutcome(x.status))
		case x.status == 0 || direct(c.event) && x.status != http.StatusAccepted:
			w.lapse(c)
		}
	}
	if w.streams[x.session] != x {
		return
	}
	delete(w.streams, x.session)
	for _, c := range w.unanswered() {
		if c.exchange.session == x.session {
			w.lapse(c)
		}
	}
}

// unanswered returns the requests that have had no reply, oldest first.
func (w *wire) unanswered() (calls []*call) {
	for _, sameID := range w.waiting {
		calls = append(calls, sameID...)
	}
	slices.SortFunc(calls, byArrival)
	return calls
}

// byArrival orders requests, also those of one batch.
func byArrival(a, b *call) int {
	return cmp.Or(cmp.Compare(a.event.Seq, b.event.Seq), cmp.Compare(a.id, b.id))
}

// lapse ends a call that nobody waits for any longer.
func (w *wire) lapse(c *call) {
	if c.outcome != pending {
		return
	}
	w.end(c, unanswered)
	if w.lapsed = append(w.lapsed, c); len(w.lapsed) > 1024 {
		w.drop(w.lapsed[0])
		w.lapsed = w.lapsed[1:]
	}
}

func (w *wire) end(c *call, how outcome) {
	c.outcome = how
	w.finish(c)
}

// finish tells everyone a call's outcome. For a call that lapsed and was then
// answered after all, it does so twice.
func (w *wire) finish(c *call) {
	a := w.known
	if c.outcome != unanswered {
		w.drop(c)
	}
	if c.outcome == accepted {
		a.users.admit(c.user, c.event.Caller)
	} else if c.user.known() && c.user.accepted == 0 {
		c.user.turnedAway, c.user.refused = c.fate(), c.outcome == refused
	}
	a.causes.ended(c)
	a.values.ended(c)
	a.resources.ended(c)
	a.coverage.ended(c)
	a.listener.ended(c)
}

func (w *wire) drop(c *call) {
	sameID := w.waiting[c.id]
	i := slices.Index(sameID, c)
	if i < 0 {
		return
	}
	if w.count--; len(sameID) == 1 {
		delete(w.waiting, c.id)
	} else {
		w.waiting[c.id] = slices.Delete(sameID, i, i+1)
	}
}
