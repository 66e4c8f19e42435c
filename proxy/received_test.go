package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// All that a client received must be in some event.

const note = "alice-wrote-7f3a9c2e1b4d"

func TestWhatComesBesideAMessageIsRecorded(t *testing.T) {
	const token = "alices-token-0123456789abcdef"
	const stream, chunked = "Content-Type: text/event-stream\r\n", "Transfer-Encoding: chunked\r\n"
	chunk := func(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }
	event := chunk("data: " + pong + "\n\n")
	for name, parts := range map[string][]string{
		"header of a 202":      {"HTTP/1.1 202 Accepted\r\nX-Last: $\r\nContent-Length: 0\r\n\r\n"},
		"header of a stream":   {"HTTP/1.1 200 OK\r\nX-Last: $\r\n" + stream + chunked + "\r\n" + event + "0\r\n\r\n"},
		"header of a 103":      {"HTTP/1.1 103 Early Hints\r\nX-Last: $\r\n\r\n" + whole},
		"trailer":              {"HTTP/1.1 200 OK\r\nTrailer: X-Last\r\n" + chunked + "\r\n" + chunk(pong) + "0\r\nX-Last: $\r\n\r\n"},
		"late trailer":         {"HTTP/1.1 200 OK\r\n" + chunked + "\r\n" + chunk(pong), "0\r\nX-Last: $\r\n\r\n"},
		"trailer of a stream":  {"HTTP/1.1 200 OK\r\n" + stream + chunked + "\r\n" + event + "0\r\nX-Last: $\r\n\r\n"},
		"comment":              {"HTTP/1.1 200 OK\r\n" + stream + "\r\n: $\n\ndata: " + pong + "\n\n"},
		"last comment":         {"HTTP/1.1 200 OK\r\n" + stream + "\r\ndata: " + pong + "\n\n: $"},
		"routine header":       {"HTTP/1.1 202 Accepted\r\nServer: $\r\nContent-Length: 0\r\n\r\n"},
		"event id":             {"HTTP/1.1 200 OK\r\n" + stream + "\r\nid: $\n\n"},
		"overwritten id":       {"HTTP/1.1 200 OK\r\n" + stream + "\r\nid: $\nid: 2\n\n"},
		"overwritten name":     {"HTTP/1.1 200 OK\r\n" + stream + "\r\nevent: $\nevent: message\ndata: " + pong + "\n\n"},
		"name with no data":    {"HTTP/1.1 200 OK\r\n" + stream + "\r\nevent: $\n\n"},
		"name with empty data": {"HTTP/1.1 200 OK\r\n" + stream + "\r\nevent: $\ndata:\n\n"},
		"retry":                {"HTTP/1.1 200 OK\r\n" + stream + "\r\nretry: $\n\n"},
		"event name":           {"HTTP/1.1 200 OK\r\n" + stream + "\r\nevent: $\ndata: {}\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, "reverse")
			client := s.client(true)
			client.say(post(ping, "Authorization: Bearer "+token, "Connection: close"))
			server := s.server()
			server.hear(ping)
			for i, part := range parts {
				if i > 0 {
					client.lines()
					expect(t, client.in, chunk(pong))
				}
				server.say(strings.ReplaceAll(part, "$", note+" "+token))
			}
			server.Close()
			contains(t, client.rest(), note)
			s.proxy.Close()
			for _, e := range s.all("") {
				if strings.Contains(fmt.Sprint(e.Headers), note) && len(e.Found) == 1 && e.Found[0].Fingerprint == traffic.Fingerprint(token) {
					equal(t, len(s.all(traffic.KindGap)), 0)
					return
				}
			}
			t.Fatalf("no event has the note and the token: %s", s.everything())
		})
	}
}

func TestPartBeforeAHangUpOrAShutdownIsRecorded(t *testing.T) {
	start := `{"jsonrpc":"2.0","id":1,"result":{"text":"` + note + " " + strings.Repeat("x", 1<<20)
	var packed bytes.Buffer
	z := packers["gzip"](&packed)
	fmt.Fprint(z, start)
	must(t, z.Flush())
	for name, c := range map[string]struct{ headers, sent, shape string }{
		"message":                  {"Content-Length: 3000000", start, "request response close:client"},
		"compressed message":       {"Content-Encoding: gzip", packed.String(), "request response close:client"},
		"event":                    {"Content-Type: text/event-stream", "data: " + start, "request response message close:client"},
		"event with no blank line": {"Content-Type: text/event-stream", "data: " + start + "\"}}\n", "request response message close:client"},
		"event id":                 {"Content-Type: text/event-stream", "id: " + note + "\n", "request response close:client"},
		"event name":               {"Content-Type: text/event-stream", "event: " + note + "\nid: 1", "request response close:client"},
		"line of no field":         {"Content-Type: text/event-stream", ": " + note + "\n" + pong, "request response gap close:client"},
		"half a field's name":      {"Content-Type: text/event-stream", ": " + note + "\nda", "request response close:client"},
	} {
		for _, end := range []string{"hang-up", "shutdown"} {
			t.Run(name+"/"+end, func(t *testing.T) {
				s := newStage(t, "reverse")
				client := s.client(true)
				client.say(post(ping))
				server := s.server()
				server.hear(ping)
				go func() {
					fmt.Fprint(server, "HTTP/1.1 200 OK\r\n"+c.headers+"\r\n\r\n"+c.sent)
					_, _ = io.Copy(io.Discard, server)
					server.Conn.(interface{ SetLinger(int) error }).SetLinger(0) //nolint:errcheck // it may be closed
					server.Close()
				}()
				expect(t, readReply(t, client.in).Body, c.sent)
				if end == "hang-up" {
					client.Close()
				} else {
					s.proxy.Close()
				}
				s.next(traffic.KindClose)
				s.want(c.shape)
				contains(t, s.everything(), note)
			})
		}
	}
}

func TestMessageIsRecordedBeforeTheClientHasIt(t *testing.T) {
	finish := make(chan string)
	r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		flush(w, "  "+pong)
		flush(w, <-finish)
	})
	defer close(finish)
	resp := r.post(ping)
	expect(t, resp.Body, "  "+pong)
	r.want("request response")
	finish <- "\n" + pong
	equal(t, resp.text(t), "\n"+pong)
	r.want("request response gap close:server")
}

func TestNewSessionIsRecordedBeforeTheClientHasIt(t *testing.T) {
	s := newStage(t, "reverse")
	client := s.client(true)
	client.say(post(ping))
	server := s.server()
	server.hear(ping)
	server.say(fmt.Sprintf("HTTP/1.1 200 OK\r\nMcp-Session-Id: s1\r\nContent-Length: %d\r\n\r\n", len(pong)))
	resp := readReply(t, client.in)
	equal(t, s.all(traffic.KindResponse)[0].Session, traffic.Fingerprint("s1"))
	server.say(pong)
	equal(t, resp.text(t), pong)
	s.next(traffic.KindClose)
	s.want("request response message close:server")
}
