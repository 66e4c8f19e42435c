package analyzers

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/tidwall/gjson"
)

// outcome is what became of a call.
type outcome uint8

const (
	pending outcome = iota
	accepted
	// refused is a safe answer in any form: HTTP 4xx, a JSON-RPC error, isError.
	refused
	// failed proves nothing: a 5xx, or a complaint about the request's form.
	failed
	// unanswered means that the stream ended first, or the client gave up.
	unanswered
)

var (
	refusalWords = regexp.MustCompile(`(?i)denied|forbidden|not (be )?found|no such|unauthori[sz]ed|not (authori[sz]ed|allowed|permitted|yours)|` +
		`permission|does ?n[o']t (exist|belong)|no access|is empty|(unknown|invalid|expired) (\w+ )?(id|handle|cursor|session|task|token|state)`)
	complaintWords = regexp.MustCompile(`(?i)unknown tool|tool \S*[^\s:] not found|invalid (arguments|input|json)|validat(ion error|ing)|input validation|` +
		`missing (required )?(argument|param|field|propert)|required (argument|param|field|propert)|cannot unmarshal|parse error|rate limit|timed out`)
	loginWords = regexp.MustCompile(`(?i)auth|token|credential|session|requestState|cursor`)
)

func statusOutcome(status int) outcome {
	switch status {
	case http.StatusNotAcceptable, http.StatusRequestTimeout, http.StatusLengthRequired, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity, http.StatusTooManyRequests:
		return failed
	}
	switch status / 100 {
	case 2:
		return accepted
	case 4:
		return refused
	}
	return failed
}

// replyOutcome reads a reply together with the HTTP status that it came under.
func replyOutcome(status int, reply *envelope) outcome {
	byStatus := statusOutcome(status)
	if byStatus == failed || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return byStatus
	}
	if byStatus == accepted && reply.fault == "" && !reply.isError {
		return accepted
	}
	// Parse error, method not found, and the 2026-07-28 codes for a wrong
	// header, a missing capability and an unsupported version.
	switch gjson.Get(reply.fault, "code").Int() {
	case -32700, -32601, -32020, -32021, -32022:
		return failed
	}
	if text := reply.wording(); complaintWords.MatchString(text) && !loginWords.MatchString(text) {
		return failed
	}
	return refused
}

// denied reports whether a call was refused for what it asked, and not for its
// credential or for want of a session.
func (c *call) denied() bool {
	switch status := c.exchange.status; {
	case c.outcome != refused || status == http.StatusUnauthorized || status == http.StatusNotFound && c.event.Session != "":
		return false
	case status == http.StatusBadRequest && c.reply != nil:
		return !nameHas(c.reply.wording(), "session initialized initialize")
	}
	return true
}

// changesAccess reports whether a tool, by its name, may have changed who can have what.
func (c *call) changesAccess() bool {
	return c.outcome == accepted && c.origin.creates &&
		nameHas(c.name, "share unshare sharing grant revoke invite publish unpublish assign transfer access permission permissions member collaborator visibility role")
}

// forbidden reports whether a refusal is about access, not existence.
func (c *call) forbidden() bool {
	return c.exchange.status == http.StatusForbidden || c.reply != nil && nameHas(c.reply.wording(), "forbidden denied permission")
}

// wording returns the text of a reply, without its structure.
func (e *envelope) wording() string {
	var text strings.Builder
	distinct.Strings(e.raw, func(key, value string) {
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

// declines reports whether a result that is no error says no all the same, as
// many tools do: with nothing at all, or with a line such as "not found".
func (e *envelope) declines() bool {
	switch text := e.wording(); text {
	case "", "null", "[]", "{}", "None":
		return true
	default:
		return len(text) < 2*maxExcerpt && (refusalWords.MatchString(text) || nameHas(text[:min(len(text), 12)], "error"))
	}
}

// fate says in a few words what became of a call that did not succeed.
func (c *call) fate() string {
	var fate string
	switch {
	case c.outcome == pending || c.outcome == unanswered:
		if c.exchange.unreachable {
			return "the server could not be reached"
		}
		return "the server did not answer"
	case c.exchange.status/100 != 2:
		fate = fmt.Sprintf("the server answered HTTP %d", c.exchange.status)
	default:
		fate = "the server answered with an error"
	}
	if c.reply != nil && c.reply.wording() != "" {
		fate += fmt.Sprintf(" (%q)", brief(c.reply.wording()))
	}
	if credential := c.event.Caller; c.exchange.status == http.StatusUnauthorized && credential != nil && expiredBy(credential, c.event.Time) > 0 {
		fate += ", and the token has expired"
	}
	return fate
}

func (c *call) deletes() bool { return nameHas(c.name, "delete remove destroy drop erase purge") }
