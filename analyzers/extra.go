package analyzers

import (
	"github.com/crosstalk/crosstalk/analyzers/internal/check"
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Analyzer is a check of your own, for Options.Extra.
type Analyzer struct {
	// Rule is what the analyzer checks. It needs an ID of the form class/name
	// that no built-in rule has, and a Fix.
	Rule rules.Rule
	// Observe sees every event, in order. To keep audits repeatable it should
	// read no clock and do no I/O. If it panics, its rule is inconclusive.
	Observe func(*Pass)
}

// Pass is an Analyzer's view of one event. It is valid until Observe returns.
type Pass struct {
	Event *traffic.Event
	// Caller is who made the exchange that the event belongs to. It is not Known
	// for an anonymous or unidentified caller, or for any other kind of event.
	Caller traffic.Identity

	in     check.Env
	rule   string
	caller *track.User
}

// Checked records that the rule had a real chance to fire on the caller's
// traffic. The rule is ok once it had one for two identities and never fired.
func (p *Pass) Checked() {
	p.in.Out.Checked(p.rule)
	p.in.Out.Watched(p.rule, p.caller)
}

// Report records a leak to the caller in the event. Owner is whose data it was,
// if anyone's, and the summary says in one sentence who got whose what. What the
// policy lets the two share is not reported.
func (p *Pass) Report(owner traffic.Identity, summary string) {
	got := track.Received(p.Event, p.caller, summary, "")
	p.in.Out.Cross(check.Candidate{
		Rule: p.rule, Owner: p.in.Known.Users.ByID[owner], Recipient: p.caller, Basis: track.Declared,
		Summary: summary, Evidence: []track.Evidence{got},
	})
}

func (extra Analyzer) check(in check.Env) check.Check {
	return check.Check{Class: extra.Rule.ID, Event: func(e *traffic.Event, x *track.Exchange) {
		pass := Pass{Event: e, in: in, rule: extra.Rule.ID}
		if e.Kind == traffic.KindRequest {
			pass.caller = in.Known.Users.Of(e.Caller)
		} else if x != nil {
			pass.caller = x.User
		}
		if pass.caller != nil {
			pass.Caller = pass.caller.ID
		}
		extra.Observe(&pass)
	}}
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
