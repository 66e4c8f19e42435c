package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/crosstalk/crosstalk/analyzers/internal/check"
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Operation is how far one tool, prompt or resource was tried across users.
type Operation struct {
	Kind, Name string
	Callers    int
	// Status is "leak", "open", or that of a check.Standing.
	Status, Reason, Fix string
}

// operations gives each operation its status: by what crossed, else by a sweep's
// trials, else by the attempts that the server held against, or the delegation probe.
func (j *Judge) operations(l *ledger, swept map[string]check.Standing, findings []Finding, rulings []Ruling) (list []Operation) {
	coverage := &j.known.Coverage
	callers, standings := coverage.Callers(), map[string]check.Standing{}
	for _, ruling := range rulings {
		for _, c := range l.tally(ruling.Rule.ID).refusals {
			if c.Held() && ruling.Verdict == OK && ruling.Rule.Class() != "session" {
				standings[coverage.Current(c.Origin.Operation)] = check.Standing{Status: check.Held}
			}
		}
		for operation, rule := range l.attempts {
			if rule == ruling.Rule.ID && ruling.Verdict != Inconclusive {
				standings[coverage.Current(operation)] = check.Standing{Status: check.Held}
			}
		}
	}
	for operation := range callers {
		if d, _ := j.known.Causes.Delegations.Get(operation); d.Faithful() && j.known.Notes.Finished["delegation"] {
			standings[operation] = check.Standing{Status: check.Held}
		}
	}
	set := func(operation string, standing check.Standing) {
		// It is listed even if the server never listed it, and it worked for nobody.
		if _, listed := callers[operation]; !listed {
			callers[operation] = 0
		}
		standings[operation] = standing
	}
	for operation, standing := range swept {
		set(operation, standing)
	}
	crossed := func(operation string, certain bool) {
		if operation = coverage.Current(operation); operation != "" && standings[operation].Status != "leak" {
			set(operation, check.Standing{Status: map[bool]string{true: "leak", false: "open"}[certain]})
		}
	}
	for _, f := range findings {
		crossed(f.Operation, f.Certain)
		// A fault at an upstream is one finding, however many tools it shows in.
		if (rules.Rule{ID: f.Rule}).Class() == "delegation" {
			for operation, certain := range l.entries[f.Fingerprint].operations {
				crossed(operation, f.Certain && certain)
			}
		}
	}
	for operation, n := range callers {
		kind, name := track.SplitOperation(operation)
		standing, known := standings[operation]
		switch {
		case known:
		case swept != nil && kind == "resource":
			continue // a sweep's resources are its templates
		case n < 2:
			standing = check.Standing{Status: traffic.Untried, Reason: "fewer than two identities used it"}
		default:
			standing = check.Standing{Status: traffic.Untried, Reason: "it was only watched: nobody used it on another's thing"}
		}
		if swept != nil && standing.Status == traffic.Untried && standing.Fix == "" && kind == "tool" {
			standing.Fix = "sweep: {skip: [" + strconv.Quote(name) + "]}"
		}
		list = append(list, Operation{kind, name, n, standing.Status, standing.Reason, standing.Fix})
	}
	slices.SortFunc(list, func(a, b Operation) int { return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name)) })
	return list
}

// demandTrials doubts a sweep that left an operation untried, or tried none.
func demandTrials(l *ledger, swept map[string]check.Standing, operations []Operation) {
	count := map[string]int{}
	for _, op := range operations {
		count[op.Status]++
	}
	doubt := track.Doubt{Affects: []string{traffic.ClassSweep}, Fix: "each is listed with its reason, and a line of config that would help"}
	switch {
	case swept == nil:
		return
	case count[traffic.Untried] > 0:
		doubt.Cause = fmt.Sprintf("%d of %d operations could not be tried", count[traffic.Untried], len(operations))
	case count[traffic.Skipped] == len(operations):
		doubt.Cause = "every operation was skipped"
	default:
		return
	}
	l.doubt(doubt)
}
