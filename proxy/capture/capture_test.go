package capture

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(writeUntilKilled); path != "" {
		writeAndWait(path)
	}
	goleak.VerifyTestMain(m)
}

var (
	epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	alice = &credential{Fingerprint: "a11ce", Identity: traffic.Identity{Issuer: "https://login.test", Subject: "alice"}}
	bob   = &credential{Fingerprint: "b0b", Identity: traffic.Identity{Issuer: "https://login.test", Subject: "bob"}}
)

type collector []*event

func (c *collector) Observe(e *event) { *c = append(*c, e) }

func (c collector) of(kind traffic.Kind) (events collector) {
	for _, e := range c {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

func (c collector) kinds() string {
	var kinds []string
	for _, e := range c {
		kinds = append(kinds, string(e.Kind))
	}
	return strings.Join(kinds, " ")
}

// wantGap checks that there is exactly one gap, and what its cause and fix say.
func (c collector) wantGap(t *testing.T, words ...string) {
	t.Helper()
	gaps := c.of(traffic.KindGap)
	if len(gaps) != 1 {
		t.Fatalf("want one gap, got %s", show(gaps))
	}
	for _, word := range words {
		if text := gaps[0].Gap.Cause + "; " + gaps[0].Gap.Fix; !strings.Contains(text, word) {
			t.Errorf("the gap %q does not say %q", text, word)
		}
	}
}

func show(v any) string {
	b, err := json.Marshal(v)
	if err != nil {
		return fmt.Sprintf("%+v", v)
	}
	return string(b)
}

// run returns a whole run in which the callers make one call each, step apart.
func run(start time.Time, step time.Duration, callers ...*credential) []*event {
	events := []*event{{Kind: traffic.KindStart, Run: &traffic.Run{Target: "http://127.0.0.1/mcp"}}}
	for i, c := range callers {
		n := uint64(i + 1)
		events = append(events,
			&event{Kind: traffic.KindRequest, Exchange: n, Method: "POST", Path: "/mcp", Caller: c, Body: []byte(`{"id":1,"method":"tools/list"}`)},
			&event{Kind: traffic.KindResponse, Exchange: n, Conn: 1, Status: 200, Done: true, Body: []byte(`{"id":1,"result":"café 🎉"}`)})
	}
	events = append(events, &event{Kind: traffic.KindEnd})
	for i, e := range events {
		e.Seq, e.Time = uint64(i+1), start.Add(time.Duration(i)*step)
	}
	return events
}

func encode(events []*event) string {
	enc := newEncoder()
	enc.buf = append(enc.buf, header...)
	for _, e := range events {
		enc.event(e)
	}
	return string(enc.buf)
}

func tryRead(opts ReadOptions, texts ...string) (got collector, err error) {
	var inputs []Input
	for i, text := range texts {
		inputs = append(inputs, Input{Name: fmt.Sprint("file", i+1), Reader: strings.NewReader(text)})
	}
	err = Read(inputs, opts, &got)
	return got, err
}

func read(t *testing.T, texts ...string) collector {
	t.Helper()
	got, err := tryRead(ReadOptions{}, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func readFile(t *testing.T, path string) (got collector) {
	t.Helper()
	if err := Read([]Input{{Path: path}}, ReadOptions{}, &got); err != nil {
		t.Fatal(err)
	}
	return got
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func through(text string, wrap func(io.Writer) io.WriteCloser) string {
	var buf bytes.Buffer
	w := wrap(&buf)
	io.WriteString(w, text) //nolint:errcheck // a buffer takes everything
	w.Close()
	return buf.String()
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error that says %q", words)
	}
	for _, word := range append(words, "\nhint: ") {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q does not say %q", err, word)
		}
	}
}
