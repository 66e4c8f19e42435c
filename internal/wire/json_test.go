package wire

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	captures "github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// anyJSON draws valid JSON on one line, with strings that reach across words and windows of marks.
func anyJSON(t *rapid.T, depth int) string {
	space := rapid.SampledFrom([]string{"", "", "", " ", "  "})
	text := func() string {
		piece := rapid.SampledFrom([]string{`\"`, `\\`, `\\\\\"`, `\n`, `\/`, `\u00e9`, `\ud83d\ude00`, "é", "{", "]", "}", ",", ":", "a"})
		padding := rapid.SampledFrom([]int{0, 0, 0, 50, 110, scan.Window - 10, 3 * scan.Window}).Draw(t, "padding")
		return `"` + strings.Repeat("x", padding) + strings.Join(rapid.SliceOfN(piece, 0, 12).Draw(t, "pieces"), "") + `"`
	}
	kind := rapid.IntRange(0, min(depth, 3)).Draw(t, "kind")
	if kind == 0 && rapid.Bool().Draw(t, "string") {
		return text()
	} else if kind == 0 {
		return rapid.SampledFrom(strings.Fields("0 -0 12 -1.50 1e9 0.1E-2 2e+10 true false null")).Draw(t, "scalar")
	}
	items := make([]string, rapid.IntRange(0, 5).Draw(t, "items"))
	for i := range items {
		if items[i] = space.Draw(t, "space") + anyJSON(t, depth-1) + space.Draw(t, "space"); kind > 1 {
			items[i] = space.Draw(t, "space") + text() + space.Draw(t, "space") + ":" + items[i]
		}
	}
	if kind == 1 {
		return "[" + space.Draw(t, "space") + strings.Join(items, ",") + "]"
	}
	return "{" + strings.Join(items, ",") + space.Draw(t, "space") + "}"
}

// compareWithParsers holds this package's readers of JSON to what libraries say.
func compareWithParsers(t interface{ Fatalf(string, ...any) }, text string) {
	valid := json.Valid([]byte(text)) && !NestsDeeper([]byte(text), MaxDepth)
	hasControl := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' })
	if scan.HasControl(text) != hasControl || !hasControl && IsValidLine(text) != valid {
		t.Fatalf("%q: valid is %v, and has a control is %v", text, valid, hasControl)
	}
	if valid && !captures.Valid([]byte(text)) {
		t.Fatalf("%q could not be read back from a capture", text)
	}
	value := strings.TrimSpace(text)
	var got, want []string
	length, inMembers := Length(value+`,"]"}`), Members(value+`,"]"}`, func(key, rest string) int {
		got = append(got, key, rest[:Length(rest)])
		return Length(rest)
	})
	if valid && length != len(value) {
		t.Fatalf("%q has the length %d, not %d", value, len(value), length)
	}
	if !valid || value[0] != '{' && value[0] != '[' {
		return
	}
	gjson.Parse(value).ForEach(func(key, item gjson.Result) bool {
		want = append(want, key.Str, item.Raw)
		return true
	})
	// The two spell half a surrogate pair differently.
	same := func(a, b string) bool { return a == b || strings.ContainsRune(b, '\ufffd') }
	if inMembers != len(value) || !slices.EqualFunc(got, want, same) {
		t.Fatalf("%q: got %q in %d bytes, want %q", value, got, inMembers, want)
	}
}

func TestJSONIsReadAsParsersReadIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := anyJSON(t, 4)
		compareWithParsers(t, text)
		var places []int
		for i := range len(text) {
			if text[i] != 'x' {
				places = append(places, i)
			}
		}
		for range 20 {
			at := rapid.SampledFrom(places).Draw(t, "at")
			slip := rapid.SampledFrom(strings.Split(`"\{}[],:0-.eu `, "")).Draw(t, "slip")
			for _, damaged := range []string{text[:at], text[:at] + text[at+1:], text[:at] + slip + text[at:], text[:at] + slip + text[at+1:]} {
				compareWithParsers(t, damaged)
			}
		}
	})
}

func TestEscapesAcrossEveryBorder(t *testing.T) {
	for pad := range 2*scan.Window + 700 {
		for _, escapes := range []string{`\"`, `\\`, `\\\"]`, `\`} {
			compareWithParsers(t, `{"a":["`+strings.Repeat("x", pad)+escapes+`"],"b":1}`)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a" : [1, -0.5e+3, true, {}, []], "b\"\u00e9":{"c":null}}`, `[1,]`, `{"a":1,}`, `01`, `"a","b"`, `"a":"b"`, `["a":"b"]`, `{"a":"b":"c"}`, `{"a","b"}`, `{"a": "b", "c"}`, `["a", "b"`, `tru`, `fals`, `-`, `"\u12"`, `["\ud800","\udc80\ud800x",1e999,"\u0000"]`, `1,`, "{\n\"a\":\t1\r}", ` `} {
		f.Add(seed)
	}
	for _, depth := range []int{MaxDepth, MaxDepth + 1} {
		f.Add(strings.Repeat("[", depth) + strings.Repeat("]", depth))
	}
	f.Fuzz(func(t *testing.T, text string) { compareWithParsers(t, text) })
}
