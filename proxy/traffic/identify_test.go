package traffic

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestProvidersTokens(t *testing.T) {
	const v1, v2 = "https://sts.example/t1/", "https://login.example/t1/v2.0"
	r := newRecorder(t, Options{Issuers: []Issuer{{Name: v2, SameAs: []string{v1}, SubjectClaim: "oid"}, {Name: "https://named.example"}}})
	for name, c := range map[string]struct {
		claims, provider string
		want             Credential
	}{
		"Keycloak exchange": {`{"iss":"http://kc/realms/r","sub":"u1","azp":"mcp","aud":["orders","account"],"scope":"a b","preferred_username":"alice","exp":1900000000}`, "keycloak",
			Credential{Identity: Identity{"http://kc/realms/r", "u1"}, Aliases: []string{"alice"}, Audience: []string{"orders", "account"}, Scope: []string{"a", "b"}, Client: "mcp", Expires: 1900000000}},
		"Keycloak without the basic scope": {`{"iss":"kc","realm_access":{"roles":[]}}`, "keycloak",
			Credential{Identity: Identity{Issuer: "kc"}, Problem: "the token has no sub claim"}},
		"Keycloak service account": {`{"iss":"kc/realms/r","sub":"u9","azp":"mcp","preferred_username":"service-account-mcp"}`, "keycloak",
			Credential{Identity: Identity{"kc/realms/r", "u9"}, Aliases: []string{"service-account-mcp"}, Client: "mcp", Machine: true}},
		"Entra v2": {`{"iss":"` + v2 + `","sub":"pair1","oid":"o1","tid":"t1","azp":"app","scp":"a b"}`, "entra",
			Credential{Identity: Identity{v2, "o1"}, Aliases: []string{"pair1"}, Scope: []string{"a", "b"}, Client: "app"}},
		"Entra v1": {`{"iss":"` + v1 + `","sub":"pair2","oid":"o1","tid":"t1","appid":"app","scp":"a"}`, "entra",
			Credential{Identity: Identity{v2, "o1"}, Aliases: []string{"pair2"}, Scope: []string{"a"}, Client: "app"}},
		"Entra app-only": {`{"iss":"` + v2 + `","sub":"o9","oid":"o9","tid":"t1","azp":"app"}`, "entra",
			Credential{Identity: Identity{v2, "o9"}, Client: "app", Machine: true}},
		"Okta": {`{"iss":"okta","sub":"a@x","uid":"00u","cid":"0oa","scp":["a","b"]}`, "okta",
			Credential{Identity: Identity{"okta", "a@x"}, Aliases: []string{"00u"}, Scope: []string{"a", "b"}, Client: "0oa"}},
		"Auth0 with nested actors": {`{"iss":"https://t.example/","sub":"auth0|1","aud":"api","act":{"sub":"now","act":{"sub":"before"}}}`, "auth0",
			Credential{Identity: Identity{"https://t.example/", "auth0|1"}, Audience: []string{"api"}, Actor: "now"}},
		"Auth0 client, configured without the slash": {`{"iss":"https://named.example/","sub":"c@clients","azp":"c"}`, "",
			Credential{Identity: Identity{"https://named.example", "c@clients"}, Client: "c", Machine: true}},
		"Cognito": {`{"iss":"cog","sub":"u","client_id":"c","token_use":"access","username":"alice"}`, "cognito",
			Credential{Identity: Identity{"cog", "u"}, Aliases: []string{"alice"}, Client: "c"}},
		"FastMCP": {`{"iss":"fast","client_id":"c","jti":"1"}`, "",
			Credential{Identity: Identity{Issuer: "fast"}, Client: "c", Problem: "the token has no sub claim"}},
		"RFC 9068 client":       {`{"iss":"i","sub":"c","client_id":"c"}`, "", Credential{Identity: Identity{"i", "c"}, Client: "c", Machine: true}},
		"large numeric subject": {`{"sub":9007199254740993,"exp":1.9e9}`, "", Credential{Identity: Identity{Subject: "9007199254740993"}, Expires: 1900000000}},
		"subject of no use":     {`{"sub":{"a":1},"exp":0}`, "", Credential{Problem: "the token has no sub claim", Expires: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			token := unsigned(c.claims)
			got := *r.Identify(headers("Authorization", "Bearer "+token))
			equal(t, got.Claims["provider"], c.provider)
			got.Claims, c.want.Fingerprint, c.want.Format = nil, Fingerprint(token), JWT
			c.want.Parts = []string{Fingerprint(token)}
			equal(t, got, c.want)
		})
	}
}

func TestKeptClaims(t *testing.T) {
	r := newRecorder(t, Options{GroupClaim: "app.teams", Issuers: []Issuer{{Name: "first", SameAs: []string{"second"}, SubjectClaim: "https://x.example/id"}}})
	c := r.Inspect(NewSecret(unsigned(`{"iss":"second","sub":"s","https://x.example/id":"u","org_id":7,"app":{"teams":["b","a"]},"phone":"555"}`)))
	equal(t, c.Identity, Identity{"first", "u"})
	equal(t, c.Claims, map[string]string{"iss": "second", "sub": "s", "org_id": "7", "app.teams": "a,b"})
}

func TestIDJAGHasNoActor(t *testing.T) {
	token := segment([]byte(`{"typ":"oauth-id-jag+jwt"}`)) + "." + segment([]byte(`{"sub":"a","act":{"sub":"x"}}`)) + ".c2ln"
	c := newRecorder(t, Options{}).Inspect(NewSecret(token))
	equal(t, []string{c.Identity.Subject, c.Actor, c.Claims["header.typ"]}, []string{"a", "", "oauth-id-jag+jwt"})
}

var encrypted = segment([]byte(`{"alg":"dir","enc":"A256GCM"}`)) + "..aXY.Y2lwaGVy.dGFn"

func TestTokensThatNameNobodyUntilLabelled(t *testing.T) {
	for token, format := range map[string]Format{
		"ya29.a0Af.H6SM": Opaque, "gho_16C7e42F292c": Opaque, encrypted: Encrypted, unsigned(`{"jti":"1"}`): JWT,
		unsigned(`{"sub":"a","pad":"` + strings.Repeat("x", maxToken) + `"}`): Opaque,
	} {
		r := newRecorder(t, Options{})
		h := headers("Authorization", "bEARER  "+token)
		before := r.Identify(h)
		equal(t, before.Format, format)
		equal(t, !before.Identity.Known() && before.Problem != "", true)

		labelled := r.Label(NewSecret("Bearer "+token+"\n"), "alice", Identity{Issuer: "i"})
		equal(t, []any{labelled.Identity, labelled.Name, labelled.Problem, labelled.Fingerprint}, []any{Identity{"i", "alice"}, "alice", "", before.Fingerprint})
		equal(t, r.Identify(h) == labelled, true)
		equal(t, before.Identity.Known(), false)
	}
}

func TestTokensOwnSubjectOutranksItsLabel(t *testing.T) {
	c := newRecorder(t, Options{}).Label(NewSecret(unsigned(`{"iss":"i","sub":"bob"}`)), "alice", Identity{"other", "alice"})
	equal(t, []any{c.Name, c.Identity}, []any{"alice", Identity{"i", "bob"}})
}

func basicOf(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestWhoIsCalling(t *testing.T) {
	alice, bob := unsigned(`{"iss":"i","sub":"alice","email":"a@x"}`), unsigned(`{"iss":"i","sub":"bob"}`)
	const none, unknown = "none", "/"
	for name, c := range map[string]struct {
		headers []string
		want    string
	}{
		"nothing":                    {nil, none},
		"a scheme alone":             {[]string{"Authorization", "Bearer "}, none},
		"no scheme":                  {[]string{"Authorization", alice}, "i/alice"},
		"DPoP":                       {[]string{"Authorization", "dpop " + alice, "DPoP", bob}, "i/alice"},
		"Basic":                      {[]string{"Authorization", basicOf("carol:pa55word")}, "basic/carol"},
		"Basic with a key as user":   {[]string{"Authorization", basicOf("sk_test_abc:")}, unknown},
		"Basic with a filler user":   {[]string{"Authorization", basicOf("api:key-12345")}, unknown},
		"blanked by another tool":    {[]string{"Authorization", "REDACTED", "X-Forwarded-User", "REDACTED"}, unknown},
		"labelled key":               {[]string{"X-API-Key", "key-of-dave"}, "/dave"},
		"unlabelled key":             {[]string{"X-API-Key", "key-of-nobody"}, unknown},
		"header that is not trusted": {[]string{"X-User", "alice"}, none},
		"trusted header":             {[]string{"X-Forwarded-User", "alice"}, "header/alice"},
		"gateway key and user":       {[]string{"X-API-Key", "key-of-nobody", "X-Forwarded-User", "alice"}, "header/alice"},
		"header agrees by alias":     {[]string{"Authorization", "Bearer " + alice, "X-Forwarded-User", "a@x"}, "i/alice"},
		"header conflicts":           {[]string{"Authorization", "Bearer " + alice, "X-Forwarded-User", "bob"}, unknown},
		"header twice":               {[]string{"X-Forwarded-User", "alice", "X-Forwarded-User", "bob"}, unknown},
		"key conflicts":              {[]string{"Authorization", "Bearer " + alice, "X-API-Key", "key-of-dave"}, unknown},
		"two tokens":                 {[]string{"Authorization", "Bearer " + alice, "Authorization", "Bearer x"}, unknown},
		"one token twice":            {[]string{"Authorization", "Bearer " + alice, "Authorization", "bearer " + alice}, "i/alice"},
		"JWT cookie":                 {[]string{"Cookie", "theme=dark; sid=" + bob}, "i/bob"},
		"labelled cookie":            {[]string{"Cookie", "theme=dark; sid=cookie-of-erin"}, "/erin"},
		"unlabelled cookie":          {[]string{"Cookie", "sid=other"}, unknown},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t, Options{Headers: []string{"x-api-key", "X-Forwarded-User", "cookie"}})
			r.Label(NewSecret("key-of-dave"), "dave", Identity{})
			r.Label(NewSecret("sid=cookie-of-erin"), "erin", Identity{})
			got := none
			if caller := describe(r, KindRequest, "/mcp", "", c.headers...).Caller; caller != nil {
				got = caller.Identity.Issuer + "/" + caller.Identity.Subject
				equal(t, caller.Problem != "", c.want == unknown)
				equal(t, r.Identify(headers(c.headers...)), caller)
			}
			equal(t, got, c.want)
		})
	}
}

func TestUserNameInATrustedHeaderIsNoSecret(t *testing.T) {
	r := newRecorder(t, Options{Headers: []string{"X-Forwarded-User"}})
	r.Label(NewSecret("alice@example.com"), "alice", Identity{})
	const body = `{"uri":"note://alice@example.com/1"}`
	e := describe(r, KindRequest, "/", body, "X-Forwarded-User", "alice@example.com")
	equal(t, []any{e.Caller.Name, string(e.Body), len(e.Found)}, []any{"alice", body, 0})
}

func FuzzCredential(f *testing.F) {
	for _, value := range []string{"Bearer " + unsigned(`{"sub":"a","aud":[1,{}],"act":7,"exp":1e400}`), encrypted, basicOf("a:b"), "Basic =", "a=b; c", `Digest a="b c"`, " "} {
		f.Add(value, `{"iss":"i","sub":"s","g":{"h":[null]}}`)
	}
	f.Fuzz(func(t *testing.T, value, claims string) {
		r := newRecorder(t, Options{Headers: []string{"Cookie", "X-Key", "X-User"}, GroupClaim: "g.h"})
		token := unsigned(claims)
		for _, name := range []string{"Authorization", "Cookie", "X-Key", "X-User"} {
			for _, kind := range []Kind{KindRequest, KindUpstream} {
				e := describe(r, kind, "/", "", name, value, "Authorization", "Bearer "+token)
				if c := e.Caller; c == nil && kind == KindRequest || c != nil && c.Identity.Known() == (c.Problem != "") {
					t.Fatalf("%s gives the caller %s", name, asJSON(c))
				}
				absent(t, asJSON(e.Headers), token)
			}
		}
	})
}
