package toolmodel

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tidwall/gjson"
)

func TestMisfits(t *testing.T) {
	tool := Tool(gjson.Parse(`{"name": "put", "inputSchema": {"required": ["file"], "properties": {
		"size": {"type": "integer"},
		"kind": {"enum": ["a", "b"]},
		"file": {"anyOf": [{"$ref": "#/$defs/file"}, {"type": "null"}]},
		"to": {"anyOf": [{"required": ["name"]}, {"required": ["number"]}]}
	}, "$defs": {"file": {"type": "object", "required": ["path"], "additionalProperties": false, "properties": {"path": {}}}}}}`))
	for arguments, want := range map[string]string{
		`{"file": {"path": "x"}, "size": "7", "to": {"number": 1}}`: "[]",
		`{"file": null, "to": {}}`:                                  "[]",
		`null`:                                                      "[{file true <nil> []}]",
		`{"file": {"pth": "x"}}`:                                    "[{file.path true <nil> []} {file.pth false <nil> []}]",
		`{"file": null, "kind": "c", "sise": 1}`:                    "[{kind false c [a b]} {sise false <nil> []}]",
	} {
		var decoded map[string]any
		if err := json.Unmarshal([]byte(arguments), &decoded); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(tool.Misfits(decoded)); got != want {
			t.Errorf("%s: got %s, want %s", arguments, got, want)
		}
	}
}
