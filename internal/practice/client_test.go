package practice

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// client is an SDK client that remembers every byte that it receives.
type client struct {
	*mcp.ClientSession
	lab       *lab
	transport http.Transport
	// answer makes the reply to an elicitation.
	answer func() string

	mu     sync.Mutex
	header http.Header
	heard  bytes.Buffer
}

func (l *lab) login(subject string, edits ...func(*claims)) *client {
	c, err := l.connect(l.mint(subject, edits...))
	if err != nil {
		l.Fatal(err)
	}
	return c
}

func (l *lab) connect(token string, headers ...string) (*client, error) {
	c := &client{lab: l, header: http.Header{}, answer: func() string { return "carol" }}
	c.present(token)
	if len(headers) == 2 {
		c.header.Set(headers[0], headers[1])
	}
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: l.url, HTTPClient: &http.Client{Transport: c}, MaxRetries: -1}
	if l.Era == LegacySSE {
		transport = &mcp.SSEClientTransport{Endpoint: l.url, HTTPClient: &http.Client{Transport: c}}
	}
	return c, c.dial(transport)
}

func (c *client) dial(transport mcp.Transport) (err error) {
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"recipient": c.answer()}}, nil
		},
	}).Connect(c.lab.deadline(), transport, &mcp.ClientSessionOptions{ProtocolVersion: string(c.lab.Era)})
	if err == nil {
		c.lab.Cleanup(func() { c.Close() })
	}
	return err
}

// present changes the token that the client sends from now on.
func (c *client) present(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.header.Del("Authorization"); token != "" {
		c.header.Set("Authorization", "Bearer "+token)
	}
}

func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	c.mu.Lock()
	maps.Copy(req.Header, c.header)
	c.mu.Unlock()
	resp, err := c.transport.RoundTrip(req)
	if err == nil {
		resp.Body = c.overhear(resp.Body)
	}
	return resp, err
}

func (c *client) overhear(r io.ReadCloser) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(r, c), r}
}

func (c *client) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard.Write(p)
}

func (c *client) transcript() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard.String()
}

func (c *client) has(text string) bool { return strings.Contains(c.transcript(), text) }

// try calls a tool with pairs of names and values, and reports whether it worked.
func (c *client) try(tool string, pairs ...string) (*mcp.CallToolResult, bool) {
	arguments := map[string]string{}
	for i := 0; i+1 < len(pairs); i += 2 {
		arguments[pairs[i]] = pairs[i+1]
	}
	result, err := c.CallTool(c.lab.deadline(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	return result, err == nil && !result.IsError
}

// call makes a call that must work, and returns its structured content.
func (c *client) call(tool string, pairs ...string) map[string]any {
	result, ok := c.try(tool, pairs...)
	if !ok {
		c.lab.Fatalf("%s failed: %s", tool, c.transcript())
	}
	fields, _ := result.StructuredContent.(map[string]any)
	return fields
}

func (c *client) save(text string) (id, uri string) {
	saved := c.call("save_note", "text", text)
	return saved["id"].(string), saved["uri"].(string)
}

// watch subscribes to a new note of the client's own. It returns a fence: a
// function that changes the note and waits to hear of it.
func (c *client) watch() (fence func()) {
	id, uri := c.save("mine")
	c.subscribe(uri)
	return func() {
		before := c.updates(uri)
		c.call("edit_note", "id", id, "text", "changed")
		c.lab.until("the client's own update", func() bool { return c.updates(uri) > before })
	}
}

// subscribe returns once the subscription stands. On 2026-07-28 the SDK does not
// wait for that.
func (c *client) subscribe(uri string) {
	if err := c.Subscribe(c.lab.deadline(), &mcp.SubscribeParams{URI: uri}); err != nil {
		c.lab.Fatal(err)
	}
	c.lab.until("the acknowledgment", func() bool { return c.lab.Era != Modern || c.count("acknowledged", uri) > 0 })
}

func (c *client) updates(uri string) int { return c.count("resources/updated", uri) }

// count counts the received lines that hold both texts.
func (c *client) count(first, second string) (n int) {
	for line := range strings.Lines(c.transcript()) {
		if strings.Contains(line, first) && strings.Contains(line, second) {
			n++
		}
	}
	return n
}

// overheard reports whether a notification with text reaches the client. A leak
// is waited for; its absence is taken from the fence.
func (c *client) overheard(fence func(), text string) bool {
	heard := func() bool { return c.count(`"method":"notifications/`, text) > c.count("acknowledged", text) }
	if fence(); c.lab.Fault != "" {
		c.lab.until("the leak", heard)
	}
	return heard()
}

type params = map[string]any

// request makes a request in the client's session that the SDK's client cannot.
func (c *client) request(id any, method string, p params) *http.Request {
	header := http.Header{}
	if c.lab.Era == Modern {
		meta := params{mcp.MetaKeyProtocolVersion: Modern, mcp.MetaKeyClientCapabilities: params{
			"elicitation": params{}, "extensions": params{tasksExtension: params{}},
		}}
		own, _ := p["_meta"].(params)
		maps.Copy(meta, own)
		p["_meta"] = meta
		header.Set("Mcp-Method", method)
		for _, key := range []string{"name", "taskId", "uri"} {
			if name, ok := p[key].(string); ok {
				header.Set("Mcp-Name", name)
			}
		}
	}
	req := c.envelope(http.MethodPost, params{"jsonrpc": "2.0", "id": id, "method": method, "params": p})
	maps.Copy(req.Header, header)
	return req
}

func (c *client) envelope(method string, body any) *http.Request {
	req := must(http.NewRequestWithContext(c.lab.deadline(), method, c.lab.url, bytes.NewReader(must(json.Marshal(body)))))
	req.Header = http.Header{
		"Accept": {"application/json, text/event-stream"}, "Content-Type": {"application/json"}, "Mcp-Protocol-Version": {string(c.lab.Era)},
	}
	if id := c.ID(); id != "" {
		req.Header.Set(sessionHeader, id)
	}
	return req
}

// send returns as much of the response as comes.
func (c *client) send(req *http.Request) string {
	resp, err := c.RoundTrip(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func (c *client) post(method string, p params) string { return c.send(c.request(newID(), method, p)) }

func toolCall(name, argument, value string) params {
	return params{"name": name, "arguments": params{argument: value}}
}
