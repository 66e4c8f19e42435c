package rules

import "github.com/crosstalk/crosstalk/proxy/traffic"

// Policy is what the user says about their server that the wire cannot. The
// zero value is the default policy.
type Policy struct {
	Sharing Sharing `json:"sharing,omitzero"`
	// Upstreams holds the delegation policy by upstream name. An upstream that is
	// not listed has the zero Delegation.
	Upstreams map[string]Delegation `json:"upstreams,omitempty"`
	// Audience is the aud of tokens that are meant for the server. With it, a
	// token for another audience can be recognised in watched traffic.
	Audience string `json:"audience,omitempty"`
	// Names gives identities the names that the config uses for them. An empty
	// issuer stands for any.
	Names map[string]traffic.Identity `json:"names,omitempty"`
	// ByArgument says that credentials travel as tool arguments, so that a server
	// cannot know whose a session is.
	ByArgument bool `json:"by_argument,omitempty"`
	// Require lists the classes that must be exercised.
	Require []string `json:"require,omitempty"`
	Waivers []Waiver `json:"waivers,omitempty"`
}

// Sharing says what belongs to one user and what is shared on purpose.
//
// A pattern is a URI in which * stands for part of one path segment, ** for any
// number of segments and {subject} for the owner; or tool:NAME; or prompt:NAME.
// Those two may name an argument and its value, as in tool:put_page?space=public.
type Sharing struct {
	// Default is "ask" (or empty) or "private". It decides whether a crossing
	// whose owner is only inferred is inconclusive or a leak.
	Default string   `json:"default,omitempty"`
	Private []string `json:"private,omitempty"`
	Shared  []string `json:"shared,omitempty"`
	// Trusted lists the identities, by name or subject, that may see everything.
	Trusted []string `json:"trusted,omitempty"`
	// GroupClaim names a claim; callers with the same value for it may share.
	GroupClaim string `json:"group_claim,omitempty"`
}

// The values of Sharing.Default.
const (
	Ask     = "ask"
	Private = "private"
)

// Delegation says how the server is meant to call one upstream.
type Delegation struct {
	// Credential is Exchange (or empty), PerUser, Forwarded, Service or Shared.
	Credential string `json:"credential,omitempty"`
	// UserHeader names the header that carries the user under Service.
	UserHeader string `json:"user_header,omitempty"`
	Audience   string `json:"audience,omitempty"`
	// Actor is ActClaim (or empty), ClientClaim or NoActor.
	Actor    string   `json:"actor,omitempty"`
	MaxScope []string `json:"max_scope,omitempty"`
}

// The values of Delegation.Credential.
const (
	Exchange  = "exchange"
	PerUser   = "per-user"
	Forwarded = "forwarded"
	Service   = "service"
	Shared    = "shared"
)

// The values of Delegation.Actor.
const (
	ActClaim    = "act"
	ClientClaim = "client"
	NoActor     = "none"
)

// Waiver sets one finding aside until a date.
type Waiver struct {
	// Finding is the finding's fingerprint.
	Finding string `json:"finding"`
	Reason  string `json:"reason"`
	// Until is the last day, in UTC, on which the waiver holds, as 2006-01-02.
	Until string `json:"until"`
}
