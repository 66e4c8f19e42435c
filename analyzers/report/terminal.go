package report

import (
	"io"
	"strings"
	"unicode/utf8"

	"github.com/crosstalk/crosstalk/analyzers"
)

// ANSI styles.
const (
	bold   = "1"
	dim    = "2"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
)

// narrowest is the least room that text is given, however narrow the terminal.
const narrowest = 30

func verdictStyle(v analyzers.Verdict) string {
	switch v {
	case analyzers.Leak:
		return red
	case analyzers.OK:
		return green
	case analyzers.Inconclusive:
		return yellow
	}
	return dim
}

// span is text in one style.
type span struct{ style, text string }

func plain(text string) span { return span{text: text} }

// terminal lays out lines of defused text. It collects them, so that a finding
// reaches a shared output in one write.
type terminal struct {
	Options
	out strings.Builder
}

// line prints its spans as they are.
func (t *terminal) line(spans ...span) {
	var b strings.Builder
	for _, s := range spans {
		if t.Color && s.style != "" && strings.TrimSpace(s.text) != "" {
			b.WriteString("\x1b[" + s.style + "m" + s.text + "\x1b[0m")
		} else {
			b.WriteString(s.text)
		}
	}
	t.out.WriteString(disarm(strings.TrimRight(b.String(), " ")) + "\n")
}

// disarm breaks the sequences that CI runners obey when they meet them in a log:
// "::" at the start of a line, and "##[" or "##vso[" anywhere.
func disarm(line string) string {
	if strings.HasPrefix(strings.TrimSpace(line), "::") {
		line = strings.Replace(line, "::", `:\x3a`, 1)
	}
	line = strings.ReplaceAll(line, "##[", `##\x5b`)
	return strings.ReplaceAll(line, "##vso[", `##vso\x5b`)
}

// hang prints the lead and then the text, which wraps under its own start.
func (t *terminal) hang(text span, lead ...span) {
	indent := 0
	for _, s := range lead {
		indent += utf8.RuneCountInString(s.text)
	}
	for _, part := range t.wrap(text.text, indent) {
		t.line(append(lead, span{text.style, part})...)
		lead = []span{plain(strings.Repeat(" ", indent))}
	}
}

// wrap breaks text at spaces only, so that a URI can still be copied.
func (t *terminal) wrap(text string, indent int) []string {
	if t.Width <= 0 {
		return []string{text}
	}
	room := max(t.Width-indent, narrowest)
	var lines []string
	line := ""
	for word := range strings.FieldsSeq(text) {
		if line != "" && utf8.RuneCountInString(line+word) >= room {
			lines, line = append(lines, line), ""
		}
		line = joined(" ", line, word)
	}
	return append(lines, line)
}

func (t *terminal) flush(w io.Writer) error {
	_, err := io.WriteString(w, t.out.String())
	return err
}

// pad fills text with spaces up to a width.
func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-utf8.RuneCountInString(text)))
}
