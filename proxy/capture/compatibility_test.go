package capture_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/capture"
)

// Each capture in testdata/format1 is of a real "crosstalk probe" of a practice
// server, and the JSON beside it is what the first version's report on it promised. Users
// keep such captures and waive findings by fingerprint, so when this fails, mend
// the code. Never record these files again.
func TestFormat1GivesTheSameVerdicts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/format1/*.jsonl*")
	if len(paths) == 0 {
		t.Fatal("there are no captures")
	}
	for _, path := range paths {
		name, _, _ := strings.Cut(path, ".")
		t.Run(filepath.Base(name), func(t *testing.T) {
			var want analyzers.Result
			text, err := os.ReadFile(name + ".json")
			if err == nil {
				err = json.Unmarshal(text, &want)
			}
			audit := analyzers.New(analyzers.Options{})
			if err == nil {
				err = capture.Read([]capture.Input{{Path: path}}, capture.ReadOptions{}, audit)
			}
			if err != nil {
				t.Fatal(err)
			}
			got := audit.Result()

			if got.Verdict != want.Verdict || got.Run.Events != want.Run.Events {
				t.Errorf("got %s from %d events, want %s from %d", got.Verdict, got.Run.Events, want.Verdict, want.Run.Events)
			}
			// The rules that were unexercised are not listed, so a later version may see more.
			for _, rule := range want.Rules {
				// Only an attempt breaks these, so honest traffic never showed them to hold.
				if rule.Verdict == analyzers.OK && (rule.ID == "session/borrowed" || rule.ID == "elicitation/answer") {
					continue
				}
				if !slices.ContainsFunc(got.Rules, func(r analyzers.RuleResult) bool { return r.ID == rule.ID && r.Verdict == rule.Verdict }) {
					t.Errorf("%s is no longer %s", rule.ID, rule.Verdict)
				}
			}
			if got, want := promised(got.Findings), promised(want.Findings); got != want {
				t.Errorf("the findings are\n%s\nwant\n%s", got, want)
			}
		})
	}
}

// promised leaves out the wording, the evidence and the order.
func promised(findings []analyzers.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintln(f.Fingerprint, f.Rule, f.Verdict, f.Owner, f.Recipient))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
