package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/rules"
)

// Result returns the judgement of all that has been observed so far, as if the
// run ended now.
func (a *Audit) Result() *Result {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := a.settled()
	r := &Result{
		Run: a.run, Identities: []Caller{}, Findings: []Finding{}, Upstream: l.calls,
		Skipped: slices.Clone(a.probe.skipped), Rounds: slices.Clone(a.causes.rounds), Coverage: a.coverage.list(),
	}
	r.Run.Required = slices.Clone(a.run.Required)
	named := map[*user]bool{}
	for _, e := range l.sorted() {
		r.Findings = append(r.Findings, l.finding(e))
		named[e.owner], named[e.recipient] = true, true
	}
	for _, u := range a.users.all {
		if u.accepted > 0 && !u.spare || named[u] {
			r.Identities = append(r.Identities, Caller{Name: u.name, Identity: u.id, Requests: u.accepted})
		}
	}
	r.Waivers = a.waivers(r.Findings)

	alone := len(a.users.accepted()) < 2
	if alone {
		a.explainSolitude(l)
	}
	for _, rule := range a.rules() {
		r.Rules = append(r.Rules, judgeRule(l, rule, r.Findings, alone))
	}
	if !alone {
		a.demandExercise(l, r)
	}
	for _, d := range l.doubts {
		if !d.hidden && (len(d.affects) != 1 || !l.leaked(d.affects[0])) {
			r.Doubts = append(r.Doubts, Doubt{Cause: d.cause, Fix: d.fix, Affects: d.affects, Count: d.count})
		}
	}
	switch has := func(v Verdict) bool {
		return slices.ContainsFunc(r.Rules, func(rule RuleResult) bool { return rule.Verdict == v })
	}; {
	case has(Leak):
		r.Verdict = Leak
	case has(Inconclusive) || len(r.Doubts) > 0:
		r.Verdict = Inconclusive
	default:
		r.Verdict = OK
	}
	return r
}

func (a *Audit) rules() (all []rules.Rule) {
	for _, class := range rules.Classes() {
		all = append(all, class.Rules...)
	}
	for _, extra := range a.options.Extra {
		all = append(all, extra.Rule)
	}
	return all
}

func judgeRule(l *ledger, rule rules.Rule, findings []Finding, alone bool) RuleResult {
	class, _ := rules.FindClass(rule.Class())
	t := l.tally(rule.ID)
	r := RuleResult{ID: rule.ID, Class: rule.Class(), XID: class.XID, Verdict: Unexercised, Checked: t.checked, Note: t.note}
	exercised, unsettled := t.done, ""
	for _, f := range findings {
		if f.Rule != rule.ID {
			continue
		}
		exercised, r.Checked = true, max(r.Checked, f.Count)
		switch {
		case f.Waiver != nil:
			r.Note = "a finding is waived"
		case f.Verdict == Leak:
			r.Verdict, r.Note = Leak, ""
			return r
		default:
			unsettled = cmp.Or(unsettled, f.Summary)
		}
	}
	for _, d := range l.doubts {
		if d.covers(rule) && (exercised || d.firm) {
			unsettled = cmp.Or(unsettled, d.cause)
		}
	}
	if unsettled != "" {
		r.Verdict, r.Note = Inconclusive, unsettled
	} else if exercised && !alone {
		r.Verdict = OK
	}
	return r
}

// explainSolitude says why there are fewer than two identities, and hides the
// doubts that only follow from that.
func (a *Audit) explainSolitude(l *ledger) {
	d := doubt{fix: "send traffic as two users, each with their own credential"}
	var turnedAway []string
	refusedAny := false
	for _, u := range a.users.all {
		if u.accepted == 0 && !u.spare && u.turnedAway != "" && len(turnedAway) < 3 {
			turnedAway = append(turnedAway, fmt.Sprintf("%s was never accepted: %s", u, u.turnedAway))
			refusedAny = refusedAny || u.refused
		}
	}
	explained := slices.ContainsFunc(l.doubts, func(d doubt) bool { return d.root || a.wire.requests == 0 })
	switch accepted := a.users.accepted(); {
	case a.wire.requests > 0 && a.wire.unreachable == a.wire.requests:
		d.cause, d.fix = "the server could not be reached", "start the server, and check the target's address"
	case refusedAny:
		d.cause, d.fix = strings.Join(turnedAway, "; "), "give each identity a credential that the server accepts; crosstalk doctor checks them"
	case len(turnedAway) > 0:
		d.cause, d.fix = strings.Join(turnedAway, "; "), "look for a hang or a crash in the server's log; a probe waits longer with --timeout"
	case explained:
	case len(a.probe.skipped) > 0 && !slices.ContainsFunc(l.doubts, func(d doubt) bool { return d.probed }):
		skipped := a.probe.skipped[0]
		d.cause, d.fix = skipped.Affects[0]+" could not be probed: "+skipped.Cause, cmp.Or(skipped.Fix, "probe another class")
	case a.wire.requests == 0:
		d.cause, d.fix = "no MCP traffic was seen", "point the clients at the proxy's URL, with the server's own path"
		if a.wire.others > 0 {
			d.cause += fmt.Sprintf("; requests of other kinds: %d", a.wire.others)
		}
	case len(accepted) == 1:
		d.cause = fmt.Sprintf("only one identity was seen (%s), and a leak takes two", accepted[0])
	case a.users.anonymous > 0:
		d.cause, d.fix = "no request carried a valid credential", d.fix+"; for an API key or a cookie, name its header under identities"
	default:
		d.cause = "the server accepted no request"
	}
	first := true
	for i := range l.doubts {
		if l.doubts[i].probed {
			l.doubts[i].hidden, first = !first, false
		}
	}
	if d.cause != "" {
		d.count = 1
		l.doubts = slices.Insert(l.doubts, 0, d)
	}
}

// demandExercise doubts a run in which a required class, or every rule, went unexercised.
func (a *Audit) demandExercise(l *ledger, r *Result) {
	exercised := func(class string) bool {
		return slices.ContainsFunc(r.Rules, func(rule RuleResult) bool {
			return rule.Verdict != Unexercised && (class == "" || rule.Class == class)
		})
	}
	for _, class := range a.run.Required {
		if exercised(class) {
			continue
		}
		d := doubt{cause: class + " is required and was not exercised", affects: []string{class},
			fix: "send traffic of that kind as two users, or run crosstalk probe " + class}
		if i := slices.IndexFunc(r.Skipped, func(s Doubt) bool { return rules.Rule{ID: s.Affects[0]}.Class() == class }); i >= 0 {
			d.cause, d.fix = d.cause+": "+r.Skipped[i].Cause, cmp.Or(r.Skipped[i].Fix, "stop requiring the class")
		}
		l.doubt(d)
	}
	if !exercised("") && len(l.doubts) == 0 {
		l.gap("no rule was exercised by two identities", "have two users call the server's tools, or run crosstalk probe")
	}
}

func (a *Audit) waivers(findings []Finding) (results []WaiverResult) {
	for _, w := range a.policy.Waivers {
		result := WaiverResult{Finding: w.Finding, Reason: w.Reason, Until: w.Until, State: Unused}
		if !w.InForce(a.run.Started) {
			result.State = Expired
		} else if slices.ContainsFunc(findings, func(f Finding) bool { return f.Fingerprint == w.Finding }) {
			result.State = Applied
		}
		results = append(results, result)
	}
	return results
}
