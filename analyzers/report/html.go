package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/crosstalk/crosstalk/analyzers"
)

// The page's size follows the findings and not the traffic, and these bound it.
const (
	maxDiagrams = 500 // later findings keep their line, basis and fix
	maxListed   = 300 // identities, and tools and resources of each kind
	maxOpen     = 3   // findings that start unfolded
)

var (
	//go:embed page/*.html
	pageTemplates embed.FS
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
	//go:embed page/live.js
	liveScript string
)

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"basis": basisText, "howKnown": howKnown, "tone": statusVerdict, "counted": counted, "doubt": doubtText, "party": partyName, "route": route,
		"round": roundText, "rule": catalogued, "times": times, "upper": upper, "waiver": waiverText,
		"number": number[int], "events": number[uint64], "scope": func() string { return scopeText },
	}).ParseFS(pageTemplates, "page/*.html"))
})

// HTML writes the result as one page that needs no network. It is complete
// without its script, which adds filters and keyboard shortcuts.
func HTML(w io.Writer, r *analyzers.Result, _ Options) error {
	return templates().ExecuteTemplate(w, "page", newPage(r, false))
}

// page is what the templates show.
type page struct {
	outline
	Live         bool
	Matrix       matrix
	Cards        []card
	Callers      listed[analyzers.Caller]
	Across, Rest listed[analyzers.Coverage]
}

// card is a finding on the page.
type card struct {
	analyzers.Finding
	Standing                 analyzers.Verdict
	OwnerName, RecipientName string
	Open, Brief              bool
	Diagram                  diagram
	Claims                   []claim
}

// tally counts the findings of one rule. Standing is the gravest of theirs.
type tally struct {
	Rule     string
	Standing analyzers.Verdict
	Count    int
}

// Tallies returns a tally for each rule that has findings.
func (p page) Tallies() []tally {
	var tallies []tally
	for _, c := range p.Cards {
		i := slices.IndexFunc(tallies, func(t tally) bool { return t.Rule == c.Rule })
		if i < 0 {
			i, tallies = len(tallies), append(tallies, tally{Rule: c.Rule, Standing: c.Standing})
		}
		tallies[i].Count++
	}
	return tallies
}

// listed is the start of a list, and how much of it is left out.
type listed[T any] struct {
	Items       []T
	Total, More int
}

func shorten[T any](all []T) listed[T] {
	n := min(len(all), maxListed)
	return listed[T]{all[:n], len(all), len(all) - n}
}

func newPage(r *analyzers.Result, live bool) page {
	run := newOutline(r)
	names := newRoster(run)
	p := page{
		outline: run, Live: live, Matrix: newMatrix(run, names),
		Callers: shorten(run.Identities), Across: shorten(run.Tried()), Rest: shorten(run.NotTried()),
	}
	for i, f := range run.Findings {
		c := card{Finding: f, Standing: standing(f), OwnerName: names.name(f.Owner), RecipientName: names.name(f.Recipient)}
		c.Open = f.Waiver == nil && (i == 0 || len(run.Findings) <= maxOpen)
		if c.Brief = i >= maxDiagrams; !c.Brief {
			c.Diagram, c.Claims = newDiagram(f.Evidence, c.OwnerName, c.RecipientName), compareClaims(f)
		}
		p.Cards = append(p.Cards, c)
	}
	return p
}

// Style returns the page's style sheet.
func (page) Style() template.CSS { return template.CSS(pageStyle) }

// Script returns the page's script. A checkout may have changed its line ends,
// and a browser hashes it with plain ones.
func (p page) Script() template.JS {
	script := pageScript
	if p.Live {
		script += liveScript
	}
	return template.JS(strings.ReplaceAll(script, "\r\n", "\n"))
}

// Policy returns the page's content security policy: its own script and no
// other, and no request but the live page's for updates.
func (p page) Policy() string {
	sum := sha256.Sum256([]byte(p.Script()))
	policy := "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'; " +
		"script-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	if p.Live {
		policy += "; connect-src 'self'"
	}
	return policy
}
