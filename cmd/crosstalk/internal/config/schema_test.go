package config

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/rules"
)

var update = flag.Bool("update", false, "rewrite docs/crosstalk.schema.json")

const (
	docs       = "../../../../docs/"
	schemaFile = docs + "crosstalk.schema.json"
)

type object = map[string]any

// schemaWriter makes the JSON Schema from the structs, with the descriptions in
// the tables of docs/config.md, so that the three cannot drift apart.
type schemaWriter struct {
	t *testing.T
	// rows holds the descriptions that are yet to be used, by key path.
	rows map[string]string
	defs object
}

// shared names the types that occur under several keys and are described once.
var shared = map[reflect.Type]string{reflect.TypeFor[probe.Call](): "CALL", reflect.TypeFor[Source](): "SOURCE", reflect.TypeFor[Header](): "SOURCE"}

func constraints() map[string]object {
	var classes []string
	for _, class := range rules.Classes() {
		classes = append(classes, class.Name)
	}
	return map[string]object{
		"version":                   {"const": 1},
		"require[]":                 {"enum": classes},
		"sharing.default":           {"enum": []string{rules.Ask, rules.Private}},
		"upstreams.NAME.credential": {"enum": []string{rules.Exchange, rules.PerUser, rules.Forwarded, rules.Service, rules.Shared}},
		"upstreams.NAME.actor":      {"enum": []string{rules.ActClaim, rules.ClientClaim, rules.NoActor}},
		"upstreams.NAME.replies[]":  {"required": []string{"match"}},
		"issuers[]":                 {"required": []string{"issuer"}},
		"probes.records[]":          {"anyOf": []object{{"required": []string{"create"}}, {"required": []string{"id"}}}},
		"probes.handles[]":          {"required": []string{"open", "use"}},
		"waivers[]":                 {"required": []string{"finding", "reason", "until"}},
		"waivers[].finding":         {"pattern": "^[0-9a-f]{12}$"},
		"waivers[].until":           {"format": "date"},
	}
}

func (w *schemaWriter) of(t reflect.Type, path string) object {
	if name := shared[t]; name != "" && path != name {
		if w.defs[name] == nil {
			w.defs[name] = w.of(t, name)
		}
		return object{"$ref": "#/$defs/" + name}
	}
	schema := w.shapeOf(t, path)
	for key, value := range constraints()[path] {
		schema[key] = value
	}
	return schema
}

func (w *schemaWriter) shapeOf(t reflect.Type, path string) object {
	named := func(values object) object {
		return object{"type": []string{"object", "null"}, "additionalProperties": values}
	}
	switch t {
	case durationType:
		return object{"type": "string", "pattern": `^([0-9.]+(ns|us|ms|s|m|h))+$`}
	case programType:
		return object{"type": []string{"string", "array"}, "items": object{"type": "string"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return w.of(t.Elem(), path)
	case reflect.Interface:
		return object{}
	case reflect.Map:
		return named(w.of(t.Elem(), path+".NAME"))
	case reflect.Slice:
		if isNamed(t.Elem()) {
			return named(w.of(t.Elem(), path+".NAME"))
		}
		list := object{"type": []string{"array", "null"}, "items": w.of(t.Elem(), path+"[]")}
		if t.Elem().Kind() == reflect.String {
			list["type"] = []string{"array", "string", "null"}
		}
		return list
	case reflect.Struct:
		properties := object{}
		keys, fields := keysOf(t)
		for _, key := range keys {
			property := w.of(fields[key].Type, join(path, key))
			property["description"] = w.describe(join(path, key))
			properties[key] = property
		}
		return object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.String:
		return object{"type": []string{"string", "number"}}
	}
	return object{"type": "integer"}
}

var link = regexp.MustCompile(`\[([^]]+)\]\([^)]+\)`)

func (w *schemaWriter) describe(path string) string {
	text, ok := w.rows[path]
	if !ok {
		w.t.Errorf("docs/config.md has no row for `%s`", path)
	}
	delete(w.rows, path)
	return link.ReplaceAllString(strings.ReplaceAll(text, "`", ""), "$1")
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTheSchemaAndTheDocsFollowTheStructs(t *testing.T) {
	w := &schemaWriter{t: t, rows: map[string]string{}, defs: object{}}
	for _, row := range regexp.MustCompile("(?m)^\\| `([\\w.\\[\\]]+)` \\| (.+) \\|$").FindAllStringSubmatch(read(t, docs+"config.md"), -1) {
		w.rows[row[1]] = row[2]
	}
	schema := w.of(reflect.TypeFor[Config](), "")
	schema["$schema"], schema["title"], schema["$defs"] = "https://json-schema.org/draft/2020-12/schema", DefaultFile, w.defs
	for path := range w.rows {
		t.Errorf("docs/config.md describes `%s`, which is no key", path)
	}
	var want bytes.Buffer
	encoder := json.NewEncoder(&want)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(schema); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(schemaFile, want.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if read(t, schemaFile) != want.String() {
		t.Error("the schema is out of date; run: go test ./cmd/crosstalk/internal/config -update")
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	cases := map[string]bool{
		fullText(t): true, "login:\nidentities: {alice: , bob: {token_command: a b}}": true,
		"traget: x": false, "require: [dta]": false, "upstreams: {a: {actor: me}}": false, "probes: {timeout: 5}": false,
		"probes: {tasks: [{tol: a}]}": false, "waivers: [{finding: 3f9c1e0a52b7}]": false,
	}
	// So every example of a config in the manual is checked by both.
	pages, _ := filepath.Glob(docs + "*.md")
	keys, _ := keysOf(reflect.TypeFor[Config]())
	example := regexp.MustCompile("(?s)```yaml\n((?:" + strings.Join(keys, "|") + "):.*?)```")
	for _, page := range append(pages, docs+"../README.md") {
		for _, found := range example.FindAllStringSubmatch(read(t, page), -1) {
			cases[found[1]] = true
		}
	}
	for text, valid := range cases {
		tree, bad := parseTree(text)
		if bad != nil {
			t.Errorf("%v in:\n%s", bad.in("example"), text)
			continue
		}
		_, loadErr := Parse("example", text)
		if schemaErr := schema.Validate(tree.plain()); (loadErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("loader: %v\nschema: %v\nfor:\n%s", loadErr, schemaErr, text)
		}
	}
}
