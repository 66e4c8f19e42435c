package track

import (
	"slices"
	"strings"
	"unicode"
)

// These are all the words that the analyzers know. A word may name a rule, raise
// a question, or turn a finding into one. It never makes a leak or an ok.
const (
	listWords   = "list ls search find browse index recent all"
	readWords   = "get read fetch show view describe lookup query info status"
	createWords = "create new make"
	cursorWords = "cursor page continuation next"
	callerWords = "me my mine self own current"
)

// SoundsLikeCursor reports whether a field's name speaks of a place in a list.
func SoundsLikeCursor(field string) bool { return nameHas(field, cursorWords) }

// SoundsLikeCaller reports whether a URI's segment may stand for whoever asks, as in note://me/all.
func SoundsLikeCaller(segment string) bool {
	return segment == "~" || HasWord(callerWords, strings.ToLower(strings.TrimPrefix(segment, "@")))
}

// nameHas reports whether a name, such as listNotes or notes_list, holds one of
// a space-separated list of words.
func nameHas(name, words string) bool {
	var spaced strings.Builder
	last := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return slices.ContainsFunc(strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) }), func(word string) bool { return HasWord(words, word) })
}
