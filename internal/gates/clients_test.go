//go:build gates

package gates

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// tour is one session's calls: plain ones, one with progress, and one during
// which the server asks the client something.
type tour struct {
	SSE      bool                  `json:"sse"`
	Calls    []*mcp.CallToolParams `json:"calls"`
	Resource string                `json:"resource"`
}

// tourist takes a tour as one user, and returns all that it got as JSON.
type tourist func(t *testing.T, to route, revision, token string, plan tour) string

func goTourist(t *testing.T, to route, revision, token string, plan tour) string {
	u := connect(t, to, revision, token)
	defer u.Close()
	seen := []any{check(u.ListTools(u.ctx, nil))(t).Tools}
	for _, call := range plan.Calls {
		result := check(u.CallTool(u.ctx, &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": "p"}, Name: call.Name, Arguments: call.Arguments}))(t)
		if result.IsError {
			t.Errorf("%s failed: %s", call.Name, check(json.Marshal(result))(t))
		}
		seen = append(seen, result.Content)
	}
	seen = append(seen, check(u.ReadResource(u.ctx, &mcp.ReadResourceParams{URI: plan.Resource}))(t).Contents)
	return string(check(json.Marshal(map[string]any{"results": seen, "progress": u.progress.Load()}))(t))
}

func typeScriptTourist(major string) tourist {
	return func(t *testing.T, to route, _, token string, plan tour) string {
		cmd := node(t, "tour.mjs", major, to.url, string(check(json.Marshal(plan))(t)))
		cmd.Env = append(append(cmd.Env, to.env()...), "TOKEN="+token)
		return start(t, cmd).succeed()
	}
}

// TestSDKClients shows that the official clients get the same from the official
// servers directly, in reverse mode and in forward mode, and that Crosstalk
// understood all of it.
func TestSDKClients(t *testing.T) {
	type arguments = map[string]any
	goTour := func(asks string, with arguments) tour {
		return tour{Resource: "test://static-text", Calls: []*mcp.CallToolParams{
			{Name: "test_simple_text"}, {Name: "test_image_content"}, {Name: "test_tool_with_progress"}, {Name: asks, Arguments: with},
		}}
	}
	npmTour := func(sse bool) tour {
		return tour{SSE: sse, Resource: "demo://resource/static/document/architecture.md", Calls: []*mcp.CallToolParams{
			{Name: "echo", Arguments: arguments{"message": "héllo"}},
			{Name: "get-tiny-image", Arguments: arguments{}},
			{Name: "trigger-long-running-operation", Arguments: arguments{"duration": 0.15, "steps": 3}},
			{Name: "trigger-sampling-request", Arguments: arguments{"prompt": "hello"}},
		}}
	}
	servers := []struct {
		name, revision string
		start          func(*testing.T, string) string
		plan           tour
	}{
		{"go-sdk", "2026-07-28", goEverything, goTour("test_input_required_result_sampling", arguments{})},
		{"go-sdk", "2025-11-25", goEverything, goTour("test_sampling", arguments{"prompt": "hello"})},
		{"server-everything", "2025-11-25", npmEverything, npmTour(false)},
		{"server-everything", "2024-11-05", npmEverything, npmTour(true)},
	}
	clients := map[string]tourist{"go": goTourist, "typescript-1": typeScriptTourist("v1"), "typescript-2": typeScriptTourist("v2")}
	for _, server := range servers {
		t.Run(server.name+"/"+server.revision, func(t *testing.T) {
			target := server.start(t, server.revision)
			users := newTwoUsers(t, "")
			alice, bob := users.token("alice"), users.token("bob")
			for name, take := range clients {
				if name == "typescript-1" && server.revision == "2026-07-28" {
					continue // it stops at 2025-11-25
				}
				t.Run(name, func(t *testing.T) {
					direct := take(t, route{url: target}, server.revision, alice, server.plan)
					if !strings.Contains(direct, `"progress":true`) || !strings.Contains(direct, "sampled") {
						t.Fatalf("the tour had no progress or no sampling: %s", direct)
					}
					run, reverse, forward := twoUsers{t, users.dir, users.issuer}.watch(target)
					if got := take(t, reverse, server.revision, alice, server.plan); got != direct {
						t.Errorf("in reverse mode alice got\n%s\nand directly\n%s", got, direct)
					}
					if got := take(t, forward, server.revision, bob, server.plan); got != direct {
						t.Errorf("in forward mode bob got\n%s\nand directly\n%s", got, direct)
					}
					// Each used one mode, so with two identities neither mode was bypassed.
					result := run.finish().wantClean("response/reply", "notification/progress")
					if len(result.Identities) != 2 {
						t.Errorf("Crosstalk saw %+v, want alice and bob", result.Identities)
					}
				})
			}
		})
	}
}
