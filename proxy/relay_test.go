package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Stock goproxy fails each test in this file, and still passes the MCP conformance suite.

func TestMessagePassesUnchangedAndIsRecorded(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		const sent, answered = "{ \"jsonrpc\": \"2.0\",\n \"id\": 1, \"method\": \"ping\" }", "{\"jsonrpc\": \"2.0\",\r\n\"id\": 1, \"result\": {}}\n"
		got := make(chan string, 1)
		r := newRig(t, mode, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got <- fmt.Sprint(r.RequestURI, " ", r.ContentLength, " ", r.Header.Get("Authorization"), " ", string(body))
			w.Header().Set("Mcp-Session-Id", "s1")
			_, _ = io.WriteString(w, answered)
		})
		resp := r.do(http.MethodPost, "/a%2Fb//c?x=1;y=%7e", sent, "Authorization", "Bearer abc")
		equal(t, resp.text(t), answered)
		equal(t, resp.ContentLength, int64(len(answered)))
		equal(t, resp.ProtoMajor == 2, mode == "h2")
		equal(t, <-got, fmt.Sprint("/a%2Fb//c?x=1;y=%7e ", len(sent), " Bearer abc ", sent))

		r.want("request response")
		request, response := r.next(traffic.KindRequest), r.next(traffic.KindResponse)
		equal(t, string(request.Body), ping)
		equal(t, request.Caller.Fingerprint, traffic.Fingerprint("abc"))
		equal(t, string(response.Body), pong)
		equal(t, response.Exchange, request.Exchange)
		equal(t, response.Session, traffic.Fingerprint("s1"))
		equal(t, response.Done, true)
	})
}

func TestClientLeavingCancelsTheServer(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		cancelled := make(chan struct{})
		r := newRig(t, mode, func(w http.ResponseWriter, r *http.Request) {
			flush(w, "")
			<-r.Context().Done()
			close(cancelled)
		})
		r.listen().Body.Close()
		receive(t, cancelled)
		r.next(traffic.KindClose)
		r.want("request response close:client")
	})
}

func TestConnectTargetOutranksInnerHostAndEarlyBytesArrive(t *testing.T) {
	other := newRig(t, "forward", func(http.ResponseWriter, *http.Request) { t.Error("the inner Host was dialled") })
	r := newRig(t, "forward", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
	target, elsewhere := r.server.Listener.Addr().String(), other.server.Listener.Addr().String()
	for _, line := range []string{"/x", "http://" + elsewhere + "/x"} {
		conn := dial(t, r.proxy, "CONNECT "+target+" HTTP/1.1\r\n\r\nGET "+line+" HTTP/1.1\r\nHost: "+elsewhere+"\r\n\r\n")
		expect(t, conn, established)
		equal(t, readReply(t, conn).text(t), target)
	}
}

func readReply(t testing.TB, from io.Reader) reply {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(from), nil)
	must(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return reply{resp}
}

func TestQuietStreamOpensAndEachEventPassesAtOnce(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		say := make(chan string)
		r := newRig(t, mode, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
			flush(w, "")
			for text := range say {
				flush(w, text)
			}
		})
		resp := r.listen("Last-Event-ID", "7")
		r.want("request response")
		for _, text := range []string{": ping\n", "id: 8\ndata:\n\n", "id: 9\r\ndata: " + pong + "\r\n\r\n", "data: {", "}\n\n"} {
			say <- text
			expect(t, resp.Body, text)
		}
		r.want("request response message message message")
		close(say)
		equal(t, resp.text(t), "")
		r.want("request response message message message close:server")
		messages := r.all(traffic.KindMessage)
		equal(t, r.next(traffic.KindRequest).EventID+messages[0].EventID+messages[1].EventID+messages[2].EventID, "789")
		equal(t, string(messages[1].Body), pong)
	})
}

func TestServerDyingIsNoCleanEnd(t *testing.T) {
	for name, c := range map[string]struct{ kind, sent, shape string }{
		"between events": {"text/event-stream", "data: {}\n\n", "request response message close:broken"},
		"in an event":    {"text/event-stream", "data: {", "request response gap message close:broken"},
		"in a message":   {"application/json", `{"jsonrpc":`, "request gap response close:broken"},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, mode string) {
				die := make(chan struct{})
				r := newRig(t, mode, func(w http.ResponseWriter, req *http.Request) {
					_, _ = io.Copy(io.Discard, req.Body) // so that the request is recorded first
					w.Header().Set("Content-Type", c.kind)
					flush(w, c.sent)
					<-die
					panic(http.ErrAbortHandler)
				})
				resp := r.post(ping)
				expect(t, resp.Body, c.sent[:5])
				close(die)
				if _, err := io.ReadAll(resp.Body); err == nil {
					t.Fatal("the client saw a clean end")
				}
				r.want(c.shape)
			})
		})
	}
}

func TestReplyThatStartsBeforeTheRequestIsReadIsNotCut(t *testing.T) {
	body := `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"pad":"` + strings.Repeat("x", 300<<10) + `"}}`
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		flush(w, ": early\n\n")
		n, _ := io.Copy(io.Discard, r.Body)
		flush(w, fmt.Sprintf("data: [%d]\n\n", n))
	})
	for range 20 {
		equal(t, r.post(body).text(t), fmt.Sprintf(": early\n\ndata: [%d]\n\n", len(body)))
	}
}

func TestWebSocketPassesAsAGap(t *testing.T) {
	serverDone := make(chan struct{}, 2)
	r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.CopyN(conn, buffered, 5)
		serverDone <- struct{}{}
	})
	open := func() (io.Writer, io.Reader) {
		conn := dial(t, r.proxy, "GET /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		from := bufio.NewReader(conn)
		equal(t, readReply(t, from).StatusCode, http.StatusSwitchingProtocols)
		return conn, from
	}
	to, from := open()
	fmt.Fprint(to, "frame")
	echoed, err := io.ReadAll(from) // ends only if the server's close is passed on
	must(t, err)
	equal(t, string(echoed), "frame")
	r.want("gap other")

	open()
	r.proxy.Close()
	receive(t, serverDone)
	receive(t, serverDone)
}

func TestUnreachableServerIs502(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, answer)
		r.server.Close()
		resp := r.post(ping)
		equal(t, resp.StatusCode, http.StatusBadGateway)
		contains(t, resp.text(t), "cannot reach "+r.server.URL, "\nhint: ")
		r.want("request close:unreachable")
		contains(t, r.logged(), "cannot reach")
	})
}

func TestOnlyHopByHopHeadersChange(t *testing.T) {
	got := make(chan http.Header, 1)
	r := newRig(t, "forward", func(w http.ResponseWriter, r *http.Request) {
		got <- r.Header
		h := w.Header()
		h["Date"], h["Content-Type"] = nil, nil
		h["Connection"], h["X-Hop"], h["Keep-Alive"], h["X-Twice"] = []string{"X-Hop"}, []string{"1"}, []string{"timeout=5"}, []string{"a", "b"}
		fmt.Fprint(w, "<html>")
	})
	conn := dial(t, r.proxy, "GET "+r.server.URL+"/page HTTP/1.1\r\nHost: x\r\nConnection: X-Mine\r\nX-Mine: 1\r\nKeep-Alive: 5\r\n"+
		"Proxy-Authorization: Basic eDp5\r\nProxy-Connection: keep-alive\r\nOrigin: http://localhost:6274\r\nDPoP: proof\r\n\r\n")
	equal(t, fmt.Sprint(readReply(t, conn).Header), "map[Content-Length:[6] X-Twice:[a b]]")
	equal(t, fmt.Sprint(<-got), "map[Dpop:[proof] Origin:[http://localhost:6274]]")
}

func TestEarlyHintsAndTrailersPass(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", "</a>")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "X-Sum")
			answer(w, r)
			w.Header().Set("X-Sum", "7")
		})
		var hint string
		trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			hint = fmt.Sprint(status, h.Get("Link"))
			return nil
		}}
		req, err := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), http.MethodPost, r.base+"/mcp", strings.NewReader(ping))
		must(t, err)
		resp, err := r.client.Do(req)
		must(t, err)
		defer resp.Body.Close()
		equal(t, reply{resp}.text(t), pong)
		equal(t, hint, "103</a>")
		equal(t, resp.Trailer.Get("X-Sum"), "7")
	})
}

func TestHostCertificateIsSignedOnce(t *testing.T) {
	r := newRig(t, "tls", answer)
	serial := func() string {
		conn := dial(t, r.proxy, "CONNECT "+r.server.Listener.Addr().String()+" HTTP/1.1\r\n\r\n")
		expect(t, conn, established)
		config := trusting(r.proxy.opts.CA)
		config.ServerName = "127.0.0.1"
		secure := tls.Client(conn, config)
		must(t, secure.Handshake())
		return secure.ConnectionState().PeerCertificates[0].SerialNumber.String()
	}
	equal(t, serial(), serial())
}

func TestEnvironmentProxyIsIgnored(t *testing.T) {
	trap := newRig(t, "forward", func(http.ResponseWriter, *http.Request) { t.Error("the environment's proxy was used") })
	t.Setenv("HTTPS_PROXY", trap.server.URL)
	t.Setenv("HTTP_PROXY", trap.server.URL)
	r := newRig(t, "tls", answer)
	equal(t, r.post(ping).text(t), pong)
	// Go never proxies loopback, so only this shows that other hosts are dialled directly too.
	equal(t, r.proxy.relay.Tr == nil && r.proxy.relay.ConnectDial == nil, true)
}

func TestConnectionsToTheServerAreReused(t *testing.T) {
	const clients, rounds = 16, 10
	var arrived atomic.Int64
	var together [rounds]chan struct{}
	for i := range together {
		together[i] = make(chan struct{})
	}
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
		if n := arrived.Add(1) - 1; n < clients*rounds {
			if n%clients == clients-1 {
				close(together[n/clients])
			}
			<-together[n/clients]
		}
		answer(w, r)
	})
	for range rounds {
		var wg sync.WaitGroup
		for range clients {
			wg.Go(func() { r.post(ping).text(t) })
		}
		wg.Wait()
	}
	conns := map[uint64]bool{}
	for _, e := range r.all(traffic.KindResponse) {
		conns[e.Conn] = true
	}
	// net/http gives up a connection whose writer is slow to report, so allow a few more.
	if len(conns) < clients || len(conns) > 2*clients || conns[0] {
		t.Fatalf("%d clients used the connections %v", clients, conns)
	}

	r.proxy.CloseIdleConnections()
	r.post(ping).text(t)
	equal(t, conns[r.all(traffic.KindResponse)[clients*rounds].Conn], false)
}
