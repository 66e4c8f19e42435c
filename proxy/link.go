package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/crosstalk/crosstalk/internal/guard"
)

const (
	dialTimeout     = 10 * time.Second
	maxReplyHeaders = 4 << 20
)

var (
	errHungUp       = errors.New("it closed the connection")
	errReplyHeaders = errors.New("the reply's headers are larger than 4 MiB")
)

// link is a connection to the server, which belongs to one client connection.
//
// HTTP/1 is spoken here, with net/http's parser, and not by an http.Transport:
// that would rewrite the request line, drop the connection when a reply comes
// before the request's end, log stray bytes unredacted, and cost two more
// goroutines.
type link struct {
	n            uint64 // its Event.Conn
	scheme, host string
	unread       bool
	socket       net.Conn
	conn         net.Conn // the socket, or TLS on it
	users        int      // the exchanges that have it, guarded by the client's lock

	h2 *h2Conn // if set, what follows is unused

	limit io.LimitedReader
	in    *bufio.Reader
	// used is set after the first reply. From then on a watch waits for the start of the next.
	used  bool
	heard chan struct{}
}

// dial opens a link. It offers HTTP/2 only for a client that speaks it.
func (c *clientConn) dial(to *url.URL, unread bool) (*link, error) {
	p, addr := c.proxy, guard.HostPort(to)
	dial := p.guard.DialContext
	if unread {
		dial = p.dialUnread
	}
	// A client that has only finished sending cancels its request, and still wants the answer.
	socket, err := dial(p.closing, "tcp", addr)
	if err != nil {
		return nil, err
	}
	l := &link{n: p.conns.Add(1), scheme: to.Scheme, host: to.Host, unread: unread, socket: socket, conn: socket, users: 1, heard: make(chan struct{}, 1)}
	if socket.RemoteAddr().String() == p.Addr() {
		err = fmt.Errorf("%s is the proxy itself", addr)
	} else if to.Scheme == "https" {
		err = l.secure(p.closing, &tls.Config{ServerName: to.Hostname(), RootCAs: p.opts.RootCAs, MinVersion: tls.VersionTLS12}, c.multiplexed.Load())
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	l.limit.R = l.conn
	l.in = bufio.NewReader(&l.limit)
	return l, nil
}

func (l *link) secure(ctx context.Context, config *tls.Config, offerH2 bool) error {
	if config.NextProtos = []string{"http/1.1"}; offerH2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	conn := tls.Client(l.socket, config)
	l.conn = conn
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil || conn.ConnectionState().NegotiatedProtocol != "h2" {
		return err
	}
	return l.startH2(ctx)
}

// reserve claims the link for one request, if it can take one. In HTTP/2 that may have to wait for a stream.
func (l *link) reserve() (free bool) {
	if l.h2 != nil {
		free = !l.h2.isSpent() && l.h2.Err() == nil
	} else {
		free = l.isIdle() && isQuiet(l.socket)
	}
	if free {
		l.users++
	}
	return free
}

func (l *link) isIdle() bool { return l.users == 0 }

// close skips TLS's goodbye, which could wait for a server that does not read.
func (l *link) close() { l.socket.Close() }

// watch calls heard once the server has written again, or closed. Line ends
// that a sloppy server adds to a body do not count.
func (l *link) watch(heard func(*link)) {
	l.used, l.limit.N = true, maxReplyHeaders
	wait := func() {
		for next, err := l.in.Peek(1); err == nil && isLineEnd(next[0]); next, err = l.in.Peek(1) {
			_, _ = l.in.Discard(1) // it is buffered
		}
		heard(l)
	}
	// What came with the reply must be dealt with before the client's next request.
	if next, _ := l.in.Peek(min(1, l.in.Buffered())); len(next) > 0 && !isLineEnd(next[0]) {
		heard(l)
	} else {
		go wait()
	}
}

func isLineEnd(c byte) bool { return c == '\r' || c == '\n' }

// readReply returns the head of the final reply to req, and shows those before it to interim.
func (l *link) readReply(req *http.Request, interim func(status int, h http.Header)) (*http.Response, error) {
	if l.used {
		<-l.heard
	}
	l.limit.N = maxReplyHeaders
	if _, err := l.in.Peek(1); err != nil {
		return nil, errHungUp
	}
	for {
		resp, err := http.ReadResponse(l.in, req)
		switch {
		case err != nil && l.limit.N <= 0:
			return nil, errReplyHeaders
		case err != nil:
			return nil, err
		case resp.StatusCode/100 == 1 && resp.StatusCode != http.StatusSwitchingProtocols:
			interim(resp.StatusCode, resp.Header)
		default:
			l.limit.N = math.MaxInt64
			return resp, nil
		}
	}
}

// switched is a link that has left HTTP.
type switched struct {
	io.Reader
	io.WriteCloser
}

// holds reports whether a body of this size can be read without waiting.
func (l *link) holds(size int64) bool {
	return l.h2 == nil && size >= 0 && int64(l.in.Buffered()) >= size
}
