package track

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	// maxWaiting bounds the requests that await a reply, and the open exchanges.
	maxWaiting = 1 << 17
	// maxWaitingBytes bounds those requests whose exchanges have closed, and which so cost their clients nothing.
	maxWaitingBytes = 128 << 20
	// maxLapsed bounds the requests that are kept when nobody waits for them any longer.
	maxLapsed = 1 << 10
)

// Wire turns events into calls and messages, and matches replies to requests.
type Wire struct {
	known     *State
	exchanges map[uint64]*Exchange
	// Waiting holds the requests that have had no reply, by id. One whose stream
	// has ended stays for a while, since its reply may yet turn up elsewhere.
	Waiting map[string][]*Call
	count   int
	lapsed  []*Call
	// parked is the size of those whose exchanges have closed, and lapsedSize that of the lapsed ones.
	parked, lapsedSize int
	// streams holds the stream that carries each session's replies, for the
	// transports that have one.
	streams map[string]*Exchange
	// opened holds the sessions whose start was recorded, and whom each was given to; nil if to several.
	opened *Table[string, *User]
	// Requests and Others count the MCP requests and the rest.
	Requests, Others, Unreachable int
}

func newWire(a *State) Wire {
	return Wire{known: a, exchanges: map[uint64]*Exchange{}, Waiting: map[string][]*Call{}, streams: map[string]*Exchange{}, opened: Remember[string, *User](a, KeepThings, "sessions", "notification", "response")}
}

// Missed reports whether an exchange's client may have subscribed or called
// unseen: its session began before the recording, or a request could not be read.
func (w *Wire) Missed(x *Exchange) bool {
	return x.User.unread || x.session != "" && x.Request.Transport != traffic.Stdio && !w.opened.Has(x.session)
}

// CommonEndpoint reports whether a 2024-11-05 endpoint was given to several
// users. It is then an address, and no session.
func (w *Wire) CommonEndpoint(e *traffic.Event) bool {
	first, seen := w.opened.Get(e.Session)
	return e.Transport == traffic.SSE && seen && first == nil
}

func (w *Wire) request(e *traffic.Event) {
	if len(w.exchanges) >= maxWaiting || w.count >= maxWaiting || w.parked > maxWaitingBytes {
		w.known.gap("more requests were left open than can be kept, and they were forgotten", "have clients close or cancel the requests that they give up on")
		w.known.Causes.forget()
		w.exchanges, w.Waiting, w.streams, w.lapsed, w.count = map[uint64]*Exchange{}, map[string][]*Call{}, map[string]*Exchange{}, nil, 0
		w.parked, w.lapsedSize = 0, 0
	}
	w.Requests++
	x := &Exchange{Request: e, User: w.known.Users.Of(e.Caller), session: e.Session}
	w.exchanges[e.Exchange] = x
	if stream := w.streams[e.Session]; stream != nil && stream.Request.Caller == nil && !stream.User.Known() {
		stream.User = x.User // some clients send the token only with their POSTs
	}
	if e.Method == http.MethodGet && e.Session != "" && !Direct(e) {
		w.streams[e.Session] = x
	}
	envelopes(e.Body, func(sent Envelope) { w.ask(x, sent) })
	if len(x.Calls) == 0 {
		w.ask(x, Envelope{Method: e.Method})
	}
	if first := x.Calls[0]; x.User.Known() && (first.Method == http.MethodPost || first.Method == "" && !first.IsReply()) {
		x.User.unread = true
	}
}

// Direct reports whether a request's reply belongs on its own exchange.
func Direct(request *traffic.Event) bool {
	return request.Transport != traffic.SSE && request.Transport != traffic.Stdio
}

func (w *Wire) ask(x *Exchange, sent Envelope) {
	a := w.known
	w.doubtAmbiguity(&sent)
	c := &Call{Envelope: sent, Event: x.Request, Exchange: x, User: x.User}
	c.Origin = a.originOf(c)
	if strings.Contains(c.Meta, "rogress") {
		c.Progress = Scalar(Member(c.Meta, "progressToken"))
	}
	x.Calls = append(x.Calls, c)
	if c.AwaitsReply() && (!c.Listens() || !Direct(c.Event)) {
		w.Waiting[c.ID] = append(w.Waiting[c.ID], c)
		w.count++
	}
	a.Notes.asked(c)
	a.Causes.asked(c)
	a.Values.asked(c)
	a.Records.asked(c)
	a.Things.asked(c)
	a.Resources.asked(c)
	a.listener.Asked(c)
	if c.Method == "notifications/cancelled" {
		for _, open := range w.Waiting[Scalar(Member(c.Params, "requestId"))] {
			if open.User == c.User && open.Exchange.session == x.session {
				open.Cancelled = true
				w.lapse(open)
				break
			}
		}
	}
}

func (w *Wire) doubtAmbiguity(e *Envelope) {
	if e.ambiguous {
		w.known.gap("a message has the same JSON key twice, so parsers disagree on what it says", "have its sender write each key once, in one case")
	}
}

// response takes any event that follows a request.
func (w *Wire) response(e *traffic.Event) {
	x := w.exchanges[e.Exchange]
	if x == nil {
		if len(e.Body) > 0 {
			w.known.gap("a message belongs to no request that was recorded", "record the traffic from its start, in one piece")
		}
		return
	}
	if e.Kind == traffic.KindResponse {
		x.Status, x.Conn = e.Status, e.Conn
	}
	if x.session == "" && e.Session != "" {
		x.session = e.Session
		if first, seen := w.opened.Get(e.Session); seen && first != x.User {
			w.opened.Put(e.Session, nil)
		} else {
			w.opened.Put(e.Session, x.User)
		}
	}
	if e.Kind == traffic.KindMessage && e.Session != "" {
		w.streams[e.Session] = x
	}
	w.known.EventIDs.event(e, x)
	w.deliverHeaders(x, e)
	envelopes(e.Body, func(got Envelope) { w.deliver(x, e, got) })
	if e.Kind == traffic.KindResponse && outcome.OfStatus(e.Status) == outcome.Accepted {
		for _, c := range x.Calls {
			if !c.AwaitsReply() && c.Outcome == outcome.Unknown {
				c.Reply = &Message{Event: e, Exchange: x, To: x.User, Call: c} // an accepted call always has one
				w.end(c, outcome.Accepted)
			}
		}
	}
	if e.Done || e.Kind == traffic.KindClose {
		w.close(x, e)
	}
}

// deliverHeaders passes on the headers of a reply and the id of an event, if they hold anything of anyone's.
func (w *Wire) deliverHeaders(x *Exchange, e *traffic.Event) {
	headers := e.Headers
	if distinct.Random(e.EventID) {
		headers = map[string]string{"sse-id": e.EventID}
		maps.Copy(headers, e.Headers)
	}
	if x.User == nil || len(headers)+len(e.Found) == 0 {
		return
	}
	raw, _ := json.Marshal(headers) // text always has a JSON form
	m := &Message{Envelope: Envelope{Raw: string(raw)}, Event: e, Exchange: x, To: x.User, InHeaders: true}
	m.Found = slices.DeleteFunc(slices.Clone(e.Found), func(c *traffic.Credential) bool { return strings.Contains(View(e.Body), c.Fingerprint) })
	w.known.Values.heard(m)
	if w.known.Replies.heard(m); len(m.Hits)+len(m.Found) > 0 {
		w.known.listener.Heard(m)
	}
}

func (w *Wire) deliver(x *Exchange, e *traffic.Event, got Envelope) {
	a := w.known
	w.doubtAmbiguity(&got)
	m := &Message{Envelope: got, Event: e, Exchange: x, To: x.User, Found: a.Hidden.in(got.Raw)}
	m.Call = w.answered(m)
	settles := m.Call != nil && m.Call.Reply == nil && (m.Call.Outcome == outcome.Unknown || m.Call.Outcome == outcome.Unanswered)
	if settles {
		m.Call.Reply = m
		m.Call.Outcome = m.Call.answer().Outcome()
	}
	if m.To != nil {
		m.Private = m.Succeeds() && m.Call.Origin.privateTo(m.To)
		a.Values.heard(m)
		a.Replies.heard(m)
		a.Records.heard(m)
		a.Resources.heard(m)
		a.answers.heard(m)
		a.EventIDs.heard(m)
		a.listener.Heard(m)
		a.Values.noteTask(m)
		a.Resources.updated(m)
	}
	if settles {
		w.finish(m.Call)
	} else if m.Method == "notifications/subscriptions/acknowledged" {
		if listen := w.listenOf(m); listen != nil && listen.Outcome == outcome.Unknown {
			listen.Reply = m
			w.end(listen, outcome.Accepted)
		}
	}
}

// answered finds the call that a message replies to: on its own exchange, else
// in its session, else among its recipient's other requests.
func (w *Wire) answered(m *Message) *Call {
	x := m.Exchange
	if x.Status != 0 && outcome.OfStatus(x.Status) != outcome.Accepted || m.Fault != "" && (m.ID == "" || !x.Calls[0].AwaitsReply()) {
		if len(x.Calls) == 1 && x.Calls[0].Outcome == outcome.Unknown && (m.ID == "" || m.Result == "") {
			return x.Calls[0] // a refusal need not be JSON-RPC, or have the id
		}
	}
	if !m.IsReply() || m.ID == "" {
		return nil
	}
	for _, c := range x.Calls {
		if c.AwaitsReply() && c.ID == m.ID && (c.Reply == nil || c.Listens()) {
			return c
		}
	}
	var own *Call
	for _, c := range w.Waiting[m.ID] {
		if x.session != "" && c.Exchange.session == x.session && (c.User == m.To || !Direct(c.Event) && !w.CommonEndpoint(c.Event)) {
			return c
		}
		if c.User == m.To && (c.Outcome == outcome.Unknown || x.Resumed()) && own == nil {
			own = c
		}
	}
	return own
}

// listenOf finds the subscriptions/listen that a notification belongs to.
func (w *Wire) listenOf(m *Message) *Call {
	if first := m.Exchange.Calls[0]; first.Method == "subscriptions/listen" {
		return first
	}
	for _, c := range w.Waiting[Scalar(m.MetaValue("subscriptionId"))] {
		if c.Listens() && c.Exchange.session == m.Exchange.session {
			return c
		}
	}
	return nil
}

func (w *Wire) close(x *Exchange, e *traffic.Event) {
	delete(w.exchanges, e.Exchange)
	if x.unreachable = e.Cause == traffic.Unreachable; x.unreachable {
		w.Unreachable++
	}
	for _, c := range x.Calls {
		switch {
		case c.Outcome != outcome.Unknown:
		case x.Status != 0 && outcome.OfStatus(x.Status) != outcome.Accepted:
			w.end(c, outcome.OfStatus(x.Status))
		case x.Status == 0 || Direct(c.Event) && x.Status != http.StatusAccepted:
			w.lapse(c)
		case slices.Contains(w.Waiting[c.ID], c):
			c.parked, w.parked = true, w.parked+c.SentSize()
		}
	}
	if w.streams[x.session] != x {
		return
	}
	delete(w.streams, x.session)
	for _, c := range w.Unanswered() {
		if c.Exchange.session == x.session && (c.User == x.User || !w.CommonEndpoint(c.Event)) {
			w.lapse(c)
		}
	}
}

// Unanswered returns the requests that have had no reply, oldest first.
func (w *Wire) Unanswered() (calls []*Call) {
	for _, sameID := range w.Waiting {
		calls = append(calls, sameID...)
	}
	slices.SortFunc(calls, ByArrival)
	return calls
}

// ByArrival orders requests, also those of one batch.
func ByArrival(a, b *Call) int {
	return cmp.Or(cmp.Compare(a.Event.Seq, b.Event.Seq), cmp.Compare(a.ID, b.ID))
}

// lapse ends a call that nobody waits for any longer.
func (w *Wire) lapse(c *Call) {
	if c.Outcome != outcome.Unknown {
		return
	}
	c.Lapsed = true
	w.end(c, outcome.Unanswered)
	w.lapsed, w.lapsedSize = append(w.lapsed, c), w.lapsedSize+c.SentSize()
	for ; len(w.lapsed) > maxLapsed || w.lapsedSize > MaxHeld; w.lapsed = w.lapsed[1:] {
		w.drop(w.lapsed[0])
		w.lapsedSize, w.lapsed[0] = w.lapsedSize-w.lapsed[0].SentSize(), nil
	}
}

func (w *Wire) end(c *Call, how outcome.Outcome) {
	c.Outcome = how
	w.finish(c)
}

// finish tells everyone a call's outcome. For a call that lapsed and was then
// answered after all, it does so twice.
func (w *Wire) finish(c *Call) {
	a := w.known
	if c.Outcome != outcome.Unanswered {
		w.drop(c)
	}
	if c.Outcome == outcome.Accepted {
		a.Users.admit(c.User, c.Event.Caller)
		a.learnOperation(c)
	} else if u := a.Replies.Behind(c); u != nil && u.Account.Known() && u.Account == c.User && u.Status/100 == 2 {
		a.Users.admit(c.User, c.Event.Caller) // the server acted as her, and only then failed
	} else if c.User.Known() && c.User.Accepted == 0 {
		c.User.TurnedAway, c.User.Refused = c.Fate(), c.Outcome == outcome.Refused
	}
	a.Causes.ended(c)
	a.Values.ended(c)
	a.Things.ended(c)
	a.Resources.ended(c)
	a.Coverage.ended(c)
	a.listener.Ended(c)
}

func (w *Wire) drop(c *Call) {
	sameID := w.Waiting[c.ID]
	i := slices.Index(sameID, c)
	if i < 0 {
		return
	}
	if c.parked {
		w.parked -= c.SentSize()
	}
	if w.count--; len(sameID) == 1 {
		delete(w.Waiting, c.ID)
	} else {
		w.Waiting[c.ID] = slices.Delete(sameID, i, i+1)
	}
}
