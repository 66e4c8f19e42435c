package report

import (
	"bytes"
	"encoding/json"
	"strings"
)

// quote is an excerpt, split around the value that crossed. Without such a value
// it is all in After.
type quote struct{ Before, Focus, After string }

func newQuote(excerpt, focus string) quote {
	before, after, found := strings.Cut(excerpt, focus)
	if !found {
		return quote{After: excerpt}
	}
	return quote{before, focus, after}
}

// within cuts a quote to about limit characters, and keeps its focus in view.
func (q quote) within(limit int) quote {
	before, focus, after := []rune(q.Before), []rune(q.Focus), []rune(q.After)
	room := max(0, limit-len(focus))
	lead := min(len(before), max(room/2, room-len(after)))
	if lead < len(before) {
		q.Before = "…" + string(before[len(before)-lead:])
	}
	return quote{q.Before, clip(q.Focus, limit), clip(q.After, room-lead)}
}

// indented lays an excerpt out on several lines if it is whole JSON. Deep nesting
// would multiply its size, so then it stays as it is.
func indented(excerpt string) string {
	var out bytes.Buffer
	if json.Indent(&out, []byte(excerpt), "", "  ") != nil || out.Len() > 4*len(excerpt) {
		return excerpt
	}
	return out.String()
}
