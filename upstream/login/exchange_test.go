package login_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream/login"
)

const (
	exchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange"
	accessType    = "urn:ietf:params:oauth:token-type:access_token"
	jwtType       = "urn:ietf:params:oauth:token-type:jwt"
)

func (b *bench) exchange(subject string, more ...string) reply {
	return b.token(append([]string{"grant_type", exchangeGrant, "client_id", "gateway", "subject_token", subject, "subject_token_type", accessType}, more...)...)
}

func TestClientCredentials(t *testing.T) {
	b := start(t, login.Options{})
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("my%3Agateway:any"))
	for _, got := range []reply{
		send("POST", b.TokenURL(""), form("grant_type", "client_credentials", "scope", "s"), "Authorization", basic),
		b.token("grant_type", "client_credentials", "scope", "s", "client_id", "my:gateway", "client_secret", "any"),
	} {
		if claims := b.claims("", got.get("access_token")).Get("[sub,client_id,scope]").Raw; claims != `["my:gateway","my:gateway","s"]` {
			t.Error(claims)
		}
	}
	if grants := b.recorded(); len(grants) != 2 || grants[0].Caller != nil || !grants[0].Issued.Machine {
		t.Errorf("%+v", grants)
	}
	if got := b.token("grant_type", "client_credentials"); got.status != 401 {
		t.Errorf("with no client: %+v", got)
	}
}

func TestExchange(t *testing.T) {
	b := start(t, login.Options{})
	alice := mint(t, b.Server, login.Token{
		Subject: "alice", Audience: []string{"notes"}, Scope: []string{"read", "write"}, Lifetime: 10 * time.Minute,
		Claims: map[string]any{"email": "a@example.com", "azp": "editor", "act": map[string]any{"sub": "earlier"}},
	})
	actor := b.token("grant_type", "client_credentials", "client_id", "agent").get("access_token")
	b.recorded()
	for want, more := range map[string][]string{
		`["notes","read write"]`:                     nil,
		`["orders","read"]`:                          {"audience", "orders", "scope", "read"},
		`[["orders","https://orders.test"],"admin"]`: {"audience", "orders", "resource", "https://orders.test", "scope", "admin"},
		`["notes","read write","agent","earlier"]`:   {"actor_token", actor, "actor_token_type", accessType},
		`["notes","write"]`:                          {"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer", "subject_token", "", "assertion", alice, "scope", "write"},
	} {
		got := b.exchange(alice, more...)
		claims := b.claims("", got.get("access_token"))
		if picked := claims.Get("[aud,scope,act.sub,act.act.sub]").Raw; picked != want {
			t.Errorf("got %s, want %s", picked, want)
		}
		if user := claims.Get("[sub,email,azp]").Raw; user != `["alice","a@example.com","gateway"]` || claims.Get("exp").Int() != b.claims("", alice).Get("exp").Int() {
			t.Errorf("claims: %s", claims)
		}
		if got.get("scope") != claims.Get("scope").Str || got.get("issued_token_type") != accessType || got.header.Get("Cache-Control") != "no-store" {
			t.Errorf("reply: %+v", got)
		}
		grants := b.recorded()
		if len(grants) != 1 || grants[0].Status != 200 || grants[0].Caller.Fingerprint != traffic.Fingerprint(alice) ||
			grants[0].Issued.Fingerprint != traffic.Fingerprint(got.get("access_token")) {
			t.Errorf("grants: %+v", grants)
		}
	}
}

func TestOnBehalfOfAsMSALSendsIt(t *testing.T) {
	b := start(t, login.Options{})
	alice := mint(t, b.Server, login.Token{Subject: "alice", Audience: []string{"api://notes"}, Scope: []string{"access_as_user"}})
	for scope, want := range map[string]string{
		"api://orders/Orders.Read api://orders/Orders.List": `["api://orders","Orders.Read Orders.List openid profile"]`,
		"https://orders.test/v1/read":                       `["https://orders.test/v1","read openid profile"]`,
		"6e74172b-be56-4843-9ff4-e66a39bb12e3/.default":     `["6e74172b-be56-4843-9ff4-e66a39bb12e3","openid profile"]`,
		"User.Read":                  `["https://graph.microsoft.com","User.Read openid profile"]`,
		"api://notes/access_as_user": `["api://notes","access_as_user openid profile"]`,
	} {
		got := b.token("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer", "client_id", "gateway", "client_info", "1",
			"assertion", alice, "requested_token_use", "on_behalf_of", "scope", scope+" offline_access openid profile")
		if picked := b.claims("", got.get("access_token")).Get("[aud,scope]").Raw; picked != want {
			t.Errorf("%s: got %s, want %s", scope, picked, want)
		}
	}
	for scope, want := range map[string]string{"api://orders/.default": `["api://orders"]`, "https://drive.test/auth/files": `["https://drive.test/auth/files"]`} {
		got := b.token("grant_type", "client_credentials", "client_id", "gateway", "scope", scope)
		if picked := b.claims("", got.get("access_token")).Get("[aud,scope]").Raw; picked != want {
			t.Errorf("%s: got %s, want %s", scope, picked, want)
		}
	}
}

func TestSameNamedUsersStayApart(t *testing.T) {
	b := start(t, login.Options{})
	var tokens []string
	for _, issuer := range []string{"home", "partner"} {
		tokens = append(tokens, mint(t, b.Server, login.Token{Issuer: issuer, Subject: "alice"}))
	}
	theirs := start(t, login.Options{})
	b.rec.Trust(theirs.Issuer(""), theirs.Keyfunc(""))
	b.rec.Label(traffic.NewSecret("an-opaque-token-of-alice"), "alice", traffic.Identity{})
	tokens = append(tokens, mint(t, theirs.Server, login.Token{Subject: "alice"}), "an-opaque-token-of-alice")

	seen := map[traffic.Identity]bool{}
	for _, token := range tokens {
		if got := b.exchange(token); got.status != 200 {
			t.Fatalf("%+v", got)
		}
		issued := b.recorded()[0].Issued
		if seen[issued.Identity] || !issued.Identity.Known() || issued.Signature != traffic.Valid {
			t.Errorf("%+v", issued)
		}
		seen[issued.Identity] = true
	}
}

func TestOpaqueTokens(t *testing.T) {
	for _, always := range []bool{false, true} {
		b := start(t, login.Options{OpaqueExchange: always})
		alice := mint(t, b.Server, login.Token{Subject: "alice", Scope: []string{"read"}, Opaque: true})
		token := b.exchange(alice, "token_format", map[bool]string{false: "opaque"}[always]).get("access_token")
		if issued := b.recorded()[0].Issued; issued.Format != traffic.Opaque || issued.Fingerprint != traffic.Fingerprint(token) {
			t.Errorf("%+v", issued)
		}
		if got := send("POST", b.URL()+"/introspect", form("token", token)).get("[active,sub,scope]"); got != `[true,"alice","read"]` {
			t.Errorf("introspection: %s", got)
		}
		if got := send("POST", b.Issuer("partner")+"/introspect", form("token", token)); got.get("active") != "false" {
			t.Errorf("another issuer vouches for it: %+v", got)
		}
		if got := send("GET", b.URL()+"/userinfo", "", "Authorization", "Bearer "+token); got.get("sub") != "alice" {
			t.Errorf("userinfo: %+v", got)
		}
		b.claims("", b.exchange(token, "requested_token_type", jwtType).get("access_token"))
	}
}

func TestRefusalsAreRecordedAndQuoteNothing(t *testing.T) {
	b := start(t, login.Options{})
	alice := mint(t, b.Server, login.Token{Subject: "alice"})
	theirs, trusted := start(t, login.Options{}), start(t, login.Options{})
	b.rec.Trust(trusted.Issuer(""), trusted.Keyfunc(""))
	by := func(s *bench, token login.Token) []string {
		token.Subject = "alice"
		return []string{"subject_token", mint(t, s.Server, token)}
	}
	for _, c := range []struct {
		want string
		more []string
	}{
		{"expired", by(b, login.Token{Lifetime: -time.Minute})},
		{"expired", by(b, login.Token{Lifetime: -time.Minute, Opaque: true})},
		{"expired", by(trusted, login.Token{Lifetime: -time.Minute})},
		{"signature", by(b, login.Token{Issuer: "partner", Claims: map[string]any{"iss": b.Issuer("")}})},
		{"signature", by(trusted, login.Token{Issuer: "partner", Claims: map[string]any{"iss": trusted.Issuer("")}})},
		{"no sub", by(b, login.Token{Claims: map[string]any{"sub": nil}})},
		{"issuer is unknown", by(theirs, login.Token{})},
		{"names no user", []string{"subject_token", "an-unlabelled-opaque-token"}},
		{"subject token is missing", []string{"subject_token", ""}},
		{"subject_token_type", []string{"subject_token_type", ""}},
		{"actor_token_type", []string{"actor_token", alice}},
		{"actor token was refused", []string{"actor_token", "nonsense", "actor_token_type", accessType}},
		{"requested_token_type", []string{"requested_token_type", alice}},
		{"absolute URI", []string{"resource", "orders"}},
		{"grant_type must be", []string{"grant_type", alice}},
		{"1 MiB", []string{"scope", strings.Repeat("s", 1<<20)}},
	} {
		got := b.exchange(alice, c.more...)
		grants := b.recorded()
		if got.status != 400 || !strings.Contains(got.get("error_description"), c.want) || len(grants) != 1 || grants[0].Status != 400 || grants[0].Issued != nil {
			t.Errorf("%s: %+v, %d grants", c.want, got, len(grants))
		}
		if events, _ := json.Marshal(grants); strings.Contains(got.body+string(events), "eyJ") {
			t.Errorf("%s: a token is in %s or %s", c.want, got.body, events)
		}
	}
}

func TestHold(t *testing.T) {
	b := start(t, login.Options{})
	alice := mint(t, b.Server, login.Token{Subject: "alice"})
	arrived, release := b.Hold()
	held := make(chan reply, 1)
	go func() { held <- b.exchange(alice) }()
	await(t, arrived)
	if grants := b.recorded(); len(grants) != 1 {
		t.Fatalf("%d grants on arrival", len(grants))
	}
	if got := b.exchange(alice); got.status != 200 || len(held) != 0 {
		t.Fatalf("the other request got %d, and %d held ones are done", got.status, len(held))
	}
	release()
	if got := await(t, held); got.status != 200 {
		t.Errorf("%+v", got)
	}
}

func TestFail(t *testing.T) {
	b := start(t, login.Options{})
	alice := mint(t, b.Server, login.Token{Subject: "alice"})
	for how, status := range map[string]int{"500": 500, "refusal": 400, "no-token": 200, "timeout": 504} {
		restore := b.Fail(how)
		failed := make(chan reply, 1)
		go func() { failed <- b.exchange(alice) }()
		if grant := await(t, b.grants); grant.Status != status || grant.Issued != nil || grant.Caller.Identity.Subject != "alice" {
			t.Errorf("%s: %+v", how, grant)
		}
		if keys := send("GET", b.JWKSURL(""), ""); keys.status != 200 || how == "timeout" && len(failed) != 0 {
			t.Errorf("%s: the keys gave %d, or the time-out was answered", how, keys.status)
		}
		restore()
		restore()
		if got := await(t, failed); got.status != status || got.get("access_token") != "" {
			t.Errorf("%s: %+v", how, got)
		}
		if got := b.exchange(alice); got.status != 200 || b.recorded()[0].Issued == nil {
			t.Errorf("after %s: %+v", how, got)
		}
	}

	b.Fail("timeout")
	go b.exchange(alice)
	await(t, b.grants)
	closed := make(chan error)
	go func() { closed <- b.Close() }()
	if err := await(t, closed); err != nil {
		t.Error(err)
	}
}
