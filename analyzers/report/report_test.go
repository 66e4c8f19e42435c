package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var forms = map[string]form{"text": Text, "json": JSON, "sarif": SARIF, "junit": JUnit, "markdown": Markdown, "html": HTML}

// sample has two leaks, a waived and an inferred finding, and every optional part.
func sample(t testing.TB) *analyzers.Result {
	t.Helper()
	data, err := os.ReadFile("testdata/result.json")
	if err != nil {
		t.Fatal(err)
	}
	return decode[*analyzers.Result](t, string(data))
}

// quiet is a run without findings, in which two rules held.
func quiet(verdict analyzers.Verdict, doubts ...analyzers.Doubt) *analyzers.Result {
	return &analyzers.Result{
		Verdict: verdict, Doubts: doubts,
		Identities: []analyzers.Caller{{Name: "alice", Identity: traffic.Identity{Subject: "alice"}}, {Name: "bob", Identity: traffic.Identity{Subject: "bob"}}},
		Rules: []analyzers.RuleResult{
			{ID: "write/update", Class: "write", Verdict: analyzers.OK, Checked: 1},
			{ID: "write/delete", Class: "write", Verdict: analyzers.OK, Checked: 2},
		},
	}
}

// crowd is the sample with many identities and findings.
func crowd(t testing.TB, identities, findings int) *analyzers.Result {
	r := sample(t)
	first := r.Findings[0]
	r.Identities, r.Findings = nil, nil
	for i := range identities {
		name := fmt.Sprintf("user%03d", i)
		r.Identities = append(r.Identities, analyzers.Caller{Name: name, Identity: traffic.Identity{Subject: name}})
	}
	for i := range findings {
		f := first
		f.Fingerprint = fmt.Sprintf("%012x", i)
		f.Owner, f.Recipient = &r.Identities[identities-1-i%identities].Identity, &r.Identities[i/identities%identities].Identity
		r.Findings = append(r.Findings, f)
	}
	return r
}

func render(t testing.TB, write form, r *analyzers.Result, o Options) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out, r, o); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func decode[T any](t testing.TB, doc string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(doc), &v); err != nil {
		t.Fatalf("%v in\n%s", err, doc)
	}
	return v
}

func wantAll(t *testing.T, doc string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(doc, part) {
			t.Errorf("missing %q", part)
		}
	}
	if t.Failed() {
		t.Log(clip(doc, 20000))
	}
}

func TestJSONHoldsTheWholeResult(t *testing.T) {
	r := sample(t)
	r.Findings[0].Summary = "exact \x1b \u202e \U000e0041 <b> text"
	doc := render(t, JSON, r, Options{})
	if !strings.HasPrefix(doc, "{\n  \"schema\": \"crosstalk/report/1\",\n  \"verdict\": \"leak\",") {
		t.Errorf("starts with %q", doc[:80])
	}
	if got := decode[*analyzers.Result](t, doc); !reflect.DeepEqual(got, r) {
		t.Errorf("got back %+v", got)
	}
}

func TestJSONListsAreNeverNull(t *testing.T) {
	wantAll(t, render(t, JSON, &analyzers.Result{}, Options{}), `"findings": []`, `"identities": []`, `"rules": []`)
	wantAll(t, render(t, JSON, &analyzers.Result{Findings: make([]analyzers.Finding, 1)}, Options{}), `"evidence": []`)
}

func TestEveryFormTellsOfFindingsDoubtsAndWaivers(t *testing.T) {
	for name, write := range forms {
		t.Run(name, func(t *testing.T) {
			wantAll(t, render(t, write, sample(t), Options{}),
				"3f9c1e0a52b7", "77ab01d9e3c4", "9d2e44b1a0f8", "XID-13", "XID-10", "Key the token cache",
				"a reply was too large", "test with smaller records", "no tool that starts a task",
				"fix ships in 2.1", "expired", "waiting for the SDK", "unused", "0123456789ab",
				"tool:get_note", "security team, ticket 41")
		})
	}
}

func TestEveryFormIsRepeatableAndLeavesTheResultAlone(t *testing.T) {
	for name, write := range forms {
		r, want := poisoned(t, "\x1b"), poisoned(t, "\x1b")
		if first, second := render(t, write, r, Options{}), render(t, write, r, Options{}); first != second {
			t.Errorf("%s differs from one call to the next", name)
		}
		if !reflect.DeepEqual(r, want) {
			t.Errorf("%s changed the result", name)
		}
	}
}

func TestEveryFormCopesWithAnEmptyResult(t *testing.T) {
	bare := &analyzers.Result{Verdict: analyzers.Inconclusive, Findings: []analyzers.Finding{{Evidence: make([]analyzers.Evidence, 1)}}}
	for name, write := range forms {
		for _, r := range []*analyzers.Result{{Verdict: analyzers.Inconclusive}, bare} {
			if doc := render(t, write, r, Options{}); !strings.Contains(strings.ToLower(doc), "inconclusive") {
				t.Errorf("%s does not give the verdict:\n%s", name, doc)
			}
		}
	}
}

type fullDisk struct{}

var errFull = errors.New("no space left")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestEveryFormReportsAFailedWrite(t *testing.T) {
	for name, write := range forms {
		if err := write(fullDisk{}, sample(t), Options{}); !errors.Is(err, errFull) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func BenchmarkForms(b *testing.B) {
	r := crowd(b, 40, 500)
	for name, write := range forms {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				render(b, write, r, Options{})
			}
		})
	}
}
