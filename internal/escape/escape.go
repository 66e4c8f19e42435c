// Package escape undoes JSON's escapes and percent-encoding in any text. Unlike a
// parser it works on prose: a backslash or a percent sign that starts no escape
// stays as it is. What is found in the result can be traced back to the text as it came.
package escape

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Kind is a set of encodings.
type Kind uint8

const (
	// JSON is the escapes of a JSON string. A lone surrogate from \udc80 to \udcff
	// stands for a byte that is not UTF-8.
	JSON Kind = 1 << iota
	// Percent is the escapes of a URL.
	Percent
)

// Undo removes one layer of escapes. It returns text itself if there are none.
func Undo(text string, kinds Kind) string {
	s := newScanner(text, kinds)
	if !s.next() {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	done := 0
	for more := true; more; more = s.next() {
		out.WriteString(text[done:s.start])
		if s.size == 1 {
			out.WriteByte(s.decoded[0])
		} else {
			out.Write(s.decoded[:s.size])
		}
		done = s.end
	}
	out.WriteString(text[done:])
	return out.String()
}

// Tracer turns positions in Undo(text, kinds) into positions in text.
type Tracer struct {
	scanner
	pending bool // the scanner is at an escape that lies ahead
	shift   int  // how much longer text is, up to that escape
}

// NewTracer returns a Tracer at the start of text.
func NewTracer(text string, kinds Kind) *Tracer {
	t := &Tracer{scanner: newScanner(text, kinds)}
	t.pending = t.next()
	return t
}

// Back traces one position, which may not lie before the last. A position inside
// the character that an escape stands for gives the end of that escape.
func (t *Tracer) Back(position int) int {
	for ; t.pending && t.start-t.shift < position; t.pending = t.next() {
		if position < t.start-t.shift+t.size {
			return t.end
		}
		t.shift += t.end - t.start - t.size
	}
	return position + t.shift
}

// Width returns the length of the JSON escape that text starts with, or 0.
func Width(text string) int {
	s := scanner{text: text}
	if !strings.HasPrefix(text, `\`) || !s.backslashAt(0) {
		return 0
	}
	return s.end
}

// A scanner steps from one escape to the next.
type scanner struct {
	text string
	// backslash and percent are where the next of each is, or len(text).
	backslash, percent int

	start, end int
	decoded    [utf8.UTFMax]byte
	size       int
}

func newScanner(text string, kinds Kind) scanner {
	s := scanner{text: text, backslash: len(text), percent: len(text)}
	if kinds&JSON != 0 {
		s.backslash = -1
	}
	if kinds&Percent != 0 {
		s.percent = -1
	}
	return s
}

func (s *scanner) next() bool {
	for from := s.end; ; {
		if s.backslash < from {
			s.backslash = s.index('\\', from)
		}
		if s.percent < from {
			s.percent = s.index('%', from)
		}
		at := min(s.backslash, s.percent)
		switch {
		case at == len(s.text):
			return false
		case at == s.backslash && s.backslashAt(at), at == s.percent && s.percentAt(at):
			return true
		}
		from = at + 1
	}
}

func (s *scanner) index(c byte, from int) int {
	if i := strings.IndexByte(s.text[from:], c); i >= 0 {
		return from + i
	}
	return len(s.text)
}

func (s *scanner) percentAt(at int) bool {
	b, ok := hexAt(s.text, at+1, 2)
	return ok && s.oneByte(at, 3, byte(b))
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *scanner) backslashAt(at int) bool {
	if at+1 == len(s.text) {
		return false
	}
	if c := shortEscapes[s.text[at+1]]; c != 0 {
		return s.oneByte(at, 2, c)
	}
	r, ok := codeUnitAt(s.text, at)
	if !ok {
		return false
	}
	if r >= 0xdc80 && r <= 0xdcff {
		return s.oneByte(at, 6, byte(r))
	}
	s.start, s.end = at, at+6
	if utf16.IsSurrogate(r) {
		low, _ := codeUnitAt(s.text, s.end)
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			s.end += 6
		}
	}
	s.size = utf8.EncodeRune(s.decoded[:], r)
	return true
}

func (s *scanner) oneByte(at, width int, c byte) bool {
	s.start, s.end, s.decoded[0], s.size = at, at+width, c, 1
	return true
}

func codeUnitAt(text string, at int) (rune, bool) {
	if !strings.HasPrefix(text[at:], `\u`) {
		return 0, false
	}
	return hexAt(text, at+2, 4)
}

func hexAt(text string, at, digits int) (n rune, ok bool) {
	if at+digits > len(text) {
		return 0, false
	}
	for _, c := range []byte(text[at : at+digits]) {
		switch {
		case c-'0' < 10:
			n = n<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			n = n<<4 | rune(c|0x20-'a'+10)
		default:
			return 0, false
		}
	}
	return n, true
}
