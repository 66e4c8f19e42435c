package toolmodel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/wire"
)

const (
	largestSchema = 256 << 10
	deepestSchema = 64
	// mostParts bounds a schema with its references followed, and so also the work of validating.
	mostParts = 5000
)

// Why a schema is of no use.
var (
	ErrHuge      = errors.New("its schema is too large")
	ErrRecursive = errors.New("its schema requires a value that contains itself")
	ErrInvalid   = errors.New("its schema is invalid")
)

// node is an object, an array or a slot.
type node struct {
	name, path string
	required   bool
	object     bool
	properties []*node
	item       *node
	leastItems int
	slot       *Slot
}

// anyText stands in for a pattern that only ECMAScript can run.
type anyText struct{}

func (anyText) String() string          { return "" }
func (anyText) MatchString(string) bool { return true }

func compile(text string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // a server's $ref must open no file
	c.AssertFormat()
	c.AssertContent()
	for _, name := range []string{"byte", "base64"} {
		c.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
	}
	c.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) {
		if re, err := regexp.Compile(pattern); err == nil {
			return re, nil
		}
		return anyText{}, nil
	})
	const address = "https://tool.invalid/schema"
	if err := c.AddResource(address, document); err != nil {
		return nil, err
	}
	return c.Compile(address)
}

func (o *Operation) readSchema(input gjson.Result) (err error) {
	text := input.Raw
	if input.Type == gjson.Null {
		text = "{}"
	}
	if len(text) > largestSchema || wire.NestsDeeper([]byte(text), deepestSchema) {
		return ErrHuge
	}
	if o.schema, err = compile(text); err != nil {
		return fmt.Errorf("%w: %s", ErrInvalid, lastLine(err))
	}
	w := &walker{text: text}
	root := &node{required: true}
	if err := w.walk(root, []*jsonschema.Schema{o.schema}, nil); err != nil {
		return err
	}
	o.root = root
	o.collect(root, true, false)
	return nil
}

// lastLine is the most exact of the reasons that the library gives.
func lastLine(err error) string {
	text := err.Error()
	return fmt.Sprintf("%.160s", strings.TrimLeft(text[strings.LastIndex(text, "\n")+1:], " -"))
}

func (o *Operation) collect(n *node, required, many bool) {
	switch {
	case n.slot != nil:
		n.slot.Required, n.slot.Many = required, many
		o.Slots = append(o.Slots, n.slot)
	case n.item != nil:
		o.collect(n.item, required, true)
	}
	for _, p := range n.properties {
		o.collect(p, required && p.required, many)
	}
}

// walker turns a compiled schema into nodes.
type walker struct {
	text  string
	parts int
}

// expand lists the schemas that a value must meet, taking one branch of each choice.
func (w *walker) expand(s *jsonschema.Schema, within []*jsonschema.Schema) (all []*jsonschema.Schema, err error) {
	if s == nil {
		return nil, nil
	}
	if w.parts++; w.parts > mostParts {
		return nil, ErrHuge
	}
	if slices.Contains(within, s) {
		return nil, ErrRecursive
	}
	all, within = []*jsonschema.Schema{s}, append(slices.Clip(within), s)
	for _, part := range append([]*jsonschema.Schema{s.Ref}, s.AllOf...) {
		more, err := w.expand(part, within)
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	for _, condition := range []*jsonschema.Schema{s.Not, s.If, s.Then, s.Else} {
		if _, err := w.expand(condition, within); errors.Is(err, ErrHuge) {
			return nil, err
		}
	}
	var chosen []*jsonschema.Schema
	var constants []any
	for _, branch := range slices.Concat(s.AnyOf, s.OneOf) {
		more, branchErr := w.expand(branch, within)
		if errors.Is(branchErr, ErrHuge) {
			return nil, branchErr
		}
		if err = cmp.Or(err, branchErr); branchErr == nil && typeOf(more) != "null" {
			if constants = append(constants, choicesOf(more)...); chosen == nil {
				chosen = more
			}
		}
	}
	if chosen == nil {
		return all, err
	}
	if len(choicesOf(chosen)) > 0 {
		all = append(all, &jsonschema.Schema{Enum: &jsonschema.Enum{Values: constants}})
		chosen = []*jsonschema.Schema{{Types: chosen[0].Types}}
	}
	return append(all, chosen...), nil
}

func typeOf(parts []*jsonschema.Schema) string {
	for _, s := range parts {
		switch {
		case s.Types != nil:
			types := s.Types.ToStrings()
			return cmp.Or(append(slices.DeleteFunc(types, func(t string) bool { return t == "null" }), "null")...)
		case len(s.Properties) > 0:
			return "object"
		case itemsOf(s) != nil:
			return "array"
		}
	}
	return "string"
}

func choicesOf(parts []*jsonschema.Schema) []any {
	for _, s := range parts {
		if s.Const != nil {
			return []any{*s.Const}
		}
		if s.Enum != nil {
			return slices.DeleteFunc(slices.Clone(s.Enum.Values), func(v any) bool { return v == nil })
		}
	}
	return nil
}

func itemsOf(s *jsonschema.Schema) *jsonschema.Schema {
	items, _ := s.Items.(*jsonschema.Schema)
	if len(s.PrefixItems) > 0 {
		return s.PrefixItems[0]
	}
	return cmp.Or(s.Items2020, items)
}

func (w *walker) walk(n *node, schemas, within []*jsonschema.Schema) error {
	var parts []*jsonschema.Schema
	for _, s := range schemas {
		more, err := w.expand(s, within)
		if err != nil {
			return err
		}
		parts = append(parts, more...)
	}
	within = slices.Concat(within, parts)
	switch kind := typeOf(parts); {
	case kind == "object" || n.path == "":
		return w.walkObject(n, parts, within)
	case kind == "array":
		var items []*jsonschema.Schema
		for _, s := range parts {
			if items = append(items, itemsOf(s)); s.MinItems != nil {
				n.leastItems = *s.MinItems
			}
		}
		if n.leastItems > mostParts {
			return ErrHuge
		}
		n.item = &node{name: n.name, path: n.path + "[]", required: true}
		err := w.walk(n.item, items, within)
		if errors.Is(err, ErrRecursive) && n.leastItems == 0 {
			n.item, err = nil, nil
		} else if err == nil && n.item.slot != nil && n.item.slot.Description == "" {
			n.item.slot.Description = parts[0].Description
			n.item.slot.readDescription()
		}
		return err
	default:
		n.slot = newSlot(n, kind, parts)
		return nil
	}
}

func (w *walker) walkObject(n *node, parts, within []*jsonschema.Schema) error {
	n.object = true
	properties := map[string][]*jsonschema.Schema{}
	var required []string
	var other *jsonschema.Schema
	closed := n.path == ""
	for _, s := range parts {
		for name, property := range s.Properties {
			properties[name] = append(properties[name], property)
		}
		required, closed = append(required, s.Required...), closed || s.AdditionalProperties == false
		if schema, ok := s.AdditionalProperties.(*jsonschema.Schema); ok {
			other = schema
		}
	}
	if len(properties)+len(required) == 0 && !closed {
		// An object that takes anything can hold a text.
		required = []string{"text"}
	}
	for _, name := range required {
		if properties[name] == nil {
			properties[name] = []*jsonschema.Schema{other}
		}
	}
	if len(properties) > mostParts {
		return ErrHuge
	}
	place := map[string]int{}
	for name := range properties {
		place[name] = strings.Index(w.text, `"`+name+`":`)
	}
	for _, name := range slices.SortedFunc(maps.Keys(properties), func(a, b string) int { return cmp.Or(place[a]-place[b], cmp.Compare(a, b)) }) {
		p := &node{name: name, path: strings.TrimPrefix(n.path+"."+name, "."), required: slices.Contains(required, name)}
		if err := w.walk(p, properties[name], within); err == nil {
			n.properties = append(n.properties, p)
		} else if p.required || errors.Is(err, ErrHuge) {
			return err
		}
	}
	return nil
}

func newSlot(n *node, kind string, parts []*jsonschema.Schema) *Slot {
	slot := &Slot{Path: n.path, Words: Words(n.name), Type: kind, Choices: choicesOf(parts), parts: parts}
	if kind == "boolean" && slot.Choices == nil {
		slot.Choices = []any{false, true}
	}
	for _, s := range parts {
		slot.Description = cmp.Or(slot.Description, s.Description)
		if s.Default != nil && slot.Default == nil {
			slot.Default = *s.Default
		}
		if s.Format != nil {
			slot.Format = s.Format.Name
		}
		slot.Base64 = slot.Base64 || s.ContentEncoding != nil || slot.Format == "byte" || slot.Format == "base64"
		for _, example := range s.Examples {
			slot.Suggest(example, FromSchema)
		}
	}
	slot.readDescription()
	return slot
}
