// Package guard decides whom Crosstalk may dial and who may use its listeners.
//
// A [Guard] dials loopback addresses, the names localhost, *.localhost and
// *.test as long as they resolve to loopback or private addresses, and the one
// origin that somebody authorized. It dials the very addresses that it checked,
// so a name cannot change its meaning in between. [Listen] and [Protect] keep
// other machines and web pages away from a listener.
package guard

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// Options configures a Guard. The zero value allows local hosts only.
type Options struct {
	// Target is the URL whose origin AuthorizedBy covers. It may be empty.
	Target       string
	AuthorizedBy string
	// Resolve and Dial replace the system's resolver and dialer.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Guard checks every connection before it is made.
type Guard struct {
	opts       Options
	authorized *url.URL
}

// Refusal is the error for a host that may not be contacted.
type Refusal struct {
	Host   string
	Reason string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("refusing to contact %s: %s\nhint: if you may test it, make it the target and say who allowed that with --authorized-by or authorized.by", r.Host, r.Reason)
}

const dialTimeout = 10 * time.Second

// New returns a Guard. It fails if the target is no HTTP URL, and with a
// *Refusal if the target may not be contacted.
func New(opts Options) (*Guard, error) {
	if opts.Resolve == nil {
		opts.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if opts.Dial == nil {
		opts.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	g := &Guard{opts: opts}
	if opts.Target == "" {
		return g, nil
	}
	target, err := ParseURL(opts.Target)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(opts.AuthorizedBy) != "" {
		g.authorized = target
	}
	if err := g.Check(target); err != nil {
		return nil, err
	}
	// A name that does not resolve yet is left for the dial to report.
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	if err := g.CheckAddr(ctx, HostPort(target)); errors.As(err, new(*Refusal)) {
		return nil, err
	}
	return g, nil
}

// Check refuses a URL that is neither local by its name nor of the authorized
// origin. It asks no resolver: what a name stands for is checked at the dial.
func (g *Guard) Check(u *url.URL) error {
	if IsLocal(u.Hostname()) || g.authorized != nil && SameOrigin(u, g.authorized) {
		return nil
	}
	return g.notLocal(u.Scheme + "://" + u.Host)
}

// CheckAddr returns the error that DialContext would give before it dials.
func (g *Guard) CheckAddr(ctx context.Context, addr string) error {
	_, err := g.addresses(ctx, addr)
	return err
}

// DialContext dials addr if it is allowed, and returns a *Refusal if not.
func (g *Guard) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	addrs, err := g.addresses(ctx, addr)
	if err != nil {
		return nil, err
	}
	var first error
	for _, a := range addrs {
		conn, err := g.opts.Dial(ctx, network, a)
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// Transport returns a transport that dials through the guard, verifies TLS
// against roots (nil for the system's), ignores the proxy variables of the
// environment and leaves content codings alone.
func (g *Guard) Transport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext:         g.DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConns:        1024,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     90 * time.Second,
	}
}

// CheckRedirect is an [http.Client] redirect policy that stays within the first
// request's origin, so that no credential is carried to another.
func CheckRedirect(req *http.Request, via []*http.Request) error {
	if from := via[0].URL; !SameOrigin(req.URL, from) {
		return fmt.Errorf("refusing a redirect from %s://%s to %s://%s\nhint: name the final address instead", from.Scheme, from.Host, req.URL.Scheme, req.URL.Host)
	}
	if len(via) >= 10 {
		return errors.New("stopped after 10 redirects\nhint: name the final address instead")
	}
	return nil
}

// addresses returns what to dial for addr, in order.
func (g *Guard) addresses(ctx context.Context, addr string) ([]string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, &Refusal{Host: addr, Reason: "it is not a host and a port"}
	}
	host = canonical(host)
	if g.authorized != nil && net.JoinHostPort(host, port) == HostPort(g.authorized) {
		return []string{addr}, nil
	}
	if !IsLocal(host) {
		return nil, g.notLocal(addr)
	}
	ips, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	addrs := make([]string, len(ips))
	for i, ip := range ips {
		switch ip = ip.Unmap(); {
		case ip == netip.IPv4Unspecified():
			ip = loopback4
		case ip == netip.IPv6Unspecified():
			ip = netip.IPv6Loopback()
		case !ip.IsLoopback() && !ip.IsPrivate() || metadata6.Contains(ip.WithZone("")):
			return nil, &Refusal{Host: addr, Reason: fmt.Sprintf("it resolves to %s, a public or link-local address", ip)}
		}
		addrs[i] = net.JoinHostPort(ip.String(), port)
	}
	return addrs, nil
}

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// EC2 serves instance credentials from this part of the private range.
	metadata6 = netip.MustParsePrefix("fd00:ec2::/32")
)

func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	ips, err := g.opts.Resolve(ctx, host)
	switch {
	case len(ips) > 0:
		return ips, nil
	case !strings.HasSuffix(host, ".test"):
		// RFC 6761 makes *.localhost loopback, but many resolvers do not know that.
		return []netip.Addr{loopback4, netip.IPv6Loopback()}, nil
	case err == nil:
		err = fmt.Errorf("%s has no address", host)
	}
	return nil, err
}

func (g *Guard) notLocal(host string) error {
	reason := "it is not loopback, *.localhost or *.test, and nobody authorized it"
	if g.authorized != nil {
		reason = fmt.Sprintf("it is not local, and the authorization covers only %s://%s", g.authorized.Scheme, g.authorized.Host)
	}
	return &Refusal{Host: host, Reason: reason}
}
