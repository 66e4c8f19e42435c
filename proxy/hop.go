package proxy

import (
	"bufio"
	"context"
	"maps"
	"net"
	"net/http"
	"net/textproto"
	"strings"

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

func prepareRequest(h http.Header) {
	upgrade, trailers := isWebSocket(h), httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	stripHopByHop(h)
	delete(h, "Expect") // the proxy has asked for the body itself
	if upgrade {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	}
	if trailers {
		h["Te"] = []string{"trailers"}
	}
	withoutDefault(h, "User-Agent")
}

func prepareReply(h http.Header) {
	stripHopByHop(h)
	withoutDefault(h, "Content-Type")
	withoutDefault(h, "Date")
}

// withoutDefault keeps net/http from adding a header that the sender left out.
func withoutDefault(h http.Header, name string) {
	if _, ok := h[name]; !ok {
		h[name] = nil
	}
}

func (x *exchange) forward1xx(status int, header textproto.MIMEHeader) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.answered && status != http.StatusContinue {
		h := x.client.Header()
		maps.Copy(h, header)
		stripHopByHop(h)
		x.client.WriteHeader(status)
		clear(h)
	}
	return nil
}

func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

// upgraded records a connection that leaves HTTP, which goproxy then relays.
func (x *exchange) upgraded() {
	p := x.proxy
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
