package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
)

// question is a request from the server that its recipient has not answered.
type question struct {
	id  string
	to  *track.User
	seq uint64
	// text is the start of its parameters.
	text string
	// during holds the recipient's calls that were open when it was asked.
	during []*track.Call
	// intruder is another user's answer to it.
	intruder *track.Call
}

// elicitations watches who answers the server's questions.
type elicitations struct {
	Env
	open []*question
	// states holds who was given each requestState.
	states track.Deliveries
}

func elicitationCheck(in Env) Check {
	el := &elicitations{Env: in, states: track.NewDeliveries(in.Known, track.KeepThings, "request states", "elicitation")}
	return Check{Class: "elicitation", Asked: el.asked, Heard: el.heard}
}

func (el *elicitations) asked(c *track.Call) {
	if !c.IsReply() || c.User == nil {
		return
	}
	l, id := el.Out, track.Bounded(c.ID)
	own := slices.IndexFunc(el.open, func(q *question) bool { return q.id == id && q.to == c.User })
	if own >= 0 && c.Attempts("elicitation") == "" {
		l.Checked("elicitation/answer")
		if q := el.open[own]; q.intruder != nil {
			q.id = "" // answered, but the intruder's answer may still be the one that counts
		} else {
			el.open = slices.Delete(el.open, own, own+1)
		}
		return
	}
	for _, q := range el.open {
		if q.id == id && q.to != c.User {
			l.Checked("elicitation/answer")
			q.intruder = c
		}
	}
	el.keepWithinLimits()
}

func (el *elicitations) heard(m *track.Message) {
	switch {
	case m.ID != "" && (m.Method == "elicitation/create" || m.Method == "sampling/createMessage") && m.To.Known():
		el.keepWithinLimits()
		el.open = append(el.open, &question{id: track.Kept(m.ID), to: m.To, seq: m.Event.Seq, text: track.Excerpt(cmp.Or(m.Params, m.Raw), ""), during: slices.Clone(m.To.Open)})
	case m.Call != nil:
		el.answered(m)
		el.redeemed(m)
	}
}

func (el *elicitations) keepWithinLimits() {
	if len(el.open) >= track.KeepRecent || el.held() > track.MaxHeld {
		el.Out.gap("more elicitations were left unanswered than can be kept", "have clients answer or decline them", "elicitation")
		el.open = nil
	}
}

// held returns the size of the answers that are kept, and of the calls that lapsed while a question was open.
func (el *elicitations) held() (size int) {
	for _, q := range el.open {
		if q.intruder != nil {
			size += q.intruder.SentSize()
		}
		for _, c := range q.during {
			if c.Lapsed {
				size += c.SentSize()
			}
		}
	}
	return size
}

// answered looks, in the reply to a call that asked a question, for the effect
// of another user's answer.
func (el *elicitations) answered(m *track.Message) {
	el.open = slices.DeleteFunc(el.open, func(q *question) bool {
		if !slices.Contains(q.during, m.Call) {
			return false
		}
		if q.intruder != nil && el.tookEffect(q, m) {
			intruder := q.intruder.User
			c := crossingIn(m, "elicitation/answer", q.to, track.Protocol, fmt.Sprintf("%s answered the question that the server put to %s", intruder, q.to), "",
				track.Given(q.seq, q.to, "was asked", q.text), track.Sent(q.intruder.Event.Seq, intruder, "answered", q.intruder.Raw))
			el.Out.Cross(c.doneBy(q.intruder.Origin))
			return true
		}
		q.during = slices.DeleteFunc(q.during, func(c *track.Call) bool { return c == m.Call })
		return len(q.during) == 0
	})
}

func (el *elicitations) tookEffect(q *question, m *track.Message) (effect bool) {
	if slices.ContainsFunc(m.Hits, func(h track.Hit) bool { return h.Owner == q.intruder.User && h.Value.Seq == q.intruder.Event.Seq }) {
		return true
	}
	if q.id == "" || !m.Succeeds() || len(q.during) > 1 {
		return false
	}
	// She has not answered, and her call has gone through all the same.
	if q.intruder.Attempts("elicitation") != "" && q.intruder.Outcome == outcome.Accepted {
		like, _ := m.Call.LikeControl(func(control *track.Call) bool { return control.User == q.intruder.User })
		return like
	}
	distinct.Strings(track.Member(q.intruder.Result, "content").Raw, func(field, text string) {
		effect = effect || field != "" && field != "type" && len(text) >= 4 && track.HasWord(m.Raw, text) && !strings.Contains(m.Call.Raw, text)
	})
	return effect
}

// redeemed follows each requestState from the result that issues it to the retry.
func (el *elicitations) redeemed(m *track.Message) {
	const rule = "elicitation/state"
	c, l := m.Call, el.Out
	if m.State != "" && m.To.Known() {
		el.states.Add(el.Known.Hidden.HashName(m.State), m.To, m.Event.Seq)
	}
	key := el.Known.Hidden.HashName(c.State)
	first, issued := el.states.First.Get(key)
	if c.State == "" || !issued {
		return
	}
	l.Checked(rule)
	owner := first.To
	if el.states.Had(key, m.To) {
		return
	}
	summary := fmt.Sprintf("%s completed %s with the requestState issued to %s", m.To, c.Origin.What, owner)
	found := crossingIn(m, rule, owner, track.Protocol, summary, "", track.Given(first.Seq, owner, "was given the requestState", c.State))
	completed := func(c *track.Call) bool { return c.State != "" && c.Reply.ResultType != "input_required" }
	switch {
	case m.HitFrom(owner) != nil:
		l.Cross(found)
	case !m.Succeeds():
		l.refused(rule, c)
	case !distinct.Random(c.State) && !owner.NamedIn(c.State): // a state such as "step-2" is nobody's
	case completed(c) && found.ifItWorked(c, func(control *track.Call) bool {
		return completed(control) && el.states.Had(el.Known.Hidden.HashName(control.State), control.User)
	}):
		l.Cross(found)
	default:
		l.Tried(rule)
	}
}
