package client

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// NewMarker returns 26 random characters of [a-z0-9], which no encoding changes.
// The first is a letter, so that it also serves as an identifier.
func NewMarker() string { return "x" + strings.ToLower(rand.Text()[1:]) }

// Marker returns a fresh marker of u's.
func (cl *Client) Marker(u *User) string {
	marker := NewMarker()
	if caller := cl.Caller(u); caller != nil {
		cl.Recorder.Record(&traffic.Event{Kind: traffic.KindNote, Caller: caller, Note: &traffic.Note{Kind: traffic.NoteMarker, Value: marker}})
	}
	return marker
}

// Named gives the request its step.
func (q Request) Named(format string, args ...any) Request {
	q.Step = fmt.Sprintf(format, args...)
	return q
}

// Noted returns the request with a note to go before it.
func (q Request) Noted(kind traffic.NoteKind, rule, value string) Request {
	q.Note = &traffic.Note{Kind: kind, Rule: rule, Value: value}
	return q
}

// Diagnose says why u's request failed, and what to do about it.
func (cl *Client) Diagnose(u *User, r Reply) (cause, fix string) {
	caller := cl.Caller(u)
	switch {
	case r.TurnedAway() && caller == nil:
		return "the server wants a credential: " + r.Problem(), "add an identity with a token"
	case r.TurnedAway() && caller.Expires != 0 && caller.Expires < time.Now().Unix():
		return "the server refused " + u.Name + "'s token, which has expired", "give " + u.Name + " a fresh token; token_command renews it by itself"
	case r.Status == http.StatusForbidden && !r.Unsent && u.admitted:
		return "the server refused " + u.Name + " this call: " + r.Problem(), "check that the call names only what is " + u.Name + "'s, as {{values.NAME}} can, and the token's scope"
	case r.TurnedAway():
		return "the server refused " + u.Name + "'s credential: " + r.Problem(), "check that the token is current, and that its issuer, audience and scope are those that the server wants"
	case errors.Is(r.Err, errSilent):
		return r.Problem(), "see whether the server hangs; if it is only slow, raise probes.timeout"
	case r.Status == http.StatusTooManyRequests:
		return r.Problem(), "lift the rate limit for the test users"
	case errors.Is(r.Err, errNoRevision):
		return r.Problem(), "have the server name its protocol revision there, and check that the target is the MCP endpoint"
	case r.Unsent && r.Code() == outcome.CodeInternal, r.Err != nil || r.Status >= http.StatusInternalServerError:
		return r.Problem(), "look for the failure in the server's log"
	case r.Unsent && cl.Dialect.Revision == "":
		return r.Problem(), "the target must be the MCP endpoint itself, often /mcp or /sse"
	case r.Unsent:
		return r.Problem(), "the server took one client and must take more: give each a transport of its own"
	}
	return r.Problem(), "check the call and its arguments under probes; crosstalk doctor compares them with the server's lists"
}

// Record adds a note of the running class to the stream.
func (cl *Client) Record(caller *traffic.Credential, note traffic.Note) {
	note.Class = cl.Class
	cl.Recorder.Record(&traffic.Event{Kind: traffic.KindNote, Caller: caller, Note: &note})
}
