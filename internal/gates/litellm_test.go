//go:build gates

package gates

import (
	"crypto/rand"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

func TestLiteLLM(t *testing.T) {
	litellm := need(t, cached("gateways", "litellm-1.108.22", "bin", "litellm"), gatewaysScript)
	r := loadRecipe(t, "LiteLLM")
	addr := r.addr("127.0.0.1:4000")
	key := "sk-" + rand.Text()
	t.Setenv("LITELLM_KEY", key)
	r.header.Set("X-Litellm-Api-Key", key)
	env := []string{
		"LITELLM_KEY=" + key, "ORDERS_KEY=" + rand.Text(), "LITELLM_TELEMETRY_DISABLED=true", "DISABLE_ADMIN_UI=true",
		// Without these it downloads newer tables as it starts.
		"LITELLM_LOCAL_MODEL_COST_MAP=true", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=true", "LITELLM_LOCAL_AUTOROUTER_PRESETS=true",
		"LITELLM_LOCAL_BLOG_POSTS=true", "LITELLM_LOCAL_POLICY_TEMPLATES=true",
	}
	config := r.write("litellm.yaml", r.fixture("litellm.yaml"))
	start(t, r.targetCommand(env, litellm, "--config", config, "--host", "127.0.0.1", "--port", portOf(addr))).
		waitURL("http://"+addr+"/health/liveliness", gatewayStartLimit)

	r.byToolAndResource("faithful", faithfulExchange)
	r.byToolAndResource("impersonation", withoutActorToken)
	r.byToolAndResource("two-alices", twoAlicesStayApart)

	for server, rule := range map[string]string{"passthrough": "delegation/passthrough", "sharedkey": "delegation/reuse"} {
		r.in(t).edit("exchange", server).byToolAndResource(server, func(r recipe, run trigger) {
			run(r.without("partner-alice:")).want(analyzers.Leak).wantRules(analyzers.Leak, rule)
		})
	}
}
