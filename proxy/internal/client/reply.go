package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/outcome"
)

// Why a Reply has no answer.
var (
	errSilent     = errors.New("the server did not answer in time")
	errNoReply    = errors.New("the server ended the exchange without a reply")
	ErrStopped    = errors.New("the probe was stopped")
	errNoRevision = errors.New("the answer to initialize has no protocolVersion")
	errExited     = errors.New("the server's process exited")
)

// Reply is how a request turned out. Scripts read it only to decide what to
// send next.
type Reply struct {
	// Status is the HTTP status; 0 if there was none.
	Status int
	// Message is the JSON-RPC response, if one came.
	Message gjson.Result
	// Err is set if there was no answer of any kind.
	Err error
	// Unsent says that the request never left, and that the reply is the
	// handshake's.
	Unsent bool
	// Indirect says that the result took more requests: input, or a task.
	Indirect bool
	// RetryAfter is how long the server asks the client to wait; 0 if it does not say.
	RetryAfter time.Duration
}

// Result is the JSON-RPC result, if there is one.
func (r Reply) Result() gjson.Result { return r.Message.Get("result") }

// Code is the JSON-RPC error code, or 0.
func (r Reply) Code() int64 { return r.Message.Get("error.code").Int() }

// Outcome is what the protocol says became of the request.
func (r Reply) Outcome() outcome.Outcome {
	if r.Err != nil {
		return outcome.Unknown
	}
	return outcome.Read(r.Status, r.Message.Raw).Outcome()
}

// Accepted reports whether the server answered, and with no error of any kind.
func (r Reply) Accepted() bool { return r.Outcome() == outcome.Accepted }

// TurnedAway reports whether the status is 401 or 403.
func (r Reply) TurnedAway() bool { return outcome.Answer{Status: r.Status}.TurnsAway() }

// Holds reports whether the value is in the reply, in any case or encoding.
func (r Reply) Holds(value string) bool { return outcome.Holds(r.Message.Raw, value) }

// Like reports whether the reply says what a control said, apart from ids,
// numbers and the words given.
func (r Reply) Like(control Reply, given ...string) bool {
	sent, _ := json.Marshal(given) // strings cannot fail
	return r.Status == control.Status && outcome.ShapeOf(r.Message.Raw, string(sent)).Like(outcome.ShapeOf(control.Message.Raw, string(sent)))
}

// Text is the prose of a tool's result, a resource or a prompt.
func (r Reply) Text() string {
	var parts []string
	for _, part := range r.Result().Get("[content.#.text,content.#.resource.text,contents.#.text,messages.#.content.text].@flatten").Array() {
		parts = append(parts, part.String())
	}
	return strings.Join(parts, "\n")
}

// Problem says why the reply is not accepted.
func (r Reply) Problem() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	var what, said string
	switch failure := r.Message.Get("error"); {
	case r.Status >= 300:
		what, said = fmt.Sprintf("HTTP %d", r.Status), failure.Get("message").String()
	case failure.Exists():
		what, said = fmt.Sprintf("error %d", r.Code()), failure.Get("message").String()
	default:
		what, said = "a tool error", r.Text()
	}
	if said = Excerpt(said); said != "" {
		what += " (" + said + ")"
	}
	return "the server answered with " + what
}

// Excerpt shortens the server's words for a message. It leaves out long words
// whole: one may be a credential, and half of one could not be redacted.
func Excerpt(text string) string {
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

// Lookup follows a dotted path, and goes on into text that is itself JSON.
func Lookup(from gjson.Result, path string) gjson.Result {
	path = strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimPrefix(path, "$"))
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "."), ".") {
		if from.Type == gjson.String && gjson.Valid(from.Str) {
			from = gjson.Parse(from.Str)
		}
		from = from.Get(gjson.Escape(segment))
	}
	return from
}

// Field finds a value that a tool returned under one of the names, whether as
// structured content or as JSON text.
func (r Reply) Field(names ...string) gjson.Result {
	for _, name := range names {
		for _, within := range []string{"structuredContent.", "structuredContent.result.", "content.0.text."} {
			if found := Lookup(r.Result(), within+name); found.Type != gjson.Null {
				return found
			}
		}
	}
	return gjson.Result{}
}

// Unreachable returns an error if the reply shows that there is no server to talk to.
func (r Reply) Unreachable() error {
	switch {
	case !r.Unsent:
	case errors.Is(r.Err, errExited):
		return fmt.Errorf("%w before it answered\nhint: run the command by hand, with the identity's env, and read what it prints", r.Err)
	case r.Status == http.StatusBadGateway || r.Status == 0 && !errors.Is(r.Err, errSilent):
		return fmt.Errorf("the server cannot be reached: %s\nhint: start the server, and check the target's address", r.Problem())
	}
	return nil
}

// Silent reports whether the wait for the reply ran out.
func (r Reply) Silent() bool { return errors.Is(r.Err, errSilent) }
