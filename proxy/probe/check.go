package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Checkup is what Check found out.
type Checkup struct {
	// Callers has one entry for each identity, in order.
	Callers []Caller
	// Server is nil if the server accepted nobody.
	Server *Server
	// Problems lists where the config and the server's lists disagree, such as an
	// unknown tool or a required argument that is left out. Each has a hint line.
	Problems []error
	// Plan is that of [Plan], less what the server has no feature for.
	Plan []Script
}

// Caller is how one identity fared.
type Caller struct {
	Name string
	// Credential is nil if no token could be had.
	Credential *traffic.Credential
	// Err is nil if the server accepted the identity.
	Err error
}

// Check connects as each identity and compares the config with the server's
// lists. It calls no tool.
func Check(ctx context.Context, o Options) (*Checkup, error) {
	plan, err := Plan(o)
	if err != nil {
		return nil, err
	}
	d, err := newDriver(ctx, o)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	found := &Checkup{Plan: plan}
	for _, u := range d.Users {
		caller := Caller{Name: u.Name}
		_, caller.Credential, _ = d.Present(u)
		if found.Server == nil {
			found.Server, caller.Err = d.survey(u)
		} else {
			caller.Err = d.admits(u)
		}
		found.Callers = append(found.Callers, caller)
		d.HangUp()
	}
	if found.Server != nil {
		found.Problems = found.Server.compare(o.Config)
		for i, script := range plan {
			if lacks := found.Server.lacks(script.Class, o); lacks != "" && script.Needs == "" {
				plan[i] = Script{Class: script.Class, Needs: lacks}
			}
		}
	}
	return found, d.Err()
}

// lacks names the feature that a class needs and that the server cannot have.
func (s *Server) lacks(class string, o Options) string {
	switch {
	case class == "replay" && s.Transport != traffic.StreamableHTTP:
		return "a server that speaks Streamable HTTP"
	case class == "task" && s.Revision < client.RevisionSessions:
		return "a server of revision " + client.RevisionSessions + " or later"
	case class == "notification" && !s.Subscribe && len(o.Slow) == 0:
		return "a server that offers subscriptions to resources"
	}
	return ""
}

// compare lists the calls of the config that do not fit the server's lists.
func (s *Server) compare(config Config) (problems []error) {
	var tools []string
	for _, tool := range s.Tools {
		tools = append(tools, tool.Name)
	}
	for _, keyed := range config.calls() {
		call := keyed.call
		switch i := slices.Index(tools, call.Tool); {
		case call.Prompt != "" && !slices.Contains(s.Prompts, call.Prompt):
			problems = append(problems, fmt.Errorf("%s: the server lists no prompt %s\nhint: %s", keyed.key, call.Prompt, nearest(call.Prompt, s.Prompts)))
		case call.Tool != "" && i < 0:
			problems = append(problems, fmt.Errorf("%s: the server lists no tool %s\nhint: %s", keyed.key, call.Tool, nearest(call.Tool, tools)))
		case call.Tool != "":
			problems = append(problems, checkArguments(keyed, s.Tools[i])...)
		}
	}
	for i, record := range config.Records {
		if !record.existing() && !record.Create.uses("marker") {
			problems = append(problems, fmt.Errorf("probes.records[%d].create stores no marker\nhint: put {{marker}} in the argument that holds the text", i))
		}
		if record.Update != nil && !record.Update.uses("marker") {
			problems = append(problems, fmt.Errorf("probes.records[%d].update stores no marker\nhint: put {{marker}} in the argument that holds the text", i))
		}
	}
	return problems
}

func checkArguments(keyed keyedCall, tool Tool) (problems []error) {
	model, call := toolmodel.ToolOf(tool), keyed.call
	var known []string
	for _, slot := range model.Slots {
		known = append(known, strings.ReplaceAll(slot.Path, "[]", ""))
	}
	for _, m := range model.Misfits(call.Arguments) {
		switch {
		case m.Missing:
			problems = append(problems, fmt.Errorf("%s: %s requires the argument %s\nhint: add it to arguments", keyed.key, call, m.Path))
		case m.Choices == nil && len(known) > 0:
			problems = append(problems, fmt.Errorf("%s: %s has no argument %s\nhint: %s", keyed.key, call, m.Path, nearest(m.Path, known)))
		case m.Choices != nil && !placeholder.MatchString(fmt.Sprint(m.Value)):
			problems = append(problems, fmt.Errorf("%s: %s does not take %v for %s\nhint: use one of %.200s", keyed.key, call, m.Value, m.Path, fmt.Sprint(m.Choices)))
		}
	}
	return problems
}

func nearest(name string, known []string) string {
	if len(known) == 0 {
		return "it lists none to this user; check the identity's scope"
	}
	return "the nearest is " + slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}
