package distinct

import (
	"unicode/utf8"
)

// textIn returns the stretches of text among the bytes of a file, one on each line.
func textIn(file string) string {
	var text []byte
	for at, done := 0, 0; at+8 <= len(file); at += stride {
		if at = nextText(file, at); at < 0 {
			break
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

// nextText is the hot loop, kept apart so that it stays in registers.
func nextText(file string, at int) int {
	for ; at+8 <= len(file); at += stride {
		if mayBeText(load(file[at : at+8])) {
			return at
		}
	}
	return -1
}

func isText(r rune) bool { return r >= ' ' && r != utf8.RuneError || r == '\t' }

// mayBeText reports whether eight bytes could be part of UTF-8 text: no two of them
// start characters of several bytes one after the other, and the last five continue
// a character just where they should.
func mayBeText(x uint64) bool {
	const lastFive = 0x8080808080000000
	lead2 := x & (x << 1)
	lead3 := lead2 & (x << 2)
	lead4 := lead3 & (x << 3)
	return ((x&^(x<<1))^(lead2<<8|lead3<<16|lead4<<24))&lastFive|lead2&(lead2<<8)&0x8080808080808080 == 0 && !hasControl(x)
}

// hasControl overlooks a tab, the one control code that a sentence may hold.
func hasControl(x uint64) bool { return ^(x|x<<1|x<<2)&^matches(x, '\t')&0x8080808080808080 != 0 }
