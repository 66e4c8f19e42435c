//go:build gates

package gates

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/oauth2"

	"github.com/crosstalk/crosstalk/internal/practice"
)

func TestKeycloak(t *testing.T) {
	program := need(t, cached("gateways", "keycloak-26.7.3", "bin", "kc.sh"), gatewaysScript)
	need(t, "curl", gatewaysScript)
	r := loadRecipe(t, "Keycloak")
	password := rand.Text()
	t.Setenv("TEST_PASSWORD", password)
	realm := startKeycloak(r, program, password)

	// withDeputy starts an MCP server that exchanges its callers' tokens at Keycloak.
	withDeputy := func(t *testing.T, fault practice.Fault) recipe {
		server, err := practice.Start(practice.Options{
			Fault: fault, Listen: r.addr("127.0.0.1:8000"), Audience: "notes-server", ClientID: "notes-server", ClientSecret: password,
			Upstream: "http://" + r.addr(recipeUpstream), UpstreamAudience: "orders-api",
			Issuers: []practice.Issuer{{Name: realm, JWKS: realm + "/protocol/openid-connect/certs", TokenURL: realm + "/protocol/openid-connect/token"}},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { server.Close() })
		return r.in(t)
	}

	// Standard token exchange takes no actor token, so the correct deputy sends none.
	const correct = practice.Impersonation
	t.Run("correct", func(t *testing.T) {
		withDeputy(t, correct).probe().wantClean(exchangeRules...)
	})
	t.Run("doctor", func(t *testing.T) {
		bare := withDeputy(t, correct).edit(`(?m)^issuers:\n(  .*\n)*`, "").without("actor:")
		bare.probe().wantLeaks("delegation/actor")

		// What doctor suggests is the unindented block of its output.
		advice := crosstalk(t, bare.dir, "doctor")
		suggested := regexp.MustCompile(`(?m)^(issuers|upstreams):\n( .*\n)+`).FindAllString(advice, -1)
		var config, extra jsonObject
		written := loopbackAddr.ReplaceAllStringFunc(bare.text, bare.addr)
		if err := errors.Join(yaml.Unmarshal([]byte(written), &config), yaml.Unmarshal([]byte(strings.Join(suggested, "")), &extra)); err != nil {
			t.Fatal(err)
		}
		mergeKeys(config, extra)
		merged, err := yaml.Marshal(config)
		if err != nil {
			t.Fatal(err)
		}
		bare.dir = workspace(t, string(merged))
		bare.probe().wantClean(exchangeRules...)
	})
	t.Run("caching", func(t *testing.T) {
		withDeputy(t, practice.CacheByAudience).probe().wantLeaks("delegation/bleed", "delegation/reuse", "delegation/subject")
	})
}

// mergeKeys adds extra to config, as a user would by hand.
func mergeKeys(config, extra jsonObject) {
	for key, value := range extra {
		inner, nested := value.(jsonObject)
		if existing, ok := config[key].(jsonObject); ok && nested {
			mergeKeys(existing, inner)
		} else {
			config[key] = value
		}
	}
}

// startKeycloak starts Keycloak with an empty database, makes the realm, and
// returns the realm's issuer.
func startKeycloak(r recipe, program, password string) string {
	t, addr := r.t, r.addr("127.0.0.1:8080")
	env := []string{
		"JAVA_HOME=" + cached("gateways", "openjdk", "lib", "jvm"),
		"JAVA_OPTS_APPEND=-XX:TieredStopAtLevel=1 -Djava.io.tmpdir=" + r.dir, // it starts sooner, and runs for a minute
		"KC_BOOTSTRAP_ADMIN_USERNAME=admin", "KC_BOOTSTRAP_ADMIN_PASSWORD=" + password,
	}
	// A local cache opens no cluster port.
	keycloak := start(t, r.targetCommand(env, program, "start", "--optimized", "--cache=local",
		"--http-enabled=true", "--http-host=127.0.0.1", "--http-port="+portOf(addr), "--hostname=http://"+addr))

	login := oauth2.Config{ClientID: "admin-cli", Endpoint: oauth2.Endpoint{TokenURL: "http://" + addr + "/realms/master/protocol/openid-connect/token"}}
	keycloak.waitURL("http://"+addr+"/realms/master", gatewayStartLimit)
	admin, err := login.PasswordCredentialsToken(t.Context(), "admin", password)
	if err != nil {
		t.Fatal(err)
	}
	realm := strings.ReplaceAll(r.fixture("keycloak-realm.json"), "${TEST_PASSWORD}", password)
	callAPI(t, http.MethodPost, "http://"+addr+"/admin/realms", admin.AccessToken, json.RawMessage(realm))
	return "http://" + addr + "/realms/shop"
}
