package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/rules"
)

// standing is the verdict on a rule or a run.
type standing string

// The verdicts, under the names that reports give them.
const (
	standsLeak         standing = "leak"
	standsOK           standing = "ok"
	standsInconclusive standing = "inconclusive"
	standsUnexercised  standing = "unexercised"
)

// terms says what a run is judged on.
type terms struct {
	rules []rules.Rule
	// required lists the classes that must be exercised.
	required []string
	// waived reports whether a waiver in force names a finding.
	waived func(fingerprint string) bool
}

// judgement is the verdict on a run, with its reasons.
type judgement struct {
	verdict standing
	// rules has an entry for each of the terms' rules.
	rules []ruling
	// findings lists leaks first.
	findings        []finding
	doubts, skipped []Doubt
	calls           UpstreamCalls
}

// ruling is the verdict on one rule.
type ruling struct {
	rule    rules.Rule
	verdict standing
	checked int
	note    string
}

// judge returns the verdict as it would be if the run ended with a last report.
func (j *judge) conclude(last *report, t terms) *judgement {
	l := j.settled(last)
	r := &judgement{calls: l.calls, skipped: slices.Clone(j.controls.skipped)}
	for _, e := range l.sorted() {
		r.findings = append(r.findings, l.finding(e))
	}
	alone := len(j.known.users.accepted()) < 2
	if alone {
		j.explainTooFewIdentities(l)
	}
	for _, rule := range t.rules {
		r.rules = append(r.rules, judgeRule(l, rule, r.findings, t.waived, alone))
	}
	if !alone {
		demandExercise(l, r, t.required)
	}
	for _, d := range l.doubts {
		if !d.hidden && (len(d.affects) != 1 || !l.leaked(d.affects[0])) {
			r.doubts = append(r.doubts, Doubt{Cause: d.cause, Fix: d.fix, Affects: d.affects, Count: d.count})
		}
	}
	switch has := func(v standing) bool {
		return slices.ContainsFunc(r.rules, func(rule ruling) bool { return rule.verdict == v })
	}; {
	case has(standsLeak):
		r.verdict = standsLeak
	case has(standsInconclusive) || len(r.doubts) > 0:
		r.verdict = standsInconclusive
	default:
		r.verdict = standsOK
	}
	return r
}

func judgeRule(l *ledger, rule rules.Rule, findings []finding, waived func(string) bool, alone bool) ruling {
	t := l.tally(rule.ID)
	r := ruling{rule: rule, verdict: standsUnexercised, checked: t.checked, note: t.note}
	if t.tried {
		r.checked = max(r.checked, 1)
	}
	exercised, unsettled := t.watched || t.tried, ""
	for _, f := range findings {
		if f.rule != rule.ID {
			continue
		}
		exercised, r.checked = true, max(r.checked, f.count)
		switch {
		case waived(f.fingerprint):
			r.note = "a finding is waived"
		case f.certain:
			r.verdict, r.note = standsLeak, ""
			return r
		default:
			unsettled = cmp.Or(unsettled, f.summary)
		}
	}
	for _, d := range l.doubts {
		if d.covers(rule) && (exercised || d.firm) {
			unsettled = cmp.Or(unsettled, d.cause)
		}
	}
	if unsettled != "" {
		r.verdict, r.note = standsInconclusive, unsettled
	} else if exercised && !alone {
		r.verdict = standsOK
	}
	return r
}

// explainTooFewIdentities says why there are fewer than two identities, and hides the
// doubts that only follow from that.
func (j *judge) explainTooFewIdentities(l *ledger) {
	a := j.known
	d := doubt{fix: "send traffic as two users, each with their own credential"}
	var turnedAway []string
	refusedAny := false
	for _, u := range a.users.all {
		if u.accepted == 0 && !u.spare && u.turnedAway != "" && len(turnedAway) < 3 {
			turnedAway = append(turnedAway, fmt.Sprintf("%s was never accepted: %s", u, u.turnedAway))
			refusedAny = refusedAny || u.refused
		}
	}
	explained := slices.ContainsFunc(l.doubts, func(d listedDoubt) bool { return d.root || a.wire.requests == 0 })
	switch accepted := a.users.accepted(); {
	case a.wire.requests > 0 && a.wire.unreachable == a.wire.requests:
		d.cause, d.fix = "the server could not be reached", "start the server, and check the target's address"
	case refusedAny:
		d.cause, d.fix = strings.Join(turnedAway, "; "), "give each identity a credential that the server accepts; crosstalk doctor checks them"
	case len(turnedAway) > 0:
		d.cause, d.fix = strings.Join(turnedAway, "; "), "look for a hang or a crash in the server's log; a probe waits longer with --timeout"
	case explained:
	case len(j.controls.skipped) > 0 && !slices.ContainsFunc(l.doubts, func(d listedDoubt) bool { return d.probed }):
		skipped := j.controls.skipped[0]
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
		l.doubts = slices.Insert(l.doubts, 0, listedDoubt{doubt: d, count: 1})
	}
}

// demandExercise doubts a run in which a required class, or every rule, went unexercised.
func demandExercise(l *ledger, r *judgement, required []string) {
	exercised := func(class string) bool {
		return slices.ContainsFunc(r.rules, func(rule ruling) bool {
			return rule.verdict != standsUnexercised && (class == "" || rule.rule.Class() == class)
		})
	}
	for _, class := range required {
		if exercised(class) {
			continue
		}
		d := doubt{cause: class + " is required and was not exercised", affects: []string{class},
			fix: "send traffic of that kind as two users, or run crosstalk probe " + class}
		if i := slices.IndexFunc(r.skipped, func(s Doubt) bool { return rules.Rule{ID: s.Affects[0]}.Class() == class }); i >= 0 {
			d.cause, d.fix = d.cause+": "+r.skipped[i].Cause, cmp.Or(r.skipped[i].Fix, "stop requiring the class")
		}
		l.doubt(d)
	}
	if !exercised("") && len(l.doubts) == 0 {
		l.gap("no rule was exercised by two identities", "have two users call the server's tools, or run crosstalk probe")
	}
}
