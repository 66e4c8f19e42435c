package traffic

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/crosstalk/crosstalk/internal/wire"
)

var errTooDeep = fmt.Errorf("a message is nested more than %d levels deep", wire.MaxDepth)

// Body returns what Event.Body and Event.Found hold for a decoded message: a
// redacted copy on one line, with keys and duplicates as they came, and the
// credentials that were in it. Text that is not JSON becomes a JSON string. The
// error, for a message past a limit, serves as the cause of a gap.
func (r *Recorder) Body(decoded []byte) (json.RawMessage, []*Credential, error) {
	d := redaction{Recorder: r}
	body, err := d.body(decoded)
	if err != nil {
		return nil, nil, err
	}
	return body, d.found, nil
}

func (d *redaction) body(raw []byte) (json.RawMessage, error) {
	if len(raw) > wire.MaxMessage {
		return nil, wire.ErrTooLarge
	}
	// Read it as a lenient peer would.
	if raw = wire.Text(raw); !utf8.Valid(raw) {
		raw = bytes.ToValidUTF8(raw, []byte("\ufffd"))
	}
	if len(raw) > wire.MaxMessage {
		return nil, wire.ErrTooLarge
	}
	trimmed := bytes.Trim(raw, " \t\r\n")
	if len(trimmed) == 0 {
		return nil, nil
	}
	if (trimmed[0] == '{' || trimmed[0] == '[') && wire.NestsDeeper(trimmed, wire.MaxDepth) {
		return nil, errTooDeep
	}
	if !gjson.ValidBytes(trimmed) {
		if quotedSize(raw) > wire.MaxMessage {
			return nil, wire.ErrTooLarge
		}
		text, _ := d.text(raw)
		return quote(text), d.err
	}
	copied := bytes.IndexByte(trimmed, '\n') >= 0 || bytes.IndexByte(trimmed, '\r') >= 0 || bytes.IndexByte(trimmed, '\t') >= 0
	if copied {
		trimmed = pretty.Ugly(trimmed)
	}
	// Few messages hold a secret, and one search of the whole clears the others.
	switch {
	case len(d.find(trimmed)) > 0:
		trimmed = d.json(trimmed)
	case !copied:
		trimmed = bytes.Clone(trimmed)
	}
	return trimmed, d.err
}

// json redacts valid JSON value by value, so that it stays valid.
func (d *redaction) json(raw []byte) []byte {
	out := make([]byte, 0, len(raw))
	var key []byte
	for at := 0; at < len(raw) && d.err == nil; {
		end := at + 1
		var plain []byte
		switch c := raw[at]; {
		case c == '"':
			end = wire.StringEnd(raw, at)
			if plain = raw[at+1 : end-1]; bytes.IndexByte(plain, '\\') >= 0 {
				plain = []byte(gjson.ParseBytes(raw[at:end]).Str)
			}
		case c == '-' || c-'0' < 10:
			for end < len(raw) && (isBase64(raw[end]) || raw[end] == '.') {
				end++
			}
			plain = raw[at:end]
		case c != ':' && c != ' ':
			key = nil
		}
		text, changed := plain, false
		if raw[at] == '"' && isSecretField(key) && !isProse(plain) {
			text, changed = []byte(d.whole(string(plain))), true
		} else if len(plain) >= minSecret {
			text, changed = d.text(plain)
		}
		if changed {
			out = append(out, quote(text)...)
		} else {
			out = append(out, raw[at:end]...)
		}
		if raw[at] == '"' {
			key = plain
		}
		at = end
	}
	return out
}

// isProse reports whether a secret field's value is words about it, as in a schema or an error.
func isProse(value []byte) bool {
	scheme, token := cutScheme(string(value))
	return scheme != "" && !isScheme(scheme) || bytes.ContainsRune([]byte(token), ' ')
}

// quotedSize bounds the size of text as a JSON string, in which a control character takes up to six bytes.
func quotedSize(text []byte) int {
	size := len(text)
	for _, c := range text {
		if c < ' ' {
			size += 5
		} else if c == '"' || c == '\\' {
			size++
		}
	}
	return size
}

func quote(text []byte) []byte {
	var buf bytes.Buffer
	e := json.NewEncoder(&buf)
	e.SetEscapeHTML(false)
	_ = e.Encode(string(text)) // a string always encodes
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
