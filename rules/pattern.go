package rules

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// maxPattern is the longest pattern, in bytes.
const maxPattern = 2048

// Pattern is a compiled entry of Sharing.Private or Sharing.Shared.
type Pattern struct {
	re *regexp.Regexp
}

var wildcards = regexp.MustCompile(`/\*\*/|/\*\*$|\*\*|\*|\{[^{}]*\}`)

// ParsePattern compiles a pattern as Sharing describes it.
func ParsePattern(text string) (Pattern, error) {
	switch scheme, _, found := strings.Cut(text, ":"); {
	case len(text) > maxPattern:
		return Pattern{}, fmt.Errorf("a pattern is longer than %d bytes\nhint: use * or ** for the parts that vary", maxPattern)
	case !found || scheme == "" || strings.TrimSpace(text) != text:
		return Pattern{}, fmt.Errorf("%q is not a pattern\nhint: write a URI such as note://{subject}/**, or tool:NAME, or prompt:NAME", text)
	case strings.Count(text, "{subject}") > 1:
		return Pattern{}, fmt.Errorf("pattern %q names {subject} twice\nhint: keep one and write * for the other", text)
	}
	expr, done := "(?s)^", 0
	for _, at := range wildcards.FindAllStringIndex(text, -1) {
		wildcard, err := wildcardExpr(text[at[0]:at[1]])
		if err != nil {
			return Pattern{}, fmt.Errorf("pattern %q: %w", text, err)
		}
		expr += regexp.QuoteMeta(text[done:at[0]]) + wildcard
		done = at[1]
	}
	if strings.Contains(text, "{{") {
		return Pattern{}, fmt.Errorf("pattern %q has double braces\nhint: patterns write the owner as {subject}", text)
	}
	// A query or fragment addresses a view of the same resource.
	re, err := regexp.Compile(expr + regexp.QuoteMeta(text[done:]) + `(?:[?#].*)?$`)
	if err != nil {
		return Pattern{}, fmt.Errorf("pattern %q is not valid text\nhint: save the config as UTF-8", text)
	}
	return Pattern{re}, nil
}

func wildcardExpr(wildcard string) (string, error) {
	switch wildcard {
	case "/**/":
		return `/(?:.*/)?`, nil
	case "/**":
		return `(?:/.*)?`, nil
	case "**":
		return `.*`, nil
	case "*":
		return `[^/]*`, nil
	case "{subject}":
		return `([^/?#]+)`, nil
	}
	return "", errors.New("the only placeholder is {subject}\nhint: write * for " + wildcard)
}

// Match reports whether the pattern covers a URI, tool:NAME or prompt:NAME,
// and what stood in the place of {subject}.
func (p Pattern) Match(name string) (subject string, ok bool) {
	if p.re == nil {
		return "", false
	}
	parts := p.re.FindStringSubmatch(name)
	if len(parts) < 2 {
		return "", parts != nil
	}
	if decoded, err := url.PathUnescape(parts[1]); err == nil {
		return decoded, true
	}
	return parts[1], true
}
