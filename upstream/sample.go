package upstream

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	// Past maxSample values, or maxOptional levels, a reply has only what is required.
	maxSample   = 4096
	maxOptional = 8
	// sampleNumber is the id, count and amount of everything that is made up.
	sampleNumber = 1
)

var (
	formats = map[string]string{
		"date-time": "2026-01-02T03:04:05Z", "date": "2026-01-02", "time": "03:04:05Z", "duration": "PT1H",
		"uuid": "00000000-0000-4000-8000-000000000001", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "hostname": "api.invalid",
		"int32": "1", "int64": "1", "uint64": "1", "decimal": "1",
	}
	// A client that is given one of these asks for another page, or gives up.
	leadsOn   = regexp.MustCompile(`(?i)^(next|prev)|cursor$|^errors?$|page_?token$`).MatchString
	affirms   = regexp.MustCompile(`(?i)^(ok|success|is_?last|last)$`).MatchString
	isNoProse = regexp.MustCompile(`^[\d\s.:+TZ/-]+$`).MatchString
)

// sampler makes up values that fit a schema, with the holder's marker as their text.
type sampler struct {
	text string
	room int
	// within holds the schemas around the one at hand.
	within []*openapi3.Schema
}

// own returns a copy of a value from the description, which the answer may change.
func own(value any) any {
	data, _ := json.Marshal(value) // what has no JSON form becomes null
	return decode(data)
}

func (s *sampler) body(media *openapi3.MediaType) any {
	var value any
	if media != nil {
		if media.Schema != nil && media.Schema.Value != nil && !media.Schema.Value.IsEmpty() {
			value = s.value("", media.Schema)
		}
		if value == nil {
			value = own(media.Example)
		}
		for _, name := range slices.Sorted(maps.Keys(media.Examples)) {
			if example := media.Examples[name]; value == nil && example != nil && example.Value != nil {
				value = own(example.Value.Value)
			}
		}
	}
	if members, ok := value.(object); value == nil || ok && len(members) == 0 {
		return object{"marker": s.text}
	}
	return value
}

// value returns nil where a schema comes round to itself.
func (s *sampler) value(name string, ref *openapi3.SchemaRef) any {
	if ref == nil || ref.Value == nil || slices.Contains(s.within, ref.Value) || s.room < -maxSample {
		return nil
	}
	schema := ref.Value
	s.room, s.within = s.room-1, append(s.within, schema)
	defer func() { s.within = s.within[:len(s.within)-1] }()

	if fixed := slices.DeleteFunc(append([]any{schema.Const}, schema.Enum...), func(v any) bool { return v == nil }); len(fixed) > 0 {
		return own(fixed[0])
	}
	var parts []any
	for _, part := range schema.AllOf {
		parts = append(parts, s.value(name, part))
	}
	for _, choice := range slices.Concat(schema.OneOf, schema.AnyOf) {
		if value := s.value(name, choice); value != nil {
			parts = append(parts, value)
			break
		}
	}
	kinds := slices.DeleteFunc(slices.Clone(schema.Type.Slice()), func(kind string) bool { return kind == "null" })
	kind := cmp.Or(kinds...)
	if kind == "object" || kind == "" && len(schema.Properties) > 0 {
		parts = append(parts, s.object(schema))
	}
	if combined := len(schema.AllOf)+len(schema.OneOf)+len(schema.AnyOf) > 0; len(parts) > 0 || combined && kind == "" {
		if value := merged(parts); kind == "" || kind == "object" || value != s.text && value != nil {
			return value
		}
	}
	var example any
	for _, given := range append([]any{schema.Example, schema.Default}, schema.Examples...) {
		if example == nil {
			example = given
		}
	}
	switch {
	case kind == "array" || schema.Items != nil:
		return s.array(name, schema)
	case kind == "integer" || kind == "number":
		return number(schema)
	case kind == "boolean":
		return affirms(name) || example == true && !strings.HasPrefix(name, "has")
	case kind == "" && schema.Type.Includes("null"):
		return nil
	}
	return s.string(schema, example)
}

// merged joins the objects among a schema's parts, or else returns its first part.
func merged(parts []any) (value any) {
	all := object{}
	for _, part := range parts {
		if members, ok := part.(object); ok {
			maps.Copy(all, members)
			value = all
		} else if value == nil {
			value = part
		}
	}
	return value
}

func (s *sampler) object(schema *openapi3.Schema) object {
	members := object{}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property, required := schema.Properties[name], slices.Contains(schema.Required, name)
		if property == nil || property.Value == nil || property.Value.WriteOnly || !required && (leadsOn(name) || s.room < 0 || len(s.within) > maxOptional) {
			continue
		}
		value := s.value(name, property)
		if _, isText := value.(string); isText && leadsOn(name) {
			if value = ""; property.Value.PermitsNull() || len(property.Value.AnyOf) > 1 {
				value = nil
			}
		}
		if value != nil || required {
			members[name] = value
		}
	}
	if len(schema.Properties) == 0 {
		if value := s.value("", schema.AdditionalProperties.Schema); value != nil {
			members["key"] = value
		}
	}
	return members
}

func (s *sampler) array(name string, schema *openapi3.Schema) []any {
	items := []any{}
	for _, item := range schema.PrefixItems {
		items = append(items, s.value(name, item))
	}
	for len(items) < int(min(max(schema.MinItems, 1), 64)) && (schema.MaxItems == nil || *schema.MaxItems > 0) && !leadsOn(name) {
		item := s.value(name, schema.Items)
		if item == nil {
			break
		}
		items = append(items, item)
	}
	return items
}

func number(schema *openapi3.Schema) float64 {
	n := float64(sampleNumber)
	if schema.Max != nil {
		if n = min(n, *schema.Max); n == *schema.Max && schema.ExclusiveMax.IsTrue() {
			n--
		}
	}
	if bound := schema.ExclusiveMax.Value; bound != nil && n >= *bound {
		n = *bound - 1
	}
	if schema.Min != nil {
		if n = max(n, *schema.Min); n == *schema.Min && schema.ExclusiveMin.IsTrue() {
			n++
		}
	}
	if bound := schema.ExclusiveMin.Value; bound != nil && n <= *bound {
		n = *bound + 1
	}
	if step := schema.MultipleOf; step != nil && *step > 0 {
		n = math.Ceil(n / *step) * *step
	}
	return n
}

func (s *sampler) string(schema *openapi3.Schema, example any) string {
	text := s.text
	switch given, _ := example.(string); {
	case formats[schema.Format] != "":
		return formats[schema.Format]
	case isNoProse(given): // a date or a number, though the description does not say so
		return given
	case schema.Format == "email":
		text += "@api.invalid"
	case strings.HasPrefix(schema.Format, "ur") || strings.HasPrefix(given, "http"):
		text = "https://api.invalid/" + text
	case schema.Format == "byte":
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	text += strings.Repeat("-", max(0, int(min(schema.MinLength, 4096))-len(text)))
	fits, err := regexp.MatchString(schema.Pattern, text)
	if (fits || err != nil) && (schema.MaxLength == nil || uint64(len(text)) <= *schema.MaxLength) {
		return text
	}
	if given, ok := example.(string); ok {
		return given
	}
	return strings.Repeat("x", int(min(max(schema.MinLength, 1), 4096)))
}
