package probe

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

const methodElicit = "elicitation/create"

// serve answers a request from the server, on the goroutine that read it.
func (c *conn) serve(m message) {
	q := request{id: json.RawMessage(m.Get("id").Raw), result: c.respond(m.Result, c.user)}
	if q.result == nil {
		q.failure = object{"code": codeMethodNotFound, "message": "method not found"}
	}
	c.send(q)
}

// respond returns the answer of u to one of the server's requests, or nil if
// there is none to give.
func (c *conn) respond(asked gjson.Result, u *user) object {
	d := c.d
	switch asked.Get("method").Str {
	case "ping":
		return object{}
	case "roots/list":
		return object{"roots": []any{}}
	case "sampling/createMessage":
		return object{"role": "assistant", "model": clientName, "content": object{"type": "text", "text": d.marker(u)}}
	case methodElicit:
		if asked.Get("params.mode").Str == "url" {
			return object{"action": "accept"}
		}
		var configured object
		d.check(func() bool { configured = c.answer; return true })
		v := d.values(u, d.marker(u))
		if configured != nil {
			return object{"action": "accept", "content": v.fill(configured)}
		}
		return object{"action": "accept", "content": fillForm(asked.Get("params.requestedSchema"), v.text("{{marker}}"))}
	}
	return nil
}

// fillForm makes up content that fits an elicitation's schema, with the marker
// in every field that can hold it.
func fillForm(schema gjson.Result, marker string) object {
	content := object{}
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

func needsInput(r reply) bool { return r.result().Get("resultType").Str == "input_required" }

// responses answers each of a result's input requests as u.
func (c *conn) responses(result gjson.Result, u *user) object {
	answers := object{}
	for key, asked := range result.Get("inputRequests").Map() {
		if answer := c.respond(asked, u); answer != nil {
			answers[key] = answer
		}
	}
	return answers
}

// retry repeats a request with the input that its reply asked for.
func (c *conn) retry(q request, asked reply) request {
	more := object{}
	if answers := c.responses(asked.result(), cmp.Or(q.as, c.user)); len(answers) > 0 {
		more["inputResponses"] = answers
	}
	if state := asked.result().Get("requestState"); state.Exists() {
		more["requestState"] = state.String()
	}
	return q.with(more)
}
