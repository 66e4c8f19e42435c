//go:build gates

package gates

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

// forwardedRules are those that a server which forwards each user's key is held to.
var forwardedRules = []string{"delegation/subject", "delegation/reuse", "delegation/bleed", "delegation/missing"}

// servedRecipe loads a recipe whose serve runs a program of an installed Python environment.
func servedRecipe(t *testing.T, name, environment string) recipe {
	t.Helper()
	bin := need(t, cached("gateways", environment, "bin"), gatewaysScript)
	r := loadRecipe(t, name)
	if lines := strings.Count(r.text, "\n"); lines > 15 {
		t.Errorf("the recipe has %d lines", lines)
	}
	binary(t) // it is built with the user's own HOME
	// What the server sends past loopback goes here instead, and fails the gate.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		t.Errorf("the server tried to reach %s", req.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)
	for name, value := range map[string]string{"HTTP_PROXY": outside.URL, "HTTPS_PROXY": outside.URL, "NO_PROXY": "127.0.0.1,localhost"} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
	t.Setenv("PATH", bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	t.Setenv("HOME", r.dir)
	t.Setenv("ALICE_KEY", rand.Text())
	t.Setenv("BOB_KEY", rand.Text())
	// The upstream's default port may be in use.
	if strings.Contains(r.text, "{credential:") {
		return r.edit(`\{credential:`, "{listen: "+recipeUpstream+", credential:")
	}
	return r.edit(`    credential:`, "    listen: "+recipeUpstream+"\n    credential:")
}

// wantMostToolsHeld checks that a read-only sweep found nothing, and held 80% of
// the tools that it was free to call.
func (v verdicts) wantMostToolsHeld() {
	v.t.Helper()
	held, all := 0, 0
	for _, c := range v.Coverage {
		if c.Kind != "tool" || c.Status == analyzers.StatusSkipped {
			continue
		}
		if all++; c.Status == analyzers.StatusHeld {
			held++
		} else {
			v.t.Logf("%s is %s: %s", c.Name, c.Status, c.Reason)
		}
	}
	v.t.Logf("%s; %d of %d read-only tools held", v.Verdict, held, all)
	if len(v.Findings) > 0 || all == 0 || held*100 < all*80 {
		v.t.Errorf("want no finding, and 80%% held\n%s", v)
	}
}

func TestAtlassian(t *testing.T) {
	r := servedRecipe(t, "mcp-atlassian", "mcp-atlassian-0.23.1")
	r = r.edit(`"9000"`, portOf(r.addr("127.0.0.1:9000")))
	judge(t, r.dir, "probe", "delegation").wantClean(forwardedRules...)
	judge(t, r.dir, "sweep").wantMostToolsHeld()
}

func TestGrafana(t *testing.T) {
	r := servedRecipe(t, "mcp-grafana", "mcp-grafana-2.1.1")
	judge(t, r.dir, "probe", "delegation").wantClean(forwardedRules...)
	judge(t, r.dir, "sweep").wantMostToolsHeld()

	r = r.edit(`streamable-http`, "sse").edit(`8000/mcp`, "8000/sse").edit(`env: \{`, "env: {GRAFANA_SERVICE_ACCOUNT_TOKEN: the-operators-key, ")
	judge(t, r.dir, "probe", "delegation").wantRules(analyzers.Leak, "delegation/reuse")
}

func TestOAuthProxy(t *testing.T) {
	r := servedRecipe(t, "OAuthProxy", "fastmcp-4.2.10")
	server, err := os.ReadFile("testdata/python/oauth_proxy_server.py")
	if err != nil {
		t.Fatal(err)
	}
	r.write("server.py", string(server))
	judge(t, r.dir, "probe").wantClean("data/read", "delegation/reuse", "delegation/passthrough", "admission/signature")

	r = r.edit(`8000\]`, "8000, leaky]")
	judge(t, r.dir, "probe", "data").wantLeaks("data/read")
}
