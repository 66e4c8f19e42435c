// Package distinct picks out the values in a text that could belong to one
// user, and finds them again in other texts.
//
// A value is distinctive if it holds a dozen or more random-looking characters
// or is a sentence. Finding values costs time in proportion to the text, however
// many values are tracked, and ignores the case of ASCII letters.
package distinct

import "strings"

const (
	// minLength is the length of the shortest value.
	minLength = 12
	// minBlob is the length from which a run of base64 is one value, not many.
	minBlob = 128
	// minKinds is how many different characters a token has at least.
	minKinds = 5
)

// Byte classes. Each has a bit of its own, so that many bytes can be tested at once.
const (
	digit    = 1 << iota
	alnum    // letters and digits
	joiner   // - and _, which hold the parts of an id together
	symbol   // + and /, which only base64 has inside a value
	inID     // alnum or joiner
	inBlob   // alnum or symbol
	inCode   // any of them, as in either kind of base64
	escaping // what may start an escape
)

var class = func() (table [256]uint8) {
	for bits, members := range map[uint8]string{
		alnum | inID | inBlob | inCode:         "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
		alnum | inID | inBlob | inCode | digit: "0123456789",
		joiner | inID | inCode:                 "-_",
		symbol | inBlob | inCode:               "+/",
		escaping:                               `\%&+`,
	} {
		for _, c := range members {
			table[c] |= bits
		}
	}
	return table
}()

// run returns the end of the run of bytes in a class that starts at i.
func run(text string, i int, in uint8) int {
	for ; i+8 <= len(text); i += 8 {
		t := text[i : i+8]
		if class[t[0]]&class[t[1]]&class[t[2]]&class[t[3]]&class[t[4]]&class[t[5]]&class[t[6]]&class[t[7]]&in == 0 {
			break
		}
	}
	for i < len(text) && class[text[i]]&in != 0 {
		i++
	}
	return i
}

// Tokens yields the random-looking values in a text: ids, keys, markers.
func Tokens(text string, yield func(value string)) {
	stretches(text, breaks, func(start, end int) { tokensOfStretch(text[start:end], yield) })
}

func tokensOfStretch(text string, yield func(value string)) {
	for i, plain := 0, 0; i+minLength <= len(text); {
		if class[text[i]]&alnum == 0 {
			i++
			continue
		}
		if end := i + uuidLength; end <= len(text) && (end == len(text) || class[text[end]]&inCode == 0) && IsBareID(text[i:end]) {
			yield(text[i:end])
			i = end
			continue
		}
		end := run(text, i, inID)
		if i >= plain && end < len(text) && class[text[end]]&symbol != 0 {
			if plain = blobEnd(text, i); plain-i >= minBlob {
				i, end = plain-MaxLength, plain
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
	if len(token) > 4*MaxLength {
		token = token[len(token)-4*MaxLength:]
	}
	start, stop, count := -1, 0, 0
	for i := 0; i < len(token); {
		if n := dateLength(token[i:]); n > 0 {
			i = run(token, i+n, joiner)
			continue
		}
		end, random := randomPart(token, i)
		if random {
			if start < 0 {
				start = i
			}
			stop, count = end, count+end-i
		}
		i = end + 1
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

// oddness scores each pair of letters or digits by how rarely a word has it.
var oddness = func() (table [128][128]uint8) {
	for a := range byte(128) {
		for b := range byte(128) {
			switch {
			case class[a]&class[b]&alnum == 0:
			case (class[a]|class[b])&digit != 0:
				table[a][b] = 2
			case a >= 'a' && b < 'a':
				table[a][b] = 1 // camel case has a few of these, random text many
			case followers[a|0x20-'a']&(1<<(b|0x20-'a')) == 0:
				table[a][b] = 2
			}
		}
	}
	return table
}()

// randomPart returns the end of the run of letters and digits that starts at start,
// and whether it reads as no word does.
func randomPart(token string, start int) (end int, random bool) {
	odd, digits, before := 0, 0, byte(0)
	for end = start; end < len(token) && class[token[end]]&alnum != 0; end++ {
		now := token[end] & 127
		odd, digits, before = odd+int(oddness[before&127][now]), digits+int(class[now]&digit), now
	}
	length := end - start
	if digits == length {
		return end, digits > 0 && !timestamp(token[start:end])
	}
	return end, (digits > 0 || length >= 8) && odd*7 >= 4*length
}

// timestamp recognises seconds to nanoseconds since the epoch, from 2017 to 2033.
func timestamp(digits string) bool {
	n := len(digits)
	return (n == 10 || n == 13 || n == 16 || n == 19) && digits[0] == '1' && digits[1] >= '5'
}

// dateLength returns the length of the date, with any time of day, that starts
// a token, or 0.
func dateLength(token string) int {
	if !mayBeDate(token) {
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

func mayBeDate(token string) bool {
	return strings.HasPrefix(token, "20") || strings.HasPrefix(token, "19")
}

func hasShape(text, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if shape[i] == '9' && class[text[i]]&digit == 0 || shape[i] != '9' && text[i] != shape[i] {
			return false
		}
	}
	return true
}

// varied rules out padding and placeholders such as 0000-0000-0000.
func varied(value string) bool {
	var seen [256]bool
	kinds := 0
	for i := 0; i < len(value) && kinds < minKinds; i++ {
		if c := value[i]; !seen[c] && class[c]&joiner == 0 {
			seen[c] = true
			kinds++
		}
	}
	return kinds >= minKinds
}
