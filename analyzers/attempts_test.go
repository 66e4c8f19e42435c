package analyzers

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// made lists the attempts that came to more than not being tried.
func made(r *Result) string {
	var list []string
	for _, a := range r.Attempts {
		if a.Calls > 0 || !slices.Contains([]Status{StatusUntried, StatusSkipped, StatusInapplicable}, a.Status) {
			list = append(list, fmt.Sprint(a.Name, " ", a.Attempt, " ", a.Status))
		}
	}
	return strings.Join(list, ", ")
}

func TestWhatEachKindOfAttemptCameTo(t *testing.T) {
	no := toolError("nein")
	guess := func(status int, reply string) func(*script) {
		return sweepOf(func(s *swept) {
			s.read("get", no)
			s.note(bob, traffic.Note{Kind: traffic.NoteGuess, Operation: "tool:get", Value: traffic.TryScope, Rule: "data/read"})
			s.send(bob, toolCall(1, "get", `{"id":"*"}`)).reply(status, reply)
		})
	}
	for want, play := range map[string]func(*script){
		"get read held, get scope guessed": guess(200, no),
		"get read held, get scope leak":    guess(200, says(secret)),
		"get read held, get scope untried": guess(500, ""),
		"get read untried":                 sweepOf(func(s *swept) { s.read("get", `{"id":1,"error":{"code":-32601}}`) }),
		"get read held, get other leak": sweepOf(func(s *swept) {
			s.read("get", no)
			s.tool(bob, "get", `{"id":2}`, secret)
		}),
		"edit write leak, get read held": sweepOf(func(s *swept) {
			s.read("get", no)
			s.write(bob, traffic.TryReference, says("done"), secret, intruderMarker, secretB)
		}),
		// These two are one finding, as they have one scheme.
		"note://a/{id} other leak, note://b/{id} other leak": func(s *script) {
			s.rpc(alice, "resources/templates/list", "{}", `{"resourceTemplates":[{"uriTemplate":"note://a/{id}"},{"uriTemplate":"note://b/{id}"}]}`)
			s.save(alice, secret)
			s.read(bob, "note://a/1", secret)
			s.read(bob, "note://b/1", secret)
		},
		"": func(s *script) {
			s.save(alice, secret)
			s.save(bob, secretB)
		},
	} {
		if r, _ := (scenario{policy: private, play: play}).result(); made(r) != want {
			t.Errorf("got %q, want %q", made(r), want)
		}
	}
}

func TestAnOperationOfUnnamedCallersIsNotCalledUnused(t *testing.T) {
	r, _ := scenario{play: func(s *script) {
		for _, key := range []string{"0a1b2c3d", "4e5f6a7b"} {
			s.tool(&traffic.Credential{Fingerprint: key}, "get", "{}", "fine")
		}
	}}.result()
	if len(r.Coverage) != 1 || !strings.Contains(r.Coverage[0].Reason, "could not be told apart") {
		t.Errorf("got %+v", r.Coverage)
	}
}

func TestFindingsThatAreNotKeptAreSaidToBeMissing(t *testing.T) {
	s := newScript(private)
	s.save(alice, secret)
	for user := range 142 {
		for tool := range 142 {
			s.tool(token(fmt.Sprint("user", user)), fmt.Sprint("get", tool), field("n", fmt.Sprint(user)), secret)
		}
	}
	r := s.audit.Result()
	if len(r.Findings) != 20_000 || !slices.ContainsFunc(r.Doubts, func(d Doubt) bool { return strings.Contains(d.Cause, "more findings") }) {
		t.Errorf("%d findings, and the doubts %+v", len(r.Findings), r.Doubts)
	}
}

func TestFindingsWithLargeTokensAreBoundedInBytes(t *testing.T) {
	s, tenth := newScript(rules.Policy{}), strings.Repeat("x", track.MaxHeld/10)
	for user := range 30 {
		s.relay(token(fmt.Sprint("user", user)), fmt.Sprint(secret, user), exchanged("user0", func(c *traffic.Credential) { c.Client = tenth }))
	}
	r, held := s.audit.Result(), 0
	for _, f := range r.Findings {
		held += track.Excess(f.Outbound.Size())
	}
	if r.Verdict != Leak || held < track.MaxHeld || held > 2*track.MaxHeld || !strings.Contains(fmt.Sprint(r.Doubts), "more findings") {
		t.Errorf("%s: %d findings hold %d bytes, and the doubts are %+v", r.Verdict, len(r.Findings), held, r.Doubts)
	}
}
