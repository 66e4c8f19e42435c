package sweep

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// This file keeps the things that are tried from being shared by the sweep's own calls.

var (
	publicWords = strings.Fields("public shared share everyone anyone all team org organization company workspace internal global published unlisted link open world")
	// A choice with one of these names decides who may see a thing.
	audienceWords = strings.Fields("visibility privacy access audience sharing scope space public private shared published visible")
	exposingWords = strings.Fields("share shared public publish grant invite member collaborator guest permission access visibility anyone everyone gallery transfer")
)

// exposes reports whether a write may let others see the things that it is given.
func (u *use) exposes() bool {
	return u.has(otherUser) || u.subject() != nil && (u.op.Named(exposingWords...) || !u.has(newText) && u.op.Mentions(exposingWords...))
}

// looksPublic reports whether a value of a slot seems to make a thing visible to others.
func looksPublic(sl *slot, value any) bool {
	if flag, ok := value.(bool); ok {
		closed := toolmodel.Overlap(sl.Words, strings.Fields("private hidden secret confidential")) > 0
		return closed && !flag || !closed && flag && toolmodel.Overlap(sl.Words, audienceWords) > 0
	}
	words := toolmodel.Words(fmt.Sprint(value))
	return slices.Contains(words, "public") || slices.Contains(words, "published") || slices.Contains(words, "shared") ||
		toolmodel.Overlap(sl.Words, audienceWords) > 0 && toolmodel.Overlap(words, publicWords) > 0
}

// opens reports whether the config, or else its name, says that a value shares a thing.
func (s *sweeper) opens(op *operation, sl *slot, value any) bool {
	arguments, _ := op.Build(toolmodel.Values{sl.Path: value}) // an invalid call can match too
	text, _ := json.Marshal(arguments)
	private, shared := s.o.Sharing.On(op.String(), string(text))
	return !private && (shared || looksPublic(sl, value))
}

// choices lists a slot's few values, with those that keep a thing private first.
func (s *sweeper) choices(op *operation, sl *slot) []any {
	values := slices.Clone(sl.Choices)
	for _, e := range slices.Backward(sl.Examples) {
		values = slices.Insert(slices.DeleteFunc(values, func(v any) bool { return fmt.Sprint(v) == fmt.Sprint(e.Value) }), 0, e.Value)
	}
	values = values[:min(len(values), 2*mostOptions)]
	if op.reads {
		return values
	}
	closed := slices.DeleteFunc(slices.Clone(values), func(v any) bool { return s.opens(op, sl, v) })
	return append(closed, slices.DeleteFunc(values, func(v any) bool { return !s.opens(op, sl, v) })...)
}

// opened returns the maker with the default choice, or an open one, of who may see the thing.
func (s *sweeper) opened(maker *use) *use {
	for _, b := range maker.bindings {
		if i := slices.IndexFunc(b.slot.Choices, func(value any) bool { return s.opens(maker.op, b.slot, value) }); i >= 0 && b.mode == fixed {
			if b.value = b.slot.Choices[i]; b.slot.Default != nil && s.opens(maker.op, b.slot, b.slot.Default) {
				b.value = b.slot.Default
			}
			maker = maker.with(b)
		}
	}
	return maker
}
