package traffic

import (
	"math/bits"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/scan"
)

// A search looks through one text for secrets that were never seen before.
type search struct {
	text string
	// found is told where a secret is written, and what it is without its escapes.
	found   func(start, end int, secret string)
	isKnown func(secret string) bool
	// mayHide says, after a run, that the text may have an escape that a search does not see through.
	mayHide bool
}

// telling has the bytes that stand in or before every secret that can be recognised.
const telling = ":=>-_.I "

// run goes from one telling byte to the next, which is many times as fast as reading
// the text. It steps over the middle of an image.
func (s *search) run() {
	const piece = 32 << 10 // so that the text is fetched from memory only once
	var marks sifter
	var next [len(telling)]int // where to go on with each
	visit := func(at int) {
		if n := strings.IndexByte(telling, s.text[at]); n >= 0 && at >= next[n] {
			next[n] = s.after(s.text[at], at+1)
		}
	}
	for start := 0; start < len(s.text); start += piece {
		end := min(start+piece, len(s.text))
		if end-start == piece && distinct.BlobLength(s.text[start:end]) == piece {
			continue
		}
		s.mayHide = s.mayHide || mayHide(s.text[start:min(end+escape.MaxWidth, len(s.text))])
		// What follows Bearer comes last, since a short token there may be known only by a name further on.
		var spaces []int
		for from := start; from < end; from += scan.Window {
			for i, word := range marks.sift(s.text, from) {
				for ; word != 0; word &= word - 1 {
					if at := from + 64*i + bits.TrailingZeros64(word); s.text[at] == ' ' {
						spaces = append(spaces, at)
					} else {
						visit(at)
					}
				}
			}
		}
		for _, at := range spaces {
			visit(at)
		}
	}
}

// after looks at what surrounds the c before a position, and returns where to go on.
func (s *search) after(c byte, at int) int {
	rest := s.text[at:]
	switch {
	case c == ':' && strings.HasPrefix(rest, "//"):
		return s.userInfo(at + 2)
	case c == ':', c == '=':
		return s.afterName(at)
	case c == ' ':
		return s.bearer(at)
	case c == '>':
		return s.afterTag(at)
	case c == '.':
		return max(s.jwt(at-1), s.prefixed(at))
	case c == 'I' && strings.HasPrefix(rest, "z"):
		return s.prefixed(at + 1)
	case c == '-' && strings.HasPrefix(rest, pemBegin[1:]):
		return s.privateKey(at - 1)
	case c == '-' && strings.HasPrefix(rest, "-"):
		return s.option(at + 1)
	}
	return s.prefixed(at)
}

// until returns where the first of the stops is. An object or a list, which has
// names of its own, is only its bracket.
func (s *search) until(start int, stops string) int {
	if start < len(s.text) && strings.IndexByte("[{", s.text[start]) >= 0 {
		return start + 1
	}
	if i := strings.IndexAny(s.text[start:], stops); i >= 0 {
		return start + i
	}
	return len(s.text)
}
