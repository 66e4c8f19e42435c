package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var whole = fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(pong), pong)

func post(body string, headers ...string) string {
	return fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s", strings.Join(append(headers, ""), "\r\n"), len(body), body)
}

// hear reads a request with this body.
func (p *peer) hear(body string) {
	p.t.Helper()
	p.lines()
	expect(p.t, p.in, body)
}

// connected returns a new client and its server's end, after one call.
func (s *stage) connected() (client, server *peer) {
	client = s.client(true)
	client.say(post(ping))
	server = s.server()
	server.hear(ping)
	server.say(whole)
	equal(s.t, readReply(s.t, client.in).text(s.t), pong)
	return client, server
}

func TestNothingIsSentTwice(t *testing.T) {
	large := `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"pad":"` + strings.Repeat("x", 9<<10) + `"}}`
	for request, body := range map[string]string{post(large, "Idempotency-Key: 1"): large, "GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n": ""} {
		s := newStage(t, "reverse")
		_, other := s.connected()
		client, server := s.connected()
		client.say(request)
		server.hear(body)
		server.Close()
		equal(t, client.rest(), "")
		s.proxy.Close()
		equal(t, other.rest(), "")
		equal(t, len(s.accepted), 0)
	}
}

// A reply that reached the wrong client would be a leak of the proxy's own making.
func TestLateSecondReplyStaysOnItsConnection(t *testing.T) {
	const late = "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nalice's"
	s := newStage(t, "reverse")
	alice, bob := s.client(true), s.client(true)
	alice.say(post(ping))
	forAlice := s.server()
	forAlice.hear(ping)
	forAlice.say("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n")
	equal(t, readReply(t, alice.in).StatusCode, http.StatusServiceUnavailable)

	bob.say(post(ping))
	forBob := s.server()
	forBob.hear(ping)
	forAlice.say(late)
	equal(t, alice.rest(), late)
	forBob.say(whole)
	equal(t, readReply(t, bob.in).text(t), pong)
	s.want("request response request gap response")
}

func TestServerThatClosesLateFailsNobody(t *testing.T) {
	s := newStage(t, "reverse")
	for range 20 {
		client := s.client(true)
		client.say(post(ping, "Connection: close"))
		server := s.server() // which stays open
		contains(t, strings.Join(server.lines(), "\n"), "Connection: close")
		server.say(whole)
		equal(t, readReply(t, client.in).text(t), pong)
	}
}

func TestLineEndAfterAReplyIsNoReply(t *testing.T) {
	s := newStage(t, "reverse")
	client, server := s.connected()
	for range 2 {
		client.say(post(ping))
		server.hear(ping)
		server.say(whole + "\r\n")
		equal(t, readReply(t, client.in).text(t), pong)
	}
	equal(t, len(s.all(traffic.KindGap)), 0)
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	s := newStage(t, "reverse")
	client := s.client(true)
	client.say(post(ping) + post(`{"jsonrpc":"2.0","id":2,"method":"ping"}`))
	server := s.server()
	for _, id := range []string{"1", "2"} {
		server.hear(strings.Replace(ping, "1", id, 1))
		server.say(strings.Replace(whole, `"id":1`, `"id":`+id, 1))
		contains(t, readReply(t, client.in).text(t), `"id":`+id)
	}
}

func TestRequestIsRecordedBeforeItIsWholeAndBeforeItsReply(t *testing.T) {
	const token = "opaque-0123456789abcdef"
	t.Run("slow body", func(t *testing.T) {
		s := newStage(t, "reverse")
		client := s.client(true)
		client.say("POST /mcp HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n")
		server := s.server()
		server.lines()
		s.want("")
		client.say(fmt.Sprintf("%x\r\n%s\r\n", len(ping), ping)) // the last chunk never comes
		expect(t, server.in, fmt.Sprintf("%x\r\n%s", len(ping), ping))
		s.want("request")
	})
	t.Run("upstream call on the headers", func(t *testing.T) {
		s := newStage(t, "reverse")
		client := s.client(true)
		client.say(strings.TrimSuffix(post(ping), ping))
		server := s.server()
		server.lines()
		s.rec.Record(&traffic.Event{Kind: traffic.KindUpstream})
		client.say(ping)
		expect(t, server.in, ping)
		s.want("request upstream")
	})
	for name, closes := range map[string]bool{"early reply": false, "early reply and close": true} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, "reverse")
			client := s.client(true)
			client.say(strings.TrimSuffix(post(ping, "Authorization: Bearer "+token), ping[9:]))
			server := s.server()
			server.hear(ping[:9])
			server.say(fmt.Sprintf("HTTP/1.1 401 No\r\nContent-Length: %d\r\n\r\n%s", len(token), token))
			equal(t, readReply(t, client.in).text(t), token)
			want := ping
			if closes {
				server.Close()
				want = fmt.Sprintf("%q", ping[:9])
			} else {
				client.say(ping[9:])
			}
			s.next(traffic.KindResponse)
			s.want("request response")
			equal(t, string(s.next(traffic.KindRequest).Body), want)
			equal(t, strings.Contains(s.everything(), token), false)
		})
	}
}

func TestServerMayRefuseToContinue(t *testing.T) {
	s := newStage(t, "reverse")
	client := s.client(true)
	client.say(strings.TrimSuffix(post(ping, "Expect: 100-continue"), ping))
	server := s.server()
	server.lines()
	server.say("HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n")
	resp := readReply(t, client.in)
	equal(t, fmt.Sprint(resp.StatusCode, resp.text(t)), "401no")
	client.Close()
	equal(t, server.rest(), "")
}

func TestMalformedReplyIs502AndAGap(t *testing.T) {
	for _, reply := range []string{
		"nonsense\r\n\r\n", "HTTP/1.1 099 Low\r\n\r\n", "HTTP/1.1 101 Switching Protocols\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"HTTP/1.1 200 OK\r\n" + note + "\r\n\r\n", "HTTP/1.1 200 OK\r\nX-Pad: " + strings.Repeat("x", maxReplyHeaders) + "\r\n\r\n",
	} {
		s := newStage(t, "reverse")
		client := s.client(true)
		client.say(post(ping))
		server := s.server()
		server.hear(ping)
		_, _ = io.WriteString(server, reply) // the proxy may stop reading
		equal(t, readReply(t, client.in).StatusCode, http.StatusBadGateway)
		s.want("request gap close:broken")
	}
}

func TestResetDuringAReplyIsPassedOn(t *testing.T) {
	const event = "data: " + pong + "\n\n"
	for _, mode := range []string{"reverse", "connect", "tls"} {
		for _, who := range []string{"server", "client"} {
			t.Run(mode+"/"+who, func(t *testing.T) {
				s := newStage(t, mode)
				client := s.client(true)
				client.say(post(ping))
				server := s.server()
				server.hear(ping)
				server.say("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + event)
				client.lines()
				expect(t, client.in, event)
				from, to := server, client
				if who == "client" {
					from, to = client, server
				}
				reset(from.Conn)
				if _, err := to.in.ReadByte(); !errors.As(err, new(*net.OpError)) || errors.Is(err, os.ErrDeadlineExceeded) {
					t.Fatalf("got %v, want a reset", err)
				}
			})
		}
	}
}

func TestReplyToHeadKeepsItsLength(t *testing.T) {
	s := newStage(t, "reverse")
	client, server := s.connected()
	client.say("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	server.hear("")
	server.say("HTTP/1.1 200 OK\r\nContent-Length: 77\r\n\r\n")
	equal(t, strings.Join(client.lines(), "|"), "HTTP/1.1 200 OK|Content-Length: 77")
	client.say(post(ping))
	server.hear(ping)
}

func TestHTTP2ClientsShareNoConnection(t *testing.T) {
	r := newRig(t, "h2", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto, r.RemoteAddr) })
	first := r.do(http.MethodGet, "/", "").text(t)
	contains(t, first, "HTTP/2.0")
	equal(t, r.do(http.MethodGet, "/", "").text(t), first)
	other := r.client.Transport.(*http.Transport).Clone()
	defer other.CloseIdleConnections()
	r.client = &http.Client{Transport: other}
	equal(t, r.do(http.MethodGet, "/", "").text(t) == first, false)
}

func TestHTTP2ClientReachesAnHTTP1Server(t *testing.T) {
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			answer(w, r)
			return
		}
		flush(w, "")
		<-r.Context().Done()
	})
	transport := r.client.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
	stream := r.listen()
	equal(t, stream.ProtoMajor, 2)
	equal(t, r.post(ping).text(t)+r.post(ping).text(t), pong+pong)
	stream.Body.Close()
	r.next(traffic.KindClose)
	r.want("request response request response request response close:client")
}
