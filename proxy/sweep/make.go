package sweep

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	// mostTries bounds the calls that one write is learned with, in each round.
	mostTries    = 10
	mostVariants = 6
)

func argumentKey(sl *slot) string { return "argument " + sl.Path }

// objectOf returns what an operation makes or lists: the comment in add_comment_to_issue.
func objectOf(op *operation) []string {
	cut := slices.IndexFunc(op.Words, func(word string) bool {
		return slices.Contains([]string{"to", "in", "on", "from", "for", "of", "by"}, word)
	})
	if cut < 0 {
		return op.Nouns
	}
	nouns := slices.DeleteFunc(slices.Clone(op.Nouns), func(noun string) bool { return !slices.Contains(op.Words[:cut], noun) })
	if len(nouns) == 0 {
		return []string{"item"}
	}
	return nouns
}

// write has an owner make a write with her own things.
func (s *sweeper) write(owner *user, u *use, things cast, note *traffic.Note) answer {
	t := things[role{kind: u.subject()}]
	if u.makes != nil || t == nil || t.kind.origin != made {
		t = s.newThing(u.product(), owner, things)
	}
	return s.perform(t, s.prepare(owner, u, things, t), things, note)
}

// product is the kind that a write's markers belong to.
func (u *use) product() *kind {
	if u.makes != nil {
		return u.makes
	}
	return &kind{op: u.op}
}

// perform sends a write whose markers are in t, and keeps track of what it makes and removes.
func (s *sweeper) perform(t *thing, c call, things cast, note *traffic.Note) answer {
	if c.values != nil && t.number == 0 && !t.quiet {
		s.declare(t, "")
	}
	if note != nil && note.Thing == 0 {
		note.Thing = t.number
	}
	a := s.send(t.owner, c, note)
	if a.Unsent {
		return a
	}
	if c.makes != nil {
		if s.identify(t, c, a); a.Accepted() || a.Err != nil && c.has(newKey) {
			t.private, t.shared = s.o.Sharing.On(c.op.String(), a.arguments)
			t.shared = !t.private && (t.shared || slices.ContainsFunc(things.things(), func(parent *thing) bool { return parent.shared }))
			s.made = append(s.made, t)
		}
		return a
	}
	for _, b := range c.bindings {
		switch subject := things[role{kind: c.subject()}]; {
		case !a.Accepted():
		case b.aims() && b.role == role{kind: c.subject()} && c.op.Action == toolmodel.Delete && subject.owner == t.owner && note != nil && note.Kind == traffic.NoteOwn && c.removes():
			subject.gone = true
		case b.mode == newKey && b.form != emailForm && subject != nil:
			// It has been moved, or copied, to the new key.
			moved := s.newThing(subject.kind, t.owner, subject.parents)
			maps.Copy(moved.values, subject.values)
			for _, f := range subject.kind.fields {
				if f.form != "" {
					moved.values[f.Key] = c.values[b.slot.Path]
					moved.keeper = subject.owner
					s.made = append(s.made, moved)
					break
				}
			}
		}
	}
	return a
}

var firstWord = regexp.MustCompile(`\pL+`)

// identify takes a new thing's fields from the call that made it, and from its reply.
func (s *sweeper) identify(t *thing, c call, a answer) {
	for _, b := range c.bindings {
		t.values[argumentKey(b.slot)] = c.values[b.slot.Path]
	}
	// A refusal in an ordinary result may hold a number where the id would be.
	if !a.Accepted() || t.kind.opening != "" && t.kind.opening != firstWord.FindString(a.Text()) {
		return
	}
	for _, f := range a.parts().Fields {
		t.values[f.Key] = f.Value
	}
}

// makeFresh makes a thing whose parents are new too.
func (s *sweeper) makeFresh(maker *use, owner *user) *thing {
	if s.forGroup {
		maker = s.opened(maker)
	}
	t, _ := s.makeWith(maker, owner, s.freshCast(maker, owner, cast{}))
	return t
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

// makeWith makes a thing from a cast. It returns nil unless the thing can be referred to.
func (s *sweeper) makeWith(maker *use, owner *user, things cast) (*thing, answer) {
	t := s.newThing(maker.makes, owner, things)
	t.opened = maker.exposes()
	a := s.perform(t, s.prepare(owner, maker, things, t), things, nil)
	if !a.Accepted() || slices.ContainsFunc(t.kind.fields, func(f *field) bool { return f.proved && s.valueOf(t, f) == nil }) {
		return nil, a
	}
	return t, a
}

// makeStanding makes a thing that stays to be read: a child of the standing
// parents if it can be, so that their lists have something to show.
func (s *sweeper) makeStanding(maker *use, owner *user) (t *thing, a answer) {
	// A write that stores nothing of its own may change or use up what it is given.
	child := maker.subject() == nil || maker.op.mayMake() && !maker.exposes() && maker.before == nil && (maker.has(newText) || maker.has(newKey) || maker.op.Named("add"))
	if child {
		t, a = s.makeWith(maker, owner, maker.standingCast(owner))
	}
	if !child || t == nil && maker.subject() != nil && len(maker.makes.things[owner]) > 0 {
		things := s.freshCast(maker, owner, cast{})
		if maker.exposes() {
			s.retire(things.things()...)
		}
		if t, a = s.makeWith(maker, owner, things); t != nil && maker.exposes() {
			s.retire(t)
		}
	}
	if t != nil {
		maker.makes.things[owner] = append(maker.makes.things[owner], t)
	}
	return t, a
}

// learnMakers makes parents before children, and goes round until nothing is new.
func (s *sweeper) learnMakers() {
	// First only with links that names bear out, so that no guess takes the place of a parent that is yet to be made.
	for _, least := range []float64{toolmodel.Likely, toolmodel.Unnamed} {
		for known := -1; known != len(s.kinds); {
			known = len(s.kinds)
			for _, op := range s.operations {
				if !op.barred && op.mayMake() && len(op.uses) == 0 {
					s.learnMaker(op, least)
				}
			}
		}
	}
}

func (s *sweeper) learnMaker(op *operation, least float64) {
	tries := 0
	for _, plan := range s.plans(op, func(u *use) bool {
		changes := u.subject() != nil && op.Action != toolmodel.Create && !slices.Contains(slices.Collect(maps.Values(op.keys)), true)
		return !changes && u.weakest() >= least && (least == toolmodel.Unnamed || !slices.ContainsFunc(u.bindings, func(b binding) bool {
			return b.mode == fromThing && b.kind.origin != made && b.rank < stated && s.mayYetMake(b.slot, op)
		}))
	}) {
		for _, u := range s.dressed(plan) {
			if op.tried[u.String()] || tries == mostTries {
				continue
			}
			s.progress("learning", op)
			op.tried[u.String()], tries = true, tries+1
			learned, a := s.learnKind(u)
			if learned {
				return
			}
			if s.heed(op, a) {
				s.learnMaker(op, least)
				return
			}
		}
	}
}

// mayYetMake reports whether another operation seems to make what a slot takes.
func (s *sweeper) mayYetMake(sl *slot, op *operation) bool {
	return slices.ContainsFunc(s.operations, func(other *operation) bool {
		return other != op && !other.barred && other.Action == toolmodel.Create && len(sl.Nouns()) > 0 && slices.Equal(objectOf(other), sl.Nouns())
	})
}

// learnKind makes two things with a use. Their replies differ where the reference is.
func (s *sweeper) learnKind(u *use) (bool, answer) {
	owner := s.writers[0]
	k := &kind{origin: made, op: u.op, nouns: objectOf(u.op), things: map[*user][]*thing{}, maker: u}
	u.makes = k
	first, a := s.makeStanding(u, owner)
	if first == nil {
		u.makes = nil
		return false, a
	}
	u.last = a
	second, b := s.makeStanding(u, owner)
	s.findFields(k, first, second, a, b)
	s.kinds = append(s.kinds, k)
	s.findReader(k)
	s.putBackLater(u, owner, k.things[owner][len(k.things[owner])-1])
	if !k.real {
		s.kinds, u.makes = s.kinds[:len(s.kinds)-1], nil
		return false, a
	}
	u.proved, u.op.uses = true, append(u.op.uses, u)
	replies := map[*user][]toolmodel.Field{owner: a.parts().Fields}
	for _, other := range s.writers[1:] {
		if t, a := s.makeStanding(u, other); t != nil {
			replies[other] = a.parts().Fields
			s.putBackLater(u, other, t)
			s.makeStanding(u, other)
		}
	}
	// What is the same in each of her things, and not in his, says whose they are.
	replies[owner] = slices.DeleteFunc(replies[owner], func(f toolmodel.Field) bool {
		return second == nil || second.values[f.Key] != f.Value || toolmodel.Overlap(f.Words, personWords)+toolmodel.Overlap(f.Words, tenantWords) == 0 || u.subject() != nil
	})
	s.addFacts(u.op, replies)
	s.makeVariants(u)
	return true, a
}

// findFields gives a new kind its fields, from the making of its first two things.
func (s *sweeper) findFields(k *kind, first, second *thing, a, b answer) {
	for _, bound := range k.maker.bindings {
		key := argumentKey(bound.slot)
		f := &field{Field: toolmodel.Field{Key: key, Words: bound.slot.Words, Value: first.values[key]}, argument: true}
		if bound.mode == newKey {
			f.own, f.varies, f.form = true, true, bound.form
		}
		if bound.mode == newKey || bound.mode == fixed || bound.mode == fromThing && bound.kind.origin != made || bound.mode == otherUser {
			k.fields = append(k.fields, f)
		}
	}
	wasSent := func(t *thing, value any) bool {
		return slices.ContainsFunc(k.maker.bindings, func(b binding) bool { return fmt.Sprint(t.values[argumentKey(b.slot)]) == fmt.Sprint(value) })
	}
	var others []*field
	for _, found := range a.parts().Fields {
		f := &field{Field: found}
		if second == nil || !found.Refers() && (strings.Contains(f.Text(), " ") || !distinct.Random(f.Text())) || !s.mayRefer(found) ||
			wasSent(first, f.Value) && wasSent(second, second.values[f.Key]) || second.values[f.Key] == nil {
			continue
		}
		nouns := f.Nouns()
		f.varies = second.values[f.Key] != f.Value
		f.own = f.varies && (len(nouns) == 0 || toolmodel.Overlap(nouns, k.nouns) > 0)
		if k.fields = append(k.fields, f); f.varies && !f.own && !slices.ContainsFunc(first.lineage()[1:], func(parent *thing) bool {
			return slices.ContainsFunc(parent.kind.fields, func(g *field) bool {
				return g.own && parent.text(g) == f.Text() && toolmodel.Overlap(nouns, parent.kind.nouns) > 0
			})
		}) {
			others = append(others, f)
		}
		k.real = k.real || f.own
	}
	if !k.real && len(others) > 0 {
		// The reply calls the thing something else than the tool does.
		others[0].own, k.real, k.nouns = true, true, slices.Concat(k.nouns, others[0].Nouns())
	}
	for _, f := range others {
		f.own = f.own || f.Pattern != "" && !smallNumber.MatchString(f.Text())
	}
	if word := firstWord.FindString(a.Text()); word == firstWord.FindString(b.Text()) && slices.ContainsFunc(k.fields, func(f *field) bool { return f.own && f.Pattern != "" }) {
		k.opening = word
	}
}

// makeVariants makes a thing for each other choice, since a check may cover only some.
func (s *sweeper) makeVariants(maker *use) {
	var variants []*use
	for _, sl := range maker.op.Slots {
		b, bound := maker.binding(sl)
		for _, value := range sl.Choices {
			usual := bound && (b.mode != fixed || b.rank == configured || b.value == value) || !bound && (value == sl.Default || value == false)
			if !usual && len(variants) < mostVariants && !s.opens(maker.op, sl, value) && !sl.Many {
				variants = append(variants, maker.with(binding{slot: sl, value: value}))
			}
		}
	}
	for _, owner := range s.writers {
		for _, v := range variants {
			s.makeStanding(v, owner)
		}
		if things := maker.standingCast(owner); maker.has(newKey) && !maker.has(newText) && !maker.exposes() && things != nil {
			// Its key is all that such a thing can show.
			t := s.newThing(maker.makes, owner, things)
			t.unnamed = true
			s.perform(t, s.prepare(owner, maker, things, t), things, nil)
		}
	}
}

// extendMakers makes things within parents that are optional, and keys within folders.
func (s *sweeper) extendMakers() {
	for _, k := range s.kinds {
		if k.origin != made {
			continue
		}
		more := s.extensions(k.maker)
		for _, b := range k.maker.bindings {
			for _, folder := range s.kinds {
				if f := folder.field(argumentKey(b.slot)); b.mode == newKey && b.slot.Named("path") && folder != k && f != nil && f.own && !folder.maker.has(newText) && folder.maker.subject() == nil {
					more = append(more, k.maker.with(binding{slot: b.slot, mode: newKey, form: b.form, role: role{kind: folder}, field: f, rank: b.rank}))
				}
			}
		}
		for _, u := range more {
			for _, owner := range s.writers {
				if t, a := s.makeStanding(u, owner); t != nil && !k.op.knows(u) {
					u.proved, u.last, k.op.uses = true, a, append(k.op.uses, u)
				}
			}
		}
	}
}
