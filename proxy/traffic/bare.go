package traffic

import (
	"regexp"
	"strings"

	"github.com/crosstalk/crosstalk/internal/escape"
)

// This file reads the value after a name where no quotes say how far it reaches.

// spaceAndQuotes has what ends any value without quotes.
const spaceAndQuotes = " \t\r\n\x1b\"'`\\<>"

// maxPhrase is how far a password is read past a space or a slash.
const maxPhrase = 256

// pin is a password that is written as a number.
var pin = regexp.MustCompile(`^\d{6}`)

// severalWords is a passphrase that fills the rest of its line.
var severalWords = regexp.MustCompile(`^(\pL+(?: [\pL\pN]+){2,})(?:$|[\r\n\\"])`)

// bareValue reads a value without quotes. Prose and source code have the same
// shape, so more is asked of the value the less the place says.
func (s *search) bareValue(f field, separator, start int) int {
	t := s.text
	assigned := t[separator-1] == '=' && start == separator
	variable := assigned && !f.inURL && f.name == strings.ToUpper(f.name)
	if f.kind == cookies {
		return s.cookies(start, len(t))
	}
	stops := spaceAndQuotes
	if word := s.until(start, stops); word < len(t) && t[word] == ' ' && isScheme(t[start:word]) {
		start, assigned, f.kind = word+1, false, ambiguous
	}
	switch {
	case variable:
		if words := severalWords.FindStringSubmatch(t[start:min(start+maxPhrase, len(t))]); words != nil && f.kind == phrase && phrase.covers(words[1]) {
			s.found(start, start+len(words[1]), words[1])
			return start + len(words[1])
		}
	case assigned:
		stops += "&;,#"
	case start == separator && !f.quoted: // as in a scope or an ARN
		stops, f.kind = stops+"@,;:/", inQuery
	case f.quoted:
		if stops += ","; f.kind != phrase || !pin.MatchString(t[start:min(start+maxName, len(t))]) {
			f.kind = ambiguous
		}
	case !f.startsLine || !s.endsLine(s.until(start, stops+".")): // unlike a line of YAML or INI
		f.kind = ambiguous
		if word := t[start:s.until(start, stops)]; !f.startsLine && (strings.Contains(word, "/") || strings.HasSuffix(word, ":")) {
			f.kind = inQuery // an error goes on with a place, or with its cause
		}
	}
	end := s.until(start, stops)
	for assigned && end > start && end+1 < len(t) && t[end] == '\'' && isAlnum(t[end+1]) { // that closes no quote
		end = s.until(end+1, stops)
	}
	value := strings.TrimRight(t[start:end], ".,;:)]}")
	end = start + len(value)
	if assigned && !variable {
		value = escape.Undo(value, escape.Percent)
	}
	if !refersElsewhere(value, assigned, variable) && f.name != "PWD" && f.kind.covers(value) {
		s.found(start, end, value)
	}
	return end
}

// refersElsewhere reports whether a bare value is code, a variable or a file's name.
func refersElsewhere(value string, assigned, variable bool) bool {
	call := strings.IndexAny(value, "([")
	switch {
	case strings.HasPrefix(value, "$"):
		return !variable || strings.ToUpper(value) == value
	case strings.HasPrefix(value, "/"):
		return !looksGenerated(value)
	}
	return strings.IndexAny(value, "=[{") == 0 || call >= 0 && !assigned && isWord(value[:call])
}

func (s *search) endsLine(at int) bool {
	return at == len(s.text) || strings.IndexByte("\r\n\\\"", s.text[at]) >= 0
}
