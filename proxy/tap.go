package proxy

import (
	"encoding/json"
	"errors"
	"sync"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var errNoRecorder = errors.New("the tap has no recorder\nhint: set Recorder to one from traffic.NewRecorder")

// tap is what the HTTP and the stdio tap have in common: where they record and warn.
type tap struct {
	rec *traffic.Recorder
	log zerolog.Logger

	mu     sync.Mutex
	warned map[string]bool
}

// gap records that something passed unanalysed.
func (t *tap) gap(cause, fix string) {
	t.recordGap(cause, fix)
	t.warnOnce("not analysed: "+cause, fix)
}

func (t *tap) recordGap(cause, fix string) {
	t.rec.Record(&traffic.Event{Kind: traffic.KindGap, Gap: &traffic.Gap{Cause: cause, Fix: fix}})
}

// unreadable records the gap for an error from decoding or redacting a message.
func (t *tap) unreadable(err error) {
	fix := "test with smaller data; see docs/limits.md"
	if errors.Is(err, wire.ErrCoding) || errors.Is(err, wire.ErrCorrupt) {
		fix = "turn compression off in the client or the server"
	}
	t.gap(err.Error(), fix)
}

// warnOnce logs a warning the first time that it arises.
func (t *tap) warnOnce(message, hint string) {
	const maxWarnings = 256
	t.mu.Lock()
	fresh := !t.warned[message] && len(t.warned) < maxWarnings
	if fresh {
		if t.warned == nil {
			t.warned = map[string]bool{}
		}
		t.warned[message] = true
	}
	t.mu.Unlock()
	if fresh {
		t.log.Warn().Str("hint", hint).Msg(t.rec.Redact(message))
	}
}

// fill sets an event's Body and Found, or records why it cannot.
func (t *tap) fill(e *traffic.Event, message []byte) {
	var err error
	if e.Body, e.Found, err = t.rec.Body(message); err != nil {
		t.unreadable(err)
	}
}

// isText reports whether an Event.Body stands for something that was not a JSON
// object or array, and so no message.
func isText(body json.RawMessage) bool { return len(body) > 0 && body[0] != '{' && body[0] != '[' }
