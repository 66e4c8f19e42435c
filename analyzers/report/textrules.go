package report

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/crosstalk/crosstalk/analyzers"
)

// ruleLine is a line of the table of rules: one rule, or several that agree.
type ruleLine struct {
	verdict      analyzers.Verdict
	title, about string
}

// rules prints each rule's verdict. Rules of a class that agree share a line,
// and so do all that were not exercised; a broken rule always has its own.
func (t *terminal) rules(run outline) {
	var lines []ruleLine
	var idle []string
	for _, c := range run.Classes {
		for _, group := range t.fold(c) {
			first, checked := group[0], 0
			var names []string
			for _, rule := range group {
				names, checked = append(names, strings.TrimPrefix(rule.ID, c.Name+"/")), checked+rule.Checked
			}
			title, about := first.ID, ""
			if len(group) > 1 {
				title, about = c.Name, strings.Join(names, ", ")
			}
			if first.Verdict == analyzers.Unexercised && first.Note == "" && !t.AllRules {
				if len(group) == len(c.Rules) {
					title = c.Name
				} else if len(group) > 1 {
					title += "/{" + strings.Join(names, ",") + "}"
				}
				idle = append(idle, title)
				continue
			}
			if checked > 0 {
				about = joined(": ", about, joined(", ", howKnown(first), counted(checked, "check")))
			}
			lines = append(lines, ruleLine{first.Verdict, ruleTitle(title, c.XID), joined("; ", about, first.Note)})
		}
	}
	if len(run.Rules) > 0 {
		t.heading("Rules")
	}
	width := 0
	for _, l := range lines {
		width = max(width, utf8.RuneCountInString(l.title)+2)
	}
	for _, l := range lines {
		t.hang(span{dim, l.about}, verdictColumn(l.verdict), plain(pad(l.title, width)))
	}
	if len(idle) > 0 {
		t.hang(span{dim, strings.Join(idle, ", ")}, verdictColumn(analyzers.Unexercised))
	}
}

func verdictColumn(v analyzers.Verdict) span {
	word := upper(v)
	if v == analyzers.Unexercised {
		word = string(v)
	}
	return span{verdictStyle(v), pad("  "+word, 16)}
}

// fold groups the rules of a class that have the same verdict and note, the
// gravest first.
func (t *terminal) fold(c class) [][]analyzers.RuleResult {
	var groups [][]analyzers.RuleResult
	for _, rule := range c.Rules {
		i := slices.IndexFunc(groups, func(g []analyzers.RuleResult) bool {
			return g[0].Verdict == rule.Verdict && g[0].How == rule.How && g[0].Note == rule.Note
		})
		if i < 0 || t.AllRules || rule.Verdict == analyzers.Leak {
			groups = append(groups, []analyzers.RuleResult{rule})
		} else {
			groups[i] = append(groups[i], rule)
		}
	}
	slices.SortStableFunc(groups, func(a, b []analyzers.RuleResult) int { return gravity(a[0].Verdict) - gravity(b[0].Verdict) })
	return groups
}
