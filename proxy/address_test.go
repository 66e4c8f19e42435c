package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func ownOrigin(r *http.Request) string {
	return fmt.Sprint("http://", r.Context().Value(http.LocalAddrContextKey))
}

func TestEndpointLeadsThroughTheProxy(t *testing.T) {
	const id = "5e55104-0123456789abcdef"
	for _, mode := range []string{"reverse", "forward"} {
		for _, absolute := range []bool{true, false} {
			for _, path := range []string{"/messages?sessionId=" + id, "/messages/" + id} {
				r := newRig(t, mode, func(w http.ResponseWriter, r *http.Request) {
					if r.Method == http.MethodPost {
						w.WriteHeader(http.StatusAccepted)
						return
					}
					flush(w, ": hello\n\nevent: endpoint\r\ndata: ")
					if absolute {
						flush(w, ownOrigin(r))
					}
					flush(w, path+"\r\n\r\ndata: "+pong+"\n\n")
					<-r.Context().Done()
				})
				want := path
				if absolute {
					want = r.base + path
				}
				expect(t, r.listen().Body, ": hello\n\nevent: endpoint\r\ndata: "+want+"\r\n\r\ndata: "+pong+"\n\n")
				r.do(http.MethodPost, path, ping)

				r.want("request response message message request response")
				requests, session := r.all(traffic.KindRequest), r.next(traffic.KindMessage).Session
				equal(t, session != "" && requests[1].Session == session, true)
				equal(t, requests[0].Transport+requests[1].Transport, traffic.SSE+traffic.SSE)
				equal(t, strings.Contains(r.everything(), id), false)
			}
		}
	}
}

func TestAddressOfAnotherOriginIsAGap(t *testing.T) {
	const event = "event: endpoint\ndata: http://other.test/messages\n\n"
	r := newRig(t, "reverse", func(w http.ResponseWriter, _ *http.Request) { flush(w, event) })
	equal(t, r.listen().text(t), event)
	r.want("request response gap message close:server")
}

func TestRedirectIsNeverFollowedByTheProxy(t *testing.T) {
	other := newRig(t, "reverse", func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
		to := ownOrigin(r)
		if r.URL.Path == "/away" {
			to = other.server.URL
		}
		http.Redirect(w, r, to+"/mcp/", http.StatusTemporaryRedirect)
	})
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	equal(t, r.post(ping, "Authorization", "Bearer x").Header.Get("Location"), r.base+"/mcp/")
	equal(t, r.do(http.MethodPost, "/away", ping, "Authorization", "Bearer x").Header.Get("Location"), other.server.URL+"/mcp/")
	r.want("request response request gap response")
}

func TestResourceMismatchIsExplained(t *testing.T) {
	const metadata = "/.well-known/oauth-protected-resource/mcp"
	for _, c := range []struct {
		mode, path     string
		byHost, warned bool
	}{
		{"reverse", metadata, false, true},
		{"reverse", "/mcp", false, true},
		{"reverse", metadata, true, false},
		{"reverse", "/mcp", true, false},
		{"forward", metadata, false, false},
	} {
		r := newRig(t, c.mode, func(w http.ResponseWriter, r *http.Request) {
			origin := ownOrigin(r)
			if c.byHost {
				origin = "http://" + r.Host
			}
			if r.URL.Path == metadata {
				fmt.Fprintf(w, `{"resource":"%s/mcp"}`, origin)
				return
			}
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+origin+metadata+`"`)
			w.WriteHeader(http.StatusUnauthorized)
		})
		for range 2 {
			r.do(http.MethodGet, c.path, "", "Mcp-Protocol-Version", "2025-11-25").text(t)
		}
		r.want("other other")
		if c.warned {
			contains(t, r.logged(), "resource mismatch", "--listen "+r.server.Listener.Addr().String(), "forward mode")
			equal(t, strings.Count(r.logged(), "\n"), 1)
		} else {
			equal(t, r.logged(), "")
		}
	}
}

func TestLoopbackServerSeesTheHostThatWasDialled(t *testing.T) {
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
	equal(t, r.do(http.MethodGet, "/", "").text(t), r.proxy.Addr())
	equal(t, r.proxy.URL(), r.base+"/mcp")
}

func TestHostHeader(t *testing.T) {
	const words = "Invalid Host header"
	for _, c := range []struct {
		choice   HostHeader
		agent    string
		admitted bool
	}{{"", "a client", false}, {"", "crosstalk-probe", true}, {TargetHost, "a client", true}, {ClientHost, "crosstalk-probe", false}} {
		r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
			if "http://"+r.Host != ownOrigin(r) {
				http.Error(w, words, http.StatusForbidden)
				return
			}
			answer(w, r)
		})
		p := startProxy(t, Options{Target: r.server.URL + "/mcp", HostHeader: c.choice, Recorder: r.rec, Log: zerolog.New(r.watch)}, guard.Options{})
		r.base = "http://" + p.Addr()
		equal(t, r.post(ping, "User-Agent", c.agent).text(t) == pong, c.admitted)
		p.Close()
		if c.admitted {
			r.want("request response")
		} else {
			gap := r.next(traffic.KindGap).Gap
			contains(t, gap.Cause+gap.Fix, words, "--host-header target")
			contains(t, r.logged(), words, "--host-header target")
		}
	}
}

func TestRefusalOfOneUserIsNotBlamedOnTheHost(t *testing.T) {
	r := newRig(t, "reverse", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		answer(w, r)
	})
	r.post(ping).text(t)
	r.post(ping, "Authorization", "Bearer x").text(t)
	r.proxy.Close()
	r.want("request response request response")
}

func TestOwnListenersAreNoTargets(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(answer))
	defer upstream.Close()
	w := newWatch(t)
	p := startProxy(t, Options{Own: []string{upstream.URL}, Recorder: w.rec}, guard.Options{})
	addr := upstream.Listener.Addr().String()
	for _, host := range []string{addr, strings.Replace(addr, "127.0.0.1", "localhost", 1)} {
		call := post(ping, "Authorization: Bearer upstream-key")
		equal(t, readReply(t, dial(t, p, strings.Replace(call, "/mcp", "http://"+host+"/rpc", 1))).text(t), pong)
		conn := dial(t, p, "CONNECT "+host+" HTTP/1.1\r\n\r\n"+call)
		expect(t, conn, established)
		equal(t, readReply(t, conn).text(t), pong)
	}
	w.want("")
}

func TestReverseURLWorksThroughForwardMode(t *testing.T) {
	for _, mode := range []string{"forward", "connect"} {
		r := newRig(t, mode, answer)
		r.base = "http://" + r.proxy.Addr()
		equal(t, r.post(ping).text(t), pong)
		r.want("request response")
	}
}
