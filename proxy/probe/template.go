package probe

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	placeholder      = regexp.MustCompile(`\{\{\s*([^{}]*?)\s*\}\}`)
	placeholderNames = []string{"marker", "id", "uri", "subject", "name"}
)

const valuesPrefix = "values."

// values gives each placeholder its value.
type values map[string]any

func checkPlaceholders(text string) error {
	for _, m := range placeholder.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(placeholderNames, m[1]) && !strings.HasPrefix(m[1], valuesPrefix) {
			return fmt.Errorf("unknown placeholder %s\nhint: use {{%s}} or {{values.NAME}}", m[0], strings.Join(placeholderNames, "}}, {{"))
		}
	}
	return nil
}

func mentions(text, name string) bool {
	return slices.ContainsFunc(placeholder.FindAllStringSubmatch(text, -1), func(m []string) bool { return m[1] == name || strings.HasPrefix(m[1], name+".") })
}

// text fills the placeholders of one string.
func (v values) text(template string) string {
	return placeholder.ReplaceAllStringFunc(template, func(found string) string {
		if value, ok := v[placeholder.FindStringSubmatch(found)[1]]; ok && value != nil {
			return fmt.Sprint(value)
		}
		return ""
	})
}

// fill returns a copy of a JSON value with its placeholders filled.
func (v values) fill(template any) any {
	return mapStrings(template, func(s string) any {
		if m := placeholder.FindStringSubmatch(s); m != nil && m[0] == s && v[m[1]] != nil {
			return v[m[1]]
		}
		return v.text(s)
	})
}

// mapStrings copies a JSON value, with every string and key passed through f.
func mapStrings(value any, f func(string) any) any {
	switch value := value.(type) {
	case string:
		return f(value)
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, item := range value {
			out[fmt.Sprint(f(key))] = mapStrings(item, f)
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = mapStrings(item, f)
		}
		return out
	case []string:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = f(item)
		}
		return out
	}
	return value
}

// texts lists the strings of the call that may hold placeholders.
func (c Call) texts() []string {
	var all []string
	mapStrings([]any{c.Resource, c.Arguments, c.Answer}, func(s string) any {
		all = append(all, s)
		return s
	})
	return all
}

// uses reports whether the call holds any of the named placeholders.
func (c Call) uses(names ...string) bool {
	return slices.ContainsFunc(c.texts(), func(text string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return mentions(text, name) })
	})
}

// request turns a configured call into a request.
func (d *driver) request(call Call, v values) request {
	arguments := v.fill(call.Arguments).(object)
	var q request
	switch {
	case call.Resource != "":
		q.Method, q.Params = "resources/read", object{"uri": v.text(call.Resource)}
	case call.Prompt != "":
		for name, value := range arguments {
			if number, ok := value.(json.Number); ok {
				arguments[name] = number.String()
			}
		}
		q.Method, q.Params = "prompts/get", object{"name": call.Prompt, "arguments": arguments}
	default:
		q = d.ToolCall(call.Tool, arguments)
	}
	if call.Answer != nil {
		q.Answer = func(u *user) object { return d.values(u, d.Marker(u)).fill(call.Answer).(object) }
	}
	return q
}

// namesOwner reports whether the call says whose things it is about, which a server may believe.
func (c Call) namesOwner() bool { return c.uses("subject", "name", "values") }

// values fills the placeholders that do not depend on a record.
func (d *driver) values(u *user, marker string) values {
	v := values{"marker": marker, "subject": d.Subject(u), "name": u.Name}
	for name, value := range u.Values {
		if _, text := value.(string); !text && gjson.Parse(fmt.Sprint(value)).Type == gjson.Number {
			value = json.Number(fmt.Sprint(value))
		}
		v[valuesPrefix+name] = value
	}
	return v
}

// checkValues reports the first {{values.NAME}} for which A or B has no value.
func (o Options) checkValues() error {
	var texts []string
	for _, keyed := range o.calls() {
		texts = append(texts, keyed.call.texts()...)
	}
	for _, r := range o.Records {
		texts = append(texts, r.URI, r.ID)
	}
	for _, m := range placeholder.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		for _, id := range o.Identities[:min(2, len(o.Identities))] {
			if name, ok := strings.CutPrefix(m[1], valuesPrefix); ok && id.Values[name] == nil {
				return fmt.Errorf("probes uses %s, and %s has no such value\nhint: add values: {%s: ...} to identities.%[2]s", m[0], id.Name, name)
			}
		}
	}
	return nil
}
