package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// This file chooses what to try in each slot, and in which order.

// Ranks beside those of toolmodel.
const (
	generated  = 3   // a value from the schema: before a link that only a description suggests
	proved     = 7.2 // a read took the field under that name
	prose      = 7.5 // text, where the name asks for it
	stated     = 8   // a value of the user's in the config
	ownKey     = 9   // a fresh key, where the caller names the thing
	configured = 10  // an argument in the config
)

const (
	mostOptions = 8
	mostPlans   = 16
)

var (
	queryWords  = strings.Fields("query q search term keyword pattern text filter phrase question topic contain match")
	targetWords = strings.Fields("new dest destination dst to target")
)

// pointsBack reports whether a slot seems to name what a new thing is made from or in.
func pointsBack(sl *slot) bool {
	return toolmodel.Overlap(sl.Words, strings.Fields("source src from parent original old")) > 0
}

// free reports whether any text will do for a slot.
func free(sl *slot) bool {
	listed := slices.ContainsFunc(sl.Examples, func(e toolmodel.Example) bool { return e.Source == toolmodel.FromSchema }) && !sl.Prose()
	return sl.Type == "string" && len(sl.Choices) == 0 && (sl.Form() == "" || sl.Base64) && !sl.Refers() && !listed && !namesPerson(sl) && !sl.Named("cursor")
}

// options lists the ways to fill a slot, likeliest first.
func (s *sweeper) options(op *operation, sl *slot) (all []binding) {
	add := func(b binding, rank float64) {
		b.slot, b.rank = sl, rank
		all = append(all, b)
	}
	given, isGiven := op.given[sl.Path]
	switch names := placeholders(given); {
	case slices.Contains(names, "id") && op.record != nil && op.Action == toolmodel.Create:
		add(binding{mode: newKey, form: keyForm(strings.NewReplacer("%", "%%", "{{id}}", "%s").Replace(fmt.Sprint(given)))}, configured)
		return all
	case slices.Contains(names, "id") || slices.Contains(names, "uri"):
		return s.links(op, sl)
	case given == "{{marker}}" && !op.reads:
		add(binding{mode: newText}, configured)
		return all
	case len(names) == 1 && given == "{{"+names[0]+"}}" && s.profile.field(strings.TrimPrefix(names[0], "other.")) != nil:
		name, other := strings.CutPrefix(names[0], "other.")
		add(binding{mode: map[bool]mode{false: fromThing, true: otherUser}[other], role: role{kind: s.profile}, field: s.profile.field(name)}, configured)
		return all
	case isGiven:
		add(binding{value: given}, configured)
		return all
	}
	all = s.links(op, sl)
	for i, value := range s.choices(op, sl) {
		rank := generated + 0.5 - 0.01*float64(i)
		if sl.Prose() && !op.reads {
			rank = generated - 1
		}
		add(binding{value: value}, rank)
	}
	switch {
	case len(sl.Choices) > 0:
	case op.reads && sl.Keyed():
		for _, root := range []string{".", "/", ""} {
			add(binding{value: root}, generated-1)
		}
	case op.reads && free(sl):
		rank := float64(generated)
		if sl.Named(queryWords...) {
			rank = prose
		}
		add(binding{value: sharedWord}, rank)
	case op.keys[sl]:
		all = append(all, s.newKeys(sl, ownKey)...)
	case !op.reads && sl.Form() == "email":
		rank := float64(generated)
		if op.mayMake() && !op.Named(exposingWords...) {
			rank = prose
		}
		add(binding{mode: newKey, form: emailForm}, rank)
	case free(sl) && op.Action == toolmodel.Update && toolmodel.Overlap(sl.Words, strings.Fields("old find search match")) > 0:
		add(binding{value: sharedWord}, prose) // every thing holds that word
	case free(sl) && sl.Prose():
		add(binding{mode: newText}, prose)
	case free(sl):
		add(binding{mode: newText}, generated)
	case sl.Numeric() && s.namesThing(sl):
		// Any number here would be a guess at an id.
	case !sl.Refers() || op.reads && sl.Numeric() && sl.Named("number", "no", "num"):
		add(binding{value: sl.Sample(0)}, generated)
		if !op.reads {
			add(binding{value: sl.Sample(1)}, generated-0.5)
		}
	}
	// A move or a rename takes a name that nothing has yet.
	if i := slices.IndexFunc(all, func(b binding) bool { return b.mode == fromThing && b.field.form != "" && b.rank >= toolmodel.Likely }); i >= 0 && !op.reads && !op.keys[sl] {
		rank := float64(generated)
		if toolmodel.Overlap(sl.Words, targetWords) > 0 {
			rank = ownKey
		}
		b := binding{mode: newKey, form: all[i].field.form}
		if maker, _ := all[i].kind.maker.binding(all[i].kind.maker.slotOf(all[i].field)); maker.kind != nil && maker.kind.origin != made {
			b.role, b.field = maker.role, maker.field
		}
		add(b, rank)
	}
	slices.SortStableFunc(all, func(a, b binding) int { return cmp.Compare(b.rank, a.rank) })
	return all[:min(len(all), 2*mostOptions)]
}

// namesThing reports whether a slot is called what some operation makes or lists, as account may be.
func (s *sweeper) namesThing(sl *slot) bool {
	return sl.Default == nil && !isPageSize(sl) && slices.ContainsFunc(s.operations, func(op *operation) bool {
		if op.Action != toolmodel.Create && op.Action != toolmodel.List && len(op.first) == 0 {
			return false
		}
		nouns := objectOf(op)
		return len(nouns) > 0 && !sl.Named("page", "revision", "version", "rating", "score") && sl.Named(nouns[len(nouns)-1])
	})
}

func (u *use) slotOf(f *field) *slot {
	for _, b := range u.bindings {
		if argumentKey(b.slot) == f.Key {
			return b.slot
		}
	}
	return nil
}

// newKeys lists the forms that a fresh key may need, also within a folder that the user has.
func (s *sweeper) newKeys(sl *slot, rank float64) (all []binding) {
	for i, form := range keyForms {
		all = append(all, binding{slot: sl, mode: newKey, form: form, rank: rank - 1.5*float64(i)})
	}
	for _, k := range s.kinds {
		for _, f := range k.fields {
			if k.origin != made && sl.Named("path", "filepath") && strings.HasPrefix(f.Text(), "/") && !strings.Contains(f.Text(), " ") && len(all) < mostOptions {
				b := binding{slot: sl, mode: newKey, form: keyForms[0], role: role{kind: k}, field: f, rank: rank - 2}
				if k.op != nil && k.op.Named("allowed", "root", "home") {
					b.rank = rank + 0.5
				}
				all = append(all, b)
			}
		}
	}
	return all
}
