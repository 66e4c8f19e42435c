package wire

import (
	"math/bits"

	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/scan"
)

// IsValidLine reports whether a text without control characters, and so on one line, is
// valid JSON that nests no deeper than MaxDepth. Nearly every message is, and this tells
// in half the time that a general parser takes.
func IsValidLine(json string) bool {
	// Strings end at the closing quotes, one after the other. Word has those left of the 64 bytes from wordStart.
	ends := stringEnds{json: json}
	word, wordStart := uint64(0), -64
	// closers has the bracket that ends each open object or array, from index 1.
	var closers [MaxDepth + 1]byte
	depth, isKey := uint(0), false
	for at, size := uint(0), uint(len(json)); at < size; {
		switch c := json[at]; {
		case c == '"':
			// Most strings lead straight to the next: by commas in an array, and by a colon and a comma in turn in an object.
			separator, turn := byte(','), byte(0)
			switch {
			case isKey:
				separator, turn = ':', ':'^','
			case closers[depth] == '}':
				turn = ':' ^ ','
			case depth == 0:
				separator = 0 // nothing may follow
			}
			for ; ; separator ^= turn {
				for word == 0 {
					if wordStart += 64; wordStart >= ends.to {
						if !ends.markWindow() {
							return false
						}
						wordStart = ends.from
					}
					word = ends.word(wordStart)
				}
				at, word = uint(wordStart+bits.TrailingZeros64(word))+1, word&(word-1)
				if at >= size || json[at] != separator || at+1 >= size || json[at+1] != '"' && (json[at+1] != ' ' || at+2 >= size || json[at+2] != '"') {
					break
				}
			}
			if separator == ':' {
				if at = uint(skipSpace(json, int(at))); at >= size || json[at] != ':' {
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
			if at = uint(skipSpace(json, int(at+1))); at >= size || json[at] != closer {
				depth++
				closers[depth], isKey = closer, c == '{'
				continue
			}
			at++
		case c > '9':
			if at+4 <= size && (json[at:at+4] == "true" || json[at:at+4] == "null") {
				at += 4
			} else if at += 5; at > size || json[at-5:at] != "false" {
				return false
			}
		default:
			// Most numbers are only digits.
			end := digitsEnd(json, int(at))
			if c == '0' || end < 0 || end < len(json) && (json[end] == '.' || json[end]|0x20 == 'e') {
				if end = numberEnd(json, int(at)); end < 0 {
					return false
				}
			}
			at = uint(end)
		}

		// A value has ended. What may follow is brackets, and then a comma or the end.
		for ; at < size && json[at] != ','; at++ {
			if json[at] == closers[depth] && depth > 0 {
				depth--
			} else if json[at] != ' ' {
				return false
			}
		}
		if depth == 0 {
			return at == size
		}
		at, isKey = at+1, closers[depth] == '}'
	}
	return false
}

// stringEnds marks the closing quotes of a JSON text, and checks its escapes on the way.
type stringEnds struct {
	json    string
	quoting Quoting
	// The window from..to is marked.
	from, to int
}

// word returns the marks of the 64 bytes from a place in the window.
func (s *stringEnds) word(start int) uint64 {
	i := uint(start) % scan.Window / 64
	return s.quoting.Quotes[i] &^ s.quoting.Inside[i]
}

// markWindow moves on to the next window that may have any. It reports false at
// the text's end, and for a window with a backslash that starts no escape.
func (s *stringEnds) markWindow() bool {
	for marked := false; !marked; {
		if s.to == len(s.json) {
			return false
		}
		s.from, s.to = s.to, min(s.to+scan.Window, len(s.json))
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
