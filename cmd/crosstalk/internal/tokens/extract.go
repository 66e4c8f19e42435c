package tokens

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

var (
	bearerPrefix = regexp.MustCompile(`(?i)^(authorization\s*:\s*)?bearer(\s+|$)`)
	assignment   = regexp.MustCompile(`^(export\s+)?[A-Z][A-Z0-9_]*=[^=]`)
)

// extract finds the one credential in text, and its lifetime if text is a token
// endpoint's reply. An error continues a sentence about where text came from.
func extract(text string, whole bool) (token string, lifetime time.Duration, err error) {
	token = strings.TrimSpace(text)
	if strings.HasPrefix(token, "{") {
		if token, lifetime, err = fromReply(token); err != nil {
			return "", 0, err
		}
	}
	token = unquote(token)
	if !whole {
		token = unquote(bearerPrefix.ReplaceAllString(token, ""))
	}
	const alone = "\nhint: it must hold the token alone, on one line"
	switch {
	case token == "":
		return "", 0, errors.New("is empty" + alone)
	case token == "null" || token == "undefined" || token == "None":
		return "", 0, fmt.Errorf("holds only the word %s\nhint: the login that should have given the token probably failed; run it by hand", token)
	case len(token) > maxSize:
		return "", 0, fmt.Errorf("is larger than the limit of %d KiB"+alone, maxSize>>10)
	case strings.Contains(token, "\n"):
		return "", 0, errors.New("has more than one line of text" + alone)
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", 0, errors.New("has a character that no HTTP header can carry\nhint: copy the token again; colour codes, curly quotes and … are the usual causes")
	case whole:
	case assignment.MatchString(token):
		return "", 0, errors.New("has the form NAME=value" + alone)
	case strings.Contains(token, " "):
		return "", 0, errors.New("has a space in it" + alone + "; for another scheme than Bearer, add header: Authorization to the identity")
	}
	return token, lifetime, nil
}

// fromReply reads the JSON that a token endpoint answers with.
func fromReply(reply string) (token string, lifetime time.Duration, err error) {
	if gjson.Valid(reply) {
		for _, key := range []string{"access_token", "accessToken"} {
			if field := gjson.Get(reply, key); field.Type == gjson.String {
				return field.Str, time.Duration(gjson.Get(reply, "expires_in").Int()) * time.Second, nil
			}
		}
		if code := gjson.Get(reply, "error"); code.Type == gjson.String {
			return "", 0, fmt.Errorf("is a login server's refusal, %.40q\nhint: check the client, the user and the password that the request sends", code.Str)
		}
	}
	return "", 0, errors.New("is JSON with no access_token\nhint: it must hold the token alone, or a token endpoint's whole reply")
}

func unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1 : n-1])
	}
	return text
}
