package track

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/tidwall/gjson"
)

var (
	refusalWords = regexp.MustCompile(`(?i)denied|forbidden|not (be )?found|no such|unauthori[sz]ed|not (authori[sz]ed|allowed|permitted|yours)|` +
		`permission|does ?n[o']t (exist|belong)|no access|is empty|(unknown|invalid|expired) (\w+ )?(id|handle|cursor|session|task|token|state)`)
	complaintWords = regexp.MustCompile(`(?i)unknown tool|tool \S*[^\s:] not found|invalid (arguments|input|json)|validat(ion error|ing)|input validation|` +
		`missing (required )?(argument|param|field|propert)|required (argument|param|field|propert)|cannot unmarshal|parse error|rate limit|timed out`)
	loginWords = regexp.MustCompile(`(?i)auth|token|credential|session|requestState|cursor`)
)

// replyOutcome reads a reply together with the HTTP status that it came under.
func replyOutcome(status int, reply *Envelope) outcome.Outcome {
	byStatus := outcome.OfStatus(status)
	if byStatus == outcome.Failed || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return byStatus
	}
	if byStatus == outcome.Accepted && reply.Fault == "" && !reply.isError {
		return outcome.Accepted
	}
	// Parse error, method not found, and the 2026-07-28 codes for a wrong
	// header, a missing capability and an unsupported version.
	switch gjson.Get(reply.Fault, "code").Int() {
	case -32700, -32601, -32020, -32021, -32022:
		return outcome.Failed
	}
	if text := reply.Wording(); complaintWords.MatchString(text) && !loginWords.MatchString(text) {
		return outcome.Failed
	}
	return outcome.Refused
}

// Denied reports whether a call was refused for what it asked, and not for its
// credential or for want of a session.
func (c *Call) Denied() bool {
	switch status := c.Exchange.Status; {
	case c.Outcome != outcome.Refused || status == http.StatusUnauthorized || status == http.StatusNotFound && c.Event.Session != "":
		return false
	case status == http.StatusBadRequest && c.Reply != nil:
		return !NameHas(c.Reply.Wording(), "session initialized initialize")
	}
	return true
}

// changesAccess reports whether a tool, by its name, may have changed who can have what.
func (c *Call) changesAccess() bool {
	return c.Outcome == outcome.Accepted && c.Origin.Creates &&
		NameHas(c.Name, "share unshare sharing grant revoke invite publish unpublish assign transfer access permission permissions member collaborator visibility role")
}

// forbidden reports whether a refusal is about access, not existence.
func (c *Call) forbidden() bool {
	return c.Exchange.Status == http.StatusForbidden || c.Reply != nil && NameHas(c.Reply.Wording(), "forbidden denied permission")
}

// Wording returns the text of a reply, without its structure.
func (e *Envelope) Wording() string {
	var text strings.Builder
	distinct.Strings(e.Raw, func(key, value string) {
		switch key {
		case "", "jsonrpc", "id", "type", "uri", "mimeType", "resultType", "cacheScope", "name", "version":
		default:
			if text.Len() < 4*maxExcerpt {
				text.WriteString(value + " ")
			}
		}
	})
	return strings.TrimSpace(text.String())
}

// Declines reports whether a result that is no error says no all the same, as
// many tools do: with nothing at all, or with a line such as "not found".
func (e *Envelope) Declines() bool {
	switch text := e.Wording(); text {
	case "", "null", "[]", "{}", "None":
		return true
	default:
		return len(text) < 2*maxExcerpt && (refusalWords.MatchString(text) || NameHas(text[:min(len(text), 12)], "error"))
	}
}

// Fate says in a few words what became of a call that did not succeed.
func (c *Call) Fate() string {
	var fate string
	switch {
	case c.Outcome == outcome.Unknown || c.Outcome == outcome.Unanswered:
		if c.Exchange.unreachable {
			return "the server could not be reached"
		}
		return "the server did not answer"
	case c.Exchange.Status/100 != 2:
		fate = fmt.Sprintf("the server answered HTTP %d", c.Exchange.Status)
	default:
		fate = "the server answered with an error"
	}
	if c.Reply != nil && c.Reply.Wording() != "" {
		fate += fmt.Sprintf(" (%q)", Brief(c.Reply.Wording()))
	}
	if credential := c.Event.Caller; c.Exchange.Status == http.StatusUnauthorized && credential != nil && ExpiredBy(credential, c.Event.Time) > 0 {
		fate += ", and the token has expired"
	}
	return fate
}

func (c *Call) Deletes() bool { return NameHas(c.Name, "delete remove destroy drop erase purge") }
