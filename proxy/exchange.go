package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/elazarl/goproxy"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/internal/sse"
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

// end records the close of an MCP exchange that had no Done response.
func (x *exchange) end(cause traffic.Cause) {
	x.ended = true
	x.proxy.rec.Record(&traffic.Event{Kind: traffic.KindClose, Exchange: x.id, Cause: cause})
}

// cause says who is to blame for an error in reading from the server.
func (x *exchange) cause(err error) traffic.Cause {
	switch {
	case errors.Is(err, errClientLeft), x.req.Context().Err() != nil:
		return traffic.ClientLeft // a server may well end cleanly in answer to that
	case errors.Is(err, io.EOF):
		return traffic.ServerEnded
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
