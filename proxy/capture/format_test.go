package capture

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// fill sets everything that can be reached from v, each to a value of its own.
func fill(t *testing.T, v reflect.Value, n *int) {
	*n++
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(epoch.Add(time.Duration(*n))))
		return
	case json.RawMessage:
		v.SetBytes(fmt.Appendf(nil, `{"n": %d,"n":"\u003c<"}`, *n))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(fmt.Sprint("text ", *n))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(*n))
	case reflect.Uint64:
		v.SetUint(1<<63 + uint64(*n))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), n)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field, n)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(t, v.Index(0), n)
		fill(t, v.Index(1), n)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(t, key, n)
		fill(t, value, n)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	default:
		t.Fatalf("events have a new kind of field, %s: add it to format.go and to fill", v.Type())
	}
}

func TestEveryFieldIsCarried(t *testing.T) {
	e := new(event)
	fill(t, reflect.ValueOf(e).Elem(), new(int))
	e.Seq, e.Kind = 1, traffic.KindEnd
	if got := read(t, encode([]*event{e})); len(got) != 1 || !reflect.DeepEqual(got[0], e) {
		t.Errorf("a field is missing from the records in format.go\n got %s\nwant [%s]", show(got), show(e))
	}
}

func TestRoundTrip(t *testing.T) {
	text := rapid.OneOf(
		rapid.String(),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
		rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{`\`, `"`, `udc80`, "\x80", "\xff", "\U0001F4A9", "\ufffd", "\n", "\x00", `,"body":`})),
			func(s []string) string { return strings.Join(s, "") }))
	caller := rapid.Custom(func(t *rapid.T) *credential {
		return &credential{
			Fingerprint: rapid.SampledFrom([]string{"a", "b", "é\"", ""}).Draw(t, "fingerprint"),
			Name:        rapid.SampledFrom([]string{"", "alice", "\xe9"}).Draw(t, "name"),
			Scope:       rapid.SampledFrom([][]string{nil, {"read", ""}}).Draw(t, "scope"),
		}
	})
	body := rapid.SampledFrom([]string{`null`, `"text"`, `-1.50e3`, `{"a":1,"a":2,"A":"\u00e9\/<&>"}`, `[ {} ,[]]`, " {}", "{\n}", "1\r", "\"\xff\""})
	rapid.Check(t, func(t *rapid.T) {
		events := run(epoch, time.Nanosecond, rapid.SliceOfN(caller, 1, 5).Draw(t, "callers")...)
		for _, e := range events {
			e.Path = text.Draw(t, "path")
			e.Headers = rapid.MapOfN(rapid.String(), text, 1, 3).Draw(t, "headers")
			e.Found = rapid.SliceOfN(caller, 1, 3).Draw(t, "found")
			e.Body = []byte(body.Draw(t, "body"))
			e.Note = &traffic.Note{Value: rapid.String().Draw(t, "value")}
		}
		file := encode(events)
		for line := range strings.Lines(file) {
			if !json.Valid([]byte(line)) {
				t.Fatalf("not JSON: %s", line)
			}
		}
		if got, err := tryRead(ReadOptions{}, file); err != nil || !reflect.DeepEqual([]*event(got), events) {
			t.Fatalf("%v\n got %s\nfrom %s", err, show(got), file)
		}
	})
}

func TestHeaderNamedBody(t *testing.T) {
	events := run(epoch, time.Second, alice)
	for _, e := range events {
		e.Headers = map[string]string{"a": "1", "body": "2"}
	}
	if got := read(t, encode(events)); !reflect.DeepEqual([]*event(got), events) {
		t.Errorf("got %s", show(got))
	}
}

func TestTimeKeepsItsZone(t *testing.T) {
	at := epoch.Add(123456789).In(time.FixedZone("", -(3*3600 + 1800)))
	if got := read(t, encode(run(at, 0)))[0].Time; show(got) != show(at) {
		t.Errorf("got %v, want %v", got, at)
	}
}

// Tools that escape all but ASCII write surrogate pairs, whose second half is no odd byte.
func TestSurrogatePairBesideAnOddByte(t *testing.T) {
	file := strings.Replace(encode(run(epoch, 0, alice)), `"path":"/mcp"`, `"path":"\ud83d\udca9\udca9\\udca9"`, 1)
	if got, want := read(t, file)[1].Path, "\U0001F4A9\xa9\\udca9"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCredentialIsWrittenOnceUntilItChanges(t *testing.T) {
	twin, labelled := *alice, *alice
	labelled.Name = "first user"
	events := run(epoch, time.Second, alice, bob, alice, &twin, &labelled, &labelled)
	file := encode(events)
	if n := strings.Count(file, `"subject":"alice"`); n != 2 {
		t.Errorf("alice is written %d times, want once as she was and once with her label:\n%s", n, file)
	}
	got := read(t, file)
	if !reflect.DeepEqual([]*event(got), events) {
		t.Errorf("got %s", show(got))
	}
	if got[1].Caller != got[5].Caller {
		t.Error("two events of one credential do not share it")
	}
}

func TestCredentialTablesAreBounded(t *testing.T) {
	var callers []*credential
	for i := range 3*window + 7 {
		callers = append(callers, &credential{Fingerprint: fmt.Sprint(i)}, alice)
		if i > 0 {
			callers = append(callers, callers[len(callers)/2])
		}
	}
	enc, dec := newEncoder(), decoder{}
	for _, e := range run(epoch, 0, callers...) {
		enc.buf = enc.buf[:0]
		enc.event(e)
		var last line
		for text := range strings.Lines(string(enc.buf)) {
			last, _ = dec.line([]byte(text))
		}
		if last.event == nil || !reflect.DeepEqual(last.event.Caller, e.Caller) {
			t.Fatalf("event %d was read as %s", e.Seq, show(last.event))
		}
		if len(enc.defined) > window || len(dec.recent)+len(dec.older) > 2*window {
			t.Fatalf("the writer holds %d credentials, the reader %d", len(enc.defined), len(dec.recent)+len(dec.older))
		}
	}
}

func TestCredentialTablesAreBoundedInBytes(t *testing.T) {
	const size = 1 << 20
	claims := map[string]string{"sub": strings.Repeat("x", size)}
	enc, dec := newEncoder(), decoder{}
	for i := range 3 * readerWindowBytes / size {
		enc.buf = enc.buf[:0]
		enc.define(&credential{Fingerprint: fmt.Sprint(i), Claims: claims})
		dec.line(enc.buf)
	}
	if written, read := len(enc.defined), len(dec.recent)+len(dec.older); written > writerWindowBytes/size || read > 2*readerWindowBytes/size || read < written {
		t.Errorf("the writer holds %d MiB of credentials, the reader %d", written, read)
	}
}

func TestUnknownKeysAndOtherOrdersAreRead(t *testing.T) {
	events := run(epoch, time.Second, alice, bob)
	var file strings.Builder
	for line := range strings.Lines(encode(events)) {
		var keys map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &keys); err != nil {
			t.Fatal(err)
		}
		keys["added_later"] = []byte(`{"seq":[1]}`)
		file.WriteString(show(keys) + "\n")
	}
	if got := read(t, file.String()); !reflect.DeepEqual([]*event(got), events) {
		t.Errorf("got %s", show(got))
	}
}

// The first release wrote these files.
func TestFormat1IsWrittenByteForByte(t *testing.T) {
	paths, _ := filepath.Glob("testdata/format1/*.jsonl*")
	if len(paths) == 0 {
		t.Fatal("there are no captures")
	}
	for _, path := range paths {
		o, err := open(Input{Path: path})
		if err != nil {
			t.Fatal(err)
		}
		want, _ := io.ReadAll(o.text)
		o.close()
		// That release sometimes wrote an empty list.
		if got := encode(read(t, string(want))); got != strings.ReplaceAll(string(want), `,"found":[]`, "") {
			t.Errorf("%s is written in another way", path)
		}
	}
}
