package proxy

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// This file deals with the addresses that a server gives its clients, which in
// reverse mode can lead them past the proxy or make them give up.

const (
	ledPast    = "the server sent a client to another address, past the proxy"
	ledPastFix = "make that address the target, or use forward mode"
)

// endpoints holds the session of each open 2024-11-05 stream by its endpoint URL.
type endpoints struct{ sync.Map }

func endpointKey(u *url.URL) string { return u.Path + "?" + u.Query().Encode() }

func (e *endpoints) session(u *url.URL) string {
	session, _ := e.Load(endpointKey(u))
	text, _ := session.(string)
	return text
}

func (e *endpoints) remove(key string) {
	if key != "" {
		e.Delete(key)
	}
}

// route returns the session of an endpoint event and, in reverse mode, makes an
// absolute endpoint lead through the proxy.
func (s *stream) route(endpoint string) string {
	p := s.proxy
	given, err := url.Parse(endpoint)
	if err != nil {
		p.gap("the server sent an endpoint event that is not a URL", "fix the server's SSE transport")
		return ""
	}
	u := s.req.URL.ResolveReference(given)
	session := p.rec.Endpoint(u)
	p.endpoints.remove(s.endpoint)
	s.endpoint = endpointKey(u)
	p.endpoints.Store(s.endpoint, session)

	switch {
	case s.dialled == "" || given.Host == "" || guard.SameOrigin(u, s.front()):
	case s.mayRoute && p.isTarget(u) && bytes.Contains(s.opening, []byte(endpoint)):
		s.opening = bytes.Replace(s.opening, []byte(endpoint), []byte(s.throughProxy(u)), 1)
	default:
		p.gap(ledPast, ledPastFix)
	}
	return session
}

// front is the origin that the client dialled in reverse mode.
func (x *exchange) front() *url.URL { return &url.URL{Scheme: "http", Host: x.dialled} }

func (x *exchange) throughProxy(u *url.URL) string { return x.front().String() + u.RequestURI() }

var metadataParameter = regexp.MustCompile(`resource_metadata="?([^", ]+)`)

// watchAddresses looks at the addresses in the headers of a reply in reverse mode.
func (x *exchange) watchAddresses() {
	p, h := x.proxy, x.resp.Header
	switch status := x.resp.StatusCode; {
	case x.id != 0 && (status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect):
		// Only these keep the method and the body; any other is the way to a login page.
		u, err := url.Parse(h.Get("Location"))
		switch {
		case err != nil || u.Host == "" || guard.SameOrigin(x.front().ResolveReference(u), x.front()):
		case p.isTarget(u):
			h.Set("Location", x.throughProxy(u))
		default:
			p.gap(ledPast, ledPastFix)
		}
	case status == http.StatusUnauthorized && !isOwnClient(x.req):
		// The client will fetch this metadata past the proxy, so this is the only chance to warn.
		if m := metadataParameter.FindStringSubmatch(strings.Join(h["Www-Authenticate"], ",")); m != nil {
			if u, err := url.Parse(m[1]); err == nil && p.isTarget(u) {
				x.warnMismatch(u)
			}
		}
	}
}

func isResourceMetadata(u *url.URL) bool {
	return strings.Contains(u.Path, "/.well-known/oauth-protected-resource")
}

// checkResource warns if a discovery document names a resource that the client did not dial.
func (x *exchange) checkResource(document []byte) {
	if x.dialled == "" || x.resp.StatusCode != http.StatusOK || !isResourceMetadata(x.req.URL) {
		return
	}
	if u, err := url.Parse(gjson.GetBytes(document, "resource").Str); err == nil && u.Host != "" && !guard.SameOrigin(u, x.front()) {
		x.warnMismatch(u)
	}
}

func (x *exchange) warnMismatch(resource *url.URL) {
	x.proxy.warnOnce(
		fmt.Sprintf("OAuth login will fail on a resource mismatch: the server calls itself %s://%s, but the client dialled %s", resource.Scheme, resource.Host, x.front()),
		fmt.Sprintf("either give the proxy the server's advertised address (--listen %s) and move the server to another port, or use forward mode (HTTP_PROXY=http://%s)", resource.Host, x.proxy.Addr()))
}
