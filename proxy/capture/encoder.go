package capture

import (
	"reflect"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// An encoder appends the lines of a capture to buf.
type encoder struct {
	buf  []byte
	keys []string
	// defined holds what the last lines, as many as definitions, said of each fingerprint.
	defined     map[string]*credential
	definitions int
	lineLimit   int
}

func newEncoder() *encoder {
	return &encoder{defined: map[string]*credential{}, lineLimit: maxLine}
}

// event appends e, after a line for each credential of its that a reader lacks.
func (enc *encoder) event(e *event) {
	enc.define(e.Caller)
	enc.define(e.Issued)
	for _, c := range e.Found {
		enc.define(c)
	}
	start := len(enc.buf)
	eventFields.write(enc, e)
	if len(enc.buf)-start >= enc.lineLimit {
		// A reader would refuse the whole file for the sake of this line.
		enc.buf = slices.Clone(enc.buf[:start])
		eventFields.write(enc, &event{Seq: e.Seq, Time: e.Time, Kind: traffic.KindGap, Gap: &traffic.Gap{
			Cause: "a message was too large for the capture",
			Fix:   "test with smaller messages",
		}})
	}
	enc.buf = append(enc.buf, '\n')
}

func (enc *encoder) define(c *credential) {
	if c == nil || enc.known(c) {
		return
	}
	if enc.definitions == window {
		clear(enc.defined)
		enc.definitions = 0
	}
	enc.defined[c.Fingerprint] = c
	enc.definitions++
	enc.buf = append(enc.buf, `{"credential":`...)
	credentialFields.write(enc, c)
	enc.buf = append(enc.buf, "}\n"...)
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

// reference writes c's fingerprint, or c itself where another credential of the
// same event has displaced it.
func (enc *encoder) reference(c *credential) {
	switch {
	case c == nil:
		enc.buf = append(enc.buf, "{}"...) // a hole in Found; the line must stay valid
	case enc.known(c):
		enc.buf = appendString(enc.buf, c.Fingerprint)
	default:
		credentialFields.write(enc, c)
	}
}

func (enc *encoder) key(name string) {
	enc.comma()
	enc.buf = append(append(append(enc.buf, '"'), name...), '"', ':')
}

// comma separates a member or an item from the one before, if there is one.
func (enc *encoder) comma() {
	if last := enc.buf[len(enc.buf)-1]; last != '{' && last != '[' {
		enc.buf = append(enc.buf, ',')
	}
}
