package traffic

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// The fuzzing engine keeps a goroutine for signals.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

type observerFunc func(*Event)

func (f observerFunc) Observe(e *Event) { f(e) }

// collected is the events of a run. Read it after a Flush.
type collected []*Event

func (c *collected) Observe(e *Event) { *c = append(*c, e) }

func newRecorder(t testing.TB, opts Options, observers ...Observer) *Recorder {
	t.Helper()
	r, err := NewRecorder(opts, observers...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

var segment = base64.RawURLEncoding.EncodeToString

// unsigned returns a JWT with the given claims and a signature that nobody made.
func unsigned(claims string) string {
	return segment([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + segment([]byte(claims)) + "." + Fingerprint(claims)
}

func headers(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

func describe(r *Recorder, kind Kind, target, body string, pairs ...string) *Event {
	u, _ := url.Parse(target)
	return r.Describe(kind, http.MethodPost, u, headers(pairs...), []byte(body))
}

func placeholder(secret string) string { return "[credential:" + Fingerprint(secret) + "]" }

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func fingerprints(list []*Credential) (out []string) {
	for _, c := range list {
		out = append(out, c.Fingerprint)
	}
	return out
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %.600s\nwant %.600s", asJSON(got), asJSON(want))
	}
}

func absent(t testing.TB, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q is in %.600q", secret, text)
		}
	}
}
