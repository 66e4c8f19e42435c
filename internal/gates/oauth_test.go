//go:build gates

package gates

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/crosstalk/crosstalk/internal/practice"
)

// signIn connects an SDK client that starts with no token. It discovers the login
// server, registers, and goes through the authorization-code flow with PKCE.
func signIn(t *testing.T, to route, user string) (*sdkUser, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	const callback = "http://127.0.0.1/callback" // never dialled: the redirect is only read
	client := &http.Client{Transport: to.transport(t)}
	handler := check(auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{ClientName: "gates", RedirectURIs: []string{callback}},
		},
		RedirectURL: callback,
		Client:      client,
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return pickUser(args.URL, user)
		},
	}))(t)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "gates", Version: "1.0.0"}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: to.url, HTTPClient: client, OAuthHandler: handler}, nil)
	return &sdkUser{ClientSession: session, t: t, ctx: ctx}, err
}

// pickUser does what a person does in the browser.
func pickUser(page, user string) (*auth.AuthorizationResult, error) {
	browser := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := browser.PostForm(page, url.Values{"user": {user}})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	back, err := resp.Location()
	if err != nil {
		return nil, fmt.Errorf("the sign-in page answered %s", resp.Status)
	}
	query := back.Query()
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
}

// TestOAuthLogin signs alice and bob in through the proxy, in both set-ups that
// leave the server's metadata as it is.
func TestOAuthLogin(t *testing.T) {
	// setUp starts the proxy and a server that advertises the URL that resource picks.
	setUp := func(t *testing.T, era practice.Era, resource func(reverse, forward route) string) (run recorded, reverse, forward route) {
		users, addr := newTwoUsers(t, ""), freeAddr(t)
		run, reverse, forward = users.watch("http://" + addr + "/mcp")
		advertised := resource(reverse, forward)
		server := check(practice.Start(practice.Options{
			Era: era, Listen: addr, Resource: advertised, Audience: advertised,
			Issuers: []practice.Issuer{{Name: users.issuer, JWKS: users.issuer + "/jwks"}},
		}))(t)
		t.Cleanup(func() { server.Close() })
		return run, reverse, forward
	}
	atProxy := func(reverse, _ route) string { return reverse.url }
	atServer := func(_, forward route) string { return forward.url }

	goClient := func(t *testing.T, to route, user string) {
		u := check(signIn(t, to, user))(t)
		defer u.Close()
		u.call("get_note", "id", u.call("save_note", "text", fresh())["id"].(string))
	}
	typeScriptClient := func(t *testing.T, to route, user string) {
		cmd := node(t, "sign-in.mjs", to.url, user)
		cmd.Env = append(cmd.Env, to.env()...)
		start(t, cmd).succeed()
	}
	bothUse := func(t *testing.T, run recorded, to route, client func(*testing.T, route, string)) {
		client(t, to, "alice")
		client(t, to, "bob")
		result := run.finish().wantClean("data/read")
		if ids := result.Identities; len(ids) != 2 || ids[0].Subject != "alice" || ids[1].Subject != "bob" {
			t.Errorf("Crosstalk saw %+v, want alice and bob", ids)
		}
	}
	for name, client := range map[string]func(*testing.T, route, string){"go": goClient, "typescript": typeScriptClient} {
		for _, era := range []practice.Era{practice.Modern, practice.Sessions} {
			t.Run(name+"/"+string(era)+"/the proxy takes the advertised address", func(t *testing.T) {
				run, reverse, _ := setUp(t, era, atProxy)
				bothUse(t, run, reverse, client)
			})
			t.Run(name+"/"+string(era)+"/forward mode", func(t *testing.T) {
				run, _, forward := setUp(t, era, atServer)
				bothUse(t, run, forward, client)
			})
		}
	}
	t.Run("any other set-up is explained", func(t *testing.T) {
		run, reverse, _ := setUp(t, practice.Modern, atServer)
		if u, err := signIn(t, reverse, "alice"); err == nil {
			u.Close()
			t.Fatal("the client accepted metadata for another URL")
		}
		run.finish()
		if said := run.output(); !strings.Contains(said, "resource") || !strings.Contains(said, "forward") {
			t.Error("Crosstalk did not name the mismatch and the ways out")
		}
	})
}
