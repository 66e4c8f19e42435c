package distinct

import (
	"html"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/segmentio/asm/base64"

	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/scan"
)

// maxLayers is how many encodings deep a value is looked for.
const maxLayers = 3

// minFile is the length from which a text is likely to be a file if it starts as base64.
const minFile = 4 << 10

// Layers yields a text and what it decodes to as nested JSON, URL encoding,
// HTML and base64. Readable is false for the scraps of text in a binary file.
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
	// A text that is one file in base64 needs no other look, and decoding it is the quickest check.
	if len(text) >= minFile && strings.IndexByte(text[:minFile], '\n') < 0 && decode(base64.RawStdEncoding, strings.TrimRight(text, "="), true, depth, yield) {
		return
	}
	if decoded := undoEscapes(text); decoded != text {
		layers(decoded, depth-1, yield)
		if strings.IndexByte(text, '+') < 0 {
			return // every run of base64 is whole in the decoded text too
		}
	}
	stretches(text, breaks, func(start, end int) { base64Layers(text[start:end], depth, yield) })
}

func base64Layers(text string, depth int, yield func(string, bool)) {
	for i := 0; i+16 <= len(text); i++ {
		end := run(text, i, inCode)
		if end-i >= 16 && !isUUID(text[i:end]) && !unbase64(text[i:end], depth, yield) && end-i < 16*MaxLength {
			// A path or a prefix, as in cur_eyJ..., shifts the run out of step.
			for j := i; j < end; j++ {
				stop := run(text, j, alnum)
				if n := stop - j; n >= 16 && n < end-i {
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
	if readable || len(run) >= MaxLength {
		decode(encodingOf(run), run, false, depth, yield)
	}
	return readable
}

// decode yields the layers under a run of base64. What decodes before an error still
// counts, unless the run has to be whole.
func decode(encoding *base64.Encoding, run string, whole bool, depth int, yield func(string, bool)) bool {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], len(run))[:len(run)]
	n, err := encoding.Decode(*buffer, scan.Bytes(run))
	if skipped := n != encoding.DecodedLen(len(run)) || len(run)%4 == 1; whole && (err != nil || skipped && strings.IndexByte(run, '\n') >= 0) {
		return false
	}
	if Encoded(run) {
		layers(string((*buffer)[:n]), depth-1, yield)
	} else if text := textIn(scan.View((*buffer)[:n])); text != "" {
		yield(text, false)
	}
	return true
}

// buffers spares each image fresh memory to be decoded into.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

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
	var head [16]byte // the decoder wants room to spare
	if _, err := encodingOf(value[:16]).Decode(head[:], scan.Bytes(value[:16])); err != nil {
		return false
	}
	for rest := head[:12]; utf8.FullRune(rest); {
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError || r < ' ' && r != '\n' && r != '\r' && r != '\t' {
			return false
		}
		rest = rest[size:]
	}
	return true
}

// undoEscapes undoes one layer each of JSON's escapes, URL encoding and HTML.
func undoEscapes(text string) string {
	if len(text) <= MaxLength {
		var classes uint8
		for i := range len(text) {
			classes |= class[text[i]]
		}
		if classes&escaping == 0 {
			return text
		}
	}
	text = escape.Undo(text, escape.JSON)
	if strings.IndexByte(text, '+') >= 0 && (strings.IndexByte(text, '%') >= 0 || strings.Contains(strings.TrimRight(text, "="), "=")) {
		text = strings.ReplaceAll(text, "+", " ") // as in a form
	}
	return html.UnescapeString(escape.Undo(text, escape.Percent))
}
