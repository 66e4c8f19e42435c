package check

import (
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// listingCheck reports other users' items in lists, searches and completions.
func listingCheck(in Env) Check {
	return Check{Class: "listing", Heard: func(m *track.Message) {
		rule := contentRule(m)
		if rule == "data/read" {
			return
		}
		in.Out.Checked(rule)
		if m.Succeeds() && (m.Own != nil && !outcome.Holds(m.Call.Raw, m.Own.Text) || m.ListsOwn) {
			in.Out.Watched(rule, m.To)
		}
		in.Out.crossAll(rule, m, ByContent)
	}}
}

// contentRule returns the rule for another user's content in a reply that is
// otherwise in order.
func contentRule(m *track.Message) string {
	switch c := m.Call; {
	case c == nil || c.Attempts("data") != "":
	case c.Attempts("listing") != "":
		return c.Note.Rule
	case c.Noted(traffic.NoteTry) && (c.Note.Rule == "data/read" || c.Note.Rule == "listing/items"):
		return c.Note.Rule
	case c.Method == "completion/complete":
		return "listing/completion"
	case c.Origin.SoundsLikeList && c.Outcome == outcome.Accepted && (c.Note == nil || c.Note.Class != "data"):
		return "listing/items"
	}
	return "data/read"
}
