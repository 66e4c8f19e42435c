package sweep

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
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
