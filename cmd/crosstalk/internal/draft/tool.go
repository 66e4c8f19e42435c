package draft

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/probe"
)

// action is what a tool does to the thing that it names.
type action string

// The actions have the names of a record's keys.
const (
	create action = "create"
	read   action = "read"
	update action = "update"
	remove action = "delete"
	list   action = "list"
	search action = "search"
	open   action = "open"
	shut   action = "close"
)

var verbs = map[action][]string{
	create: {"create", "add", "save", "new", "store", "put", "write", "insert", "make", "upload", "remember", "set", "upsert"},
	read:   {"get", "read", "fetch", "show", "view", "retrieve", "load", "describe", "recall", "download"},
	update: {"update", "edit", "modify", "patch", "change", "rename", "replace", "append"},
	remove: {"delete", "remove", "destroy", "drop", "forget", "trash", "archive"},
	list:   {"list", "ls", "browse"},
	search: {"search", "find", "query", "lookup"},
	open:   {"open", "start", "begin", "launch"},
	shut:   {"close", "end", "stop", "release"},
}

// tool is a probe.Tool with its name and schemas read.
type tool struct {
	probe.Tool
	action action
	// noun is the name without its verb, in the singular.
	noun   string
	params []param
}

// param is one property of a tool's input.
type param struct {
	name     string
	required bool
	schema   gjson.Result
}

var wordPattern = regexp.MustCompile(`[A-Z]?[a-z0-9]+|[A-Z]+\b|[A-Z]{2,}`)

// words splits snake_case, kebab-case and camelCase alike.
func words(name string) []string {
	found := wordPattern.FindAllString(strings.ReplaceAll(name, "_", " "), -1)
	for i, word := range found {
		found[i] = strings.ToLower(word)
	}
	return found
}

func singular(word string) string {
	switch {
	case strings.HasSuffix(word, "ies"):
		return strings.TrimSuffix(word, "ies") + "y"
	case strings.HasSuffix(word, "sses"), strings.HasSuffix(word, "xes"), strings.HasSuffix(word, "ches"):
		return strings.TrimSuffix(word, "es")
	case strings.HasSuffix(word, "ss"), strings.HasSuffix(word, "us"):
		return word
	}
	return strings.TrimSuffix(word, "s")
}

func readTool(from probe.Tool) *tool {
	t := &tool{Tool: from}
	input := gjson.ParseBytes(from.InputSchema)
	required := input.Get("required").Array()
	input.Get("properties").ForEach(func(name, schema gjson.Result) bool {
		isRequired := slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name.Str })
		t.params = append(t.params, param{name.Str, isRequired, schema})
		return true
	})

	var rest []string
	plural := false
	for _, word := range words(from.Name) {
		if t.action == "" {
			if t.action = actionOf(word); t.action != "" {
				continue
			}
		}
		if !slices.Contains([]string{"my", "a", "all", "by", "id", "the"}, word) {
			rest, plural = append(rest, singular(word)), singular(word) != word
		}
	}
	t.noun = strings.Join(rest, "_")
	if t.action == read && plural && t.key() == nil {
		t.action = list
	}
	t.heedAnnotations()
	return t
}

func actionOf(word string) action {
	for a, spellings := range verbs {
		if slices.Contains(spellings, word) {
			return a
		}
	}
	return ""
}

// heedAnnotations drops a guess from the name that the server's own word rules out.
func (t *tool) heedAnnotations() {
	writes := t.action == create || t.action == update || t.action == remove
	looks := t.action == read || t.action == list || t.action == search
	if writes && isTrue(t.Annotations.ReadOnly) || looks && !isTrue(t.Annotations.ReadOnly) && isTrue(t.Annotations.Destructive) {
		t.action = ""
	}
}

func isTrue(hint *bool) bool { return hint != nil && *hint }

// kind returns the JSON type of a schema, looking past "or null".
func kind(schema gjson.Result) string {
	for _, path := range []string{`type.#(!="null")`, "type", `anyOf.#(type!="null").type`} {
		if found := schema.Get(path); found.Type == gjson.String {
			return found.Str
		}
	}
	return ""
}

// keyRank says how much a property's name looks like that of a noun's key; 0 is not at all.
func keyRank(name, noun string) int {
	parts := words(name)
	joined := strings.Join(parts, "_")
	switch {
	case len(parts) == 0:
		return 0
	case joined == "id" || strings.HasSuffix(joined, "_id") && strings.HasSuffix("_"+noun+"_id", "_"+joined):
		return 4
	case slices.Contains([]string{"key", "handle", "uuid", "slug", "uri"}, parts[len(parts)-1]):
		return 3
	case joined == noun || slices.Contains([]string{"name", "path", "filename", noun + "_name", noun + "_path"}, joined):
		return 2
	}
	return 0
}

// key returns the parameter that says which thing is meant, if there is one.
func (t *tool) key() *param {
	var best *param
	for i, p := range t.params {
		if rank := keyRank(p.name, t.noun); rank > 0 && (best == nil || rank > keyRank(best.name, t.noun)) {
			best = &t.params[i]
		}
	}
	return best
}

var textNames = []string{"text", "content", "body", "query", "q", "value", "message", "title", "description", "topic", "label", "name"}

// text returns the free-text parameter that is likeliest to be stored, if any.
func (t *tool) text(except *param) *param {
	rank := func(p *param) int {
		r := 1
		if i := slices.Index(textNames, strings.ToLower(p.name)); i >= 0 {
			r += len(textNames) - i
		}
		if p.required {
			r += len(textNames) + 1
		}
		return r
	}
	var best *param
	for i := range t.params {
		p := &t.params[i]
		parts := words(p.name)
		constrained := p.schema.Get("enum").Exists() || p.schema.Get("format").Exists() || p.schema.Get("pattern").Exists()
		names := len(parts) > 0 && slices.Contains([]string{"id", "cursor", "token", "url"}, parts[len(parts)-1])
		if p != except && kind(p.schema) == "string" && !constrained && !names && (best == nil || rank(p) > rank(best)) {
			best = p
		}
	}
	return best
}

// idPath returns where the output schema puts the key of a new thing; "" if it has none.
func (t *tool) idPath(keyName string) string {
	best, bestRank := "", 0
	var look func(properties gjson.Result, path string, depth int)
	look = func(properties gjson.Result, path string, depth int) {
		properties.ForEach(func(name, schema gjson.Result) bool {
			inner := path + "." + gjson.Escape(name.Str)
			rank := 2*keyRank(name.Str, t.noun) - depth
			if name.Str == keyName {
				rank = 10 - depth
			}
			if kind(schema) == "object" && depth < 2 {
				look(schema.Get("properties"), inner, depth+1)
			} else if rank > bestRank {
				best, bestRank = inner, rank
			}
			return true
		})
	}
	look(gjson.GetBytes(t.OutputSchema, "properties"), "structuredContent", 0)
	return best
}
