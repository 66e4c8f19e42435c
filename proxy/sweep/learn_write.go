package sweep

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// learnWrites makes things, and finds what the other writes do to them.
func (s *sweeper) learnWrites() {
	for known, round := -1, 0; known != len(s.kinds) && round < 3; round++ {
		s.learnMakers()
		if round == 0 {
			s.extendMakers()
		}
		s.learnReads()
		s.addShownFields()
		known = len(s.kinds)
		// What turns out to be a read can then show the effect of the others.
		s.eachOpenWrite(func(op *operation) {
			if op.Action == "" && !slices.ContainsFunc(op.Slots, (*slot).Prose) {
				s.learnChange(op)
			}
		})
		s.eachOpenWrite(s.learnChange)
	}
	s.reviseStanding()
	// Some lists, such as that of the trash, have something to show only now.
	s.learnReads()
	s.addShownFields()
	s.eachOpenWrite(s.learnSecondStep)
}

// eachOpenWrite visits the writes that have not been seen to have an effect.
func (s *sweeper) eachOpenWrite(learn func(*operation)) {
	for _, op := range s.operations {
		if !op.reads && !op.barred && !slices.ContainsFunc(op.uses, func(u *use) bool { return u.proved }) {
			s.progress("learning", op)
			learn(op)
		}
	}
}

// changePlans lists the ways in which a write might change a thing.
func (s *sweeper) changePlans(op *operation) (all []*use) {
	plans := s.plans(op, nil)
	if !slices.ContainsFunc(op.Slots, func(sl *slot) bool { return sl.Required && sl.Refers() }) {
		// Which thing is meant may be said in either of two optional slots.
		for _, bare := range s.fillings(op)[:min(1, len(s.fillings(op)))] {
			plans = append(s.extensions(bare), plans...)
		}
	}
	for _, plan := range plans {
		dressed := s.dressed(plan)
		if roles := plan.roles(); len(roles) > 1 && roles[1].kind.origin == made && roles[0].kind.depth() > roles[1].kind.depth() {
			apart := dressed[0].with()
			apart.apart = true
			if dressed = slices.Insert(dressed, 1, apart); op.Named("move", "transfer", "assign", "link", "copy") {
				dressed[0], dressed[1] = dressed[1], dressed[0]
			}
		}
		all = append(all, dressed...)
		for _, sl := range plan.optional() {
			values := s.choices(op, sl)
			if len(values) == 0 && !free(sl) && !sl.Refers() && !scopes(sl) && !s.namesThing(sl) {
				values = []any{sl.Sample(1)}
			}
			for _, value := range values[:min(2, len(values))] {
				if value != sl.Default && !sl.Many {
					all = append(all, plan.with(binding{slot: sl, value: value}))
				}
			}
		}
	}
	return all
}

func (s *sweeper) learnChange(op *operation) {
	tries := 0
	for _, u := range s.changePlans(op) {
		key := "change " + u.String()
		if op.tried[key] || tries == mostTries {
			continue
		}
		op.tried[key], tries = true, tries+1
		a := s.checkWrite(u)
		if s.keep(u, a) {
			return
		}
		if s.heed(op, a) {
			s.learnChange(op)
			return
		}
	}
}

// learnSecondStep tries a write after another, as a restore needs a delete.
func (s *sweeper) learnSecondStep(op *operation) {
	s.learnChange(op)
	plans := s.changePlans(op)
	if len(plans) == 0 || plans[0].subject() == nil || slices.ContainsFunc(op.uses, func(u *use) bool { return u.proved }) {
		return
	}
	var firsts []*use
	for _, other := range s.operations {
		for _, u := range other.uses {
			if !other.reads && other != op && u.before == nil && u.subject() == plans[0].subject() {
				firsts = append(firsts, u)
			}
		}
	}
	nearness := func(first *use) int {
		n := toolmodel.Overlap(first.op.Nouns, op.Nouns)
		if len(op.Words) > 0 && len(first.op.Words) > 0 && strings.HasSuffix(op.Words[0], first.op.Words[0]) || op.Mentions(first.op.Words[:min(1, len(first.op.Words))]...) {
			n += 2
		}
		return n
	}
	slices.SortStableFunc(firsts, func(a, b *use) int { return cmp.Compare(nearness(b), nearness(a)) })
	for _, first := range firsts[:min(len(firsts), mostTries)] {
		u := plans[0].with()
		if u.before = first; s.keep(u, s.checkWrite(u)) {
			return
		}
	}
}

// keep adds a use that had an effect, with its extensions, and reports whether it
// had. One that was only accepted is kept until a better one is found.
func (s *sweeper) keep(u *use, a answer) bool {
	op := u.op
	if op.reads {
		op.uses, u.proved = nil, false
		s.learnRead(op)
		return true
	}
	if !u.proved {
		if a.Accepted() && len(op.uses) == 0 && u.weakest() >= toolmodel.Described {
			op.uses = []*use{u}
		}
		return false
	}
	if op.uses = []*use{u}; u.makes == nil && s.bringsNew(u, a) {
		maker := u.with()
		maker.before, maker.changes = u.before, u.changes
		if learned, _ := s.learnKind(maker); learned {
			op.uses = []*use{maker}
			return true
		}
	}
	for _, v := range s.extensions(u) {
		if v.apart, v.before = true, u.before; s.checkWrite(v).Accepted() {
			op.uses = append(op.uses, v)
		}
	}
	return true
}

// checkWrite makes a write with fresh things. It is proved if a read of those
// changes, or if the reply shows them or a new reference.
func (s *sweeper) checkWrite(u *use) answer {
	owner := s.writers[0]
	things := s.freshCast(u, owner, cast{})
	s.retireUnlessHidden(u, things)
	views := s.viewsOf(things.things(), nil)
	first, second := s.look(owner, views, nil), s.look(owner, views, nil)
	a := s.write(owner, u, things, nil)
	if !a.Accepted() {
		return a
	}
	for i, after := range s.look(owner, views, nil) {
		if differs(first[i], second[i], after) {
			u.changes[views[i].use], u.proved = true, true
		}
		if t := things[role{kind: u.subject()}]; t != nil && views[i].use == t.kind.reader && first[i].seen[t] && len(after.seen) == 0 {
			u.deletes = len(u.roles()) <= len(t.kind.reader.roles()) && !u.has(newKey) && !u.has(newText) && !u.exposes()
		}
	}
	u.last = a
	shown := len(a.seen) > 0 && u.op.Action != toolmodel.Delete && u.op.Action != toolmodel.Update
	if shown && !u.proved && u.op.Action == "" && s.onlyShows(u, things) {
		u.op.reads, u.op.onlyMade = true, true
	}
	// A new token alone proves little: a refusal may carry one too.
	u.proved = u.proved || shown || u.weakest() >= toolmodel.Likely && s.bringsNew(u, a)
	return a
}

// onlyShows reports whether a call that showed a thing, and changed none of its
// reads, can serve as a read: it stores nothing, and puts the thing in no other list.
func (s *sweeper) onlyShows(u *use, things cast) bool {
	owner, t := s.writers[0], things[role{kind: u.subject()}]
	if t == nil || u.has(newText) || u.has(newKey) || u.exposes() || u.before != nil || isSet(u.op.ReadOnly, false) || isSet(u.op.Destructive, true) {
		return false
	}
	again := s.send(owner, s.prepare(owner, u, things, nil), nil)
	if !again.Like(u.last.Reply) || s.bringsNew(u, again) && slices.ContainsFunc(again.parts().Fields, func(f toolmodel.Field) bool { return s.mayRefer(f) && !u.last.Holds(f.Text()) }) {
		return false
	}
	return !slices.ContainsFunc(s.operations, func(op *operation) bool {
		return op.reads && slices.ContainsFunc(op.uses, func(list *use) bool {
			return list.subject() == nil && len(list.shows) == 0 && s.read(owner, list, list.standingCast(owner), nil).seen[t]
		})
	})
}

// retireUnlessHidden retires the things of an owner's write, which may publish
// them. What she deletes or archives stays private, and may show in a list of such.
func (s *sweeper) retireUnlessHidden(u *use, things cast) {
	if u.op.Action != toolmodel.Delete && !u.op.Named("archive") || u.before != nil && u.before.exposes() {
		s.retire(things.things()...)
	}
}

// bringsNew reports whether a write's reply holds a reference that was not known before.
func (s *sweeper) bringsNew(u *use, a answer) bool {
	return u.op.Action != toolmodel.Delete && slices.ContainsFunc(a.parts().Fields, func(f toolmodel.Field) bool {
		nouns, k := f.Nouns(), u.subject()
		if !f.Refers() || !s.mayRefer(f) || a.sent(f.Text()) || k == nil {
			return false
		}
		if u.op.Action != toolmodel.Update && (distinct.Random(f.Text()) || len(nouns) == 0 || f.Pattern != "" && idLike.MatchString(f.Text())) {
			return !slices.ContainsFunc(k.fields, func(g *field) bool { return g.Key == f.Key && !g.own })
		}
		return len(nouns) > 0 && slices.ContainsFunc(s.operations, func(other *operation) bool {
			return len(other.uses) == 0 && slices.ContainsFunc(other.Slots, func(sl *slot) bool { return sl.Refers() && slices.Equal(sl.Nouns(), nouns) })
		}) && !slices.ContainsFunc(s.kinds, func(known *kind) bool { return known.origin == made && slices.Equal(known.nouns, nouns) })
	})
}

// reviseStanding changes the text of one standing thing of each kind, so that it has a history.
func (s *sweeper) reviseStanding() {
	revised := map[*kind]bool{}
	for _, op := range s.operations {
		for _, u := range op.uses {
			k := u.subject()
			onlyText := !slices.ContainsFunc(u.bindings, func(b binding) bool { return b.mode != newText && (b.mode != fromThing || b.nth > 0) })
			if op.Named("update", "edit", "modify", "patch", "append", "save", "write") && u.proved && u.makes == nil && k != nil && !revised[k] && u.has(newText) && onlyText && !u.exposes() && u.before == nil && !u.apart {
				revised[k] = true
				for _, owner := range s.writers {
					s.write(owner, u, u.standingCast(owner), nil)
				}
			}
		}
	}
	for _, k := range s.kinds {
		if k.origin == made && !revised[k] && k.op.Action == toolmodel.Put && k.maker.has(newKey) && k.maker.has(newText) {
			for _, owner := range s.writers {
				for _, t := range k.things[owner][:min(1, len(k.things[owner]))] {
					s.send(owner, sameKey(s.prepare(owner, k.maker, t.parents, t), t), nil)
				}
			}
		}
	}
}

// sameKey gives a call the key of a thing in place of a fresh one.
func sameKey(c call, t *thing) call {
	for _, b := range c.bindings {
		for _, f := range t.kind.fields {
			if b.mode == newKey && f.form != "" && c.values != nil && (f.Key == argumentKey(b.slot) || t.kind.op != c.op && f.form == b.form) {
				c = c.set(b.slot, t.values[f.Key])
			}
		}
	}
	return c
}

// differs reports whether a read has changed, apart from what differs between two reads anyway.
func differs(first, second, after answer) bool {
	if first.Result().Raw == second.Result().Raw && first.Accepted() && after.Accepted() {
		return after.Result().Raw != first.Result().Raw
	}
	if first.Outcome() != after.Outcome() || !maps.Equal(first.seen, after.seen) {
		return true
	}
	words := func(a answer) []string {
		return strings.FieldsFunc(a.Result().Raw, func(r rune) bool { return strings.ContainsRune(` ,"\{}[]`, r) })
	}
	one, two, now := words(first), words(second), words(after)
	if len(one) != len(two) || len(one) != len(now) {
		return len(one) == len(two)
	}
	for i, word := range one {
		if word == two[i] && word != now[i] && !dateLike.MatchString(word) {
			return true
		}
	}
	return false
}
