package capture

import (
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A decoder reads the lines of one recording.
type decoder struct {
	// recent and older together hold at least the last window definitions.
	recent, older map[string]*credential
	definitions   int // since recent was started
	definedBytes  int
	record        anyRecord // here, so that it is not allocated for each line
}

// A line is one of an event, a first line that names a format, or neither: a
// credential, which the decoder keeps.
type line struct {
	event  *event
	format string
}

// line reports whether b is a whole, well-formed line. It keeps no part of b.
func (dec *decoder) line(b []byte) (line, bool) {
	dec.record = anyRecord{}
	r := &dec.record
	switch {
	case wire.NestsDeeper(b, maxDepth) || !parse(b, r):
		return line{}, false
	case strings.HasPrefix(r.Format, formatFamily):
		return line{format: r.Format}, true
	case r.Credential != nil:
		dec.define(r.Credential.credential(), len(b))
		return line{}, true
	}
	resolved := true
	e, ok := r.event(func(reference json.RawMessage) *credential {
		if reference == nil {
			return nil
		}
		c := dec.resolve(reference)
		resolved = resolved && c != nil
		return c
	})
	if !ok || !resolved || !complete(e) {
		return line{}, false
	}
	return line{event: e}, true
}

// parse ignores unknown keys, which a later version may add.
func parse(b []byte, into any) bool {
	rest, err := json.Parse(b, into, json.DontMatchCaseInsensitiveStructFields)
	return err == nil && len(rest) == 0
}

// complete reports whether e has the part that observers rely on for its kind.
func complete(e *event) bool {
	switch e.Kind {
	case traffic.KindStart:
		return e.Run != nil
	case traffic.KindNote:
		return e.Note != nil
	case traffic.KindGap:
		return e.Gap != nil
	}
	return e.Kind != ""
}

func (dec *decoder) define(c *credential, size int) {
	if dec.recent == nil || dec.definitions == window || dec.definedBytes > readerWindowBytes {
		dec.older, dec.recent = dec.recent, map[string]*credential{}
		dec.definitions, dec.definedBytes = 0, 0
	}
	dec.recent[c.Fingerprint] = c
	dec.definitions++
	dec.definedBytes += size
}

// resolve returns nil for a credential that is malformed, or that no line has defined.
func (dec *decoder) resolve(reference json.RawMessage) *credential {
	if reference[0] == '{' {
		var r credentialRecord
		if !parse(reference, &r) {
			return nil
		}
		return r.credential()
	}
	var fingerprint string
	if reference[0] != '"' || !parse(reference, &fingerprint) {
		return nil
	}
	if c := dec.recent[fingerprint]; c != nil {
		return c
	}
	return dec.older[fingerprint]
}
