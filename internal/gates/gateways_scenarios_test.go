//go:build gates

package gates

import (
	"bytes"
	"crypto/rand"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crosstalk/crosstalk/analyzers"
)

// exchangeRules are those that every faithful exchange must exercise and pass.
var exchangeRules = []string{
	"delegation/subject", "delegation/actor", "delegation/audience", "delegation/scope", "delegation/reuse",
	"delegation/bleed", "delegation/passthrough", "delegation/missing", "delegation/forged",
}

// A trigger makes a gateway call its upstream for the recipe's users, and returns
// Crosstalk's verdicts on that.
type trigger func(recipe) verdicts

// byToolAndResource runs a scenario in both of Crosstalk's modes: the probe calls
// a tool, and ordinary clients read a resource under proxy listen.
func (r recipe) byToolAndResource(name string, scenario func(recipe, trigger)) {
	r.t.Run(name+"/tool", func(t *testing.T) { scenario(r.in(t), recipe.probe) })
	r.t.Run(name+"/resource", func(t *testing.T) { scenario(r.in(t), recipe.watch) })
}

func faithfulExchange(r recipe, run trigger) {
	run(r.without("partner-alice:")).wantClean(exchangeRules...)
}

// withoutActorToken is for a gateway that sends none. Under the default policy,
// which asks for an act claim, it impersonates.
func withoutActorToken(r recipe, run trigger) {
	run(r.without("partner-alice:").edit(", actor: client", "")).wantLeaks("delegation/actor")
}

func twoAlicesStayApart(r recipe, run trigger) {
	result := run(r.without("bob:")).wantClean(exchangeRules...).wantRules(analyzers.OK, "delegation/issuer")
	issuers := map[string]bool{}
	for _, id := range result.Identities {
		if id.Subject == "alice" {
			issuers[id.Issuer] = true
		}
	}
	if len(issuers) != 2 {
		r.t.Errorf("the identities are %+v, want two alices", result.Identities)
	}
}

// probe runs the delegation probe.
func (r recipe) probe() verdicts {
	r.t.Helper()
	return r.captured(func(capture string) verdicts { return judge(r.t, r.dir, "probe", "delegation", "--capture", capture) })
}

var recipeUser = regexp.MustCompile(`(?m)^  (alice|bob|partner-alice):`)

// watch has the recipe's users take turns to read a resource with the Go SDK's client.
func (r recipe) watch() verdicts {
	r.t.Helper()
	return r.captured(func(capture string) verdicts {
		addr := freeAddr(r.t)
		run := listen(r.t, r.dir, addr, "--capture", capture)
		endpoint := loopbackAddr.ReplaceAllString(regexp.MustCompile(`(?m)^target: (.*)`).FindStringSubmatch(r.text)[1], addr)
		var sessions []*mcp.ClientSession
		for _, user := range recipeUser.FindAllStringSubmatch(r.text, -1) {
			header := r.header.Clone()
			header.Set("Authorization", "Bearer "+strings.TrimSpace(crosstalk(r.t, r.dir, "token", user[1])))
			transport := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: fixedHeaders(header), Timeout: runLimit}}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "gate", Version: "1"}, nil).Connect(r.t.Context(), transport, nil)
			if err != nil {
				r.t.Fatalf("%s cannot connect: %v", user[1], err)
			}
			r.t.Cleanup(func() { session.Close() })
			sessions = append(sessions, session)
		}
		for _, session := range append(sessions, sessions...) {
			if _, err := session.ReadResource(r.t.Context(), &mcp.ReadResourceParams{URI: "upstream://items/" + strings.ToLower(rand.Text())}); err != nil {
				r.t.Fatal(err)
			}
		}
		for _, session := range sessions {
			session.Close()
		}
		return run.finish()
	})
}

type fixedHeaders http.Header

func (h fixedHeaders) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	maps.Copy(req.Header, h)
	return http.DefaultTransport.RoundTrip(req)
}

// captured checks that a run's capture holds no token and tells the same story.
func (r recipe) captured(run func(capture string) verdicts) verdicts {
	r.t.Helper()
	capture := filepath.Join(r.t.TempDir(), "capture.jsonl")
	if keep := os.Getenv("CROSSTALK_GATES_CAPTURES"); keep != "" {
		capture = filepath.Join(keep, strings.ReplaceAll(r.t.Name(), "/", "-")+time.Now().Format("-150405.000")+".jsonl")
	}
	live := run(capture)
	if audited := judge(r.t, r.t.TempDir(), "audit", capture); audited.String() != live.String() {
		r.t.Errorf("the run found\n%s\nbut the audit of its capture\n%s", live, audited)
	}
	if text, _ := os.ReadFile(capture); bytes.Contains(text, []byte("eyJhbGci")) {
		r.t.Errorf("%s holds a JWT", capture)
	}
	return live
}
