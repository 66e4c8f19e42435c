package traffic

import (
	"strings"
	"unsafe"

	"github.com/segmentio/asm/base64"
)

// A search looks through one text for secrets that were never seen before.
type search struct {
	text string
	// found is told where a secret is written, and what it is without its escapes.
	found   func(start, end int, secret string)
	isKnown func(secret string) bool
}

// run goes from one telling byte to the next, which is many times as fast as reading
// the text. It steps over the middle of an image.
func (s *search) run() {
	const (
		telling = ":=>-_.I "
		window  = 32 << 10 // so that the text is fetched from memory only once
	)
	var next [len(telling)]int
	spaced := false
	for from := 0; from < len(s.text); from += window {
		part := s.text[:min(from+window, len(s.text))]
		if len(part)-from == window && strings.IndexByte(part[from:], '\n') < 0 && isBlob(part[from:]) {
			continue
		}
		for n, c := range []byte(telling) {
			for at := max(next[n], from); at < len(part); at = next[n] {
				i := strings.IndexByte(part[at:], c)
				if i < 0 {
					break
				}
				if at += i + 1; c == ' ' {
					spaced, next[n] = true, len(s.text)
				} else {
					next[n] = max(at, s.after(c, at))
				}
			}
		}
	}
	if spaced {
		s.bearers("Bearer ")
		s.bearers("bearer ")
	}
}

// isBlob reports whether text is all base64, as the middle of an image is. Decoding
// it is the quickest way to tell.
func isBlob(text string) bool {
	const piece = 4 << 10
	var decoded [piece]byte
	for ; len(text) > 0; text = text[min(piece, len(text)):] {
		next := text[:min(piece, len(text))]
		if _, err := base64.RawStdEncoding.Decode(decoded[:], unsafe.Slice(unsafe.StringData(next), len(next))); err != nil {
			return false
		}
	}
	return true
}

// after looks at what surrounds the c before a position, and returns where to go on.
func (s *search) after(c byte, at int) int {
	rest := s.text[at:]
	switch {
	case c == ':' && strings.HasPrefix(rest, "//"):
		return s.userInfo(at + 2)
	case c == ':', c == '=':
		return s.afterName(at)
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
