package traffic

import (
	"math/bits"
	"strings"
	"unsafe"

	"github.com/segmentio/asm/base64"

	"github.com/crosstalk/crosstalk/internal/escape"
)

// This file finds secrets by where they stand in a text: under a name, in a
// cookie, in a URL's user info or after "Bearer". The text may be JSON, JSON within
// JSON, or anything else.

// A search looks through one text for secrets that were never seen before.
type search struct {
	text string
	// found is told where a secret is written, and what it is without its escapes.
	found   func(start, end int, secret string)
	isKnown func(secret string) bool
}

// run goes from one telling byte to the next, which is many times as fast as reading
// the text. It steps over the middle of an image.
func (s *search) run() {
	const (
		telling = ":=>-_.I "
		window  = 32 << 10 // so that the text is fetched from memory only once
	)
	var next [len(telling)]int
	spaced := false
	for from := 0; from < len(s.text); from += window {
		part := s.text[:min(from+window, len(s.text))]
		if len(part)-from == window && strings.IndexByte(part[from:], '\n') < 0 && isBlob(part[from:]) {
			continue
		}
		for n, c := range []byte(telling) {
			for at := max(next[n], from); at < len(part); at = next[n] {
				i := strings.IndexByte(part[at:], c)
				if i < 0 {
					break
				}
				if at += i + 1; c == ' ' {
					spaced, next[n] = true, len(s.text)
				} else {
					next[n] = max(at, s.after(c, at))
				}
			}
		}
	}
	if spaced {
		s.bearers("Bearer ")
		s.bearers("bearer ")
	}
}

// isBlob reports whether text is all base64, as the middle of an image is. Decoding
// it is the quickest way to tell.
func isBlob(text string) bool {
	const piece = 4 << 10
	var decoded [piece]byte
	for ; len(text) > 0; text = text[min(piece, len(text)):] {
		next := text[:min(piece, len(text))]
		if _, err := base64.RawStdEncoding.Decode(decoded[:], unsafe.Slice(unsafe.StringData(next), len(next))); err != nil {
			return false
		}
	}
	return true
}

// after looks at what surrounds the c before a position, and returns where to go on.
func (s *search) after(c byte, at int) int {
	rest := s.text[at:]
	switch {
	case c == ':' && strings.HasPrefix(rest, "//"):
		return s.userInfo(at + 2)
	case c == ':', c == '=':
		return s.afterName(at)
	case c == '>':
		return s.afterTag(at)
	case c == '.':
		return max(s.jwt(at-1), s.prefixed(at))
	case c == 'I' && strings.HasPrefix(rest, "z"):
		return s.prefixed(at + 1)
	case c == '-' && strings.HasPrefix(rest, pemBegin[1:]):
		return s.privateKey(at - 1)
	case c == '-' && strings.HasPrefix(rest, "-"):
		return s.option(at + 1)
	}
	return s.prefixed(at)
}

// A field is a name in a text, and how it is written.
type field struct {
	kind secrecy
	name string
	// quoted is set for a key as in JSON, and inURL for a parameter of a query.
	quoted, inURL bool
	startsLine    bool
}

const maxName = 64

// closesName has what may stand between a name and its colon, in JSON or in Markdown.
var closesName = [256]bool{'"': true, '\'': true, '\\': true, ' ': true, '*': true, '`': true}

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
	before := strings.TrimRight(t[:start], " ")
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
	if f.kind == public || f.kind == inQuery && !f.inURL || start > 0 && strings.HasPrefix(s.text[start-1:], "[credential:") {
		return at
	}
	if rest := s.text[at:]; strings.HasPrefix(rest, ">") || s.text[at-1] == ':' && strings.HasPrefix(rest, "=") {
		at++ // => and :=
	}
	return s.value(f, at)
}

// namedBeside returns the kind of the name in {"name": NAME, "value": ...} or in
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
	label := strings.ToLower(strings.TrimRight(s.text[max(0, start-16):start], `"'\: `))
	if strings.HasSuffix(label, "name") || strings.HasSuffix(label, "key") {
		return f.kind
	}
	return public
}

// skipSpace steps over white space, also where a line break is written as an escape.
func (s *search) skipSpace(at int) int {
	for {
		rest := strings.TrimLeft(s.text[at:], " \n")
		escaped := strings.TrimLeft(rest, `\`)
		if len(escaped) == len(rest) || !strings.HasPrefix(escaped, "n") {
			return len(s.text) - len(rest)
		}
		at = len(s.text) - len(escaped) + 1
	}
}

func (s *search) skipSpaceBack(end int) int {
	for {
		rest, escaped := strings.CutSuffix(strings.TrimRight(s.text[:end], " \n"), `\n`)
		if !escaped {
			return len(rest)
		}
		end = len(strings.TrimRight(rest, `\`))
	}
}

// value reads the value that follows a name, and returns where it ends.
func (s *search) value(f field, separator int) int {
	rest := strings.TrimPrefix(s.text[separator:], "** ") // as in Markdown's **name:** `value`
	at := len(s.text) - len(strings.TrimPrefix(strings.TrimLeft(rest, " "), "`"))
	if f.quoted && strings.HasPrefix(s.text[at:], "[") {
		for more := true; more; more = strings.HasPrefix(s.text[at:], ",") {
			next, ok := s.quotedValue(f, s.skipSpace(at+1))
			if at = next; !ok {
				break
			}
		}
		return at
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

// bareValue reads a value without quotes. Prose and source code have the same
// shape, so more is asked of the value the less the place says.
func (s *search) bareValue(f field, separator, start int) int {
	t := s.text
	assigned := t[separator-1] == '=' && start == separator
	variable := assigned && !f.inURL && f.name == strings.ToUpper(f.name)
	if f.kind == cookies {
		return s.cookies(start, len(t))
	}
	stops := " \t\r\n\"'`\\<>"
	if word := s.until(start, stops); word < len(t) && t[word] == ' ' && isScheme(t[start:word]) {
		start, assigned, f.kind = word+1, false, ambiguous
	}
	switch {
	case variable:
	case assigned:
		stops += "&;,#"
	case start == separator && !f.quoted: // as in a scope or an ARN
		stops, f.kind = stops+"@,;:/", inQuery
	case f.quoted:
		stops, f.kind = stops+",", ambiguous
	case !f.startsLine || !s.endsLine(s.until(start, stops+".")): // unlike a line of YAML or INI
		f.kind = ambiguous
	}
	value := strings.TrimRight(t[start:s.until(start, stops)], ".,;:)]}")
	isCode := strings.IndexAny(value, "=[{$") == 0 || strings.ContainsAny(value, "([") && isWord(value[:strings.IndexAny(value, "([")]) && !assigned
	isFolder := f.name == "PWD" || strings.HasPrefix(value, "/") && !looksGenerated(value)
	end := start + len(value)
	if assigned && !variable {
		value = escape.Undo(value, escape.Percent)
	}
	switch {
	case isCode && !(variable && strings.HasPrefix(value, "$") && strings.ToUpper(value) != value), isFolder:
	case f.kind.covers(value):
		s.found(start, end, value)
	}
	return end
}

func (s *search) endsLine(at int) bool {
	return at == len(s.text) || strings.IndexByte("\r\n\\\"", s.text[at]) >= 0
}

// until returns where the first of the stops is. An object or a list, which has
// names of its own, is only its bracket.
func (s *search) until(start int, stops string) int {
	if start < len(s.text) && strings.IndexByte("[{", s.text[start]) >= 0 {
		return start + 1
	}
	if i := strings.IndexAny(s.text[start:], stops); i >= 0 {
		return start + i
	}
	return len(s.text)
}

var cookieAttributes = wordSet("expires path domain max-age samesite")

// cookies reports the values in a Cookie or Set-Cookie header, apart from plain
// settings, and returns where the header ends.
func (s *search) cookies(at, end int) int {
	header := search{text: s.text[:end]}
	for {
		equals := header.until(at, "=;:\"'\\\r\n")
		if equals == end || s.text[equals] != '=' {
			return at
		}
		name := strings.ToLower(strings.TrimSpace(s.text[at:equals]))
		start := equals + 1
		if unquoted := strings.TrimLeft(header.text[start:], `\`); strings.HasPrefix(unquoted, `"`) && end < len(s.text) {
			start = end - len(unquoted) + 1
		}
		at = header.until(start, "; \"'\\\r\n")
		if secret := escape.Undo(s.text[start:at], escape.Percent); !cookieAttributes[name] && !isWord(secret) && !isStandIn(secret) {
			s.found(start, at, secret)
		}
		rest, more := strings.CutPrefix(strings.TrimLeft(header.text[at:], `\"`), ";")
		if !more {
			return at
		}
		at = end - len(rest)
	}
}

// afterTag reads <name>value</name>.
func (s *search) afterTag(at int) int {
	f, start := s.nameBefore(at - 1)
	if f.kind <= inQuery || f.quoted || start == 0 || s.text[start-1] != '<' && s.text[start-1] != ':' {
		return at
	}
	end := s.until(at, "<\"\n")
	if strings.HasPrefix(s.text[end:], "</") {
		s.take(f, at, end, 1)
	}
	return end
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

// userInfo reports the password in a URL, or a key that stands in place of the user.
func (s *search) userInfo(start int) int {
	end := s.until(start, "/? \t\r\n\"'\\<>,")
	at := strings.LastIndexByte(s.text[start:end], '@')
	if at < 0 {
		return start
	}
	user, password, _ := strings.Cut(s.text[start:start+at], ":")
	if looksGenerated(user) && !strings.Contains(user, "%40") && !strings.Contains(user, "[credential") {
		s.found(start, start+len(user), escape.Undo(user, escape.Percent))
	}
	if password != "" && !isStandIn(password) && !strings.Contains(s.text[start:start+at], "[credential:") {
		s.found(start+len(user)+1, start+at, escape.Undo(password, escape.Percent))
	}
	return start + at
}

// bearers reports each token that follows the word Bearer, as in a logged header.
func (s *search) bearers(word string) {
	for at := 0; ; {
		i := strings.Index(s.text[at:], word)
		if i < 0 {
			return
		}
		start := at + i + len(word)
		at = start
		for at < len(s.text) && (isBase64(s.text[at]) || strings.IndexByte(".~%|", s.text[at]) >= 0) {
			at++
		}
		written := strings.TrimRight(s.text[start:at], ".")
		token := escape.Undo(written, escape.Percent)
		// An equals sign inside it makes it a parameter of a challenge.
		isParameter := strings.Contains(strings.TrimRight(token, "="), "=") || strings.HasSuffix(token, "=") && isWord(strings.TrimRight(token, "="))
		isGenerated := len(token) >= 16 && strings.ContainsAny(token, "0123456789") || looksGenerated(token)
		if isGenerated && !isParameter || token != "token" && !isVocabulary(token) && s.isKnown(token) {
			s.found(start, start+len(written), token)
		}
	}
}
