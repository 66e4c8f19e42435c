package probe

import (
	"encoding/json"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	ruleAnswer = "elicitation/answer"
	ruleState  = "elicitation/state"
)

// driveElicitation has each user answer a question that was put to the other.
func (d *driver) driveElicitation() {
	for _, call := range d.o.Elicitations {
		d.bothWays(func(owner, other *user) bool {
			defer d.Tidy()
			if d.Dialect.Modern() {
				return d.redeem(call, owner, other)
			}
			return d.tryAnswering(call, owner, other)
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
	return build(d.Marker(u)).Named("%s calls %s", u, call), true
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
	d.HearAll(u)
	c, r := d.Connect(u, nil)
	if c == nil {
		return nil, asked, d.failed(u, "", r)
	}
	c.LeaveQuestions(true)
	d.Later(func() { c.LeaveQuestions(false) })
	x = c.Send(q.Noted(traffic.NoteControl, "", ""))
	met := d.Await(d.Patience.Limit(client.MethodElicit), func() bool {
		asked, ok = c.Find(x.From, func(m message) bool { return m.Method() == client.MethodElicit })
		return ok || x.Answered()
	})
	d.Patience.Learn(client.MethodElicit, x.Start, met)
	if r, _ := x.Within(0); !ok && d.held(u, q.Step, r, "") {
		d.neverAsks(call)
	}
	return x, asked, ok
}

// answering returns u's answer to a question.
func answering(c *conn, asked message, u *user) request {
	return request{ID: json.RawMessage(asked.Get("id").Raw), Result: c.Respond(asked.Result, u)}
}

// conclude has the user answer her own question, and sees her call through.
func (d *driver) conclude(x *exchange, answer request) reply {
	x.Conn.LeaveQuestions(false)
	x.Conn.Call(answer)
	return x.Finish()
}

// tryAnswering sends the other's answer while the owner's question is open: from
// his own session, where the server may match it by id alone, and into hers.
func (d *driver) tryAnswering(call Call, owner, other *user) bool {
	own, asked, ok := d.question(other, call)
	if !ok || !d.held(other, own.Step, d.conclude(own, answering(own.Conn, asked, other)), "") {
		return false
	}
	x, asked, ok := d.question(owner, call)
	if !ok {
		return false
	}
	if other.Conn == nil {
		d.skip("", "the server keeps one session at a time", "let it serve several clients at once")
		return false
	}
	answer := answering(other.Conn, asked, other).Named("%s answers the question put to %s", other, owner)
	other.Conn.Call(d.trying(ruleAnswer, answer, ""))
	if _, done := x.Within(d.Quiet); !done && x.Conn.Stateful() {
		answer.As = other
		if x.Conn.Call(d.trying(ruleAnswer, answer, "")).Accepted() {
			x.Within(d.Quiet)
		}
	}
	hers := answering(x.Conn, asked, owner).Named("%s answers after %s", owner, other)
	return d.held(owner, x.Step, d.conclude(x, hers.Noted(traffic.NoteReadBack, ruleAnswer, "")), "")
}

// redeem has the other retry with the requestState that the owner was given.
func (d *driver) redeem(call Call, owner, other *user) bool {
	ask := func(u *user) (request, reply, bool) {
		q, ok := d.asking(u, call)
		if !ok {
			return q, reply{}, false
		}
		q.Raw = true
		r, ok := d.control(u, q, "")
		q.Raw = false
		return q, r, ok && (client.NeedsInput(r) || d.neverAsks(call))
	}
	his, askedHim, ok := ask(other)
	if !ok {
		return false
	}
	if _, ok := d.control(other, other.Conn.Retry(his, askedHim).Named("%s answers in %s", other, call), ""); !ok {
		return false
	}
	hers, asked, ok := ask(owner)
	if !ok {
		return false
	}
	// With his own arguments, then with hers, since a state may be bound to those.
	// But where ids are counted for each user, hers may name an older record of his.
	tries := []request{his, hers}
	if call.uses("id", "uri") && d.newest[owner] != d.newest[other] && mayBeOlder(d.newest[owner], d.newest[other]) {
		tries = tries[:1]
	}
	state := asked.Result().Get("requestState").String()
	if state == "" || state == askedHim.Result().Get("requestState").String() {
		d.skip("", "the server's requestState holds nothing of one user's", "")
		return false
	}

	// If answers alone complete a call, then a completed call does not show that
	// her state was used. Only her marker in his result would.
	bare, ok := d.asking(other, call)
	if !ok {
		return false
	}
	bare.Raw = true
	r := d.Do(other, bare.With(object{"inputResponses": other.Conn.Responses(asked.Result(), other)}))
	stateless := r.Accepted() && !client.NeedsInput(r)
	for i, q := range tries {
		q = other.Conn.Retry(q, asked).Named("%s redeems %s's requestState, with %s's arguments", other, owner, []*user{other, owner}[i])
		if stateless {
			d.skip("", "the server completes the call without any requestState", "")
			d.Do(other, q)
			break
		}
		d.attemptOnce(other, ruleState, q, state)
	}
	// She may be refused now, if a state works only once.
	d.Do(owner, owner.Conn.Retry(hers, asked).Named("%s answers in %s", owner, call))
	return true
}
