package draft

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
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
}

func guess(server *probe.Server) *guesses {
	g := &guesses{used: map[*tool]bool{}, templates: slices.Clone(server.Templates)}
	for _, t := range server.Tools {
		g.tools = append(g.tools, readTool(t))
	}
	if !g.section("records", g.record) {
		g.lines = append(g.lines, "records:  # no tools looked like a create and its read: put in your own",
			"  - name: notes",
			`    create: {tool: CREATE_TOOL, arguments: {text: "{{marker}}"}, id: structuredContent.id}`,
			`    read: {tool: READ_TOOL, arguments: {id: "{{id}}"}}`)
	}
	g.section("handles", g.handle)
	g.section("tasks", g.single(func(t *tool) bool {
		return t.Execution.TaskSupport == "optional" || t.Execution.TaskSupport == "required"
	}))
	g.section("slow", g.single(mentions(`progress|long.?running|slow|takes a (while|moment)`)))
	g.section("elicitations", g.single(mentions(`elicit|asks? (the user|you|for confirmation|whom?)`)))
	g.section("delegation", g.single(func(t *tool) bool {
		return (isTrue(t.Annotations.OpenWorld) || t.action == list || t.action == search) && !isTrue(t.Annotations.Destructive) &&
			(isTrue(t.Annotations.ReadOnly) || t.action == list || t.action == search || t.action == read)
	}))
	g.noteLeftovers()
	return g
}

// section adds a key with the entries that the unused tools give, if there are any.
func (g *guesses) section(key string, entry func(*tool) []string) bool {
	entries := 0
	for _, t := range g.tools {
		if g.used[t] || entries == mostGuesses {
			continue
		}
		lines := entry(t)
		if len(lines) == 0 {
			continue
		}
		if entries++; entries == 1 {
			g.lines = append(g.lines, key+":"+remarks[key])
		}
		g.lines = append(g.lines, "  - "+lines[0])
		for _, line := range lines[1:] {
			g.lines = append(g.lines, "    "+line)
		}
	}
	return entries > 0
}

var remarks = map[string]string{
	"delegation":   "  # keep only calls that reach an upstream",
	"slow":         "  # keep only calls that report progress or log",
	"elicitations": "  # keep only calls that ask the user something",
}

// use counts a tool as placed, and writes its call.
func (g *guesses) use(t *tool, key, text *param, idPath string) string {
	g.used[t] = true
	g.calls++
	return t.call(key, text, idPath)
}

// find returns the unused tool that does something to a noun. One that must say
// which thing it means has a key.
func (g *guesses) find(noun string, a action, keyed bool) *tool {
	for _, t := range g.tools {
		if !g.used[t] && t.noun == noun && t.action == a && (!keyed || t.key() != nil) {
			return t
		}
	}
	return nil
}

func (g *guesses) record(maker *tool) []string {
	if maker.action != create {
		return nil
	}
	reader, lister := g.find(maker.noun, read, true), g.find(maker.noun, list, false)
	// Where the reader's key is among the maker's parameters, the caller names the record.
	var key *param
	keyName := ""
	if reader != nil {
		keyName = reader.key().name
	}
	if k := maker.key(); k != nil && k.name == keyName && maker.text(k) != nil {
		key = k
	}
	text := maker.text(key)
	if text == nil {
		return nil
	}
	uri := g.takeURI(maker.noun)
	if reader == nil && uri == "" && lister == nil {
		return nil
	}
	byID := key == nil && (reader != nil || strings.Contains(uri, "{{id}}"))
	idPath, remark := "", ""
	if byID {
		if idPath = maker.idPath(keyName); idPath == "" {
			idPath, remark = "structuredContent."+cmp.Or(keyName, "id"), "  # no output schema: check id, or use id_pattern"
		}
	}
	lines := []string{"name: " + config.Quote(cmp.Or(maker.noun, "record")), "create: " + g.use(maker, key, text, idPath) + remark}
	switch {
	case reader != nil:
		lines = append(lines, "read: "+g.use(reader, reader.key(), nil, ""))
	case uri == "":
		lines = append(lines, "read: "+g.use(lister, nil, nil, ""))
	}
	if uri != "" {
		lines = append(lines, "uri: "+config.Quote(uri))
	}
	if byID || key != nil {
		if t := g.find(maker.noun, update, true); t != nil && t.text(t.key()) != nil {
			lines = append(lines, "update: "+g.use(t, t.key(), t.text(t.key()), ""))
		}
		if t := g.find(maker.noun, remove, true); t != nil {
			lines = append(lines, "delete: "+g.use(t, t.key(), nil, ""))
		}
	}
	if lister != nil && !g.used[lister] {
		lines = append(lines, "list: "+g.use(lister, nil, nil, ""))
	}
	if t := g.find(maker.noun, search, false); t != nil && t.text(nil) != nil {
		lines = append(lines, "search: "+g.use(t, nil, t.text(nil), ""))
	}
	return lines
}

var variable = regexp.MustCompile(`\{([+/]?)([^{}?&#]+?)\*?\}`)

// takeURI turns the resource template that is about a noun into a record's uri.
func (g *guesses) takeURI(noun string) string {
	last := noun[strings.LastIndex(noun, "_")+1:]
	for i, template := range g.templates {
		if !slices.ContainsFunc(words(template.Name+" "+template.URI), func(word string) bool { return singular(word) == last }) {
			continue
		}
		bare, _, _ := strings.Cut(template.URI, "{?")
		ids := 0
		uri := variable.ReplaceAllStringFunc(bare, func(expression string) string {
			parts := variable.FindStringSubmatch(expression)
			slash := strings.TrimPrefix(parts[1], "+")
			if slices.ContainsFunc(words(parts[2]), func(word string) bool {
				return slices.Contains([]string{"user", "username", "owner", "subject", "sub", "account"}, word)
			}) {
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
	if opener.action != open && opener.action != create {
		return nil
	}
	user := g.find(opener.noun, read, true)
	if user == nil {
		return nil
	}
	idPath := cmp.Or(opener.idPath(user.key().name), "structuredContent."+user.key().name)
	lines := []string{
		"name: " + config.Quote(cmp.Or(opener.noun, "handle")),
		"open: " + g.use(opener, nil, opener.text(nil), idPath),
		"use: " + g.use(user, user.key(), nil, ""),
	}
	if t := cmp.Or(g.find(opener.noun, shut, true), g.find(opener.noun, remove, true)); t != nil {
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
		return !isTrue(t.Annotations.Destructive) && re.MatchString(t.Name+" "+t.Description)
	}
}

func (g *guesses) noteLeftovers() {
	var tools, templates []string
	for _, t := range g.tools {
		if g.used[t] {
			continue
		}
		var names []string
		for _, p := range t.params {
			names = append(names, p.name)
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
