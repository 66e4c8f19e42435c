package track

import (
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// show records a value that the server gave to a user. First is what is known of any that is new in the message.
func (vs *Values) show(m *Message, first Value, s *sighting) {
	if s.isSpaced {
		first.flags |= FlagSentence
	}
	if vs.Sent.Has(s.key) || !vs.Shown.add(s.key, first) {
		vs.showAgain(m, s)
		return
	}
	if s.isSpaced {
		m.newTexts++
	} else if m.hasFewIDs() {
		if m.newIDs = append(m.newIDs, *s); s.field != "text" && SoundsLikeCursor(s.field) {
			first.flags |= FlagCursorName
			vs.Shown.update(s.key, first)
		}
	}
	if m.Private {
		vs.add(s.key, s.text, Value{first.From, first.Seq, FlagDeclared | FlagAuthored})
		vs.authoredBy.Put(s.key, m.Call.Key())
	}
}

// showAgain takes in a value that is not new. A second user's being shown it unasked is what makes it public.
func (vs *Values) showAgain(m *Message, s *sighting) {
	first, shown := vs.Shown.Get(s.key)
	if shown && (first.Is(FlagRecordID) || first.From.soundsLikeCreate) {
		vs.known.Records.shownAgain(m, s, vs.askedFor(m, s, first))
	}
	if shown && first.From.User != m.To && !first.Is(FlagCommon) && vs.unasked(m, s, first) && !vs.known.MayHave(m, first.From) && !vs.ownedByAnother(s.key, m) {
		first.flags |= FlagCommon
		vs.Shown.update(s.key, first)
	}
}

// askedFor reports whether a message may hold a value just because its recipient has sent it. Its first holder's earlier calls do not count.
func (vs *Values) askedFor(m *Message, s *sighting, first Value) bool {
	return vs.hasSent(m.To, s.key) && (first.From.User != m.To || m.Call != nil && vs.inCall(m.Call, s.key, s.text))
}

func (vs *Values) hasSent(u *User, key distinct.Key) bool {
	v, sent := vs.Sent.Get(key)
	return sent && v.From.User == u || vs.relation(key, u)&sentToo != 0
}

// unasked reports whether a value that another user was shown first comes to a
// message's recipient without his having named it.
func (vs *Values) unasked(m *Message, s *sighting, first Value) bool {
	if m.Call == nil || !vs.hasSent(m.To, s.key) {
		return m.Call != nil
	}
	return (m.Call.Origin.Site == first.From.Site || strings.HasSuffix(m.Call.Method, "/list")) && !vs.inCall(m.Call, s.key, s.text)
}

// ownedByAnother reports whether a message that holds the value is itself a
// crossing, and so no sign that the value is public.
func (vs *Values) ownedByAnother(key distinct.Key, m *Message) bool {
	v, ok := vs.Sent.Get(key)
	return len(m.Hits) > 0 || ok && v.Is(FlagPlanted|FlagTask)
}

// sighting is a distinctive value in a message.
type sighting struct {
	key         distinct.Key
	field, text string
	isSpaced    bool
	// isUnsent is set for an id that is known not to be in Values.Sent.
	isUnsent bool
}

// heard finds the values in a message, and notes the ones that are new.
func (vs *Values) heard(m *Message) {
	from := m.Exchange.Calls[0].Origin
	if m.Call != nil {
		from = m.Call.Origin
	}
	if from.User != m.To {
		from = &Origin{User: m.To, What: "a message", Op: &Operation{}, originKey: originKey{Source: m.Event.Source}}
	}
	defer vs.dropSightings()
	fields := vs.known.Hidden.fields(m.Raw)
	eachHidden(m.Found, func(key distinct.Key, placeholder string) {
		vs.sightings = append(vs.sightings, sighting{key: key, field: fields[placeholder], text: placeholder})
		vs.found(m, key, placeholder, placeholder, 0)
	})
	distinct.LongStrings(m.Raw, func(field, text string) {
		if !vs.sightUnsentID(m, field, text) {
			vs.readString(m, field, text)
		}
	})
	if m.InHeaders {
		vs.noteHeaders()
	}
	if m.URI != "" || m.InHeaders {
		return
	}
	m.items = m.countItems()
	first := Value{From: from, Seq: m.Event.Seq}
	if m.Call != nil && m.Call.Stores {
		first.flags = FlagRecordID
	}
	for i := 0; i < len(vs.sightings); i++ {
		// Past the first few, the ids of a list need only be remembered.
		if vs.show(m, first, &vs.sightings[i]); !m.hasFewIDs() && !m.Private {
			i += vs.Shown.addRun(vs.sightings[i+1:], first)
		}
	}
	if len(m.newIDs) == 1 && m.Succeeds() && m.Call.Method == "tools/call" && !from.Op.ReadOnly {
		if first, ok := vs.Shown.Get(m.newIDs[0].key); ok {
			first.flags |= FlagAlone
			vs.Shown.update(m.newIDs[0].key, first)
		}
	}
}

// noteHeaders remembers the values in a reply's headers that nobody has sent. They are kept
// apart from those in messages, so that an id in Location is still new in the body.
func (vs *Values) noteHeaders() {
	for _, s := range vs.sightings {
		if !vs.Sent.Has(s.key) {
			vs.inHeaders.Put(s.key, true)
		}
	}
}

// dropSightings lets go of a message's text, and of more room than most messages need.
func (vs *Values) dropSightings() {
	const most = 1 << 14
	if clear(vs.sightings); cap(vs.sightings) > most {
		vs.sightings = nil
	}
	vs.sightings = vs.sightings[:0]
}

func isURIField(field string) bool {
	return len(field) == len("uri") && strings.EqualFold(field, "uri")
}

// sightUnsentID notes a string that is only an id which nobody has sent, as most in a list are, and reports whether it was one.
func (vs *Values) sightUnsentID(m *Message, field, text string) bool {
	if !distinct.IsBareID(text) || isURIField(field) || field == progressField || text == m.ID || vs.finders[0].MayFind(text) || vs.finders[1].MayFind(text) {
		return false
	}
	key := distinct.KeyOf(text)
	if vs.anyHidden && vs.Sent.Has(key) {
		return false
	}
	vs.Shown.expect(key)
	vs.sightings = append(vs.sightings, sighting{key: key, field: field, text: text, isUnsent: true})
	return true
}

// readString takes in one of a message's strings.
func (vs *Values) readString(m *Message, field, text string) {
	if isURIField(field) || IsURI(text) {
		vs.known.Resources.mentioned(m, field, text)
		if vs.known.Policy.On(text).Shared {
			vs.known.Hidden.eachID(text, func(id distinct.Key, _ string) { vs.flag(id, FlagShared) })
		}
	}
	if repeatsCall := field == "id" && text == m.ID && m.Method == ""; !repeatsCall {
		distinct.Layers(vs.known.Hidden.without(text), func(layer string, readable bool) { vs.readLayer(m, field, layer, readable) })
	}
}

// readLayer takes in one layer of a string that stands under a field.
func (vs *Values) readLayer(m *Message, field, layer string, readable bool) {
	shown := vs.document(m, layer)
	vs.findIn(layer, func(key distinct.Key, found string) {
		if vs.found(m, key, found, layer, shown); !vs.Sent.Has(key) {
			if whole, snippet := vs.snippet(m, key, found, layer); snippet != "" {
				vs.found(m, whole, snippet, layer, shown)
			}
		}
	})
	if !readable {
		return
	}
	sight := func(text string) { vs.sight(m, field, text, strings.IndexByte(text, ' ') >= 0, layer, shown) }
	if distinct.Tokens(layer, sight); m.Private || len(layer) <= maxShownSentence || layer[0] == '{' || layer[0] == '[' {
		distinct.Sentences(layer, sight)
	}
}

// progressField holds the client's own label for a call, which is no data.
const progressField = "progressToken"

// sight notes a value in a layer.
func (vs *Values) sight(m *Message, field, text string, isSpaced bool, layer string, shown uint64) {
	if field == progressField {
		return
	}
	key := distinct.KeyOf(text)
	if vs.anyHidden { // a Finder cannot look for what was only seen redacted
		if v, _ := vs.Sent.Get(key); v.Is(FlagHidden) {
			vs.found(m, key, text, layer, shown)
		}
	}
	vs.sightings = append(vs.sightings, sighting{key: key, field: field, text: text, isSpaced: isSpaced})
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

// sentenceShown is document for a short text: when the sentence around a value in it was first shown, or 0.
func (vs *Values) sentenceShown(text, value string) (seq uint64) {
	if len(text) <= maxShownSentence {
		distinct.Sentences(text, func(sentence string) {
			if first, ok := vs.Shown.Get(distinct.KeyOf(sentence)); ok && len(sentence) <= distinct.MaxLength && strings.Contains(sentence, value) {
				seq = first.Seq
			}
		})
	}
	return seq
}

// noteTask makes the id of a new task its creator's.
func (vs *Values) noteTask(m *Message) {
	if m.IssuesTask() && m.To.Known() {
		vs.known.Hidden.eachID(m.TaskID, func(key distinct.Key, id string) { vs.own(key, id, m.Call.Origin, FlagTask|FlagAddress) })
	}
}
