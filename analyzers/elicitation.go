package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// question is a request from the server that its recipient has not answered.
type question struct {
	id  string
	to  *user
	seq uint64
	// during holds the recipient's calls that were open when it was asked.
	during []*call
	// intruder is another user's answer to it.
	intruder *call
}

// elicitations watches who answers the server's questions.
type elicitations struct {
	env
	open []*question
	// states holds who was given each requestState.
	states deliveries
}

func elicitationCheck(in env) check {
	el := &elicitations{env: in, states: newDeliveries(in.known, keepThings, "request states", "elicitation")}
	return check{class: "elicitation", asked: el.asked, heard: el.heard}
}

func (el *elicitations) asked(c *call) {
	if !c.isReply() || c.user == nil {
		return
	}
	l := el.out
	own := slices.IndexFunc(el.open, func(q *question) bool { return q.id == c.id && q.to == c.user })
	if own >= 0 && c.attempts("elicitation") == "" {
		l.checked("elicitation/answer")
		l.exercised("elicitation/answer", c.user)
		if q := el.open[own]; q.intruder != nil {
			q.id = "" // answered, but the intruder's answer may still be the one that counts
		} else {
			el.open = slices.Delete(el.open, own, own+1)
		}
		return
	}
	for _, q := range el.open {
		if q.id == c.id && q.to != c.user {
			l.checked("elicitation/answer")
			q.intruder = c
		}
	}
}

func (el *elicitations) heard(m *message) {
	switch {
	case m.id != "" && (m.method == "elicitation/create" || m.method == "sampling/createMessage") && m.to.known():
		if len(el.open) >= keepRecent {
			el.out.gap("more elicitations were left unanswered than can be kept", "have clients answer or decline them", "elicitation")
			el.open = nil
		}
		el.open = append(el.open, &question{id: clone(m.id), to: m.to, seq: m.event.Seq, during: slices.Clone(m.to.open)})
	case m.call != nil:
		el.answered(m)
		el.redeemed(m)
	}
}

// answered looks, in the reply to a call that asked a question, for the effect
// of another user's answer.
func (el *elicitations) answered(m *message) {
	el.open = slices.DeleteFunc(el.open, func(q *question) bool {
		if !slices.Contains(q.during, m.call) {
			return false
		}
		if q.intruder != nil && el.tookEffect(q, m) {
			intruder := q.intruder.user
			c := crossingIn(m, "elicitation/answer", q.to, Protocol, fmt.Sprintf("%s answered the question that the server put to %s", intruder, q.to), "",
				given(q.seq, q.to, "was asked", ""), sent(q.intruder.event.Seq, intruder, "answered", excerpt(q.intruder.raw, "")))
			c.recipient, c.about.whose = intruder, intruder
			el.out.cross(c)
			return true
		}
		q.during = slices.DeleteFunc(q.during, func(c *call) bool { return c == m.call })
		return len(q.during) == 0
	})
}

func (el *elicitations) tookEffect(q *question, m *message) (effect bool) {
	if slices.ContainsFunc(m.hits, func(h hit) bool { return h.owner == q.intruder.user && h.value.seq == q.intruder.event.Seq }) {
		return true
	}
	if q.id == "" || !m.succeeds() || len(q.during) > 1 {
		return false
	}
	// She has not answered, and her call has gone through all the same.
	if q.intruder.attempts("elicitation") != "" && q.intruder.outcome == accepted {
		return !m.declines() && !nameHas(m.wording(), "timeout timed cancel cancelled canceled declined")
	}
	distinct.Strings(member(q.intruder.result, "content").Raw, func(field, text string) {
		effect = effect || field != "" && field != "type" && len(text) >= 4 && hasWord(m.raw, text) && !strings.Contains(m.call.raw, text)
	})
	return effect
}

// redeemed follows each requestState from the result that issues it to the retry.
func (el *elicitations) redeemed(m *message) {
	const rule = "elicitation/state"
	c, l := m.call, el.out
	if m.state != "" && m.to.known() {
		el.states.add(hashText(m.state), m.to, m.event.Seq)
	}
	key := hashText(c.state)
	first, issued := el.states.first.get(key)
	if c.state == "" || !issued {
		return
	}
	l.checked(rule)
	owner, done := first.to, m.succeeds() && m.resultType != "input_required" && !m.declines()
	if el.states.had(key, m.to) {
		if done {
			l.exercised(rule, m.to)
		}
		return
	}
	// A state such as "step-2" is nobody's, unless it brings the owner's data.
	if m.hitFrom(owner) != nil || done && (distinct.Random(c.state) || owner.namedIn(c.state)) {
		summary := fmt.Sprintf("%s completed %s with the requestState issued to %s", m.to, c.origin.what, owner)
		l.cross(crossingIn(m, rule, owner, Protocol, summary, "", given(first.seq, owner, "was given the requestState", excerpt(c.state, ""))))
	} else if c.outcome != failed {
		l.tried(rule)
	}
}
