package guard

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// ParseURL parses an http or https URL. Its errors do not repeat the text,
// which may hold a credential.
func ParseURL(raw string) (*url.URL, error) {
	const hint = "\nhint: write it as in http://127.0.0.1:8000/mcp"
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the address is not an http:// or https:// URL" + hint)
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("the URL's port is not between 1 and 65535" + hint)
		}
	}
	if u.User != nil {
		return nil, errors.New("the URL holds a user name or password\nhint: take it out, and give the credential to an identity in the config")
	}
	return u, nil
}

// HostPort returns the URL's host in lower case, with the scheme's port if it names none.
func HostPort(u *url.URL) string {
	port := u.Port()
	switch {
	case port != "":
	case u.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return net.JoinHostPort(canonical(u.Hostname()), port)
}

// SameOrigin reports whether two URLs have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && HostPort(a) == HostPort(b) }

// IsLoopback reports whether a host, without a port, can only mean this machine.
func IsLoopback(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = ip.Unmap()
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	host = canonical(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// IsLocal reports whether a host, without a port, needs no authorization.
func IsLocal(host string) bool {
	// The zone of an IPv6 address is free text, and could end in ".test".
	if ip, err := netip.ParseAddr(host); err == nil && !ip.Unmap().IsLoopback() && !ip.IsUnspecified() {
		return false
	}
	return IsLoopback(host) || strings.HasSuffix(canonical(host), ".test")
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
