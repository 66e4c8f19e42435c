package wire

import (
	"math/bits"
	"strings"

	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/scan"
)

// IsValidLine reports whether a text without control characters, and so on one line, is
// valid JSON that nests no deeper than MaxDepth. Nearly every message is, and this tells
// in half the time that a general parser takes.
func IsValidLine(json string) bool {
	// Strings end at the closing quotes, one after the other. Word has the next few.
	ends := stringEnds{json: json}
	var word uint64
	wordStart := 0
	// closers has the bracket that ends each open object or array, from index 1.
	var closers [MaxDepth + 1]byte
	depth, isKey := 0, false
	for at := 0; at < len(json); {
		switch c := json[at]; {
		case c == '"':
			if word == 0 {
				if word, wordStart = ends.next(); word == 0 {
					return false
				}
			}
			at, word = wordStart+bits.TrailingZeros64(word)+1, word&(word-1)
			if isKey {
				if at = skipSpace(json, at); at == len(json) || json[at] != ':' {
					return false
				}
				at, isKey = at+1, false
				continue
			}
		case c == ' ':
			at++
			continue
		case isKey:
			return false
		case c == '{' || c == '[':
			if depth == MaxDepth {
				return false
			}
			closer := c + '}' - '{'
			if at = skipSpace(json, at+1); at == len(json) || json[at] != closer {
				depth++
				closers[depth], isKey = closer, c == '{'
				continue
			}
			at++
		case strings.HasPrefix(json[at:], "true"), strings.HasPrefix(json[at:], "null"):
			at += 4
		case strings.HasPrefix(json[at:], "false"):
			at += 5
		default:
			if at = numberEnd(json, at); at < 0 {
				return false
			}
		}

		// A value has ended. What may follow is brackets, and then a comma or the end.
		for ; at < len(json) && json[at] != ','; at++ {
			if depth > 0 && json[at] == closers[depth] {
				depth--
			} else if json[at] != ' ' {
				return false
			}
		}
		if depth == 0 {
			return at == len(json)
		}
		at, isKey = at+1, closers[depth] == '}'
	}
	return false
}

// stringEnds goes through the closing quotes of a JSON text, and checks its escapes on the way.
type stringEnds struct {
	json    string
	quoting Quoting
	// The window from..to is marked, and the word at the place at is the next.
	from, to, at int
}

// next returns the next word of marks that has any, and where it starts. It returns
// none at the text's end, and for a window with a backslash that starts no escape.
func (s *stringEnds) next() (word uint64, start int) {
	for word == 0 && (s.at < s.to || s.markWindow()) {
		i := uint(s.at-s.from) % scan.Window / 64
		word, start, s.at = s.quoting.Quotes[i]&^s.quoting.Inside[i], s.at, s.at+64
	}
	return word, start
}

func (s *stringEnds) markWindow() bool {
	for marked := false; !marked; {
		if s.to == len(s.json) {
			return false
		}
		s.from, s.at, s.to = s.to, s.to, min(s.to+scan.Window, len(s.json))
		marked = s.quoting.Mark(s.json[s.from:s.to])
	}
	return !s.quoting.HasBackslash || s.escapesHold()
}

func (s *stringEnds) escapesHold() bool {
	var beforeQuote scan.Marks
	beforeQuote.Mark(s.json[s.from+1:], scan.Byte('"'))
	for i := 0; s.from+64*i < s.to; i++ {
		// An escaped quote, by far the commonest, needs no closer look.
		for word := s.quoting.Escapes[i] &^ beforeQuote[i]; word != 0; word &= word - 1 {
			if escape.Width(s.json[s.from+64*i+bits.TrailingZeros64(word):]) == 0 {
				return false
			}
		}
	}
	return true
}

// numberEnd returns the index after the number at a place, or -1 if there is none.
func numberEnd(json string, at int) int {
	if json[at] == '-' {
		at++
	}
	end := digitsEnd(json, at)
	if end < 0 || json[at] == '0' && end > at+1 {
		return -1
	}
	if end < len(json) && json[end] == '.' {
		end = digitsEnd(json, end+1)
	}
	if end < 0 || end == len(json) || json[end]|0x20 != 'e' {
		return end
	}
	if end++; end < len(json) && (json[end] == '+' || json[end] == '-') {
		end++
	}
	return digitsEnd(json, end)
}

// digitsEnd returns the index after the digits at a place, or -1 if there are none.
func digitsEnd(json string, at int) int {
	end := at
	for end < len(json) && json[end]-'0' < 10 {
		end++
	}
	if end == at {
		return -1
	}
	return end
}
