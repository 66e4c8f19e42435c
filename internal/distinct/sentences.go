package distinct

import (
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// Sentences yields the sentences in a text: four words or more, or eight
// characters of a script that is written without spaces.
//
// A double quote ends a sentence, since the text may be JSON or markup. Where prose
// quotes a few words, and no part is a sentence on its own, the parts count together.
func Sentences(text string, yield func(value string)) {
	if run(text, 0, inCode) == len(text) {
		return // an id, or a file in base64
	}
	sentences(text, skipData, yield)
}

// sentences calls skip after a quote that leaves nothing open, and goes on where that says.
func sentences(text string, skip func(text string, from int) int, yield func(value string)) {
	var part, whole phrase
	inWord, inQuotation := false, false
	for i := 0; i < len(text); i++ {
		// Most bytes are in the middle of a word.
		for inWord && i < len(text)-1 && class[text[i]]&inCode != 0 {
			i++
		}
		switch c := text[i]; {
		case c == '\n' || c == '"' || (c == '.' || c == '!' || c == '?') && i+1 < len(text) && text[i+1] == ' ':
			goesOn := c == '"' && (inQuotation || opensQuotation(text, i))
			if whole = whole.add(part, text[:i], goesOn, yield); c == '"' && !goesOn {
				whole.start = skip(text, i+1)
				i = whole.start - 1
			}
			part, inWord, inQuotation = phrase{start: i + 1}, false, goesOn && !inQuotation
		case c == ' ':
			inWord = false
		case inAWord(c):
			if !inWord {
				part.words++
			}
			if inWord = true; c >= 0xE0 && c != 0xE2 && c < 0xF0 {
				part.wide++
			}
		}
	}
	whole.add(part, text, false, yield)
}

// skipData steps over JSON that has no sentence. From a place after a quote, it returns the place after
// the last quote before a part that may have four words, start a quotation or have more than ASCII.
func skipData(text string, from int) int {
	var quotes, gaps, letters, digits, beyondASCII scan.Marks
	lastQuote := from - 1
	// These carry over from one word of marks to the next.
	var toSecond, toThird, toFourth, lastInWord, lastGapAfterWord uint64
	toWord := uint64(1)
	// The first windows are short, so that a sentence close by costs little.
	for size := 128; from < len(text); from, size = from+size, min(4*size, scan.Window) {
		window := text[from:min(from+size, len(text))]
		gaps.Mark(window, spaces)
		letters.Mark(window, scan.Set{Low: 'a', High: 'z', Fold: 0x20})
		digits.Mark(window, scan.Set{Low: '0', High: '9'})
		beyondASCII.Mark(window, scan.Set{Low: 0xc0, High: 0xff, Fold: 0x40})
		for i, quote := range quotes.Mark(window, scan.Byte('"')) {
			var starts, seconds, thirds, fourths uint64
			inWord := letters[i] | digits[i] | beyondASCII[i]
			starts, toWord = nextOf(gaps[i]|quote, inWord, gaps[i]|quote, toWord)
			seconds, toSecond = nextOf(starts, starts, quote, toSecond)
			thirds, toThird = nextOf(seconds, starts, quote, toThird)
			fourths, toFourth = nextOf(thirds, starts, quote, toFourth)

			afterWord := inWord<<1 | lastInWord>>63
			quotations := quote & (inWord>>1 | 1<<63) & (afterWord | (afterWord&gaps[i])<<1 | lastGapAfterWord>>63)
			if stops := fourths | quotations | beyondASCII[i]; stops != 0 {
				return last(quote&(stops-1)&^stops, from+64*i, lastQuote) + 1
			}
			lastQuote, lastInWord, lastGapAfterWord = last(quote, from+64*i, lastQuote), inWord, afterWord&gaps[i]
		}
	}
	return lastQuote + 1
}

// nextOf marks the first of the targets after each of some places, unless a stop comes before it. The places are
// among the targets or the stops. Adding a bit to a run of ones carries it to the run's end, also in the next word.
func nextOf(places, targets, stops, carry uint64) (found, carryOut uint64) {
	sum, carry := bits.Add64(places<<1, ^(targets | stops), carry)
	return sum & targets, carry | places>>63
}

// A phrase is a place in a text, and how many words and characters of an unspaced script follow it.
type phrase struct{ start, words, wide int }

func (p phrase) isSentence() bool { return p.words >= 4 || p.wide >= 8 }

// add joins the part that ends a text to the short ones before it, and yields a
// sentence if there is one. It returns what the next part is to be joined to.
func (p phrase) add(part phrase, text string, goesOn bool, yield func(value string)) phrase {
	switch p.words, p.wide = p.words+part.words, p.wide+part.wide; {
	case part.isSentence():
		yieldTrimmed(text[part.start:], yield)
	case goesOn:
		return p
	case p.isSentence():
		yieldTrimmed(text[p.start:], yield)
	}
	return phrase{start: len(text) + 1}
}

// opensQuotation reports whether a quote stands between two words, as none in JSON or markup does.
func opensQuotation(text string, i int) bool {
	before := strings.TrimSuffix(text[:i], " ")
	return i+1 < len(text) && inAWord(text[i+1]) && (before == "" || inAWord(before[len(before)-1]))
}

func inAWord(c byte) bool { return class[c]&alnum != 0 || c >= utf8.RuneSelf }

func yieldTrimmed(sentence string, yield func(value string)) {
	if sentence = strings.Trim(sentence, " \t\r.,;:!?'\"()[]{}*#-"); len(sentence) >= 16 {
		yield(sentence)
	}
}
