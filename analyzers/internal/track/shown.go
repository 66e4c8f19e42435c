package track

import (
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// show records a value that the server gave to a user.
func (vs *Values) show(m *Message, from *Origin, field, text string) {
	key := distinct.KeyOf(text)
	if vs.Sent.Has(key) && !vs.Shown.Has(key) {
		return
	}
	first, known := vs.Shown.Get(key)
	if known && (first.From.User == m.To || first.Is(FlagCommon)) {
		return
	}
	if known {
		// A second user's being shown it unasked is what makes it public.
		v, sent := vs.Sent.Get(key)
		asked := sent && v.From.User == m.To || vs.relation(key, m.To)&sentToo != 0
		unasked := m.Call != nil && (!asked || (m.Call.Origin.Lists || m.Call.Origin.Site == first.From.Site) && !m.Call.sends(text))
		if unasked && !m.To.MayReceive(first.From.User) && !vs.ownedByAnother(key, m) {
			first.flags |= FlagCommon
			vs.Shown.update(key, first)
		}
		return
	}
	first = Value{From: from, Seq: m.Event.Seq}
	if len(field) > 0 && field != "text" {
		if NameHas(field, cursorWords) {
			first.flags |= FlagCursorName
		} else if NameHas(field, HandleWords) {
			first.flags |= FlagHandleName
		}
	}
	if strings.Contains(text, " ") {
		first.flags |= FlagSentence
	}
	if m.Call != nil && m.Call.Stores {
		first.flags |= FlagRecordID
	}
	vs.Shown.Put(key, first)
	if m.Private {
		vs.add(text, Value{from, m.Event.Seq, FlagDeclared | FlagAuthored})
	}
}

// ownedByAnother reports whether a message that holds the value is itself a
// crossing, and so no sign that the value is public.
func (vs *Values) ownedByAnother(key distinct.Key, m *Message) bool {
	v, ok := vs.Sent.Get(key)
	return len(m.Hits) > 0 || ok && v.Is(FlagPlanted|FlagTask)
}

// The words by which a field's name says that it holds state, or a place in a list.
const (
	HandleWords = "handle session state context token lease transaction txn"
	cursorWords = "cursor page continuation next"
)

// heard finds the values in a message, and notes the ones that are new.
func (vs *Values) heard(m *Message) {
	from := m.Exchange.Calls[0].Origin
	if m.Call != nil {
		from = m.Call.Origin
	}
	if from.User != m.To {
		from = &Origin{User: m.To, What: "a message", originKey: originKey{Source: m.Event.Source}}
	}
	type sighting struct{ field, text string }
	var sightings []sighting
	distinct.Strings(m.Raw, func(field, text string) {
		if IsURI(text) || strings.EqualFold(field, "uri") {
			vs.known.Resources.mentioned(m, field, text)
		}
		if field == "id" && text == m.ID {
			return
		}
		distinct.Layers(text, func(layer string, readable bool) {
			shown := vs.document(m, layer)
			vs.findIn(layer, func(key distinct.Key, found string) { vs.found(m, key, found, layer, shown) })
			if readable && field != "progressToken" && m.URI == "" {
				sight := func(v string) { sightings = append(sightings, sighting{field, v}) }
				if distinct.Tokens(layer, sight); m.Private || len(layer) <= maxShownSentence || layer[0] == '{' || layer[0] == '[' {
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
func (vs *Values) document(m *Message, text string) uint64 {
	if len(text) <= maxShownSentence || m.Call == nil || m.Call.Stores {
		return 0
	}
	key := HashText(text)
	shown, ok := vs.documents.Get(key)
	if !ok {
		vs.documents.Put(key, m.Event.Seq)
	}
	return shown
}

// noteTask makes the id of a new task its creator's.
func (vs *Values) noteTask(m *Message) {
	if m.IssuesTask() && m.To.Known() {
		distinct.Tokens(m.TaskID, func(id string) { vs.own(id, m.Call.Origin, FlagTask|FlagAddress) })
	}
}

// Rule returns the rule that a value falls under when it is sent back in a
// field, or "" if it is only something that the server showed.
func (v Value) Rule(field string) string {
	switch {
	case v.Is(FlagCursorName) || field != "" && NameHas(field, cursorWords):
		return "handle/cursor"
	case v.From.Method == "tools/call" && !v.Is(FlagSentence) && (v.From.Creates || v.Is(FlagHandleName) || NameHas(field, HandleWords)):
		return "handle/state"
	}
	return ""
}
