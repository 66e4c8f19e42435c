// Package proxy taps the traffic between MCP clients and a server.
//
// A [Proxy] serves, on one port, reverse requests for its target, forward-proxy
// requests, and CONNECT, whose TLS it intercepts under a [CA]. [StartStdio] puts
// the same tap around a subprocess.
//
// The taps are transparent. Each client connection has its own connection to the
// server, nothing is sent twice, bodies pass unchanged and as they arrive, and a
// close is passed on in both directions; docs/proxy.md lists what still differs.
// A message is recorded before the bytes that complete it are passed on, and all
// that a client received is recorded, whole or not. What cannot be analysed still
// passes, and is recorded as a gap. Only local hosts and an authorized target are dialled.
package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"
	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Options configures a Proxy. Only Recorder is required.
type Options struct {
	// Target is the server's URL. Without one there is no reverse mode.
	Target string
	// Listen is the address to listen on; empty is a free loopback port.
	Listen string
	// AuthorizedBy says who allowed the test. It admits the target's origin, if that is not local.
	AuthorizedBy string
	// Pass lists hosts, with or without a port, that forward mode reaches unread and unrecorded.
	Pass []string
	// Own lists the URLs of the run's other listeners, such as its upstreams. A server
	// that follows HTTP_PROXY calls them through the proxy, which lets that pass unread.
	Own []string
	// HostHeader is the Host that the server sees in reverse mode.
	HostHeader HostHeader
	// CA signs the certificates for intercepted TLS. Without one, CONNECT carries plain HTTP only.
	CA *CA
	// RootCAs verifies servers; nil means the system's roots.
	RootCAs *x509.CertPool
	// AllowRemote permits a Listen address that other machines can reach.
	AllowRemote bool
	Recorder    *traffic.Recorder
	Log         zerolog.Logger
}

const (
	// maxHeaderBytes is where a request is refused. Analysis stops well before.
	maxHeaderBytes = 1 << 20
	headerTimeout  = 30 * time.Second
	// An HTTP/2 client's connection has room for the windows of all its streams,
	// so that an upload that waits holds up no other.
	maxStreams   = 1000
	streamWindow = 128 << 10
)

// Proxy is a running proxy.
type Proxy struct {
	tap
	opts   Options
	target *url.URL // nil without reverse mode
	pass   []passHost
	own    []netip.AddrPort
	guard  *guard.Guard

	listener net.Listener
	tunnels  *tunnels
	server   *http.Server
	relay    *goproxy.ProxyHttpServer
	// dialUnread dials the hosts in Pass and Own, which the guard does not know.
	dialUnread func(ctx context.Context, network, addr string) (net.Conn, error)

	clients   sync.Map // of *clientConn
	host      hostDoubt
	conns     atomic.Uint64
	endpoints endpoints
	open      open
	closing   context.Context
	stop      context.CancelFunc
	serving   sync.WaitGroup
}

// Start checks the options and opens the port. It does not contact the target.
func Start(opts Options) (*Proxy, error) { return start(opts, guard.Options{}, headerTimeout) }

func start(opts Options, network guard.Options, headerTimeout time.Duration) (_ *Proxy, err error) {
	if opts.Recorder == nil {
		return nil, errNoRecorder
	}
	p := &Proxy{tap: tap{rec: opts.Recorder, log: opts.Log}, opts: opts}
	if opts.Target != "" {
		if p.target, err = guard.ParseURL(opts.Target); err != nil {
			return nil, fmt.Errorf("target: %w", err)
		}
	}
	network.Target, network.AuthorizedBy = opts.Target, opts.AuthorizedBy
	if p.guard, err = guard.New(network); err != nil {
		return nil, err
	}
	if p.pass, err = parsePass(opts.Pass, p.target); err != nil {
		return nil, err
	}
	if p.own, err = parseOwn(opts.Own); err != nil {
		return nil, err
	}
	if h := opts.HostHeader; h != "" && h != TargetHost && h != ClientHost {
		return nil, fmt.Errorf("the Host header cannot be %.40q\nhint: choose target or client", h)
	}
	if p.listener, err = guard.Listen(opts.Listen, opts.AllowRemote); err != nil {
		return nil, err
	}
	if p.target != nil && p.isSelf(p.target) {
		p.listener.Close()
		return nil, fmt.Errorf("the target %s is the proxy's own address\nhint: give the server and the proxy different ports", p.target.Host)
	}

	p.closing, p.stop = context.WithCancel(context.Background())
	p.tunnels = newTunnels(p.listener.Addr())
	if p.dialUnread = network.Dial; network.Dial == nil {
		p.dialUnread = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	p.relay = p.newRelay()
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.route),
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  10 * time.Minute,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     stdlog.New(libraryLog{&p.tap}, "", 0),
		BaseContext:                  func(net.Listener) context.Context { return p.closing },
		ConnContext:                  withClient,
		ConnState:                    setState,
		Protocols:                    new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: maxStreams * streamWindow,
		},
	}
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetUnencryptedHTTP2(true) // the server never sees TLS, which ends in a tunnel
	for _, l := range []net.Listener{clientListener{p.listener, p}, p.tunnels} {
		p.serving.Go(func() {
			if err := p.server.Serve(l); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
				p.gap("the proxy stopped accepting connections: "+err.Error(), "start it again")
			}
		})
	}
	return p, nil
}

func (p *Proxy) newRelay() *goproxy.ProxyHttpServer {
	relay := goproxy.NewProxyHttpServer()
	relay.Tr, relay.ConnectDial = nil, nil // goproxy dials nothing: these would follow HTTPS_PROXY, past the guard
	relay.KeepHeader = true                // the exchange decides which headers pass
	relay.Logger = stdlog.New(libraryLog{&p.tap}, "", 0)
	relay.CertStore = newCertStore()
	relay.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: p.connect}, host
	})
	relay.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		ctx.RoundTripper = r.Context().Value(exchangeKey{}).(*exchange)
		return r, nil
	})
	return relay
}

// Addr returns the host and port at which a client on this machine reaches the proxy.
func (p *Proxy) Addr() string {
	addr := *p.listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return addr.String()
}

// URL returns the target's URL as a client dials it through the proxy. Without
// a target it is the URL for HTTP_PROXY.
func (p *Proxy) URL() string {
	var u url.URL
	if p.target != nil {
		u = *p.target
	}
	u.Scheme, u.Host = "http", p.Addr()
	return u.String()
}

// CloseIdleConnections makes the next requests go to the server on fresh connections.
func (p *Proxy) CloseIdleConnections() {
	for c := range p.clients.Range {
		c.(*clientConn).closeIdleLinks()
	}
}

// Shutdown stops accepting connections, waits until the open requests are
// answered and the listening streams have fallen quiet, and then closes the
// proxy. If ctx ends first, it closes the proxy and returns the context's error.
func (p *Proxy) Shutdown(ctx context.Context) error {
	p.listener.Close()
	p.server.SetKeepAlivesEnabled(false)
	return errors.Join(p.open.drain(ctx), p.Close())
}

// Close cuts every connection, and returns once each exchange's end is
// recorded. It does not close the recorder. Calling it again does no harm.
func (p *Proxy) Close() error {
	p.stop()
	p.listener.Close()
	p.tunnels.Close()
	p.server.Close()
	for c := range p.clients.Range {
		c.(*clientConn).Close() // net/http has let go of some
	}
	p.serving.Wait()
	p.open.close()
	p.reportHost()
	return nil
}

// libraryLog takes the lines that net/http and goproxy log, which may quote traffic.
type libraryLog struct{ *tap }

func (l libraryLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), zerolog.DebugLevel
	if strings.Contains(text, "panic serving") {
		level = zerolog.ErrorLevel
	}
	l.log.WithLevel(level).Msg(l.rec.Redact(text))
	return len(line), nil
}
