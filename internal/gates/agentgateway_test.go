//go:build gates

package gates

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/oauth2/clientcredentials"
)

// TestAgentgateway is the one gate that may skip in CI: its target is a release
// binary that no package registry has.
func TestAgentgateway(t *testing.T) {
	program := os.Getenv("AGENTGATEWAY_BIN")
	if program == "" {
		t.Skip("agentgateway is not installed\nhint: download a release, and set AGENTGATEWAY_BIN to the binary's absolute path")
	}
	t.Log(start(t, loadRecipe(t, "agentgateway").targetCommand(nil, program, "--version")).succeed())

	t.Run("with-actor", func(t *testing.T) {
		r := startAgentgateway(t, program, true)
		r.byToolAndResource("faithful", faithfulExchange)
		r.byToolAndResource("two-alices", twoAlicesStayApart)
	})
	t.Run("without-actor", func(t *testing.T) {
		startAgentgateway(t, program, false).byToolAndResource("impersonation", func(r recipe, run trigger) {
			run(r.without("partner-alice:")).wantLeaks("delegation/actor")
		})
	})
}

func startAgentgateway(t *testing.T, program string, sendsActor bool) recipe {
	r := loadRecipe(t, "agentgateway")
	addr := r.addr("127.0.0.1:3000")
	config := strings.Replace(r.fixture("agentgateway.yaml"), "port: 3000", "port: "+portOf(addr), 1)
	if !sendsActor {
		config = regexp.MustCompile(`(?m)^ *actorToken:.*\n`).ReplaceAllString(config, "")
	}

	// The gateway fetches the keys as it starts, and its callers bring its actor token.
	t.Setenv("ACTOR_TOKEN", "not-yet-issued")
	backstage := listen(t, r.dir, freeAddr(t))
	defer backstage.stop()
	client := clientcredentials.Config{ClientID: "gateway", TokenURL: "http://" + r.addr(recipeLogin) + "/token"}
	actor, err := client.Token(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("ACTOR_TOKEN", actor.AccessToken)
	r.header.Set("X-Actor-Token", actor.AccessToken)

	start(t, r.targetCommand(nil, program, "-f", r.write("agentgateway.yaml", config))).waitPort(addr, gatewayStartLimit)
	return r
}
