package wire

import (
	"strings"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// Quoting marks the strings of a JSON text, window after window. The zero value is at a text's start.
type Quoting struct {
	// Quotes has those that open or close a string, and Inside each string less its closing quote.
	Quotes, Inside scan.Marks
	// Escapes has the backslashes that start one. It is marked only if HasBackslash.
	Escapes      scan.Marks
	HasBackslash bool

	inside  uint64 // all ones if the next window starts in a string
	escaped uint64 // 1 if the next window starts with an escaped byte
}

// Mark takes the next window, whose size is a multiple of 64 unless it is the last.
// It marks nothing, and reports false, if all of that lies within one string and has no escape.
func (q *Quoting) Mark(window string) bool {
	q.HasBackslash = strings.IndexByte(window, '\\') >= 0
	if q.inside != 0 && !q.HasBackslash && strings.IndexByte(window, '"') < 0 {
		q.escaped = 0
		return false
	}
	quotes := q.Quotes.Mark(window, scan.Byte('"'))
	if q.HasBackslash || q.escaped != 0 {
		q.unmarkEscaped(q.Escapes.Mark(window, scan.Byte('\\')))
	}
	inside := q.inside
	for i, word := range quotes {
		word ^= word << 1
		word ^= word << 2
		word ^= word << 4
		word ^= word << 8
		word ^= word << 16
		word ^= word<<32 ^ inside // each bit now says whether an odd number of quotes lead up to it
		q.Inside[i], inside = word, uint64(int64(word)>>63)
	}
	q.inside = inside
	return true
}

// unmarkEscaped leaves the first backslash of each run marked, and every second one after it.
func (q *Quoting) unmarkEscaped(backslashes []uint64) {
	const even = 0x5555555555555555
	for i, word := range backslashes {
		word &^= q.escaped
		// Adding its first bit clears a run. So this finds the runs that start at an odd place.
		oddRuns := word &^ (word + word&^(word<<1)&^even)
		starts := word & (even ^ oddRuns)
		q.Quotes[i] &^= starts<<1 | q.escaped
		backslashes[i], q.escaped = starts, starts>>63
	}
}
