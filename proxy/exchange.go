package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/elazarl/goproxy"
	"golang.org/x/net/http2"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/internal/sse"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// exchange is one request and its reply on their way through the proxy. It is
// goproxy's RoundTripper for the request and then the body of the reply, whose
// WriteTo gives it control of when the client gets what.
type exchange struct {
	proxy  *Proxy
	conn   *clientConn
	client http.ResponseWriter
	// dialled is the host that the client dialled in reverse mode, and empty in forward mode.
	dialled string
	unread  bool // the host is in Options.Pass or Options.Own
	// twoHops is set if what the client says of its connection is not meant for the server.
	twoHops bool

	req     *http.Request
	path    string // with its query, as the client wrote it
	upload  *upload
	id      uint64 // 0 unless it is MCP
	ended   bool
	awaited bool

	link               *link
	sent               chan struct{} // closed when a body that lagged is no longer being sent
	piped              *pipedBody    // the body on an HTTP/2 link
	sentWhole          atomic.Bool
	stopWatchingClient func() bool

	resp     *http.Response
	body     io.ReadCloser // the server's
	hijacked bool          // the connection has left HTTP
	replied  bool          // it has been read to its end
	// aside holds what the client got outside any message, for the next event's Headers.
	aside http.Header
}

type exchangeKey struct{}

func (x *exchange) serve(r *http.Request, to *url.URL, host string) {
	x.req, x.path = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x)), writtenPath(r)
	x.req.URL, x.req.Host, x.req.RequestURI = to, host, ""
	x.upload = newUpload(x, &r.Trailer)
	x.twoHops = r.ProtoMajor != 1 || r.URL.IsAbs() && x.conn.tunnel == nil

	x.await(!x.unread)
	defer x.await(false)
	defer func() {
		reusable := x.finish()
		if x.id != 0 && !x.ended {
			x.proxy.gap("the proxy failed in the middle of an exchange", "report this as a bug in Crosstalk")
			x.end(traffic.Broken)
		}
		if !reusable {
			x.endReply()
			x.conn.Close()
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

// writtenPath returns the path and query of a request, not parsed and written again.
func writtenPath(r *http.Request) string {
	if !r.URL.IsAbs() || r.ProtoMajor != 1 {
		return r.RequestURI
	}
	_, rest, _ := strings.Cut(r.RequestURI, "//")
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		return "/" + strings.TrimPrefix(rest[i:], "/")
	}
	return "/"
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

// RoundTrip sends the request on and returns the reply, or a 502.
func (x *exchange) RoundTrip(req *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	x.prepareRequest()
	resp, err := x.sendRequest()
	if err == nil && resp.StatusCode < http.StatusOK && (!isWebSocket(req.Header) || !isWebSocket(resp.Header)) {
		err = fmt.Errorf("the reply has the status %d", resp.StatusCode)
	}
	if err != nil {
		return x.failed(err), nil
	}
	x.resp, x.body = resp, resp.Body
	x.upload.answered(x.isStream())
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.upgraded()
		return resp, nil
	}
	x.prepareReply()
	if x.dialled != "" {
		x.watchAddresses()
	}
	resp.Body = x
	return resp, nil
}

// sendRequest takes a link, and another if that one ends while the request still waits for its turn.
func (x *exchange) sendRequest() (resp *http.Response, err error) {
	for {
		if x.link, err = x.conn.take(x.req.URL, x.unread); err != nil {
			x.upload.discard()
			return nil, err
		}
		if resp, err = x.roundTrip(); !errors.Is(err, errLinkSpent) {
			return resp, err
		}
		x.conn.release(x.link, true)
	}
}

func (x *exchange) isStream() bool {
	return x.req.Method != http.MethodHead && sse.IsStream(x.resp.Header.Get("Content-Type"))
}

// end records the close of an MCP exchange that had no Done response.
func (x *exchange) end(cause traffic.Cause) {
	x.ended = true
	x.record(x.withAside(&traffic.Event{Kind: traffic.KindClose, Cause: cause}))
}

// endBy is end for a reply whose reading stopped with err.
func (x *exchange) endBy(err error) {
	if errors.Is(err, io.EOF) {
		x.aside = joined(x.aside, x.resp.Trailer)
	}
	x.end(x.cause(err))
}

// The names under which an event's Headers hold text that came in the body, outside any message.
const (
	sseComment    = "Sse-Comment"
	codingComment = "Coding-Comment"
)

func (x *exchange) setAside(name, value string) {
	if x.aside == nil {
		x.aside = http.Header{}
	}
	x.aside[name] = append(x.aside[name], value)
}

// withAside moves what is in x.aside into an event.
func (x *exchange) withAside(e *traffic.Event) *traffic.Event {
	if len(x.aside) > 0 {
		described := x.proxy.rec.DescribeResponse(0, x.aside, nil)
		e.Headers, e.Found, x.aside = described.Headers, append(e.Found, described.Found...), nil
	}
	return e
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
		e := x.upload.request()
		e.Status = status
		x.proxy.rec.Record(e)
	}
}

// failed returns the reply for a request that the server did not answer.
func (x *exchange) failed(err error) *http.Response {
	x.upload.answered(false)
	status, cause, what := http.StatusBadGateway, x.cause(err), "got no answer from"
	switch {
	case x.link == nil && !errors.Is(err, errClientLeft) && x.proxy.closing.Err() == nil:
		cause, what = traffic.Unreachable, "cannot reach"
	case cause == traffic.ServerEnded:
		cause = traffic.Broken
	}
	hint := "check that the server is running at that address"
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		hint = "if the server has a private CA, give its certificate with --target-ca FILE"
	}
	// A client knows what to do when a connection that it kept is closed, or its stream is reset, and a 502 would hide that.
	keptWasClosed := errors.Is(err, errHungUp) && x.link.used && x.req.ProtoMajor == 1
	passClose := cause == traffic.ClientLeft || keptWasClosed || errors.Is(err, errGoingAway) || errors.As(err, new(http2.StreamError))
	if x.id != 0 && x.link != nil && !passClose && !isConnectionEnd(err) {
		// The error may quote the server to the client, who directly would have had all of it.
		x.proxy.gap("the server's answer could not be read as HTTP", "look in the log for the cause of the 502")
	}
	if errors.As(err, new(*guard.Refusal)) {
		status = http.StatusForbidden
	} else {
		err = fmt.Errorf("%s %s://%s: %w\nhint: %s", what, x.req.URL.Scheme, x.req.URL.Host, err, hint)
	}
	if x.id != 0 {
		x.end(cause)
	} else if !passClose {
		x.recordOther(status)
	}
	if passClose {
		x.conn.muted.Store(x.req.ProtoMajor == 1)
		panic(http.ErrAbortHandler)
	}
	resp := goproxy.NewResponse(x.req, "text/plain; charset=utf-8", status, x.proxy.explain(err)+"\n")
	resp.Header.Set("Content-Length", fmt.Sprint(resp.ContentLength))
	if x.req.ProtoMajor == 1 {
		resp.Header.Set("Connection", "close")
	}
	return resp
}

// isConnectionEnd reports whether an error says no more than that a connection ended.
func isConnectionEnd(err error) bool {
	return errors.Is(err, errHungUp) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError))
}
