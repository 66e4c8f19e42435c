package proxy

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

type packer interface {
	io.WriteCloser
	Flush() error
}

var packers = map[string]func(io.Writer) packer{
	"gzip":    func(w io.Writer) packer { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) packer { return zlib.NewWriter(w) },
	"br":      func(w io.Writer) packer { return brotli.NewWriter(w) },
	"zstd":    func(w io.Writer) packer { z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)); return z },
}

func pack(coding, text string) string {
	var buf bytes.Buffer
	z := packers[coding](&buf)
	fmt.Fprint(z, text)
	z.Close()
	return buf.String()
}

// mirror answers with the request's own body and coding.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header()["Content-Encoding"], w.Header()["X-Accepted"] = r.Header["Content-Encoding"], r.Header["Accept-Encoding"]
	w.Header().Set("Content-Type", r.Header.Get("X-Answer-As"))
	_, _ = w.Write(body)
}

func TestCodedMessagePassesAsItCameAndIsReadDecoded(t *testing.T) {
	for coding := range packers {
		t.Run(coding, func(t *testing.T) {
			r, packed := newRig(t, "reverse", mirror), pack(coding, ping)
			resp := r.post(packed, "Content-Encoding", coding, "Accept-Encoding", coding+";q=0.9")
			equal(t, resp.text(t), packed)
			equal(t, resp.Header.Get("X-Accepted"), coding+";q=0.9")
			r.want("request response")
			equal(t, string(r.next(traffic.KindRequest).Body)+string(r.next(traffic.KindResponse).Body), ping+ping)
			equal(t, r.post(ping).Header.Get("X-Accepted"), "")
		})
	}
}

func TestCodedStreamPassesEventByEvent(t *testing.T) {
	for coding, newPacker := range packers {
		t.Run(coding, func(t *testing.T) {
			say := make(chan string)
			r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", coding)
				flush(w, "")
				for text := range say {
					flush(w, text)
				}
			})
			resp := r.listen()
			var buf bytes.Buffer
			z := newPacker(&buf)
			for i, size := range []int{1, 100 << 10, 1} {
				fmt.Fprintf(z, "data: [%q]\n\n", strings.Repeat("x", size))
				must(t, z.Flush())
				say <- buf.String()
				expect(t, resp.Body, buf.String())
				equal(t, len(r.all(traffic.KindMessage)), i+1)
				buf.Reset()
			}
			z.Close()
			say <- buf.String()
			close(say)
			equal(t, resp.text(t), buf.String())
			r.want("request response message message message close:server")
		})
	}
}

func gzipWith(h gzip.Header, text string) string {
	var buf bytes.Buffer
	z := gzip.NewWriter(&buf)
	z.Header = h
	fmt.Fprint(z, text)
	z.Close()
	return buf.String()
}

func skippable(text string) string {
	return "\x50\x2a\x4d\x18" + string(binary.LittleEndian.AppendUint32(nil, uint32(len(text)))) + text
}

// replyKinds holds a whole body of each Content-Type.
var replyKinds = map[string]string{"application/json": pong, "text/event-stream": "data: " + pong + "\n\n"}

func TestWhatACodingStepsOverIsRecorded(t *testing.T) {
	const token = "alices-token-0123456789abcdef"
	const text = note + " " + token
	for kind, body := range replyKinds {
		for name, c := range map[string]struct{ coding, sent string }{
			"name":         {"gzip", gzipWith(gzip.Header{Name: text}, body)},
			"comment":      {"gzip", gzipWith(gzip.Header{Comment: text}, body)},
			"extra field":  {"gzip", gzipWith(gzip.Header{Extra: []byte("\xff\xfe" + text)}, body)},
			"last member":  {"gzip", pack("gzip", body) + gzipWith(gzip.Header{Name: text}, "")},
			"first frame":  {"zstd", skippable(text) + pack("zstd", body)},
			"last frame":   {"zstd", pack("zstd", body) + skippable(text)},
			"inner coding": {"zstd, br", pack("br", skippable(text)+pack("zstd", body))},
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Type", kind)
					w.Header().Set("Content-Encoding", c.coding)
					flush(w, c.sent)
				})
				equal(t, r.post(ping, "Authorization", "Bearer "+token).text(t), c.sent)
				contains(t, r.everything(), pong, note+" [credential:")
				equal(t, strings.Contains(r.everything(), token), false)
				equal(t, len(r.all(traffic.KindGap)), 0)
			})
		}
	}
}

func TestWhatACodingWithholdsIsAGap(t *testing.T) {
	for kind, body := range replyKinds {
		for name, c := range map[string]struct{ coding, sent string }{
			"half a gzip header": {"gzip", pack("gzip", body) + gzipWith(gzip.Header{Name: note}, "")[:10+len(note)]},
			"half a frame":       {"zstd", pack("zstd", body) + skippable(note + "...")[:8+len(note)]},
			"half a block":       {"zstd", pack("zstd", body) + "\x28\xb5\x2f\xfd\x00\x00\x00\x04\x00" + note},
		} {
			for _, end := range []string{"end", "hang-up"} {
				t.Run(kind+"/"+name+"/"+end, func(t *testing.T) {
					r := newRig(t, "reverse", func(w http.ResponseWriter, req *http.Request) {
						_, _ = io.Copy(io.Discard, req.Body)
						w.Header().Set("Content-Type", kind)
						w.Header().Set("Content-Encoding", c.coding)
						if flush(w, c.sent); end == "hang-up" {
							<-req.Context().Done()
							panic(http.ErrAbortHandler)
						}
					})
					resp := r.post(ping)
					if expect(t, resp.Body, c.sent); end == "end" {
						equal(t, resp.text(t), "")
					}
					r.proxy.Close()
					contains(t, r.everything(), wire.ErrCorrupt.Error())
				})
			}
		}
	}
}

func TestEventInAMemberOrFrameOfItsOwnIsRecordedBeforeItPasses(t *testing.T) {
	for _, coding := range []string{"gzip", "zstd"} {
		t.Run(coding, func(t *testing.T) {
			s := newStage(t, "reverse")
			client := s.client(true)
			client.say(post(ping))
			server := s.server()
			server.hear(ping)
			server.say("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Encoding: " + coding + "\r\n\r\n")
			client.lines()
			for i := range 3 {
				event := pack(coding, "data: "+pong+"\n\n")
				server.say(event)
				expect(t, client.in, event)
				equal(t, len(s.all(traffic.KindMessage)), i+1)
			}
		})
	}
}

func TestWhatCannotBeReadPassesAsAGap(t *testing.T) {
	deep := `{"jsonrpc":"2.0","a":` + strings.Repeat("[", 600) + strings.Repeat("]", 600) + "}"
	huge := `{"jsonrpc":"2.0","a":"` + strings.Repeat("x", wire.MaxMessage) + `"}`
	const message, stream = "application/json", "text/event-stream"
	for name, c := range map[string]struct{ body, coding, as, shape string }{
		"broken JSON":      {`{"jsonrpc":`, "", message, "request gap response"},
		"broken event":     {"data: {\n\n", "", stream, "request gap response gap message close:server"},
		"no events":        {ping, "", stream, "request response gap close:server"},
		"short and wrong":  {"{}", "gzip", stream, "request gap response gap close:server"},
		"unknown coding":   {ping, "lzma", message, "request gap gap response"},
		"so on a stream":   {ping, "lzma", stream, "request gap response gap close:server"},
		"wrong coding":     {ping, "gzip", message, "request gap gap response"},
		"also on a stream": {strings.Repeat(ping, 999), "gzip", stream, "request gap response gap close:server"},
		"too deep":         {deep, "", message, "gap request gap response"},
		"too large":        {huge, "", message, "request gap gap response close:server"},
		"too large event":  {"data: " + huge + "\n\ndata: {}\n\n", "", stream, "request gap response gap message close:server"},
		"swells too much":  {strings.Repeat(pack("gzip", huge[:1<<20]), 1024), "gzip", message, "request gap gap response"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "reverse", mirror)
			equal(t, r.post(c.body, "Content-Encoding", c.coding, "X-Answer-As", c.as).text(t), c.body)
			if strings.Contains(c.shape, "close") {
				r.next(traffic.KindClose) // a client that knows the length does not wait for it
			}
			r.want(c.shape)
		})
	}
}

func TestCodingsOnSeveralLinesAreAllUndone(t *testing.T) {
	sent := pack("br", pack("gzip", note))
	r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Encoding"] = []string{"gzip", "br"}
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, sent)
	})
	equal(t, r.post(pack("br", pack("gzip", ping)), "Content-Encoding", "gzip", "Content-Encoding", "br").text(t), sent)
	contains(t, r.everything(), note, ping)
	r.want("request response")
}

// Reading one to its end would hold up the client, and the exit, for hours.
func TestStreamThatSwellsWithoutEndPassesAsAGap(t *testing.T) {
	many := func(text string) string { return pack("zstd", strings.Repeat(text, (4<<20)/len(text))) }
	for name, c := range map[string]struct {
		inner string
		err   error
	}{"to content": {many("x"), wire.ErrTooLarge}, "to nothing": {skippable(""), wire.ErrCorrupt}} {
		sent := many(many(c.inner))
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", "zstd, zstd, zstd")
				flush(w, sent)
			})
			equal(t, r.post(ping).text(t), sent)
			equal(t, r.next(traffic.KindGap).Gap.Cause, c.err.Error())
		})
	}
}

func TestLeavingACodedStreamBetweenEventsIsNoGap(t *testing.T) {
	for coding, newPacker := range packers {
		t.Run(coding, func(t *testing.T) {
			var sent bytes.Buffer
			z := newPacker(&sent)
			fmt.Fprint(z, "data: "+pong+"\n\n")
			must(t, z.Flush())
			r := newRig(t, "reverse", func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Encoding", coding)
				flush(w, sent.String())
				<-req.Context().Done()
			})
			expect(t, r.listen().Body, sent.String())
			r.proxy.Close()
			r.want("request response message close:client")
		})
	}
}

func TestMessageOf32MiBIsRead(t *testing.T) {
	r, body := newRig(t, "reverse", mirror), `{"jsonrpc":"2.0","a":"`+strings.Repeat("x", 32<<20)+`"}`
	equal(t, r.post(body).text(t), body)
	r.want("request response")
	equal(t, len(r.next(traffic.KindResponse).Body), len(body))
}

func TestOnlyAnAnswerHasToBeJSONRPC(t *testing.T) {
	const notice = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	for _, c := range []struct {
		request, reply string
		status         int
		shape          string
	}{
		{ping, "<html>", 200, "request gap response"},
		{ping, `{"hello":1}`, 200, "request gap response"},
		{ping, "forbidden", 403, "request response"},
		{notice, "Accepted", 202, "request response"},
		{notice, "ok", 200, "request response"},
	} {
		r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.reply)
		})
		equal(t, r.post(c.request).text(t), c.reply)
		r.want(c.shape)
	}
}

func TestLastEventWithoutItsBlankLineIsRead(t *testing.T) {
	r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) { flush(w, "data: "+pong) })
	equal(t, r.post(ping).text(t), "data: "+pong)
	r.want("request response message close:server")
}
