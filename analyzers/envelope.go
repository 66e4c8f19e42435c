package analyzers

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// envelope is one JSON-RPC message, or any other body. Its fields are parts of
// raw, so they are cloned before they are kept beyond the exchange.
type envelope struct {
	raw string
	// id is the same for equal ids however they are spelled; "" is none or null.
	id, method            string
	params, result, fault string

	// Of params:
	name, uri, arguments, meta, cursor, taskID, state, answers string
	// Of result:
	isError                bool
	resultType, cacheScope string
	hasTask                bool

	// ambiguous says that a key which decides the meaning stands twice, so that
	// two parsers may read two different messages.
	ambiguous bool
}

func (e *envelope) isReply() bool { return e.method == "" && (e.result != "" || e.fault != "") }

// envelopes splits a body into its messages.
func envelopes(body []byte, yield func(envelope)) {
	whole := gjson.Parse(view(body))
	if !whole.IsArray() {
		if len(body) > 0 {
			yield(parseEnvelope(whole))
		}
		return
	}
	whole.ForEach(func(_, item gjson.Result) bool {
		yield(parseEnvelope(item))
		return true
	})
}

type slot struct {
	key string
	set func(*envelope, gjson.Result)
}

var (
	messageFields = []slot{
		{"id", func(e *envelope, v gjson.Result) { e.id = scalar(v) }},
		{"method", func(e *envelope, v gjson.Result) { e.method = v.Str }},
		{"params", func(e *envelope, v gjson.Result) { e.params = v.Raw }},
		{"result", func(e *envelope, v gjson.Result) { e.result = v.Raw }},
		{"error", func(e *envelope, v gjson.Result) { e.fault = strings.TrimPrefix(v.Raw, "null") }},
	}
	paramFields = []slot{
		{"name", func(e *envelope, v gjson.Result) { e.name = v.Str }},
		{"uri", func(e *envelope, v gjson.Result) { e.uri = v.Str }},
		{"arguments", func(e *envelope, v gjson.Result) { e.arguments = v.Raw }},
		{"_meta", func(e *envelope, v gjson.Result) { e.meta = v.Raw }},
		{"cursor", func(e *envelope, v gjson.Result) { e.cursor = v.Str }},
		{"taskId", func(e *envelope, v gjson.Result) { e.taskID = v.String() }},
		{"requestState", func(e *envelope, v gjson.Result) { e.state = v.Str }},
		{"inputResponses", func(e *envelope, v gjson.Result) { e.answers = v.Raw }},
	}
	resultFields = []slot{
		{"isError", func(e *envelope, v gjson.Result) { e.isError = v.Bool() }},
		{"resultType", func(e *envelope, v gjson.Result) { e.resultType = v.Str }},
		{"cacheScope", func(e *envelope, v gjson.Result) { e.cacheScope = v.Str }},
		{"requestState", func(e *envelope, v gjson.Result) { e.state = v.Str }},
		{"_meta", func(e *envelope, v gjson.Result) { e.meta = v.Raw }},
		{"taskId", func(e *envelope, v gjson.Result) { e.taskID = v.String() }},
		{"task", func(e *envelope, v gjson.Result) { e.taskID, e.hasTask = v.Get("taskId").String(), true }},
	}
)

func parseEnvelope(v gjson.Result) envelope {
	e := envelope{raw: v.Raw}
	e.read(v, messageFields)
	e.read(gjson.Parse(e.params), paramFields)
	e.read(gjson.Parse(e.result), resultFields)
	return e
}

// read matches keys in any case, as some parsers do.
func (e *envelope) read(object gjson.Result, fields []slot) {
	if !object.IsObject() {
		return
	}
	var first [8]string
	object.ForEach(func(key, value gjson.Result) bool {
		for i, f := range fields {
			if strings.EqualFold(key.Str, f.key) {
				e.ambiguous = e.ambiguous || first[i] != "" && first[i] != value.Raw
				first[i] = value.Raw
				f.set(e, value)
				break
			}
		}
		return true
	})
}

// scalar spells an id or a progress token. Servers are known to answer the id 1
// as "1" or 1.0, so those are one.
func scalar(v gjson.Result) string {
	switch {
	case v.Type == gjson.Number && strings.ContainsAny(v.Raw, ".eE"):
		return strconv.FormatFloat(v.Num, 'f', -1, 64)
	case v.Type == gjson.Number:
		return v.Raw
	case v.Type == gjson.String && v.Str == "":
		return `""`
	}
	return v.Str
}

// member reads one key of a JSON object. Unlike a gjson path, the key may hold dots.
func member(object, key string) (found gjson.Result) {
	if object == "" {
		return found
	}
	gjson.Parse(object).ForEach(func(k, v gjson.Result) bool {
		if strings.EqualFold(k.Str, key) {
			found = v
		}
		return true
	})
	return found
}

// metaValue reads one of the protocol's own keys in _meta.
func (e *envelope) metaValue(name string) gjson.Result {
	if !strings.Contains(e.meta, name) {
		return gjson.Result{}
	}
	return member(e.meta, "io.modelcontextprotocol/"+name)
}
