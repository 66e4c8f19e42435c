package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// mode says where a slot's value comes from.
type mode int

const (
	fixed     mode = iota // value, with its placeholders filled
	fromThing             // a field of a thing in the cast
	newText               // a fresh marker and the shared words
	newKey                // a fresh name, under a field of a thing if there is one
	otherUser             // a name of another user's
)

// role is the place of one thing in a call: the nth of its kind.
type role struct {
	kind *kind
	nth  int
}

// cast gives each role its thing.
type cast map[role]*thing

// things lists a cast's things, newest first.
func (c cast) things() []*thing {
	return slices.SortedFunc(maps.Values(c), func(a, b *thing) int { return b.number - a.number })
}

// binding says how one slot is filled.
type binding struct {
	slot *slot
	mode mode
	role
	field *field
	value any
	form  keyForm
	// rank says how much speaks for it.
	rank float64
}

// aims reports whether the binding names a thing that the sweep made.
func (b binding) aims() bool {
	return b.mode == fromThing && b.kind.origin == made && (b.field.own || b.field.varies && b.field.via == nil)
}

// personal reports whether the binding draws on a thing of the caller's.
func (b binding) personal() bool { return b.kind != nil && b.kind.personal() }

// use is one way to call an operation.
type use struct {
	op       *operation
	bindings []binding
	// apart gives each role a thing of its own, where one would be the other's parent.
	apart bool

	// proved says that a read showed what it was asked for, or that a write had an effect.
	proved bool
	// shows holds the kinds of thing that a read has shown.
	shows map[*kind]bool
	// last is the latest reply to the owner.
	last answer

	// makes is the kind that a write makes, and before is what must be done to a thing first.
	makes  *kind
	before *use
	// deletes says that the reader no longer shows a thing after the write.
	deletes bool
	// changes holds the reads in which the write's effect showed.
	changes map[*use]bool
}

func newUse(op *operation, bindings []binding) *use {
	u := &use{op: op, bindings: slices.Clone(bindings), shows: map[*kind]bool{}, changes: map[*use]bool{}}
	// Two slots that take the same field take it from two things.
	taken := map[*field]int{}
	for i, b := range u.bindings {
		if b.mode == fromThing && b.personal() {
			u.bindings[i].nth = taken[b.field]
			taken[b.field]++
		}
	}
	return u
}

// with returns a use like u in which the slots are filled in other ways.
func (u *use) with(more ...binding) *use {
	bindings := slices.DeleteFunc(slices.Clone(u.bindings), func(b binding) bool {
		return slices.ContainsFunc(more, func(m binding) bool { return m.slot == b.slot })
	})
	v := newUse(u.op, append(bindings, more...))
	v.apart, v.makes = u.apart, u.makes
	return v
}

func (u *use) binding(sl *slot) (binding, bool) {
	if i := slices.IndexFunc(u.bindings, func(b binding) bool { return b.slot == sl }); i >= 0 {
		return u.bindings[i], true
	}
	return binding{}, false
}

func (u *use) has(m mode) bool {
	return slices.ContainsFunc(u.bindings, func(b binding) bool { return b.mode == m })
}

func (u *use) takesCommon() bool {
	return slices.ContainsFunc(u.bindings, func(b binding) bool { return b.kind != nil && b.kind.origin == common })
}

// String is the same for two uses that would make the same calls.
func (u *use) String() string {
	var text strings.Builder
	for _, b := range u.bindings {
		fmt.Fprintf(&text, "%s %d %p %v %s;", b.slot.Path, b.mode, b.field, b.value, b.form)
	}
	fmt.Fprintf(&text, "%t %p", u.apart, u.before)
	return text.String()
}

// roles lists the use's roles, children before parents.
func (u *use) roles() (roles []role) {
	for _, b := range u.bindings {
		if b.kind != nil && b.mode != otherUser && !slices.Contains(roles, b.role) {
			roles = append(roles, b.role)
		}
	}
	slices.SortStableFunc(roles, func(a, b role) int {
		return cmp.Or(int(a.kind.origin-b.kind.origin), b.kind.depth()-a.kind.depth())
	})
	return roles
}

// subject is the kind of thing that the use is about, or nil if it names none.
func (u *use) subject() *kind {
	if roles := u.roles(); len(roles) > 0 && roles[0].kind.personal() {
		return roles[0].kind
	}
	return nil
}

// weakest is the rank of the least likely link to a thing.
func (u *use) weakest() float64 {
	rank := float64(configured)
	for _, b := range u.bindings {
		if b.mode == fromThing && b.kind.origin != identity {
			rank = min(rank, b.rank)
		}
	}
	return rank
}

// complete gives each open role a thing: a parent of one that is there, or else
// what pick returns. It returns nil if a role stays open.
func (u *use) complete(c cast, pick func(role) *thing) cast {
	for _, r := range u.roles() {
		for _, t := range c.things() {
			for _, parent := range t.lineage()[1:] {
				if c[r] == nil && parent.kind == r.kind && r.nth == 0 && (!u.apart || r.kind.origin != made) {
					c[r] = parent
				}
			}
		}
		if c[r] == nil {
			if c[r] = pick(r); c[r] == nil {
				return nil
			}
		}
	}
	return c
}

func standing(owner *user) func(role) *thing {
	return func(r role) *thing {
		if things := r.kind.things[owner]; len(things) > 0 {
			return things[r.nth%len(things)]
		}
		return nil
	}
}

// standingCast casts a user's standing things.
func (u *use) standingCast(owner *user) cast { return u.complete(cast{}, standing(owner)) }

// castAround casts a thing, its parents and its owner's standing things.
func (*sweeper) castAround(u *use, t *thing) cast {
	return u.complete(cast{{kind: t.kind}: t}, standing(t.owner))
}

// freshCast fills the open roles with new things, whose parents are new too.
func (s *sweeper) freshCast(u *use, owner *user, c cast) cast {
	c = u.complete(c, func(r role) *thing {
		if r.kind.origin != made {
			return standing(owner)(r)
		}
		return s.makeFresh(r.kind.maker, owner)
	})
	if c != nil && u.before != nil {
		t := c[role{kind: u.subject()}]
		first := s.freshCast(u.before, owner, cast{{kind: t.kind}: t})
		if u.before.exposes() && first != nil {
			t.opened = true
		}
		if first == nil || !s.write(owner, u.before, first, nil).Accepted() {
			return nil
		}
	}
	return c
}
