package distinct

import (
	"unicode/utf8"
)

// textIn returns the stretches of text among the bytes of a file, one on each line.
func textIn(file string) string {
	var text []byte
	for at, done := 0, 0; at+8 <= len(file); at += stride {
		if !mayBeText(load(file[at:])) {
			continue
		}
		start := at
		for start < at+utf8.UTFMax-1 && !utf8.RuneStart(file[start]) {
			start++
		}
		end := start
		for end < len(file) {
			r, size := utf8.DecodeRuneInString(file[end:])
			if !isText(r) {
				break
			}
			end += size
		}
		for start > done {
			r, size := utf8.DecodeLastRuneInString(file[done:start])
			if !isText(r) {
				break
			}
			start -= size
		}
		if end-start >= minLength {
			text, done = append(append(text, file[start:end]...), '\n'), end
			at = end - stride
		}
	}
	return string(text)
}

func isText(r rune) bool { return r >= ' ' && r != utf8.RuneError || r == '\t' }

// mayBeText reports whether eight bytes could be part of a line of UTF-8: none is a
// control code, and the last five continue a character just where they should.
func mayBeText(x uint64) bool {
	const tops, lastFive = 0x8080808080808080, 0x8080808080000000
	lead2 := x & (x << 1) & tops
	lead3 := lead2 & (x << 2)
	lead4 := lead3 & (x << 3)
	continues := x &^ (x << 1)
	misplaced := (continues ^ (lead2<<8 | lead3<<16 | lead4<<24)) & lastFive
	// A tab is the one control code that a sentence may hold.
	notTab := x ^ 0x0909090909090909
	control := ^(x | x<<1 | x<<2) & (notTab<<3 | notTab<<4 | notTab<<5 | notTab<<6 | notTab<<7) & tops
	return misplaced|control == 0
}
