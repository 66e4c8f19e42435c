package traffic

import (
	"math/bits"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
)

// This file finds the value under a name, in JSON, JSON within JSON, or any other text.

// A field is a name in a text, and how it is written.
type field struct {
	kind secrecy
	name string
	// quoted is set for a key as in JSON, and inURL for a parameter of a query.
	quoted, inURL bool
	startsLine    bool
}

const maxName = 64

// indent has the white space within a line.
const indent = " \t"

// closesName has what may stand between a name and its colon, in JSON, Markdown or an index.
var closesName = [256]bool{'"': true, '\'': true, '\\': true, ' ': true, '\t': true, '*': true, '`': true, ']': true}

// nameBefore returns the name that ends at end, but for quotes and spaces, and where it starts.
func (s *search) nameBefore(end int) (f field, start int) {
	t := s.text
	for ; end > 0 && closesName[t[end-1]]; end-- {
		f.quoted = f.quoted || t[end-1] == '"' || t[end-1] == '\''
	}
	if !endings.has(ending(t[:end])) {
		return field{}, end
	}
	start = s.wordStart(end)
	f.name, f.inURL = t[start:end], start > 0 && strings.IndexByte("?&#", t[start-1]) >= 0
	before := strings.TrimRight(t[:start], indent)
	f.startsLine = before == "" || strings.HasSuffix(before, "\n") || strings.HasSuffix(before, `\n`) || strings.HasSuffix(before, `"`)
	if start > 0 && t[start-1] == ' ' && strings.ToUpper(f.name) != f.name { // as in "API key" and "page token"
		if kind, ok := pairs[[2]string{strings.ToLower(t[s.wordStart(start-1) : start-1]), strings.ToLower(f.name)}]; ok {
			f.kind = kind
			return f, start
		}
	}
	f.kind = secrecyOf(f.name)
	return f, start
}

func (s *search) wordStart(end int) int {
	start := end
	for start > 0 && end-start < maxName && isBase64URL(s.text[start-1]) {
		start--
	}
	if start > 0 && start < end && s.text[start-1] == '\\' && strings.IndexByte("nrt", s.text[start]) >= 0 {
		start++ // the letter of an escape
	}
	return start
}

// afterName reads name=value, "name": "value" and name: value.
func (s *search) afterName(at int) int {
	f, start := s.nameBefore(at - 1)
	if f.kind == public && strings.EqualFold(f.name, "value") {
		f.kind = s.namedBeside(start)
	}
	if f.kind == public || f.kind == inQuery && !f.inURL || start > 0 && strings.HasPrefix(s.text[start-1:], distinct.PlaceholderStart) {
		return at
	}
	if rest := s.text[at:]; strings.HasPrefix(rest, ">") || s.text[at-1] == ':' && strings.HasPrefix(rest, "=") {
		at++ // => and :=
	}
	return s.value(f, at)
}

// namedBeside returns the kind of the name in {"name": NAME, "value": ...}, in key=NAME value=... or in
// NAME: {"value": ...}, given where the word "value" starts.
func (s *search) namedBeside(start int) secrecy {
	end := s.skipSpaceBack(len(strings.TrimRight(s.text[:start], `"'\`)))
	if end > 0 && s.text[end-1] == '{' {
		if end = s.skipSpaceBack(end - 1); end > 0 && s.text[end-1] == ':' {
			f, _ := s.nameBefore(end - 1)
			return f.kind
		}
	}
	if end > 0 && s.text[end-1] == ',' {
		end--
	}
	f, start := s.nameBefore(end)
	label := strings.ToLower(strings.TrimRight(s.text[max(0, start-16):start], `"'\:=`+indent))
	if strings.HasSuffix(label, "name") || strings.HasSuffix(label, "key") {
		return f.kind
	}
	return public
}

// skipSpace steps over white space, also where a line break is written as an escape.
func (s *search) skipSpace(at int) int {
	for {
		rest := strings.TrimLeft(s.text[at:], indent+"\r\n")
		escaped := strings.TrimLeft(rest, `\`)
		if len(escaped) == len(rest) || !strings.HasPrefix(escaped, "n") {
			return len(s.text) - len(rest)
		}
		at = len(s.text) - len(escaped) + 1
	}
}

func (s *search) skipSpaceBack(end int) int {
	for {
		rest, escaped := strings.CutSuffix(strings.TrimRight(s.text[:end], indent+"\r\n"), `\n`)
		if !escaped {
			return len(rest)
		}
		end = len(strings.TrimRight(rest, `\`))
	}
}

// value reads the value that follows a name, and returns where it ends.
func (s *search) value(f field, separator int) int {
	rest := strings.TrimPrefix(s.text[separator:], "** ") // as in Markdown's **name:** `value`
	at := len(s.text) - len(strings.TrimPrefix(strings.TrimLeft(rest, indent), "`"))
	if f.quoted && strings.HasPrefix(s.text[at:], "[") {
		for more := true; more; more = strings.HasPrefix(s.text[at:], ",") {
			next, ok := s.quotedValue(f, s.skipSpace(at+1))
			if at = next; !ok {
				break
			}
		}
		return at
	}
	if next, ok := s.wrappedValue(f, at); ok {
		return next
	}
	if next, ok := s.quotedValue(f, at); ok {
		return next
	}
	return s.bareValue(f, separator, at)
}

// quotedValue reads a string. A quote after n backslashes opens one at the depth
// that n tells, as in JSON within JSON.
func (s *search) quotedValue(f field, at int) (next int, ok bool) {
	t := s.text
	slashes := len(t) - at - len(strings.TrimLeft(t[at:], `\`))
	start := at + slashes + 1
	if start >= len(t) || t[start-1] != '"' && t[start-1] != '\'' || slashes&(slashes+1) != 0 {
		return at, false
	}
	if !f.quoted && (strings.IndexByte(",}]:", t[start]) >= 0 || s.skipSpace(start) > start) {
		return at, false // that quote closed a string
	}
	for end := start; ; end++ {
		i := strings.IndexAny(t[end:], "\"'\n")
		if i < 0 || t[end+i] == '\n' {
			return at, false
		}
		end += i
		before := end - start - len(strings.TrimRight(t[start:end], `\`))
		switch {
		case t[end] == t[start-1] && before%(2*slashes+2) == slashes:
			s.take(f, start, end-slashes, bits.Len(uint(slashes))+1)
			return end + 1, true
		case t[end] == '"' && (before%(slashes+1) != slashes || before == 0):
			return at, false // the string around it has ended
		}
	}
}

// take reports the secret in a quoted value that has so many layers of escapes.
func (s *search) take(f field, start, end, layers int) {
	if f.kind == cookies && strings.Contains(s.text[start:end], "=") {
		s.cookies(start, end)
		return
	}
	if scheme, token := cutScheme(s.text[start:end]); isScheme(scheme) && (f.kind != phrase || !strings.Contains(token, " ")) {
		start, f.kind = start+strings.LastIndex(s.text[start:end], token), oneWord
	} else if scheme != "" && strings.HasSuffix(strings.ToLower(f.name), "authorization") && (strings.Contains(token, "=") || looksGenerated(token)) {
		start, f.kind = start+strings.LastIndex(s.text[start:end], token), phrase // a scheme of the server's own, or one with parameters
	}
	value := s.text[start:end]
	for range layers {
		value = escape.Undo(value, escape.JSON)
	}
	if value = strings.TrimSpace(value); f.kind.covers(value) {
		s.found(start, end, value)
	}
}

// option reads --name value, in a command line or in a list of arguments.
func (s *search) option(start int) int {
	end := start
	for end < len(s.text) && end-start < maxName && isBase64URL(s.text[end]) {
		end++
	}
	if end == start || !isLetter(s.text[start]) {
		return end - 1
	}
	f := field{name: s.text[start:end], kind: secrecyOf(s.text[start:end])}
	rest := strings.TrimLeft(s.text[end:], `\`)
	switch {
	case f.kind <= inQuery:
	case strings.HasPrefix(rest, `",`), strings.HasPrefix(rest, `',`):
		f.kind, f.quoted = ambiguous, true
		if at := s.skipSpace(len(s.text) - len(rest) + 2); !strings.HasPrefix(strings.TrimLeft(s.text[at:], `\"'`), "-") {
			s.quotedValue(f, at)
		}
	case strings.HasPrefix(s.text[end:], " ") && !strings.HasPrefix(s.text[end:], " -"):
		return s.value(f, end)
	}
	return start
}
