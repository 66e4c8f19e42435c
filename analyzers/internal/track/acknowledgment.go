package track

import (
	"slices"
	"strings"
	"unicode"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/scan"
	"github.com/crosstalk/crosstalk/internal/wire"
)

// A reply gives the ids of records only if it is short and holds few, for each item that its call sent.
const (
	maxAcknowledgment = 4 << 10
	maxRecordIDs      = 4
	maxItems          = 64
	maxShortIDs       = 12
	maxID             = 64
)

// Of the plain texts that a record was made with, those from minLabel bytes are kept, up to maxLabels in all.
const (
	minLabel  = 6
	maxLabels = 1 << 10
)

// countItems returns how many things a message's call may have stored: one for each element of its longest array.
func (m *Message) countItems() int {
	items := 1
	var count func(json string, depth int) int
	count = func(json string, depth int) int {
		if !isContainer(json) || depth == maxLeafDepth {
			return wire.Length(json)
		}
		members := 0
		length := wire.Members(json, func(_, rest string) int { members++; return count(rest, depth+1) })
		if json[0] == '[' {
			items = max(items, members)
		}
		return length
	}
	if m.Call != nil && !m.Call.Origin.Op.ReadOnly && strings.IndexByte(m.Call.Arguments, '[') >= 0 {
		count(m.Call.Arguments, 0)
	}
	return min(items, maxItems)
}

// acknowledges reports whether a successful reply may give the ids of what its call stored.
func (m *Message) acknowledges() bool {
	return m.Call.Method == "tools/call" && m.To.Known() && !m.Call.Origin.Op.ReadOnly &&
		len(m.Result) <= m.items*maxAcknowledgment && m.hasFewIDs()
}

func (m *Message) hasFewIDs() bool { return len(m.newIDs) <= m.items*maxRecordIDs }

// acknowledged takes the new ids in a reply for those of what its call sent.
func (rs *Records) acknowledged(m *Message) {
	c := m.Call
	if c.Stores {
		c.Origin.Op.acknowledgments++
	}
	ids := slices.Clone(m.newIDs)
	for _, id := range shortIDs(rs.known.Hidden.without(m.Result), c.Arguments) {
		ids = append(ids, sighting{key: distinct.KeyOf(id), text: id})
	}
	if len(ids) == 0 {
		return
	}
	record := Record{From: c.Origin, Seq: m.Event.Seq, inBulk: len(m.newIDs) > maxRecordIDs}
	for _, key := range c.Fresh {
		if v, _ := rs.known.Values.Sent.Get(key); record.content == 0 && !v.Is(FlagPublic) {
			record.content = key
		}
	}
	sentText := false
	distinct.Strings(c.Arguments, func(field, text string) {
		sentText = sentText || field != ""
		if record.content == 0 && len(text) > len(record.text) && len(text) <= maxID && strings.Contains(text, " ") {
			record.text = strings.Clone(text)
		}
		if field != "" && len(record.labels)+len(text) < min(maxID*len(ids), maxLabels) && isLabel(text) {
			record.labels += text + "\n"
		}
	})
	for _, id := range ids {
		if known, ok := rs.byID.Get(id.key); ok && (!known.Lost || !c.Stores) {
			known.common = known.common || known.From.User != m.To
		} else if sentText && len(c.Refs) < maxShortIDs {
			r := new(record)
			r.ID, r.key = strings.Clone(id.text), id.key
			rs.byID.Put(id.key, r)
			if len(m.newIDs) == 1 && m.newTexts == 0 && c.Stores {
				rs.follow(r)
			}
		}
	}
}

// isLabel reports whether a text is plain, and yet more than the one word that any refusal might use.
func isLabel(text string) bool {
	return len(text) >= minLabel && strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' }) &&
		!strings.Contains(text, "\n") && !distinct.Random(text)
}

// shortIDs returns the words with a digit in a result that its call did not
// send, or none if there are too many for an acknowledgment.
func shortIDs(result, arguments string) (ids []string) {
	eachLeaf("", result, 0, func(_, text string) {
		for word, rest := cutWordWithDigit(text); word != "" && len(ids) <= maxShortIDs; word, rest = cutWordWithDigit(rest) {
			if len(word) <= maxID && !distinct.Random(word) && !HasWord(arguments, word) {
				ids = append(ids, word)
			}
		}
	})
	if len(ids) > maxShortIDs {
		return nil
	}
	return ids
}

// cutWordWithDigit returns the first word that has a digit, or "", and the text after it.
func cutWordWithDigit(text string) (word, rest string) {
	at := scan.Index(text, scan.Set{Low: '0', High: '9'})
	if at < 0 {
		return "", ""
	}
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' }
	rest = strings.TrimLeftFunc(text[at:], inWord)
	return text[len(strings.TrimRightFunc(text[:at], inWord)) : len(text)-len(rest)], rest
}
