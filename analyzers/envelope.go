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

func parseEnvelope(v gjson.Result) envelope {
	e := envelope{raw: v.Raw}
	var id, method, name, uri, cursor, state, taskID, task, isError, resultType, cacheScope string
	e.read(v.Raw, slot{"id", &id}, slot{"method", &method}, slot{"params", &e.params}, slot{"result", &e.result}, slot{"error", &e.fault})
	e.read(e.params, slot{"name", &name}, slot{"uri", &uri}, slot{"arguments", &e.arguments}, slot{"_meta", &e.meta},
		slot{"cursor", &cursor}, slot{"taskId", &taskID}, slot{"requestState", &state}, slot{"inputResponses", &e.answers})
	e.read(e.result, slot{"isError", &isError}, slot{"resultType", &resultType}, slot{"cacheScope", &cacheScope},
		slot{"requestState", &state}, slot{"_meta", &e.meta}, slot{"taskId", &taskID}, slot{"task", &task})
	e.id, e.method, e.fault = scalar(gjson.Parse(id)), plain(method), strings.TrimPrefix(e.fault, "null")
	e.name, e.uri, e.cursor, e.state, e.taskID = plain(name), plain(uri), plain(cursor), plain(state), plain(taskID)
	e.isError, e.resultType, e.cacheScope = isError == "true", plain(resultType), plain(cacheScope)
	if e.hasTask = task != ""; e.hasTask {
		e.taskID = member(task, "taskId").String()
	}
	return e
}

// slot is where the raw value of one key goes.
type slot struct {
	key string
	raw *string
}

// read fills slots from a JSON object. It matches keys in any case, as some parsers do.
func (e *envelope) read(object string, slots ...slot) {
	if !strings.HasPrefix(object, "{") {
		return
	}
	gjson.Result{Type: gjson.JSON, Raw: object}.ForEach(func(key, value gjson.Result) bool {
		for _, s := range slots {
			if strings.EqualFold(key.Str, s.key) {
				e.ambiguous = e.ambiguous || *s.raw != "" && *s.raw != value.Raw
				*s.raw = value.Raw
				break
			}
		}
		return true
	})
}

// plain returns the text of a JSON string or number.
func plain(raw string) string {
	if raw == "" {
		return ""
	}
	return gjson.Parse(raw).String()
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
