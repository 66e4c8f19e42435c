package proxy

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// fakeNetwork resolves every name to a documentation address, and connects
// every dial to one server of the test's own.
func fakeNetwork(to *httptest.Server, dials chan<- string) guard.Options {
	return guard.Options{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.7")}, nil
		},
		Dial: func(_ context.Context, _, addr string) (net.Conn, error) {
			dials <- addr
			return net.Dial("tcp", to.Listener.Addr().String())
		},
	}
}

func TestGuardComesBeforeEveryDial(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }))
	defer server.Close()
	w, dials := newWatch(t), make(chan string, 10)
	p := startProxy(t, Options{Target: "http://mcp.example/mcp", AuthorizedBy: "me", Pass: []string{"Model.example"}, Recorder: w.rec}, fakeNetwork(server, dials))

	for line, why := range map[string]string{
		"GET http://other.example/":          "covers only http://mcp.example",
		"GET https://mcp.example:80/":        "covers only",
		"GET http://sub.model.example/":      "covers only",
		"CONNECT mcp.example:443":            "--pass HOST",
		"CONNECT public.test:443":            "resolves to 203.0.113.7",
		"GET http://public.test/":            "resolves to 203.0.113.7",
		"GET http://mcp.example@other.test/": "other.test",
	} {
		resp := readReply(t, dial(t, p, line+" HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		equal(t, resp.StatusCode, http.StatusForbidden)
		contains(t, resp.text(t), why, "\nhint: ")
	}
	equal(t, len(dials), 0)
	before := len(w.all(""))

	conn := dial(t, p, "CONNECT model.example:443 HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nHost: unread\r\n\r\n")
	expect(t, conn, established)
	equal(t, readReply(t, conn).text(t)+" "+<-dials, "unread model.example:443")
	conn = dial(t, p, fmt.Sprintf("POST http://model.example/ HTTP/1.1\r\nHost: model.example\r\nContent-Length: %d\r\n\r\n%s", len(ping), ping))
	equal(t, readReply(t, conn).text(t)+" "+<-dials, "model.example model.example:80")
	equal(t, len(w.all("")), before)

	conn = dial(t, p, "GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n")
	equal(t, readReply(t, conn).text(t)+" "+<-dials, "mcp.example mcp.example:80")
}

func TestWebPageCannotUseTheProxy(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
		equal(t, r.post(ping, "Origin", "https://page.example").StatusCode, http.StatusForbidden)
		equal(t, r.listen("Sec-Fetch-Site", "cross-site").StatusCode, http.StatusForbidden)
		equal(t, r.post(ping, "Origin", "null").StatusCode, http.StatusForbidden)
		equal(t, r.post(ping, "Origin", "null", "Sec-Fetch-Site", "cross-site").StatusCode, http.StatusForbidden)
		if mode == "reverse" {
			equal(t, r.listen("Host", "rebound.example").StatusCode, http.StatusForbidden)
		}
		r.want("")
	})
}

func TestLoginFormWithNoReferrerPasses(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, answer)
		equal(t, r.do(http.MethodPost, "/login", "user=alice", "Origin", "null", "Sec-Fetch-Site", "same-origin").text(t), pong)
	})
}

func TestServersCertificateIsVerified(t *testing.T) {
	r := newRig(t, "tls", answer)
	p := startProxy(t, Options{Target: r.server.URL, Recorder: r.rec}, guard.Options{})
	resp := readReply(t, dial(t, p, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))
	equal(t, resp.StatusCode, http.StatusBadGateway)
	contains(t, resp.text(t), "certificate", "--target-ca")
}

func TestBadOptions(t *testing.T) {
	r := newRig(t, "reverse", answer)
	free, err := guard.Listen("", false)
	must(t, err)
	free.Close()
	for want, opts := range map[string]Options{
		"not an http":       {Target: "127.0.0.1:8000"},
		"nobody authorized": {Target: "https://mcp.example/mcp"},
		"--allow-remote":    {Listen: "0.0.0.0:0"},
		"cannot listen":     {Listen: r.proxy.Addr()},
		"own address":       {Listen: free.Addr().String(), Target: "http://" + free.Addr().String()},
		"target or client":  {HostHeader: "server"},
		"not a plain host":  {Pass: []string{"https://model.example/"}},
		"hide the target":   {Target: r.server.URL, Pass: []string{"127.0.0.1"}},
	} {
		opts.Recorder = r.rec
		_, err := start(opts, fakeNetwork(r.server, make(chan string, 1)), patience)
		contains(t, fmt.Sprint(err), want, "\nhint: ")
	}
	_, err = Start(Options{})
	equal(t, errors.Is(err, errNoRecorder), true)
}

func TestNoTokenIsInAnyEventOrLog(t *testing.T) {
	segment := base64.RawURLEncoding.EncodeToString
	jwt := segment([]byte(`{"alg":"RS256"}`)) + "." + segment([]byte(`{"sub":"alice"}`)) + ".c2lnbmF0dXJl"
	const issued, refresh, code, secret, cookie, session = "gho_issued+0123/456789", "refresh-0123456789", "code-0123456789", "client-s3cret", "cookie-0123456789abcdef", "session-0123456789abcdef"
	secrets := []string{jwt, issued, refresh, code, secret, cookie, session}
	spill := strings.Join(secrets, " ") + " " + url.QueryEscape(issued) + " " + base64.StdEncoding.EncodeToString([]byte(jwt))

	inEveryMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/token":
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q}`, issued, refresh)
			case "/garbage":
				conn, _, _ := http.NewResponseController(w).Hijack()
				if conn != nil {
					fmt.Fprint(conn, strings.ReplaceAll(spill, " ", ",")+"\r\n\r\n")
					conn.Close()
				}
			default:
				w.Header().Set("Mcp-Session-Id", session)
				w.Header().Set("Set-Cookie", "sid="+cookie+"; HttpOnly")
				w.Header().Set("X-Debug", spill)
				flush(w, "id: "+refresh+"\ndata: {\"text\":\""+spill+"\"}\n\ndata: "+spill+"\n\n")
			}
		})
		r.do(http.MethodPost, "/token", "grant_type=authorization_code&code="+code+"&client_secret="+secret, "Content-Type", "application/x-www-form-urlencoded").text(t)
		r.want("other")
		contains(t, r.post(ping, "Authorization", "Bearer "+jwt).text(t), spill)
		r.do(http.MethodPost, "/garbage?access_token="+jwt, ping, "Cookie", "sid="+cookie).text(t)

		equal(t, len(r.next(traffic.KindMessage).Found), len(secrets))
		all := r.everything()
		for _, secret := range strings.Fields(spill) {
			if strings.Contains(all, secret) {
				t.Errorf("%s is in %s", secret, all)
			}
		}
	})
}

func TestBodyThatFollowsItsReplyIsStillRead(t *testing.T) {
	const secret = "client-s3cret"
	for _, c := range []struct{ kind, body, events string }{
		{"application/x-www-form-urlencoded", "grant_type=client_credentials&client_secret=" + secret, "other"},
		{"text/plain", `{"jsonrpc":"2.0","id":1,"method":"login","params":{"password":"` + secret + `"}}`, "other gap"},
	} {
		s := newStage(t, "reverse")
		client := s.client(true)
		client.say(fmt.Sprintf("POST /login HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", c.kind, len(c.body)))
		server := s.server()
		server.lines()
		server.say("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		client.lines()
		client.say(c.body)
		expect(t, server.in, c.body)

		s.want(c.events)
		equal(t, strings.Contains(s.rec.Redact("I was given "+secret), secret), false)
	}
}

func TestCAIsMadeOncePerInstall(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var cas [8]*CA
	var errs [8]error
	var wg sync.WaitGroup
	for i := range cas {
		wg.Go(func() { cas[i], errs[i] = LoadCA(dir) })
	}
	wg.Wait()
	must(t, errors.Join(errs[:]...))
	onDisk, err := os.ReadFile(cas[0].CertFile())
	must(t, err)
	for _, ca := range cas {
		equal(t, string(ca.PEM()), string(onDisk))
	}
	equal(t, cas[0].cert.PrivateKey.(*ecdsa.PrivateKey).Params().Name, "P-256")
	other, err := LoadCA(t.TempDir())
	must(t, err)
	equal(t, string(other.PEM()) == string(onDisk), false)

	key := filepath.Join(dir, "ca-key.pem")
	if runtime.GOOS != "windows" {
		info, err := os.Stat(key)
		must(t, err)
		equal(t, info.Mode().Perm(), 0o600)
		must(t, os.Chmod(key, 0o644))
		_, err = LoadCA(dir)
		contains(t, fmt.Sprint(err), "other users can read", "\nhint: ")
		must(t, os.Chmod(key, 0o600))
	}
	must(t, os.WriteFile(key, onDisk, 0o600))
	_, err = LoadCA(dir)
	contains(t, fmt.Sprint(err), "does not hold", "\nhint: ")
}

func TestServerTLS(t *testing.T) {
	ca, err := LoadCA(t.TempDir())
	must(t, err)
	config, err := ca.ServerTLS("localhost", "::1")
	must(t, err)
	leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	must(t, err)
	for host, want := range map[string]bool{"localhost": true, "::1": true, "other.test": false} {
		_, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: trusting(ca).RootCAs})
		equal(t, err == nil, want)
	}
}
