// Package escape undoes JSON's escapes, percent-encoding and the like in any text. Unlike a
// parser it works on prose: a backslash or a percent sign that starts no escape
// stays as it is. What is found in the result can be traced back to the text as it came.
package escape

import (
	"html"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// Kind is a set of encodings.
type Kind uint8

const (
	// JSON is the escapes of a JSON string. A lone surrogate from \udc80 to \udcff
	// stands for a byte that is not UTF-8.
	JSON Kind = 1 << iota
	// Percent is the escapes of a URL.
	Percent
	// HTML is the entities that stand for one character and end in a semicolon.
	HTML
	// Colour is a terminal's codes for colours and styles, which stand for nothing.
	Colour
)

// starts has the byte that starts an escape of each kind, in their order.
const starts = "\\%&\x1b"

// MaxWidth is the length of the longest escape.
const MaxWidth = 32

// Has reports whether a text has an escape.
func Has(text string, kinds Kind) bool {
	s := scanner{text: text, kinds: kinds}
	for kind := range len(starts) {
		for at := 0; kinds&(1<<kind) != 0; at++ {
			next := strings.IndexByte(text[at:], starts[kind])
			if next < 0 {
				break
			}
			if at += next; s.escapeAt(at) {
				return true
			}
		}
	}
	return false
}

// Undo removes one layer of escapes. It returns text itself if there are none.
func Undo(text string, kinds Kind) string {
	if !Has(text, kinds) {
		return text
	}
	var backslashes, signs, colours scan.Marks
	u := undoer{scanner: scanner{text: text, kinds: kinds}, out: make([]byte, len(text))}
	for from := 0; from < len(text); from += scan.Window {
		if signs.Mark(text[from:], scan.Set{Low: '%', High: '&'}); kinds&Colour != 0 {
			colours.Mark(text[from:], scan.Byte('\x1b'))
		}
		for i, word := range backslashes.Mark(text[from:], scan.Byte('\\')) {
			start := from + 64*i
			for word = u.undoClose(start, word|signs[i]|colours[i]); word != 0; word = u.undoClose(start, word&(word-1)) {
				if at := start + bits.TrailingZeros64(word); at >= u.read && u.escapeAt(at) {
					u.written += copy(u.out[u.written:], text[u.read:at])
					u.written += copy(u.out[u.written:], u.decoded[:u.size])
					u.read = u.end
				}
			}
		}
	}
	return scan.View(append(u.out[:u.written], text[u.read:]...))
}

// An undoer has written what the start of a text stands for, which is never longer.
type undoer struct {
	scanner
	out           []byte
	read, written int
}

// undoClose takes a word of marks from its start, while they are escapes of two bytes that closely follow
// the last, as those of JSON within JSON are. It returns the rest. Its loop calls nothing.
func (u *undoer) undoClose(start int, word uint64) uint64 {
	type piece = [16]byte
	text, out, read, written := scan.Bytes(u.text), u.out, u.read, u.written
	for ; word != 0 && u.kinds&JSON != 0; word &= word - 1 {
		plain := uint(start + bits.TrailingZeros64(word) - read)
		if plain > uint(len(piece{})-2) || read+len(piece{}) > len(text) {
			break
		}
		next := (*piece)(text[read:])
		c := shortEscapes[next[plain+1]]
		if c == 0 || next[plain] != '\\' {
			break
		}
		to := (*piece)(out[written:])
		*to = *next
		to[plain], read, written = c, read+int(plain)+2, written+int(plain)+1
	}
	u.read, u.written = read, written
	return word
}

// Tracer turns positions in Undo(text, kinds) into positions in text.
type Tracer struct {
	scanner
	pending bool // the scanner is at an escape that lies ahead
	shift   int  // how much longer text is, up to that escape
}

// NewTracer returns a Tracer at the start of text.
func NewTracer(text string, kinds Kind) *Tracer {
	t := &Tracer{scanner: scanner{text: text, kinds: kinds}}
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
	text  string
	kinds Kind

	start, end int
	decoded    [utf8.UTFMax]byte
	size       int
}

func (s *scanner) next() bool {
	for at := s.end; at < len(s.text); at++ {
		if s.escapeAt(at) {
			return true
		}
	}
	return false
}

// escapeAt reads the escape that starts at a position, if one does.
func (s *scanner) escapeAt(at int) bool {
	switch s.text[at] {
	case '\\':
		return s.kinds&JSON != 0 && s.backslashAt(at)
	case '%':
		return s.kinds&Percent != 0 && s.percentAt(at)
	case '&':
		return s.kinds&HTML != 0 && s.entityAt(at)
	case '\x1b':
		return s.kinds&Colour != 0 && s.colourAt(at)
	}
	return false
}

func (s *scanner) entityAt(at int) bool {
	width := strings.IndexByte(s.text[at:min(at+MaxWidth, len(s.text))], ';') + 1
	if width == 0 {
		return false
	}
	plain := html.UnescapeString(s.text[at : at+width])
	if utf8.RuneCountInString(plain) != 1 || len(plain) > width {
		return false
	}
	s.start, s.end, s.size = at, at+width, copy(s.decoded[:], plain)
	return true
}

func (s *scanner) colourAt(at int) bool {
	near := s.text[at:min(at+MaxWidth, len(s.text))]
	numbers, opens := strings.CutPrefix(near, "\x1b[")
	rest, closes := strings.CutPrefix(strings.TrimLeft(numbers, "0123456789;"), "m")
	if opens && closes {
		s.start, s.end, s.size = at, at+len(near)-len(rest), 0
	}
	return opens && closes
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
