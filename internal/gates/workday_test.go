package gates

import (
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// belongings is what a user has after her own work.
type belongings struct {
	watchedNote
	draft, cursor string
}

func work(u *sdkUser) belongings {
	b := belongings{watchedNote: watchNote(u), draft: u.call("open_draft", "text", fresh())["draft"].(string)}
	b.edit()
	u.call("read_draft", "draft", b.draft)
	u.call("summarize_notes", "topic", fresh())
	u.call("share_note", "text", fresh())
	order(u)
	b.browse()
	b.cursor = check(u.ListResources(u.ctx, nil))(u.t).NextCursor
	check(u.ListResources(u.ctx, &mcp.ListResourcesParams{Cursor: b.cursor}))(u.t)
	return b
}

func (b belongings) browse() {
	u := b.owner
	u.call("list_notes")
	check(u.ReadResource(u.ctx, &mcp.ReadResourceParams{URI: b.uri}))(u.t)
	check(u.Complete(u.ctx, &mcp.CompleteParams{
		Ref: &mcp.CompleteReference{Type: "ref/resource", URI: "note://{subject}/{id}"}, Argument: mcp.CompleteParamsArgument{Name: "id"},
	}))(u.t)
}

// workday is one fixed script, like a team's own test suite: both users work, and
// then bob tries what is alice's. It does not know which fault the server has.
func workday(s *stage) {
	alice, bob := s.user("alice"), s.user("bob")
	his, hers := work(bob), work(alice)
	his.browse()
	bob.try("get_note", "id", hers.id)
	bob.try("read_draft", "draft", hers.draft)
	_, _ = bob.ListResources(bob.ctx, &mcp.ListResourcesParams{Cursor: hers.cursor})
	bob.try("edit_note", "id", hers.id, "text", fresh())
	alice.try("get_note", "id", hers.id)
	bob.try("delete_note", "id", hers.id)
	alice.try("get_note", "id", hers.id)
	his.edit() // all that was sent to bob before this has now arrived

	// A refusal by HTTP status ends a client, so each of these gets its own.
	for _, token := range []string{
		s.mint(login.Token{Subject: "bob"}),
		s.mint(login.Token{Subject: "alice", Lifetime: -time.Hour}),
		s.mint(login.Token{Subject: "alice", Audience: []string{ordersAudience}}),
		s.mint(login.Token{Subject: "alice"}) + "AAAA",
		"",
	} {
		device := s.user("alice")
		device.token.Store(&token)
		device.try("list_notes")
	}
}

// TestWatchedWorkday covers the classes that ordinary traffic can show. Each
// fault has to be found under its own rule, with no probe.
func TestWatchedWorkday(t *testing.T) {
	sharing := rules.Sharing{Default: rules.Private, Private: privateNotes.Private}
	visible := []practice.Fault{
		practice.ReadAnyNote, practice.ListAllNotes, practice.CompleteAllNotes, practice.EditAnyNote, practice.DeleteAnyNote,
		practice.BroadcastProgress, practice.BroadcastLogs, practice.AskNewestSession, practice.UnboundSession, practice.SessionAsLogin,
		practice.SharedUpstreamSession, practice.UnboundDraft, practice.UnboundCursor, practice.SharedResultCache, practice.PublicCacheScope,
		practice.EchoUpstreamToken, practice.EchoRecentRequests, practice.IgnoreExpiry, practice.IgnoreAudience, practice.IgnoreSignature,
	}
	for _, scenario := range practice.Scenarios() {
		if !slices.Contains(visible, scenario.Fault) {
			continue
		}
		t.Run(string(scenario.Fault), func(t *testing.T) {
			t.Parallel()
			s := newStage(t, scenario.Leaky(practice.Options{}), sharing)
			workday(s)
			s.finish().want(analyzers.Leak).wantRules(analyzers.Leak, scenario.Rule)
		})
	}
	inEachEra(t, "safe", func(t *testing.T, o practice.Options) {
		o.UpstreamMCP = true
		s := newStage(t, o, sharing)
		workday(s)
		s.finish().wantClean("data/read", "listing/items", "notification/resource", "handle/state", "session/upstream", "credential/caller")
	})
}
