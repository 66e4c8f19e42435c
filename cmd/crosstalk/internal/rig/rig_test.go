package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream/login"
)

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("c.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestThePolicyNamesUsersAsTheirTokensDo(t *testing.T) {
	keys := t.TempDir()
	for _, address := range []string{"listen: 127.0.0.1:1", `listen: ":1", tls: true`, "url: http://login.test:1/"} {
		cfg := parse(t, "login: {issuers: [north, south], "+address+"}\nidentities: {one: {subject: alice}, two: {subject: alice, issuer: south}}")
		server, err := login.Offline(LoginOptions(cfg, keys))
		if err != nil {
			t.Fatal(err)
		}
		names := Policy(cfg).Names
		for name, issuer := range map[string]string{"one": "north", "two": "south"} {
			if want := (traffic.Identity{Issuer: server.Issuer(issuer), Subject: "alice"}); names[name] != want {
				t.Errorf("%s: %s is %v, want %v", address, name, names[name], want)
			}
		}
	}
}

func TestTheDefaultAudienceIsMintedButNotJudged(t *testing.T) {
	cfg := parse(t, "target: http://localhost/mcp?key=k\nlogin:")
	if got := LoginOptions(cfg, "").Audience; fmt.Sprint(got) != "[http://localhost/mcp]" || Policy(cfg).Audience != "" {
		t.Errorf("minted for %v, judged by %q", got, Policy(cfg).Audience)
	}
	cfg.Audience = "notes"
	if got := LoginOptions(cfg, "").Audience; fmt.Sprint(got) != "[notes]" || Policy(cfg).Audience != "notes" {
		t.Errorf("minted for %v, judged by %q", got, Policy(cfg).Audience)
	}
}

func TestAnAuthorizationCoversOneOrigin(t *testing.T) {
	const by, mock = "authorized: {by: me}\n", "upstreams: {a: {forward: https://mock.invalid}}\n"
	for text, want := range map[string]string{
		"upstreams: {a: {forward: http://localhost:1}}": "<nil>",
		mock:      "it is not local",
		by + mock: "<nil>",
		by + mock + "target: https://mock.invalid:443/mcp":                                                 "<nil>",
		by + mock + "target: https://mcp.invalid":                                                          "covers one origin",
		by + `upstreams: {a: {forward: https://a.invalid}, b: {listen: ":1", forward: https://b.invalid}}`: "covers one origin",
	} {
		if err := checkForwards(parse(t, text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAKeyInOneUsersEnvIsHers(t *testing.T) {
	t.Setenv("HERS", "her-key-4f9a2c7e")
	t.Setenv("APP", "app-key-8b3d6e1a")
	cfg := parse(t, `upstreams: {api: {credential: forwarded}}
identities: {alice: {env: {A: "${HERS}", B: "${APP}"}}, bob: {env: {B: "${APP}"}}}`)
	r, err := New(cfg, Options{})
	if err == nil {
		err = r.Record(traffic.Run{})
	}
	if err != nil {
		t.Fatal(err)
	}
	defer r.Stop(t.Context())
	if _, err := r.Env(t.Context(), cfg.Identities[0]); err != nil {
		t.Fatal(err)
	}
	holder := func(key string) *traffic.Credential {
		return r.Recorder.Holder(r.Recorder.Inspect(traffic.NewSecret(key)))
	}
	if hers, app := holder("her-key-4f9a2c7e"), holder("app-key-8b3d6e1a"); hers == nil || hers.Name != "alice" || app != nil {
		t.Errorf("the holders are %v and %v", hers, app)
	}
}

func TestEnvFillsInVariablesAndTheToken(t *testing.T) {
	t.Setenv("ALICE_TOKEN", "Bearer t0ken")
	t.Setenv("REGION", "north")
	cfg := parse(t, `identities:
  alice: {token_env: ALICE_TOKEN, env: {A: "x-{{token}}", B: "${REGION} $5"}}
  bob: {env: {A: "${CROSSTALK_UNSET}"}}
  carol: {env: {A: "{{token}}"}}`)
	r, err := New(cfg, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"[A=x-t0ken B=north $5] <nil>", "identities.bob.env.A: the environment variable CROSSTALK_UNSET is not set", "there is no token"} {
		if got := fmt.Sprintln(r.Env(t.Context(), cfg.Identities[i])); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
