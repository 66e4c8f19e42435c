package track

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// maxExcerpt is the most of one message that a finding quotes, in bytes.
const maxExcerpt = 240

// Excerpt returns a short part of a text, centred on focus if that is in it.
func Excerpt(text, focus string) string {
	if len(text) <= maxExcerpt {
		return strings.Clone(text)
	}
	start := strings.Index(text, focus)
	if focus == "" || start < 0 {
		start = strings.Index(text, `"content`) // past the envelope and its _meta
	} else {
		start -= max(0, maxExcerpt-len(focus)) / 2
	}
	start = max(0, min(start, len(text)-maxExcerpt))
	part := strings.Clone(strings.ToValidUTF8(text[start:start+maxExcerpt], ""))
	if start > 0 {
		part = "…" + part
	}
	if start+maxExcerpt < len(text) {
		part += "…"
	}
	return part
}

// Quoting returns the evidence with an excerpt of a message, in which focus is
// marked. If the message holds it encoded, the excerpt is of the decoded text.
func (e Evidence) Quoting(message, focus string) Evidence {
	// A value is known by its last bytes, which may start inside a character.
	focus = strings.ToValidUTF8(focus, "")
	focus = strings.ToValidUTF8(focus[:min(len(focus), maxExcerpt)], "")
	// Where a secret was redacted from the value, the rest of it has to do.
	if strings.Contains(message, distinct.PlaceholderStart) && !strings.Contains(message, focus) {
		focus = slices.MaxFunc(strings.Split(focus, "[]"), func(a, b string) int { return len(a) - len(b) })
	}
	label := ""
	if !strings.Contains(message, focus) {
		if layer := layerWith(message, focus); layer != "" {
			label, message = "(decoded) ", layer
		}
	}
	if e.Excerpt, e.Focus = label+Excerpt(message, focus), ""; strings.Contains(e.Excerpt, focus) {
		e.Focus = strings.Clone(focus)
	}
	return e
}

// layerWith decodes a message's strings as the search for values does, and
// returns the first text that holds a value; "" if none does.
func layerWith(message, value string) (found string) {
	weigh := func(layer string, _ bool) {
		if found == "" && strings.Contains(layer, value) {
			found = layer
		}
	}
	distinct.Strings(message, func(_, text string) {
		if weigh(text, true); found == "" {
			distinct.Layers(text, weigh)
		}
	})
	return found
}

// Parts joins the parts of a message that is not quoted in one piece.
func Parts(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

// Header spells a header. It returns "" for one with no value.
func Header(name, value string) string {
	if value == "" {
		return ""
	}
	return http.CanonicalHeaderKey(name) + ": " + value
}

// SessionHeader spells a session, of which only the fingerprint is known.
func SessionHeader(fingerprint string) string {
	if fingerprint == "" {
		return ""
	}
	return "Mcp-Session-Id: [session:" + fingerprint + "]"
}

// Head spells what an event has before its body. Of its further headers it gives
// those that hold focus.
func Head(e *traffic.Event, focus string) string {
	parts := []string{strings.TrimSpace(e.Method + " " + Brief(e.Path))}
	if e.Status != 0 {
		parts[0] = "HTTP " + strconv.Itoa(e.Status)
	}
	if focus != "" && strings.Contains(e.Path, focus) {
		parts[0] = e.Method + " " + e.Path
	}
	if e.Caller != nil {
		parts = append(parts, e.Caller.Placeholder())
	}
	parts = append(parts, SessionHeader(e.Session))
	if e.Kind == traffic.KindRequest && e.EventID != "" {
		parts = append(parts, "Last-Event-ID: "+e.EventID)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		if header := Header(name, e.Headers[name]); focus != "" && strings.Contains(header, focus) {
			parts = append(parts, header)
		}
	}
	return Parts(parts...)
}

// quote returns what stands for a call in a finding: its arguments, or else all
// but the _meta, which would crowd out the rest.
func (c *Call) quote() string {
	switch {
	case c.Raw == "":
		return Head(c.Event, "")
	case len(c.Arguments) > len("{}") && c.State == "":
		return c.Arguments
	case c.Meta == "":
		return c.Raw
	}
	return strings.Replace(c.Raw, c.Meta, `"…"`, 1)
}

// Quote returns the call that stands at seq while that is open, and else what is
// kept of it: its method and name.
func (o *Origin) Quote(seq uint64) string {
	if o.User != nil {
		if i := slices.IndexFunc(o.User.Open, func(c *Call) bool { return c.Event.Seq == seq }); i >= 0 {
			return Excerpt(o.User.Open[i].quote(), "")
		}
	}
	return strings.TrimSpace(o.Method + " " + Brief(o.Name))
}

// quoteReply returns the reply to a call, or its status if it had none.
func (c *Call) quoteReply() string {
	if c.Reply != nil && c.Reply.Raw != "" {
		return c.Reply.Raw
	}
	return "HTTP " + strconv.Itoa(c.Exchange.Status)
}
