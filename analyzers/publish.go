package analyzers

import (
	"cmp"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Result returns the judgement of all that has been observed so far, as if the
// run ended now.
func (a *Audit) Result() *Result {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := terms{required: a.run.Required, waived: func(fingerprint string) bool { return a.waiver(fingerprint) != nil }}
	for _, class := range rules.Classes() {
		t.rules = append(t.rules, class.Rules...)
	}
	for _, extra := range a.options.Extra {
		t.rules = append(t.rules, extra.Rule)
	}
	j := a.judge.conclude(a.settle(), t)
	a.out.reset()

	r := &Result{Verdict: Verdict(j.verdict), Run: a.run, Identities: []Caller{}, Findings: []Finding{}, Upstream: UpstreamCalls(j.calls)}
	r.Run.Required = slices.Clone(a.run.Required)
	r.Doubts, r.Skipped = each(j.doubts, publicDoubt), each(j.skipped, publicDoubt)
	r.Rounds, r.Coverage = each(a.known.causes.rounds, publicRound), each(a.known.coverage.list(), publicCoverage)
	named := map[*user]bool{}
	for _, f := range j.findings {
		r.Findings = append(r.Findings, a.finding(f))
		named[f.owner], named[f.recipient] = true, true
	}
	for _, u := range a.known.users.all {
		if u.accepted > 0 && !u.spare || named[u] {
			r.Identities = append(r.Identities, Caller{Name: u.name, Identity: u.id, Requests: u.accepted})
		}
	}
	for _, ruled := range j.rules {
		class, _ := rules.FindClass(ruled.rule.Class())
		r.Rules = append(r.Rules, RuleResult{
			ID: ruled.rule.ID, Class: ruled.rule.Class(), XID: class.XID, Verdict: Verdict(ruled.verdict), Checked: ruled.checked, Note: ruled.note,
		})
	}
	r.Waivers = a.waivers(r.Findings)
	return r
}

func each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func publicDoubt(d Doubt) Doubt          { return Doubt(d) }
func publicRound(r Round) Round          { return Round(r) }
func publicCoverage(c Coverage) Coverage { return Coverage(c) }
func publicSetting(s Setting) Setting    { return Setting(s) }

func publicEvidence(e Evidence) Evidence {
	return Evidence{
		Seq: e.Seq, Summary: e.Summary, From: Party{Role(e.From.Role), e.From.Name}, To: Party{Role(e.To.Role), e.To.Name},
		Excerpt: e.Excerpt, Focus: e.Focus, Crossing: e.Crossing,
	}
}

func identity(u *user) *traffic.Identity {
	if !u.known() {
		return nil
	}
	return new(u.id)
}

func (a *Audit) finding(f finding) Finding {
	rule := a.rule(f.rule)
	class, _ := rules.FindClass(rule.Class())
	found := Finding{
		Fingerprint: f.fingerprint, Rule: f.rule, Class: rule.Class(), XID: class.XID, Verdict: Leak, Basis: Basis(f.basis), Count: f.count,
		Owner: identity(f.owner), Recipient: identity(f.recipient), Summary: f.summary, Fix: cmp.Or(f.fix, rule.Fix),
		Evidence: each(f.evidence, publicEvidence), Inbound: f.inbound, Outbound: f.outbound, Waiver: a.waiver(f.fingerprint),
	}
	slices.SortStableFunc(found.Evidence, func(a, b Evidence) int { return cmp.Compare(a.Seq, b.Seq) })
	if !f.certain {
		found.Verdict, found.Settle = Inconclusive, each(f.settle, publicSetting)
	}
	return found
}

// waiver returns the waiver in force for a finding, or nil.
func (a *Audit) waiver(fingerprint string) *WaiverResult {
	for _, w := range slices.Backward(a.known.policy.Waivers) {
		if w.Finding == fingerprint && w.InForce(a.run.Started) {
			return &WaiverResult{Finding: w.Finding, Reason: w.Reason, Until: w.Until, State: Applied}
		}
	}
	return nil
}

func (a *Audit) waivers(findings []Finding) (results []WaiverResult) {
	for _, w := range a.known.policy.Waivers {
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
