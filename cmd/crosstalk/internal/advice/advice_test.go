package advice

import (
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func TestEachProviderGetsItsLinesOnce(t *testing.T) {
	const actor = "upstreams:\n  orders:\n    actor: client\n"
	for _, c := range []struct {
		name   string
		claims jwt.MapClaims
		want   string
	}{
		{"Keycloak", jwt.MapClaims{"iss": "https://kc.example/realms/dev", "sub": "1", "azp": "app"}, `issuers:
  - issuer: https://kc.example/realms/dev
    jwks: https://kc.example/realms/dev/protocol/openid-connect/certs
` + actor},
		{"Keycloak", jwt.MapClaims{"iss": "https://kc.example/realms/dev", "preferred_username": "alice"}, `issuers:
  - issuer: https://kc.example/realms/dev
    jwks: https://kc.example/realms/dev/protocol/openid-connect/certs
    subject_claim: preferred_username
` + actor},
		{"Entra", jwt.MapClaims{"iss": "https://sts.windows.net/t1/", "sub": "1", "tid": "t1", "oid": "o1", "scp": "a"}, `issuers:
  - issuer: https://sts.windows.net/t1/
    jwks: https://login.microsoftonline.com/t1/discovery/v2.0/keys
    subject_claim: oid
    same_as: [https://login.microsoftonline.com/t1/v2.0]
` + actor},
		{"Entra", jwt.MapClaims{"iss": "https://login.microsoftonline.com/t1/v2.0", "sub": "1", "tid": "t1", "oid": "o1", "scp": "a"}, `issuers:
  - issuer: https://login.microsoftonline.com/t1/v2.0
    jwks: https://login.microsoftonline.com/t1/discovery/v2.0/keys
    subject_claim: oid
    same_as: [https://sts.windows.net/t1/]
` + actor},
		{"Okta", jwt.MapClaims{"iss": "https://okta.example/oauth2/default", "sub": "a@example.com", "uid": "u1", "cid": "app"}, `issuers:
  - issuer: https://okta.example/oauth2/default
    jwks: https://okta.example/oauth2/default/v1/keys
    subject_claim: uid
` + actor},
		{"", jwt.MapClaims{"iss": "https://login.example", "sub": "1"}, ""},
	} {
		// This recorder knows no JWKS address, so it contacts nobody.
		rec, err := traffic.NewRecorder(traffic.Options{})
		if err != nil {
			t.Fatal(err)
		}
		signed, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, c.claims).SignedString([]byte("key"))
		credential := rec.Inspect(traffic.NewSecret(signed))
		rec.Close()

		linesFor := func(text string) string {
			cfg, err := config.Parse("c.yaml", text)
			if err != nil {
				t.Fatal(err)
			}
			var lines strings.Builder
			for _, a := range For(cfg, []*traffic.Credential{credential, credential, nil}) {
				if a.Provider != c.name {
					t.Errorf("%s was taken for %s", c.name, a.Provider)
				}
				lines.WriteString(a.YAML)
			}
			return lines.String()
		}
		if got := linesFor("upstreams: {orders: {}}"); got != c.want {
			t.Errorf("%s got\n%swant\n%s", c.name, got, c.want)
		}
		if again := linesFor(c.want); again != "" {
			t.Errorf("%s, with its lines in place, still gets\n%s", c.name, again)
		}
	}
}
