//go:build gates

package gates

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// harPlan tells testdata/har/users.mjs what to do.
type harPlan struct {
	URL    string   `json:"url"`
	Tokens []string `json:"tokens"`
	Stay   bool     `json:"stay"`
}

func (p harPlan) String() string {
	b, _ := json.Marshal(p) // strings always encode
	return string(b)
}

// harSite is a practice server, on one origin with the scripts that use it.
type harSite struct {
	t      *testing.T
	origin string
	tokens []string
	dir    string
}

func startHARSite(t *testing.T, o practice.Options) *harSite {
	t.Helper()
	issuer, err := login.Start(login.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { issuer.Close() })
	o.Era, o.Issuers = practice.Sessions, []practice.Issuer{{Name: issuer.Issuer(""), JWKS: issuer.JWKSURL("")}}
	server, err := practice.New(o)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", server)
	mux.Handle("/", http.FileServer(http.Dir("testdata/har")))
	web := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.Close()
		web.CloseClientConnections()
		web.Close()
	})

	config := fmt.Sprintf("issuers: [{issuer: %q, jwks: %q}]\nsharing: {default: private}\n", issuer.Issuer(""), issuer.JWKSURL(""))
	site := &harSite{t: t, origin: web.URL, dir: workspace(t, config)}
	for _, subject := range []string{"alice", "bob"} {
		token, err := issuer.Mint(login.Token{Subject: subject})
		if err != nil {
			t.Fatal(err)
		}
		site.tokens = append(site.tokens, token.Reveal())
	}
	return site
}

func (s *harSite) audit(path string) verdicts {
	s.t.Helper()
	v := judge(s.t, s.dir, "audit", path)
	report, _ := json.Marshal(v.Result) // it was read from JSON
	for _, token := range s.tokens {
		if signature := token[strings.LastIndex(token, "."):]; strings.Contains(string(report), signature) {
			s.t.Error("a token is in the report")
		}
	}
	return v
}

// wantHARDoubt checks that the run is inconclusive, and that a doubt or its fix says why.
func wantHARDoubt(t *testing.T, v verdicts, words string) {
	t.Helper()
	v.want(analyzers.Inconclusive)
	if !slices.ContainsFunc(v.Doubts, func(d analyzers.Doubt) bool { return strings.Contains(d.Cause+d.Fix, words) }) {
		t.Errorf("no doubt says %q\n%s", words, v)
	}
}

// recordWithMitmproxy returns the path of a HAR file.
func recordWithMitmproxy(t *testing.T, site *harSite, stay bool) string {
	mitmdump := need(t, cached("mitmproxy", "bin", "mitmdump"), "har-install.sh")
	node := need(t, cached("node", "bin", "node"), "sdks-install.sh")
	addr, path := freeAddr(t), filepath.Join(site.dir, "mitmproxy.har")
	proxy := start(t, exec.Command(mitmdump, "--quiet", "--mode", "reverse:"+site.origin+"@"+addr, "--set", "confdir="+t.TempDir(),
		"--set", "hardump="+path, "--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true"))
	proxy.waitPort(addr, time.Minute)

	cmd := exec.Command(node, "testdata/har/users.mjs")
	cmd.Env = append(os.Environ(), "PLAN="+harPlan{"http://" + addr + "/mcp", site.tokens, stay}.String())
	users := start(t, cmd)
	users.waitUntil("the users were done", time.Minute, func() bool { return strings.HasSuffix(users.output(), "done\n") })
	proxy.stop()
	return path
}

// TestHAR audits what mitmproxy and Chromium's DevTools save of two ordinary users.
func TestHAR(t *testing.T) {
	for name, record := range map[string]func(*testing.T, *harSite, bool) string{
		"mitmproxy": recordWithMitmproxy,
		"Chromium": func(t *testing.T, site *harSite, stay bool) string {
			return recordWithChromium(t, site, stay).export(false)
		},
	} {
		audit := func(t *testing.T, o practice.Options, stay bool) verdicts {
			site := startHARSite(t, o)
			return site.audit(record(t, site, stay))
		}
		t.Run(name+"/safe", func(t *testing.T) {
			audit(t, practice.Options{}, false).wantClean("data/read", "notification/resource")
		})
		t.Run(name+"/read leak in a JSON reply", func(t *testing.T) {
			audit(t, practice.Options{Fault: practice.ReadAnyNote, Habits: practice.Habits{JSONReplies: true}}, false).
				wantRules(analyzers.Leak, "data/read").wantRules(analyzers.OK, "notification/resource", "response/reply")
		})
		t.Run(name+"/update leak on a stream", func(t *testing.T) {
			audit(t, practice.Options{Fault: practice.BroadcastUpdates}, false).wantLeaks("notification/resource")
		})
		t.Run(name+"/streams left open", func(t *testing.T) {
			// The leak may have been recorded or not, but the server must not pass.
			if v := audit(t, practice.Options{Fault: practice.BroadcastUpdates}, true); v.Verdict != analyzers.Leak {
				wantHARDoubt(t, v, "stream")
			}
		})
	}
	t.Run("Chromium/sanitized", func(t *testing.T) {
		site := startHARSite(t, practice.Options{Fault: practice.ReadAnyNote})
		wantHARDoubt(t, site.audit(recordWithChromium(t, site, false).export(true)), "with sensitive data")
	})
	t.Run("Chromium/no MCP", func(t *testing.T) {
		site := startHARSite(t, practice.Options{})
		wantHARDoubt(t, site.audit(openDevTools(t, site).export(false)), "no MCP")
	})
}
