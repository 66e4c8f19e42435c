package probe_test

import (
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

func TestProbesSpareWhatUsersAlreadyHad(t *testing.T) {
	const missing = "Keine Notiz gefunden"
	eight := func(text string) []string { return strings.Split(strings.Repeat("|"+text, 8), "|")[1:] }
	onePad := oneMemoProbes + "      delete: {tool: drop}\n"
	run, wait := sideBySide(t)
	defer wait()
	for name, c := range map[string]struct {
		server     *memos
		probes     string
		alice, bob []string
		verdict    analyzers.Verdict
		left       int // records of the probe's that may stay
	}{
		"ids counted for each user":  {server: &memos{naming: "own count"}, probes: memoProbes, bob: eight("Fix the login error"), verdict: analyzers.OK},
		"long counted ids":           {server: &memos{naming: "own count", idFormat: "memo-%012d"}, probes: memoProbes, alice: eight("milk"), verdict: analyzers.OK},
		"memos that read as missing": {server: &memos{naming: "own count", softErrors: true, missing: missing}, probes: memoProbes, bob: eight(missing), verdict: analyzers.OK},
		"edits that create":          {server: &memos{naming: "own count", upserts: true}, probes: memoProbes, bob: eight(""), verdict: analyzers.OK},
		"one pad, in use":            {server: &memos{naming: "none"}, probes: onePad, bob: []string{"Call the bank"}, verdict: analyzers.Inconclusive},
		"one pad, alike for both":    {server: &memos{naming: "none"}, probes: onePad, alice: []string{"PIN 1234"}, bob: []string{"PIN 9876"}, verdict: analyzers.OK},
		"a misread id": {
			server: &memos{naming: "count", reporting: "prose"}, probes: memoProbesWith(`{tool: put, arguments: {text: "{{marker}}"}, id_pattern: '(\d+)'}`),
			alice: []string{"the first memo"}, verdict: analyzers.Inconclusive, left: 10,
		},
	} {
		run(name, func(t *testing.T) {
			s := c.server
			r := s.rig(t, c.probes, "write")
			for user, texts := range map[string][]string{"alice": c.alice, "bob": c.bob} {
				for _, text := range texts {
					s.put(user, "", text)
				}
			}
			had := map[[2]string]memo{}
			for slot, m := range s.store {
				had[slot] = *m
			}
			r.run().want(c.verdict)
			for slot, was := range had {
				if now := s.store[slot]; now == nil || *now != was {
					t.Errorf("%v was %v and is %v", slot, was, now)
				}
			}
			if len(s.store) > len(had)+c.left {
				t.Errorf("%d records are left, and there were %d", len(s.store), len(had))
			}
		})
	}
}
