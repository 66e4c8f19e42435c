package wire

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

func pack(w func(io.Writer) io.WriteCloser, plain []byte) []byte {
	var buf bytes.Buffer
	z := w(&buf)
	_, _ = z.Write(plain)
	z.Close()
	return buf.Bytes()
}

func gz(w io.Writer) io.WriteCloser { z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed); return z }

func TestDecode(t *testing.T) {
	plain := []byte(`{"jsonrpc":"2.0"}`)
	zl := func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }
	bare := func(w io.Writer) io.WriteCloser { z, _ := flate.NewWriter(w, 1); return z }
	with := func(h gzip.Header) []byte {
		return pack(func(w io.Writer) io.WriteCloser { z := gzip.NewWriter(w); z.Header = h; return z }, plain)
	}
	for _, c := range []struct {
		coding string
		body   []byte
		err    error
	}{
		{"Identity", plain, nil},
		{"deflate", pack(bare, plain), nil},
		{"deflate, GZIP", pack(gz, pack(zl, plain)), nil},
		{"gzip", slices.Concat(pack(gz, plain[:5]), pack(gz, nil), pack(gz, plain[5:])), nil},
		{"deflate", append(pack(zl, plain), 'x'), ErrCorrupt},
		{"deflate", append(pack(bare, plain), 'x'), ErrCorrupt},
		{"deflate, gzip", append(pack(gz, pack(zl, plain)), 'x'), ErrCorrupt},
		{"gzip", append(pack(gz, plain), 'x'), ErrCorrupt},
		{"gzip", with(gzip.Header{Name: "padding against BREACH", Comment: "x"}), nil},
		{"gzip", plain, ErrCorrupt},
		{"gzip", pack(gz, plain)[:20], ErrCorrupt},
		{"zstd", plain, ErrCorrupt},
		{"compress", plain, ErrCoding},
		{"gzip,gzip,gzip,gzip,gzip", plain, ErrCoding},
		{"gzip", bytes.Repeat(pack(gz, make([]byte, 1<<20)), 4096), ErrTooLarge},
	} {
		if got, err := Decode(c.coding, c.body); !errors.Is(err, c.err) || err == nil && !bytes.Equal(got, plain) {
			t.Errorf("%s: got %.40q, %v; want error %v", c.coding, got, err, c.err)
		}
	}
}

// Random bytes, runs and text make an encoder use each kind of block.
func TestOrdinaryStreamsSkipNothing(t *testing.T) {
	type packer interface {
		io.WriteCloser
		Flush() error
	}
	noise := make([]byte, 200<<10)
	_, _ = rand.Read(noise)
	parts := [][]byte{[]byte("{"), noise, make([]byte, 300<<10), nil, bytes.Repeat([]byte(rand.Text()), 999)}
	for _, c := range []struct {
		coding string
		pack   func(io.Writer) packer
	}{
		{"gzip", func(w io.Writer) packer { return gzip.NewWriter(w) }},
		{"br", func(w io.Writer) packer { return brotli.NewWriter(w) }},
		{"zstd", func(w io.Writer) packer { z, _ := zstd.NewWriter(w); return z }},
		{"zstd", func(w io.Writer) packer { z, _ := zstd.NewWriter(w, zstd.WithEncoderCRC(false)); return z }},
	} {
		var body bytes.Buffer
		z := c.pack(&body)
		for _, part := range parts {
			_, _ = z.Write(part)
			_ = z.Flush()
		}
		z.Close()
		d, err := NewDecoder(c.coding, iotest.OneByteReader(&body))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(d)
		if skipped := d.Skipped(); err != nil || !bytes.Equal(got, slices.Concat(parts...)) || len(skipped) > 0 {
			t.Errorf("%s: got %d bytes, %v, and skipped %q", c.coding, len(got), err, skipped)
		}
		d.Close()
	}
}

func TestSkipped(t *testing.T) {
	named := func(name string) []byte {
		return pack(func(w io.Writer) io.WriteCloser { z := gzip.NewWriter(w); z.Name = name; return z }, nil)
	}
	for _, c := range []struct {
		name, coding string
		body         []byte
		skipped      string
		err          error
	}{
		{"Latin-1", "gzip", named("Zoë"), "Zoë", nil},
		{"UTF-8", "gzip", named("Zo\u00c3\u00ab"), "Zoë", nil},
		{"many names", "gzip", bytes.Repeat(named("name"), maxSkipped), "", ErrCorrupt},
		{"large frame", "zstd", []byte("\x5f\x2a\x4d\x18\xff\xff\xff\xff"), "", ErrCorrupt},
	} {
		if _, skipped, err := DecodeAll(c.coding, c.body, false); !errors.Is(err, c.err) || strings.Join(skipped, "") != c.skipped {
			t.Errorf("%s: skipped %.40q, %v", c.name, skipped, err)
		}
	}
}

func TestIsMCP(t *testing.T) {
	const stream = "Accept=application/json,text/event-stream"
	for _, c := range []struct {
		method, path, headers, body string
		want                        bool
	}{
		{"POST", "/", "", ` [ {"id":1,"JSONRPC":"2.0"}]`, true},
		{"POST", "/", "", `{"id":1,"method":"ping"}`, true},
		{"POST", "/", stream, `{"broken`, true},
		{"POST", "/", "Mcp-Session-Id=1", `{}`, true},
		{"GET", "/sse", stream, "", true},
		{"DELETE", "/", "Mcp-Session-Id=1", "", true},
		{"POST", "/v1/chat", stream, `{"model":"m","stream":true}`, false},
		{"POST", "/token", "Mcp-Protocol-Version=1 Content-Type=application/x-www-form-urlencoded", "grant_type=x", false},
		{"POST", "/register", "", `{"client_name":"jsonrpc"}`, false},
		{"GET", "/.well-known/oauth-protected-resource", "Mcp-Protocol-Version=1 " + stream, "", false},
		{"GET", "/authorize", "Accept=text/html", "", false},
		{"OPTIONS", "/", stream, "", false},
	} {
		h := http.Header{}
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			h.Set(name, value)
		}
		if IsMCP(c.method, c.path, h, []byte(c.body)) != c.want {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func FuzzDecodeAndRecognise(f *testing.F) {
	f.Add(uint8(0), pack(gz, []byte(`{"id":1,"result":[{}]}`)))
	f.Add(uint8(4), []byte(`[{"a":{"b":"\"}"},"jsonrpc":`))
	f.Fuzz(func(t *testing.T, coding uint8, body []byte) {
		decoded, err := Decode([]string{"gzip", "deflate", "br", "zstd", ""}[coding%5], body)
		if len(decoded) > MaxMessage || err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrTooLarge) {
			t.Fatalf("got %d bytes, %v", len(decoded), err)
		}
		if IsJSONRPC(decoded) && !bytes.Contains(decoded, []byte("{")) {
			t.Fatalf("%q is no object", decoded)
		}
	})
}
