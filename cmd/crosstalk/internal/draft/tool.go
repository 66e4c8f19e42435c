package draft

import (
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

// The actions on a handle, which the model of a tool does not tell from others.
const (
	opens  toolmodel.Action = "open"
	closes toolmodel.Action = "close"
)

var handleVerbs = map[string]toolmodel.Action{
	"open": opens, "start": opens, "begin": opens, "launch": opens,
	"close": closes, "end": closes, "stop": closes, "release": closes,
}

// tool is a tool's model, with what a draft needs besides.
type tool struct {
	*toolmodel.Operation
	listed probe.Tool
	// noun is what it is about, in the singular.
	noun string
}

func readTool(from probe.Tool) *tool {
	t := &tool{Operation: toolmodel.ToolOf(from), listed: from}
	verb := slices.IndexFunc(t.Words, func(word string) bool { return handleVerbs[word] != "" })
	if verb >= 0 && (verb == 0 || t.Action == "" || !slices.Contains(t.Nouns, t.Words[verb])) {
		t.Action = handleVerbs[t.Words[verb]]
		t.Nouns = slices.DeleteFunc(t.Nouns, func(word string) bool { return word == t.Words[verb] })
	}
	t.noun = strings.Join(t.Nouns, "_")
	if key := t.key(); t.Action == toolmodel.Create && key != nil && key.Required && key.Refers() && !key.Keyed() && t.noun != "" && strings.Join(key.Nouns(), "_") == t.noun {
		t.Action = toolmodel.Update // add_to_cart with a cart_id makes no cart
	}
	switch writes := t.makes() || t.Action == toolmodel.Update || t.Action == toolmodel.Delete; {
	case writes && isTrue(t.ReadOnly), t.Action.Reads() && !isTrue(t.ReadOnly) && isTrue(t.Destructive):
		t.Action = "" // the server's own word rules out the guess from the name
	case t.Action == toolmodel.Read && t.key() == nil && strings.HasSuffix(t.Name, "s") && !slices.ContainsFunc(t.Slots, isRequired):
		t.Action = toolmodel.List
	}
	return t
}

func isTrue(hint *bool) bool { return hint != nil && *hint }

func isRequired(s *toolmodel.Slot) bool { return s.Required }

func (t *tool) makes() bool { return t.Action == toolmodel.Create || t.Action == toolmodel.Put }

// oddness orders the tools about one noun, the plainest first: one that writes
// should take a text, and one that takes a key should take just one.
func (t *tool) oddness() (n int) {
	if text := t.text(nil); !t.Action.Reads() && (text == nil || !text.Prose()) {
		n++
	}
	if key := t.key(); key != nil && key.Many {
		n++
	}
	return n
}

// best returns the first of the slots with the highest rank above 0.
func best(slots []*toolmodel.Slot, rank func(*toolmodel.Slot) int) (found *toolmodel.Slot) {
	highest := 0
	for _, s := range slots {
		if r := rank(s); r > highest {
			found, highest = s, r
		}
	}
	return found
}

// keyRank says how much a slot looks like the key of what the tool is about; 0 is not at all.
func (t *tool) keyRank(s *toolmodel.Slot) int {
	about := s.Nouns()
	own := len(about) == 0 || slices.Contains(t.Nouns, about[len(about)-1])
	switch {
	case own && s.Refers() && !s.Keyed():
		return 3
	case s.Refers() && (s.Keyed() || s.Named("handle")):
		return 2
	case own && len(s.Choices) == 0 && (s.Named("name") || s.Named(t.Nouns...)):
		return 1
	}
	return 0
}

// key returns the slot that says which thing is meant, if there is one.
func (t *tool) key() *toolmodel.Slot { return best(t.Slots, t.keyRank) }

// text returns the free-text slot that is likeliest to be stored, if any.
func (t *tool) text(except *toolmodel.Slot) *toolmodel.Slot {
	const likeAMarker = "xk7w2mq4zt6bn3vd5hj2ra7yfc"
	return best(t.Slots, func(s *toolmodel.Slot) int {
		if s == except || s.Type != "string" || len(s.Choices) > 0 || s.Base64 || s.Form() != "" || s.Refers() || s.Named("cursor") || !s.Fits(likeAMarker) {
			return 0
		}
		rank := 1
		if s.Required {
			rank += 3
		}
		// A title may be cut short, or be left out of a read.
		if s.Named("text", "content", "body", "value", "query", "q") {
			rank += 2
		} else if s.Prose() {
			rank++
		}
		return rank
	})
}

// idPath returns where the output schema puts the key of a new thing; "" if it does not say.
func (t *tool) idPath(key *toolmodel.Slot) string {
	output := toolmodel.ToolOf(probe.Tool{InputSchema: t.listed.OutputSchema})
	found := best(output.Slots, func(s *toolmodel.Slot) int {
		rank := t.keyRank(s)
		if key != nil && slices.Equal(s.Words, key.Words) {
			rank = 4
		}
		if s.Many || rank < 2 {
			return 0
		}
		return 4*rank - strings.Count(s.Path, ".")
	})
	if found == nil {
		return ""
	}
	return "structuredContent." + found.Path
}
