package track

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/outcome"
)

const maxCoverage = 2000

// Covered says how many identities used a tool, resource or prompt.
type Covered struct {
	Kind, Name string
	Callers    int
}

// Coverage counts who used each tool, resource and prompt.
type Coverage map[Covered]map[*User]bool

func (cv *Coverage) add(kind, name string, u *User) {
	if *cv == nil {
		*cv = Coverage{}
	}
	if kind == "resource" {
		name = generalize(name)
	}
	name = Brief(name)
	callers, known := (*cv)[Covered{Kind: kind, Name: name}]
	if !known && len(*cv) < maxCoverage && name != "" {
		callers = map[*User]bool{}
		(*cv)[Covered{Kind: kind, Name: name}] = callers
	}
	if callers != nil && u.Known() {
		callers[u] = true
	}
}

func (cv *Coverage) ended(c *Call) {
	if c.Outcome != outcome.Accepted {
		return
	}
	switch c.Method {
	case "tools/call":
		cv.add("tool", c.Name, c.User)
	case "prompts/get":
		cv.add("prompt", c.Name, c.User)
	case "resources/read":
		cv.add("resource", c.URI, c.User)
	case "resources/subscribe", "subscriptions/listen":
		for _, uri := range c.subscribes() {
			cv.add("resource", uri, c.User)
		}
	case "tools/list", "prompts/list", "resources/list":
		kind := strings.TrimSuffix(c.Method, "s/list")
		for _, item := range Member(c.Reply.Result, kind+"s").Array() {
			cv.add(strings.Clone(kind), cmp.Or(item.Get("uri").Str, item.Get("name").Str), nil)
		}
	}
}

// List returns the counts, tools first.
func (cv *Coverage) List() []Covered {
	list := slices.SortedFunc(maps.Keys(*cv), func(a, b Covered) int { return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name)) })
	for i := range list {
		list[i].Callers = len((*cv)[list[i]])
	}
	return list
}
