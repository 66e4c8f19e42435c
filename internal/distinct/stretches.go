package distinct

import (
	"math/bits"
	"strings"
)

// nextStretch returns the first stretch of at least minLength bytes without a
// space, from a place that starts a word; start is len(text) if there is none.
// Prose has few, and stepping over it eight bytes at a time is several times as
// fast as looking at its words.
func nextStretch(text string, from int) (start, end int) {
	start = from
	for end = from; end+8 <= len(text); end += 8 {
		found := matches(load(text[end:]), ' ')
		if found == 0 && end-start >= minLength {
			if i := strings.IndexByte(text[end:], ' '); i >= 0 {
				return start, end + i
			}
			return start, len(text)
		}
		if found == 0 {
			continue
		}
		if first := end + bits.TrailingZeros64(found)/8; first-start >= minLength {
			return start, first
		}
		start = end + bits.Len64(found)/8
	}
	for ; end <= len(text); end++ {
		if end == len(text) || text[end] == ' ' {
			if end-start >= minLength {
				return start, end
			}
			start = end + 1
		}
	}
	return len(text), len(text)
}

// matches returns the top bit of each of eight bytes that is c.
func matches(eight uint64, c byte) uint64 {
	const ones, low7 = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	x := eight ^ ones*uint64(c)
	return ^(x&low7 + low7 | x | low7)
}

// load returns a text's first eight bytes, the first one lowest.
func load(t string) uint64 {
	_ = t[7]
	return uint64(t[0]) | uint64(t[1])<<8 | uint64(t[2])<<16 | uint64(t[3])<<24 | uint64(t[4])<<32 | uint64(t[5])<<40 | uint64(t[6])<<48 | uint64(t[7])<<56
}
