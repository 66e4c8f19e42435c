package signin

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

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// userOf returns a user of a server whose addresses are its own, but for those in
// moved. Its guard has no resolver, and can dial nothing but that server.
func userOf(t *testing.T, moved map[string]string) *User {
	var server *httptest.Server
	at := func(hop string) string {
		if address := moved[hop]; address != "" {
			return address
		}
		return server.URL + map[string]string{"metadata": "/resource", "register": "/register", "authorize": "/authorize", "token": "/token", "redirect": "/provider", "resource": "/mcp"}[hop]
	}
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/mcp":
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+at("metadata")+`"`)
			w.WriteHeader(http.StatusUnauthorized)
		case "/resource":
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q]}`, at("resource"), at("issuer"))
		case "/.well-known/oauth-authorization-server":
			if moved["metadata"]+moved["resource"] != "" {
				http.NotFound(w, r)
				return
			}
			fmt.Fprintf(w, `{"issuer":%q,"registration_endpoint":%q,"authorization_endpoint":%q,"token_endpoint":%q,"code_challenge_methods_supported":["S256"]}`,
				server.URL, at("register"), at("authorize"), at("token"))
		case "/register":
			if moved["metadata"]+moved["resource"] != "" {
				http.NotFound(w, r)
				return
			}
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, `{"client_id":"c"}`)
		case "/authorize":
			http.Redirect(w, r, at("redirect")+"?"+r.URL.RawQuery, http.StatusFound)
		case "/provider":
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+r.FormValue("state"), http.StatusFound)
		case "/token":
			fmt.Fprint(w, `{"access_token":"the-token"}`)
		}
	}))
	t.Cleanup(server.Close)
	g, err := guard.New(guard.Options{
		Resolve: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no resolver") },
		Dial: func(_ context.Context, _, addr string) (net.Conn, error) {
			if addr != server.Listener.Addr().String() {
				t.Errorf("dialled %s", addr)
				return nil, errors.New("not the test's server")
			}
			return net.Dial("tcp", addr)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	rec, err := traffic.NewRecorder(traffic.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rec.Close() })
	return New(Options{Name: "alice", Target: server.URL + "/mcp", TestLogin: server.URL, Guard: g, Recorder: rec, Dir: func() (string, error) { return t.TempDir(), nil }})
}

func wantError(t *testing.T, u *User, parts ...string) {
	t.Helper()
	_, _, err := u.Token(t.Context())
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q in it", err, part)
		}
	}
}

func TestEachHopIsGuarded(t *testing.T) {
	if token, _, err := userOf(t, nil).Token(t.Context()); token != "the-token" {
		t.Fatalf("with no hop moved: %q, %v", token, err)
	}
	for _, hop := range []string{"metadata", "issuer", "register", "authorize", "redirect", "token"} {
		t.Run(hop, func(t *testing.T) {
			wantError(t, userOf(t, map[string]string{hop: "https://login.invalid"}), "refusing to contact https://login.invalid", `login_hosts: ["login.invalid"]`)
		})
	}
}

func TestALoginHostIsOneOrigin(t *testing.T) {
	u := userOf(t, nil)
	u.hops.LoginHosts = []string{"Login.invalid"}
	for address, allowed := range map[string]bool{
		"https://login.invalid/token": true, "https://login.invalid:443": true,
		"http://login.invalid": false, "https://login.invalid:8443": false, "https://a.login.invalid": false, "file://localhost/page": false,
	} {
		to, _ := url.Parse(address)
		if _, err := u.hops.guardFor(to); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestMetadataForAnotherResourceIsNamed(t *testing.T) {
	wantError(t, userOf(t, map[string]string{"resource": "http://notes.invalid/mcp"}), "resource metadata cannot be used", "notes.invalid")
}

func TestASignInThatNobodyWasPickedForIsRefused(t *testing.T) {
	u := userOf(t, nil)
	u.TestLogin = "http://login.invalid"
	wantError(t, u, "without asking the test login server", "crosstalk login alice")
}
