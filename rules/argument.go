package rules

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// argument is one NAME=VALUE after the ? of a pattern.
type argument struct {
	// path is the name, after those of any objects around it, each with a dot before it.
	path  string
	value *regexp.Regexp
	next  *argument
}

func parseArguments(query string) (first *argument, err error) {
	for part := range strings.SplitSeq(query, "&") {
		name, value, found := strings.Cut(part, "=")
		if !found || name == "" {
			return nil, errors.New("what follows the ? is not an argument with its value\nhint: write it as in tool:put_page?space=public")
		}
		first = &argument{path: "." + name, next: first}
		if first.value, err = compile(value, ""); err != nil {
			return nil, err
		}
	}
	return first, nil
}

// in looks for the argument with its value at any depth of a JSON value, which stands at path.
func (a *argument) in(path string, v gjson.Result, depth int) (subject string, ok bool) {
	const maxDepth = 32
	if depth > maxDepth {
		return "", false
	}
	if v.Type != gjson.JSON {
		if !strings.HasSuffix(path, a.path) {
			return "", false
		}
		// A path that climbs is not under the folder that it starts in.
		subject, ok = match(a.value, v.String())
		return subject, ok && !slices.Contains(strings.Split(v.String(), "/"), "..")
	}
	v.ForEach(func(key, item gjson.Result) bool {
		inner := path
		if v.IsObject() {
			inner += "." + key.Str
		}
		subject, ok = a.in(inner, item, depth+1)
		return !ok
	})
	return subject, ok
}
