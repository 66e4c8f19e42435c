package verdict

import (
	"cmp"
	"slices"

	"github.com/crosstalk/crosstalk/analyzers/internal/check"
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/rules"
)

// ranking lists the classes that can explain how something crossed, the most
// basic fault first: a caller who should never have been let in explains a
// borrowed session, which explains a replayed stream, and so on.
var ranking = []string{"admission", "session", "replay", "elicitation", "task", "response", "notification", "write", "handle", "cache"}

// rank orders the candidates for one sighting: by class, and then evidence of the
// mechanism before the mere kind of message. All others come last, side by side.
func rank(c *check.Candidate) int {
	i := slices.Index(ranking, rules.Rule{ID: c.Rule}.Class())
	switch {
	case i < 0 || c.Grounds == check.ByContent:
		return 0
	case c.Grounds == check.ByKind:
		return 2*(len(ranking)-i) - 1
	}
	return 2 * (len(ranking) - i)
}

// chooser picks the candidates that become findings.
type chooser struct {
	// explained holds the sightings for which an excuse was outranked, so that the
	// candidate that it stood for is too, when it comes.
	explained *track.Table[check.Sighting, int]
}

// choose returns a report's winning candidates, in an order of their own.
func (ch chooser) choose(r *check.Report) []check.Candidate {
	if len(r.Candidates) == 0 && len(r.Excuses) < 2 {
		return nil
	}
	best := map[check.Sighting]int{}
	for _, c := range slices.Concat(r.Candidates, r.Excuses) {
		before, _ := ch.explained.Get(c.About)
		best[c.About] = max(best[c.About], before, rank(&c))
	}
	for _, c := range r.Excuses {
		if best[c.About] > rank(&c) {
			ch.explained.Put(c.About, best[c.About])
		}
	}
	winners := slices.DeleteFunc(r.Candidates, func(c check.Candidate) bool { return c.About.Whose != nil && rank(&c) < best[c.About] })
	for i := range winners {
		if c := &winners[i]; r.Recast.Rule != "" && c.About.Seq == r.Recast.About.Seq && rank(c) < rank(&r.Recast) {
			c.Rule = r.Recast.Rule
		}
	}
	slices.SortStableFunc(winners, func(a, b check.Candidate) int { return cmp.Compare(a.Rule, b.Rule) })
	return winners
}
