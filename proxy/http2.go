package proxy

import (
	"context"
	"crypto/tls"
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

// startH2 returns once the server's settings are known. A request that left
// sooner could pass the server's limit on streams, and be refused.
func (l *link) startH2(ctx context.Context, conn *tls.Conn, socket *settingsWatch) (err error) {
	transport := &http.Transport{
		DialTLSContext:    func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		ForceAttemptHTTP2: true, DisableCompression: true, MaxResponseHeaderBytes: maxReplyHeaders,
		HTTP2: &http.HTTP2Config{StrictMaxConcurrentRequests: true}, // a request waits for a free stream
	}
	settled := socket.start()
	if l.h2, err = transport.NewClientConn(ctx, "https", l.socket.RemoteAddr().String()); err != nil {
		return err
	}
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("it sent no HTTP/2 settings: %w", ctx.Err())
	}
}

// settingsWatch tells when net/http has the server's settings, which net/http does not
// say. Its first write is the preface, and its second acknowledges them or gives up.
type settingsWatch struct {
	net.Conn
	writesLeft atomic.Int64
	settled    chan struct{}
}

func (w *settingsWatch) start() <-chan struct{} {
	w.settled = make(chan struct{})
	w.writesLeft.Store(2)
	return w.settled
}

func (w *settingsWatch) Write(b []byte) (int, error) {
	if w.writesLeft.Add(-1) == 0 {
		close(w.settled)
	}
	return w.Conn.Write(b)
}

func (x *exchange) roundTripH2() (*http.Response, error) {
	l, req := x.link, x.req.Clone(x.req.Context())
	// An opaque URL is sent as it is written.
	path, _, _ := strings.Cut(x.path, "?")
	req.URL.Opaque = "//" + req.Host + path
	req.Trailer = x.req.Trailer
	withoutDefault(req.Header, "User-Agent")
	var body *pipedBody
	if req.Body = nil; req.ContentLength == 0 {
		_, _ = x.upload.Read(nil) // which records it
	} else {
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
			if l.carried.Store(true); body != nil {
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
	resp, err := l.h2.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	mu.Lock()
	defer mu.Unlock()
	returned = true
	if err == nil || started || req.Context().Err() != nil {
		return resp, err
	}
	if body != nil {
		body.Close()
	}
	if l.h2.Available() == 0 {
		l.spent.Store(true)
		if l.carried.Load() { // or a server that takes no requests would be dialled for ever
			err = errLinkSpent
		}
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
