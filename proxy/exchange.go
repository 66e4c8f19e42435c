package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/elazarl/goproxy"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/internal/sse"
	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// exchange is one request and its reply on their way through the proxy. It is
// goproxy's RoundTripper for the request and then the body of the reply, whose
// WriteTo gives it control of when the client gets what.
type exchange struct {
	proxy  *Proxy
	client http.ResponseWriter
	// dialled is the host that the client dialled in reverse mode, and empty in forward mode.
	dialled string
	unread  bool // the host is in Options.Pass

	req       *http.Request
	described *traffic.Event // the KindRequest or KindOther of req
	id        uint64         // 0 unless it is MCP
	ended     bool
	awaited   bool
	conn      atomic.Uint64

	resp    *http.Response
	body    io.ReadCloser // the server's
	arrived bool          // the whole body can be read without waiting

	// mu guards the client while another goroutine may write to it.
	mu       sync.Mutex
	answered bool // no more 1xx replies may be sent
}

type exchangeKey struct{}

func (x *exchange) serve(r *http.Request, to *url.URL, host string) {
	x.req = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	x.req.URL, x.req.Host, x.req.RequestURI, x.req.Close = to, host, "", false

	x.await(!x.unread)
	defer x.await(false)
	defer func() {
		if x.id != 0 && !x.ended {
			x.proxy.gap("the proxy failed in the middle of an exchange", "report this as a bug in Crosstalk")
			x.end(traffic.Broken)
		}
	}()
	w := x.client
	if isWebSocket(r.Header) {
		upgrade := &upgradable{ResponseWriter: w, closing: x.proxy.closing}
		defer upgrade.close()
		w = upgrade
	}
	x.proxy.relay.ServeHTTP(w, x.req)
}

// await says whether Shutdown has to wait for this exchange.
func (x *exchange) await(awaited bool) {
	x.proxy.open.moves.Add(1)
	switch {
	case awaited && !x.awaited:
		x.proxy.open.awaited.Add(1)
	case !awaited && x.awaited:
		x.proxy.open.awaited.Add(-1)
	}
	x.awaited = awaited
}

func (x *exchange) gotConn(info httptrace.GotConnInfo) {
	conn := info.Conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if c, ok := conn.(*numbered); ok {
		x.conn.Store(c.n)
	}
}

// RoundTrip records the request, sends it on and returns the reply, or a 502.
func (x *exchange) RoundTrip(req *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	prepareRequest(req.Header)
	resp, err := x.forward()
	if err == nil && resp.StatusCode < http.StatusOK && (!isWebSocket(req.Header) || !isWebSocket(resp.Header)) {
		resp.Body.Close()
		err = fmt.Errorf("the reply has the status %d", resp.StatusCode)
	}
	if err != nil {
		return x.failed(err), nil
	}
	x.resp, x.body = resp, resp.Body
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.upgraded()
		return resp, nil
	}
	prepareReply(resp.Header)
	if x.id == 0 && !x.unread && req.Method == http.MethodGet && x.isStream() {
		x.begin(nil) // a stream was not asked for by name, but it is one
	}
	if x.dialled != "" {
		x.watchAddresses()
	}
	resp.Body = x
	return resp, nil
}

func (x *exchange) forward() (*http.Response, error) {
	req, transport := x.req, x.proxy.unread
	if !x.unread {
		transport = x.proxy.relay.Tr
		if size := x.readRequest(); canPool && size <= maxPooledBody && req.URL.Scheme == "http" && !isWebSocket(req.Header) {
			resp, err := x.sendPooled(guard.HostPort(req.URL))
			if !errors.Is(err, errStale) {
				return resp, err
			}
			x.conn.Store(0)
			if req.GetBody != nil {
				req.Body, _ = req.GetBody()
			}
		}
	}
	defer func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.answered = true
	}()
	trace := &httptrace.ClientTrace{GotConn: x.gotConn, Got1xxResponse: x.forward1xx}
	return transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
}

func (x *exchange) isStream() bool {
	return x.req.Method != http.MethodHead && sse.IsStream(x.resp.Header.Get("Content-Type"))
}

// readRequest buffers the body, which net/http would otherwise close when the
// reply starts, and records the request if it is MCP. It returns the body's size.
func (x *exchange) readRequest() (size int64) {
	p, req := x.proxy, x.req
	var raw []byte
	if req.ContentLength != 0 && req.ContentLength <= wire.MaxMessage {
		var err error
		if raw, err = readAtMost(req.Body, req.ContentLength, wire.MaxMessage); err != nil {
			panic(http.ErrAbortHandler) // the client left, and the server has seen nothing
		}
	}
	size = max(req.ContentLength, int64(len(raw)))
	decoded, err := wire.Decode(req.Header.Get("Content-Encoding"), raw)
	switch {
	case size > wire.MaxMessage:
		// This body is still being sent when the reply may start.
		_ = http.NewResponseController(x.client).EnableFullDuplex()
		req.Body, err = io.NopCloser(io.MultiReader(bytes.NewReader(raw), req.Body)), wire.ErrTooLarge
	case len(raw) == 0:
		req.Body, req.ContentLength, req.TransferEncoding = nil, 0, nil
	default:
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(raw)), nil }
		req.Body, _ = req.GetBody()
	}

	if !x.isMCP(decoded, err != nil) {
		x.described = p.rec.Describe(traffic.KindOther, req.Method, req.URL, req.Header, decoded)
		return size
	}
	x.begin(decoded)
	if err != nil {
		p.unreadable(err)
	} else if isText(x.described.Body) {
		p.gap("a client sent a message that is not JSON", "find out which client sends it, and leave it out of the run")
	}
	return size
}

func (x *exchange) isMCP(body []byte, unreadable bool) bool {
	p, req := x.proxy, x.req
	if wire.IsMCP(req.Method, req.URL.Path, req.Header, body) {
		return true
	}
	if req.Method != http.MethodPost {
		return false
	}
	return p.isTarget(req.URL) && strings.Trim(req.URL.Path, "/") == strings.Trim(p.target.Path, "/") ||
		p.endpoints.session(req.URL) != "" ||
		unreadable && strings.Contains(req.Header.Get("Content-Type"), "json")
}

func (x *exchange) begin(body []byte) {
	p, req := x.proxy, x.req
	e := p.rec.Describe(traffic.KindRequest, req.Method, req.URL, req.Header, body)
	if e.Session == "" && req.Method == http.MethodPost {
		if e.Session = p.endpoints.session(req.URL); e.Session != "" {
			e.Transport = traffic.SSE
		}
	}
	x.id, x.described = p.rec.NextExchange(), e
	e.Exchange = x.id
	p.rec.Record(e)
}

// end records the close of an MCP exchange that had no Done response.
func (x *exchange) end(cause traffic.Cause) {
	x.ended = true
	x.proxy.rec.Record(&traffic.Event{Kind: traffic.KindClose, Exchange: x.id, Cause: cause})
}

// cause says who is to blame for an error in reading from the server.
func (x *exchange) cause(err error) traffic.Cause {
	switch {
	case errors.Is(err, io.EOF):
		return traffic.ServerEnded
	case errors.Is(err, errClientLeft), x.req.Context().Err() != nil:
		return traffic.ClientLeft
	}
	return traffic.Broken
}

func (x *exchange) recordOther(status int) {
	if !x.unread {
		x.described.Status = status
		x.proxy.rec.Record(x.described)
	}
}

// failed returns the reply for a request that the server did not answer.
func (x *exchange) failed(err error) *http.Response {
	status, cause, what := http.StatusBadGateway, traffic.Broken, "got no answer from"
	if x.conn.Load() == 0 {
		cause, what = traffic.Unreachable, "cannot reach"
	}
	if x.req.Context().Err() != nil {
		if x.id != 0 {
			x.end(traffic.ClientLeft)
		}
		panic(http.ErrAbortHandler)
	}
	hint := "check that the server is running at that address"
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		hint = "if the server has a private CA, give its certificate with --target-ca FILE"
	}
	if errors.As(err, new(*guard.Refusal)) {
		status = http.StatusForbidden
	} else {
		err = fmt.Errorf("%s %s://%s: %w\nhint: %s", what, x.req.URL.Scheme, x.req.URL.Host, err, hint)
	}
	if x.id != 0 {
		x.end(cause)
	} else {
		x.recordOther(status)
	}
	return goproxy.NewResponse(x.req, "text/plain; charset=utf-8", status, x.proxy.explain(err)+"\n")
}

// readAtMost reads up to one byte more than limit. It believes a stated size only
// as far as bytes arrive, so that a header alone cannot claim memory.
func readAtMost(from io.Reader, stated int64, limit int) ([]byte, error) {
	size := min(stated+1, 64<<10)
	if stated < 0 {
		size = 1024
	}
	buf := make([]byte, 0, size)
	for len(buf) <= limit {
		buf = withRoom(buf, stated, limit)
		n, err := from.Read(buf[len(buf):cap(buf)])
		if buf = buf[:len(buf)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return buf, err
		}
	}
	return buf, nil
}

// withRoom grows a full buffer, to no more than one byte past the stated size or the limit.
func withRoom(buf []byte, stated int64, limit int) []byte {
	if len(buf) < cap(buf) {
		return buf
	}
	size := min(4*cap(buf), limit+1)
	if stated >= int64(len(buf)) {
		size = int(min(int64(size), stated+1))
	}
	return append(make([]byte, 0, size), buf...)
}
