package track

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// This file lets a redacted value count as it would in the clear. Its key comes with its
// event, and its placeholder serves as its text.

var placeholders = regexp.MustCompile(regexp.QuoteMeta(distinct.PlaceholderStart) + `[0-9a-f]+\]`)

// Hidden knows the placeholders of a run. Text that only looks like one is ordinary text.
type Hidden struct {
	// now has the secrets of the event being read, by their placeholders.
	now map[string]*traffic.Credential
	// ids has each placeholder by its hash, with the key of the one value that it stands for, or 0.
	ids *Table[uint64, distinct.Key]
}

func newHidden(a *State) Hidden {
	return Hidden{ids: Remember[uint64, distinct.Key](a, KeepValues, "distinctive values")}
}

func (h *Hidden) event(e *traffic.Event) {
	if h.now = nil; len(e.Found) > 0 {
		h.now = map[string]*traffic.Credential{}
	}
	for _, c := range e.Found {
		var id distinct.Key
		if len(c.Parts) == 1 {
			id, _ = parseKey(c.Parts[0])
		}
		h.now[c.Placeholder()] = c
		h.ids.Put(HashText(c.Placeholder()), id)
	}
}

func parseKey(part string) (distinct.Key, bool) {
	key, err := strconv.ParseUint(part, 16, 64)
	return distinct.Key(key), err == nil
}

// eachHidden yields the key of each value in some redacted secrets, with the text that stands for it.
func eachHidden(found []*traffic.Credential, yield func(key distinct.Key, placeholder string)) {
	for _, c := range found {
		for _, part := range c.Parts {
			if key, ok := parseKey(part); ok {
				yield(key, c.Placeholder())
			}
		}
	}
}

func (h *Hidden) isPlaceholder(text string) bool {
	return strings.HasPrefix(text, distinct.PlaceholderStart) && h.ids.Has(HashText(text))
}

// without takes the placeholders out of a text, so that none is taken for a value.
func (h *Hidden) without(text string) string {
	if !strings.Contains(text, distinct.PlaceholderStart) {
		return text
	}
	return placeholders.ReplaceAllStringFunc(text, func(found string) string {
		if h.isPlaceholder(found) {
			return "[]"
		}
		return found
	})
}

// in returns the current event's secrets that stand in a text, each once.
func (h *Hidden) in(text string) (found []*traffic.Credential) {
	if len(h.now) == 0 {
		return nil
	}
	listed := map[string]bool{}
	for _, placeholder := range placeholders.FindAllString(text, -1) {
		if c := h.now[placeholder]; c != nil && !listed[placeholder] {
			listed[placeholder], found = true, append(found, c)
		}
	}
	return found
}

// fields returns the name under which each placeholder first stands in a JSON text of the current event.
func (h *Hidden) fields(json string) map[string]string {
	if len(h.now) == 0 || !strings.Contains(json, distinct.PlaceholderStart) {
		return nil
	}
	fields := map[string]string{}
	distinct.LongStrings(json, func(field, text string) {
		for _, placeholder := range placeholders.FindAllString(text, -1) {
			if _, seen := fields[placeholder]; !seen {
				fields[placeholder] = field
			}
		}
	})
	return fields
}

// keyOf returns the key of a value, or of the id that a placeholder stands for.
func (h *Hidden) keyOf(text string) distinct.Key {
	if id, _ := h.ids.Get(HashText(text)); id != 0 {
		return id
	}
	return distinct.KeyOf(text)
}

// eachID yields the random-looking values in a URI or another name, and the redacted ones.
func (h *Hidden) eachID(name string, yield func(key distinct.Key, id string)) {
	distinct.Tokens(h.without(name), func(id string) { yield(distinct.KeyOf(id), id) })
	if !strings.Contains(name, distinct.PlaceholderStart) {
		return
	}
	for _, placeholder := range placeholders.FindAllString(name, -1) {
		if id, _ := h.ids.Get(HashText(placeholder)); id != 0 {
			yield(id, placeholder)
		}
	}
}

// HashName hashes a name such as a task id. The hash stays the same if an id in the
// name is taken for a secret, and redacted, later in the run.
func (h *Hidden) HashName(name string) uint64 {
	const mostIDs = 8
	ids := 0
	h.eachID(name, func(key distinct.Key, id string) {
		if ids++; ids <= mostIDs {
			name = strings.Replace(name, id, key.String(), 1)
		}
	})
	return HashText(name)
}

var words = regexp.MustCompile(`(?:` + placeholders.String() + `|[^ ,"\\{}\[\]])+`)

// Words splits JSON texts into words that can be compared. If the last text has more placeholders
// than the first, an id may have been redacted in between. Then a word with ids counts as those alone.
func (h *Hidden) Words(texts ...string) (split [][]string) {
	byID := strings.Count(texts[len(texts)-1], distinct.PlaceholderStart) > strings.Count(texts[0], distinct.PlaceholderStart)
	for _, text := range texts {
		list := words.FindAllString(text, -1)
		for i := 0; byID && i < len(list); i++ {
			keys := ""
			if h.eachID(list[i], func(key distinct.Key, _ string) { keys += key.String() }); keys != "" {
				list[i] = keys
			}
		}
		split = append(split, list)
	}
	return split
}
