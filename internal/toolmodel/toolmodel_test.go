package toolmodel_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

func tool(name, schema string) *toolmodel.Operation {
	return toolmodel.Tool(gjson.Parse(fmt.Sprintf(`{"name":%q,"inputSchema":%s}`, name, schema)))
}

func TestBuildsNestedArguments(t *testing.T) {
	op := tool("upload", `{"type":"object","required":["file","items"],"$defs":{"File":{"type":"object","required":["path"],
		"properties":{"path":{"type":"string"},"inner":{"$ref":"#/$defs/File"}}}},"properties":{"file":{"allOf":[{"$ref":"#/$defs/File"}]},
		"items":{"type":"array","items":{"type":"object","required":["id","size"],"properties":{"id":{"type":"integer"},"size":{"anyOf":[{"const":"s"},{"const":"m"}]}}}},
		"note":{"anyOf":[{"type":"null"},{"type":"string"}]}}}`)
	var slots []string
	for _, s := range op.Slots {
		slots = append(slots, fmt.Sprint(s.Path, " ", s.Type, " ", s.Required))
	}
	if got, want := strings.Join(slots, ", "), "file.path string true, items[].id integer true, items[].size string true, note string false"; got != want {
		t.Errorf("got %s", got)
	}
	arguments, err := op.Build(toolmodel.Values{"file.path": "a.txt", "items[].id": toolmodel.Several{"7", "8"}})
	text, _ := json.Marshal(arguments)
	if want := `{"file":{"path":"a.txt"},"items":[{"id":7,"size":"s"},{"id":8,"size":"m"}]}`; err != nil || string(text) != want {
		t.Errorf("got %s, %v", text, err)
	}
	if got := fmt.Sprint(op.Flatten(arguments)); got != "map[file.path:a.txt items[].id:[7 8] items[].size:[s m]]" {
		t.Errorf("flattened to %s", got)
	}
	if _, err := op.Build(toolmodel.Values{"items[].id": "seven"}); err == nil {
		t.Error("a text passed for an integer")
	}
}

func TestSamplesFit(t *testing.T) {
	for _, schema := range []string{
		`{"type":"string","pattern":"^[A-Z]{2,5}-\\d+$"}`, `{"type":"string","minLength":40}`, `{"type":"string","maxLength":2}`,
		`{"type":"string","pattern":"^(?!x).+"}`, `{"type":"string","format":"date-time"}`, `{"type":"string","format":"uuid"}`,
		`{"type":"integer","exclusiveMinimum":10}`, `{"type":"number","exclusiveMaximum":1,"exclusiveMinimum":0}`, `{"type":"integer","multipleOf":15}`,
		`{"type":"array","minItems":3,"uniqueItems":true,"items":{"type":"string"}}`, `{"type":"object"}`, `{"type":["null","boolean"]}`, `{}`,
	} {
		if _, err := tool("t", `{"required":["a"],"properties":{"a":`+schema+`}}`).Build(nil); err != nil {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestBadSchemas(t *testing.T) {
	var doubling []string
	for i := range 40 {
		doubling = append(doubling, fmt.Sprintf(`"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	for schema, want := range map[string]error{
		`{"required":["a"],"properties":{"a":{"$ref":"#"}}}`: toolmodel.ErrRecursive,
		`{"$ref":"#"}`: toolmodel.ErrRecursive,
		`{"$ref":"#/$defs/d0","$defs":{"d40":{},` + strings.Join(doubling, ",") + `}}`: toolmodel.ErrHuge,
		strings.Repeat(`{"not":`, 500) + "{}" + strings.Repeat("}", 500):               toolmodel.ErrHuge,
		`{"properties":{"a":{"type":"array","minItems":1000000000}}}`:                  toolmodel.ErrHuge,
		`{"type":"thing"}`:             toolmodel.ErrInvalid,
		`{"$ref":"#/$defs/missing"}`:   toolmodel.ErrInvalid,
		`{"$ref":"other-schema.json"}`: toolmodel.ErrInvalid,
	} {
		if _, err := tool("t", schema).Build(nil); !errors.Is(err, want) {
			t.Errorf("%.60s: got %v, want %v", schema, err, want)
		}
	}
}

func TestFindsIDsInReplies(t *testing.T) {
	for result, path := range map[string]string{
		`{"structuredContent":{"note":{"id":417}}}`:                     "structuredContent.note.id",
		`{"content":[{"text":"{\"id\": \"417\"}"}]}`:                    "content.0.text.id",
		`{"content":[{"text":"On 2031-01-02 we saved order #417."}]}`:   "content.0.text",
		`{"content":[{"text":"Saved.\nID: 417\nWords: 3"}]}`:            "content.0.text",
		`{"content":[{"type":"resource_link","uri":"notes://me/417"}]}`: "content.0.uri",
	} {
		fields := toolmodel.ReadReply(gjson.Parse(result)).Fields
		i := slices.IndexFunc(fields, func(f toolmodel.Field) bool { return f.Text() == "417" && f.Refers() && f.Path == path })
		if i < 0 {
			t.Errorf("%s: got %v", result, fields)
		} else if f := fields[i]; f.Pattern != "" && regexp.MustCompile(f.Pattern).FindStringSubmatch(gjson.Get(result, path).Str)[1] != "417" {
			t.Errorf("%s: %s finds something else", result, f.Pattern)
		}
	}
}

func TestActions(t *testing.T) {
	for name, want := range map[string]toolmodel.Action{
		"createIssue": toolmodel.Create, "notes.list": toolmodel.List, "list_trash": toolmodel.List, "get_or_create_cart": toolmodel.Create,
		"list_create": toolmodel.Create, "log_call": toolmodel.Create, "get_log": toolmodel.Read, "page_history": toolmodel.Read, "frobnicate": "",
	} {
		if got := tool(name, "{}").Action; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestRanksLinks(t *testing.T) {
	op := tool("delete_comment", `{"properties":{"id":{},"issue_id":{}}}`)
	rank := func(noun string, slot int) float64 {
		return toolmodel.Link{Nouns: []string{noun}, Own: true}.Rank(op, op.Slots[slot])
	}
	if rank("comment", 0) < toolmodel.Likely || rank("issue", 1) < toolmodel.Named || max(rank("issue", 0), rank("comment", 1)) >= toolmodel.Described {
		t.Errorf("got %v %v %v %v", rank("comment", 0), rank("issue", 1), rank("issue", 0), rank("comment", 1))
	}
}
