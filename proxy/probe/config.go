package probe

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
)

// Config names the calls that probes may make: the probes key of
// crosstalk.yaml. No other tool is ever called.
type Config struct {
	// Records describes the things that users keep on the server. One
	// description drives every class that it allows.
	Records []Record `json:"records,omitempty" yaml:"records,omitempty"`
	// Delegation lists calls that make the server call an upstream.
	Delegation []Call `json:"delegation,omitempty" yaml:"delegation,omitempty"`
	// Tasks lists tools that can run as a task.
	Tasks []Call `json:"tasks,omitempty" yaml:"tasks,omitempty"`
	// Slow lists calls that take a moment, and report progress or log meanwhile.
	Slow []Call `json:"slow,omitempty" yaml:"slow,omitempty"`
	// Handles describes state that the server keeps behind a value that it issues.
	Handles []Handle `json:"handles,omitempty" yaml:"handles,omitempty"`
	// Elicitations lists calls during which the server asks the user something.
	Elicitations []Call `json:"elicitations,omitempty" yaml:"elicitations,omitempty"`

	// Revision pins the protocol revision, as in 2025-11-25. The default is the
	// newest that the server speaks.
	Revision string `json:"revision,omitempty" yaml:"revision,omitempty"`
	// Timeout limits each wait for the server. The default is 10 s.
	Timeout time.Duration `json:"timeout,omitempty" yaml:"timeout,omitempty"`
	// Quiet is how long a stream or an upstream must stay silent before a probe
	// takes it that nothing more is coming. The default is 50 ms.
	Quiet time.Duration `json:"quiet,omitempty" yaml:"quiet,omitempty"`
}

// Call is one request: a call of a tool, a read of a resource or a get of a prompt.
//
// Resource, and any text within Arguments or Answer, may hold {{marker}} (a
// fresh random value), {{id}} (the record's id, or the handle), {{uri}} (the
// record's URI), {{subject}} (the owner's subject), {{name}} (her name) and
// {{values.NAME}} (one of her values). Text that is nothing but {{id}} keeps the id's JSON type. In a create,
// {{id}} is a fresh key, for servers on which the caller names the record.
type Call struct {
	Tool      string         `json:"tool,omitempty" yaml:"tool,omitempty"`
	Resource  string         `json:"resource,omitempty" yaml:"resource,omitempty"`
	Prompt    string         `json:"prompt,omitempty" yaml:"prompt,omitempty"`
	Arguments map[string]any `json:"arguments,omitempty" yaml:"arguments,omitempty"`
	// ID is the path to the new id in the result of a create or an open, as in
	// structuredContent.id. It continues into text that is itself JSON, as in
	// content.0.text.id.
	ID string `json:"id,omitempty" yaml:"id,omitempty"`
	// IDPattern finds the id in prose: the first group of this regular
	// expression, within the value at ID or else within the result's text.
	IDPattern string `json:"id_pattern,omitempty" yaml:"id_pattern,omitempty"`
	// Answer is the reply to an elicitation. Without it, one is made from the
	// schema that the server sends.
	Answer map[string]any `json:"answer,omitempty" yaml:"answer,omitempty"`
}

// Record describes one kind of thing that a user keeps. It needs Create or ID,
// and Read or URI.
type Record struct {
	Name   string `json:"name,omitempty" yaml:"name,omitempty"`
	Create Call   `json:"create" yaml:"create"`
	// ID, in place of Create, names a record that each user has already, as in
	// {{values.doc}}. Such a record is only ever read.
	ID   string `json:"id,omitempty" yaml:"id,omitempty"`
	Read *Call  `json:"read,omitempty" yaml:"read,omitempty"`
	// URI is the record as a resource.
	URI string `json:"uri,omitempty" yaml:"uri,omitempty"`
	// Update changes the record. Without it, a second Create is the change.
	Update *Call `json:"update,omitempty" yaml:"update,omitempty"`
	// Delete removes the record. With it, probes remove what they made.
	Delete *Call `json:"delete,omitempty" yaml:"delete,omitempty"`
	// List lists the caller's records.
	List *Call `json:"list,omitempty" yaml:"list,omitempty"`
	// Search finds records by their text. Its {{marker}} is the start of the
	// marker looked for, so that a hit differs from an echo of the query.
	Search *Call `json:"search,omitempty" yaml:"search,omitempty"`
	// Complete is an argument that completes to records. Without it, the
	// variables of the server's resource templates are tried.
	Complete *Completion `json:"complete,omitempty" yaml:"complete,omitempty"`
}

// Completion names an argument of a resource template or of a prompt.
type Completion struct {
	Resource string `json:"resource,omitempty" yaml:"resource,omitempty"`
	Prompt   string `json:"prompt,omitempty" yaml:"prompt,omitempty"`
	Argument string `json:"argument" yaml:"argument"`
}

// Handle describes state behind a value that the server issues, such as a
// basket, a browser or the cursor of a tool's own paging.
type Handle struct {
	Name string `json:"name,omitempty" yaml:"name,omitempty"`
	// Open is the call whose result holds the handle.
	Open Call `json:"open" yaml:"open"`
	// Use passes the handle as {{id}}.
	Use Call `json:"use" yaml:"use"`
	// Close releases the handle.
	Close *Call `json:"close,omitempty" yaml:"close,omitempty"`
	// Cursor marks a position in a list of records. Anyone may use a position, so
	// only what comes back with it counts.
	Cursor bool `json:"cursor,omitempty" yaml:"cursor,omitempty"`
}

// Validate reports the first entry that cannot work, by its key in the config.
func (c Config) Validate() error {
	if c.Revision != "" && !slices.Contains(client.Revisions, c.Revision) {
		return fmt.Errorf("probes.revision: unknown revision %q\nhint: use one of %s", c.Revision, strings.Join(client.Revisions, ", "))
	}
	if c.Timeout < 0 || c.Timeout > 0 && c.Timeout < 10*time.Millisecond {
		return fmt.Errorf("probes.timeout: %s is too short\nhint: give a duration with its unit, as in 30s", c.Timeout)
	}
	if c.Quiet < 0 || c.Quiet > 0 && c.Quiet < time.Millisecond {
		return fmt.Errorf("probes.quiet: %s is too short\nhint: give a duration with its unit, as in 200ms", c.Quiet)
	}
	for i, r := range c.Records {
		at := fmt.Sprintf("probes.records[%d]", i)
		if r.Read == nil && r.URI == "" {
			return fmt.Errorf("%s cannot be read back\nhint: give it read, uri or both", at)
		}
		if err := checkPlaceholders(r.URI); err != nil {
			return fmt.Errorf("%s.uri: %w", at, err)
		}
		if err := checkPlaceholders(r.ID); err != nil {
			return fmt.Errorf("%s.id: %w", at, err)
		}
		if r.existing() && r.Create.String() != "" {
			return fmt.Errorf("%s has both create and id\nhint: id is for a record that exists already; the path to a new one's id goes inside create", at)
		}
		if mentions(r.URI, "marker") || r.Read != nil && mentions(r.Read.Resource, "marker") {
			return fmt.Errorf("%s is addressed by its marker, so a leak would look like an echo\n"+
				"hint: use {{id}} as the key, in create too, and keep {{marker}} for the content", at)
		}
		if to := r.Complete; to != nil && (to.Argument == "" || (to.Resource == "") == (to.Prompt == "")) {
			return fmt.Errorf("%s.complete names no argument to complete\nhint: give it argument, and either resource or prompt", at)
		}
	}
	for i, h := range c.Handles {
		if !h.Use.uses("id") {
			return fmt.Errorf("probes.handles[%d].use does not pass the handle\nhint: put {{id}} in its arguments", i)
		}
	}
	for _, named := range c.calls() {
		if err := named.call.validate(); err != nil {
			return fmt.Errorf("%s: %w", named.key, err)
		}
	}
	return nil
}

// keyedCall is a call with its key in the config.
type keyedCall struct {
	key  string
	call Call
}

// calls lists every call in the config.
func (c Config) calls() []keyedCall {
	var all []keyedCall
	add := func(list string, i int, field string, call *Call) {
		if call != nil {
			all = append(all, keyedCall{fmt.Sprintf("probes.%s[%d]%s", list, i, field), *call})
		}
	}
	for i, r := range c.Records {
		if !r.existing() {
			add("records", i, ".create", &r.Create)
		}
		add("records", i, ".read", r.Read)
		add("records", i, ".update", r.Update)
		add("records", i, ".delete", r.Delete)
		add("records", i, ".list", r.List)
		add("records", i, ".search", r.Search)
	}
	for i, h := range c.Handles {
		add("handles", i, ".open", &h.Open)
		add("handles", i, ".use", &h.Use)
		add("handles", i, ".close", h.Close)
	}
	addAll := func(list string, calls []Call) {
		for i := range calls {
			add(list, i, "", &calls[i])
		}
	}
	addAll("delegation", c.Delegation)
	addAll("tasks", c.Tasks)
	addAll("slow", c.Slow)
	addAll("elicitations", c.Elicitations)
	return all
}

func (c Call) validate() error {
	named := slices.DeleteFunc([]string{c.Tool, c.Resource, c.Prompt}, func(s string) bool { return s == "" })
	if len(named) != 1 {
		return errors.New("a call must name one thing\nhint: give it exactly one of tool, resource and prompt")
	}
	if _, err := regexp.Compile(c.IDPattern); err != nil {
		return fmt.Errorf("id_pattern: %w\nhint: write a regular expression with the id as its first group, as in 'note (\\w+)'", err)
	}
	for _, text := range c.texts() {
		if err := checkPlaceholders(text); err != nil {
			return err
		}
	}
	return nil
}

// String names the call for a reader: its tool, prompt or resource.
func (c Call) String() string { return c.Tool + c.Prompt + c.Resource }
