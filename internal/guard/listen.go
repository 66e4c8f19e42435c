package guard

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// Listen opens a TCP listener. An empty addr is a free loopback port, and an
// addr with no host is loopback unless allowRemote is set. Any address that
// other machines can reach needs allowRemote.
func Listen(addr string, allowRemote bool) (net.Listener, error) {
	if addr == "" {
		addr = "127.0.0.1:0"
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: it is not a host and a port\nhint: write it as in 127.0.0.1:8642", addr)
	}
	ip, err := netip.ParseAddr(host)
	switch {
	case host == "" && !allowRemote, err != nil && IsLoopback(host):
		host = loopback4.String()
	case !allowRemote && !ip.Unmap().IsLoopback():
		return nil, fmt.Errorf("refusing to listen on %s, which other machines could reach\nhint: listen on 127.0.0.1, or pass --allow-remote on a network that you trust", addr)
	}
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return nil, fmt.Errorf("cannot listen on %s: %w\nhint: stop what is using that address, or choose another; port 0 picks a free one", addr, err)
	}
	return l, nil
}

// Protect answers 403 to requests that fail [CheckHost] or [CheckOrigin].
func Protect(next http.Handler, allowRemote bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := CheckHost(r, allowRemote)
		if err == nil {
			err = CheckOrigin(r)
		}
		if err != nil {
			http.Error(w, "crosstalk: "+err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// CheckHost refuses a Host header that a web page could have pointed at this
// machine by DNS rebinding. With allowRemote it also admits IP addresses, the
// machine's own name and names that the public DNS does not hand out.
func CheckHost(r *http.Request, allowRemote bool) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	// No browser leaves the header out.
	if r.Host == "" || IsLocal(host) || allowRemote && unregistrable(canonical(host)) {
		return nil
	}
	return fmt.Errorf("refusing a request for the host %q\nhint: dial this listener as localhost or by its IP address; from another machine it also needs --allow-remote", r.Host)
}

func unregistrable(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil || !strings.Contains(host, ".") {
		return true
	}
	private := []string{".internal", ".local", ".home.arpa", ".svc"}
	if slices.ContainsFunc(private, func(s string) bool { return strings.HasSuffix(host, s) }) {
		return true
	}
	own, err := os.Hostname()
	return err == nil && host == canonical(own)
}

// CheckOrigin refuses what a browser sends on behalf of a page that is neither
// local nor of the request's own origin. Following a link is let through: a
// login needs it, and the linking page cannot read the answer.
func CheckOrigin(r *http.Request) error {
	const hint = "\nhint: web pages may not use Crosstalk; serve a browser client from localhost"
	if origin := r.Header.Get("Origin"); origin != "" {
		// A page with no referrer hides its origin even from itself, and only the browser can vouch for it.
		if origin == "null" && r.Header.Get("Sec-Fetch-Site") == "same-origin" {
			return nil
		}
		u, err := url.Parse(origin)
		if err == nil && u.Host != "" && (IsLocal(u.Hostname()) || HostPort(u) == HostPort(&url.URL{Scheme: u.Scheme, Host: r.Host})) {
			return nil
		}
		return fmt.Errorf("refusing a request from the web origin %q"+hint, origin)
	}
	link := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	if r.Header.Get("Sec-Fetch-Site") == "cross-site" && !link {
		return errors.New("refusing a request from another web site" + hint)
	}
	return nil
}
