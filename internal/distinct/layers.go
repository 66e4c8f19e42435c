package distinct

import (
	"encoding/base64"
	"html"
	"strings"
	"unicode/utf8"

	"github.com/crosstalk/crosstalk/internal/escape"
)

// maxLayers is how many encodings deep a value is looked for.
const maxLayers = 3

// Strings yields every string and long number in a JSON text, keys too, with
// the key that it stands under. It reads the text once and takes no notice of
// its structure, so duplicate keys and depth hide nothing.
func Strings(json string, yield func(key, value string)) {
	key := ""
	for i := 0; i < len(json); {
		switch c := json[i]; {
		case c == '"':
			end := closingQuote(json, i+1)
			value := escape.Undo(json[i+1:end], escape.JSON)
			for i = end + 1; i < len(json) && json[i] == ' '; {
				i++
			}
			if i < len(json) && json[i] == ':' {
				if key = value; len(key) >= minLength {
					yield("", key)
				}
			} else {
				yield(key, value)
			}
		case class[c] == digit:
			end := run(json, i, digit)
			if end-i >= minLength && (i == 0 || json[i-1] != '.') {
				yield(key, json[i:end])
			}
			i = end
		default:
			i++
		}
	}
}

func closingQuote(json string, start int) int {
	for i := start; ; i++ {
		n := strings.IndexByte(json[i:], '"')
		if n < 0 {
			return len(json)
		}
		i += n
		if slashes := i - start - len(strings.TrimRight(json[start:i], `\`)); slashes%2 == 0 {
			return i
		}
	}
}

// Layers yields a text and what it decodes to as nested JSON, URL encoding,
// HTML and base64. Readable is false for a layer that is not text.
func Layers(text string, yield func(layer string, readable bool)) {
	layers(text, maxLayers, yield)
}

func layers(text string, depth int, yield func(string, bool)) {
	if len(text) < minLength {
		return
	}
	yield(text, true)
	if depth == 0 {
		return
	}
	decoded := undoEscapes(text)
	if strings.IndexByte(decoded, '&') >= 0 {
		decoded = html.UnescapeString(decoded)
	}
	if decoded != text {
		layers(decoded, depth-1, yield)
		if strings.IndexByte(text, '+') < 0 {
			return // every run of base64 is whole in the decoded text too
		}
	}
	for start, end := nextStretch(text, 0); start < end; start, end = nextStretch(text, end) {
		base64Layers(text[start:end], depth, yield)
	}
}

func base64Layers(text string, depth int, yield func(string, bool)) {
	for i := 0; i+16 <= len(text); i++ {
		end := run(text, i, alnum|joiner|symbol)
		if end-i >= 16 && !unbase64(text[i:end], depth, yield) {
			// A path or a prefix, as in cur_eyJ..., shifts the run out of step.
			for j := i; j < end; j++ {
				stop := run(text, j, alnum)
				if n := stop - j; n >= 16 && n < end-i && end-i < 16*maxLength {
					unbase64(text[j:stop], depth, yield)
				}
				j = stop
			}
		}
		i = end
	}
}

// unbase64 reports whether a run decodes to text. A long one is searched even if
// it does not, because a file may hold a value among its bytes.
func unbase64(run string, depth int, yield func(string, bool)) bool {
	readable := Encoded(run)
	if !readable && len(run) < maxLength {
		return false
	}
	decoded := make([]byte, len(run))
	n, _ := encodingOf(run).Decode(decoded, []byte(run)) // what decoded before an error still counts
	if readable {
		layers(string(decoded[:n]), depth-1, yield)
	} else {
		yield(string(decoded[:n]), false)
	}
	return readable
}

func encodingOf(run string) *base64.Encoding {
	if strings.IndexByte(run, '-') >= 0 || strings.IndexByte(run, '_') >= 0 {
		return base64.RawURLEncoding
	}
	return base64.RawStdEncoding
}

// Encoded reports whether a value starts as base64 of text does.
func Encoded(value string) bool {
	if len(value) < 16 {
		return false
	}
	var head [12]byte
	if _, err := encodingOf(value[:16]).Decode(head[:], []byte(value[:16])); err != nil {
		return false
	}
	for rest := head[:]; utf8.FullRune(rest); {
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError || r < ' ' && r != '\n' && r != '\r' && r != '\t' {
			return false
		}
		rest = rest[size:]
	}
	return true
}

// undoEscapes undoes one layer of JSON's escapes and one of URL encoding.
func undoEscapes(text string) string {
	text = escape.Undo(text, escape.JSON)
	if strings.IndexByte(text, '+') >= 0 && (strings.IndexByte(text, '%') >= 0 || strings.Contains(strings.TrimRight(text, "="), "=")) {
		text = strings.ReplaceAll(text, "+", " ") // as in a form
	}
	return escape.Undo(text, escape.Percent)
}
