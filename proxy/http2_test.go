package proxy

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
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
	s.awaitRequests(calls)
	equal(t, len(s.accepted), 0)
	for id := uint32(1); id < 2*calls; id += 2 {
		server.next(id)
		server.sync()
		equal(t, len(server.heard[id+4]), 0)
		server.sayFields(id, ":status: 204", true)
	}
	for id := uint32(1); id < 2*calls; id += 2 {
		contains(t, client.next(id).text, "204")
	}
	equal(t, len(s.accepted), 0)
}

// full returns a connection whose only stream is taken by a listener.
func (s *stage) full() (client, server *framePeer) {
	client = s.frameClient()
	client.sayFields(1, s.frameHead(http.MethodGet), true)
	server = s.frameServer(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
	server.next(1)
	server.sayFields(1, ":status: 200\nContent-Type: text/event-stream", false)
	contains(s.t, client.next(1).text, "200")
	return client, server
}

// sync returns once the other end has dealt with all that was sent to it.
func (f *framePeer) sync() {
	must(f.t, f.frames.WritePing(false, [8]byte{}))
	equal(f.t, f.next(0).kind, "pong")
}

func (s *stage) awaitRequests(n int) {
	for len(s.all(traffic.KindRequest)) < n {
		receive(s.t, s.changed)
	}
}

func TestHTTP2RequestThatWasNeverSentGetsANewConnection(t *testing.T) {
	for _, end := range []string{"GOAWAY", "close"} {
		t.Run(end, func(t *testing.T) {
			s := newStage(t, "h2")
			client, old := s.full()
			client.sayFields(3, s.frameHead(http.MethodPost), false)
			must(t, client.frames.WriteData(3, true, []byte(ping)))
			client.sayFields(5, s.frameHead(http.MethodGet), true)
			s.awaitRequests(2)
			old.sync()
			if end == "close" {
				old.conn.Close()
			} else {
				must(t, old.frames.WriteGoAway(1, http2.ErrCodeNo, nil))
			}

			fresh := s.frameServer()
			for _, id := range []uint32{1, 3} {
				if strings.Contains(fresh.next(id).text, http.MethodPost) {
					equal(t, fresh.next(id), heard{"data", ping})
				}
				fresh.sayFields(id, ":status: 202", true)
			}
			contains(t, client.next(3).text, "202")
			contains(t, client.next(5).text, "202")
			equal(t, len(s.all(traffic.KindRequest)), 3)
			if end == "GOAWAY" {
				must(t, old.frames.WriteData(1, false, []byte(": still here\n")))
				equal(t, client.next(1), heard{"data", ": still here\n"})
				old.sync()
				equal(t, len(old.heard[3]), 0)
			}
		})
	}
}

func TestHTTP2RequestThatLeavesTheQueueIsNeverSent(t *testing.T) {
	s := newStage(t, "h2")
	client, server := s.full()
	client.sayFields(3, s.frameHead(http.MethodGet)+"\nx-call: first", true)
	s.awaitRequests(2)
	must(t, client.frames.WriteRSTStream(3, http2.ErrCodeCancel))
	equal(t, s.next(traffic.KindClose).Cause, traffic.ClientLeft)
	client.sayFields(5, s.frameHead(http.MethodGet)+"\nx-call: second", true)
	s.awaitRequests(3)
	must(t, server.frames.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2}))
	contains(t, server.next(3).text, "second")
}

func TestHTTP2ServerThatTakesNoRequestIsDialledOnce(t *testing.T) {
	s := newStage(t, "h2")
	client := s.frameClient()
	client.sayFields(1, s.frameHead(http.MethodGet), true)
	server := s.frameServer(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 0})
	server.sync()
	must(t, server.frames.WriteGoAway(0, http2.ErrCodeNo, nil))
	contains(t, client.next(1).text, "502")
	equal(t, len(s.accepted), 0)
}

func TestHTTP2RequestThatGoAwayRefusesIsReset(t *testing.T) {
	s := newStage(t, "h2")
	client := s.frameClient()
	client.sayFields(1, s.frameHead(http.MethodGet), true)
	server := s.frameServer()
	server.next(1)
	must(t, server.frames.WriteGoAway(0, http2.ErrCodeNo, nil))
	equal(t, client.next(1).kind, "reset")
	s.want("request close:broken")
	equal(t, len(s.accepted), 0)
}

func TestHTTP2UploadInTheQueueHoldsUpNoOther(t *testing.T) {
	s := newStage(t, "h2")
	client := s.frameClient()
	client.sayFields(1, s.frameHead(http.MethodPost), false)
	server := s.frameServer(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
	server.next(1)
	client.sync()
	client.sayFields(3, s.frameHead(http.MethodPost), false)
	for part := range slices.Chunk(make([]byte, client.settings[http2.SettingInitialWindowSize]), 16<<10) {
		must(t, client.frames.WriteData(3, false, part))
	}
	must(t, client.frames.WriteData(1, true, []byte(ping)))
	client.sync()
	equal(t, len(client.heard[1]), 0) // a reset would say that the connection's window is used up
	equal(t, server.next(1), heard{"data", ping})
}

func TestHTTP2ClientMayOpenManyStreams(t *testing.T) {
	const last = 2*600 - 1
	s := newStage(t, "h2")
	client := s.frameClient()
	for id := uint32(1); id <= last; id += 2 {
		client.sayFields(id, s.frameHead(http.MethodGet), true)
	}
	client.sync()
	equal(t, len(client.heard[last]), 0)
	contains(t, s.frameServer().next(last).text, http.MethodGet)
}

func TestHTTP2ReplyGainsNoLength(t *testing.T) {
	r := newRig(t, "h2", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"] = nil
		_, _ = io.WriteString(w, pong)
	})
	equal(t, r.post(ping).ContentLength, -1)
}
