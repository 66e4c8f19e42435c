package proxy

import (
	"bufio"
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/net/http/httpguts"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// This file holds what concerns one hop only: its headers, 1xx replies and upgrades.

func stripHopByHop(h http.Header) {
	for _, listed := range h["Connection"] {
		for name := range strings.SplitSeq(listed, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range [...]string{"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		delete(h, name)
	}
}

// prepareRequest leaves the headers as they came, since the link is the client's
// own. Only what was meant for a proxy, or would make the link unreadable, goes.
func (x *exchange) prepareRequest() {
	h := x.req.Header
	dropImpliedCacheControl(h)
	upgrade := isWebSocket(h)
	if !x.twoHops && (upgrade || len(h["Upgrade"]) == 0) {
		return
	}
	trailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	stripHopByHop(h)
	if upgrade {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	} else if x.req.Close && x.req.ProtoAtLeast(1, 1) {
		h["Connection"] = []string{"close"}
	}
	if trailers {
		h["Te"] = []string{"trailers"}
	}
}

// prepareReply has net/http write the reply with the headers and the framing that it came in.
func (x *exchange) prepareReply() {
	resp, h := x.resp, x.resp.Header
	dropImpliedCacheControl(h)
	// goproxy takes a refusal that names WebSocket for a switch to it.
	if x.twoHops || len(h["Upgrade"]) > 0 {
		stripHopByHop(h)
	}
	withoutDefault(h, "Content-Type")
	withoutDefault(h, "Date")
	if x.req.ProtoMajor != 1 {
		withoutDefault(h, "Content-Length")
		return
	}
	if resp.Close {
		h["Connection"] = []string{"close"}
	}
	if len(resp.TransferEncoding) > 0 {
		h["Transfer-Encoding"] = []string{"chunked"}
	} else if resp.ContentLength < 0 && resp.Close {
		h["Transfer-Encoding"] = []string{"identity"} // net/http's word for a body that ends with its connection
	}
}

// impliedNoCache is the very string that net/http's parser adds as Cache-Control
// to a message with "Pragma: no-cache". One that was sent lies elsewhere in memory.
var impliedNoCache = func() *byte {
	sample, _ := http.ReadRequest(bufio.NewReader(strings.NewReader("GET / HTTP/1.1\r\nPragma: no-cache\r\n\r\n"))) // it is well-formed
	return unsafe.StringData(sample.Header.Get("Cache-Control"))
}()

func dropImpliedCacheControl(h http.Header) {
	if values := h["Cache-Control"]; len(values) == 1 && values[0] != "" && unsafe.StringData(values[0]) == impliedNoCache {
		delete(h, "Cache-Control")
	}
}

// joined returns the headers of both, and changes neither.
func joined(h, more http.Header) http.Header {
	if len(more) == 0 {
		return h
	}
	all := make(http.Header, len(h)+len(more))
	maps.Copy(all, h)
	for name, values := range more {
		all[name] = slices.Concat(all[name], values)
	}
	return all
}

// withoutDefault keeps net/http from adding a header that the sender left out.
func withoutDefault(h http.Header, name string) {
	if _, ok := h[name]; !ok {
		h[name] = nil
	}
}

// leaveContinueToServer keeps net/http from telling a client to go on with its
// body, and reports whether the client waits to hear that.
func (x *exchange) leaveContinueToServer() bool {
	if x.req.ProtoMajor != 1 || len(x.req.Header["Expect"]) == 0 {
		return false
	}
	x.conn.muted.Store(true)
	x.client.WriteHeader(http.StatusContinue)
	x.conn.muted.Store(false)
	return true
}

func (x *exchange) forward1xx(status int, header http.Header) {
	if x.twoHops {
		stripHopByHop(header)
	}
	x.aside = joined(x.aside, header)
	h := x.client.Header()
	maps.Copy(h, header)
	x.client.WriteHeader(status)
	clear(h)
}

func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

// upgraded records a connection that leaves HTTP, which goproxy then relays.
func (x *exchange) upgraded() {
	p := x.proxy
	x.hijacked = true
	x.await(false)
	if !x.unread && (x.id != 0 || p.target == nil || p.isTarget(x.req.URL)) {
		p.gap("a WebSocket passed the proxy, and its messages are not read", "have the client use Streamable HTTP")
	}
	if x.id != 0 {
		x.end(traffic.ServerEnded)
	} else {
		x.recordOther(x.resp.StatusCode)
	}
}

// upgradable closes a connection that goproxy takes over and would leave open.
type upgradable struct {
	http.ResponseWriter
	closing context.Context
	conn    net.Conn
	forget  func() bool
}

func (u *upgradable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err == nil {
		u.conn, u.forget = conn, context.AfterFunc(u.closing, func() { conn.Close() })
	}
	return conn, buffered, err
}

func (u *upgradable) close() {
	if u.conn != nil {
		u.forget()
		u.conn.Close()
	}
}
