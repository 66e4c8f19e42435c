package toolmodel

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"
)

// ToolOf is Tool for an entry that has been decoded.
func ToolOf(entry any) *Operation {
	text, _ := json.Marshal(entry) // it was read from JSON
	return Tool(gjson.ParseBytes(text))
}

// Misfit is an argument that a server is all but sure to refuse.
type Misfit struct {
	// Path is its place, as in file.path or items.0.id.
	Path string
	// Missing says that it is required and left out.
	Missing bool
	// Choices, if set, lists what Value should be. If neither is set, the schema has no such argument.
	Value   any
	Choices []any
}

// Misfits compares arguments that somebody wrote with the schema. It passes over
// types, formats and bounds, which many servers do not hold callers to.
func (o *Operation) Misfits(arguments map[string]any) (found []Misfit) {
	text, err := json.Marshal(arguments)
	if o.Err != nil || o.schema == nil || err != nil {
		return nil
	}
	plain, _ := jsonschema.UnmarshalJSON(strings.NewReader(string(text))) // it has just been encoded
	if arguments == nil {
		plain = map[string]any{}
	}
	if failure, ok := errors.AsType[*jsonschema.ValidationError](o.schema.Validate(plain)); ok {
		found = misfitsIn(failure)
	}
	// A schema that is silent on further arguments allows them, but one is nearly always a slip.
	if o.schema.AdditionalProperties == nil && len(o.schema.Properties) > 0 {
		for name := range arguments {
			if o.schema.Properties[name] == nil && !slices.ContainsFunc(o.root.properties, func(p *node) bool { return p.name == name }) {
				found = append(found, Misfit{Path: name})
			}
		}
	}
	slices.SortFunc(found, func(a, b Misfit) int { return strings.Compare(a.Path, b.Path) })
	return found
}

func misfitsIn(failure *jsonschema.ValidationError) (found []Misfit) {
	at := func(name ...string) string { return strings.Join(slices.Concat(failure.InstanceLocation, name), ".") }
	causes := failure.Causes
	switch k := failure.ErrorKind.(type) {
	case *kind.Required:
		for _, name := range k.Missing {
			found = append(found, Misfit{Path: at(name), Missing: true})
		}
	case *kind.AdditionalProperties:
		for _, name := range k.Properties {
			found = append(found, Misfit{Path: at(name)})
		}
	case *kind.Enum:
		found = append(found, Misfit{Path: at(), Value: k.Got, Choices: k.Want})
	case *kind.AnyOf, *kind.OneOf:
		// It is plain which branch was meant only if the others are of another type.
		causes = slices.DeleteFunc(slices.Clone(causes), func(c *jsonschema.ValidationError) bool {
			_, otherType := c.ErrorKind.(*kind.Type)
			return otherType
		})
		if len(causes) > 1 {
			return nil
		}
	}
	for _, cause := range causes {
		found = append(found, misfitsIn(cause)...)
	}
	return found
}
