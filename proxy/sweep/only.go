package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/spelling"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// checkNames refuses a name that the server does not have. Misspelt under
// sweep.skip, it would have the real tool called.
func (s *sweeper) checkNames() error {
	var known, granting []string
	for _, op := range s.operations {
		known = append(known, op.key())
	}
	for _, g := range s.o.Grants {
		if granting = append(granting, g.Grant.Tool); g.Revoke != nil {
			granting = append(granting, g.Revoke.Tool)
		}
	}
	for _, list := range []struct {
		key   string
		names []string
	}{
		{"--only", s.o.Only}, {"sweep.skip", s.o.Skip}, {"sweep.allow", s.o.Allow}, {"sweep.read_only", s.o.ReadOnly},
		{"sweep.arguments", slices.Sorted(maps.Keys(s.o.Arguments))}, {"sweep.grants", granting},
	} {
		for _, name := range list.names {
			if len(known) == 0 || s.Interrupted() || strings.Contains(name, "*") || slices.ContainsFunc(s.operations, func(op *operation) bool { return op.in([]string{name}) }) {
				continue
			}
			hint := "crosstalk sweep --dry-run lists the operations, once that name is taken out"
			if nearest, likely := spelling.Nearest(name, known); likely {
				hint = fmt.Sprintf("did you mean %.80q?", nearest)
			}
			return fmt.Errorf("%s names %.80q, which the server does not list\nhint: %s", list.key, name, hint)
		}
	}
	return nil
}

// crossing is a thing that reached the other user of a pair.
type crossing struct {
	pair
	*thing
}

// noteCrossings keeps one thing of each kind that a reply has shown him.
func (s *sweeper) noteCrossings(p pair, a answer) answer {
	for _, t := range hersIn(a, p.owner, nil, mostViews) {
		if !slices.ContainsFunc(s.crossings, func(c crossing) bool { return c.pair == p && c.kind == t.kind }) {
			s.crossings = append(s.crossings, crossing{p, t})
		}
	}
	return a
}

// tryUnnamedReads tries the reads that --only leaves out on what has crossed. Whether
// they withhold it tells a leak from a thing that is meant to be seen.
func (s *sweeper) tryUnnamedReads() {
	if len(s.o.Only) == 0 {
		return
	}
	for _, c := range slices.Clone(s.crossings) {
		for _, v := range s.viewsOf([]*thing{c.thing}, nil) {
			switch {
			case v.op.in(s.o.Only) || !s.look(c.pair.owner, []view{v}, nil)[0].seen[c.thing]:
			case v.subject() == nil:
				s.try(c.pair, s.prepare(c.other, v.use, v.standingCast(c.other), nil), traffic.TryPlain, c.thing)
			default:
				s.try(c.pair, s.prepare(c.pair.owner, v.use, v.things, nil), traffic.TryReference, c.thing)
			}
		}
	}
}
