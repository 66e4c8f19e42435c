package probe

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// The JSON-RPC error codes that change what a probe does next.
const (
	codeMethodNotFound     = -32601
	codeHeaderMismatch     = -32020
	codeMissingCapability  = -32021
	codeUnsupportedVersion = -32022
)

var (
	errSilent  = errors.New("the server did not answer in time")
	errNoReply = errors.New("the server ended the exchange without a reply")
	errStopped = errors.New("the probe was stopped")
	errExited  = errors.New("the server's process exited")
)

// reply is how a request turned out. Scripts read it only to decide what to
// send next.
type reply struct {
	// status is the HTTP status; 0 if there was none.
	status int
	// message is the JSON-RPC response, if one came.
	message gjson.Result
	// err is set if there was no answer of any kind.
	err error
	// unsent says that the request never left, and that the reply is the
	// handshake's.
	unsent bool
	// indirect says that the result took more requests: input, or a task.
	indirect bool
}

func (r reply) result() gjson.Result { return r.message.Get("result") }
func (r reply) code() int64          { return r.message.Get("error.code").Int() }

func (r reply) accepted() bool {
	failure := r.message.Get("error")
	return r.err == nil && r.status < 300 && failure.Type == gjson.Null && !r.result().Get("isError").Bool()
}

// turnedAway reports whether the server refused the caller, not the call.
func (r reply) turnedAway() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

// holds reports whether the value is in the reply, in any case or encoding.
func (r reply) holds(value string) bool {
	if strings.Contains(r.message.Raw, value) {
		return true
	}
	var plain strings.Builder
	distinct.Strings(r.message.Raw, func(_, text string) {
		plain.WriteString(text + "\n")
		distinct.Layers(text, func(layer string, _ bool) { plain.WriteString(layer + "\n") })
	})
	return strings.Contains(strings.ToLower(plain.String()), strings.ToLower(value))
}

// text is the prose of a tool's result, a resource or a prompt.
func (r reply) text() string {
	var parts []string
	for _, part := range r.result().Get("[content.#.text,content.#.resource.text,contents.#.text,messages.#.content.text].@flatten").Array() {
		parts = append(parts, part.String())
	}
	return strings.Join(parts, "\n")
}

// problem says why the reply is not accepted.
func (r reply) problem() string {
	if r.err != nil {
		return r.err.Error()
	}
	var what, said string
	switch failure := r.message.Get("error"); {
	case r.status >= 300:
		what, said = fmt.Sprintf("HTTP %d", r.status), failure.Get("message").String()
	case failure.Exists():
		what, said = fmt.Sprintf("error %d", r.code()), failure.Get("message").String()
	default:
		what, said = "a tool error", r.text()
	}
	if said = excerpt(said); said != "" {
		what += " (" + said + ")"
	}
	return "the server answered with " + what
}

// excerpt shortens the server's words for a message. It leaves out long words
// whole: one may be a credential, and half of one could not be redacted.
func excerpt(text string) string {
	const longestWord, longest = 24, 140
	var out []string
	size := 0
	for _, word := range strings.Fields(text) {
		if len(word) > longestWord {
			word = "…"
		}
		if size += len(word) + 1; size > longest {
			out = append(out, "…")
			break
		}
		out = append(out, word)
	}
	return strings.Join(out, " ")
}

// lookup follows a dotted path, and goes on into text that is itself JSON.
func lookup(from gjson.Result, path string) gjson.Result {
	path = strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimPrefix(path, "$"))
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "."), ".") {
		if from.Type == gjson.String && gjson.Valid(from.Str) {
			from = gjson.Parse(from.Str)
		}
		from = from.Get(gjson.Escape(segment))
	}
	return from
}

// field finds a value that a tool returned under one of the names, whether as
// structured content or as JSON text.
func (r reply) field(names ...string) gjson.Result {
	for _, name := range names {
		for _, within := range []string{"structuredContent.", "structuredContent.result.", "content.0.text."} {
			if found := lookup(r.result(), within+name); found.String() != "" {
				return found
			}
		}
	}
	return gjson.Result{}
}
