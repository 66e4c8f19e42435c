package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/upstream/login"
)

func TestFlagsWinOverTheUsersToken(t *testing.T) {
	cfg, err := config.Parse("c.yaml", `
login:
  issuers: [north, south]
  users:
    other-alice: {issuer: south, subject: alice, scope: [a], claims: {org: one, tier: gold}}
`)
	if err != nil {
		t.Fatal(err)
	}
	token, err := describeToken(cfg, "other-alice", login.Token{Scope: []string{"b"}, Lifetime: time.Minute}, []string{"org=two", `groups=["x"]`})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal([]any{token.Issuer, token.Subject, token.Scope, token.Claims})
	if want := `["south","alice",["b"],{"groups":["x"],"org":"two","tier":"gold"}]`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
