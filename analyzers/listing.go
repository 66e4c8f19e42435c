package analyzers

// listingCheck reports other users' items in lists, searches and completions.
func listingCheck(in env) check {
	return check{class: "listing", heard: func(m *message) {
		rule := contentRule(m)
		if rule == "data/read" {
			return
		}
		in.out.checked(rule)
		if m.succeeds() && (m.own != nil && !holds(m.call.raw, m.own.text) || m.listsOwn) {
			in.out.exercised(rule, m.to)
		}
		in.out.crossAll(rule, m, byContent)
	}}
}

// contentRule returns the rule for another user's content in a reply that is
// otherwise in order.
func contentRule(m *message) string {
	switch c := m.call; {
	case c == nil || c.attempts("data") != "":
	case c.attempts("listing") != "":
		return c.note.Rule
	case c.method == "completion/complete":
		return "listing/completion"
	case c.origin.lists && c.outcome == accepted && (c.note == nil || c.note.Class != "data"):
		return "listing/items"
	}
	return "data/read"
}
