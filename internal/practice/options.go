// Package practice is a small notes service on the official Go SDK that can be
// started with one deliberate fault, for the demo and for tests.
//
// Without a fault it keeps its users apart in every leak class. Each fault is
// one branch that makes the mistake as real servers make it. The package shares
// no code with the analyzers and knows nothing of how a leak is detected.
package practice

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Era is the one protocol revision that a server speaks. Any revision that the
// SDK knows will do; these three differ in how they carry messages.
type Era string

// The eras of the protocol.
const (
	Modern    Era = "2026-07-28" // no sessions
	Sessions  Era = "2025-11-25" // Streamable HTTP with Mcp-Session-Id
	LegacySSE Era = "2024-11-05" // one GET stream and an endpoint to post to
)

// Options describes one practice server.
type Options struct {
	// Era defaults to Modern.
	Era Era
	// Fault is the server's one mistake; with none it is the safe twin.
	Fault Fault
	Habits

	// Issuers are the login providers whose tokens are accepted.
	Issuers []Issuer
	// Audience is the aud that a token must have; empty accepts any.
	Audience string
	// Resource is the URL that the OAuth metadata advertises. It defaults to the
	// URL that the client dialled.
	Resource string
	// Listen is the address for Start. It defaults to a free loopback port.
	Listen string

	// Upstream is the URL of the orders API behind list_orders.
	Upstream string
	// UpstreamAudience is the audience that the exchange asks for. It defaults
	// to Upstream.
	UpstreamAudience string
	// ClientID and ClientSecret are the server's own login at the token endpoint.
	ClientID, ClientSecret string
}

// Issuer is one login provider.
type Issuer struct {
	// Name is the iss claim of its tokens.
	Name string
	// JWKS is the URL of its keys.
	JWKS string
	// TokenURL is where its tokens are exchanged.
	TokenURL string
}

// Habits are ways in which correct servers differ. None of them is a leak, but
// each makes a leak harder to see or tempts a false alarm.
type Habits struct {
	// JSONReplies answers a POST with JSON instead of an event stream.
	JSONReplies bool
	// TrimSubscriptions leaves a forbidden URI out of the acknowledgment of
	// subscriptions/listen instead of failing the request.
	TrimSubscriptions bool
	// HideQuery keeps the caller's arguments out of the upstream call.
	HideQuery bool
	// CacheTokens keeps exchanged tokens, by the token that they were made from.
	CacheTokens bool
	// UpstreamMCP calls the upstream as an MCP server, in a session, not as REST.
	UpstreamMCP bool
	// Late answers list_orders at once and calls the upstream this much later.
	Late time.Duration
	// HealthCheck polls the upstream at this interval, as the server itself.
	HealthCheck time.Duration
}

func (o Options) withDefaults() (Options, error) {
	if o.Era == "" {
		o.Era = Modern
	}
	if known := mcp.SupportedProtocolVersions(); !slices.Contains(known, string(o.Era)) {
		return o, fmt.Errorf("unknown era %q\nhint: use one of %v", o.Era, known)
	}
	if o.HealthCheck > 0 && o.Upstream == "" {
		return o, errors.New("a health check has nothing to call\nhint: set Upstream")
	}
	if o.Listen == "" {
		o.Listen = "127.0.0.1:0"
	}
	if o.UpstreamAudience == "" {
		o.UpstreamAudience = o.Upstream
	}
	if o.ClientID == "" {
		o.ClientID, o.ClientSecret = "notes-server", "practice-only-client-secret"
	}
	return o, nil
}
