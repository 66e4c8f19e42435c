package capture

import (
	"bytes"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A decoder reads the lines of one recording.
type decoder struct {
	// recent and older together hold at least the last window definitions.
	recent, older map[string]*credential
	definitions   int
	rest          []byte
}

// A line is one of an event, a first line that names a format, or neither: a
// credential, which the decoder keeps.
type line struct {
	event  *event
	format string
}

// line reports whether b is a whole, well-formed line. It keeps no part of b.
func (dec *decoder) line(b []byte) (line, bool) {
	b, body := dec.cutBody(b)
	if body == nil && !valid(b) {
		return line{}, false
	}
	// Every reader of a field copies what it keeps, so the line need not be copied too.
	obj := gjson.Parse(unsafe.String(unsafe.SliceData(b), len(b)))
	if !bytes.HasPrefix(b, []byte(`{"seq":`)) {
		if name := obj.Get("format"); strings.HasPrefix(name.Str, formatFamily) {
			return line{format: readString(name)}, true
		}
		if c := obj.Get("credential"); c.Exists() {
			return line{}, dec.define(c)
		}
	}
	e := new(event)
	if !eventFields.read(dec, e, obj) || !complete(e) {
		return line{}, false
	}
	if body != nil {
		e.Body = bytes.Clone(body)
	}
	return line{event: e}, true
}

// cutBody splits a line that ends in a body into two valid parts, which spares the
// bulk of the line a second scan. It returns any other line as it is.
func (dec *decoder) cutBody(b []byte) (rest, body []byte) {
	before, after, _ := bytes.Cut(b, []byte(`,"body":`))
	body, closed := bytes.CutSuffix(after, []byte("}"))
	if !closed || len(before) > readSize {
		return b, nil
	}
	dec.rest = append(append(dec.rest[:0], before...), '}')
	if body = bytes.TrimSpace(body); !valid(dec.rest) || !valid(body) {
		return b, nil
	}
	return dec.rest, body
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

func (dec *decoder) define(obj gjson.Result) bool {
	c := new(credential)
	if !credentialFields.read(dec, c, obj) {
		return false
	}
	if dec.definitions%window == 0 {
		dec.older, dec.recent = dec.recent, map[string]*credential{}
	}
	dec.recent[c.Fingerprint] = c
	dec.definitions++
	return true
}

func (dec *decoder) reference(value gjson.Result) (*credential, bool) {
	if value.Type != gjson.String {
		c := new(credential)
		return c, credentialFields.read(dec, c, value)
	}
	fingerprint := value.Str
	if len(value.Raw) != len(fingerprint)+2 {
		fingerprint = readString(value)
	}
	c := dec.recent[fingerprint]
	if c == nil {
		c = dec.older[fingerprint]
	}
	return c, c != nil
}
