package report

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/rules"
)

func wantPaths(t *testing.T, doc string, want map[string]string) {
	t.Helper()
	for path, value := range want {
		if got := gjson.Get(doc, path+"|@ugly").Raw; got != value {
			t.Errorf("%s = %s, want %s", path, got, value)
		}
	}
}

func TestSARIF(t *testing.T) {
	doc := render(t, SARIF, sample(t), Options{ConfigPath: "./ci/my config.yaml"})
	wantPaths(t, doc, map[string]string{
		"version": `"2.1.0"`, "runs.#": "1",
		"runs.0.results.#.level": `["error","error","warning","note"]`,
		"runs.0.results.#.partialFingerprints.primaryLocationLineHash":       `["3f9c1e0a52b7:1","77ab01d9e3c4:1","9d2e44b1a0f8:1","c0ffee123456:1"]`,
		"runs.0.results.#.suppressions.0.justification":                      `["waived until 2027-03-01: fix ships in 2.1"]`,
		"runs.0.results.0.locations.0.physicalLocation.artifactLocation.uri": `"ci/my%20config.yaml"`,
		"runs.0.invocations.0.toolExecutionNotifications.#.level":            `["warning","note","warning","warning"]`,
	})
	for _, result := range gjson.Get(doc, "runs.0.results").Array() {
		if id := gjson.Get(doc, "runs.0.tool.driver.rules."+result.Get("ruleIndex").Raw+".id"); id.Str != result.Get("ruleId").Str {
			t.Errorf("the index of %s leads to %s", result.Get("ruleId"), id)
		}
	}
}

func TestSARIFIsEmptyOnlyOnACleanRun(t *testing.T) {
	wantPaths(t, render(t, SARIF, quiet(analyzers.OK), Options{}), map[string]string{"runs.0.results": "[]"})
	doc := render(t, SARIF, quiet(analyzers.Inconclusive, analyzers.Doubt{Cause: "only one identity"}), Options{})
	wantPaths(t, doc, map[string]string{
		"runs.0.results.#.ruleId": `["run/inconclusive"]`,
		"runs.0.results.0.locations.0.physicalLocation.artifactLocation.uri": `"crosstalk.yaml"`,
	})
	wantAll(t, gjson.Get(doc, "runs.0.results.0.message.text").Str, "only one identity")
}

func TestSARIFMessagesHoldNoLinksOrPlaceholders(t *testing.T) {
	r := sample(t)
	r.Findings[0].Summary = `\[a](http://a.test) {0}`
	wantAll(t, gjson.Get(render(t, SARIF, r, Options{}), "runs.0.results.0.message.text").Str, `\\\[a\](http://a.test) {{0}}`)
}

func TestEveryDelegationRuleMarksAClaim(t *testing.T) {
	delegation, _ := rules.FindClass("delegation")
	for _, rule := range delegation.Rules {
		f := sample(t).Findings[1]
		f.Rule, f.Outbound = rule.ID, nil
		if !slices.ContainsFunc(compareClaims(f), func(c claim) bool { return c.AtFault }) {
			t.Errorf("%s marks none", rule.ID)
		}
	}
}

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

func TestMarkdownStandsByItself(t *testing.T) {
	wantAll(t, render(t, Markdown, sample(t), Options{}),
		"# Crosstalk: LEAK\n",
		"- **Target:** `https://staging.example.com/mcp`\n- **Authorized by:** security team, ticket 41\n",
		"bob was told that `note://alice/secret` changed",
		"### WAIVED: listing/items",
		"| **subject** (at fault) | `bob` | `alice` |",
		"did not exercise:** `listing/completion`, `notification/log`",
		"**Not used by two identities:** tool `export_notes`, resource `board://team`",
		"\n    crosstalk probe --target https://staging.example.com/mcp\n")
}

// GitHub acts on more than the Markdown grammar does.
func TestMarkdownMentionsNobody(t *testing.T) {
	for _, word := range []string{"@alice", "#12", "a/b#12", ":smile:", "a:smile:b", "$x$", "a.test", "WWW.a"} {
		if got := prose("see " + word); !strings.Contains(got, "`") {
			t.Errorf("%s is left live: %s", word, got)
		}
	}
}

func TestMarkdownFitsAJobSummary(t *testing.T) {
	doc := render(t, Markdown, crowd(t, 40, 8000), Options{})
	if len(doc) > 1<<20 {
		t.Errorf("%d bytes", len(doc))
	}
	wantAll(t, doc, "8,000 leaks", " more findings\n", "\n- and ", "## To repeat this run")
}
