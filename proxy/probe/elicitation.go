package probe

import (
	"encoding/json"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	ruleAnswer = "elicitation/answer"
	ruleState  = "elicitation/state"
)

// driveElicitation has each user answer a question that was put to the other.
func (d *driver) driveElicitation() {
	for _, call := range d.Elicitations {
		d.bothWays(func(owner, other *user) bool {
			defer d.tidy()
			if d.dialect.modern() {
				return d.redeem(call, owner, other)
			}
			return d.interject(call, owner, other)
		})
	}
}

// asking returns a request of u's. It is made afresh each time, since a call
// that asks for confirmation may use up its record.
func (d *driver) asking(u *user, call Call) (request, bool) {
	build, ok := d.prepare(u, call)
	if !ok {
		return request{}, false
	}
	return build(d.marker(u)).named("%s calls %s", u, call), true
}

func (d *driver) neverAsks(call Call) bool {
	d.skip("", "the server asked nothing during "+call.String(), "name a call under probes.elicitations during which it asks the user")
	return false
}

// question starts a call of u's and waits for the server's question, which it
// leaves open.
func (d *driver) question(u *user, call Call) (x *exchange, asked message, ok bool) {
	q, ok := d.asking(u, call)
	if !ok {
		return nil, asked, false
	}
	d.tuneIn(u)
	c, r := d.connect(u, nil)
	if c == nil {
		return nil, asked, d.failed(u, "", r)
	}
	d.update(func() { c.manual = true })
	d.later(func() { d.update(func() { c.manual = false }) })
	x = c.send(q.noted(traffic.NoteControl, "", ""))
	met := d.await(d.patience.limit(methodElicit), func() bool {
		asked, ok = c.find(x.from, func(m message) bool { return m.method() == methodElicit })
		return ok || x.answered()
	})
	d.patience.learn(methodElicit, x.start, met)
	if r, _ := x.within(0); !ok && d.held(u, q.step, r, "") {
		d.neverAsks(call)
	}
	return x, asked, ok
}

// answering returns u's answer to a question.
func (c *conn) answering(asked message, u *user) request {
	return request{id: json.RawMessage(asked.Get("id").Raw), result: c.respond(asked.Result, u)}
}

// conclude has the user answer her own question, and sees her call through.
func (d *driver) conclude(x *exchange, answer request) reply {
	d.update(func() { x.conn.manual = false })
	x.conn.call(answer)
	return x.finish()
}

// interject sends the other's answer while the owner's question is open: from
// his own session, where the server may match it by id alone, and into hers.
func (d *driver) interject(call Call, owner, other *user) bool {
	own, asked, ok := d.question(other, call)
	if !ok || !d.held(other, own.step, d.conclude(own, own.conn.answering(asked, other)), "") {
		return false
	}
	x, asked, ok := d.question(owner, call)
	if !ok {
		return false
	}
	if other.conn == nil {
		d.skip("", "the server keeps one session at a time", "let it serve several clients at once")
		return false
	}
	answer := other.conn.answering(asked, other).named("%s answers the question put to %s", other, owner)
	other.conn.call(d.trying(ruleAnswer, answer, ""))
	if _, done := x.within(d.Quiet); !done && x.conn.stateful() {
		answer.as = other
		if x.conn.call(d.trying(ruleAnswer, answer, "")).accepted() {
			x.within(d.Quiet)
		}
	}
	hers := x.conn.answering(asked, owner).named("%s answers after %s", owner, other)
	return d.held(owner, x.step, d.conclude(x, hers.noted(traffic.NoteReadBack, ruleAnswer, "")), "")
}

// redeem has the other retry with the requestState that the owner was given.
func (d *driver) redeem(call Call, owner, other *user) bool {
	ask := func(u *user) (request, reply, bool) {
		q, ok := d.asking(u, call)
		if !ok {
			return q, reply{}, false
		}
		q.raw = true
		r, ok := d.control(u, q, "")
		q.raw = false
		return q, r, ok && (needsInput(r) || d.neverAsks(call))
	}
	his, askedHim, ok := ask(other)
	if !ok {
		return false
	}
	if _, ok := d.control(other, other.conn.retry(his, askedHim).named("%s answers in %s", other, call), ""); !ok {
		return false
	}
	hers, asked, ok := ask(owner)
	if !ok {
		return false
	}
	state := asked.result().Get("requestState").String()
	if state == "" || state == askedHim.result().Get("requestState").String() {
		d.skip("", "the server's requestState holds nothing of one user's", "")
		return false
	}

	// If answers alone complete a call, then a completed call does not show that
	// her state was used. Only her marker in his result would.
	bare, ok := d.asking(other, call)
	if !ok {
		return false
	}
	bare.raw = true
	r := d.do(other, bare.with(object{"inputResponses": other.conn.responses(asked.result(), other)}))
	stateless := r.accepted() && !needsInput(r)
	// With his own arguments, then with hers, since a state may be bound to those.
	for _, q := range []request{his, hers} {
		q = other.conn.retry(q, asked).named("%s redeems %s's requestState", other, owner)
		if stateless {
			d.skip("", "the server completes the call without any requestState", "")
			d.do(other, q)
			break
		}
		d.attempt(other, ruleState, q, state)
	}
	// She may be refused now, if a state works only once.
	d.do(owner, owner.conn.retry(hers, asked).named("%s answers in %s", owner, call))
	return true
}
