package sweep

import (
	"cmp"
	"slices"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// links lists the fields of things that a slot may take, likeliest first.
func (s *sweeper) links(op *operation, sl *slot) (all []binding) {
	for _, k := range s.kinds {
		for _, f := range k.fields {
			if rank, ok := s.rank(op, sl, k, f); ok {
				all = append(all, binding{slot: sl, mode: fromThing, role: role{kind: k}, field: f, rank: rank})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b binding) int { return cmp.Compare(b.rank, a.rank) })
	var kept []binding
	for _, b := range all {
		if len(kept) >= mostOptions {
			break
		}
		if !sl.Fits(b.field.Value) && (len(sl.Choices) > 0 || b.kind.origin != made || sl.Numeric() || sl.Format != "") || (!op.reads || op.onlyMade) && !s.trusted(op, sl, b.kind, b.field, b.rank) {
			continue
		}
		if given, ok := op.given[sl.Path].(string); ok && given != "{{id}}" && given != "{{uri}}" && b.field.form == "" {
			b.value = given
		}
		if b.kind != s.profile || !b.field.person || op.reads || !namesPerson(sl) {
			kept = append(kept, b)
			continue
		}
		other := b
		if other.mode, other.rank = otherUser, b.rank-0.3; op.Named(exposingWords...) {
			other.rank += 0.6
		}
		kept = append(kept, b, other)
	}
	return kept
}

// rank says how likely it is that a slot takes a field, and whether it is worth a try.
func (s *sweeper) rank(op *operation, sl *slot, k *kind, f *field) (rank float64, ok bool) {
	wantsID := slices.Contains(placeholders(op.given[sl.Path]), "id")
	if k.origin == identity {
		rank = scopeRank(op, sl, f)
		// What a recording names is never written to.
		return rank, rank > toolmodel.Unnamed && !wantsID && len(sl.Choices) == 0 && (op.reads || !f.stated || scopes(sl) || f.source == toolmodel.FromConfig && op.Action == toolmodel.Create)
	}
	if op.reads && sl.Named(queryWords...) && !sl.Refers() || op.onlyMade && k.origin != made {
		return 0, false
	}
	sameName := len(f.Words) > 0 && slices.Equal(f.Words, sl.Words)
	// In diff_revisions(from, to) it is the operation that says what the slots take.
	implied := !f.own && !f.argument && f.Refers() && len(sl.Nouns()) == 0 && !sl.Prose() && toolmodel.Overlap(f.Nouns(), op.Nouns) > 0
	if !f.own && !sameName && !implied && (!sl.Refers() || !f.Refers()) || k.superseded && op.reads && k.origin == existing && !scopes(sl) || k.op == op && k.origin != made {
		return 0, false
	}
	rank = toolmodel.Link{Nouns: k.nouns, Field: f.Field, Own: f.own}.Rank(op.Operation, sl)
	switch {
	case wantsID && op.record != nil:
		return configured + rank/10, f.own && k.op.record == op.record
	case k.origin != made:
		if nouns := sl.Nouns(); f.own && len(nouns) > 0 && slices.Contains(k.nouns, nouns[len(nouns)-1]) {
			rank = max(rank, toolmodel.Likely+0.9) // a list may be called anything, as vets_directory is
		}
		// Writes take what was there already only to make something new from it.
		ok = op.reads && (f.own || rank >= toolmodel.Named) || rank >= toolmodel.Likely && (op.Action == toolmodel.Create || scopes(sl) || k.origin == common && len(sl.Nouns()) > 0)
		if !op.reads && s.opens(op, sl, f.Value) {
			rank -= 2
		}
		return rank - 0.9, ok && len(sl.Choices) == 0 && (sl.Refers() || rank >= toolmodel.Likely || op.reads && free(sl)) && !op.keys[sl]
	case f.argument && !f.own:
		// With a key, the other arguments may be part of the thing's address.
		keyed := slices.ContainsFunc(k.fields, func(f *field) bool { return f.form != "" && f.form != emailForm })
		if rank = toolmodel.Likely + 0.1*float64(toolmodel.Overlap(k.nouns, op.Nouns)); keyed {
			rank += 2
		}
		return rank, sameName && !op.mayMake() && (keyed || op.reads && len(sl.Choices) == 0) || sameName && keyed && scopes(sl)
	case len(sl.Choices) > 0:
		return 0, false
	case implied:
		return toolmodel.Likely, f.varies || op.reads
	case !f.own:
		return rank - 0.6, rank >= toolmodel.Named && (f.varies || f.via != nil || op.reads)
	}
	if f.proved {
		rank += 0.1
		for _, b := range k.reader.bindings {
			if b.field == f && slices.Equal(b.slot.Words, sl.Words) && (len(sl.Nouns()) > 0 || toolmodel.Overlap(k.reader.op.Nouns, op.Nouns) > 0 && rank < toolmodel.Likely) {
				rank = max(rank, map[bool]float64{true: proved + rank/100, false: toolmodel.Likely}[len(sl.Nouns()) > 0 && toolmodel.Overlap(sl.Nouns(), op.Nouns) == 0 || rank >= toolmodel.Named])
			}
		}
	}
	if f.proved && len(op.Words) == 1 && s.onlyTakes(sl, k) {
		rank = max(rank, toolmodel.Described+0.1)
	}
	if f.form != "" && len(f.Words) > 0 && sl.Named(f.Words[len(f.Words)-1]) {
		rank = max(rank, toolmodel.Likely) + 0.5
	}
	// Copies come second to what they are copies of.
	rank -= 0.01 * float64(k.depth())
	switch {
	case sl.Prose() && f.form != "" && sl.Named(f.Words...) && !op.mayMake() && toolmodel.Overlap(sl.Words, targetWords) == 0:
		return prose + rank/10, true
	case sl.Prose() && !sl.Refers():
		return rank, rank >= toolmodel.Named || f.form != "" && rank >= toolmodel.Likely
	}
	return rank, sl.Refers() || rank >= toolmodel.Likely && (sl.Form() == "" || sameName) || free(sl) || wantsID
}

// onlyTakes reports whether all the reads that have a slot of this name, and one at least, take such things there.
func (s *sweeper) onlyTakes(sl *slot, k *kind) (found bool) {
	for _, op := range s.operations {
		if op.reads && slices.ContainsFunc(op.Slots, func(other *slot) bool { return other.Path == sl.Path }) {
			if found = slices.ContainsFunc(op.uses, func(u *use) bool { return u.proved && u.subject() != nil && u.subject().like(k) }); !found {
				return false
			}
		}
	}
	return found
}
