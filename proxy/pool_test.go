package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// rawServer answers each request with the next of replies, byte for byte. It
// hangs up after one that ends in EOF, and says so on the channel.
func rawServer(t *testing.T, replies ...string) (r *rig, requests *atomic.Int64, hungUp chan struct{}) {
	requests, hungUp = new(atomic.Int64), make(chan struct{}, len(replies))
	r = newRig(t, "reverse", func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		for from := bufio.NewReader(conn); ; {
			reply, last := strings.CutSuffix(replies[requests.Add(1)-1], "EOF")
			fmt.Fprint(conn, reply)
			if last {
				conn.Close()
				hungUp <- struct{}{}
				return
			}
			next, err := http.ReadRequest(from)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, next.Body)
		}
	})
	return r, requests, hungUp
}

var whole = fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(pong), pong)

// A reply that reached the wrong request would be a leak of the proxy's own making.
func TestConnectionIsReusedOnlyAfterACleanReply(t *testing.T) {
	if !canPool {
		t.Skip("net/http's Transport carries every request here")
	}
	for name, c := range map[string]struct {
		first  string
		reused bool
	}{
		"with a length":     {whole, true},
		"in chunks":         {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", true},
		"with no body":      {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", true},
		"asking to close":   {"HTTP/1.1 202 Accepted\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", false},
		"ended by a close":  {"HTTP/1.0 200 OK\r\n\r\n{}EOF", false},
		"closed while idle": {whole + "EOF", false},
		"with one too many": {whole + "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra", false},
	} {
		t.Run(name, func(t *testing.T) {
			r, _, hungUp := rawServer(t, c.first, whole)
			r.post(ping).text(t)
			if strings.HasSuffix(c.first, "EOF") {
				receive(t, hungUp)
			}
			equal(t, r.post(ping).text(t), pong)
			responses := r.all(traffic.KindResponse)
			equal(t, responses[0].Conn == responses[1].Conn, c.reused)
		})
	}
}

func TestOnlyAGetIsSentAgain(t *testing.T) {
	for method, want := range map[string]string{http.MethodGet: "200 3", http.MethodPost: "502 2"} {
		r, requests, _ := rawServer(t, whole, "EOF", whole)
		r.post(ping).text(t)
		equal(t, fmt.Sprint(r.do(method, "/mcp", "").StatusCode, requests.Load()), want)
	}
}

func TestMalformedReplyIs502(t *testing.T) {
	for _, reply := range []string{
		"nonsense\r\n\r\n", "HTTP/1.1 099 Low\r\n\r\n", "HTTP/1.1 101 Switching Protocols\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"HTTP/1.1 200 OK\r\nX-Pad: " + strings.Repeat("x", maxReplyHeaders) + "\r\n\r\n",
	} {
		r, _, _ := rawServer(t, reply)
		equal(t, r.post(ping).StatusCode, http.StatusBadGateway)
		r.want("request close:broken")
	}
}

func TestReplyToHeadKeepsItsLength(t *testing.T) {
	r, _, _ := rawServer(t, "HTTP/1.1 200 OK\r\nContent-Length: 77\r\n\r\n", whole)
	equal(t, r.do(http.MethodHead, "/", "").ContentLength, 77)
	equal(t, r.post(ping).text(t), pong)
}
