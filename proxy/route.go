package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// route decides where a request goes, and whether it may.
func (p *Proxy) route(w http.ResponseWriter, r *http.Request) {
	if !p.open.enter() {
		panic(http.ErrAbortHandler)
	}
	defer p.open.handlers.Done()

	to := *r.URL
	conn := r.Context().Value(clientKey{}).(*clientConn)
	conn.multiplexed.Store(r.ProtoMajor > 1)
	conn.own.Store(isOwnClient(r))
	tunnel, tunnelled := conn.tunnel, conn.tunnel != nil
	if r.Method == http.MethodConnect {
		if tunnelled || r.ProtoMajor != 1 {
			p.refuse(w, http.StatusMethodNotAllowed, errors.New("CONNECT works only in HTTP/1.1, and not inside a tunnel"))
		} else if err := p.checkConnect(r); err != nil {
			p.refuse(w, http.StatusForbidden, err)
		} else {
			p.relay.ServeHTTP(replaying{w}, r)
		}
		return
	}
	host := r.Host
	if tunnelled {
		// What was checked is the CONNECT target, so the Host inside has no say.
		to.Scheme, to.Host = tunnel.Scheme, tunnel.Host
		if !guard.SameOrigin(tunnel, &url.URL{Scheme: tunnel.Scheme, Host: host}) {
			host = tunnel.Host
		}
	}

	x := &exchange{proxy: p, conn: conn, client: w}
	err := guard.CheckOrigin(r)
	switch {
	case err != nil:
	case to.Host == "" || p.isSelf(&to):
		if err = guard.CheckHost(r, p.opts.AllowRemote); err != nil {
			break
		}
		if p.target == nil {
			p.refuse(w, http.StatusBadRequest, errors.New("this proxy has no target\nhint: start it with --target URL, or use it as HTTP_PROXY"))
			return
		}
		x.dialled, host = cmp.Or(r.Host, p.Addr()), p.hostFor(r)
		to.Scheme, to.Host = p.target.Scheme, p.target.Host
	case to.Scheme != "http" && to.Scheme != "https":
		p.refuse(w, http.StatusBadRequest, errors.New("only http and https URLs are proxied"))
		return
	case p.passes(&to):
		x.unread = true
	default:
		err = p.guard.Check(&to)
	}
	if err != nil {
		p.refuse(w, http.StatusForbidden, err)
		return
	}
	x.serve(r, &to, host)
}

func (p *Proxy) checkConnect(r *http.Request) error {
	if _, _, err := net.SplitHostPort(r.URL.Host); err != nil {
		return errors.New("CONNECT needs a host and a port")
	}
	if err := guard.CheckOrigin(r); err != nil || p.passes(r.URL) || p.isSelf(r.URL) {
		return err
	}
	// Any other failure shows as a 502 to the requests in the tunnel.
	if err := p.guard.CheckAddr(r.Context(), r.URL.Host); errors.As(err, new(*guard.Refusal)) {
		return err
	}
	return nil
}

// isSelf reports whether a URL is the proxy's own, as it is for a client that
// has both the reverse URL and HTTP_PROXY.
func (p *Proxy) isSelf(u *url.URL) bool {
	return leadsTo(u, p.listener.Addr().(*net.TCPAddr).AddrPort())
}

// leadsTo reports whether a URL names a listener of this machine, by any of its names.
func leadsTo(u *url.URL, listener netip.AddrPort) bool {
	host, port, _ := net.SplitHostPort(guard.HostPort(u))
	if port != strconv.Itoa(int(listener.Port())) {
		return false
	}
	own := listener.Addr().Unmap()
	if ip, err := netip.ParseAddr(host); err == nil && !ip.IsUnspecified() && !own.IsUnspecified() {
		return ip.Unmap() == own
	}
	return guard.IsLoopback(host)
}

// parseOwn returns the addresses of the listeners in Options.Own.
func parseOwn(urls []string) ([]netip.AddrPort, error) {
	var list []netip.AddrPort
	for _, given := range urls {
		u, err := guard.ParseURL(given)
		if err != nil {
			return nil, fmt.Errorf("own listener: %w", err)
		}
		host, port, _ := net.SplitHostPort(guard.HostPort(u))
		if _, err := netip.ParseAddr(host); err != nil {
			host = "127.0.0.1"
		}
		addr, _ := netip.ParseAddrPort(net.JoinHostPort(host, port)) // both parts have been checked
		list = append(list, addr)
	}
	return list, nil
}

func (p *Proxy) refuse(w http.ResponseWriter, status int, err error) {
	http.Error(w, p.explain(err), status)
}

// explain logs why a request is refused, and returns the same for the client.
func (p *Proxy) explain(err error) string {
	cause, hint, _ := strings.Cut(err.Error(), "\nhint: ")
	if errors.As(err, new(*guard.Refusal)) {
		hint += "; or let it through unread with --pass HOST"
	}
	p.warnOnce(cause, hint)
	if hint != "" {
		cause += "\nhint: " + hint
	}
	return "crosstalk: " + p.rec.Redact(cause)
}

// passHost is an entry of Options.Pass. An empty port stands for any.
type passHost struct{ host, port string }

func parsePass(hosts []string, target *url.URL) ([]passHost, error) {
	var list []passHost
	for _, given := range hosts {
		u, err := url.Parse("http://" + given)
		if err != nil || u.Host != given || u.Hostname() == "" || strings.ContainsAny(given, "*,") || !httpguts.ValidHostHeader(given) {
			return nil, errors.New("a host to pass is not a plain host\nhint: name each one exactly, with no scheme, path or wildcard, as in --pass api.example.com")
		}
		host, _, _ := net.SplitHostPort(guard.HostPort(u))
		entry := passHost{host, u.Port()}
		if target != nil && entry.matches(target) {
			return nil, fmt.Errorf("passing %s would hide the target's own traffic\nhint: take it out, or give it the port of the other service", given)
		}
		list = append(list, entry)
	}
	return list, nil
}

func (h passHost) matches(u *url.URL) bool {
	host, port, _ := net.SplitHostPort(guard.HostPort(u))
	return host == h.host && (h.port == "" || h.port == port)
}

// passes reports whether a URL is reached unread and unrecorded.
func (p *Proxy) passes(u *url.URL) bool {
	return slices.ContainsFunc(p.pass, func(h passHost) bool { return h.matches(u) }) ||
		slices.ContainsFunc(p.own, func(listener netip.AddrPort) bool { return leadsTo(u, listener) })
}

// isTarget reports whether a URL leads to the target's server, by any of a loopback server's names.
func (p *Proxy) isTarget(u *url.URL) bool {
	if p.target == nil {
		return false
	}
	return guard.SameOrigin(u, p.target) ||
		u.Port() == p.target.Port() && guard.IsLoopback(u.Hostname()) && guard.IsLoopback(p.target.Hostname())
}
