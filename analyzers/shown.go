package analyzers

import (
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// show records a value that the server gave to a user.
func (vs *values) show(m *message, from *origin, field, text string) {
	key := distinct.KeyOf(text)
	if vs.sent.has(key) && !vs.shown.has(key) {
		return
	}
	first, known := vs.shown.get(key)
	if known && (first.from.user == m.to || first.is(common)) {
		return
	}
	if known {
		// A second user's being shown it unasked is what makes it public.
		v, sent := vs.sent.get(key)
		asked := sent && v.from.user == m.to || vs.relation(key, m.to)&sentToo != 0
		unasked := m.call != nil && (!asked || (m.call.origin.lists || m.call.origin.site == first.from.site) && !m.call.sends(text))
		if unasked && !m.to.mayReceive(first.from.user) && !vs.ownedByAnother(key, m) {
			first.flags |= common
			vs.shown.update(key, first)
		}
		return
	}
	first = value{from: from, seq: m.event.Seq}
	if len(field) > 0 && field != "text" {
		if nameHas(field, cursorWords) {
			first.flags |= cursorName
		} else if nameHas(field, handleWords) {
			first.flags |= handleName
		}
	}
	if strings.Contains(text, " ") {
		first.flags |= sentence
	}
	if m.call != nil && m.call.stores {
		first.flags |= recordID
	}
	vs.shown.put(key, first)
	if m.private {
		vs.add(text, value{from, m.event.Seq, declared | authored})
	}
}

// ownedByAnother reports whether a message that holds the value is itself a
// crossing, and so no sign that the value is public.
func (vs *values) ownedByAnother(key distinct.Key, m *message) bool {
	v, ok := vs.sent.get(key)
	return len(m.hits) > 0 || ok && v.is(planted|issued)
}

// The words by which a field's name says that it holds state, or a place in a list.
const (
	handleWords = "handle session state context token lease transaction txn"
	cursorWords = "cursor page continuation next"
)

// heard finds the values in a message, and notes the ones that are new.
func (vs *values) heard(m *message) {
	from := m.exchange.calls[0].origin
	if m.call != nil {
		from = m.call.origin
	}
	if from.user != m.to {
		from = &origin{user: m.to, what: "a message", originKey: originKey{source: m.event.Source}}
	}
	type sighting struct{ field, text string }
	var sightings []sighting
	distinct.Strings(m.raw, func(field, text string) {
		if isURI(text) || strings.EqualFold(field, "uri") {
			vs.known.resources.mentioned(m, field, text)
		}
		if field == "id" && text == m.id {
			return
		}
		distinct.Layers(text, func(layer string, readable bool) {
			shown := vs.document(m, layer)
			vs.findIn(layer, func(key distinct.Key, found string) { vs.found(m, key, found, layer, shown) })
			if readable && field != "progressToken" && m.uri == "" {
				sight := func(v string) { sightings = append(sightings, sighting{field, v}) }
				if distinct.Tokens(layer, sight); m.private || len(layer) <= maxShownSentence || layer[0] == '{' || layer[0] == '[' {
					distinct.Sentences(layer, sight)
				}
			}
		})
	})
	for _, s := range sightings {
		vs.show(m, from, s.field, s.text)
	}
}

// document returns when a long text was first shown, or 0 if this is the first time.
func (vs *values) document(m *message, text string) uint64 {
	if len(text) <= maxShownSentence || m.call == nil || m.call.stores {
		return 0
	}
	key := hashText(text)
	shown, ok := vs.documents.get(key)
	if !ok {
		vs.documents.put(key, m.event.Seq)
	}
	return shown
}

// noteTask makes the id of a new task its creator's.
func (vs *values) noteTask(m *message) {
	if m.issuesTask() && m.to.known() {
		distinct.Tokens(m.taskID, func(id string) { vs.own(id, m.call.origin, issued|address) })
	}
}

// rule returns the rule that a value falls under when it is sent back in a
// field, or "" if it is only something that the server showed.
func (v value) rule(field string) string {
	switch {
	case v.is(cursorName) || field != "" && nameHas(field, cursorWords):
		return "handle/cursor"
	case v.from.method == "tools/call" && !v.is(sentence) && (v.from.creates || v.is(handleName) || nameHas(field, handleWords)):
		return "handle/state"
	}
	return ""
}
