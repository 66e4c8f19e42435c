package proxy

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"golang.org/x/net/http2"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func (s *stage) frameClient() *framePeer {
	conn := s.client(true)
	conn.say(http2.ClientPreface)
	return newFramePeer(conn)
}

func (s *stage) frameServer(settings ...http2.Setting) *framePeer {
	conn := s.server()
	expect(s.t, conn.in, http2.ClientPreface)
	return newFramePeer(conn, settings...)
}

func (s *stage) frameHead(method string) string {
	return fmt.Sprintf(":method: %s\n:scheme: https\n:authority: %s\n:path: /mcp\naccept: text/event-stream", method, s.addr)
}

func TestHTTP2AnswerDoesNotWaitForTheUpload(t *testing.T) {
	for _, answer := range []string{"200", "401", "reset"} {
		t.Run(answer, func(t *testing.T) {
			s := newStage(t, "h2")
			client := s.frameClient()
			client.sayFields(1, s.frameHead(http.MethodPost), false)
			must(t, client.frames.WriteData(1, false, []byte(ping[:9])))
			server := s.frameServer()
			server.next(1)
			equal(t, server.next(1), heard{"data", ping[:9]})
			if answer == "reset" {
				must(t, server.frames.WriteRSTStream(1, http2.ErrCodeInternal))
				equal(t, client.next(1).kind, "reset")
				s.want("request close:broken")
				return
			}
			server.sayFields(1, ":status: "+answer, false)
			must(t, server.frames.WriteData(1, true, []byte(pong)))
			contains(t, client.next(1).text, answer)
			equal(t, client.next(1), heard{"data", pong})
			equal(t, client.next(1).kind, "end")
			equal(t, server.next(1).kind, "reset")
			s.want("request response")
		})
	}
}

func TestHTTP2RequestsWaitForAFreeStream(t *testing.T) {
	const calls = 8
	s := newStage(t, "h2")
	client := s.frameClient()
	// A request with no body is recorded before it looks for a stream.
	for id := uint32(1); id < 2*calls; id += 2 {
		client.sayFields(id, s.frameHead(http.MethodGet), true)
	}
	server := s.frameServer(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2})
	for len(s.all(traffic.KindRequest)) < calls {
		receive(t, s.changed)
	}
	equal(t, len(s.accepted), 0)
	for id := uint32(1); id < 2*calls; id += 2 {
		server.next(id)
		// The answer to a ping follows all that was sent before it.
		must(t, server.frames.WritePing(false, [8]byte{}))
		equal(t, server.next(0).kind, "pong")
		equal(t, len(server.heard[id+4]), 0)
		server.sayFields(id, ":status: 204", true)
	}
	for id := uint32(1); id < 2*calls; id += 2 {
		contains(t, client.next(id).text, "204")
	}
	equal(t, len(s.accepted), 0)
}

func TestHTTP2RequestThatWasNeverSentGetsANewConnection(t *testing.T) {
	s := newStage(t, "h2")
	client := s.frameClient()
	client.sayFields(1, s.frameHead(http.MethodGet), true)
	old := s.frameServer(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
	old.next(1)
	client.sayFields(3, s.frameHead(http.MethodPost), false)
	must(t, client.frames.WriteData(3, true, []byte(ping)))
	must(t, old.frames.WriteGoAway(1, http2.ErrCodeNo, nil))
	old.sayFields(1, ":status: 204", true)
	contains(t, client.next(1).text, "204")

	fresh := s.frameServer()
	contains(t, fresh.next(1).text, http.MethodPost)
	equal(t, fresh.next(1), heard{"data", ping})
	fresh.sayFields(1, ":status: 202", true)
	contains(t, client.next(3).text, "202")
	equal(t, len(s.all(traffic.KindRequest)), 2)
}

func TestHTTP2ReplyGainsNoLength(t *testing.T) {
	r := newRig(t, "h2", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"] = nil
		_, _ = io.WriteString(w, pong)
	})
	equal(t, r.post(ping).ContentLength, -1)
}
