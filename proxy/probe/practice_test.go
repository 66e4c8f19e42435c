package probe_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/upstream/login"
)

var eras = []practice.Era{practice.Modern, practice.Sessions, practice.LegacySSE}

func scenarioRig(t *testing.T, s practice.Scenario, o practice.Options) *rig {
	r := practiceRig(t, o, s.Class())
	if s.Class() == "delegation" {
		r.Identities = append(r.Identities, minted("partner-alice", "alice", "partner"))
	}
	if o.Fault == practice.RouteRepliesByID {
		r.impatient()
	}
	return r
}

// sideBySide runs eight subtests at once: they mostly wait, and t.Parallel alone
// would allow only as many as there are cores.
func sideBySide(t *testing.T) (run func(name string, test func(*testing.T)), wait func()) {
	t.Parallel()
	slots := make(chan struct{}, 8)
	run = func(name string, test func(*testing.T)) {
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			t.Run(name, test)
		}()
	}
	return run, func() {
		for range cap(slots) {
			slots <- struct{}{}
		}
	}
}

func TestEveryLeakIsCaught(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, s := range practice.Scenarios() {
		for _, era := range s.Eras {
			run(fmt.Sprint(s.Fault, "/", era), func(t *testing.T) {
				scenarioRig(t, s, s.Leaky(practice.Options{Era: era})).run().want(analyzers.Leak, s.Rule)
			})
		}
	}
}

// Each rule must be ok in the safe twin, not just unexercised.
func TestEverySafeTwinIsCleared(t *testing.T) {
	type twin struct {
		class   string
		options string
	}
	rules, first := map[twin][]string{}, map[twin]func(*testing.T) *rig{}
	for _, s := range practice.Scenarios() {
		for _, era := range s.Eras {
			o := s.Safe(practice.Options{Era: era})
			key := twin{s.Class(), fmt.Sprint(era, o.Habits)}
			rules[key] = append(rules[key], s.Rule)
			first[key] = func(t *testing.T) *rig { return scenarioRig(t, s, o) }
		}
	}
	run, wait := sideBySide(t)
	defer wait()
	for key, ids := range rules {
		run(key.class+"/"+key.options, func(t *testing.T) { first[key](t).run().want(analyzers.OK, ids...) })
	}
}

func TestAllClassesClearACorrectServer(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for name, habits := range map[string]practice.Habits{
		"plain":      {},
		"reticent":   {JSONReplies: true, TrimSubscriptions: true, HideQuery: true, CacheTokens: true},
		"mcp behind": {UpstreamMCP: true, CacheTokens: true},
	} {
		for _, era := range slices.Concat(eras, []practice.Era{"2025-06-18", "2025-03-26"}) {
			if name != "plain" && !slices.Contains(eras[:2], era) {
				continue
			}
			run(fmt.Sprint(name, "/", era), func(t *testing.T) {
				practiceRig(t, practice.Options{Era: era, Habits: habits}).run().want(analyzers.OK, "data/read", "notification/resource", "delegation/bleed")
			})
		}
	}
}

func TestMinimalConfigs(t *testing.T) {
	full := config(practice.Probes)
	notes := full.Records[0]
	run, wait := sideBySide(t)
	defer wait()
	for name, c := range map[string]struct {
		config probe.Config
		ok     []string
	}{
		"read":       {probe.Config{Records: []probe.Record{{Create: notes.Create, Read: notes.Read}}}, []string{"data/read", "response/reply", "cache/shared", "admission/expired"}},
		"uri":        {probe.Config{Records: []probe.Record{{Create: notes.Create, URI: notes.URI}}}, []string{"data/read", "listing/items"}},
		"fixed uri":  {probe.Config{Records: []probe.Record{{Create: notes.Create, URI: "note://me/all"}}}, []string{"data/read", "notification/resource"}},
		"delegation": {probe.Config{Delegation: full.Delegation}, []string{"delegation/bleed", "response/reply", "admission/missing"}},
		"tasks":      {probe.Config{Tasks: full.Tasks}, []string{"task/read", "task/change", "admission/signature"}},
	} {
		for _, era := range eras[:2] {
			run(fmt.Sprint(name, "/", era), func(t *testing.T) {
				r := practiceRig(t, practice.Options{Era: era})
				r.Config = c.config
				r.run().want(analyzers.OK, c.ok...)
			})
		}
	}
}

func TestStdio(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	run("no answer to server/discover", func(t *testing.T) {
		r := stdioRig(t, practice.Options{Era: practice.Sessions}, "data")
		r.Identities[0].Env = append(r.Identities[0].Env, "PROBE_TEST_DEAF=1")
		r.run().want(analyzers.OK, "data/read")
	})
	for _, era := range eras[:2] {
		for fault, rule := range map[practice.Fault]string{practice.ReadAnyNote: "data/read", practice.SubscribeAnyNote: "notification/resource"} {
			run(fmt.Sprint(fault, "/", era), func(t *testing.T) {
				stdioRig(t, practice.Options{Era: era, Fault: fault}, "data", "notification").run().want(analyzers.Leak, rule)
			})
		}
		run(fmt.Sprint("safe/", era), func(t *testing.T) {
			stdioRig(t, practice.Options{Era: era}).run().want(analyzers.OK, "data/read", "notification/resource")
		})
	}
}

func TestEachControlMatters(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, era := range eras[:2] {
		control := func(name string, fault practice.Fault, class string, spoil func(*rig), words ...string) {
			run(fmt.Sprint(name, "/", class, "/", era), func(t *testing.T) {
				r := practiceRig(t, practice.Options{Era: era, Fault: fault}, class)
				spoil(r)
				r.run().want(analyzers.Inconclusive).saying(words...)
			})
		}
		hurry := func(r *rig) { r.impatient() }
		control("read always fails", practice.BrokenRead, "data", func(*rig) {}, "alice reads back notes")
		control("read hangs", practice.HangOnRead, "data", hurry, "alice reads back notes", "did not answer")
		control("never notifies", practice.NeverNotify, "notification", hurry, "never heard")
		control("no upstream call", "", "delegation", func(r *rig) { r.Delegation = r.Slow }, "upstream")
		for _, class := range []string{"data", "notification", "delegation"} {
			control("expired token", "", class, func(r *rig) {
				expired := must(r.login.Mint(login.Token{Subject: "bob", Audience: []string{serverAudience}, Lifetime: -time.Hour}))
				r.Identities[1].Token = probe.StaticToken(expired.Reveal())
			}, "expired")
			control("one user", "", class, func(r *rig) { r.Identities[1] = minted("bob", "alice", "") }, "identit")
		}
	}
}

// The legs alone must pass, or the rounds would not be what catches it.
func TestSharedVariableIsCaughtOnlyByOverlap(t *testing.T) {
	o := practiceRig(t, practice.Options{Fault: practice.SharedTokenVariable}, "delegation").run().want(analyzers.Leak, "delegation/bleed")
	if !slices.ContainsFunc(o.Rounds, func(r analyzers.Round) bool { return r.Overlapped }) {
		t.Errorf("no round overlapped: %+v", o.Rounds)
	}
	legs := analyzers.New(analyzers.Options{})
	for _, e := range o.rig.events {
		if e.Note != nil && e.Note.Kind == "round" {
			break
		}
		legs.Observe(e)
	}
	if result := legs.Result(); result.Upstream.Attributed != 3 || result.Verdict == analyzers.Leak {
		t.Errorf("the sequential legs gave %s with %+v", result.Verdict, result.Upstream)
	}
}

func TestStaleNeedsNoScopeToSpare(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, scope := range [][]string{nil, {"orders:read"}} {
		for fault, verdict := range map[practice.Fault]analyzers.Verdict{"": analyzers.OK, practice.CacheByUser: analyzers.Leak} {
			run(fmt.Sprint(scope, fault), func(t *testing.T) {
				r := practiceRig(t, practice.Options{Fault: fault, Habits: practice.Habits{CacheTokens: true}}, "delegation")
				r.Identities[0].Claims.Scope, r.Identities[1].Claims.Scope = scope, scope
				r.run().want(verdict, "delegation/stale")
			})
		}
	}
}

// With a cache, A and B never reach the token endpoint again.
func TestEveryRoundOverlapsDespiteACache(t *testing.T) {
	t.Parallel()
	o := practiceRig(t, practice.Options{Habits: practice.Habits{CacheTokens: true}}, "delegation").run().want(analyzers.OK)
	held := slices.DeleteFunc(o.Rounds, func(r analyzers.Round) bool { return !strings.Contains(r.Step, "held") })
	if len(held) != 4 || slices.ContainsFunc(held, func(r analyzers.Round) bool { return !r.Overlapped || r.Calls != 2 }) {
		t.Errorf("got %+v", held)
	}
}

func TestAdmissionUsesOnlySuppliedTokens(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, supplied := range []bool{false, true} {
		run(fmt.Sprint(supplied), func(t *testing.T) {
			r := practiceRig(t, practice.Options{Fault: practice.IgnoreAudience}, "admission")
			sign := func(subject, audience string) probe.TokenSource {
				return probe.StaticToken(must(r.login.Mint(login.Token{Subject: subject, Audience: []string{audience}})).Reveal())
			}
			r.Identities[0].Token, r.Identities[1].Token = sign("alice", serverAudience), sign("bob", serverAudience)
			if !supplied {
				r.run().want(analyzers.OK, "admission/signature").saying("probes.admission.foreign")
				return
			}
			// Not A's, so that only storing something of his own can show that he is in.
			r.Admission.Foreign = sign("carol", ordersAudience)
			r.run().want(analyzers.Leak, "admission/foreign")
		})
	}
}

func TestAdmissionIsNotBlamedForAnOpenRecord(t *testing.T) {
	t.Parallel()
	for _, fault := range []practice.Fault{practice.ReadAnyNote, practice.SharedResultCache} {
		o := practiceRig(t, practice.Options{Fault: fault}, "admission").run()
		if o.Verdict != analyzers.Leak || slices.ContainsFunc(o.Findings, func(f analyzers.Finding) bool { return f.Class == "admission" }) {
			t.Errorf("%s: %s", fault, o)
		}
	}
}

func TestLateAndBackgroundCalls(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for name, habits := range map[string]practice.Habits{
		"late":         {Late: 150 * time.Millisecond, HideQuery: true},
		"health check": {HealthCheck: 120 * time.Millisecond, HideQuery: true},
	} {
		run(name+"/safe", func(t *testing.T) {
			practiceRig(t, practice.Options{Habits: habits}, "delegation").run().want(analyzers.OK, "delegation/bleed")
		})
		run(name+"/leaky", func(t *testing.T) {
			practiceRig(t, practice.Options{Habits: habits, Fault: practice.CacheByAudience}, "delegation").run().want(analyzers.Leak, "delegation/reuse")
		})
	}
}

// TestThreeProbes is the one to repeat with -count.
func TestThreeProbes(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, era := range eras[:2] {
		for fault, rule := range map[practice.Fault]string{
			"": "", practice.ReadAnyNote: "data/read", practice.SubscribeAnyNote: "notification/resource", practice.SharedTokenVariable: "delegation/bleed",
		} {
			run(fmt.Sprint(fault, "/", era), func(t *testing.T) {
				o := practiceRig(t, practice.Options{Era: era, Fault: fault}, "data", "notification", "delegation").run()
				if fault == "" {
					o.want(analyzers.OK, "data/read", "notification/resource", "delegation/bleed")
				} else {
					o.want(analyzers.Leak, rule)
				}
			})
		}
	}
}

func BenchmarkSafeServer(b *testing.B) {
	for _, set := range []struct {
		name    string
		classes []string
	}{{"three", []string{"data", "notification", "delegation"}}, {"all", nil}} {
		for _, era := range eras[:2] {
			b.Run(fmt.Sprint(set.name, "/", era), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					r := practiceRig(b, practice.Options{Era: era}, set.classes...)
					b.StartTimer()
					r.run().want(analyzers.OK)
				}
			})
		}
	}
}
