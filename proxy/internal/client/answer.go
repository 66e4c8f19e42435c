package client

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/outcome"
)

// MethodElicit is the one request of the server that asks the user.
const MethodElicit = "elicitation/create"

// serve answers a request from the server, on the goroutine that read it.
func (c *Conn) serve(m Message) {
	q := Request{ID: json.RawMessage(m.Get("id").Raw), Result: c.Respond(m.Result, c.User)}
	if q.Result == nil {
		q.failure = Object{"code": outcome.CodeMethodNotFound, "message": "method not found"}
	}
	c.Send(q)
}

// Respond returns the answer of u to one of the server's requests, or nil if
// there is none to give.
func (c *Conn) Respond(asked gjson.Result, u *User) Object {
	cl := c.client
	switch asked.Get("method").Str {
	case "ping":
		return Object{}
	case "roots/list":
		return Object{"roots": []any{}}
	case "sampling/createMessage":
		return Object{"role": "assistant", "model": clientName, "content": Object{"type": "text", "text": cl.Marker(u)}}
	case MethodElicit:
		if asked.Get("params.mode").Str == "url" {
			return Object{"action": "accept"}
		}
		var configured func(*User) Object
		cl.check(func() bool { configured = c.answer; return true })
		if configured != nil {
			return Object{"action": "accept", "content": configured(u)}
		}
		return Object{"action": "accept", "content": fillForm(asked.Get("params.requestedSchema"), cl.Marker(u))}
	}
	return nil
}

// fillForm makes up content that fits an elicitation's schema, with the marker
// in every field that can hold it.
func fillForm(schema gjson.Result, marker string) Object {
	content := Object{}
	for name, field := range schema.Get("properties").Map() {
		choice := field.Get("[enum.0,oneOf.0.const,items.enum.0,items.anyOf.0.const].0")
		switch kind := field.Get("type").Str; {
		case kind == "array":
			content[name] = []any{cmp.Or(choice.String(), marker)}
		case choice.Exists():
			content[name] = choice.Value()
		case kind == "boolean":
			content[name] = true
		case kind == "number" || kind == "integer":
			content[name] = json.Number(cmp.Or(field.Get("[default,minimum,maximum].0").Raw, "1"))
		default:
			content[name] = fillText(field, marker)
		}
	}
	return content
}

func fillText(field gjson.Result, marker string) string {
	switch field.Get("format").Str {
	case "email":
		return marker + "@example.test"
	case "uri":
		return "https://example.test/" + marker
	case "date":
		return "2030-01-01"
	case "date-time":
		return "2030-01-01T00:00:00Z"
	}
	const longestPadding = 4096
	text := marker + strings.Repeat(".", min(longestPadding, max(0, int(field.Get("minLength").Int())-len(marker))))
	if longest := field.Get("maxLength").Int(); longest > 0 && int(longest) < len(text) {
		return text[:longest]
	}
	return text
}

// NeedsInput reports whether the reply asks for input, as 2026-07-28 does in place of a result.
func NeedsInput(r Reply) bool { return r.Result().Get("resultType").Str == "input_required" }

// Responses answers each of a result's input requests as u.
func (c *Conn) Responses(result gjson.Result, u *User) Object {
	answers := Object{}
	for key, asked := range result.Get("inputRequests").Map() {
		if answer := c.Respond(asked, u); answer != nil {
			answers[key] = answer
		}
	}
	return answers
}

// Retry repeats a request with the input that its reply asked for.
func (c *Conn) Retry(q Request, asked Reply) Request {
	more := Object{}
	if answers := c.Responses(asked.Result(), cmp.Or(q.As, c.User)); len(answers) > 0 {
		more["inputResponses"] = answers
	}
	if state := asked.Result().Get("requestState"); state.Exists() {
		more["requestState"] = state.String()
	}
	return q.With(more)
}

// LeaveQuestions stops or resumes the answering of elicitations, for a caller
// that wants to answer them itself.
func (c *Conn) LeaveQuestions(leave bool) { c.client.update(func() { c.manual = leave }) }
