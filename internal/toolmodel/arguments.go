package toolmodel

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Values gives slots their values, by path.
type Values map[string]any

// Several is the value of a slot in an array: one for each element.
type Several []any

// Build returns arguments that hold the values, and a sample in each other slot
// that the schema requires. An error says how they break the schema.
func (o *Operation) Build(values Values) (map[string]any, error) {
	if o.Err != nil {
		return nil, o.Err
	}
	arguments, _ := o.root.build(values, 0).(map[string]any)
	if o.schema == nil {
		return arguments, nil
	}
	text, err := json.Marshal(arguments)
	if err != nil {
		return arguments, err
	}
	plain, _ := jsonschema.UnmarshalJSON(strings.NewReader(string(text))) // it has just been encoded
	if err := o.schema.Validate(plain); err != nil {
		return arguments, fmt.Errorf("no arguments were found that fit its schema: %s", lastLine(err))
	}
	return arguments, nil
}

// given returns how many values the node has been given.
func (n *node) given(values Values) (most int) {
	if several, ok := values[n.path].(Several); ok {
		return len(several)
	}
	if _, ok := values[n.path]; ok {
		return 1
	}
	if n.item != nil {
		return n.item.given(values)
	}
	for _, p := range n.properties {
		most = max(most, p.given(values))
	}
	return most
}

// build makes the node's value, as part of the element index of its array.
func (n *node) build(values Values, index int) any {
	value, given := values[n.path]
	if several, ok := value.(Several); ok {
		value = several[min(index, len(several)-1)]
	}
	switch {
	case given && n.slot != nil:
		return n.slot.convert(value)
	case given:
		return value
	case n.slot != nil:
		return n.slot.Sample(index)
	case n.object:
		object := map[string]any{}
		for _, p := range n.properties {
			if p.required || p.given(values) > 0 {
				object[p.name] = p.build(values, index)
			}
		}
		return object
	}
	items := []any{}
	if n.item != nil {
		for i := range max(1, n.leastItems, n.given(values)) {
			items = append(items, n.item.build(values, i))
		}
	}
	return items
}

// Flatten is the reverse of Build. It leaves out what the schema does not name.
func (o *Operation) Flatten(arguments map[string]any) Values {
	values := Values{}
	if o.root != nil {
		o.root.flatten(arguments, values)
	}
	return values
}

func (n *node) flatten(value any, into Values) {
	object, isObject := value.(map[string]any)
	items, isArray := value.([]any)
	switch {
	case value == nil:
	case isObject && n.object:
		named := false
		for _, p := range n.properties {
			named = named || object[p.name] != nil
			p.flatten(object[p.name], into)
		}
		if !named && n.path != "" {
			into[n.path] = value
		}
	case isArray && n.item != nil && len(items) > 0:
		for _, item := range items {
			n.item.flatten(item, into)
		}
	default:
		switch earlier := into[n.path].(type) {
		case nil:
			into[n.path] = value
		case Several:
			into[n.path] = append(earlier, value)
		default:
			into[n.path] = Several{earlier, value}
		}
	}
}

var wholeNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)$`)

// convert gives an id the slot's type, since a server may return 7 and want "7",
// or mention 7 in prose and want a number.
func (s *Slot) convert(value any) any {
	switch value := value.(type) {
	case json.Number, int:
		if s.Type == "string" && len(s.Choices) == 0 {
			return fmt.Sprint(value)
		}
	case string:
		if s.Numeric() && wholeNumber.MatchString(value) {
			return json.Number(value)
		}
	}
	return value
}

// Numeric reports whether the slot takes a number.
func (s *Slot) Numeric() bool { return s.Type == "integer" || s.Type == "number" }

// Fits reports whether the slot's own schema allows a value.
func (s *Slot) Fits(value any) bool {
	value = s.convert(value)
	for _, part := range s.parts {
		// The parts that stand for a choice of constants were not compiled.
		if part.Location != "" && part.Validate(value) != nil {
			return false
		}
	}
	return true
}
