package sse

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// parse feeds a stream in chunks, through one buffer that it spoils after each.
func parse(stream string, chunk, limit int) string {
	p := Parser{Limit: limit}
	var out strings.Builder
	for part := range slices.Chunk([]byte(stream), chunk) {
		p.Feed(part, func(e Event) {
			if e.TooLarge {
				e.Data = append(e.Data, "TOO LARGE"...)
			}
			fmt.Fprintf(&out, "(%s|%s|%s)", e.Type, e.ID, e.Data)
		})
		clear(part)
	}
	if p.Pending() {
		out.WriteString("...")
	}
	if p.Stray() {
		out.WriteString("stray")
	}
	return out.String()
}

var streams = map[string]string{
	"data: a\n\n":                              "(||a)",
	"data:a\r\ndata:  b\r\n\r\ndata\r\r":       "(||a\n b)(||)",
	"\xef\xbb\xbfevent: x\nid: 1\ndata: a\n\n": "(x|1|a)",
	"id: 1\n\ndata: a\n\n":                     "(|1|)(||a)",
	"id: a\x00b\ndata: a\n\n":                  "(||a)",
	": ping\n\nretry: 5\n\nevent: x\n\n: open": "",
	"Data: a\ndata : b\n\n":                    "stray",
	"data: a\n":                                "...",
	"data: a\n\nda":                            "(||a)...",

	"data: 012345678901234567890123456789\n\ndata: b\n\n":              "(||TOO LARGE)(||b)",
	"data: 0123456789\ndata: 0123456789\ndata: 01\nid: 7\n\ndata:\n\n": "(|7|TOO LARGE)(||)",
}

func TestParser(t *testing.T) {
	for stream, want := range streams {
		for chunk := 1; chunk <= len(stream); chunk++ {
			if got := parse(stream, chunk, 30); got != want {
				t.Errorf("%q in chunks of %d: got %q, want %q", stream, chunk, got, want)
			}
		}
	}
}

func FuzzChunkingMakesNoDifference(f *testing.F) {
	for stream := range streams {
		f.Add(stream, uint8(2), uint8(30))
	}
	f.Fuzz(func(t *testing.T, stream string, chunk, limit uint8) {
		whole, cut := parse(stream, len(stream)+1, int(limit)), parse(stream, int(chunk)+1, int(limit))
		if whole != cut {
			t.Fatalf("whole %q, in chunks %q", whole, cut)
		}
	})
}

func TestReader(t *testing.T) {
	for stream, end := range map[string]error{"data: a\n\ndata: b\n\n": io.EOF, "data: a\n\ndata: b\n\ndata: c": io.ErrUnexpectedEOF} {
		r := NewReader(iotest.DataErrReader(iotest.HalfReader(strings.NewReader(stream))))
		a, _ := r.Next()
		b, _ := r.Next()
		if _, err := r.Next(); string(a.Data)+string(b.Data) != "ab" || !errors.Is(err, end) {
			t.Errorf("%q: got %q, %q, %v", stream, a.Data, b.Data, err)
		}
	}
}

func TestIsStream(t *testing.T) {
	for kind, want := range map[string]bool{"text/event-stream": true, "Text/Event-Stream ; charset=utf-8": true, "text/event-stream;": true, "text/event-streams": false, "": false} {
		if IsStream(kind) != want {
			t.Errorf("%q: want %v", kind, want)
		}
	}
}
