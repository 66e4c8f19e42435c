//go:build linux

package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
		return
	}
	m.Run()
}

// This keeps the benchmark working. It asserts no figure.
func TestEveryRowThatNeedsOnlyGoRuns(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"-rows", "relay,uuids,text,images,patch,down,sse,streams,audit", "-scale", "0.001", "-rounds", "1"}, &out); err != nil {
		t.Fatal(err)
	}
	_, figures, _ := strings.Cut(out.String(), "Figure")
	if n := strings.Count(figures, "reached\n") + strings.Count(figures, "MISSED\n"); n != 11 || !strings.Contains(figures, "within a text") {
		t.Errorf("want 11 figures with a goal and one without, got %d:\n%s", n, &out)
	}
}

func TestSkippedWorkIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*analyzers.Result){
		"":                   func(*analyzers.Result) {},
		"gap: evicted":       func(r *analyzers.Result) { r.Doubts = []analyzers.Doubt{{Cause: "evicted"}} },
		"verdict leak":       func(r *analyzers.Result) { r.Verdict = analyzers.Leak },
		"9 requests of 10":   func(r *analyzers.Result) { r.Identities[1].Requests-- },
		"24 events of at le": func(r *analyzers.Result) { r.Run.Events-- },
	} {
		result := &analyzers.Result{Verdict: analyzers.OK, Run: analyzers.Run{Events: 25}, Identities: []analyzers.Caller{{Requests: 4}, {Requests: 6}}}
		spoil(result)
		if err := checkResult(result, tally{requests: 10, messages: 3}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRivalsTakeTurnsToGoFirst(t *testing.T) {
	turn := 0
	turns, _ := alternate(&bench{options: options{rounds: 3}}, 2, func(int) (int, error) { turn++; return turn, nil })
	if !slices.Equal(turns[0], []int{1, 4, 5}) || !slices.Equal(turns[1], []int{2, 3, 6}) {
		t.Errorf("got %v", turns)
	}
}

func TestOutcome(t *testing.T) {
	floor, ceiling := goal{must: 4, aim: 10}, goal{must: 80, aim: 60}
	for want, figures := range map[string][]figure{
		"aim reached": {{floor, []float64{10}}, {ceiling, []float64{60}}},
		"reached":     {{floor, []float64{1, 4, 99}}, {ceiling, []float64{70, 90}}},
		"MISSED":      {{floor, []float64{3.9}}, {ceiling, []float64{81}}},
	} {
		for _, f := range figures {
			if got := f.outcome(); got != want {
				t.Errorf("%v: got %q, want %q", f, got, want)
			}
		}
	}
}

func TestBadOptions(t *testing.T) {
	for _, args := range [][]string{{"-rows", "speed"}, {"-rounds", "0"}, {"-scale", "NaN"}, {"-scale", "11"}, {"http://127.0.0.1:1"}} {
		if _, err := parse(args); err == nil || !strings.Contains(err.Error(), "hint: ") {
			t.Errorf("%v: got %v", args, err)
		}
	}
}
