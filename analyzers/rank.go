package analyzers

import (
	"cmp"
	"slices"

	"github.com/crosstalk/crosstalk/rules"
)

// ranking lists the classes that can explain how something crossed, the most
// basic fault first: a caller who should never have been let in explains a
// borrowed session, which explains a replayed stream, and so on.
var ranking = []string{"admission", "session", "replay", "elicitation", "task", "response", "notification", "write", "handle", "cache"}

// rank orders the candidates for one sighting: by class, and then evidence of the
// mechanism before the mere kind of message. All others come last, side by side.
func rank(c *crossing) int {
	i := slices.Index(ranking, rules.Rule{ID: c.rule}.Class())
	switch {
	case i < 0 || c.grounds == byContent:
		return 0
	case c.grounds == byKind:
		return 2*(len(ranking)-i) - 1
	}
	return 2 * (len(ranking) - i)
}

// chooser picks the candidates that become findings.
type chooser struct {
	// explained holds the sightings for which an excuse was outranked, so that the
	// candidate that it stood for is too, when it comes.
	explained *memo[sightingOf, int]
}

// choose returns a report's winning candidates, in an order of their own.
func (ch chooser) choose(r *report) []crossing {
	if len(r.candidates) == 0 && len(r.excuses) < 2 {
		return nil
	}
	best := map[sightingOf]int{}
	for _, c := range slices.Concat(r.candidates, r.excuses) {
		before, _ := ch.explained.get(c.about)
		best[c.about] = max(best[c.about], before, rank(&c))
	}
	for _, c := range r.excuses {
		if best[c.about] > rank(&c) {
			ch.explained.put(c.about, best[c.about])
		}
	}
	winners := slices.DeleteFunc(r.candidates, func(c crossing) bool { return c.about.whose != nil && rank(&c) < best[c.about] })
	for i := range winners {
		if c := &winners[i]; r.recast.rule != "" && c.about.seq == r.recast.about.seq && rank(c) < rank(&r.recast) {
			c.rule = r.recast.rule
		}
	}
	slices.SortStableFunc(winners, func(a, b crossing) int { return cmp.Compare(a.rule, b.rule) })
	return winners
}
