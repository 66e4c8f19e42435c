package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"sync"
	"syscall"
	"time"
)

// The usual request is small, and goes in plain HTTP to a local server. For it,
// http.Transport's two goroutines to a connection cost more than all that the
// tap does, so it is sent and answered on the handler's own goroutine, with
// net/http's writer and parser. Everything else takes the Transport.

const (
	// maxPooledBody fits in a socket's buffer, so that sending cannot block on a
	// server that answers before it reads.
	maxPooledBody = 8 << 10
	maxIdle       = 256
	// idleTimeout is below the 5 s after which Node and uvicorn close an idle
	// connection, since a POST that meets that close cannot be sent again.
	idleTimeout     = 4 * time.Second
	maxReplyHeaders = 4 << 20
)

var (
	// errStale means that a reused connection failed where a second try is safe.
	errStale        = errors.New("the connection was closed while it was idle")
	errReplyHeaders = errors.New("the reply's headers are larger than 4 MiB")

	writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 2*maxPooledBody) }}
)

// pool holds idle connections to servers.
type pool struct {
	dial func(ctx context.Context, network, addr string) (net.Conn, error)

	mu    sync.Mutex
	idle  []*pooled // oldest first
	sweep *time.Timer
}

type pooled struct {
	*numbered
	addr  string
	raw   syscall.RawConn // nil if the connection is no socket
	limit io.LimitedReader
	r     *bufio.Reader
	since time.Time
}

func (p *pool) get(ctx context.Context, addr string) (c *pooled, reused bool, err error) {
	for c = p.take(addr); c != nil; c = p.take(addr) {
		if isQuiet(c.raw) {
			return c, true, nil
		}
		c.Close()
	}
	conn, err := p.dial(ctx, "tcp", addr)
	if err != nil {
		return nil, false, err
	}
	c = &pooled{numbered: conn.(*numbered), addr: addr}
	if socket, ok := c.Conn.(syscall.Conn); ok {
		c.raw, _ = socket.SyscallConn() // without it, the connection is not reused
	}
	c.limit.R = c.Conn
	c.r = bufio.NewReader(&c.limit)
	return c, false, nil
}

// take removes the most recently used connection to addr.
func (p *pool) take(addr string) *pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.addr == addr {
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (p *pool) put(c *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.since = time.Now()
	if p.idle = append(p.idle, c); len(p.idle) > maxIdle {
		p.idle[0].Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if p.sweep == nil {
		p.sweep = time.AfterFunc(idleTimeout, func() { p.closeIdle(idleTimeout) })
	}
}

// closeIdle closes the connections that have been idle for at least age.
func (p *pool) closeIdle(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *pooled) bool {
		old := time.Since(c.since) >= age
		if old {
			c.Close()
		}
		return old
	})
	switch {
	case p.sweep == nil:
	case len(p.idle) > 0:
		p.sweep.Reset(idleTimeout - time.Since(p.idle[0].since))
	default:
		p.sweep.Stop()
		p.sweep = nil
	}
}

// sendPooled is a round trip on a pooled connection.
func (x *exchange) sendPooled(addr string) (*http.Response, error) {
	c, reused, err := x.proxy.pool.get(x.req.Context(), addr)
	if err != nil {
		return nil, err
	}
	x.conn.Store(c.n)
	body := &pooledBody{pool: &x.proxy.pool, conn: c, uncancel: context.AfterFunc(x.req.Context(), func() { c.Close() })}

	w := writers.Get().(*bufio.Writer)
	w.Reset(c.Conn)
	if err = x.req.Write(w); err == nil {
		err = w.Flush()
	}
	w.Reset(nil)
	writers.Put(w)
	// A request that was sent whole may have been acted on, and only a GET bears repeating.
	repeatable := err != nil || x.req.Method == http.MethodGet
	if c.limit.N = maxReplyHeaders; err == nil {
		_, err = c.r.Peek(1)
	}
	if err != nil && reused && repeatable {
		err = errStale
	}
	for err == nil {
		var resp *http.Response
		switch resp, err = http.ReadResponse(c.r, x.req); {
		case err != nil && c.limit.N <= 0:
			err = errReplyHeaders
		case err != nil:
		case resp.StatusCode/100 == 1 && resp.StatusCode != http.StatusSwitchingProtocols:
			err = x.forward1xx(resp.StatusCode, textproto.MIMEHeader(resp.Header))
		default:
			c.limit.N = math.MaxInt64
			x.arrived = resp.ContentLength >= 0 && int64(c.r.Buffered()) >= resp.ContentLength
			body.Reader, body.reusable, resp.Body = resp.Body, !resp.Close, body
			return resp, nil
		}
	}
	body.Close()
	return nil, err
}

// pooledBody gives its connection back at the end of the reply, and closes it before that.
type pooledBody struct {
	io.Reader
	pool     *pool
	conn     *pooled // nil once it is given back or closed
	uncancel func() bool
	reusable bool
}

func (b *pooledBody) Read(into []byte) (int, error) {
	if b.conn == nil {
		return 0, io.EOF
	}
	n, err := b.Reader.Read(into)
	if errors.Is(err, io.EOF) && b.reusable && b.conn.r.Buffered() == 0 && b.uncancel() {
		b.pool.put(b.conn)
		b.conn = nil
	}
	return n, err
}

func (b *pooledBody) Close() error {
	if b.conn != nil {
		b.uncancel()
		b.conn.Close()
		b.conn = nil
	}
	return nil
}
