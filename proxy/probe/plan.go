package probe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Script is what the probe of one class would do.
type Script struct {
	Class string
	// Calls lists the requests, for a reader. It is empty if Needs is set.
	Calls []string
	// Needs says what is missing before the class can be driven.
	Needs string
}

// Plan lists the calls that Run would make, and sends none. It needs no Proxy
// and no Recorder. How often a call is made depends on the server's answers.
func Plan(o Options) ([]Script, error) {
	chosen, err := o.choose()
	if err != nil {
		return nil, err
	}
	var scripts []Script
	for _, c := range chosen {
		p := &planner{Options: o, both: "A and B"}
		if len(o.Identities) >= 2 {
			p.both = o.Identities[0].Name + " and " + o.Identities[1].Name
		}
		script := Script{Class: c.name, Needs: c.needs(o)}
		if script.Needs == "" {
			c.plan(p)
			script.Calls = slices.Concat(p.lines, p.cleanup)
		}
		scripts = append(scripts, script)
	}
	return scripts, nil
}

// planner writes down the calls of one script.
type planner struct {
	Options
	both           string
	lines, cleanup []string
}

func (p *planner) add(what, why string) {
	if line := what + ": " + why; !slices.Contains(p.lines, line) {
		p.lines = append(p.lines, line)
	}
}

// wire shows a call as it is sent, with its placeholders.
func (c Call) wire() string {
	if c.Resource != "" {
		return "resources/read " + c.Resource
	}
	method := "tools/call"
	if c.Prompt != "" {
		method = "prompts/get"
	}
	var arguments bytes.Buffer
	if len(c.Arguments) > 0 {
		encoder := json.NewEncoder(&arguments)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(c.Arguments) // Run reports a value that JSON cannot hold
	}
	return strings.TrimSpace(fmt.Sprint(method, " ", c, " ", arguments.String()))
}

func (p *planner) call(c *Call, why string) {
	if c != nil {
		p.add(c.wire(), why)
	}
}

// calls adds calls that are not part of a record.
func (p *planner) calls(calls []Call, why string) {
	for _, c := range calls {
		if c.uses("id", "uri") && len(p.Records) > 0 {
			p.plant(p.Records[0])
		}
		p.call(&c, why)
	}
}

func (p *planner) reads(r Record, why string) {
	p.call(r.Read, why)
	if r.URI != "" {
		p.add("resources/read "+r.URI, why)
	}
}

func (p *planner) plant(r Record) {
	p.call(&r.Create, p.both+" plant a marker each")
	p.reads(r, "each reads it back")
	if r.Delete != nil {
		if line := r.Delete.wire() + ": each cleans up"; !slices.Contains(p.cleanup, line) {
			p.cleanup = append(p.cleanup, line)
		}
	}
}

func (p *planner) change(r Record, why string) {
	if r.Update == nil {
		r.Update = &r.Create
	}
	p.call(r.Update, why)
}

func (p *planner) sample(why string) {
	if len(p.Records) > 0 {
		p.plant(p.Records[0])
		p.reads(p.Records[0], why)
	} else if calls := p.sampleCalls(); len(calls) > 0 {
		p.calls(calls[:1], why)
	}
}

func (p *planner) data() {
	for _, r := range p.Records {
		p.plant(r)
		p.reads(r, "each tries the other's")
	}
}

func (p *planner) listing() {
	for _, r := range p.Records {
		p.plant(r)
		p.call(r.List, "each looks for the other's record")
		p.call(r.Search, "each searches for the other's record")
	}
	p.add("resources/list, resources/templates/list, prompts/list, tools/list, completion/complete", "each looks for the other's record")
}

func (p *planner) write() {
	for _, r := range p.Records {
		p.plant(r)
		if r.overwritable() {
			p.change(r, "each changes the other's record, and an own one")
		}
		p.call(r.Delete, "each deletes the other's record, and an own one")
	}
}

func (p *planner) notification() {
	for _, r := range p.Records {
		if r.URI != "" {
			p.plant(r)
			p.add("subscriptions/listen or resources/subscribe "+r.URI, "each listens to an own record, then to the other's too")
			p.change(r, "each changes an own record")
		}
	}
	p.calls(p.Slow, "each calls while the other listens, then both at once")
}

func (p *planner) delegation() {
	p.calls(p.Delegation, p.both+" call in turn, then overlapping")
	if p.Login != nil {
		p.calls(p.Delegation, "with a narrower token, and as new test users while the test login server is held or fails")
	}
}

func (p *planner) response() {
	const why = "both call at once, with one request id and progress token"
	p.sample(why)
	p.calls(slices.Concat(p.Slow, p.Elicitations, p.Delegation), why)
}

func (p *planner) replay() {
	const why = "each leaves events to replay"
	p.sample(why)
	p.calls(p.Slow[:min(1, len(p.Slow))], why)
	if len(p.Records) > 0 && p.Records[0].URI != "" && p.Records[0].overwritable() {
		p.change(p.Records[0], why)
	}
	p.add("GET with Last-Event-ID", "each resumes from an own event id, and from the other's")
}

func (p *planner) session() {
	if len(p.Upstreams) > 0 {
		p.calls(p.Delegation, "each reaches the upstream")
	}
	if len(p.Records) > 0 {
		p.sample("each reads in the other's session")
	}
	p.add("tools/list, GET, DELETE", "in each one's session, with the other's credential and with none")
}

func (p *planner) task() {
	p.calls(p.Tasks, p.both+" start tasks")
	p.add("tasks/get, tasks/list, tasks/result, tasks/update, tasks/cancel, subscriptions/listen", "each on an own task, and on the other's")
}

func (p *planner) handle() {
	for _, h := range p.Handles {
		if h.Cursor && len(p.Records) > 0 {
			p.plant(p.Records[0])
		}
		p.calls([]Call{h.Open}, p.both+" get a handle each")
		p.call(&h.Use, "each uses an own handle, and the other's")
		p.call(h.Close, "each cleans up")
	}
	for _, r := range p.Records {
		const why = "each goes on from the other's cursor"
		if r.URI != "" || r.List != nil {
			p.plant(r)
		}
		if p.call(r.List, why); r.URI != "" {
			p.add("resources/list", why)
		}
	}
}

func (p *planner) elicitation() {
	p.calls(p.Elicitations, "each answers an own question, and the other's")
}

func (p *planner) cache() {
	const why = "each repeats the other's call"
	for _, r := range p.Records {
		p.plant(r)
		p.reads(r, why)
		p.call(r.List, why)
	}
	p.calls(slices.Concat(p.Delegation, p.Slow), why)
}

func (p *planner) credential() {
	const why = "each calls after the other, with logging on"
	p.sample(why)
	p.calls(slices.Concat(p.Delegation, p.Slow), why)
}

func (p *planner) admission() {
	const why = "with no token, an expired, foreign or badly signed one, a stated user, and on a used connection"
	p.sample(why)
	if len(p.Records) > 0 {
		p.call(&p.Records[0].Create, "the same, if that caller is not turned away")
	}
}
