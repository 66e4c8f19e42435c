package upstream

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Reply is the answer to the calls of one route. In its text, {{marker}} and
// {{name}} are those of the credential's holder.
type Reply struct {
	// Match is a path, with a method before it or none, as in "GET /users/*". A *
	// stands for part of one segment, ** for any number of them. A query names
	// parameters that the call must have.
	Match string `yaml:"match"`
	// Status defaults to 200.
	Status  int               `yaml:"status"`
	Headers map[string]string `yaml:"headers"`
	// JSON is the body; or else Text is.
	JSON any    `yaml:"json"`
	Text string `yaml:"text"`
	// Public lets the route be called with no key, under Options.Forwarded.
	Public bool `yaml:"public"`
}

// route is a Reply that is ready for use.
type route struct {
	Reply
	method string
	path   *regexp.Regexp
	query  map[string]*regexp.Regexp
}

var (
	placeholder = regexp.MustCompile(`\{\{(.*?)\}\}`)
	wildcard    = regexp.MustCompile(`/\*\*|\*\*?|\{[^/{}]*\}`)
	methods     = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "PROPFIND", "REPORT"}
)

// Validate returns what is wrong with the reply. The error starts with the key and ends with a hint.
func (r Reply) Validate() error {
	_, err := r.compile()
	return err
}

func (r Reply) compile() (route, error) {
	const form = "\nhint: write a method and a path, as in \"GET /api/users/*\", with no host"
	rt := route{Reply: r, query: map[string]*regexp.Regexp{}}
	words := strings.Fields(r.Match)
	if len(words) == 2 {
		if rt.method, words = strings.ToUpper(words[0]), words[1:]; rt.method == "*" {
			rt.method = ""
		} else if !slices.Contains(methods, rt.method) {
			return rt, fmt.Errorf("match: %.20q is not an HTTP method"+form, rt.method)
		}
	}
	if len(words) != 1 || !strings.HasPrefix(words[0], "/") {
		return rt, errors.New("match: it is not a route" + form)
	}
	path, query, _ := strings.Cut(words[0], "?")
	rt.path = regexp.MustCompile("^" + expression(strings.TrimSuffix(path, "/")) + "$")
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		rt.query[name] = regexp.MustCompile("^" + expression(cmp.Or(value, "**")) + "$")
	}

	if r.Status != 0 && (r.Status < 200 || r.Status > 599) {
		return rt, fmt.Errorf("status: %d is not the status of a reply\nhint: give one from 200 to 599", r.Status)
	}
	if r.JSON != nil && r.Text != "" {
		return rt, errors.New("text: json is given too, and a reply has one body\nhint: keep one of them")
	}
	body, err := json.Marshal(r.JSON)
	if err != nil {
		return rt, errors.New("json: it has no JSON form\nhint: put quotes around .inf and .nan")
	}
	texts := map[string]string{"text": r.Text}
	eachText(decode(body), func(text string) string { texts["json"] += text + "\n"; return text })
	for name, value := range r.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return rt, errors.New("headers: one of them cannot be sent\nhint: write each as Name: value, on one line")
		}
		texts["headers"] += value + "\n"
	}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		for _, found := range placeholder.FindAllStringSubmatch(texts[key], -1) {
			if name := strings.TrimSpace(found[1]); name != "marker" && name != "name" {
				return rt, fmt.Errorf("%s: %.40s is not a placeholder of a reply\nhint: use {{marker}} or {{name}}", key, found[0])
			}
		}
	}
	rt.JSON = decode(body)
	return rt, nil
}

// expression turns a path with wildcards, or with {parameters}, into a regular expression.
func expression(pattern string) string {
	var out strings.Builder
	at := 0
	for _, span := range wildcard.FindAllStringIndex(pattern, -1) {
		stands := map[string]string{"/**": "(?:/.*)?", "**": ".*"}[pattern[span[0]:span[1]]]
		out.WriteString(regexp.QuoteMeta(pattern[at:span[0]]) + cmp.Or(stands, "[^/]*"))
		at = span[1]
	}
	return out.String() + regexp.QuoteMeta(pattern[at:])
}

// pathOf returns the path that routes are matched against. An escaped slash stays within its segment.
func pathOf(r *http.Request) string {
	segments := strings.Split(r.URL.EscapedPath(), "/")
	for i, segment := range segments {
		segments[i] = strings.ReplaceAll(unescaped(segment), "/", "%2F")
	}
	return strings.TrimSuffix(strings.Join(segments, "/"), "/")
}

func (rt *route) matches(r *http.Request) bool {
	for name, want := range rt.query {
		if !slices.ContainsFunc(r.URL.Query()[name], want.MatchString) {
			return false
		}
	}
	return (rt.method == "" || rt.method == r.Method) && rt.path.MatchString(pathOf(r))
}

func (rt *route) answer(h holder) *answer {
	fill := func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(found string) string {
			if strings.Contains(found, "marker") {
				return h.text()
			}
			return cmp.Or(h.name, "user")
		})
	}
	a := &answer{status: cmp.Or(rt.Status, http.StatusOK), header: http.Header{}, json: eachText(rt.JSON, fill), text: fill(rt.Text), written: true}
	for name, value := range rt.Headers {
		a.header.Set(name, fill(value))
	}
	return a
}

// eachText returns a copy of a JSON value with each string and key changed.
func eachText(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = eachText(item, change)
		}
		return items
	case object:
		members := make(object, len(value))
		for key, member := range value {
			members[change(key)] = eachText(member, change)
		}
		return members
	}
	return value
}
