package capture

import (
	"reflect"
	"slices"

	"github.com/segmentio/encoding/json"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// An encoder appends the lines of a capture to buf.
type encoder struct {
	buf []byte
	// defined holds what the last lines, as many as definitions, said of each fingerprint.
	defined      map[string]*credential
	definitions  int
	definedBytes int
	lineLimit    int
	record       eventRecord // here, so that it is not allocated for each event
}

func newEncoder() *encoder {
	return &encoder{defined: map[string]*credential{}, lineLimit: maxLine}
}

// event appends e, after a line for each credential of its that a reader lacks.
func (enc *encoder) event(e *event) {
	for _, list := range [...][]*credential{{e.Caller, e.Issued}, e.Presented, e.Found} {
		for _, c := range list {
			enc.define(c)
		}
	}
	start := len(enc.buf)
	enc.record = recordOfEvent(e, enc.refer)
	if enc.buf = appendJSON(enc.buf, &enc.record); len(enc.buf)-start >= enc.lineLimit {
		// A reader would refuse the whole file for the sake of this line.
		enc.buf = appendJSON(slices.Clone(enc.buf[:start]), &eventRecord{Seq: e.Seq, Time: e.Time, Kind: traffic.KindGap, Gap: &traffic.Gap{
			Cause: "a message was too large for the capture",
			Fix:   "test with smaller messages",
		}})
	}
	enc.buf, enc.record = append(enc.buf, '\n'), eventRecord{}
}

func appendJSON(b []byte, record any) []byte {
	// No record has a value that can fail, and an event's body is valid already.
	b, _ = json.Append(b, record, json.SortMapKeys|json.TrustRawMessage)
	return b
}

func (enc *encoder) define(c *credential) {
	if c == nil || enc.known(c) {
		return
	}
	if enc.definitions == window || enc.definedBytes > writerWindowBytes {
		clear(enc.defined)
		enc.definitions, enc.definedBytes = 0, 0
	}
	start := len(enc.buf)
	enc.buf = append(appendJSON(append(enc.buf, `{"credential":`...), recordOfCredential(c)), "}\n"...)
	enc.defined[c.Fingerprint] = c
	enc.definitions++
	enc.definedBytes += len(enc.buf) - start
}

// known reports whether c's fingerprint would be read as c. A credential that
// has been labelled since it was written keeps its fingerprint, and is not.
func (enc *encoder) known(c *credential) bool {
	old := enc.defined[c.Fingerprint]
	if old == c {
		return true
	}
	if old == nil || !reflect.DeepEqual(old, c) {
		return false
	}
	enc.defined[c.Fingerprint] = c
	return true
}

// refer returns c's fingerprint, or c itself where another credential of the
// same event has displaced it.
func (enc *encoder) refer(c *credential) json.RawMessage {
	switch {
	case c == nil:
		return nil
	case enc.known(c):
		return json.AppendEscape(make([]byte, 0, len(c.Fingerprint)+2), c.Fingerprint, 0)
	}
	return appendJSON(nil, recordOfCredential(c))
}
