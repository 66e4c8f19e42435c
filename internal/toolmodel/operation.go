// Package toolmodel says what a server's tools, prompts and resource templates
// take and give: their arguments at any depth, values that fit those, and the
// fields of a reply that may refer to something.
//
// It sends nothing and loads nothing. What it reads from a name is a guess, fit
// for choosing what to try and never for a verdict. No schema makes it hang: one
// that is invalid, huge or without end leaves an error in its operation.
package toolmodel

import (
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"github.com/yosida95/uritemplate/v3"
)

// The methods that use an operation.
const (
	CallTool     = "tools/call"
	GetPrompt    = "prompts/get"
	ReadResource = "resources/read"
)

// Operation is a tool, a prompt or a resource template.
type Operation struct {
	Method string
	// Name is the tool's or the prompt's name, or the URI template.
	Name        string
	Description string
	// ReadOnly, Destructive and OpenWorld are the server's hints; nil if it gave none.
	ReadOnly, Destructive, OpenWorld *bool
	// Action and Nouns are guessed from the name. Words is all of it.
	Action       Action
	Nouns, Words []string
	// Slots lists the arguments in the schema's order.
	Slots []*Slot
	// Err says why no arguments can be made.
	Err error

	described []string // the words of Description
	root      *node
	schema    *jsonschema.Schema
	template  *uritemplate.Template
}

// Slot is one argument that is neither an object nor an array, at any depth.
type Slot struct {
	// Path is its place, as in file.path or items[].id, and Words the last name there.
	Path  string
	Words []string
	// Type is string, integer, number or boolean.
	Type        string
	Description string
	// Required says that no call is valid without it, and Many that it is within an array.
	Required, Many bool
	// Choices lists all the values that it may have, if they are few.
	Choices []any
	Default any
	// Examples holds values that are likely to be accepted, best first.
	Examples []Example
	Format   string
	// Base64 says that its text must be encoded.
	Base64 bool

	described []string // the words of Description
	parts     []*jsonschema.Schema
}

// Source says how something was learned. A lower one is more to be trusted.
type Source int

// The sources.
const (
	FromConfig Source = iota
	FromRecording
	FromReply
	FromSchema
	FromName
)

// Example is a value for a slot.
type Example struct {
	Value  any
	Source Source
}

// Tool reads an entry of tools/list.
func Tool(entry gjson.Result) *Operation {
	hint := func(name string) *bool {
		if value := entry.Get("annotations." + name); value.IsBool() {
			return new(value.Bool())
		}
		return nil
	}
	o := &Operation{
		Method: CallTool, Name: entry.Get("name").Str, Description: entry.Get("description").Str,
		ReadOnly: hint("readOnlyHint"), Destructive: hint("destructiveHint"), OpenWorld: hint("openWorldHint"),
	}
	o.readName()
	o.Err = o.readSchema(entry.Get("inputSchema"))
	return o
}

// Prompt reads an entry of prompts/list.
func Prompt(entry gjson.Result) *Operation {
	o := newRead(GetPrompt, entry.Get("name").Str, entry)
	for _, argument := range entry.Get("arguments").Array() {
		o.addText(argument.Get("name").Str, argument.Get("description").Str, argument.Get("required").Bool())
	}
	return o
}

// Resource reads an entry of resources/templates/list or of resources/list.
func Resource(entry gjson.Result) *Operation {
	if uri := entry.Get("uri"); uri.Exists() {
		return newRead(ReadResource, uri.Str, entry)
	}
	o := newRead(ReadResource, entry.Get("uriTemplate").Str, entry)
	template, err := uritemplate.New(o.Name)
	if err != nil {
		o.Err = fmt.Errorf("its URI template is invalid: %w", err)
		return o
	}
	o.template = template
	beforeQuery, _, _ := strings.Cut(o.Name, "{?")
	for _, name := range template.Varnames() {
		o.addText(name, "", strings.Contains(beforeQuery, name))
	}
	return o
}

func newRead(method, name string, entry gjson.Result) *Operation {
	o := &Operation{Method: method, Name: name, Description: entry.Get("description").Str, ReadOnly: new(true), root: &node{object: true}}
	o.readName()
	return o
}

func (o *Operation) addText(name, description string, required bool) {
	slot := &Slot{Path: name, Words: Words(name), Type: "string", Description: description, Required: required}
	slot.readDescription()
	o.Slots = append(o.Slots, slot)
	o.root.properties = append(o.root.properties, &node{name: name, path: name, required: required, slot: slot})
}

// String is tool:NAME, prompt:NAME or the URI template.
func (o *Operation) String() string {
	return map[string]string{CallTool: "tool:", GetPrompt: "prompt:"}[o.Method] + o.Name
}

// URI fills a resource's template.
func (o *Operation) URI(arguments map[string]any) string {
	if o.template == nil {
		return o.Name
	}
	values := uritemplate.Values{}
	for name, value := range arguments {
		values.Set(name, uritemplate.String(fmt.Sprint(value)))
	}
	uri, _ := o.template.Expand(values) // only a list or a map can fail to expand
	return uri
}

// Covers reports whether a URI is the resource's, or fits its template.
func (o *Operation) Covers(uri string) bool {
	return o.Name == uri || o.template != nil && o.template.Regexp().MatchString(uri)
}
