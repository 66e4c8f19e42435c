package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// clientConn is a client's connection, above any TLS. It owns its links to the
// server: no other client uses them, and the end of one side ends the other.
type clientConn struct {
	net.Conn
	proxy  *Proxy
	tunnel *url.URL // where its CONNECT leads, or nil

	// tail counts the bytes after the last line end of the latest read. Since
	// headers end with one, so many bytes of body can be read without waiting.
	tail        atomic.Int64
	reset       atomic.Bool // a read failed, other than at a clean end
	muted       atomic.Bool // what net/http writes is dropped
	multiplexed atomic.Bool // it speaks HTTP/2
	own         atomic.Bool // it is Crosstalk's own client

	// dialling makes the first streams of an HTTP/2 client share one link.
	dialling sync.Mutex

	mu     sync.Mutex
	links  []*link
	ended  *link // the server ended it, which the client learns once it is idle
	idle   bool
	closed bool
}

func (p *Proxy) newClient(conn net.Conn, tunnel *url.URL) *clientConn {
	c := &clientConn{Conn: conn, proxy: p, tunnel: tunnel}
	p.clients.Store(c, nil)
	return c
}

// clientListener hands net/http each connection as a *clientConn.
type clientListener struct {
	net.Listener
	proxy *Proxy
}

func (l clientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.proxy.newClient(conn, nil), nil
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, conn)
}

func (c *clientConn) Read(b []byte) (int, error) {
	const smallRequest = 4 << 10
	n, err := c.Conn.Read(b)
	tail := 0
	if n <= smallRequest {
		tail = n - 1 - bytes.LastIndexByte(b[:n], '\n')
	}
	c.tail.Store(int64(tail))
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.reset.Store(true)
	}
	return n, err
}

func (c *clientConn) Write(b []byte) (int, error) {
	if c.muted.Load() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

// closeWrite ends the sending half of a connection, or all of one that has no halves.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// reset ends a connection with a TCP reset, and without TLS's goodbye.
func reset(conn net.Conn) {
	switch conn := conn.(type) {
	case *tls.Conn:
		reset(conn.NetConn())
	case *tunnel:
		reset(conn.Conn)
	case *clientConn:
		reset(conn.Conn)
	case *net.TCPConn:
		_ = conn.SetLinger(0) // it may be closed already
		conn.Close()
	default:
		conn.Close()
	}
}

func (c *clientConn) Close() error {
	c.mu.Lock()
	c.closed = true
	c.drop(func(*link) bool { return true })
	c.mu.Unlock()
	c.proxy.clients.Delete(c)
	return c.Conn.Close()
}

// drop closes the links that are picked. The caller holds c.mu.
func (c *clientConn) drop(picked func(*link) bool) {
	c.links = slices.DeleteFunc(c.links, func(l *link) bool {
		if !picked(l) {
			return false
		}
		l.close()
		return true
	})
	if c.ended != nil {
		c.ended.close()
		c.ended = nil
	}
}

func (c *clientConn) closeIdleLinks() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop((*link).isIdle)
}

// take returns the client's link to an origin, and dials if it has none that is free.
func (c *clientConn) take(to *url.URL, unread bool) (*link, error) {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	if l, err := c.reuse(to); l != nil || err != nil {
		return l, err
	}
	l, err := c.dial(to, unread)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		l.close()
		return nil, errClientLeft
	}
	c.links = append(c.links, l)
	return l, nil
}

func (c *clientConn) reuse(to *url.URL) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClientLeft
	}
	for _, l := range c.links {
		if l.scheme == to.Scheme && l.host == to.Host && l.reserve() {
			return l, nil
		}
	}
	c.drop((*link).isIdle)
	return nil, nil
}

// release ends an exchange's use of a link. An HTTP/1 link that is kept must be watched.
func (c *clientConn) release(l *link, keep bool) {
	c.mu.Lock()
	l.users--
	if !keep {
		c.drop(func(other *link) bool { return other == l })
	}
	spoke := len(l.heard) > 0
	c.mu.Unlock()
	if spoke {
		c.heardFrom(l)
	}
}

// heardFrom is told that the server wrote on a link, or closed it, after its
// last reply. With a request under way, that is the answer.
func (c *clientConn) heardFrom(l *link) {
	c.mu.Lock()
	if !l.isIdle() {
		select {
		case l.heard <- struct{}{}:
		default:
		}
		c.mu.Unlock()
		return
	}
	i := slices.Index(c.links, l)
	if i < 0 { // the proxy closed it
		c.mu.Unlock()
		return
	}
	c.links = slices.Delete(c.links, i, i+1)
	stray := l.in.Buffered() > 0 && !l.unread
	if c.multiplexed.Load() {
		l.close()
	} else {
		c.ended = l
	}
	c.mu.Unlock()
	if stray {
		c.proxy.gap("the server wrote on a connection after its reply had ended", "look for a handler that answers twice, or a wrong Content-Length")
	}
	c.passEnd()
}

// setState follows net/http's view of a client's connection.
func setState(conn net.Conn, state http.ConnState) {
	c, ok := conn.(*clientConn)
	if !ok {
		return
	}
	c.mu.Lock()
	c.idle = state == http.StateIdle
	ended := c.idle && c.ended != nil
	c.mu.Unlock()
	if state == http.StateIdle {
		c.muted.Store(false)
	}
	if ended {
		go c.passEnd()
	}
}

// passEnd closes an idle client's connection if the server has ended its link,
// after whatever the server still had to say.
func (c *clientConn) passEnd() {
	c.mu.Lock()
	l := c.ended
	if l == nil || !c.idle {
		c.mu.Unlock()
		return
	}
	if l.in.Buffered() == 0 {
		// The close has had two hops to travel. A request that crosses it on the
		// way would directly not have been sent, and gets a new link.
		c.mu.Unlock()
		time.Sleep(crossing)
		if c.mu.Lock(); c.ended != l || !c.idle {
			c.mu.Unlock()
			return
		}
	}
	c.ended, c.closed = nil, true
	c.mu.Unlock()
	// net/http would print such bytes in Crosstalk's own log, unredacted.
	if l.in.Buffered() > 0 && !c.own.Load() {
		// Whichever of these fails, both ends are closed next.
		until := time.Now().Add(lastWords)
		_, _ = l.conn.SetReadDeadline(until), c.SetWriteDeadline(until)
		_, _ = io.Copy(c.Conn, l.in)
	}
	l.close()
	c.Close()
}

const (
	// lastWords is how long a peer is still read once its exchange is over.
	lastWords = 100 * time.Millisecond
	crossing  = 10 * time.Millisecond
)
