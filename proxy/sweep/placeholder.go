package sweep

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

var placeholder = regexp.MustCompile(`\{\{\s*([^{}]*?)\s*\}\}`)

// placeholders lists the names of the placeholders in a JSON value.
func placeholders(value any) (names []string) {
	text, _ := json.Marshal(value) // what cannot be encoded holds none
	for _, m := range placeholder.FindAllSubmatch(text, -1) {
		names = append(names, string(m[1]))
	}
	return names
}

// checkPlaceholders reports the first placeholder that is not among known. What
// follows a dot is free.
func checkPlaceholders(value any, known ...string) error {
	for _, name := range placeholders(value) {
		if !slices.ContainsFunc(known, func(k string) bool {
			family, _, dotted := strings.Cut(k, ".")
			return name == k || dotted && strings.HasPrefix(name, family+".")
		}) {
			return fmt.Errorf("unknown placeholder {{%s}}\nhint: use {{%s}}", name, strings.Join(known, "}}, {{"))
		}
	}
	return nil
}

// fill returns a copy of a JSON value with its placeholders filled. Text that is
// nothing but a placeholder takes the type of its value.
func fill(template any, value func(name string) any) any {
	switch template := template.(type) {
	case string:
		if m := placeholder.FindStringSubmatch(template); m != nil && m[0] == template {
			return value(m[1])
		}
		return placeholder.ReplaceAllStringFunc(template, func(found string) string {
			return fmt.Sprint(value(placeholder.FindStringSubmatch(found)[1]))
		})
	case toolmodel.Several:
		return toolmodel.Several(fill([]any(template), value).([]any))
	case []any:
		items := make([]any, len(template))
		for i, item := range template {
			items[i] = fill(item, value)
		}
		return items
	case map[string]any:
		object := map[string]any{}
		for key, item := range template {
			object[key] = fill(item, value)
		}
		return object
	}
	return template
}
