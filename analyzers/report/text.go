package report

import (
	"fmt"
	"io"

	"github.com/crosstalk/crosstalk/analyzers"
)

// Bounds on what a terminal shows. The other forms hold the rest.
const (
	shownIdentities = 12
	shownOperations = 12
	shownExcerpt    = 120
)

const labelWidth = 12

// Finding writes one finding for a terminal, in a single write: who got whose
// what, then the basis, the evidence and the fix.
func Finding(w io.Writer, f analyzers.Finding, o Options) error {
	t := &terminal{Options: o}
	t.finding(defuse(f))
	t.line()
	return t.flush(w)
}

// Text writes the findings and the closing summary for a terminal. Its last
// paragraph starts with the verdict: LEAK, OK or INCONCLUSIVE.
func Text(w io.Writer, r *analyzers.Result, o Options) error {
	t, run := &terminal{Options: o}, newOutline(r)
	if !o.Streamed {
		for _, f := range run.Findings {
			t.finding(f)
			t.line()
		}
	}
	t.summary(run)
	return t.flush(w)
}

func (t *terminal) summary(run outline) {
	t.tested(run)
	t.rules(run)
	t.operations(run)
	if t.Streamed {
		t.recap(run.Findings)
	}
	t.doubts("Doubts", "fix", run.Doubts)
	t.doubts("Not probed", "needs", run.Skipped)
	t.waivers(run.Waivers)
	t.settle(run.Findings)
	t.line()
	t.hang(plain(run.Headline()), span{verdictStyle(run.Verdict), upper(run.Verdict)}, plain("  "))
}

// findingText is a finding as plain text, for the forms that embed it.
func findingText(f analyzers.Finding) string {
	var t terminal
	t.finding(f)
	return t.out.String()
}

func (t *terminal) finding(f analyzers.Finding) {
	label := func(name string) span { return span{dim, pad("  "+name, labelWidth)} }
	t.line(findingTitle(f)...)
	t.hang(span{bold, f.Summary}, plain("  "))
	t.hang(plain(basisText(f.Basis)), label("basis"))
	name, width := "evidence", 0
	for _, e := range f.Evidence {
		width = max(width, len(fmt.Sprint("#", e.Seq, " ")))
	}
	for _, e := range f.Evidence {
		seq := span{dim, pad(fmt.Sprint("#", e.Seq), width)}
		if e.Crossing {
			seq.style = verdictStyle(standing(f))
		}
		t.hang(plain(e.Summary), label(name), seq)
		if name = ""; e.Crossing && e.Excerpt != "" {
			q := newQuote(e.Excerpt, e.Focus).within(t.excerptRoom(labelWidth + width))
			t.line(label(""), plain(pad("", width)), span{dim, q.Before}, span{seq.style, q.Focus}, span{dim, q.After})
		}
	}
	t.hang(plain(f.Fix), label("fix"))
	name = "settle"
	for _, s := range f.Settle {
		t.line(label(name), plain(s.Line), span{dim, "  # if " + s.If})
		name = ""
	}
	if f.Waiver != nil {
		t.hang(plain(waiverText(*f.Waiver)), label("waiver"))
	}
}

// excerptRoom returns how much of an excerpt fits on a line, besides its two ellipses.
func (t *terminal) excerptRoom(indent int) int {
	if t.Width <= 0 {
		return shownExcerpt
	}
	return max(t.Width-indent-2, narrowest)
}

func findingTitle(f analyzers.Finding) []span {
	detail := "  finding " + f.Fingerprint
	if f.Count > 1 {
		detail += ", seen " + times(f.Count)
	}
	return []span{{verdictStyle(standing(f)), upper(standing(f))}, {bold, "  " + ruleTitle(f.Rule, f.XID)}, {dim, detail}}
}

func (t *terminal) heading(title string) {
	t.line()
	t.line(span{bold, title})
}

// tested prints what the run saw.
func (t *terminal) tested(run outline) {
	field := func(name, text string) {
		if text != "" {
			t.hang(plain(text), span{bold, pad(name, labelWidth)})
		}
	}
	field("Target", run.Run.Target)
	field("Authorized", run.Run.AuthorizedBy)
	name := "Identities"
	for _, c := range run.Identities[:min(len(run.Identities), shownIdentities)] {
		field(name, callerText(c))
		name = ""
	}
	if more := len(run.Identities) - shownIdentities; more > 0 {
		field("", "and "+number(more)+" more")
	} else if len(run.Identities) == 0 {
		field(name, "none")
	}
	field("Upstream", run.Attribution())
	if len(run.Rounds) > 0 {
		field("Rounds", run.Overlap())
	}
	if t.AllRules {
		for _, r := range run.Rounds {
			field("", roundText(r))
		}
	}
}

// recap lists findings that were printed in full when they happened.
func (t *terminal) recap(findings []analyzers.Finding) {
	if len(findings) > 0 {
		t.heading("Findings")
	}
	for _, f := range findings {
		text := f.Summary
		if f.Count > 1 {
			text += " (" + times(f.Count) + ")"
		}
		t.hang(plain(text), verdictColumn(standing(f)), span{dim, f.Fingerprint + "  "})
	}
}

func (t *terminal) doubts(title, remedy string, doubts []analyzers.Doubt) {
	if len(doubts) > 0 {
		t.heading(title)
	}
	for _, d := range doubts {
		t.hang(plain(doubtText(d)), plain("  - "))
		if d.Fix != "" {
			t.hang(plain(d.Fix), span{dim, "    " + remedy + ": "})
		}
	}
}

func (t *terminal) waivers(waivers []analyzers.WaiverResult) {
	if len(waivers) > 0 {
		t.heading("Waivers")
	}
	for _, w := range waivers {
		style := yellow
		if w.State == analyzers.Applied {
			style = dim
		}
		t.hang(plain(waiverText(w)), span{style, "  " + w.Finding + "  "})
	}
}

// settle prints, once each, the config lines that decide the open findings.
// They are never wrapped, so that they can be pasted.
func (t *terminal) settle(findings []analyzers.Finding) {
	seen := map[string]bool{}
	for _, f := range findings {
		key := fmt.Sprint(f.Settle)
		if standing(f) != analyzers.Inconclusive || len(f.Settle) == 0 || seen[key] {
			continue
		}
		if len(seen) == 0 {
			t.heading("To settle, merge one line of each group into the config")
		}
		seen[key] = true
		t.hang(span{dim, f.Summary}, plain("  "))
		for _, s := range f.Settle {
			t.line(plain("    "+s.Line), span{dim, "  # if " + s.If})
		}
	}
}
