//go:build gates

package gates

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// TestConformance runs the official suite against the Go SDK's conformance
// server, directly and through the proxy. Every check must come out the same.
func TestConformance(t *testing.T) {
	for revision, suite := range map[string][]string{
		"2025-11-25": {"node_modules/conformance-2025/dist/index.js", "server"},
		"2026-07-28": {"node_modules/conformance-2026/dist/index.js", "server", "--requirements", "2026-07-28"},
	} {
		t.Run(revision, func(t *testing.T) {
			// The suite changes the server's lists, so each run gets a server of its own.
			direct := conformance(t, suite, goEverything(t, revision))
			run, reverse, _ := newTwoUsers(t, "").watch(goEverything(t, revision))
			proxied := conformance(t, suite, reverse.url)
			if result := run.finish().wantLeaks(); result.Run.Events < uint64(len(direct)) {
				t.Errorf("the proxy saw only %d events", result.Run.Events)
			}

			passed, checks := 0, 0
			for scenario, want := range direct {
				if got := proxied[scenario]; !slices.Equal(got, want) {
					t.Errorf("%s through the proxy:\n%v\ndirectly:\n%v", scenario, got, want)
				}
				if checks += len(want); !slices.ContainsFunc(want, func(c conformanceCheck) bool { return c.Status == "FAILURE" }) {
					passed++
				}
			}
			if passed == 0 || len(proxied) != len(direct) {
				t.Errorf("the scenarios were %v directly, and %v through the proxy", slices.Sorted(maps.Keys(direct)), slices.Sorted(maps.Keys(proxied)))
			}
			t.Logf("%d of %d scenarios pass directly, with %d checks in all", passed, len(direct), checks)
		})
	}
}

type conformanceCheck struct{ ID, Status string }

// runTime ends the name of the folder with a scenario's results.
var runTime = regexp.MustCompile(`-\d{4}-\d\d-\d\dT.*`)

// conformance returns the checks of each scenario.
func conformance(t *testing.T, suite []string, url string) map[string][]conformanceCheck {
	t.Helper()
	out := t.TempDir()
	start(t, node(t, append(slices.Clone(suite), "--url", url, "--output-dir", out)...)).wait(runLimit)
	scenarios := map[string][]conformanceCheck{}
	for _, file := range check(filepath.Glob(filepath.Join(out, "*", "checks.json")))(t) {
		var checks []conformanceCheck
		if err := json.Unmarshal(check(os.ReadFile(file))(t), &checks); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		// INFO entries are a log, which varies with timing.
		checks = slices.DeleteFunc(checks, func(c conformanceCheck) bool { return c.Status == "INFO" })
		scenarios[runTime.ReplaceAllString(filepath.Base(filepath.Dir(file)), "")] = checks
	}
	return scenarios
}
