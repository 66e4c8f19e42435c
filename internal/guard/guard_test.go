package guard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

// network is a fake resolver and dialer. Nothing in these tests opens a connection.
type network struct {
	names   map[string]string
	lookups []string
	dials   []string
}

var errFakeDial = errors.New("fake dial")

func (n *network) options(target, by string) Options {
	return Options{
		Target: target, AuthorizedBy: by,
		Resolve: func(_ context.Context, host string) (ips []netip.Addr, err error) {
			n.lookups = append(n.lookups, host)
			for ip := range strings.FieldsSeq(n.names[host]) {
				ips = append(ips, netip.MustParseAddr(ip))
			}
			if ips == nil {
				err = errors.New("no such host")
			}
			return ips, err
		},
		Dial: func(_ context.Context, _, addr string) (net.Conn, error) {
			n.dials = append(n.dials, addr)
			return nil, errFakeDial
		},
	}
}

func TestDial(t *testing.T) {
	names := map[string]string{
		"app.test": "10.1.2.3", "localhost": "127.0.0.1 ::1", "public.test": "203.0.113.7", "public.localhost": "2001:db8::1",
		"link.test": "169.254.0.9", "link6.test": "fe80::1", "mixed.test": "127.0.0.1 203.0.113.7", "mapped.test": "::ffff:203.0.113.7",
		"cloud.test": "fd00:ec2::1", "loop.example": "127.0.0.1",
	}
	const refused = ""
	for addr, want := range map[string]string{
		"127.0.0.1:80": "127.0.0.1:80", "127.9.9.9:80": "127.9.9.9:80", "[::1]:80": "[::1]:80", "[::ffff:127.0.0.1]:80": "127.0.0.1:80",
		"0.0.0.0:80": "127.0.0.1:80", "LocalHost.:80": "127.0.0.1:80 [::1]:80", "unlisted.localhost:80": "127.0.0.1:80 [::1]:80",
		"app.test:80": "10.1.2.3:80", "mcp.example:443": "mcp.example:443", "MCP.example.:443": "MCP.example.:443",

		"mcp.example:8443": refused, "sub.mcp.example:443": refused, "loop.example:80": refused, "10.1.2.3:80": refused, "203.0.113.7:80": refused,
		"public.test:80": refused, "public.localhost:80": refused, "link.test:80": refused, "link6.test:80": refused, "mixed.test:80": refused,
		"mapped.test:80": refused, "cloud.test:80": refused, "localhost.example:80": refused, "attest:80": refused, "2130706433:80": refused,
		"[fd00::1%x.test]:80": refused, ":80": refused, "localhost": refused,
	} {
		n := &network{names: names}
		g, err := New(n.options("https://mcp.example/mcp", "security team"))
		if err != nil {
			t.Fatal(err)
		}
		_, err = g.DialContext(t.Context(), "tcp", addr)
		if got := strings.Join(n.dials, " "); got != want || errors.As(err, new(*Refusal)) != (want == refused) {
			t.Errorf("%s: dialled %q with error %v, want %q", addr, got, err, want)
		}
		for _, host := range n.lookups {
			if !IsLocal(host) {
				t.Errorf("%s: looked up %s", addr, host)
			}
		}
	}
}

func TestNameIsCheckedAtEveryDial(t *testing.T) {
	n := &network{names: map[string]string{"app.test": "127.0.0.1"}}
	g, err := New(n.options("http://app.test/mcp", ""))
	if err != nil {
		t.Fatal(err)
	}
	n.names["app.test"] = "203.0.113.7"
	if _, err := g.DialContext(t.Context(), "tcp", "app.test:80"); !errors.As(err, new(*Refusal)) || len(n.dials) > 0 {
		t.Fatalf("dialled %v with error %v", n.dials, err)
	}
}

func TestTarget(t *testing.T) {
	for _, c := range []struct{ target, by, want string }{
		{"http://down.test/mcp", "", ""},
		{"https://mcp.example/mcp", "me", ""},
		{"http://public.test/mcp", "me", ""},
		{"https://mcp.example/mcp", " ", "nobody authorized it"},
		{"http://public.test/mcp", "", "resolves to 203.0.113.7"},
		{"localhost:8000", "", "not an http"},
		{"ftp://localhost", "", "not an http"},
		{"http://localhost:99999", "", "port"},
		{"http://bob:hunter2@localhost", "", "password"},
	} {
		n := &network{names: map[string]string{"public.test": "203.0.113.7"}}
		_, err := New(n.options(c.target, c.by))
		text := fmt.Sprint(err)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(text, c.want) || !strings.Contains(text, "\nhint: ") || strings.Contains(text, "hunter2")) || len(n.dials) > 0 {
			t.Errorf("%s: got %v, want %q", c.target, err, c.want)
		}
	}
}

func TestAuthorizationCoversOneScheme(t *testing.T) {
	g, _ := New(new(network).options("https://mcp.example:8443", "me"))
	if g.Check(&url.URL{Scheme: "https", Host: "mcp.example:8443"}) != nil || g.Check(&url.URL{Scheme: "http", Host: "mcp.example:8443"}) == nil {
		t.Fatal("want https admitted and http refused")
	}
}

func TestRedirectStaysOnItsOrigin(t *testing.T) {
	via := []*http.Request{httptest.NewRequest(http.MethodGet, "http://localhost/a", nil)}
	for to, want := range map[string]bool{"http://LOCALHOST:80/b": true, "http://localhost:81/a": false, "https://localhost/a": false, "http://x.localhost/a": false} {
		if err := CheckRedirect(httptest.NewRequest(http.MethodGet, to, nil), via); (err == nil) != want {
			t.Errorf("%s: %v", to, err)
		}
	}
}

func TestListen(t *testing.T) {
	for _, addr := range []string{"", ":0", "localhost:0", "127.0.0.1:0"} {
		l, err := Listen(addr, false)
		if err != nil || !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
			t.Fatalf("%q: %v, %v", addr, l, err)
		}
		_, err = Listen(l.Addr().String(), false)
		if !strings.Contains(fmt.Sprint(err), "\nhint: stop what") {
			t.Errorf("a port in use gives %v", err)
		}
		l.Close()
	}
	for addr, want := range map[string]string{"0.0.0.0:0": "--allow-remote", "[::]:0": "--allow-remote", "192.0.2.1:0": "--allow-remote", "app.test:0": "--allow-remote", "8642": "host and a port"} {
		if _, err := Listen(addr, false); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", addr, err, want)
		}
	}
}

func TestProtect(t *testing.T) {
	for _, c := range []struct {
		method, host, headers string
		remote, want          bool
	}{
		{"POST", "127.0.0.1:1", "", false, true},
		{"POST", "[::1]:1", "Origin=http://localhost:6274 Sec-Fetch-Site=cross-site", false, true},
		{"GET", "localhost:1", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=document", false, true},
		{"GET", "host.docker.internal:1", "", true, true},
		{"POST", "192.0.2.1:1", "Origin=http://192.0.2.1:1", true, true},
		{"GET", "192.0.2.1:1", "", false, false},
		{"GET", "rebound.example:1", "", false, false},
		{"POST", "rebound.example:1", "Origin=http://rebound.example:1", true, false},
		{"GET", "127.0.0.1.example", "", true, false},
		{"POST", "localhost:1", "Origin=https://page.example", false, false},
		{"POST", "localhost:1", "Origin=http://localhost.example", false, false},
		{"POST", "localhost:1", "Origin=null", false, false},
		{"GET", "localhost:1", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=image", false, false},
		{"GET", "localhost:1", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=iframe", false, false},
		{"POST", "localhost:1", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=document", false, false},
	} {
		r := httptest.NewRequest(c.method, "/", nil)
		r.Host = c.host
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			r.Header.Set(name, value)
		}
		w, reached := httptest.NewRecorder(), false
		Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true }), c.remote).ServeHTTP(w, r)
		if reached != c.want || !c.want && w.Code != http.StatusForbidden {
			t.Errorf("%+v: reached %v with status %d", c, reached, w.Code)
		}
	}
}
