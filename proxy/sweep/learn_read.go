package sweep

import (
	"cmp"
	"slices"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// mostSubjects bounds the kinds of thing that one read is tried with.
const mostSubjects = 3

// learnReads finds the uses of every read, as far as the things at hand allow.
func (s *sweeper) learnReads() {
	// Lists come first: they tell which existing things the sweep has the like of.
	for _, lists := range []bool{true, false} {
		for _, op := range s.operations {
			if op.reads && !op.barred && lists == (len(op.first) > 0) {
				s.progress("learning", op)
				s.learnRead(op)
			}
		}
		for _, k := range s.kinds {
			k.superseded = k.origin == existing && slices.ContainsFunc(k.op.uses, func(u *use) bool {
				return slices.ContainsFunc(s.kinds, func(shown *kind) bool { return shown.origin == made && u.shows[shown] })
			})
		}
	}
}

func (s *sweeper) learnRead(op *operation) {
	for _, u := range op.uses {
		s.checkRead(u)
	}
	covered := func(k *kind) bool {
		return slices.ContainsFunc(op.uses, func(u *use) bool {
			return u.proved && (u.subject() == k || k != nil && u.subject() != nil && u.subject().like(k))
		})
	}
	plans := s.plans(op, nil)
	for _, u := range plans {
		sure := slices.IndexFunc(op.uses, func(u *use) bool { return u.proved })
		if op.knows(u) || covered(u.subject()) || len(op.uses) >= mostSubjects || sure >= 0 && !worthAnother(u, op.uses[sure]) || op.tried[u.String()] && len(op.uses) > 0 {
			continue
		}
		op.tried[u.String()] = true
		if s.checkRead(u) && (u.proved || len(op.uses) == 0 && s.plausible(u)) {
			op.uses = append(op.uses, u)
		}
	}
	if slices.ContainsFunc(op.uses, func(u *use) bool { return u.proved }) {
		op.uses = slices.DeleteFunc(op.uses, func(u *use) bool { return !u.proved && len(u.bindings) > 0 && u.weakest() < toolmodel.Named })
	}
	for _, base := range slices.Concat(op.uses, plans)[:min(1, len(op.uses)+len(plans))] {
		for _, u := range s.extensions(base) {
			if !op.knows(u) && s.checkRead(u) && (u.proved || u.weakest() >= toolmodel.Named) {
				op.uses = append(op.uses, u)
			}
		}
	}
}

// worthAnother reports whether a read that is known to take one kind may take this one too.
func worthAnother(u, known *use) bool {
	k := u.subject()
	return k != nil && k.origin == made && (known.subject() == nil && u.weakest() >= toolmodel.Likely || known.subject() != nil && u.weakest() > known.weakest()-1)
}

func (op *operation) knows(u *use) bool {
	return slices.ContainsFunc(op.uses, func(known *use) bool { return known.String() == u.String() })
}

// ownerFor returns the first user who has the things that a use takes.
func (s *sweeper) ownerFor(u *use) (*user, cast) {
	for _, owner := range s.writers {
		if things := u.standingCast(owner); things != nil {
			return owner, things
		}
	}
	return nil, nil
}

// checkRead makes a read as an owner, and reports whether it was accepted. It is
// proved if the reply shows the thing that it names, or what belongs to that.
func (s *sweeper) checkRead(u *use) bool {
	owner, things := s.ownerFor(u)
	if owner == nil {
		return false
	}
	a := s.read(owner, u, things, nil)
	k := u.subject()
	if k == nil || !a.Accepted() {
		u.proved = u.proved || a.Accepted() && len(a.seen) > 0
		return a.Accepted()
	}
	t := things[role{kind: k}]
	if u.proved || t == nil {
		return true
	}
	// A small number may be another kind's id by chance, but hardly twice.
	byChance := slices.ContainsFunc(u.bindings, func(b binding) bool { return b.kind == k && smallNumber.MatchString(b.field.Text()) })
	// A copy has no marker of its own, and shows that of what it was made from.
	shows := func(a answer, t *thing) bool {
		return a.shows(t) || len(t.markers) == 0 && slices.ContainsFunc(t.lineage(), a.shows)
	}
	if siblings := k.things[owner]; shows(a, t) {
		u.proved = !byChance || len(siblings) < 2 || shows(s.read(owner, u, s.castAround(u, siblings[1]), nil), siblings[1])
	}
	for seen := range a.seen {
		u.proved = u.proved || seen != t && slices.Contains(seen.lineage(), t) && (!byChance || u.weakest() >= toolmodel.Likely)
	}
	if u.proved {
		k.adopt(u)
	}
	return true
}

// adopt takes a proved read as the kind's reader, if it is the plainest so far.
func (k *kind) adopt(u *use) {
	names := false
	for _, b := range u.bindings {
		if b.kind == k && b.mode == fromThing && b.field.own {
			b.field.proved, names = true, true
		}
	}
	cost := func(u *use) int {
		n := len(u.bindings) + len(u.op.Nouns)
		if u.op.Action != toolmodel.Read || u.op.Method != toolmodel.CallTool {
			n += 10
		}
		return n
	}
	if names && (k.reader == nil || cost(u) < cost(k.reader)) {
		k.reader = u
	}
}

// plausible reports whether a read that was accepted, and showed no marker, took its arguments.
func (s *sweeper) plausible(u *use) bool {
	if u.subject() == nil && !u.takesCommon() {
		return true
	}
	owner, things := s.ownerFor(u)
	switch rank := u.weakest(); {
	case rank < toolmodel.Described-0.9:
		return false
	case rank >= toolmodel.Named && u.subject() != nil && u.subject().origin == made:
		return true
	}
	return !s.likeMissing(owner, s.prepare(owner, u, things, nil), u.last)
}

// findReader looks for a read that shows a new kind of thing: by its reference, or
// else in a list, where its reference may be too.
func (s *sweeper) findReader(k *kind) {
	type candidate struct {
		op   *operation
		rank float64
	}
	best := func(rank func(*operation) float64) (ops []*operation) {
		var all []candidate
		for _, op := range s.operations {
			if op.reads && !op.barred {
				all = append(all, candidate{op, rank(op)})
			}
		}
		slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.rank, a.rank) })
		for _, c := range all[:min(len(all), mostOptions)] {
			if c.rank >= 0 {
				ops = append(ops, c.op)
			}
		}
		return ops
	}
	byReference := func() {
		for _, op := range best(func(op *operation) float64 {
			top := -1.0
			for _, sl := range op.Slots {
				for _, f := range k.fields {
					if f.own && sl.Required {
						if rank, ok := s.rank(op, sl, k, f); ok {
							top = max(top, rank+0.1*float64(toolmodel.Overlap(op.Nouns, k.nouns)))
						}
					}
				}
			}
			if top >= 0 && slices.ContainsFunc(s.kinds, func(other *kind) bool { return other.reader != nil && other.reader.op == op }) {
				top += 0.05 // a copy is best read as its original is
			}
			return top
		}) {
			for i, u := range s.plans(op, func(u *use) bool { return u.subject() == k }) {
				if i < 3 && k.reader == nil && s.checkRead(u) && u.proved {
					op.uses, k.real = append(op.uses, u), true
				}
			}
		}
	}
	if byReference(); k.reader != nil {
		return
	}
	owner := s.writers[0]
	things := k.things[owner]
	t, nouns := things[len(things)-1], slices.Clone(k.nouns)
	for _, parent := range t.parents.things() {
		nouns = append(nouns, parent.kind.nouns...)
	}
	for _, op := range best(func(op *operation) float64 {
		return float64(2*toolmodel.Overlap(op.Nouns, k.nouns) + toolmodel.Overlap(op.Nouns, nouns) + min(1, len(op.first)))
	}) {
		plans := s.plans(op, func(u *use) bool {
			return u.subject() == nil || slices.ContainsFunc(t.lineage()[1:], func(parent *thing) bool { return parent.kind == u.subject() })
		})
		if len(plans) == 0 {
			continue
		}
		u := plans[0]
		if a := s.read(owner, u, s.castAround(u, t), nil); a.seen[t] {
			if k.real = true; !slices.ContainsFunc(k.fields, func(f *field) bool { return f.own && !f.argument }) {
				s.addListedFields(k, u, a)
			}
			if slices.ContainsFunc(k.fields, func(f *field) bool { return f.own && f.via != nil }) {
				byReference()
				return
			}
		}
	}
}

// addListedFields gives a kind the ids that stand beside its markers in a list.
func (s *sweeper) addListedFields(k *kind, list *use, a answer) {
	things := k.things[s.writers[0]]
	first, second := s.entryOf(a, things[0]), s.entryOf(a, things[len(things)-1])
	for _, f := range first {
		i := slices.IndexFunc(second, func(g toolmodel.Field) bool { return g.Key == f.Key })
		if nouns := f.Nouns(); i >= 0 && second[i].Value != f.Value && f.Refers() && !s.isMarker(f.Text()) && (len(nouns) == 0 || f.Pattern != "" || toolmodel.Overlap(nouns, k.nouns) > 0) {
			f.Key = readKey(list, f)
			k.fields = append(k.fields, &field{Field: f, own: true, varies: true, via: list})
		}
	}
}

// addShownFields gives kinds the ids that only their reads show, such as a revision's.
func (s *sweeper) addShownFields() {
	for _, op := range s.operations {
		for _, u := range op.uses {
			k := u.subject()
			if !op.reads || k == nil || k.origin != made {
				continue
			}
			for _, f := range u.last.parts().Fields {
				if !f.Refers() || !s.mayRefer(f) || k.field(readKey(u, f)) != nil {
					continue
				}
				// The id in an entry of lines is a line's id, and that in list_revisions a revision's.
				if place := toolmodel.Words(f.Key); len(f.Nouns()) == 0 && len(place) > 1 {
					f.Words = []string{place[len(place)-2], "id"}
				} else if len(f.Nouns()) == 0 && op.Action == toolmodel.List && len(op.Nouns) > 0 {
					f.Words = []string{op.Nouns[len(op.Nouns)-1], "id"}
				}
				nouns := f.Nouns()
				if len(nouns) > 0 && !slices.ContainsFunc(s.kinds, func(other *kind) bool {
					return other.origin == made && len(other.nouns) > 0 && other.nouns[len(other.nouns)-1] == nouns[len(nouns)-1] && slices.ContainsFunc(other.fields, func(f *field) bool { return f.own })
				}) {
					f.Key = readKey(u, f)
					k.fields = append(k.fields, &field{Field: f, via: u})
				}
			}
		}
	}
}
