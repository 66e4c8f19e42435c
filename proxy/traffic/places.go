package traffic

import (
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
)

// This file finds secrets by their place: in a cookie, in a URL's user info or after "Bearer".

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

// userInfo reports the password in a URL, or a key that stands in place of the user.
func (s *search) userInfo(start int) int {
	end := s.until(start, "/? \t\r\n\"'\\<>,")
	at := strings.LastIndexByte(s.text[start:end], '@')
	if at < 0 {
		return s.passwordWithSlash(start, end)
	}
	user, password, _ := strings.Cut(s.text[start:start+at], ":")
	if looksGenerated(user) && !strings.Contains(user, "%40") && !strings.Contains(user, "[credential") {
		s.found(start, start+len(user), escape.Undo(user, escape.Percent))
	}
	if password != "" && !isStandIn(password) && !strings.Contains(s.text[start:start+at], distinct.PlaceholderStart) {
		s.found(start+len(user)+1, start+at, escape.Undo(password, escape.Percent))
	}
	return start + at
}

// passwordWithSlash reports a generated password that nobody has escaped, and that so seems to be a port and a path.
func (s *search) passwordWithSlash(start, slash int) int {
	user, port, _ := strings.Cut(s.text[start:slash], ":")
	if strings.Trim(port, "0123456789") == "" {
		return start
	}
	from := start + len(user) + 1
	password, _, hasHost := strings.Cut(s.text[from:min(from+maxPhrase, len(s.text))], "@")
	if hasHost && !strings.ContainsAny(password, spaceAndQuotes+"[") && looksGenerated(strings.ReplaceAll(password, "/", "")) {
		s.found(from, from+len(password), password)
	}
	return start
}

// bearer reports a token that follows the word Bearer, as in a logged header.
func (s *search) bearer(start int) int {
	if before := s.text[:start]; !strings.HasSuffix(before, "Bearer ") && !strings.HasSuffix(before, "bearer ") {
		return start
	}
	end := start
	for end < len(s.text) && (isBase64(s.text[end]) || strings.IndexByte(".~%|", s.text[end]) >= 0) {
		end++
	}
	written := strings.TrimRight(s.text[start:end], ".")
	token := escape.Undo(written, escape.Percent)
	// An equals sign inside it makes it a parameter of a challenge.
	isParameter := strings.Contains(strings.TrimRight(token, "="), "=") || strings.HasSuffix(token, "=") && isWord(strings.TrimRight(token, "="))
	isGenerated := len(token) >= 16 && strings.ContainsAny(token, "0123456789") || looksGenerated(token)
	if isGenerated && !isParameter || token != "token" && !isVocabulary(token) && s.isKnown(token) {
		s.found(start, start+len(written), token)
	}
	return end
}
