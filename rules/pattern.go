package rules

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxPattern is the longest pattern, in bytes.
const maxPattern = 2048

// Pattern is a compiled entry of Sharing.Private or Sharing.Shared.
type Pattern struct {
	re *regexp.Regexp
	// argument is the first that the pattern names, if it names any.
	argument *argument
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
	if strings.Contains(text, "{{") {
		return Pattern{}, fmt.Errorf("pattern %q has double braces\nhint: patterns write the owner as {subject}", text)
	}
	var p Pattern
	var err error
	site, query, named := strings.Cut(text, "?")
	if named = named && (strings.HasPrefix(site, "tool:") || strings.HasPrefix(site, "prompt:")); named {
		p.argument, err = parseArguments(query)
	} else {
		site = text
	}
	if err == nil {
		// A query or fragment addresses a view of the same resource.
		p.re, err = compile(site, `(?:[?#].*)?`)
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("pattern %q: %w", text, err)
	}
	return p, nil
}

// compile turns a text with wildcards, and a regular expression for what may follow it, into one.
func compile(text, tail string) (*regexp.Regexp, error) {
	expr, done := "(?s)^", 0
	for _, at := range wildcards.FindAllStringIndex(text, -1) {
		wildcard, err := wildcardExpr(text[at[0]:at[1]])
		if err != nil {
			return nil, err
		}
		expr += regexp.QuoteMeta(text[done:at[0]]) + wildcard
		done = at[1]
	}
	re, err := regexp.Compile(expr + regexp.QuoteMeta(text[done:]) + tail + "$")
	if err != nil {
		return nil, errors.New("it is not valid text\nhint: save the config as UTF-8")
	}
	return re, nil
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
// and what stood in the place of {subject}. One that names an argument covers none.
func (p Pattern) Match(name string) (subject string, ok bool) { return p.MatchCall(name, "") }

// MatchCall is Match for a call, with its arguments as JSON.
func (p Pattern) MatchCall(name, arguments string) (subject string, ok bool) {
	if p.re == nil {
		return "", false
	}
	subject, ok = match(p.re, name)
	for a := p.argument; a != nil && ok; a = a.next {
		var named string
		named, ok = a.in("", gjson.Parse(arguments), 0)
		subject = cmp.Or(subject, named)
	}
	return subject, ok
}

// NamesArgument reports whether the pattern depends on a call's arguments.
func (p Pattern) NamesArgument() bool { return p.argument != nil }

func match(re *regexp.Regexp, text string) (subject string, ok bool) {
	parts := re.FindStringSubmatch(text)
	if len(parts) < 2 {
		return "", parts != nil
	}
	if decoded, err := url.PathUnescape(parts[1]); err == nil {
		return decoded, true
	}
	return parts[1], true
}

// On reports whether any of the private patterns, and any of the shared ones,
// covers a call. Arguments is JSON.
func (s Sharing) On(name, arguments string) (private, shared bool) {
	covers := func(text string) bool {
		pattern, _ := ParsePattern(text)
		_, ok := pattern.MatchCall(name, arguments)
		return ok
	}
	return slices.ContainsFunc(s.Private, covers), slices.ContainsFunc(s.Shared, covers)
}
