package gates

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// patience is how long an SDK client waits for anything.
const patience = 30 * time.Second

// route says how a client reaches a server.
type route struct {
	url string
	// proxy is the address of a forward proxy, if any.
	proxy string
}

func (r route) transport(t *testing.T) *http.Transport {
	transport := &http.Transport{}
	if r.proxy != "" {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: r.proxy})
	}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// sdkUser is someone with an ordinary client of the official Go SDK.
type sdkUser struct {
	*mcp.ClientSession
	t        *testing.T
	ctx      context.Context
	next     http.RoundTripper
	token    atomic.Pointer[string]
	updates  chan string
	progress atomic.Bool
	// listening gets a value whenever a subscriptions/listen has been answered.
	listening chan struct{}
}

// connect opens a session in one protocol revision.
func connect(t *testing.T, to route, revision, token string) *sdkUser {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	u := &sdkUser{t: t, ctx: ctx, next: to.transport(t), updates: make(chan string, 64), listening: make(chan struct{}, 64)}
	u.token.Store(&token)
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: to.url, HTTPClient: &http.Client{Transport: u}}
	if revision == "2024-11-05" {
		transport = &mcp.SSEClientTransport{Endpoint: to.url, HTTPClient: &http.Client{Transport: u}}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "gates", Version: "1.0.0"}, &mcp.ClientOptions{
		ResourceUpdatedHandler:      func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) { u.updates <- req.Params.URI },
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { u.progress.Store(true) },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"recipient": "carol"}}, nil
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) { //nolint:staticcheck // sampling is deprecated, but servers use it
			return &mcp.CreateMessageResult{Model: "none", Role: "assistant", Content: &mcp.TextContent{Text: "sampled"}}, nil //nolint:staticcheck // as above
		},
	})
	var err error
	if u.ClientSession, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision}); err != nil {
		t.Fatalf("connecting to %s: %v", to.url, err)
	}
	t.Cleanup(func() { u.Close() })
	return u
}

func (u *sdkUser) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if token := *u.token.Load(); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := u.next.RoundTrip(req)
	if req.Header.Get("Mcp-Method") == "subscriptions/listen" {
		u.listening <- struct{}{}
	}
	return resp, err
}

// fresh returns a value that nobody has sent before.
func fresh() string { return strings.ToLower(rand.Text()) }

// try calls a tool with pairs of names and values. It returns nil if the call failed.
func (u *sdkUser) try(tool string, pairs ...string) *mcp.CallToolResult {
	arguments := map[string]string{}
	for i := 0; i+1 < len(pairs); i += 2 {
		arguments[pairs[i]] = pairs[i+1]
	}
	// Every client uses the same progress token, as honest ones may.
	result, err := u.CallTool(u.ctx, &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": "p"}, Name: tool, Arguments: arguments})
	if err != nil || result.IsError {
		u.t.Logf("%s failed: %v", tool, err)
		return nil
	}
	return result
}

// call makes a call that must work, and returns its structured content.
func (u *sdkUser) call(tool string, pairs ...string) map[string]any {
	u.t.Helper()
	result := u.try(tool, pairs...)
	if result == nil {
		u.t.Fatalf("%s must work", tool)
	}
	fields, _ := result.StructuredContent.(map[string]any)
	return fields
}

// subscribe returns once the server has granted or refused the subscription.
func (u *sdkUser) subscribe(uri string) {
	u.t.Helper()
	if err := u.Subscribe(u.ctx, &mcp.SubscribeParams{URI: uri}); err != nil || u.InitializeResult().ProtocolVersion < "2026" {
		return
	}
	// On 2026-07-28 the SDK does not wait for the answer.
	select {
	case <-u.listening:
	case <-u.ctx.Done():
		u.t.Fatalf("the subscription to %s was never answered", uri)
	}
}

// hear waits for an update of each URI, in any order.
func (u *sdkUser) hear(uris ...string) {
	u.t.Helper()
	missing := map[string]bool{}
	for _, uri := range uris {
		missing[uri] = true
	}
	for len(missing) > 0 {
		select {
		case uri := <-u.updates:
			delete(missing, uri)
		case <-u.ctx.Done():
			u.t.Fatalf("no update came for %v", missing)
		}
	}
}
