package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// HostHeader says which Host the server sees in reverse mode.
//
// With none chosen, a server at localhost or a loopback address sees the Host
// that the client sent, so that its own rebinding check works and the URLs it
// makes lead to the proxy. Any other server may be routed by its name, and sees
// that. So does every server when Crosstalk's own client calls.
type HostHeader string

// The values of Options.HostHeader.
const (
	TargetHost HostHeader = "target" // the host and port of Options.Target
	ClientHost HostHeader = "client" // the Host that the client sent
)

// hostFor returns the Host to send for a request in reverse mode.
func (p *Proxy) hostFor(r *http.Request) string {
	keep := p.opts.HostHeader == ClientHost
	if name := p.target.Hostname(); p.opts.HostHeader == "" && !isOwnClient(r) {
		keep = guard.IsLoopback(name) && !strings.Contains(strings.ToLower(name), ".localhost") && guard.IsLoopback((&url.URL{Host: r.Host}).Hostname())
	}
	if keep && r.Host != "" {
		return r.Host
	}
	return p.target.Host
}

func isOwnClient(r *http.Request) bool {
	const name = "crosstalk"
	agent := r.UserAgent()
	return len(agent) >= len(name) && strings.EqualFold(agent[:len(name)], name)
}

// hostDoubt notices a server that may be refusing the proxy's address as a Host.
type hostDoubt struct {
	cleared atomic.Bool // a request with such a Host got past any check
	refusal atomic.Pointer[string]
}

const hostFix = "if it checks the Host header, add --host-header target"

// watchHost looks at the reply to an MCP request, and at its text if it has any.
func (x *exchange) watchHost(text []byte) {
	p, status := x.proxy, x.resp.StatusCode
	if x.dialled == "" || x.req.Host == p.target.Host || p.host.cleared.Load() {
		return
	}
	// A 400 is also the usual answer to a revision that a server does not know.
	refused := status == http.StatusForbidden || status == http.StatusMisdirectedRequest ||
		status == http.StatusBadRequest && strings.Contains(strings.ToLower(string(text)), "host")
	switch {
	case status < http.StatusMultipleChoices || status == http.StatusUnauthorized:
		p.host.cleared.Store(true)
	case refused && p.host.refusal.Load() == nil:
		words := strings.Join(strings.Fields(p.rec.Redact(string(text))), " ")
		refusal := fmt.Sprintf("the server got the proxy's address as its Host, and answered %d %.200q", status, words)
		if p.host.refusal.CompareAndSwap(nil, &refusal) {
			p.warnOnce(refusal, hostFix)
		}
	}
}

// reportHost puts the refusal into the report, if nothing ever got past it.
func (p *Proxy) reportHost() {
	if refusal := p.host.refusal.Load(); refusal != nil && !p.host.cleared.Swap(true) {
		p.recordGap(*refusal, hostFix)
	}
}
