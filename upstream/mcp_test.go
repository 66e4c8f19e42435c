package upstream_test

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/upstream"
)

func TestOfficialClientInEveryRevision(t *testing.T) {
	for _, version := range []string{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"} {
		t.Run(version, func(t *testing.T) {
			b := start(t, upstream.Options{})
			var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: b.URL() + "/any/path"}
			if version == "2024-11-05" {
				transport = &mcp.SSEClientTransport{Endpoint: b.URL() + "/sse"}
			}
			ctx := t.Context()
			session, err := mcp.NewClient(&mcp.Implementation{Name: "gateway"}, nil).Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			if got := session.InitializeResult().ProtocolVersion; got != version {
				t.Errorf("negotiated %s", got)
			}
			if tools, err := session.ListTools(ctx, nil); err != nil || tools.Tools[0].Name != "lookup" {
				t.Errorf("tools: %v", err)
			}
			if templates, err := session.ListResourceTemplates(ctx, nil); err != nil || len(templates.ResourceTemplates) != 1 {
				t.Errorf("templates: %v", err)
			}
			if read, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "upstream://items/7"}); err != nil || read.Contents[0].URI != "upstream://items/7" {
				t.Errorf("read: %v", err)
			}
			if prompt, err := session.GetPrompt(ctx, &mcp.GetPromptParams{Name: "ask"}); err != nil || len(prompt.Messages) != 1 {
				t.Errorf("prompt: %v", err)
			}
			b.recorded()
			if result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "unlisted", Arguments: map[string]any{"query": "marker"}}); err != nil || result.IsError {
				t.Fatalf("call: %v", err)
			}
			for _, e := range b.recorded() {
				if strings.Contains(string(e.Body), "marker") {
					if inSession := e.Session != ""; inSession == (version == "2026-07-28") {
						t.Errorf("session %q", e.Session)
					}
					return
				}
			}
			t.Error("the call was not recorded")
		})
	}
}

func TestEachInitializeGetsItsOwnSession(t *testing.T) {
	b := start(t, upstream.Options{})
	seen := map[string]bool{"": true}
	for range 20 {
		id := b.send("POST", "/", `{"jsonrpc":"2.0","id":1,"method":"initialize"}`).header.Get("Mcp-Session-Id")
		if seen[id] {
			t.Fatalf("session id %q is empty or was issued before", id)
		}
		seen[id] = true
	}
}

func TestJSONRPCEdges(t *testing.T) {
	b := start(t, upstream.Options{})
	meta := func(version string) string {
		return `"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"` + version + `"}}`
	}
	for _, c := range []struct {
		path, body string
		status     int
		pick, want string
	}{
		{"/", `[{"jsonrpc":"2.0","id":9007199254740993,"method":"ping"},{"jsonrpc":"2.0","method":"n"},{"jsonrpc":"2.0","id":"b","method":"ping"}]`, 200, "#.id", `[9007199254740993,"b"]`},
		{"/", `{"jsonrpc":"2.0","id":1,"result":{}}`, 202, "id", ""},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"nothing"}`, 200, "error.code", "-32601"},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"nothing",` + meta("2026-07-28") + `}`, 404, "error.code", "-32601"},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"tools/list",` + meta("2099-01-01") + `}`, 400, "error.code", "-32022"},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"tools/list",` + meta("2026-07-28") + `}`, 200, "result.[resultType,cacheScope,ttlMs]", `["complete","private",0]`},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":[]}`, 200, "result.protocolVersion", `"2025-11-25"`},
		{"/", `[]`, 200, "ok", "true"},
		{"/", `{"jsonrpc":`, 200, "ok", "true"},
		{"/messages?session_id=gone", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, 404, "id", ""},
	} {
		if got := b.send("POST", c.path, c.body); got.status != c.status || gjson.Get(got.body, c.pick).Raw != c.want {
			t.Errorf("%s: got %d %s, want %d and %s", c.body, got.status, got.body, c.status, c.want)
		}
	}
}
