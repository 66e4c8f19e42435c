package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
)

// This file speaks HTTP/2 to the server, through net/http's transport.

// errLinkSpent says that a link stopped taking requests before any of this one was sent.
var errLinkSpent = errors.New("the connection takes no more requests")

// h2Conn is what a link has in HTTP/2.
type h2Conn struct {
	*http.ClientConn
	watch   *frameWatch
	carried atomic.Bool   // a request has been sent on it
	changed chan struct{} // a stream may be free
	first   chan struct{} // held by the first in the queue for a stream
}

// startH2 returns once the server's settings are known. A request that left
// sooner could pass the server's limit on streams, and be refused.
func (l *link) startH2(ctx context.Context) (err error) {
	c := &h2Conn{watch: newFrameWatch(l.conn, l.socket), changed: make(chan struct{}, 1), first: make(chan struct{}, 1)}
	transport := &http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return c.watch, nil },
		DisableCompression: true, MaxResponseHeaderBytes: maxReplyHeaders, Protocols: new(http.Protocols),
	}
	transport.Protocols.SetUnencryptedHTTP2(true) // TLS lies below the watch
	if c.ClientConn, err = transport.NewClientConn(ctx, "http", l.socket.RemoteAddr().String()); err != nil {
		return err
	}
	c.SetStateHook(func(*http.ClientConn) {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	})
	select {
	case <-c.watch.settled:
	case <-c.watch.spent.Done():
	case <-ctx.Done():
		return fmt.Errorf("it sent no HTTP/2 settings: %w", ctx.Err())
	}
	l.h2 = c
	return nil
}

func (c *h2Conn) isSpent() bool { return c.watch.spent.Err() != nil }

// reserveStream waits for a free stream. The transport has a queue of its own, but GOAWAY does not wake that.
func (c *h2Conn) reserveStream(ctx context.Context) error {
	select {
	case c.first <- struct{}{}:
		defer func() { <-c.first }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for !c.isSpent() {
		if c.Reserve() == nil {
			return nil
		}
		select {
		case <-c.changed:
		case <-c.watch.spent.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.unsent()
}

// unsent is the error for a request that a spent connection did not take.
func (c *h2Conn) unsent() error {
	if !c.carried.Load() {
		return errHungUp // or a server that takes no requests would be dialled for ever
	}
	return errLinkSpent
}

func (x *exchange) roundTripH2() (*http.Response, error) {
	c, req := x.link.h2, x.req.Clone(x.req.Context())
	// An opaque URL is sent as it is written.
	path, _, _ := strings.Cut(x.path, "?")
	req.URL.Opaque = "//" + req.Host + path
	req.Trailer = x.req.Trailer
	withoutDefault(req.Header, "User-Agent")
	if req.Body = nil; req.ContentLength == 0 {
		_, _ = x.upload.Read(nil) // which records it
	}
	if err := c.reserveStream(req.Context()); err != nil {
		return nil, err
	}
	var body *pipedBody
	if req.ContentLength != 0 {
		body = newPipedBody()
		req.Body = body
	}

	// The transport may call these after it has given up on the request.
	var mu sync.Mutex
	var started, returned bool
	trace := &httptrace.ClientTrace{
		// The first field shows that the request has a stream. None of it has left yet.
		WroteHeaderField: func(string, []string) {
			mu.Lock()
			defer mu.Unlock()
			if started || returned {
				return
			}
			started = true
			if c.carried.Store(true); body != nil {
				x.piped = body
				x.sendLater(func() { body.fill(x.upload) })
			}
		},
		Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			mu.Lock()
			defer mu.Unlock()
			if !returned {
				x.forward1xx(status, http.Header(h))
			}
			return nil
		},
	}
	resp, err := c.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	mu.Lock()
	defer mu.Unlock()
	returned = true
	if err != nil && started && errors.Is(context.Cause(c.watch.spent), errGoingAway) {
		return nil, errGoingAway
	}
	if err == nil || started || req.Context().Err() != nil {
		return resp, err
	}
	if body != nil {
		body.Close()
	}
	if c.Available() == 0 { // it ended, or lowered its limit, after the stream was reserved
		c.watch.spend(err)
		err = c.unsent()
	}
	return nil, err
}

// pipedBody is a request's body for the transport. That ends a stream only once its read
// of the body returns, so Close must end the read even if the client sends no more.
type pipedBody struct {
	*io.PipeReader
	to     *io.PipeWriter
	once   sync.Once
	closed chan struct{}
}

func newPipedBody() *pipedBody {
	from, to := io.Pipe()
	return &pipedBody{PipeReader: from, to: to, closed: make(chan struct{})}
}

func (b *pipedBody) Close() error {
	b.once.Do(func() { close(b.closed) })
	return b.PipeReader.Close()
}

// fill passes the client's body on, and returns when the transport is done with it.
func (b *pipedBody) fill(from io.Reader) {
	buf := buffers.Get().(*[bufferSize]byte)
	_, err := io.CopyBuffer(b.to, from, buf[:])
	buffers.Put(buf)
	b.to.CloseWithError(err)
	<-b.closed
}

// endStream resets the exchange's stream, unless both sides have ended it.
func (x *exchange) endStream() {
	if x.piped != nil {
		x.piped.Close()
	}
	if x.body != nil {
		x.body.Close()
	}
}
