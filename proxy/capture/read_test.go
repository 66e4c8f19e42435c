package capture

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func gzipped(text string) string {
	return through(text, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func zstded(text string) string {
	return through(text, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z })
}

func utf16(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	text, _ = unicode.UTF16(order, bom).NewEncoder().String(text)
	return text
}

// savings are the ways in which a file may have been saved without changing what it says.
var savings = map[string]func(string) string{
	"gzip":          gzipped,
	"gzip in parts": func(s string) string { return gzipped(s[:99]) + gzipped(s[99:]) },
	"zstd":          zstded,
	"pzstd":         func(s string) string { return "\x50\x2a\x4d\x18\x01\x00\x00\x00\x00" + zstded(s) },
	"zhar": func(s string) string {
		return through(s, func(w io.Writer) io.WriteCloser { z, _ := zlib.NewWriterLevel(w, 9); return z })
	},
	"BOM":              func(s string) string { return "\ufeff" + s },
	"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"blank lines":      func(s string) string { return "\n \t\n" + strings.ReplaceAll(s, "\n", " \n\n") },
	"no last line end": func(s string) string { return strings.TrimSuffix(s, "\n") },
	"UTF-16BE":         func(s string) string { return utf16(s, unicode.BigEndian, unicode.UseBOM) },
	"PowerShell, then gzip": func(s string) string {
		return gzipped(utf16(strings.ReplaceAll(s, "\n", "\r\n"), unicode.LittleEndian, unicode.UseBOM))
	},
}

func TestHowAFileWasSavedDoesNotMatter(t *testing.T) {
	for kind, file := range map[string]string{"capture": encode(run(epoch, time.Second, alice, bob)), "HAR": har(call("alice"), call("bob").at(50))} {
		want := read(t, file)
		for name, save := range savings {
			t.Run(kind+"/"+name, func(t *testing.T) {
				var got collector
				err := Read([]Input{{Reader: iotest.OneByteReader(strings.NewReader(save(file)))}}, ReadOptions{}, &got)
				if err != nil || !reflect.DeepEqual(got, want) {
					t.Errorf("got %v, %s", err, show(got))
				}
			})
		}
	}
}

func TestWhatCannotBeAuditedIsRefusedWithItsCause(t *testing.T) {
	file := encode(run(epoch, time.Second, alice))
	newer := strings.Replace(file, format, formatFamily+"2", 1)
	for text, cause := range map[string]string{
		"":                                 "is empty",
		"\ufeff\r\n":                       "is empty",
		"target: http://127.0.0.1":         "neither a capture nor a HAR",
		`{"log":{"version":"1.2"}}`:        "no log.entries",
		`{"schema": "crosstalk/report/1"}`: "is a report",
		"\x1f\x8b\x08":                     "cannot read",
		"PK\x03\x04":                       "from a pipe",
		newer:                              "newer Crosstalk",
		file + newer:                       "crosstalk/capture/2",
		strings.TrimPrefix(file, header):   "first line",

		strings.Replace(file, "{", "{\n  ", 1):               "reformatted",
		utf16(file, unicode.LittleEndian, unicode.IgnoreBOM): "UTF-16",
		utf16(file, unicode.BigEndian, unicode.IgnoreBOM):    "UTF-16",
	} {
		_, err := tryRead(ReadOptions{}, file, text)
		wantError(t, err, "file2", cause)
	}
}

func TestBadPaths(t *testing.T) {
	dir := t.TempDir()
	path := writeFile(t, dir, "run.jsonl", encode(run(epoch, time.Second, alice)))
	for cause, inputs := range map[string][]Input{
		"nothing to read":    nil,
		"missing.jsonl":      {{Path: path}, {Path: filepath.Join(dir, "missing.jsonl")}},
		"cannot read " + dir: {{Path: dir}},
		"same file":          {{Path: path}, {Path: dir + "/./run.jsonl"}},
	} {
		var got collector
		if wantError(t, Read(inputs, ReadOptions{}, &got), cause); len(got) > 0 {
			t.Errorf("%s: events came before the error", cause)
		}
	}
}

func TestFailingDiskIsAnErrorAndNoGap(t *testing.T) {
	broken := &fs.PathError{Op: "read", Path: "run.jsonl", Err: errors.New("input/output error")}
	file := encode(run(epoch, time.Second, slices.Repeat([]*credential{alice}, 1000)...))
	inputs := []Input{
		{Reader: io.MultiReader(strings.NewReader(file[:len(file)/8]), iotest.ErrReader(broken))},
		{Reader: strings.NewReader(file)}, // whose goroutine must end too
	}
	wantError(t, Read(inputs, ReadOptions{}, new(collector)), "input/output error")
}

func TestCutAnywhere(t *testing.T) {
	events := run(epoch, time.Second, alice, bob)
	file := encode(events)
	for size := len(header); size < len(file)-1; size++ {
		got := read(t, file[:size])
		got.wantGap(t, "file1", "end of the run")
		whole := 0
		for whole < len(events) && len(encode(events[:whole+1]))-1 <= size {
			whole++
		}
		if !reflect.DeepEqual([]*event(got[:len(got)-1]), events[:whole]) {
			t.Fatalf("%d bytes hold %d events, got %s", size, whole, show(got))
		}
	}
}

func TestCutCompressedFile(t *testing.T) {
	file := encode(run(epoch, time.Millisecond, slices.Repeat([]*credential{alice}, 5000)...))
	for _, compress := range []func(string) string{gzipped, zstded} {
		packed := compress(file)
		for _, size := range []int{len(packed) / 2, len(packed) - 1} {
			got := read(t, packed[:size])
			if got.wantGap(t, "compressed"); len(got) < 2000 {
				t.Errorf("only %d events were saved from %d of %d bytes", len(got), size, len(packed))
			}
		}
	}
}

func TestDamageIsAGap(t *testing.T) {
	lines := slices.Collect(strings.Lines(encode(run(epoch, time.Second, alice, bob))))
	const bobsCredential, bobsRequest, bobsReply = 5, 6, 7
	edit := func(i int, from, to string) []string {
		return slices.Replace(slices.Clone(lines), i, i+1, strings.Replace(lines[i], from, to, 1))
	}
	const withoutRequest, withoutReply = "start request response gap response end", "start request response request gap end"
	deep := strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth)
	for name, c := range map[string]struct {
		lines        []string
		kinds, cause string
	}{
		"line deleted":       {edit(bobsRequest, lines[bobsRequest], ""), withoutRequest, "missing"},
		"credential damaged": {edit(bobsCredential, "{", "\x00"), withoutRequest, "line 6"},
		"credential deleted": {edit(bobsCredential, lines[bobsCredential], ""), withoutRequest, "cannot be read"},
		"wrong type":         {edit(bobsReply, `:200`, `:"200"`), withoutReply, "line 8"},
		"body not JSON":      {edit(bobsReply, `"id":1`, `"id":`), withoutReply, "line 8"},
		"body too deep":      {edit(bobsReply, `"id":1`, `"id":`+deep), withoutReply, "line 8"},
		"note without note":  {edit(bobsReply, `"response"`, `"note"`), withoutReply, "line 8"},
		"unknown kind":       {edit(bobsReply, `"response"`, `"teleport"`), withoutReply, "upgrade"},
		"text after the end": {append(slices.Clone(lines), "exit status 1\n"), "start request response request response end gap", "line 10"},
	} {
		t.Run(name, func(t *testing.T) {
			got := read(t, strings.Join(c.lines, ""))
			if got.wantGap(t, c.cause); got.kinds() != c.kinds {
				t.Errorf("got %s, want %s", got.kinds(), c.kinds)
			}
			for i := 1; i < len(got); i++ {
				if got[i].Seq <= got[i-1].Seq {
					t.Errorf("seq %d follows %d", got[i].Seq, got[i-1].Seq)
				}
			}
		})
	}
}

type endless byte

func (e endless) Read(b []byte) (int, error) {
	for i := range b {
		b[i] = byte(e)
	}
	return len(b), nil
}

func TestEndlessLineIsRefused(t *testing.T) {
	r := &lineReader{name: "run.jsonl", lineLimit: 1 << 20, in: bufio.NewReader(io.MultiReader(strings.NewReader(header), endless('x')))}
	wantError(t, r.run(), "run.jsonl", "line 2", "1 MiB")
}

func TestMerge(t *testing.T) {
	first := run(epoch, 2*time.Second, alice, alice)
	first[3].Time = epoch.Add(-time.Hour) // a clock that was set back must not reorder its own capture
	got := read(t, encode(first), gzipped(encode(run(epoch.Add(time.Second), 2*time.Second, bob))))

	var sources []int
	exchanges, conns := map[uint64]int{}, map[uint64]bool{}
	for i, e := range got {
		sources = append(sources, e.Source)
		exchanges[e.Exchange]++
		conns[e.Conn] = true
		if e.Seq != uint64(i+1) {
			t.Errorf("event %d has seq %d", i+1, e.Seq)
		}
	}
	if want := []int{1, 2, 1, 2, 1, 1, 2, 2, 1, 1}; !slices.Equal(sources, want) {
		t.Errorf("the sources are %v, want %v", sources, want)
	}
	if want := "start start request request response request response end response end"; got.kinds() != want {
		t.Errorf("got %s, want %s", got.kinds(), want)
	}
	if len(exchanges) != 1+3 || exchanges[0] != 4 || len(conns) != 1+2 {
		t.Errorf("the exchanges are %v and the connections %v", exchanges, conns)
	}

	// A merged timeline can itself be captured and merged.
	again := read(t, encode(got), encode(run(epoch, time.Second, bob)))
	seen := map[uint64]int{}
	for _, e := range again.of(traffic.KindRequest) {
		seen[e.Exchange] = e.Source
	}
	if len(seen) != 4 || len(again.of(traffic.KindGap)) > 0 {
		t.Errorf("got %s", show(again))
	}
}

func TestMergeNamesTheTornInput(t *testing.T) {
	file := encode(run(epoch, time.Second, alice))
	read(t, file, file[:len(file)-9], file).wantGap(t, "file2", "torn")
}

func TestCapturesJoinedEndToEnd(t *testing.T) {
	a, b := encode(run(epoch, time.Second, alice)), encode(run(epoch, time.Second, bob))
	for name, joined := range map[string]string{"whole": a + b, "with BOMs": "\ufeff" + a + "\ufeff" + b, "torn": a[:len(a)-9] + b} {
		got := read(t, joined)
		requests := got.of(traffic.KindRequest)
		if len(requests) != 2 || requests[0].Source == requests[1].Source || requests[0].Exchange == requests[1].Exchange {
			t.Errorf("%s: got %s", name, show(requests))
		}
		if torn := len(got.of(traffic.KindGap)) > 0; torn != (name == "torn") {
			t.Errorf("%s: got %s", name, got.kinds())
		}
	}
}

type observerFunc func(*event)

func (f observerFunc) Observe(e *event) { f(e) }

func TestCaptureIsStreamed(t *testing.T) {
	file := encode(run(epoch, 0, slices.Repeat([]*credential{alice}, 10_000)...))
	r, w := io.Pipe()
	observed := make(chan struct{})
	go func() {
		io.WriteString(w, file[:len(file)/2]) //nolint:errcheck // the count below tells
		<-observed
		io.WriteString(w, file[len(file)/2:]) //nolint:errcheck // likewise
		w.Close()
	}()
	count := 0
	err := Read([]Input{{Reader: r}}, ReadOptions{}, observerFunc(func(*event) {
		if count++; count == 5000 {
			close(observed)
		}
	}))
	if err != nil || count != 20_002 {
		t.Errorf("got %d events and %v", count, err)
	}
}
