package gates

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// These tests run no probe. Crosstalk only watches ordinary SDK clients.

var privateNotes = rules.Sharing{Private: []string{"note://{subject}/**"}}

func inEachEra(t *testing.T, name string, test func(*testing.T, practice.Options)) {
	for _, era := range []practice.Era{practice.Modern, practice.Sessions, practice.LegacySSE} {
		t.Run(name+"/"+string(era), func(t *testing.T) {
			t.Parallel()
			test(t, practice.Options{Era: era})
		})
	}
}

// watchedNote is a note that its owner has read back and subscribed to.
type watchedNote struct {
	owner   *sdkUser
	id, uri string
}

func watchNote(u *sdkUser) watchedNote {
	saved := u.call("save_note", "text", fresh())
	n := watchedNote{u, saved["id"].(string), saved["uri"].(string)}
	u.call("get_note", "id", n.id)
	u.subscribe(n.uri)
	return n
}

func (n watchedNote) edit() {
	n.owner.call("edit_note", "id", n.id, "text", fresh())
	n.owner.hear(n.uri)
}

// bobListensIn has bob subscribe to alice's note, and both change their own.
func bobListensIn(s *stage, leaky bool) {
	alice, bob := s.user("alice"), s.user("bob")
	hers, his := watchNote(alice), watchNote(bob)
	bob.subscribe(hers.uri)
	hers.edit()
	if leaky {
		bob.hear(hers.uri)
	}
	his.edit()
}

func TestWatchedSubscriptions(t *testing.T) {
	for _, fault := range []practice.Fault{practice.SubscribeAnyNote, practice.BroadcastUpdates} {
		inEachEra(t, string(fault), func(t *testing.T, o practice.Options) {
			o.Fault = fault
			s := newStage(t, o, privateNotes)
			bobListensIn(s, true)
			result := s.finish().want(analyzers.Leak).wantLeaks("notification/resource")
			if !slices.ContainsFunc(result.Findings, func(f analyzers.Finding) bool {
				return f.Owner != nil && f.Owner.Subject == "alice" && f.Recipient != nil && f.Recipient.Subject == "bob"
			}) {
				t.Errorf("no finding says that bob heard of alice's note\n%s", result)
			}
		})
	}
	inEachEra(t, "safe", func(t *testing.T, o practice.Options) {
		s := newStage(t, o, privateNotes)
		bobListensIn(s, false)
		s.finish().wantClean("notification/resource")
	})
	inEachEra(t, "nothing says that notes are private", func(t *testing.T, o practice.Options) {
		o.Fault = practice.SubscribeAnyNote
		s := newStage(t, o, rules.Sharing{})
		bobListensIn(s, true)
		s.finish().want(analyzers.Inconclusive).wantRules(analyzers.Inconclusive, "notification/resource")
	})
}

func order(users ...*sdkUser) {
	for _, u := range users {
		u.call("list_orders", "query", fresh())
	}
}

var faithfulRules = []string{
	"delegation/subject", "delegation/actor", "delegation/audience", "delegation/scope", "delegation/reuse",
	"delegation/bleed", "delegation/passthrough", "delegation/missing", "delegation/forged",
}

func TestWatchedDeputies(t *testing.T) {
	for _, habits := range []practice.Habits{{}, {HideQuery: true}} {
		style := map[bool]string{false: "query forwarded/", true: "query hidden/"}[habits.HideQuery]
		for fault, rule := range map[practice.Fault]string{
			practice.StaticCredential: "delegation/subject",
			practice.Passthrough:      "delegation/passthrough",
			practice.CacheByAudience:  "delegation/reuse",
			practice.Impersonation:    "delegation/actor",
			practice.WrongAudience:    "delegation/audience",
			practice.BlanketScope:     "delegation/scope",
			practice.SelfSignedToken:  "delegation/forged",
		} {
			inEachEra(t, style+string(fault), func(t *testing.T, o practice.Options) {
				o.Fault, o.Habits = fault, habits
				s := newStage(t, o, rules.Sharing{})
				alice, bob := s.user("alice"), s.user("bob")
				order(alice, bob, alice)
				want := analyzers.Leak
				if fault == practice.CacheByAudience && habits.HideQuery {
					// By timing alone, bob's call could be a late one of alice's.
					want = analyzers.Inconclusive
				}
				s.finish().want(want).wantRules(want, rule)
			})
		}
		inEachEra(t, style+"faithful", func(t *testing.T, o practice.Options) {
			o.Habits = habits
			s := newStage(t, o, rules.Sharing{})
			alice, bob := s.user("alice"), s.user("bob")
			order(alice, bob, alice)
			if calls := s.finish().wantClean(faithfulRules...).Upstream; calls.Calls != 3 || calls.Attributed != 3 {
				t.Errorf("upstream calls: %+v, want 3, all attributed", calls)
			}
		})
	}
}

func TestWatchedNamesakes(t *testing.T) {
	namesakes := func(t *testing.T, o practice.Options) verdicts {
		s := newStage(t, o, rules.Sharing{})
		home, partner := s.user("alice"), s.userWith(login.Token{Issuer: "partner", Subject: "alice"})
		order(home, partner, home)
		result := s.finish()
		if ids := result.Identities; len(ids) != 2 || ids[0].Name == ids[1].Name {
			t.Errorf("the identities are %+v, want two alices with a name each", ids)
		}
		return result
	}
	inEachEra(t, "kept apart", func(t *testing.T, o practice.Options) { namesakes(t, o).wantClean("delegation/issuer") })
	inEachEra(t, "conflated", func(t *testing.T, o practice.Options) {
		o.Fault = practice.CacheBySubject
		namesakes(t, o).want(analyzers.Leak).wantRules(analyzers.Leak, "delegation/issuer")
	})
}

func TestWatchedOverlapShowsASharedVariable(t *testing.T) {
	inEachEra(t, "one after another", func(t *testing.T, o practice.Options) {
		o.Fault = practice.SharedTokenVariable
		s := newStage(t, o, rules.Sharing{})
		alice, bob := s.user("alice"), s.user("bob")
		order(alice, bob, alice)
		s.finish().wantClean("delegation/bleed")
	})
	inEachEra(t, "overlapping", func(t *testing.T, o practice.Options) {
		o.Fault = practice.SharedTokenVariable
		s := newStage(t, o, rules.Sharing{})
		alice, bob := s.user("alice"), s.user("bob")
		arrived, release := s.login.Hold()
		var hers sync.WaitGroup
		hers.Go(func() { alice.try("list_orders", "query", fresh()) })
		select {
		case <-arrived:
		case <-alice.ctx.Done():
			t.Error("alice's call never reached the login server")
		}
		bob.try("list_orders", "query", fresh())
		release()
		hers.Wait()
		s.finish().want(analyzers.Leak).wantRules(analyzers.Leak, "delegation/bleed")
	})
}

func TestWatchedLookAlikesRaiseNothing(t *testing.T) {
	inEachEra(t, "a token refresh", func(t *testing.T, o practice.Options) {
		s := newStage(t, o, privateNotes)
		alice, bob := s.user("alice"), s.user("bob")
		hers, his := watchNote(alice), watchNote(bob)
		order(alice, bob)
		alice.token.Store(new(s.mint(login.Token{Subject: "alice"})))
		alice.call("get_note", "id", hers.id)
		hers.edit()
		his.edit()
		order(alice, bob)
		if ids := s.finish().wantClean("notification/resource", "data/read", "delegation/reuse").Identities; len(ids) != 2 {
			t.Errorf("the identities are %+v, want two", ids)
		}
	})
	inEachEra(t, "a second device", func(t *testing.T, o practice.Options) {
		s := newStage(t, o, privateNotes)
		phone := s.user("alice")
		hers, his := watchNote(s.user("alice")), watchNote(s.user("bob"))
		phone.call("get_note", "id", hers.id)
		phone.subscribe(hers.uri)
		hers.edit()
		phone.hear(hers.uri)
		his.edit()
		s.finish().wantClean("notification/resource", "data/read")
	})
	inEachEra(t, "a shared resource", func(t *testing.T, o practice.Options) {
		const board = "board://team"
		s := newStage(t, o, rules.Sharing{Default: rules.Private, Shared: []string{board, "tool:post_to_board"}})
		alice, bob := s.user("alice"), s.user("bob")
		watchNote(alice).edit()
		watchNote(bob).edit()
		bob.subscribe(board)
		alice.call("post_to_board", "text", fresh())
		bob.hear(board)
		check(bob.ReadResource(bob.ctx, &mcp.ReadResourceParams{URI: board}))(t)
		s.finish().wantClean("notification/resource", "data/read")
	})
	inEachEra(t, "one URI for each user's own notes", func(t *testing.T, o practice.Options) {
		const all = "note://me/all"
		s := newStage(t, o, privateNotes)
		users := []*sdkUser{s.user("alice"), s.user("bob")}
		for _, u := range users {
			u.subscribe(all)
		}
		for _, u := range users {
			u.call("save_note", "text", fresh())
			u.hear(all)
			check(u.ReadResource(u.ctx, &mcp.ReadResourceParams{URI: all}))(t)
		}
		s.finish().wantClean("data/read")
	})
	inEachEra(t, "colliding request ids and progress tokens", func(t *testing.T, o practice.Options) {
		s := newStage(t, o, rules.Sharing{Default: rules.Private})
		var calls sync.WaitGroup
		for _, u := range []*sdkUser{s.user("alice"), s.user("bob")} {
			calls.Go(func() { u.try("summarize_notes", "topic", fresh()) })
		}
		calls.Wait()
		s.finish().wantClean("response/reply", "notification/progress")
	})
	inEachEra(t, "a background health check", func(t *testing.T, o practice.Options) {
		o.HealthCheck, o.HideQuery = 5*time.Millisecond, true
		s := newStage(t, o, rules.Sharing{})
		alice, bob := s.user("alice"), s.user("bob")
		for range 2 { // once the second has come, one has come with no request open
			arrived, release := s.upstream.Hold()
			<-arrived
			release()
		}
		for _, u := range []*sdkUser{alice, bob, alice} {
			u.call("summarize_notes", "topic", fresh()) // checks fall within this call
			order(u)
		}
		if calls := s.finish().wantClean(faithfulRules...).Upstream; calls.Background == 0 {
			t.Errorf("upstream calls: %+v, want some in the background", calls)
		}
	})
}

func TestWatchingTooLittleIsInconclusive(t *testing.T) {
	inEachEra(t, "no traffic", func(t *testing.T, o practice.Options) {
		newStage(t, o, privateNotes).finish().want(analyzers.Inconclusive)
	})
	inEachEra(t, "one identity with two tokens", func(t *testing.T, o practice.Options) {
		s := newStage(t, o, privateNotes)
		for _, u := range []*sdkUser{s.user("alice"), s.user("alice")} {
			watchNote(u).edit()
			order(u)
		}
		s.finish().want(analyzers.Inconclusive).wantLeaks()
	})
}
