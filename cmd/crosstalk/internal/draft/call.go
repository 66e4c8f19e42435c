package draft

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
)

// call writes a call of the tool with {{id}} in key and {{marker}} in text, either
// of which may be nil, and a plausible value in every other required parameter.
func (t *tool) call(key, text *param, idPath string) string {
	var arguments, invented []string
	for i := range t.params {
		p := &t.params[i]
		var value string
		switch {
		case p == key:
			value = `"{{id}}"`
		case p == text:
			value = `"{{marker}}"`
		case p.required:
			value = example(p.schema)
			invented = append(invented, config.Quote(p.name))
		default:
			continue
		}
		arguments = append(arguments, config.Quote(p.name)+": "+value)
	}
	line := "{tool: " + config.Quote(t.Name)
	if len(arguments) > 0 {
		line += ", arguments: {" + strings.Join(arguments, ", ") + "}"
	}
	if idPath != "" {
		line += ", id: " + config.Quote(idPath)
	}
	line += "}"
	if len(invented) > 0 {
		line += "  # check " + strings.Join(invented, ", ")
	}
	return line
}

// example returns, as YAML, a value that a schema is likely to accept.
func example(schema gjson.Result) string {
	for _, path := range []string{"const", "default", "enum.0", "examples.0", "minimum"} {
		switch value := schema.Get(path); value.Type {
		case gjson.String:
			return config.Quote(value.Str)
		case gjson.Number, gjson.True, gjson.False:
			return value.String()
		}
	}
	switch kind(schema) {
	case "integer", "number":
		return "1"
	case "boolean":
		return "false"
	case "array":
		return "[]"
	case "object":
		return "{}"
	}
	byFormat := map[string]string{"date": "2030-01-01", "date-time": "2030-01-01T00:00:00Z", "email": "test@example.com", "uri": "https://example.com/"}
	if value, ok := byFormat[schema.Get("format").Str]; ok {
		return config.Quote(value)
	}
	return "test"
}
