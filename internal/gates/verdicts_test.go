package gates

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

// verdicts is a run's result, with the checks that tests make of it.
type verdicts struct {
	*analyzers.Result
	t *testing.T
}

// want checks the verdict of the whole run.
func (v verdicts) want(verdict analyzers.Verdict) verdicts {
	v.t.Helper()
	if v.Verdict != verdict {
		v.t.Errorf("the verdict is %s, want %s\n%s", v.Verdict, verdict, v)
	}
	return v
}

// wantRules checks that each of these rules has this verdict.
func (v verdicts) wantRules(verdict analyzers.Verdict, ids ...string) verdicts {
	v.t.Helper()
	for _, id := range ids {
		if got := v.rule(id).Verdict; got != verdict {
			v.t.Errorf("%s is %q, want %s\n%s", id, got, verdict, v)
		}
	}
	return v
}

// wantLeaks checks that these rules leak and no other does.
func (v verdicts) wantLeaks(ids ...string) verdicts {
	v.t.Helper()
	if got := v.leaks(); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		v.t.Errorf("the leaks are %v, want %v\n%s", got, ids, v)
	}
	return v
}

// wantClean checks that the run is ok, has no finding at all, and exercised these rules.
func (v verdicts) wantClean(exercised ...string) verdicts {
	v.t.Helper()
	if v.Verdict != analyzers.OK || len(v.Findings) > 0 {
		v.t.Errorf("the verdict is %s with %d findings, want ok with none\n%s", v.Verdict, len(v.Findings), v)
		return v
	}
	return v.wantRules(analyzers.OK, exercised...)
}

func (v verdicts) rule(id string) analyzers.RuleResult {
	if i := slices.IndexFunc(v.Rules, func(r analyzers.RuleResult) bool { return r.ID == id }); i >= 0 {
		return v.Rules[i]
	}
	return analyzers.RuleResult{}
}

// leaks returns the sorted ids of the rules that leak.
func (v verdicts) leaks() []string {
	var ids []string
	for _, r := range v.Rules {
		if r.Verdict == analyzers.Leak {
			ids = append(ids, r.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (v verdicts) String() string {
	var b strings.Builder
	for _, f := range v.Findings {
		fmt.Fprintf(&b, "  %s %s (%s): %s\n", f.Verdict, f.Rule, f.Basis, f.Summary)
	}
	for _, d := range v.Doubts {
		fmt.Fprintf(&b, "  doubt %v: %s\n", d.Affects, d.Cause)
	}
	for _, d := range v.Skipped {
		fmt.Fprintf(&b, "  skipped %v: %s\n", d.Affects, d.Cause)
	}
	b.WriteString("  ok:")
	for _, r := range v.Rules {
		if r.Verdict == analyzers.OK {
			b.WriteString(" " + r.ID)
		}
	}
	return b.String()
}
