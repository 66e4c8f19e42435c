package analyzers

import (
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

	in     env
	rule   string
	caller *user
}

// Checked records that the rule had a real chance to fire on the caller's
// traffic. The rule is ok once it had one for two identities and never fired.
func (p *Pass) Checked() {
	p.in.out.checked(p.rule)
	p.in.out.exercised(p.rule, p.caller)
}

// Report records a leak to the caller in the event. Owner is whose data it was,
// if anyone's, and the summary says in one sentence who got whose what. What the
// policy lets the two share is not reported.
func (p *Pass) Report(owner traffic.Identity, summary string) {
	got := received(p.Event, p.caller, summary, "")
	p.in.out.cross(crossing{
		rule: p.rule, owner: p.in.known.users.byID[owner], recipient: p.caller, basis: Declared,
		summary: summary, evidence: []Evidence{got},
	})
}

func (extra Analyzer) check(in env) check {
	return check{class: extra.Rule.ID, event: func(e *traffic.Event, x *exchange) {
		pass := Pass{Event: e, in: in, rule: extra.Rule.ID}
		if e.Kind == traffic.KindRequest {
			pass.caller = in.known.users.of(e.Caller)
		} else if x != nil {
			pass.caller = x.user
		}
		if pass.caller != nil {
			pass.Caller = pass.caller.id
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
