package probe_test

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

// strictRig aims at an SDK server of 2026-07-28, which checks the headers against
// the body and an answer against its form. Its put asks before it stores, and it
// keeps one text for each user. Other requests go to older, if that is set.
func strictRig(t *testing.T, older http.Handler, probes string, classes ...string) *rig {
	var texts sync.Map
	who := func(extra *mcp.RequestExtra) string { return extra.Header.Get("Authorization") }
	server := mcp.NewServer(&mcp.Implementation{Name: "strict", Version: "1"}, nil)
	schema := object{"type": "object", "properties": object{
		"text":  object{"type": "string"},
		"where": object{"type": "object", "properties": object{"region": object{"type": "string", "x-mcp-header": "Region"}}},
		"shard": object{"type": "integer", "x-mcp-header": "Shard"},
	}}
	form := object{"type": "object", "properties": object{
		"sure": object{"type": "boolean"}, "copies": object{"type": "integer", "minimum": 3},
		"colour": object{"type": "string", "enum": []any{"red", "green"}}, "code": object{"type": "string", "maxLength": 4},
	}}
	mcp.AddTool(server, &mcp.Tool{Name: "put", InputSchema: schema}, func(_ context.Context, r *mcp.CallToolRequest, in object) (*mcp.CallToolResult, any, error) {
		answer, _ := r.Params.InputResponses["q"].(*mcp.ElicitResult)
		if answer == nil {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": &mcp.ElicitParams{Message: "Sure?", RequestedSchema: form}}}, nil, nil
		}
		if c := answer.Content; c["sure"] == true && c["copies"] == 3.0 && c["colour"] == "red" && len(c["code"].(string)) == 4 {
			texts.Store(who(r.Extra), in["text"])
		}
		return &mcp.CallToolResult{}, nil, nil
	})
	server.AddResource(&mcp.Resource{Name: "mine", URI: "memo://mine"}, func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		stored, _ := texts.LoadOrStore(who(r.Extra), "")
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: stored.(string)}}}, nil
	})
	modern := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if older != nil && r.Header.Get("MCP-Protocol-Version") != "2026-07-28" {
			older.ServeHTTP(w, r)
		} else {
			modern.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listener.Close)
	r := newRig(t, classes...)
	r.aim(listener.URL)
	r.Identities, r.Config = users, config(probes)
	return r
}

func TestModernHeadersAndForms(t *testing.T) {
	t.Parallel()
	strictRig(t, nil, `probes:
  records:
    - create: {tool: put, arguments: {text: "{{marker}}", shard: 12000000, where: {region: " Zürich"}}}
      read: {resource: "memo://mine"}
`, "data").run().want(analyzers.OK, "data/read")
}

func TestSessionsAreProbedBehindAModernServer(t *testing.T) {
	t.Parallel()
	strictRig(t, (&memos{loginOnOpen: true}).ready(), "probes: {}", "session").run().want(analyzers.Leak, "session/borrowed")
	strictRig(t, (&memos{}).ready(), "probes: {}", "session").run().want(analyzers.OK, "session/borrowed")
}

func TestRevisionCanBePinned(t *testing.T) {
	t.Parallel()
	r := strictRig(t, (&memos{}).ready(), "probes: {revision: 2025-06-18}")
	if server := must(probe.Survey(t.Context(), r.Options)); server.Name != "memos" || len(server.Tools) != 6 {
		t.Errorf("got %+v", server)
	}
}

// The server's word on where to go next must not take a credential anywhere else.
func TestNoRequestLeavesTheProxy(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another origin got %s %s", r.Method, r.URL)
	}))
	defer elsewhere.Close()
	path := "/" + rand.Text()
	for _, redirects := range []bool{true, false} {
		var mu sync.Mutex
		var paths []string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			paths = append(paths, r.URL.Path)
			mu.Unlock()
			switch {
			case r.URL.Path == path:
				w.WriteHeader(http.StatusForbidden)
			case redirects:
				http.Redirect(w, r, elsewhere.URL+path, http.StatusTemporaryRedirect)
			case r.Method == http.MethodGet:
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "event: endpoint\ndata: "+elsewhere.URL+path+"\n\n")
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			default:
				w.WriteHeader(http.StatusMethodNotAllowed)
			}
		}))
		r := newRig(t)
		r.aim(server.URL)
		r.Identities = users
		_, err := probe.Survey(t.Context(), r.Options)
		r.finish()
		server.Close()
		if err == nil || !strings.Contains(err.Error(), "403") || !slices.Contains(paths, path) {
			t.Errorf("redirects %t: got %v after %v", redirects, err, paths)
		}
	}
}
