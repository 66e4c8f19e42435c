package outcome

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// Holds reports whether a JSON text holds a value, in any case or encoding.
func Holds(json, value string) (found bool) {
	if strings.Contains(json, value) {
		return true
	}
	value = strings.ToLower(value)
	distinct.Strings(json, func(_, text string) {
		found = found || strings.Contains(strings.ToLower(text), value)
		distinct.Layers(text, func(layer string, _ bool) { found = found || strings.Contains(strings.ToLower(layer), value) })
	})
	return found
}

// Shape is a reply less what differs from call to call: its words in order, with
// a blank for each id, number, name and quoted argument. A zero stays, since it
// is how many tools say that they did nothing.
type Shape []string

// The blanks of a Shape, and how many words it keeps.
const (
	blankValue = "#"
	blankName  = "@"
	maxWords   = 256
)

// ShapeOf returns the shape of a JSON-RPC response. Arguments is the JSON of what
// the call sent, and names are those of its caller.
func ShapeOf(response, arguments string, names ...string) Shape {
	blanks := map[string]string{}
	distinct.Strings(arguments, func(_, text string) {
		for _, word := range words(text) {
			blanks[word] = blankValue
		}
	})
	for _, name := range names {
		for _, word := range words(name) {
			blanks[word] = blankName
		}
	}
	var shape Shape
	flatten(gjson.Get(response, "[result,error].0"), 0, func(word string, prose bool) bool {
		switch {
		case !prose || word == "0":
		case blanks[word] != "":
			word = blanks[word]
		case strings.ContainsAny(word, "0123456789") || distinct.Random(word):
			word = blankValue
		}
		// A run of blanks is one id, name or quotation, however many words it has.
		if isBlank := word == blankValue || word == blankName; !isBlank || len(shape) == 0 || shape[len(shape)-1] != word {
			shape = append(shape, strings.Clone(word))
		}
		return len(shape) < maxWords
	})
	return shape
}

func words(text string) []string {
	// A redacted id is its fingerprint alone, and so a blank like any other id.
	text = strings.ReplaceAll(text, distinct.PlaceholderStart, " ")
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	})
}

// flatten yields a value's keys, in order and with a colon, and the words of its
// text, until yield returns false.
func flatten(v gjson.Result, depth int, yield func(word string, prose bool) bool) (more bool) {
	const maxDepth, maxText = 16, 64 * maxWords
	if v.Type == gjson.String && strings.IndexAny(v.Str, "{[") == 0 && gjson.Valid(v.Str) {
		v = gjson.Parse(v.Str)
	}
	switch {
	case depth > maxDepth:
		return true
	case v.IsArray():
		more = yield("[", false)
		v.ForEach(func(_, item gjson.Result) bool { more = more && flatten(item, depth+1, yield); return more })
		return more
	case v.IsObject():
		members := v.Map()
		delete(members, "_meta")
		return !slices.ContainsFunc(slices.Sorted(maps.Keys(members)), func(key string) bool {
			return !yield(key+":", distinct.Random(key)) || !flatten(members[key], depth+1, yield)
		})
	case v.Type == gjson.Null:
		return yield("null", false)
	}
	text := v.String()
	return !slices.ContainsFunc(words(text[:min(len(text), maxText)]), func(word string) bool { return !yield(word, true) })
}

// Like reports whether a reply says what a control said. Where the control names
// its caller within other words, the reply may name anyone.
func (s Shape) Like(control Shape) bool {
	if len(s) != len(control) || len(s) == 0 {
		return false
	}
	renamed, kept := 0, 0
	for i, word := range control {
		switch word {
		case s[i]:
			kept++
		case blankName:
			renamed++
		default:
			return false
		}
	}
	// Every text result has these five: content, [, text, type and its value.
	const envelope = 5
	return renamed == 0 || kept >= envelope+2*renamed
}

// Near reports whether a reply differs from a control only in words that follow a
// number. That may be a plural or another answer, so it shows nothing either way.
func (s Shape) Near(control Shape) bool {
	for i := range min(len(s), len(control)) {
		if s[i] != control[i] && (i == 0 || s[i-1] != blankValue) {
			return false
		}
	}
	return len(s) == len(control)
}
