package distinct

import "math/bits"

// nextStretch returns the first stretch of at least minLength bytes without a
// space, from a place that starts a word; start is len(text) if there is none.
// Prose has few, and stepping over it eight bytes at a time is several times as
// fast as looking at its words.
func nextStretch(text string, from int) (start, end int) {
	const spaces, low7 = 0x2020202020202020, 0x7f7f7f7f7f7f7f7f
	start = from
	for end = from; end+8 <= len(text); end += 8 {
		x := load(text[end:]) ^ spaces
		found := ^(x&low7 + low7 | x | low7) // the top bit of each byte that was a space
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

// load returns a text's first eight bytes, the first one lowest.
func load(t string) uint64 {
	_ = t[7]
	return uint64(t[0]) | uint64(t[1])<<8 | uint64(t[2])<<16 | uint64(t[3])<<24 | uint64(t[4])<<32 | uint64(t[5])<<40 | uint64(t[6])<<48 | uint64(t[7])<<56
}
