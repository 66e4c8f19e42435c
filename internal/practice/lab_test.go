package practice

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	homeIssuer, otherIssuer = "https://home.test", "https://other.test"
	notesAudience           = "https://notes.test"
	ordersAudience          = "https://orders.test"
	secret                  = "alices-secret"
	patience                = 20 * time.Second
)

// lab is a practice server between a login server and an upstream of the test's
// own, so that the faults are shown without any of Crosstalk.
type lab struct {
	*testing.T
	Options
	url string
	key *ecdsa.PrivateKey
	// onLogin, if set, sees each token request first; false fails it.
	onLogin atomic.Pointer[func() bool]

	mu    sync.Mutex
	calls []upstreamCall
}

type upstreamCall struct {
	claims
	token, session, target string
	signed                 bool
}

func newLab(t *testing.T, o Options) *lab {
	l := &lab{T: t, key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	mux := http.NewServeMux()
	mux.HandleFunc("/jwks", l.serveKeys)
	mux.HandleFunc("/token", l.serveToken)
	mux.Handle("/", l.upstream())
	backend := httptest.NewServer(mux)
	t.Cleanup(backend.Close)
	for _, name := range []string{homeIssuer, otherIssuer} {
		o.Issuers = append(o.Issuers, Issuer{name, backend.URL + "/jwks", backend.URL + "/token"})
	}
	o.Audience, o.Upstream, o.UpstreamAudience = notesAudience, backend.URL, ordersAudience
	server := must(Start(o))
	t.Cleanup(func() { server.Close() })
	l.Options, l.url = server.service.Options, server.URL()
	return l
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (l *lab) serveKeys(w http.ResponseWriter, _ *http.Request) {
	point, encode := must(l.key.PublicKey.Bytes()), base64.RawURLEncoding.EncodeToString
	_ = json.NewEncoder(w).Encode(map[string]any{"keys": []any{
		map[string]string{"kty": "EC", "crv": "P-256", "kid": "k", "x": encode(point[1:33]), "y": encode(point[33:])},
	}})
}

func (l *lab) serveToken(w http.ResponseWriter, r *http.Request) {
	if hook := l.onLogin.Load(); hook != nil && !(*hook)() {
		http.Error(w, "down", http.StatusInternalServerError)
		return
	}
	subject, _, _ := r.BasicAuth()
	token := l.mint(subject, func(c *claims) {
		c.Audience, c.Scope = []string{r.FormValue("audience")}, r.FormValue("scope")
		if r.FormValue("grant_type") == exchangeGrant {
			from, _ := l.parse(r.FormValue("subject_token"))
			c.Issuer, c.Subject = from.Issuer, from.Subject
		}
		if agent, ok := l.parse(r.FormValue("actor_token")); ok {
			c.Actor = &actor{agent.Subject}
		}
	})
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": 3600})
}

func (l *lab) mint(subject string, edits ...func(*claims)) string {
	c := claims{Scope: "read write", RegisteredClaims: jwt.RegisteredClaims{
		ID: newID(), Issuer: homeIssuer, Subject: subject, Audience: []string{notesAudience},
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}}
	for _, edit := range edits {
		edit(&c)
	}
	token := jwt.NewWithClaims(jwt.SigningMethodES256, c)
	token.Header["kid"] = "k"
	return must(token.SignedString(l.key))
}

func (l *lab) parse(token string) (c claims, signed bool) {
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return &l.key.PublicKey, nil })
	return c, err == nil
}

func (l *lab) upstream() http.Handler {
	orders := mcp.NewServer(&mcp.Implementation{Name: "orders"}, nil)
	mcp.AddTool(orders, &mcp.Tool{Name: "lookup"}, func(context.Context, *mcp.CallToolRequest, queryInput) (*mcp.CallToolResult, any, error) {
		return textResult("none"), nil, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return orders }, nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := upstreamCall{token: bearer(r), session: r.Header.Get(sessionHeader), target: r.URL.RequestURI()}
		call.claims, call.signed = l.parse(call.token)
		l.mu.Lock()
		l.calls = append(l.calls, call)
		l.mu.Unlock()
		if r.URL.Path == mcpPath {
			handler.ServeHTTP(w, r)
		}
		_, _ = io.Copy(io.Discard, r.Body)
	})
}

func (l *lab) upstreamCalls() []upstreamCall {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

// order calls list_orders and returns the upstream call that it caused, if any.
func (l *lab) order(c *client) (upstreamCall, bool) {
	before := len(l.upstreamCalls())
	c.try("list_orders", "query", "shoes")
	calls := l.upstreamCalls()
	if len(calls) == before {
		return upstreamCall{}, false
	}
	return calls[len(calls)-1], true
}

func (l *lab) mustOrder(c *client) upstreamCall {
	call, ok := l.order(c)
	if !ok {
		l.Fatal("list_orders did not reach the upstream")
	}
	return call
}

// until waits for what must happen.
func (l *lab) until(what string, happened func() bool) {
	l.Helper()
	for ctx := l.deadline(); !happened(); {
		if pause(ctx, time.Millisecond) != nil {
			l.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (l *lab) deadline() context.Context {
	ctx, cancel := context.WithTimeout(l.Context(), patience)
	l.Cleanup(cancel)
	return ctx
}
