package config

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_]([\w./:-]*[\w/])?$`)
	reserved    = regexp.MustCompile(`(?i)^(true|false|null|yes|no|on|off|y|n)$`)
)

// Quote writes text as a YAML scalar on one line, in quotes only where it needs
// them. Whatever text holds, it stays one value.
func Quote(text string) string {
	if plainScalar.MatchString(text) && !reserved.MatchString(text) {
		return text
	}
	return strconv.Quote(strings.ToValidUTF8(text, "?"))
}

// QuoteList writes texts as a YAML list on one line.
func QuoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
