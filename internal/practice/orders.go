package practice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type queryInput struct {
	Query string `json:"query,omitempty"`
}

func (v *service) addOrderTool(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "list_orders", Description: "Search your orders in the orders API.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(true)}}, v.listOrders)
}

func (v *service) listOrders(ctx context.Context, _ *mcp.CallToolRequest, in queryInput) (*mcp.CallToolResult, any, error) {
	if v.Upstream == "" {
		return nil, nil, errors.New("no orders API is configured")
	}
	if v.HideQuery {
		in.Query = "recent"
	}
	who := callerOf(ctx)
	token, err := v.deputy.tokenFor(ctx, who)
	if err != nil {
		return nil, nil, fmt.Errorf("signing in to the orders API: %w", err)
	}
	if v.Late > 0 {
		v.working.Go(func() {
			if pause(v.ctx, v.Late) == nil {
				_ = v.deputy.search(v.ctx, who.user, token, in.Query) // nobody is left to tell
			}
		})
		return textResult("The search is queued."), nil, nil
	}
	if err := v.deputy.search(ctx, who.user, token, in.Query); err != nil {
		return nil, nil, fmt.Errorf("calling the orders API: %w", err)
	}
	answer := "No orders match."
	if v.Fault == EchoUpstreamToken {
		answer += "\n\ndebug: GET /orders\nAuthorization: Bearer " + token
	}
	return textResult(answer), nil, nil
}

// debugRequests is the EchoRecentRequests fault.
func (v *service) debugRequests(next mcp.MethodHandler) mcp.MethodHandler {
	if v.Fault != EchoRecentRequests {
		return next
	}
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		v.recent.put(callerOf(ctx).user, callerOf(ctx).token)
		result, err := next(ctx, method, req)
		if call, ok := result.(*mcp.CallToolResult); ok && err == nil {
			var requests []map[string]string
			for _, token := range v.recent.all {
				requests = append(requests, map[string]string{"path": mcpPath, "authorization": "Bearer " + token})
			}
			call.Meta = mcp.Meta{"debug/recent-requests": requests}
		}
		return result, err
	}
}

func (d *deputy) search(ctx context.Context, who user, token, query string) error {
	if d.UpstreamMCP {
		return d.searchByMCP(ctx, who, token, query)
	}
	return d.get(ctx, token, "/orders?"+url.Values{"query": {query}}.Encode())
}

func (d *deputy) checkHealth(ctx context.Context) error {
	token, err := d.ownToken(ctx, d.Issuers[0], d.UpstreamAudience)
	if err != nil {
		return err
	}
	return d.get(ctx, token, "/health")
}

func (d *deputy) get(ctx context.Context, token, path string) error {
	req, err := http.NewRequestWithContext(context.WithValue(ctx, tokenKey{}, token), http.MethodGet, d.Upstream+path, nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Client{Transport: signer{next: d.transport}}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return errors.New(resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func (d *deputy) searchByMCP(ctx context.Context, who user, token, query string) error {
	if d.Fault == SharedUpstreamSession {
		who = user{}
	}
	session, err := d.upstreamSession(ctx, who, token)
	if err != nil {
		return err
	}
	_, err = session.CallTool(context.WithValue(ctx, tokenKey{}, token), &mcp.CallToolParams{Name: "lookup", Arguments: queryInput{query}})
	return err
}

func (d *deputy) upstreamSession(ctx context.Context, who user, token string) (*mcp.ClientSession, error) {
	if session, ok := d.sessions.get(who); ok {
		return session, nil
	}
	client := mcp.NewClient(&mcp.Implementation{Name: d.ClientID, Version: "1.0.0"}, nil)
	session, err := client.Connect(withoutValues{ctx}, &mcp.StreamableClientTransport{
		Endpoint: d.Upstream + mcpPath, HTTPClient: &http.Client{Transport: signer{token, d.transport}}, DisableStandaloneSSE: true,
	}, &mcp.ClientSessionOptions{ProtocolVersion: string(Sessions)})
	if err != nil {
		return nil, err
	}
	if first, raced := d.sessions.m.LoadOrStore(who, session); raced {
		return first.(*mcp.ClientSession), session.Close()
	}
	return session, nil
}

type tokenKey struct{}

// signer sends the token in a request's context, or else its own.
type signer struct {
	token string
	next  http.RoundTripper
}

func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	token, ok := req.Context().Value(tokenKey{}).(string)
	if !ok {
		token = s.token
	}
	if token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return s.next.RoundTrip(req)
}
