package report

import (
	"encoding/xml"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

func suiteOf(t *testing.T, r *analyzers.Result) junitSuite {
	t.Helper()
	var doc junitSuites
	if err := xml.Unmarshal([]byte(render(t, JUnit, r, Options{})), &doc); err != nil {
		t.Fatal(err)
	}
	return doc.Suite
}

func TestJUnitHasACasePerRule(t *testing.T) {
	r := sample(t)
	suite := suiteOf(t, r)
	if want := (junitCounts{Tests: 14, Failures: 2, Errors: 1, Skipped: 4}); suite.junitCounts != want || suite.Time != "4.250" {
		t.Fatalf("counts %+v, time %s", suite.junitCounts, suite.Time)
	}
	for i, c := range suite.Cases {
		rule := r.Rules[i]
		if c.Name != rule.ID || (c.Failure != nil) != (rule.Verdict == analyzers.Leak) ||
			(c.Error != nil) != (rule.Verdict == analyzers.Inconclusive) || (c.Skipped != nil) != (rule.Verdict == analyzers.Unexercised) {
			t.Errorf("%s is %s, but its case is %+v", rule.ID, rule.Verdict, c)
		}
	}
	wantAll(t, suite.Cases[5].Failure.Message, "bob was told")
	wantAll(t, suite.Cases[1].Output, "waived until 2027-03-01")
}

func TestJUnitIsGreenOnlyOnACleanRun(t *testing.T) {
	if got := suiteOf(t, quiet(analyzers.OK)).junitCounts; got != (junitCounts{Tests: 2}) {
		t.Errorf("clean: %+v", got)
	}
	suite := suiteOf(t, quiet(analyzers.Inconclusive, analyzers.Doubt{Cause: "task is required"}))
	if suite.junitCounts != (junitCounts{Tests: 3, Errors: 1}) {
		t.Fatalf("inconclusive: %+v", suite.junitCounts)
	}
	wantAll(t, suite.Cases[2].Error.Text, "task is required")
}
