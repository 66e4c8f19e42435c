package sweep_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/sweep"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// TestMain doubles as the stdio server.
func TestMain(m *testing.M) {
	if user := os.Getenv("SWEEP_TEST_USER"); user != "" {
		_ = newDesk("memo").server(user).Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	os.Exit(m.Run())
}

// desk keeps texts of several kinds. It answers in prose, and refuses in ordinary results.
type desk struct {
	kinds []string
	// countsEach numbers each user's things from 1, and bare leaves out the annotations.
	countsEach, bare bool
	// unchecked names the tool that does not ask whose a thing is.
	unchecked string
	more      []deskTool

	sync.Mutex
	rows   []*row
	last   map[string]int
	called map[string]int
}

type row struct {
	kind, owner, text string
	id                int
}

type arguments map[string]any

func (a arguments) text(name string) string { return fmt.Sprint(a[name]) }

type deskTool struct {
	name, schema string
	reads        bool
	run          func(user string, a arguments) string
}

func newDesk(kinds ...string) *desk {
	return &desk{kinds: kinds, last: map[string]int{}, called: map[string]int{}}
}

func (d *desk) add(kind, owner, text string) int {
	counter := kind
	if d.countsEach {
		counter += owner
	}
	d.last[counter]++
	d.rows = append(d.rows, &row{kind, owner, text, d.last[counter]})
	return d.last[counter]
}

func (d *desk) dump() (rows []row) {
	d.Lock()
	defer d.Unlock()
	for _, r := range d.rows {
		rows = append(rows, *r)
	}
	return rows
}

// takes writes a schema from "name:type" words, all of them required.
func takes(slots ...string) string {
	properties := map[string]any{}
	for _, slot := range slots {
		name, kind, _ := strings.Cut(slot, ":")
		properties[name] = map[string]any{"type": kind}
	}
	return string(must(json.Marshal(map[string]any{"type": "object", "properties": properties, "required": append([]string{}, slices.Sorted(maps.Keys(properties))...)})))
}

func (d *desk) tools(kind string) []deskTool {
	on := func(name string, reads bool, schema string, do func(*row, arguments) string) deskTool {
		return deskTool{name, schema, reads, func(user string, a arguments) string {
			for _, r := range d.rows {
				if r.kind == kind && fmt.Sprint(r.id) == a.text("id") && (r.owner == user || d.unchecked == name) {
					return do(r, a)
				}
			}
			return "There is no " + kind + " " + a.text("id") + "."
		}}
	}
	list := func(name, schema string) deskTool {
		return deskTool{name, schema, true, func(user string, a arguments) string {
			lines := []string{"Found:"}
			for _, r := range d.rows {
				if r.kind == kind && (r.owner == user || d.unchecked == name) && (a["query"] == nil || strings.Contains(r.text, a.text("query"))) {
					lines = append(lines, fmt.Sprintf("#%d %s", r.id, r.text))
				}
			}
			return strings.Join(lines, "\n")
		}}
	}
	return []deskTool{
		{"add_" + kind, takes("text:string"), false, func(user string, a arguments) string {
			return fmt.Sprintf("Saved as number %d.", d.add(kind, user, a.text("text")))
		}},
		on("get_"+kind, true, takes("id:integer"), func(r *row, _ arguments) string { return "It says: " + r.text }),
		on("edit_"+kind, false, takes("id:integer", "text:string"), func(r *row, a arguments) string {
			r.text = a.text("text")
			return "Done."
		}),
		on("delete_"+kind, false, takes("id:integer"), func(r *row, _ arguments) string {
			d.rows = slices.DeleteFunc(d.rows, func(other *row) bool { return other == r })
			return "Gone."
		}),
		list("list_"+kind+"s", takes()),
		list("search_"+kind+"s", takes("query:string")),
	}
}

func (d *desk) server(user string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "desk"}, nil)
	tools := slices.Clone(d.more)
	for _, kind := range d.kinds {
		tools = append(tools, d.tools(kind)...)
	}
	for _, tool := range tools {
		entry := &mcp.Tool{Name: tool.name, InputSchema: json.RawMessage(tool.schema)}
		if !d.bare {
			entry.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: tool.reads}
		}
		server.AddTool(entry, func(ctx context.Context, q *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			var a arguments
			if err := json.Unmarshal(q.Params.Arguments, &a); err != nil {
				return nil, err
			}
			d.Lock()
			defer d.Unlock()
			d.called[tool.name]++
			text, failed := strings.CutPrefix(tool.run(user, a), "ERROR ")
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: failed}, ctx.Err()
		})
	}
	return server
}

func (d *desk) byToken() func(*http.Request) *mcp.Server {
	servers := map[string]*mcp.Server{"Bearer token-of-alice": d.server("alice"), "Bearer token-of-bob": d.server("bob")}
	return func(r *http.Request) *mcp.Server { return servers[r.Header.Get("Authorization")] }
}

func (d *desk) handler() http.Handler {
	return mcp.NewStreamableHTTPHandler(d.byToken(), &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is the options of a sweep with --write, with the real analyzers behind it.
type rig struct {
	sweep.Options
	t     testing.TB
	audit *analyzers.Audit
}

// newRig aims at a handler, or with none, at the stdio server.
func newRig(t testing.TB, handler http.Handler, sharing rules.Sharing, observers ...traffic.Observer) *rig {
	r := &rig{t: t, audit: analyzers.New(analyzers.Options{})}
	r.Write, r.Sharing, r.Probe.Quiet = true, sharing, time.Millisecond
	r.Probe.Recorder = must(traffic.NewRecorder(traffic.Options{Run: traffic.Run{Policy: rules.Policy{Sharing: sharing}.JSON()}}, append(observers, r.audit)...))
	t.Cleanup(func() { r.Probe.Recorder.Close() })
	for _, name := range []string{"alice", "bob"} {
		r.Probe.Identities = append(r.Probe.Identities, probe.Identity{Name: name, Token: probe.StaticToken("token-of-" + name), Env: []string{"SWEEP_TEST_USER=" + name}})
	}
	if handler == nil {
		r.Probe.Command = []string{must(os.Executable())}
		return r
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	tap := must(proxy.Start(proxy.Options{Target: server.URL + "/mcp", Recorder: r.Probe.Recorder}))
	t.Cleanup(func() { tap.Close() })
	r.Probe.Proxy = tap
	return r
}

// swept is a finished sweep.
type swept struct {
	*analyzers.Result
	*sweep.Summary
	t testing.TB
}

func (r *rig) run() swept {
	summary := must(sweep.Run(r.t.Context(), r.Options))
	r.Probe.Recorder.Close()
	return swept{r.audit.Result(), summary, r.t}
}

func (s swept) wantVerdict(want analyzers.Verdict) {
	s.t.Helper()
	if s.Verdict != want {
		s.t.Errorf("want %s, got %s", want, scoreExplain(s.Result))
	}
}

// wantStatus checks a tool's status, and that its reason or its fix holds a text.
func (s swept) wantStatus(tool, status, text string) {
	s.t.Helper()
	for _, c := range s.Coverage {
		if c.Name == tool && string(c.Status) == status && strings.Contains(c.Reason+" "+c.Fix, text) {
			return
		}
	}
	s.t.Errorf("want %s to be %s (%s), got %s", tool, status, text, scoreExplain(s.Result))
}
