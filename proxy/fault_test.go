package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func TestServerThatRestarts(t *testing.T) {
	r := newRig(t, "reverse", answer)
	equal(t, r.post(ping).text(t), pong)
	r.server.Close()
	equal(t, r.post(ping).StatusCode, http.StatusBadGateway)

	again := httptest.NewUnstartedServer(http.HandlerFunc(answer))
	again.Listener.Close()
	var err error
	again.Listener, err = net.Listen("tcp", r.server.Listener.Addr().String())
	must(t, err)
	again.Start()
	defer again.Close()
	equal(t, r.post(ping).text(t), pong)
	equal(t, len(r.all(traffic.KindGap)), 0)
}

func TestUploadToAServerThatIsDownIsNotKept(t *testing.T) {
	r := newRig(t, "reverse", answer)
	r.server.Close()
	for _, body := range []string{ping, `{"jsonrpc":"2.0","id":1,"method":"ping","params":["` + strings.Repeat("x", 1<<20) + `"]}`} {
		equal(t, r.post(body).StatusCode, http.StatusBadGateway)
	}
	r.want("request close:unreachable request close:unreachable")
	requests := r.all(traffic.KindRequest)
	equal(t, string(requests[0].Body)+string(requests[1].Body), ping)
}

func TestServerThatDiesBeforeAnswering(t *testing.T) {
	r := newRig(t, "reverse", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	equal(t, r.post(ping).StatusCode, http.StatusBadGateway)
	r.want("request close:broken")
}

func TestStuckPeersStallNobodyAndLeaveNothingOpen(t *testing.T) {
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd") // where there is none, this part checks nothing
		return len(open)
	}
	t.Run("warm-up", func(t *testing.T) { newRig(t, "reverse", answer) })
	before := descriptors()
	t.Run("stuck", func(t *testing.T) {
		stuck, freed := make(chan struct{}, 3), make(chan struct{}, 2)
		r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/hang":
				stuck <- struct{}{}
				<-r.Context().Done()
			case "/flood":
				flush(w, "")
				comment := ": " + strings.Repeat("x", 64<<10) + "\n"
				// The write that times out shows that the client's silence has reached the server.
				for err := error(nil); err == nil; _, err = io.WriteString(w, comment) {
					_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
				}
				stuck <- struct{}{}
			case "/upload":
				stuck <- struct{}{}
				fallthrough
			default:
				answer(w, r)
				return
			}
			freed <- struct{}{}
		})
		const rest = " HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"
		dial(t, r.proxy, "GET /hang"+rest)
		dial(t, r.proxy, "GET /flood"+rest)
		dial(t, r.proxy, "POST /mcp HTTP/1.1\r\nHost: loc")
		dial(t, r.proxy, "POST /upload HTTP/1.1\r\nHost: localhost\r\nMcp-Method: ping\r\nContent-Length: 30000000\r\n\r\n{")
		expect(t, dial(t, r.proxy, "CONNECT "+r.server.Listener.Addr().String()+" HTTP/1.1\r\n\r\n"), established)
		for range cap(stuck) {
			receive(t, stuck)
		}
		equal(t, r.post(ping).text(t), pong)

		r.proxy.Close()
		equal(t, len(r.all(traffic.KindRequest)), 4)
		equal(t, len(r.all(traffic.KindClose)), 3)
		receive(t, freed)
		receive(t, freed)
	})
	// net/http closes some connections from goroutines of its own.
	for poll, limit := time.Tick(10*time.Millisecond), time.Now().Add(patience); descriptors() > before; <-poll {
		if time.Now().After(limit) {
			t.Fatalf("%d descriptors are open, and %d were before", descriptors(), before)
		}
	}
}

func TestTrickledHeadersAreCutOff(t *testing.T) {
	p, err := start(Options{Recorder: newWatch(t).rec}, guard.Options{}, 50*time.Millisecond)
	must(t, err)
	defer p.Close()
	for _, opening := range []string{"POST /mcp HTTP/1.1\r\nHost: loc", "CONNECT " + p.Addr() + " HTTP/1.1\r\n\r\n"} {
		if _, err := io.ReadAll(dial(t, p, opening)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("%q was left open", opening)
		}
	}
}

func TestLargeHeadersPassAsAGap(t *testing.T) {
	r := newRig(t, "reverse", answer)
	equal(t, r.post(ping, "X-Pad", strings.Repeat("x", 300<<10)).text(t), pong)
	r.want("gap request response")
}

func TestShutdownWaitsForAnswersButNotForListeners(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		arrived, release := make(chan struct{}), make(chan struct{})
		r := newRig(t, mode, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != ping {
				flush(w, "")
				<-r.Context().Done()
				return
			}
			close(arrived)
			<-release
			answer(w, r)
		})
		r.listen()
		r.post(`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen"}`)
		answered, down := make(chan string), make(chan error)
		go func() { answered <- r.post(ping).text(t) }()
		receive(t, arrived)
		go func() { down <- r.proxy.Shutdown(t.Context()) }()
		for conn, err := net.Dial("tcp", r.proxy.Addr()); err == nil; conn, err = net.Dial("tcp", r.proxy.Addr()) {
			conn.Close()
		}
		close(release)
		equal(t, receive(t, answered), pong)
		must(t, receive(t, down))
		r.want("request response request response request response close:client close:client")
	})
}

func TestShutdownGivesUpOnAHangingServer(t *testing.T) {
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		flush(w, "")
		<-r.Context().Done()
	})
	r.post(ping)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, fmt.Sprint(r.proxy.Shutdown(ctx)), context.Canceled.Error())
	r.want("request response close:client")
}
