package draft

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

const (
	// mostGuesses keeps the draft for a server with hundreds of tools readable.
	mostGuesses = 8
	mostListed  = 40
)

// guesses is the draft of the probes key.
type guesses struct {
	// lines are YAML, indented from under the key.
	lines []string
	// notes are prose.
	notes []string
	calls int

	tools     []*tool
	used      map[*tool]bool
	templates []probe.Resource
	// described holds the nouns that have a record or a handle.
	described map[string]bool
	// needs holds the names of the users' values that the entry being written uses.
	needs []string
}

func guess(server *probe.Server) *guesses {
	g := &guesses{used: map[*tool]bool{}, described: map[string]bool{}, templates: slices.Clone(server.Templates)}
	for _, t := range server.Tools {
		g.tools = append(g.tools, readTool(t))
	}
	// Of two tools that make a page, the one that takes its text comes before the one that copies.
	slices.SortStableFunc(g.tools, func(a, b *tool) int { return cmp.Compare(a.oddness(), b.oddness()) })
	if !g.section("records", g.record) {
		g.lines = append(g.lines, "records:  # no tools looked like a create and its read: put in your own",
			"  - name: notes",
			`    create: {tool: CREATE_TOOL, arguments: {text: "{{marker}}"}}`,
			`    read: {tool: READ_TOOL, arguments: {id: "{{id}}"}}`)
	}
	g.section("handles", g.handle)
	g.section("tasks", g.single(func(t *tool) bool {
		return t.listed.Execution.TaskSupport == "optional" || t.listed.Execution.TaskSupport == "required"
	}))
	g.section("slow", g.single(mentions(`progress|long.?running|slow|takes a (while|moment)`)))
	g.section("elicitations", g.single(mentions(`elicit|asks? (the user|you|for confirmation|whom?)`)))
	g.section("delegation", g.single(func(t *tool) bool {
		lists := t.Action == toolmodel.List || t.Action == toolmodel.Search
		return (isTrue(t.OpenWorld) || lists && t.OpenWorld == nil) && !isTrue(t.Destructive) && (isTrue(t.ReadOnly) || t.Action.Reads())
	}))
	g.noteLeftovers()
	return g
}

// section adds a key with the entries that the unused tools give, if there are any.
// Those that need something of the users' come last, behind a "# " of their own.
func (g *guesses) section(key string, entry func(*tool) []string) bool {
	var ready, needy []string
	entries := 0
	for _, t := range g.tools {
		if g.used[t] || t.Err != nil || entries == mostGuesses {
			continue
		}
		g.needs = nil
		lines := entry(t)
		if len(lines) == 0 {
			continue
		}
		entries++
		for i := range lines {
			lines[i] = "  " + lines[i]
		}
		if lines[0] = "- " + lines[0][2:]; len(g.needs) == 0 {
			ready = append(ready, lines...)
		} else {
			needy = append(append(needy, "# This needs values: {"+strings.Join(g.needs, ": ..., ")+": ...} under each identity."), lines...)
		}
	}
	if entries == 0 {
		return false
	}
	g.lines = append(g.lines, key+":"+remarks[key])
	for _, line := range ready {
		g.lines = append(g.lines, "  "+line)
	}
	for _, line := range needy {
		if !strings.HasPrefix(line, "#") && (len(ready) > 0 || key != "records") {
			line = "# " + line
		}
		g.lines = append(g.lines, "  "+line)
	}
	return true
}

var remarks = map[string]string{
	"delegation":   "  # keep only calls that reach an upstream",
	"slow":         "  # keep only calls that report progress or log",
	"elicitations": "  # keep only calls that ask the user something",
}

// use counts a tool as placed, and writes its call with {{id}} in key and
// {{marker}} in text, either of which may be nil.
func (g *guesses) use(t *tool, key, text *toolmodel.Slot, idPath string) string {
	g.used[t] = true
	g.calls++
	values := toolmodel.Values{}
	for _, s := range t.Slots {
		switch {
		case s == key:
			values[s.Path] = "{{id}}"
		case s == text:
			values[s.Path] = "{{marker}}"
		case g.namesAnother(t, s):
			name := valueName(s)
			if values[s.Path] = "{{values." + name + "}}"; !slices.Contains(g.needs, name) {
				g.needs = append(g.needs, name)
			}
		}
	}
	return t.call(values, idPath)
}

// namesAnother reports whether a slot must name a thing that exists already, which no sample can.
func (g *guesses) namesAnother(t *tool, s *toolmodel.Slot) bool {
	if !s.Required || !s.Refers() || s.Default != nil || len(s.Examples) > 0 {
		return false
	}
	return !s.Keyed() || slices.ContainsFunc(g.tools, func(other *tool) bool {
		return other.Action == toolmodel.Read && other.noun != t.noun && other.key() != nil && other.key().Path == s.Path
	})
}

// needsMore reports whether a tool would make its entry depend on a further value of the users'.
func (g *guesses) needsMore(t *tool) bool {
	return slices.ContainsFunc(t.Slots, func(s *toolmodel.Slot) bool {
		return s != t.key() && g.namesAnother(t, s) && !slices.Contains(g.needs, valueName(s))
	})
}

func valueName(s *toolmodel.Slot) string { return strings.Join(s.Words, "_") }

// find returns the unused tool that does something to a noun. One that must say
// which thing it means has a key.
func (g *guesses) find(noun string, a toolmodel.Action, keyed bool) *tool {
	for _, t := range g.tools {
		if !g.used[t] && t.Err == nil && t.noun == noun && t.Action == a && (!keyed || t.key() != nil) {
			return t
		}
	}
	return nil
}

func (g *guesses) record(maker *tool) []string {
	reader, lister := g.find(maker.noun, toolmodel.Read, true), g.find(maker.noun, toolmodel.List, false)
	searcher := g.find(maker.noun, toolmodel.Search, false)
	// What is opened, as a ticket is, is a record if it can be found again without its id.
	if makes := maker.makes() || maker.Action == opens && cmp.Or(lister, searcher) != nil; !makes || g.described[maker.noun] {
		return nil
	}
	// Where the reader's key is among the maker's slots, the caller names the record.
	var key, readBy *toolmodel.Slot
	if reader != nil {
		readBy = reader.key()
		if k := maker.key(); k != nil && slices.Equal(k.Words, readBy.Words) && maker.text(k) != nil {
			key = k
		}
	}
	text := maker.text(key)
	if text == nil {
		return nil
	}
	uri := g.takeURI(maker.noun)
	if reader == nil && uri == "" && lister == nil {
		return nil
	}
	g.described[maker.noun] = true
	byID := key == nil && (reader != nil || strings.Contains(uri, "{{id}}"))
	idPath := ""
	if byID {
		idPath = maker.idPath(readBy)
	}
	lines := []string{"name: " + config.Quote(cmp.Or(maker.noun, "record")), "create: " + g.use(maker, key, text, idPath)}
	switch {
	case reader != nil:
		lines = append(lines, "read: "+g.use(reader, readBy, nil, ""))
	case uri == "":
		lines = append(lines, "read: "+g.use(lister, nil, nil, ""))
	}
	if uri != "" {
		lines = append(lines, "uri: "+config.Quote(uri))
	}
	if byID || key != nil {
		if t := g.find(maker.noun, toolmodel.Update, true); t != nil && t.text(t.key()) != nil && !g.needsMore(t) {
			lines = append(lines, "update: "+g.use(t, t.key(), t.text(t.key()), ""))
		}
		if t := g.find(maker.noun, toolmodel.Delete, true); t != nil {
			lines = append(lines, "delete: "+g.use(t, t.key(), nil, ""))
		}
	}
	if lister != nil && !g.used[lister] && !g.needsMore(lister) {
		lines = append(lines, "list: "+g.use(lister, nil, nil, ""))
	}
	if searcher != nil && searcher.text(nil) != nil && !g.needsMore(searcher) {
		lines = append(lines, "search: "+g.use(searcher, nil, searcher.text(nil), ""))
	}
	return lines
}

var variable = regexp.MustCompile(`\{([+/]?)([^{}?&#]+?)\*?\}`)

// takeURI turns the resource template that is about a noun into a record's uri.
func (g *guesses) takeURI(noun string) string {
	last := noun[strings.LastIndex(noun, "_")+1:]
	for i, template := range g.templates {
		if !slices.Contains(toolmodel.Words(template.Name+" "+template.URI), last) {
			continue
		}
		bare, _, _ := strings.Cut(template.URI, "{?")
		ids := 0
		uri := variable.ReplaceAllStringFunc(bare, func(expression string) string {
			parts := variable.FindStringSubmatch(expression)
			slash := strings.TrimPrefix(parts[1], "+")
			if toolmodel.Overlap(toolmodel.Words(parts[2]), []string{"user", "username", "owner", "subject", "sub", "account"}) > 0 {
				return slash + "{{subject}}"
			}
			ids++
			return slash + "{{id}}"
		})
		if ids <= 1 {
			g.templates = slices.Delete(g.templates, i, i+1)
			return uri
		}
	}
	return ""
}

func (g *guesses) handle(opener *tool) []string {
	if opener.Action != opens && !opener.makes() || g.described[opener.noun] {
		return nil
	}
	user := g.find(opener.noun, toolmodel.Read, true)
	if user == nil {
		return nil
	}
	g.described[opener.noun] = true
	lines := []string{
		"name: " + config.Quote(cmp.Or(opener.noun, "handle")),
		"open: " + g.use(opener, nil, opener.text(nil), opener.idPath(user.key())),
		"use: " + g.use(user, user.key(), nil, ""),
	}
	if t := cmp.Or(g.find(opener.noun, closes, true), g.find(opener.noun, toolmodel.Delete, true)); t != nil {
		lines = append(lines, "close: "+g.use(t, t.key(), nil, ""))
	}
	return lines
}

// single gives an entry of one call for each tool that fits.
func (g *guesses) single(fits func(*tool) bool) func(*tool) []string {
	return func(t *tool) []string {
		if !fits(t) {
			return nil
		}
		return []string{g.use(t, nil, t.text(nil), "")}
	}
}

func mentions(pattern string) func(*tool) bool {
	re := regexp.MustCompile(`(?i)` + pattern)
	return func(t *tool) bool {
		return !isTrue(t.Destructive) && re.MatchString(t.Name+" "+t.Description)
	}
}

func (g *guesses) noteLeftovers() {
	var tools, templates []string
	for _, t := range g.tools {
		if g.used[t] {
			continue
		}
		var names []string
		for _, s := range t.Slots {
			names = append(names, s.Path)
		}
		if t.Err != nil {
			names = []string{t.Err.Error()}
		}
		tools = append(tools, fmt.Sprintf("%s(%s)", t.Name, strings.Join(names, ", ")))
	}
	for _, template := range g.templates {
		templates = append(templates, template.URI)
	}
	g.note("Tools with no guess:", tools)
	g.note("Resource templates with no guess:", templates)
}

func (g *guesses) note(heading string, items []string) {
	if len(items) > 0 {
		g.notes = append(g.notes, heading)
	}
	for _, item := range items[:min(len(items), mostListed)] {
		g.notes = append(g.notes, fmt.Sprintf("  %.120s", item))
	}
	if len(items) > mostListed {
		g.notes = append(g.notes, fmt.Sprintf("  and %d more", len(items)-mostListed))
	}
}
