// Package distinct picks out the values in a text that could belong to one
// user, and finds them again in other texts.
//
// A value is distinctive if it holds a dozen or more random-looking characters
// or is a sentence. Finding values costs time in proportion to the text, however
// many values are tracked, and ignores the case of ASCII letters.
package distinct

import (
	"strings"
	"unicode/utf8"
)

const (
	// minLength is the length of the shortest value.
	minLength = 12
	// minBlob is the length from which a run of base64 is one value, not many.
	minBlob = 128
)

// Byte classes.
const (
	lower = 1 << iota
	upper
	digit
	joiner // - and _, which hold the parts of an id together
	symbol // + and /, which only base64 has inside a value

	letter = lower | upper
	alnum  = letter | digit
)

var class = func() (table [256]uint8) {
	for c := 'a'; c <= 'z'; c++ {
		table[c], table[c-'a'+'A'] = lower, upper
	}
	for c := '0'; c <= '9'; c++ {
		table[c] = digit
	}
	table['-'], table['_'], table['+'], table['/'] = joiner, joiner, symbol, symbol
	return table
}()

// run returns the end of the run of bytes in a class that starts at i.
func run(text string, i int, in uint8) int {
	for i < len(text) && class[text[i]]&in != 0 {
		i++
	}
	return i
}

// Tokens yields the random-looking values in a text: ids, keys, markers.
func Tokens(text string, yield func(value string)) {
	for start, end := nextStretch(text, 0); start < end; start, end = nextStretch(text, end) {
		tokensOfStretch(text[start:end], yield)
	}
}

func tokensOfStretch(text string, yield func(value string)) {
	for i, plain := 0, 0; i+minLength <= len(text); {
		if class[text[i]]&alnum == 0 {
			i++
			continue
		}
		end := run(text, i, alnum|joiner)
		if i >= plain && end < len(text) && class[text[end]] == symbol {
			if plain = run(text, i, alnum|symbol); plain-i >= minBlob {
				i, end = plain-maxLength, plain
				if varied(text[i:end]) {
					yield(text[i:end])
				}
				i = end
				continue
			}
		}
		if end-i >= minLength {
			if value := randomSpan(text[i:end]); value != "" {
				yield(value)
			}
		}
		i = end
	}
}

// Values yields the tokens and the sentences in each readable layer of a text.
func Values(text string, yield func(value string)) {
	Layers(text, func(layer string, readable bool) {
		if readable {
			Tokens(layer, yield)
			Sentences(layer, yield)
		}
	})
}

// Random reports whether a text holds a random-looking value.
func Random(text string) (found bool) {
	Tokens(text, func(string) { found = true })
	return found
}

// Prose reports whether a text holds a sentence.
func Prose(text string) (found bool) {
	Sentences(text, func(string) { found = true })
	return found
}

// Distinctive reports whether a text holds a value of either kind.
func Distinctive(text string) bool { return Prose(text) || Random(text) }

// randomSpan cuts the words off both ends of an id, as in note-7f3a9c2e1b4d, so
// that the id is known again under another prefix. It returns "" if what is left
// is not distinctive.
func randomSpan(token string) string {
	if len(token) > 4*maxLength {
		token = token[len(token)-4*maxLength:]
	}
	start, stop, count := -1, 0, 0
	for i := 0; i < len(token); {
		if n := dateLength(token[i:]); n > 0 {
			i = run(token, i+n, joiner)
			continue
		}
		end := run(token, i, alnum)
		if randomPart(token[i:end]) {
			if start < 0 {
				start = i
			}
			stop, count = end, count+end-i
		}
		i = run(token, end, joiner)
	}
	if count < minLength || !varied(token[start:stop]) {
		return ""
	}
	return token[start:stop]
}

// followers lists, for each letter, those that commonly follow it in a word.
var followers = func() (table [26]uint32) {
	for i, next := range strings.Fields(`bcdfgiklmnprstuvwxy abeijlorsuy acehiklortuy adegilmorsuvy
		abcdefgilmnpqrstvwxy aefilortuy aeghilmnorsuy aeimortuy abcdefgklmnoprstvxz aeosu aeinsy
		adefiklmostuvy abeimopsuy acdefgiklmnostuvy abcdfgijklmnoprstuvwxy aehiloprstuy u
		abcdefgiklmnoprstuvy acehiklmopstuwy acehilmorstuwy abcdegilmnprst aeio aehinors aceipt eimnopst aeio`) {
		for _, c := range next {
			table[i] |= 1 << (c - 'a')
		}
	}
	return table
}()

// randomPart reports whether a run of letters and digits reads as no word does.
func randomPart(part string) bool {
	odd, digits := 0, 0
	for i := range len(part) {
		now := class[part[i]]
		if now == digit {
			digits++
		}
		if i == 0 {
			continue
		}
		switch before := class[part[i-1]]; {
		case (before|now)&digit != 0:
			odd += 2
		case before == lower && now == upper:
			odd++ // camel case has a few of these, random text many
		case followers[part[i-1]|0x20-'a']&(1<<(part[i]|0x20-'a')) == 0:
			odd += 2
		}
	}
	if digits == len(part) {
		return digits > 0 && !timestamp(part)
	}
	return (digits > 0 || len(part) >= 8) && odd*7 >= 4*len(part)
}

// timestamp recognises seconds to nanoseconds since the epoch, from 2017 to 2033.
func timestamp(digits string) bool {
	n := len(digits)
	return (n == 10 || n == 13 || n == 16 || n == 19) && digits[0] == '1' && digits[1] >= '5'
}

// dateLength returns the length of the date, with any time of day, that starts
// a token, or 0.
func dateLength(token string) int {
	if !strings.HasPrefix(token, "20") && !strings.HasPrefix(token, "19") {
		return 0
	}
	for _, shape := range []string{"9999-99-99T99-99-99", "9999-99-99-99-99-99", "9999-99-99T99", "9999-99-99", "99999999T999999", "99999999-999999", "99999999999999", "99999999"} {
		if n := len(shape); hasShape(token, shape) {
			if n < len(token) && token[n] == 'Z' {
				n++
			}
			if month := strings.TrimPrefix(token[4:], "-"); month[0] <= '1' && run(token, n, alnum) == n {
				return n
			}
		}
	}
	return 0
}

func hasShape(text, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if shape[i] == '9' && class[text[i]] != digit || shape[i] != '9' && text[i] != shape[i] {
			return false
		}
	}
	return true
}

// varied rules out padding and placeholders such as 0000-0000-0000.
func varied(value string) bool {
	var seen [256]bool
	kinds := 0
	for i := 0; i < len(value) && kinds < 5; i++ {
		if c := value[i]; !seen[c] && class[c] != joiner {
			seen[c] = true
			kinds++
		}
	}
	return kinds >= 5
}

// Sentences yields the sentences in a text: four words or more, or eight
// characters of a script that is written without spaces.
func Sentences(text string, yield func(value string)) {
	start, words, wide, inWord := 0, 0, 0, false
	flush := func(end int) {
		if words >= 4 || wide >= 8 {
			if sentence := strings.Trim(text[start:end], " \t\r.,;:!?'()[]{}*#-"); len(sentence) >= 16 {
				yield(sentence)
			}
		}
		start, words, wide, inWord = end+1, 0, 0, false
	}
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\n' || c == '"' || (c == '.' || c == '!' || c == '?') && i+1 < len(text) && text[i+1] == ' ':
			flush(i)
		case c == ' ':
			inWord = false
		case class[c]&alnum != 0 || c >= utf8.RuneSelf:
			if !inWord {
				words++
			}
			if inWord = true; c >= 0xE0 && c != 0xE2 && c < 0xF0 {
				wide++
			}
		}
	}
	flush(len(text))
}
