package analyzers

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const maxCoverage = 2000

// coverage counts who used each tool, resource and prompt.
type coverage map[Coverage]map[*user]bool

func (cv *coverage) add(kind, name string, u *user) {
	if *cv == nil {
		*cv = coverage{}
	}
	if kind == "resource" {
		name = generalize(name)
	}
	name = brief(name)
	callers, known := (*cv)[Coverage{Kind: kind, Name: name}]
	if !known && len(*cv) < maxCoverage && name != "" {
		callers = map[*user]bool{}
		(*cv)[Coverage{Kind: kind, Name: name}] = callers
	}
	if callers != nil && u.known() {
		callers[u] = true
	}
}

func (cv *coverage) ended(c *call) {
	if c.outcome != accepted {
		return
	}
	switch c.method {
	case "tools/call":
		cv.add("tool", c.name, c.user)
	case "prompts/get":
		cv.add("prompt", c.name, c.user)
	case "resources/read":
		cv.add("resource", c.uri, c.user)
	case "resources/subscribe", "subscriptions/listen":
		for _, uri := range c.subscribes() {
			cv.add("resource", uri, c.user)
		}
	case "tools/list", "prompts/list", "resources/list":
		kind := strings.TrimSuffix(c.method, "s/list")
		for _, item := range member(c.reply.result, kind+"s").Array() {
			cv.add(clone(kind), cmp.Or(item.Get("uri").Str, item.Get("name").Str), nil)
		}
	}
}

func (cv *coverage) list() []Coverage {
	list := slices.SortedFunc(maps.Keys(*cv), func(a, b Coverage) int { return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name)) })
	for i := range list {
		list[i].Callers = len((*cv)[list[i]])
	}
	return list
}
