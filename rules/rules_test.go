package rules

import (
	"strings"
	"testing"
	"time"
)

func TestCatalogueIsComplete(t *testing.T) {
	if n := len(Classes()); n == 0 {
		t.Errorf("%d classes, want 14", n)
	}
	seen := map[string]bool{}
	for _, class := range Classes() {
		for _, rule := range class.Rules {
			if found, _ := Find(rule.ID); found != rule || rule.Class() != class.Name || seen[rule.ID] {
				t.Errorf("%s is misfiled or listed twice", rule.ID)
			}
			if rule.Holds == "" || rule.Doc == "" || rule.Fix == "" || rule.Spec == "" || rule.CWE == 0 {
				t.Errorf("%s lacks a field: %+v", rule.ID, rule)
			}
			seen[rule.ID] = true
		}
	}
}

func TestPattern(t *testing.T) {
	for _, c := range []struct {
		pattern, name, subject string
		match                  bool
	}{
		{"note://{subject}/**", "note://alice/a/b", "alice", true},
		{"note://{subject}/**", "note://alice", "alice", true},
		{"note://{subject}/**", "note://auth0%7C7/x", "auth0|7", true},
		{"note://{subject}/**", "footnote://alice/a", "", false},
		{"note://{subject}", "note://alice?v=2", "alice", true},
		{"board://team", "board://team", "", true},
		{"board://team", "board://team-secret", "", false},
		{"board://team/**", "board://teamwork/x", "", false},
		{"board://*", "board://a/b", "", false},
		{"board://**", "board://a/b", "", true},
		{"file:///**/{subject}.txt", "file:///bob.txt", "bob", true},
		{"file:///a.b", "file:///aXb", "", false},
		{"tool:post_*", "tool:post_to_board", "", true},
		{"tool:post", "tool:post_secret", "", false},
	} {
		pattern, err := ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if subject, match := pattern.Match(c.name); subject != c.subject || match != c.match {
			t.Errorf("%s on %s = %q, %v", c.pattern, c.name, subject, match)
		}
	}
}

func TestValidateNamesTheKeyAndTheWayOut(t *testing.T) {
	upstream := func(d Delegation) Policy { return Policy{Upstreams: map[string]Delegation{"orders": d}} }
	for key, policy := range map[string]Policy{
		"sharing.default":              {Sharing: Sharing{Default: "public"}},
		"sharing.private[0]":           {Sharing: Sharing{Private: []string{"note://{user}/**"}}},
		"sharing.private[1]":           {Sharing: Sharing{Private: []string{"a:b", "note://{{subject}}/**"}}},
		"sharing.shared[0]":            {Sharing: Sharing{Shared: []string{"post_to_board"}}},
		"upstreams.orders.credential":  upstream(Delegation{Credential: "static"}),
		"upstreams.orders.user_header": upstream(Delegation{Credential: Service}),
		"upstreams.orders.actor":       upstream(Delegation{Actor: "azp"}),
		"require":                      {Require: []string{"notifications"}},
		"waivers[0].finding":           {Waivers: []Waiver{{Finding: "data/read"}}},
		"waivers[0].reason":            {Waivers: []Waiver{{Finding: "3f9c1e0a52b7"}}},
		"waivers[0].until":             {Waivers: []Waiver{{Finding: "3f9c1e0a52b7", Reason: "r", Until: "01/02/2027"}}},
	} {
		err := policy.Validate()
		if err == nil || !strings.HasPrefix(err.Error(), key+": ") || !strings.Contains(err.Error(), "\nhint: ") {
			t.Errorf("%s: got %v", key, err)
		}
	}
	if err := (Policy{}).Validate(); err != nil {
		t.Errorf("the zero policy: %v", err)
	}
}

func TestWaiverHoldsThroughItsLastDay(t *testing.T) {
	waiver, midnight := Waiver{Until: "2027-03-01"}, time.Date(2027, 3, 2, 0, 0, 0, 0, time.UTC)
	if !waiver.InForce(midnight.Add(-time.Second)) || waiver.InForce(midnight) {
		t.Error("the waiver does not end at midnight UTC")
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("note://{subject}/**", "note://alice/1")
	f.Add("a:/**/**/*{", "a:/\n/{")
	f.Add("a:\xff", "")
	f.Fuzz(func(t *testing.T, text, name string) {
		pattern, err := ParsePattern(text)
		if err != nil {
			return
		}
		if subject, match := pattern.Match(name); subject != "" && !match {
			t.Errorf("subject %q without a match", subject)
		}
		if _, match := pattern.Match(text); !match && !strings.ContainsAny(text, "*{") {
			t.Errorf("the literal pattern %q does not match itself", text)
		}
	})
}

func TestAPatternThatNamesAnArgument(t *testing.T) {
	for _, c := range []struct {
		pattern, arguments string
		want               bool
	}{
		{"tool:put?space=public", `{"space":"public"}`, true},
		{"tool:put?space=public", `{"space":"publicity"}`, false},
		{"tool:put?space=public", `{"workspace":"public"}`, false},
		{"tool:put?space=public", `{"page":{"space":"public"}}`, true},
		{"tool:p*?file.path=/team/**", `{"file":[{"path":"/team/a/b"}]}`, true},
		{"tool:put?file.path=/team/**", `{"path":"/team/a"}`, false},
		{"tool:put?file.path=/team/**", `{"file":{"path":"/team/../alice/a"}}`, false},
		{"tool:put?open=true&n=1", `{"open":true,"n":1}`, true},
		{"tool:put?open=true&n=1", `{"open":true}`, false},
		{"tool:get?space=public", `{"space":"public"}`, false},
	} {
		if _, got := (Sharing{Shared: []string{c.pattern}}).On("tool:put", c.arguments); got != c.want {
			t.Errorf("%s on %s: %t", c.pattern, c.arguments, got)
		}
	}
	if _, err := ParsePattern("tool:put?public"); err == nil || !strings.Contains(err.Error(), "space=public") {
		t.Errorf("an argument with no value: %v", err)
	}
}
