package analyzers

import (
	"hash/maphash"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// maxExcerpt is the most of one message that a finding quotes, in bytes.
const maxExcerpt = 240

var seed = maphash.MakeSeed()

// clone detaches a string from the body that it was cut from, before it is kept.
func clone(s string) string { return strings.Clone(s) }

// view reads an event's body as a string without copying it. That is sound
// because nobody changes an event once it is recorded.
func view(body []byte) string { return unsafe.String(unsafe.SliceData(body), len(body)) }

func hashText(parts ...string) (sum uint64) {
	for _, part := range parts {
		sum = sum*0x9e3779b97f4a7c15 + maphash.String(seed, part)
	}
	return sum
}

// hashJSON hashes what a JSON text means, whatever its spacing, escapes and key
// order. It leaves out _meta, which differs between otherwise equal messages.
func hashJSON(raw string) uint64 { return hashValue(gjson.Parse(raw), 8) }

func hashValue(v gjson.Result, depth int) (sum uint64) {
	switch {
	case v.Type == gjson.String:
		return maphash.String(seed, v.Str)
	case v.Type == gjson.Number && len(v.Raw) < 16:
		return maphash.Comparable(seed, v.Num)
	case v.Type != gjson.JSON || depth == 0:
		return maphash.String(seed, v.Raw) + 1
	}
	v.ForEach(func(key, item gjson.Result) bool {
		if key.Str != "_meta" {
			sum += maphash.Comparable(seed, [2]uint64{maphash.String(seed, key.Str) + uint64(key.Num), hashValue(item, depth-1)})
		}
		return true
	})
	return sum
}

// excerpt returns a short part of a text, around focus if that is in it.
func excerpt(text, focus string) string {
	if len(text) <= maxExcerpt {
		return clone(text)
	}
	start := strings.Index(text, focus) - maxExcerpt/2
	if focus == "" {
		start = strings.Index(text, `"content`) // past the envelope and its _meta
	}
	start = max(0, min(start, len(text)-maxExcerpt))
	part := strings.ToValidUTF8(text[start:start+maxExcerpt], "")
	if start > 0 {
		part = "…" + part
	}
	if start+maxExcerpt < len(text) {
		part += "…"
	}
	return part
}

// brief shortens a name from the traffic for use in a sentence.
func brief(name string) string {
	if len(name) <= 100 {
		return clone(name)
	}
	return strings.ToValidUTF8(name[:100], "") + "…"
}

func quoted(value string) string { return strconv.Quote(brief(value)) }

// hasWord reports whether a word stands in a text with no letter or digit beside it.
func hasWord(text, word string) bool {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for from := 0; word != ""; from++ {
		i := strings.Index(text[from:], word)
		if i < 0 {
			break
		}
		from += i
		if !inWord(utf8.DecodeLastRuneInString(text[:from])) && !inWord(utf8.DecodeRuneInString(text[from+len(word):])) {
			return true
		}
	}
	return false
}

// nameWords splits a name such as listNotes or notes_list into lower-case words.
func nameWords(name string) []string {
	var spaced strings.Builder
	last := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// nameHas reports whether a name holds one of a space-separated list of words.
func nameHas(name, words string) bool {
	for _, word := range nameWords(name) {
		if hasWord(words, word) {
			return true
		}
	}
	return false
}
