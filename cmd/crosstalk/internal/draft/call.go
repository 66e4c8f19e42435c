package draft

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// call writes a call of the tool with the values, and a plausible one in every
// other required slot.
func (t *tool) call(values toolmodel.Values, idPath string) string {
	line := "{tool: " + config.Quote(t.Name)
	// Placeholders need not fit the schema, so its complaint says nothing here.
	if arguments, _ := t.Build(values); len(arguments) > 0 {
		line += ", arguments: " + t.flow("", arguments)
	}
	if idPath != "" {
		line += ", id: " + config.Quote(idPath)
	}
	line += "}"
	var invented []string
	for _, s := range t.Slots {
		if s.Required && values[s.Path] == nil {
			invented = append(invented, config.Quote(s.Path))
		}
	}
	if len(invented) > 0 {
		line += "  # check " + strings.Join(invented, ", ")
	}
	return line
}

// flow writes the value at a path as YAML on one line, in the schema's order.
func (t *tool) flow(path string, value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		within := func(name string) string { return strings.TrimPrefix(path+"."+name, ".") }
		place := func(name string) int {
			return slices.IndexFunc(t.Slots, func(s *toolmodel.Slot) bool {
				return strings.HasPrefix(strings.ReplaceAll(s.Path, "[]", "")+".", within(name)+".")
			})
		}
		for _, name := range slices.SortedFunc(maps.Keys(value), func(a, b string) int { return cmp.Or(place(a)-place(b), cmp.Compare(a, b)) }) {
			parts = append(parts, config.Quote(name)+": "+t.flow(within(name), value[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, t.flow(path, item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		return config.Quote(value)
	case nil:
		return "null"
	}
	return fmt.Sprint(value)
}
