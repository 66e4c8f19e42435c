package escape

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestUndo(t *testing.T) {
	for _, c := range []struct {
		in    string
		kinds Kind
		want  string
	}{
		{`a\"b\\n\n\/\u00e9`, JSON, "a\"b\\n\n/é"},
		{`\ud83d\udca9 \udca9 \ud83d\u0041`, JSON, "\U0001F4A9 \xa9 \ufffdA"},
		{`C:\Users\x \u12 100% %zz %4 \`, JSON | Percent, `C:\Users\x \u12 100% %zz %4 \`},
		{`%2541%2f\n`, Percent, `%41/\n`},
		{`%41\n`, JSON, "%41\n"},
		{"a&amp;amp;b&#39;&eacute; R&D; &amp &nope; &ampere;", HTML, "a&amp;b'é R&D; &amp &nope; &ampere;"},
		{"\x1b[1;32mok\x1b[m \x1b[2J \x1b[3", Colour, "ok \x1b[2J \x1b[3"},
		{`%5Cn\t`, JSON | Percent, "\\n\t"},
	} {
		if got := Undo(c.in, c.kinds); got != c.want {
			t.Errorf("%s gives %q, want %q", c.in, got, c.want)
		}
	}
}

func TestUndoDoesWhatOneEscapeAfterAnotherDoes(t *testing.T) {
	piece := rapid.SampledFrom([]string{`\"`, `\`, `\\`, `\n`, "n", `\u00e9`, `\ud83d`, `\ude00`, "%", "%5C", "&", "amp;", "&lt;", "\x1b[", "1m", "41", "a", "twelve bytes", strings.Repeat("x", 2000)})
	rapid.Check(t, func(t *rapid.T) {
		text, kinds := strings.Join(rapid.SliceOfN(piece, 0, 80).Draw(t, "pieces"), ""), rapid.SampledFrom([]Kind{JSON, Percent, JSON | Percent, HTML, JSON | Percent | HTML | Colour}).Draw(t, "kinds")
		s, done, want := scanner{text: text, kinds: kinds}, 0, ""
		for ; s.next(); done = s.end {
			want += text[done:s.start] + string(s.decoded[:s.size])
		}
		if got := Undo(text, kinds); got != want+text[done:] {
			t.Fatalf("%q gives %q, want %q", text, got, want+text[done:])
		}
	})
}

func TestWhatIsUndoneIsTracedBack(t *testing.T) {
	encodings := map[Kind]func(string) string{
		Percent: url.PathEscape,
		HTML:    html.EscapeString,
		JSON: func(s string) string {
			quoted, _ := json.Marshal(s)
			return string(quoted[1 : len(quoted)-1])
		},
	}
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]Kind{JSON, Percent, HTML}).Draw(t, "kind")
		pieces := rapid.SliceOf(rapid.String()).Draw(t, "pieces")
		encode := encodings[kind]
		text := encode(strings.Join(pieces, ""))
		if got := Undo(text, kind); got != strings.Join(pieces, "") {
			t.Fatalf("%s gives %q", text, got)
		}
		tracer, before := NewTracer(text, kind), ""
		for _, piece := range pieces {
			before += piece
			if got, want := tracer.Back(len(before)), len(encode(before)); got != want {
				t.Fatalf("in %s, %d is traced to %d, want %d", text, len(before), got, want)
			}
		}
	})
}
