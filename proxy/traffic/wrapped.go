package traffic

import (
	"regexp"
	"strings"
)

// This file finds a value that a language's own syntax keeps apart from its name.

var (
	// beforeLiteral is a type, and the start of a string that is more than one quote.
	beforeLiteral = regexp.MustCompile(`^(?:[\w.\[\]]+[ \t]=[ \t])?(?:[bru]|[A-Za-z]+\(|(?:\\*"){2}|'')?`)
	// beforeBare is brackets, YAML's anchors, tags and block marks, and line breaks, escaped or not.
	beforeBare = regexp.MustCompile(`^(?:[\[{<]|[&!]+\w+ |(?:[|>][-+]?|\\)?(?:\r?\n|(?:\\+r)?\\+n)[ \t]*)+`)
)

// wrappedValue reads such a value. Where something else could stand there, only a generated one counts.
func (s *search) wrappedValue(f field, at int) (next int, ok bool) {
	near := s.text[at:min(at+2*maxName, len(s.text))]
	f.quoted = false
	if lead := beforeLiteral.FindString(near); lead != "" {
		if strings.HasSuffix(lead, "(") {
			f.kind = inQuery
		}
		return s.quotedValue(f, at+len(lead))
	}
	lead := beforeBare.FindString(near)
	if lead == "" {
		return at, false
	}
	start := at + len(lead)
	value := strings.TrimRight(s.text[start:s.until(start, spaceAndQuotes+":,;=")], ".)]}")
	end := start + len(value)
	if value == "" && !strings.ContainsAny(lead, "[{<") {
		f.kind = inQuery
		if next, ok := s.quotedValue(f, start); ok {
			return next, true
		}
	}
	if isName := strings.HasPrefix(s.text[end:], ":"); isName || !inQuery.covers(value) {
		return at, lead[0] == '|' // which is no value either
	}
	s.found(start, end, value)
	return end, true
}

// afterTag reads an element by its closing tag, which has the name whatever the opening one holds.
// A log may show the lines after the opening tag before that comes.
func (s *search) afterTag(at int) int {
	const longest = 1 << 10
	f, start := s.nameBefore(at - 1)
	if f.kind <= inQuery || f.quoted {
		return at
	}
	before := s.text[:start]
	if prefix, isPrefixed := strings.CutSuffix(before, ":"); isPrefixed {
		before = prefix[:s.wordStart(len(prefix))]
	}
	if strings.HasSuffix(before, "<") && !strings.HasPrefix(s.text[at:], "<") {
		s.wrappedValue(f, at)
	}
	content, isClosing := strings.CutSuffix(before, "</")
	if !isClosing {
		return at
	}
	opening := ">"
	if data, isData := strings.CutSuffix(content, "]]>"); isData {
		content, opening = data, "<![CDATA["
	}
	from := max(0, len(content)-longest)
	if i := strings.LastIndex(content[from:], opening); i >= 0 && !strings.Contains(content[from+i:], `"`) {
		if start, end := s.skipSpace(from+i+len(opening)), s.skipSpaceBack(len(content)); start < end {
			s.take(f, start, end, 1)
		}
	}
	return at
}
