package config

import (
	"errors"
	"fmt"
	"strings"
)

// mistake is something wrong with a config file, and the way out.
type mistake struct {
	line    int
	message string
	wayOut  string
}

func mistakef(line int, format string, args ...any) *mistake {
	return &mistake{line: line, message: fmt.Sprintf(format, args...)}
}

func (m *mistake) hint(wayOut string) *mistake {
	m.wayOut = wayOut
	return m
}

// in returns the mistake as an error that starts with its place in file.
func (m *mistake) in(file string) error {
	if m.line > 0 {
		file = fmt.Sprintf("%s:%d", file, m.line)
	}
	return errors.New(file + ": " + m.message + "\nhint: " + m.wayOut)
}

// Line returns the line of the key at path, such as "upstreams.orders.listen"
// or "waivers[0]", or else of the nearest key around it; 0 if there is none.
func (c *Config) Line(path string) int {
	for path != "" {
		if line, ok := c.lines[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return 0
}

// Errorf is for a fault in the key at path that shows only in use. The text
// continues a sentence that starts with the key's file, line and name.
func (c *Config) Errorf(path, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s %w", c.Path, c.Line(path), path, fmt.Errorf(format, args...))
}

// at describes a mistake in the value of the key at path.
func (c *Config) at(path, format string, args ...any) *mistake {
	return mistakef(c.Line(path), "%s %s", path, fmt.Sprintf(format, args...))
}

// locate gives a line to another package's error, whose text starts with a key
// path that continues prefix.
func (c *Config) locate(prefix string, err error) *mistake {
	message, wayOut, ok := strings.Cut(prefix+err.Error(), "\nhint: ")
	if !ok {
		wayOut = "docs/config.md describes every key"
	}
	path, _, _ := strings.Cut(message, " ")
	return mistakef(c.Line(strings.TrimSuffix(path, ":")), "%s", message).hint(wayOut)
}
