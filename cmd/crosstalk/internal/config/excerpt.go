package config

import (
	"slices"
	"strings"
)

// Without returns the file's text as it was typed, less the given top-level keys.
// A comment goes with the key below it. It returns "" for a file whose keys do not
// each start a line, such as one line of JSON.
func (c *Config) Without(keys ...string) string {
	lines := strings.Split(strings.ReplaceAll(c.text, "\r\n", "\n"), "\n")
	starts := map[int]string{}
	for path, line := range c.lines {
		if !strings.ContainsAny(path, ".[") {
			if line > len(lines) || !strings.HasPrefix(lines[line-1], path) {
				return ""
			}
			starts[line] = path
		}
	}
	var kept, above strings.Builder
	keep := false
	for i, line := range lines {
		if key := starts[i+1]; key != "" {
			keep = !slices.Contains(keys, key)
		}
		above.WriteString(line + "\n")
		if strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		if keep {
			kept.WriteString(above.String())
		}
		above.Reset()
	}
	return kept.String()
}
