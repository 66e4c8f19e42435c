package track

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Envelope is one JSON-RPC message, or any other body. Its fields are parts of
// raw, so they are cloned before they are kept beyond the exchange.
type Envelope struct {
	Raw string
	// ID is the same for equal ids however they are spelled; "" is none or null.
	ID, Method            string
	Params, Result, Fault string

	// Of params:
	Name, URI, Arguments, Meta, Cursor, TaskID, State, Answers string
	// Of result:
	isError                bool
	ResultType, CacheScope string
	hasTask                bool

	// ambiguous says that a key which decides the meaning stands twice, so that
	// two parsers may read two different messages.
	ambiguous bool
}

// IsReply reports whether it is a result or an error.
func (e *Envelope) IsReply() bool { return e.Method == "" && (e.Result != "" || e.Fault != "") }

// envelopes splits a body into its messages.
func envelopes(body []byte, yield func(Envelope)) {
	whole := gjson.Parse(View(body))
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

func parseEnvelope(v gjson.Result) Envelope {
	e := Envelope{Raw: v.Raw}
	var id, method, name, uri, cursor, state, taskID, task, isError, resultType, cacheScope string
	e.read(v.Raw, slot{"id", &id}, slot{"method", &method}, slot{"params", &e.Params}, slot{"result", &e.Result}, slot{"error", &e.Fault})
	e.read(e.Params, slot{"name", &name}, slot{"uri", &uri}, slot{"arguments", &e.Arguments}, slot{"_meta", &e.Meta},
		slot{"cursor", &cursor}, slot{"taskId", &taskID}, slot{"requestState", &state}, slot{"inputResponses", &e.Answers})
	e.read(e.Result, slot{"isError", &isError}, slot{"resultType", &resultType}, slot{"cacheScope", &cacheScope},
		slot{"requestState", &state}, slot{"_meta", &e.Meta}, slot{"taskId", &taskID}, slot{"task", &task})
	e.ID, e.Method, e.Fault = Scalar(gjson.Parse(id)), plain(method), strings.TrimPrefix(e.Fault, "null")
	e.Name, e.URI, e.Cursor, e.State, e.TaskID = plain(name), plain(uri), plain(cursor), plain(state), plain(taskID)
	e.isError, e.ResultType, e.CacheScope = isError == "true", plain(resultType), plain(cacheScope)
	if e.hasTask = task != ""; e.hasTask {
		e.TaskID = Member(task, "taskId").String()
	}
	return e
}

// slot is where the raw value of one key goes.
type slot struct {
	key string
	raw *string
}

// read fills slots from a JSON object. It matches keys in any case, as some parsers do.
func (e *Envelope) read(object string, slots ...slot) {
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

// Scalar spells an id or a progress token. Servers are known to answer the id 1
// as "1" or 1.0, so those are one.
func Scalar(v gjson.Result) string {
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

// Member reads one key of a JSON object. Unlike a gjson path, the key may hold dots.
func Member(object, key string) (found gjson.Result) {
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

// MetaValue reads one of the protocol's own keys in _meta.
func (e *Envelope) MetaValue(name string) gjson.Result {
	if !strings.Contains(e.Meta, name) {
		return gjson.Result{}
	}
	return Member(e.Meta, "io.modelcontextprotocol/"+name)
}
