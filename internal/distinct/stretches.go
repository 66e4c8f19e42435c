package distinct

import (
	"math/bits"

	"github.com/crosstalk/crosstalk/internal/scan"
)

var (
	spaces = scan.Byte(' ')
	// breaks has the space, the quote, line ends and more that no id or base64 holds.
	breaks = scan.Set{High: '*'}
)

// stretches yields where each stretch of at least minLength bytes without a gap starts and ends.
// Prose and JSON have few, and this is many times as fast as looking at their words.
// A short text is yielded whole.
func stretches(text string, gaps scan.Set, yield func(start, end int)) {
	var marks scan.Marks
	var spread spreader
	lastGap, before := -1, uint64(1<<63)
	for from := 0; from < len(text) && len(text) > MaxLength; from += scan.Window {
		for i, word := range marks.Mark(text[from:], gaps) {
			if word|before == 0 {
				continue
			}
			var afterGap uint64
			start := from + 64*i
			afterGap, spread = spread.next(word<<1 | before>>63)
			for ends := word &^ afterGap; ends != 0; ends &= ends - 1 {
				yield(last(word&(ends-1)&^ends, start, lastGap)+1, start+bits.TrailingZeros64(ends))
			}
			lastGap, before = last(word, start, lastGap), word
		}
	}
	if len(text)-lastGap > minLength {
		yield(lastGap+1, len(text))
	}
}

// A spreader has the last word's marks, spread over one, two and four places.
type spreader struct{ one, two, four uint64 }

// next takes the next word of marks, and spreads each over minLength places.
func (s spreader) next(one uint64) (spread uint64, _ spreader) {
	two := one | one<<1 | s.one>>63
	four := two | two<<2 | s.two>>62
	return four | four<<4 | s.four>>60 | four<<(minLength-4) | s.four>>(64-minLength+4), spreader{one, two, four}
}

// last returns the place of the last mark in a word that starts at start, if it has one.
func last(word uint64, start, otherwise int) int {
	if word != 0 {
		return start + bits.Len64(word) - 1
	}
	return otherwise
}
