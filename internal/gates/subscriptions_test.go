//go:build gates

package gates

import (
	"slices"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

// TestSubscriptions watches servers that know no owners, and so tell every
// subscriber. That is no fault of theirs: the config declares a resource alice's,
// to show that Crosstalk sees the crossing in other people's traffic.
func TestSubscriptions(t *testing.T) {
	for _, target := range []struct {
		name, revision string
		start          func(*testing.T, string) string
		uri            string
		// trigger is a tool that each subscriber calls to get updates, if one is needed.
		trigger string
	}{
		{"go-sdk", "2026-07-28", goEverything, "test://watched-resource", ""},
		{"server-everything", "2025-11-25", npmEverything, "demo://resource/alice/diary", "toggle-subscriber-updates"},
	} {
		watch := func(t *testing.T, sharing string) verdicts {
			users := newTwoUsers(t, sharing)
			run, reverse, _ := users.watch(target.start(t, target.revision))
			for _, name := range []string{"alice", "bob"} {
				u := connect(t, reverse, target.revision, users.token(name))
				u.subscribe(target.uri)
				if target.trigger != "" {
					u.call(target.trigger)
				}
				u.hear(target.uri)
				u.Close()
			}
			return run.finish()
		}
		t.Run(target.name+"/private", func(t *testing.T) {
			t.Parallel()
			pattern := map[string]string{"go-sdk": target.uri, "server-everything": "demo://resource/{subject}/**"}[target.name]
			result := watch(t, `sharing: {private: ["`+pattern+`"]}`).want(analyzers.Leak).wantLeaks("notification/resource")
			if !slices.ContainsFunc(result.Findings, func(f analyzers.Finding) bool {
				return f.Basis == analyzers.Declared && f.Recipient != nil && f.Recipient.Subject == "bob"
			}) {
				t.Errorf("no finding says that bob heard of what was declared private\n%s", result)
			}
		})
		t.Run(target.name+"/shared", func(t *testing.T) {
			t.Parallel()
			if result := watch(t, `sharing: {shared: ["`+target.uri+`"]}`); len(result.Findings) > 0 {
				t.Errorf("a shared resource raised something\n%s", result)
			}
		})
	}
}
