//go:build gates

package gates

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestContextForge(t *testing.T) {
	t.Run("1.1.0", func(t *testing.T) {
		r := startContextForge(t, "1.1.0")
		r.byToolAndResource("faithful", faithfulExchange)
		r.byToolAndResource("impersonation", withoutActorToken)
		r.byToolAndResource("two-alices", twoAlicesStayApart)
		t.Run("stale", func(t *testing.T) { r.in(t).probe().wantClean("delegation/stale", "delegation/issuer") })
	})

	// CVE-2026-110195: the exchange cache ignores which token the user came with,
	// so her narrow token gets the scope of her wide one.
	t.Run("1.0.11", func(t *testing.T) {
		startContextForge(t, "1.0.11").probe().wantLeaks("delegation/stale")
	})
}

// startContextForge starts the gateway and sets it up through its own API.
func startContextForge(t *testing.T, version string) recipe {
	python := need(t, cached("gateways", "contextforge-"+version, "bin", "python"), gatewaysScript)
	r := loadRecipe(t, "ContextForge")
	addr := r.addr("127.0.0.1:4444")
	const adminEmail = "admin@example.com"
	privateKey, publicKey, jwksURL := contextForgeKeys(r)
	env := []string{
		"JWT_ALGORITHM=RS256", "JWT_PRIVATE_KEY_PATH=" + privateKey, "JWT_PUBLIC_KEY_PATH=" + publicKey,
		"HOST=127.0.0.1", "PORT=" + portOf(addr), "DATABASE_URL=sqlite:///" + r.dir + "/gateway.db", "CACHE_TYPE=memory",
		"REDIS_URL=", // by default its token cache dials a local Redis, whatever the cache type
		"SSL_CERT_FILE=" + r.write("ca.pem", crosstalk(t, r.dir, "ca")),
		"JWT_SECRET_KEY=" + contextForgeSecret(), "AUTH_ENCRYPTION_SECRET=" + contextForgeSecret(), "BASIC_AUTH_PASSWORD=" + contextForgeSecret(), "DEFAULT_USER_PASSWORD=" + contextForgeSecret(),
		"PLATFORM_ADMIN_EMAIL=" + adminEmail, "PLATFORM_ADMIN_PASSWORD=" + contextForgeSecret(),
		"EMAIL_AUTH_ENABLED=true", "SSRF_ALLOW_LOCALHOST=true", "MCP_CLIENT_CONNECT_MODE=auto", "RATE_LIMITING_ENABLED=false",
		"OTEL_ENABLE_OBSERVABILITY=false", "MCPGATEWAY_CATALOG_ENABLED=false", "LLMCHAT_ENABLED=false", "LOG_LEVEL=WARNING",
	}
	gateway := start(t, r.targetCommand(env, python, "-m", "mcpgateway"))
	api := "http://" + addr
	gateway.waitURL(api+"/health", gatewayStartLimit)
	admin := strings.TrimSpace(start(t, r.targetCommand(env, python, "-m", "mcpgateway.utils.create_jwt_token", "--username", adminEmail, "--admin", "--exp", "60")).succeed())

	developer := callAPI(t, http.MethodGet, api+"/rbac/roles", admin, nil).Get(`#(name=="developer").id`).Str
	team := callAPI(t, http.MethodPost, api+"/teams/", admin, jsonObject{"name": "shop"}).Get("id").Str
	for _, email := range []string{"alice@example.com", "bob@example.com", "alice@example.org"} {
		callAPI(t, http.MethodPost, api+"/auth/email/admin/users", admin, jsonObject{"email": email, "password": contextForgeSecret()})
		callAPI(t, http.MethodPost, api+"/teams/"+team+"/members", admin, jsonObject{"email": email, "role": "member"})
		callAPI(t, http.MethodPost, api+"/rbac/users/"+email+"/roles", admin, jsonObject{"role_id": developer, "scope": "team", "scope_id": team})
	}

	// The gateway lists the upstream with a token exchanged for the admin's, so for
	// the set-up the login server trusts the gateway's own key.
	setup := r.edit(`(?m)^login:`, "issuers: [{issuer: mcpgateway, jwks: '"+jwksURL+"'}]\nlogin:")
	backstage := listen(t, setup.dir, freeAddr(t))
	defer backstage.stop()
	login := "https://" + r.addr(recipeLogin)
	id := callAPI(t, http.MethodPost, api+"/v1/gateways", admin, jsonObject{
		"name": "orders", "url": "http://" + r.addr(recipeUpstream) + "/mcp", "transport": "STREAMABLEHTTP", "visibility": "public", "authType": "oauth",
		"oauthConfig": jsonObject{
			"grant_type": "token-exchange", "token_url": login + "/token", "client_id": "gateway", "client_secret": "any",
			"target_audience": "https://orders.example.com", "subject_token_source": "inbound_user_jwt",
		},
	}).Get("id").Str
	if refreshed := callAPI(t, http.MethodPost, api+"/v1/gateways/"+id+"/tools/refresh?include_resources=true", admin, nil); !refreshed.Get("success").Bool() {
		t.Fatalf("the gateway could not list the upstream: %s", refreshed)
	}

	ids := func(path, pick string) any { return callAPI(t, http.MethodGet, api+path, admin, nil).Get(pick).Value() }
	callAPI(t, http.MethodPost, api+"/v1/servers", admin, jsonObject{"visibility": "public", "server": jsonObject{
		"id": "0123456789abcdef0123456789abcdef", "name": "shop", "visibility": "public",
		"associated_tools": ids("/v1/tools", "#.id"), "associated_resources": ids("/v1/resources/templates/list", "resource_templates.#.id"),
		"oauth_enabled": true, "oauth_config": jsonObject{"authorization_servers": []string{login, login + "/partner"}, "resource": "https://gateway.example.com"},
	}})
	return r.in(t)
}

// contextForgeKeys makes the key pair with which the gateway signs its own tokens,
// and publishes the public half.
func contextForgeKeys(r recipe) (privatePath, publicPath, jwksURL string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		r.t.Fatal(err)
	}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"RSA","e":"AQAB","n":%q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	}))
	r.t.Cleanup(server.Close)
	addr := server.Listener.Addr().String()
	r.ports[addr] = addr // it is already where it should be
	return r.write("private.pem", encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))),
		r.write("public.pem", encode("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&key.PublicKey))), server.URL
}

// contextForgeSecret is random, and meets policies that want many kinds of
// character and no runs such as abc.
func contextForgeSecret() string {
	const symbols = "!@#%*-_=+~"
	secret := []byte("q7")
	for i, c := range []byte(rand.Text()) {
		secret = append(secret, symbols[i%len(symbols)], c)
	}
	return string(secret)
}
