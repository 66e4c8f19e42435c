package traffic

import (
	"bytes"
	"strings"
)

// This file finds secrets that were never seen before, by their shape or by the
// name that they stand under.

// isSecretField reports whether a name is that of an OAuth secret or an API
// key, in snake, kebab or camel case. MCP's own progressToken is not.
func isSecretField(name []byte) bool {
	var buf [32]byte
	if len(name) < 6 || len(name) > len(buf) {
		return false
	}
	folded := buf[:0]
	for _, c := range name {
		if c != '_' && c != '-' {
			folded = append(folded, c|0x20)
		}
	}
	switch string(folded) {
	case "accesstoken", "refreshtoken", "idtoken", "subjecttoken", "actortoken", "authtoken", "bearertoken",
		"registrationaccesstoken", "clientsecret", "clientassertion", "codeverifier", "devicecode", "apikey", "xapikey":
		return true
	}
	return false
}

// isSecretHeader reports whether a header's name suggests that its value is a secret.
func isSecretHeader(name string) bool {
	name = strings.ToLower(name)
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '-' || r == '_' }) {
		switch word {
		case "idempotency", "websocket", "cache", "partition", "page", "continuation", "progress", "param":
			return false
		case "authorization", "token", "key", "apikey", "secret", "password", "credential", "credentials", "assertion", "jwt", "dpop", "signature":
			return true
		}
	}
	return strings.HasSuffix(name, "auth") || strings.HasSuffix(name, "token")
}

// statesUser reports whether an identity header holds a user's name and no secret.
func statesUser(name string) bool {
	lower := strings.ToLower(name)
	for _, word := range []string{"user", "email", "subject", "principal", "tenant", "login"} {
		if strings.Contains(lower, word) {
			return !isSecretHeader(name) && !strings.Contains(lower, "session")
		}
	}
	return false
}

// looksRandom tells a generated value from a word or a placeholder in prose.
func looksRandom(s string) bool { return len(s) >= 16 && strings.ContainsAny(s, "0123456789") }

// findJWTs reports each signed or encrypted token in text.
func findJWTs(text []byte, isKnown func(string) bool, found func(start, end int, secret string)) {
	for at := 0; at < len(text); {
		i := bytes.IndexByte(text[at:], 'J')
		if i < 0 {
			return
		}
		at += i + 1
		start := at - 3
		if start < 0 || text[start] != 'e' || text[start+1] != 'y' {
			continue
		}
		var ends []int // of the segments
		for end := at; len(ends) < 5; end++ {
			for end < len(text) && isBase64URL(text[end]) {
				end++
			}
			for pad := end; pad < len(text) && text[pad] == '='; pad++ {
				if pad+1 < len(text) && text[pad+1] == '.' && len(ends) < 2 {
					end = pad + 1
				}
			}
			ends = append(ends, end)
			if end == len(text) || text[end] != '.' {
				break
			}
		}
		at = ends[0]
		for _, segments := range []int{3, 5} {
			if len(ends) < segments {
				break
			}
			end := ends[segments-1]
			// Base64 that is glued to the front of a token must not hide it.
			for from, tries := start, 0; from >= start && tries < 4; tries++ {
				if token := string(text[from:end]); isKnown(token) || len(token) > maxToken || isToken(token) {
					found(from, end, token)
					at = end
					break
				}
				next := bytes.Index(text[from+1:ends[0]], []byte("eyJ"))
				if next < 0 {
					break
				}
				from += 1 + next
			}
			if at == end {
				break
			}
		}
	}
}

func isToken(s string) bool {
	_, _, format := splitToken(s)
	return format != Opaque
}

// findFields reports the value of each secret field in text: name=value as in a
// query, "name": "value" at any depth of JSON in JSON, or name: value in prose.
func findFields(text []byte, found func(start, end int, secret string)) {
	for _, separator := range []byte(":=") {
		for at := 0; at < len(text); {
			i := bytes.IndexByte(text[at:], separator)
			if i < 0 {
				break
			}
			at += i + 1
			if !isSecretField(nameBefore(text[:at-1])) {
				continue
			}
			start, end, quoted := valueAfter(text, at)
			value := string(unescape(text[start:end], !quoted))
			if value != "" && !isPlaceholder(value) && (quoted || separator == '=' && start == at || looksRandom(value)) {
				found(start, end, value)
			}
			at = max(at, end)
		}
	}
}

func nameBefore(text []byte) []byte {
	end := len(text)
	for end > 0 && (text[end-1] == '"' || text[end-1] == '\\' || text[end-1] == '\'' || text[end-1] == ' ') {
		end--
	}
	if end < 3 {
		return nil
	}
	// Every secret field ends in one of these, which spares most names the look.
	switch ending := [3]byte{text[end-3] | 0x20, text[end-2] | 0x20, text[end-1] | 0x20}; string(ending[:]) {
	case "ken", "ret", "ion", "ier", "ode", "key":
	default:
		return nil
	}
	start := end
	for start > 0 && end-start <= 32 && isBase64URL(text[start-1]) {
		start--
	}
	if start > 0 && start < end && text[start-1] == '\\' {
		start++ // the letter of an escape such as \n
	}
	return text[start:end]
}

func valueAfter(text []byte, at int) (start, end int, quoted bool) {
	for at < len(text) && text[at] == ' ' {
		at++
	}
	open := at
	for open < len(text) && text[open] == '\\' {
		open++
	}
	if open < len(text) && (text[open] == '"' || text[open] == '\'') {
		start = open + 1
		// No token has a space in it, so a value with one is prose about tokens.
		n := bytes.IndexAny(text[start:], "\"' \n")
		if n < 0 || text[start+n] != text[open] {
			return at, at, false
		}
		for end = start + n; end > start && text[end-1] == '\\'; {
			end--
		}
		if end > start && strings.IndexByte(",}]:", text[start]) >= 0 {
			return at, at, false // that quote closed a string
		}
		return start, end, true
	}
	return at, tokenEnd(text, at), false
}

// tokenEnd returns the end of the unquoted token that starts at start.
func tokenEnd(text []byte, start int) int {
	end := start
	for end < len(text) && (isBase64(text[end]) || strings.IndexByte(".~%", text[end]) >= 0) {
		end++
	}
	for end > start && text[end-1] == '.' {
		end--
	}
	return end
}

// findBearers reports each token that follows the word Bearer, as in a logged header.
func findBearers(text []byte, isKnown func(string) bool, found func(start, end int, secret string)) {
	const word = "Bearer "
	for at := 0; ; {
		i := bytes.Index(text[at:], []byte(word))
		if i < 0 {
			return
		}
		start := at + i + len(word)
		at = tokenEnd(text, start)
		token := string(unescape(text[start:at], true))
		// An equals sign inside it makes it a parameter of a challenge.
		isParameter := strings.Contains(strings.TrimRight(token, "="), "=")
		if looksRandom(token) && !isParameter || token != "token" && !isVocabulary(token) && isKnown(token) {
			found(start, at, token)
		}
	}
}

func isPlaceholder(value string) bool {
	return strings.HasPrefix(value, "[credential:") && len(value) == len("[credential:]")+16 || isBlanked(value)
}
