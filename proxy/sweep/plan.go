package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// plans lists the likeliest fillings that do no harm.
func (s *sweeper) plans(op *operation, keep func(*use) bool) (plans []*use) {
	for _, u := range s.fillings(op) {
		if len(plans) < mostPlans && (keep == nil || keep(u)) && (op.reads && !op.onlyMade || s.harmless(u)) {
			plans = append(plans, u)
		}
	}
	return plans
}

// fillings lists ways to fill the slots that an operation needs, likeliest first.
func (s *sweeper) fillings(op *operation) (plans []*use) {
	type partial struct {
		bindings []binding
		rank     float64
	}
	const beam = 6 * mostPlans
	partials := []partial{{}}
	for _, sl := range op.Slots {
		if _, given := op.given[sl.Path]; !sl.Required && !given && !op.keys[sl] {
			continue
		}
		var longer []partial
		options := s.options(op, sl)
		for _, p := range partials {
			for _, b := range options {
				longer = append(longer, partial{append(slices.Clip(p.bindings), b), p.rank + b.rank + kinship(p.bindings, b)})
			}
		}
		slices.SortStableFunc(longer, func(a, b partial) int { return cmp.Compare(b.rank, a.rank) })
		partials = longer[:min(len(longer), beam)]
	}
	for _, p := range partials {
		if u := newUse(op, p.bindings); u.coherent() {
			plans = append(plans, u)
		}
	}
	return plans
}

// kinship favours a binding that goes with those before it: another field of the
// same thing, or a choice that names its kind.
func kinship(earlier []binding, b binding) (bonus float64) {
	for _, e := range earlier {
		for _, two := range [][2]binding{{e, b}, {b, e}} {
			if two[0].personal() && two[1].mode == fixed && toolmodel.Overlap(two[0].kind.nouns, toolmodel.Words(fmt.Sprint(two[1].value))) > 0 {
				bonus += 0.5
			}
		}
		if e.personal() && e.kind == b.kind {
			bonus += 0.2
		}
	}
	return bonus
}

// coherent reports whether each thing that lends an argument is also one that the use is about.
func (u *use) coherent() bool {
	for _, b := range u.bindings {
		if b.mode == fromThing && b.personal() && b.field.argument && !b.field.own && !slices.ContainsFunc(u.bindings, func(other binding) bool {
			return other.kind == b.kind && other.field.own
		}) {
			return false
		}
	}
	return true
}

// optional lists the slots that a use leaves out.
func (u *use) optional() []*slot {
	return slices.DeleteFunc(slices.Clone(u.op.Slots), func(sl *slot) bool {
		_, bound := u.binding(sl)
		return bound
	})
}

// extensions lists uses like u with one more slot that names a thing, or that searches.
func (s *sweeper) extensions(u *use) (more []*use) {
	for _, sl := range u.optional() {
		if len(sl.Choices) > 0 || sl.Required || isPageSize(sl) || len(more) == mostOptions {
			continue
		}
		options := s.options(u.op, sl)
		i := slices.IndexFunc(options, func(b binding) bool {
			return b.mode == fromThing && b.personal() && b.field.own && b.rank >= toolmodel.Likely-0.9 && (sl.Refers() || b.rank >= toolmodel.Named-0.9 && !sl.Prose() || pointsBack(sl)) ||
				u.op.reads && b.rank == prose
		})
		if i >= 0 && (u.op.reads || options[i].aims() && s.harmless(u.with(options[i]))) {
			more = append(more, u.with(options[i]))
		}
	}
	return more
}

// dressed lists a write with its optional slots filled: all texts, those that are
// surely texts, and none. A choice that may share the thing is always made.
func (s *sweeper) dressed(u *use) (all []*use) {
	var texts, sure, closed []binding
	for _, sl := range u.optional() {
		if sl.Many && slices.ContainsFunc(u.op.Slots, func(other *slot) bool {
			_, bound := u.binding(other)
			return !bound && other != sl && other.Refers() && other.Many && strings.Split(other.Path, "[]")[0] == strings.Split(sl.Path, "[]")[0]
		}) {
			continue // an element of that array needs a reference too
		}
		if values := s.choices(u.op, sl); len(sl.Choices) > 1 && u.op.mayMake() && s.opens(u.op, sl, values[len(values)-1]) {
			closed = append(closed, binding{slot: sl, value: values[0]})
		} else if free(sl) && !scopes(sl) && !pointsBack(sl) && len(texts) < mostOptions {
			if texts = append(texts, binding{slot: sl, mode: newText}); sl.Prose() {
				sure = append(sure, binding{slot: sl, mode: newText})
			}
		}
	}
	for _, extra := range [][]binding{texts, sure, nil} {
		if v := u.with(slices.Concat(closed, extra)...); len(all) == 0 || v.String() != all[len(all)-1].String() {
			all = append(all, v)
		}
	}
	return all
}
