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

const placeholderStart = "[credential:"

var placeholders = regexp.MustCompile(`\[credential:[0-9a-f]+\]`)

func isPlaceholder(text string) bool {
	return strings.HasPrefix(text, placeholderStart) && placeholders.FindString(text) == text
}

// withoutHidden takes the placeholders out of a text, so that none is taken for a value.
func withoutHidden(text string) string {
	if !strings.Contains(text, placeholderStart) {
		return text
	}
	return placeholders.ReplaceAllLiteralString(text, "[]")
}

// hiddenSecrets has the secrets that were redacted from one event, by their placeholders.
type hiddenSecrets map[string]*traffic.Credential

func hiddenFrom(e *traffic.Event) (hidden hiddenSecrets) {
	if len(e.Found) > 0 {
		hidden = hiddenSecrets{}
	}
	for _, c := range e.Found {
		hidden[c.Placeholder()] = c
	}
	return hidden
}

// in returns those that stand in a text, each once.
func (h hiddenSecrets) in(text string) (found []*traffic.Credential) {
	if len(h) == 0 {
		return nil
	}
	listed := map[string]bool{}
	for _, placeholder := range placeholders.FindAllString(text, -1) {
		if c := h[placeholder]; c != nil && !listed[placeholder] {
			listed[placeholder], found = true, append(found, c)
		}
	}
	return found
}

// fields returns the name under which each placeholder first stands in a JSON text.
func (h hiddenSecrets) fields(json string) map[string]string {
	if len(h) == 0 {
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

// eachHidden yields the key of each value in some redacted secrets, with the text that stands for it.
func eachHidden(found []*traffic.Credential, yield func(key distinct.Key, placeholder string)) {
	for _, c := range found {
		for _, part := range c.Parts {
			if key, err := strconv.ParseUint(part, 16, 64); err == nil {
				yield(distinct.Key(key), c.Placeholder())
			}
		}
	}
}

// noteHidden takes in what was redacted from the next event.
func (a *State) noteHidden(e *traffic.Event) {
	a.hidden = hiddenFrom(e)
	eachHidden(e.Found, func(key distinct.Key, placeholder string) {
		if len(a.hidden[placeholder].Parts) == 1 {
			a.hiddenIDs.Put(HashText(placeholder), key)
		}
	})
}

// keyOf returns the key of a value, or of the id that a placeholder stands for.
func (a *State) keyOf(text string) distinct.Key {
	if key, ok := a.hiddenIDs.Get(HashText(text)); ok {
		return key
	}
	return distinct.KeyOf(text)
}

// eachID yields the random-looking values in a URI or another name, and the redacted ones.
func (a *State) eachID(name string, yield func(key distinct.Key, id string)) {
	distinct.Tokens(withoutHidden(name), func(id string) { yield(distinct.KeyOf(id), id) })
	if !strings.Contains(name, placeholderStart) {
		return
	}
	for _, placeholder := range placeholders.FindAllString(name, -1) {
		if key, ok := a.hiddenIDs.Get(HashText(placeholder)); ok {
			yield(key, placeholder)
		}
	}
}

// HashName hashes a name such as a task id. The hash stays the same if an id in the
// name is taken for a secret, and redacted, later in the run.
func (a *State) HashName(name string) uint64 {
	const mostIDs = 8
	ids := 0
	a.eachID(name, func(key distinct.Key, id string) {
		if ids++; ids <= mostIDs {
			name = strings.Replace(name, id, key.String(), 1)
		}
	})
	return HashText(name)
}
