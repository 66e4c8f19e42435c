package analyzers

import (
	"github.com/crosstalk/crosstalk/analyzers/internal/check"
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Analyzer is a check of your own, for Options.Extra. It sets the hooks that it
// needs. To keep audits repeatable they should read no clock, do no I/O and change
// nothing that they are shown. If one panics, its rule is inconclusive.
type Analyzer struct {
	// Rule is what the analyzer checks. It needs an ID of the form class/name
	// that no built-in rule has, and a Fix. A policy may require its class.
	Rule rules.Rule
	// Observe sees every event, in order, before the hooks below see what it means.
	Observe func(*Pass)
	// Asked sees what a client sent, and Ended the same once its outcome is known.
	Asked, Ended func(*Pass, *Call)
	// Heard sees what the server sent to a client.
	Heard func(*Pass, *Message)
	// Upstream sees a call that reached an upstream.
	Upstream func(*Pass, *UpstreamCall)
}

// What the built-in checks see.
type (
	// Known is all that is known of the run so far: its users, policy, values and resources.
	Known = track.State
	// Call is one request of a client's, with its user, outcome and reply.
	Call = track.Call
	// Message is one thing that the server sent, with the call that it answers and
	// the Hits in it: what it holds of other users'.
	Message = track.Message
	// UpstreamCall is a call that reached an upstream, with who caused it.
	UpstreamCall = track.UpstreamCall
)

// Pass is an Analyzer's view of one event. It is valid until the hook returns.
type Pass struct {
	Event *traffic.Event
	// Caller is who made the exchange that the event belongs to, or caused the
	// upstream call. It is not Known for an anonymous or unidentified caller.
	Caller traffic.Identity
	Known  *Known

	out    *check.Report
	rule   string
	caller *track.User
}

// Checked records that the rule had a real chance to fire on the caller's
// traffic. The rule is ok once it had one for two identities and never fired.
func (p *Pass) Checked() {
	p.out.Checked(p.rule)
	p.out.Watched(p.rule, p.caller)
}

// Tried records that the server held against an attempt to break the rule.
func (p *Pass) Tried() { p.out.Tried(p.rule) }

// Report records a leak to the caller in the event. Owner is whose data it was,
// if anyone's, and the summary says in one sentence who got whose what. What the
// policy lets the two share is not reported.
func (p *Pass) Report(owner traffic.Identity, summary string) {
	p.out.Cross(check.Candidate{
		Rule: p.rule, Owner: p.Known.Users.ByID[owner], Recipient: p.caller, Basis: track.Declared,
		Summary: summary, Evidence: []track.Evidence{track.Received(p.Event, p.caller, summary, "")},
	})
}

func (extra Analyzer) check(in check.Env) check.Check {
	passOf := func(e *traffic.Event, caller *track.User) *Pass {
		p := &Pass{Event: e, Known: in.Known, out: in.Out, rule: extra.Rule.ID, caller: caller}
		if caller != nil {
			p.Caller = caller.ID
		}
		return p
	}
	ofCall := func(c *Call) *Pass { return passOf(c.Event, c.User) }
	return check.Check{
		Class: extra.Rule.ID, Asked: hook(extra.Asked, ofCall), Ended: hook(extra.Ended, ofCall),
		Heard:    hook(extra.Heard, func(m *Message) *Pass { return passOf(m.Event, m.To) }),
		Upstream: hook(extra.Upstream, func(u *UpstreamCall) *Pass { return passOf(u.Event, u.By()) }),
		Event: func(e *traffic.Event, x *track.Exchange) {
			switch {
			case extra.Observe == nil:
			case e.Kind == traffic.KindRequest:
				extra.Observe(passOf(e, in.Known.Users.Of(e.Caller)))
			case x != nil:
				extra.Observe(passOf(e, x.User))
			default:
				extra.Observe(passOf(e, nil))
			}
		},
	}
}

func hook[T any](own func(*Pass, T), passOf func(T) *Pass) func(T) {
	if own == nil {
		return nil
	}
	return func(subject T) { own(passOf(subject), subject) }
}

// rule looks a rule up among the built-in and the extra ones.
func (a *Audit) rule(id string) rules.Rule {
	for _, extra := range a.options.Extra {
		if extra.Rule.ID == id {
			return extra.Rule
		}
	}
	rule, _ := rules.Find(id)
	return rule
}
