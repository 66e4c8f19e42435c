package retrace

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/script"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// mostSteps bounds the calls that one set of things may take.
const mostSteps = 60

// scope turns calls into steps that share one set of fresh things.
type scope struct {
	*tracer
	// needed holds the steps that other steps depend on, and taken those of them that are in the script.
	needed map[int]*script.Step
	taken  map[int]bool
	values map[link]*script.Value
	// rewrites holds further text that changes wherever it stands.
	rewrites []rewrite
	// standIn, if set, makes every call.
	standIn *script.User
}

type rewrite struct {
	was string
	now script.Text
}

func (t *tracer) newScope() *scope {
	s := &scope{tracer: t, needed: map[int]*script.Step{}, taken: map[int]bool{}, values: map[link]*script.Value{}}
	t.scopes = append(t.scopes, s)
	return s
}

// need returns the one step that stands for call i.
func (s *scope) need(i int) *script.Step {
	if s.needed[i] == nil {
		s.needed[i] = new(script.Step)
		s.fill(s.needed[i], i)
	}
	return s.needed[i]
}

// step returns a further step for call i, in a role.
func (s *scope) step(i int, role script.Role) *script.Step {
	step := &script.Step{Role: role}
	s.fill(step, i)
	return step
}

var headerName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)

func (s *scope) fill(step *script.Step, i int) {
	if len(s.needed) > mostSteps {
		s.fail("it takes too many calls")
		return
	}
	c := &s.calls[i]
	step.User, step.Session = cmp.Or(s.standIn, s.userOf(c)), s.sessionOf(c)
	step.Method, step.Operation, step.Reads = c.method, c.operation, c.reads
	if c.request == "" && c.method != "GET" && c.method != "DELETE" {
		s.fail("one of its calls was too large to be kept")
	}
	if !c.reads && !c.swept() {
		s.keepOffOlderThings(i)
	}
	step.Body = s.encode(nil, i, leaf{}, gjson.Parse(c.request))
	if name := gjson.Get(c.request, "params.[name,uri,taskId].0"); name.Type == gjson.String {
		step.Name = script.Literal(name.Str)
		if c.method != "tools/call" && c.method != "prompts/get" {
			step.Name = s.text(i, leaf{"uri", name.Str, c.namesResource()})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.headers)) {
		if value := c.headers[name]; headerName.MatchString(name) && !strings.Contains(value, distinct.PlaceholderStart) {
			step.Headers = append(step.Headers, script.Header{Name: name, Value: s.text(i, leaf{strings.TrimPrefix(name, "mcp-param-"), value, true})})
		}
	}
	if c.resumes == "" {
		return
	}
	if from := s.last(i, func(hers *call) bool { return hers.user == s.Owner && slices.Contains(hers.events, c.resumes) }); from < 0 || s.calls[from].listens() {
		s.fail("the stream that it resumes is not a reply's")
	} else {
		id := &script.Value{Was: c.resumes, Place: &script.Place{EventID: true, Nth: 1 + slices.Index(s.calls[from].events, c.resumes)}}
		s.need(from).Yields = append(s.need(from).Yields, id)
		step.Headers = append(step.Headers, script.Header{Name: "last-event-id", Value: script.Text{{Value: id}}})
	}
}

// keepOffOlderThings gives a recorded write keys of its own, and notes one that could still change what is there.
func (s *scope) keepOffOlderThings(i int) {
	c, aimed := &s.calls[i], false
	action := c.tool.Action
	for _, l := range c.leaves() {
		name := path.Base(l.text)
		switch {
		case s.text(i, l).Varies():
			aimed = aimed || l.slot().Refers()
		case l.slot().Keyed() && name != "/" && name != ".":
			fresh := script.Part{Value: &script.Value{Was: "k0000000"}}
			s.rewrites, aimed = append(s.rewrites, rewrite{name, script.Text{fresh, {Literal: name}}}), true
		case l.isID() && action != toolmodel.Create:
			s.harmful = cmp.Or(s.harmful, c.name)
		}
	}
	if !aimed && (action == toolmodel.Update || action == toolmodel.Delete || action != toolmodel.Create && c.driver == "" && s.writesTheOnlyOne(c)) {
		s.harmful = cmp.Or(s.harmful, c.name)
	}
}

// writesTheOnlyOne reports whether a write seems to be of a thing that each user has one of, such as her settings.
func (s *scope) writesTheOnlyOne(c *call) bool {
	return c.tool.Named("set") || s.next(0, func(read *call) bool {
		return read.reads && read.tool.Action == toolmodel.Read && toolmodel.Overlap(read.tool.Nouns, c.tool.Nouns) > 0 && len(read.leaves()) == 0
	}) >= 0
}
