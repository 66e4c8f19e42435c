package login_test

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/crosstalk/crosstalk/upstream/login"
)

const (
	callback = "http://127.0.0.1:7777/callback"
	resource = "http://127.0.0.1:8000/mcp"
	verifier = "a-verifier-of-at-least-forty-three-characters"
)

func (b *bench) register(metadata string) reply {
	return send("POST", b.URL()+"/register", metadata, "Content-Type", "application/json")
}

func (b *bench) authorizeURL(more ...string) string {
	return b.URL() + "/authorize?" + form(append([]string{
		"response_type", "code", "client_id", "editor", "redirect_uri", callback, "state", "s&t", "scope", "read write", "resource", resource,
		"code_challenge", oauth2.S256ChallengeFromVerifier(verifier), "code_challenge_method", "S256", "login_hint", "alice",
	}, more...)...)
}

func (r reply) sentBack() url.Values {
	to, _ := url.Parse(r.header.Get("Location"))
	return to.Query()
}

func (b *bench) redeem(code string, more ...string) reply {
	return b.token(append([]string{"grant_type", "authorization_code", "client_id", "editor", "code", code, "code_verifier", verifier, "redirect_uri", callback}, more...)...)
}

func (b *bench) code(more ...string) string {
	return send("GET", b.authorizeURL(more...), "").sentBack().Get("code")
}

func TestTwoWindowsSignInAsTwoUsers(t *testing.T) {
	b := start(t, login.Options{Users: []login.User{
		{Name: "alice", Subject: "u1", Claims: map[string]any{"email": "a@example.com"}},
		{Name: "bob", Scope: []string{"read"}},
		{Name: "carol", Issuer: "partner"},
	}})
	client := b.register(`{"client_name":"<b>Editor</b>","redirect_uris":["` + callback + `"]}`)
	config := oauth2.Config{
		ClientID: client.get("client_id"), ClientSecret: client.get("client_secret"), RedirectURL: callback, Scopes: []string{"read", "write"},
		Endpoint: oauth2.Endpoint{AuthURL: b.URL() + "/authorize", TokenURL: b.TokenURL("")},
	}
	for user, want := range map[string]string{"alice": `["u1","read write","a@example.com"]`, "bob": `["bob","read"]`, "dave": `["dave","read write"]`} {
		page := send("GET", config.AuthCodeURL("s&t", oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", resource)), "")
		if !strings.Contains(page.body, `value="bob"`) || strings.Contains(page.body, "carol") || strings.Contains(page.body, "<b>Editor") ||
			page.header.Get("X-Frame-Options") != "DENY" || page.header.Get("Set-Cookie") != "" {
			t.Fatalf("%+v", page)
		}
		action := html.UnescapeString(regexp.MustCompile(`action="(.*?)"`).FindStringSubmatch(page.body)[1])
		back := send("POST", b.URL()+action, form("user", user), "Origin", b.URL(), "Sec-Fetch-Site", "same-origin").sentBack()
		if back.Get("state") != "s&t" || back.Get("iss") != b.Issuer("") {
			t.Errorf("sent back with %v", back)
		}
		token, err := config.Exchange(t.Context(), back.Get("code"), oauth2.VerifierOption(verifier))
		if err != nil {
			t.Fatal(err)
		}
		refreshed, err := config.TokenSource(t.Context(), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
		if err != nil {
			t.Fatal(err)
		}
		for _, token := range []*oauth2.Token{token, refreshed} {
			if claims := b.claims("", token.AccessToken); claims.Get("[sub,scope,email]").Raw != want || claims.Get("aud").Str != resource {
				t.Errorf("%s: %s", user, claims)
			}
		}
	}
	if got := b.token("grant_type", "client_credentials", "client_id", config.ClientID, "client_secret", "wrong"); got.status != 401 {
		t.Errorf("a wrong secret: %+v", got)
	}
}

func TestCodeIsBoundAndWorksOnce(t *testing.T) {
	b := start(t, login.Options{})
	code := b.code("scope", "openid", "nonce", "n1")
	for _, wrong := range [][]string{{"code_verifier", "other"}, {"code_verifier", ""}, {"client_id", "other"}, {"redirect_uri", callback + "2"}, {"code", code + "A"}} {
		if got := b.redeem(code, wrong...); got.get("error") != "invalid_grant" {
			t.Errorf("%v: %+v", wrong, got)
		}
	}
	if got := b.claims("", b.redeem(code).get("id_token")).Get("[sub,aud,nonce]").Raw; got != `["alice","editor","n1"]` {
		t.Errorf("ID token: %s", got)
	}
	for _, again := range []string{code, code + "\n"} {
		if got := b.redeem(again); got.get("error") != "invalid_grant" {
			t.Errorf("a second use: %+v", got)
		}
	}
	if got := b.redeem(b.code(), "resource", "http://other.test"); got.get("error") != "invalid_target" {
		t.Errorf("another resource: %+v", got)
	}
}

func TestRefreshNarrowsButNeverWidens(t *testing.T) {
	b := start(t, login.Options{})
	first := b.redeem(b.code())
	refresh := func(more ...string) reply {
		return b.token(append([]string{"grant_type", "refresh_token", "client_id", "editor", "refresh_token", first.get("refresh_token")}, more...)...)
	}
	if got := refresh("scope", "read"); got.get("scope") != "read" {
		t.Errorf("%+v", got)
	}
	for _, c := range [][]string{
		{"invalid_scope", "scope", "read admin"},
		{"invalid_target", "resource", "http://other.test"},
		{"invalid_grant", "client_id", "other"},
		{"invalid_grant", "refresh_token", "ctr_" + b.code()[4:]},
	} {
		if got := refresh(c[1:]...); got.get("error") != c[0] {
			t.Errorf("%v: %+v", c, got)
		}
	}
	if got := b.exchange(first.get("refresh_token")); got.status != 400 {
		t.Errorf("a refresh token served as an access token: %+v", got)
	}
}

func TestWhereACodeMayGo(t *testing.T) {
	b := start(t, login.Options{})
	id := b.register(`{"token_endpoint_auth_method":"none","redirect_uris":["` + callback + `","editor://app/done","https://app.example/done?a=1"]}`).get("client_id")
	for _, c := range []struct {
		client, redirect string
		allowed          bool
	}{
		{id, "http://127.0.0.1:1234/callback", true},
		{id, "editor://app/done", true},
		{id, "https://app.example/done?a=1", true},
		{id, "http://127.0.0.1:7777/other", false},
		{id, "https://app.example:8443/done?a=1", false},
		{"unregistered", "http://localhost:1/x", true},
		{"unregistered", "https://site.example/", false},
		{"unregistered", "editor://localhost/done", false},
		{"unregistered", "http://localhost@site.example/", false},
		{"unregistered", "http://localhost.site.example/", false},
		{"", callback, false},
	} {
		got := send("GET", b.authorizeURL("client_id", c.client, "redirect_uri", c.redirect), "")
		if to := got.header.Get("Location"); c.allowed != (to != "") || c.allowed && (!strings.HasPrefix(to, c.redirect) || !got.sentBack().Has("code")) {
			t.Errorf("%s: %+v", c.redirect, got)
		}
	}
	for _, metadata := range []string{`[`, `{}`, `{"redirect_uris":["javascript:x"]}`, `{"redirect_uris":["http://site.example/"]}`, `{"token_endpoint_auth_method":"magic"}`} {
		if got := b.register(metadata); got.status != 400 {
			t.Errorf("%s: %+v", metadata, got)
		}
	}
}

func TestBadAuthorizationGetsNoCode(t *testing.T) {
	b := start(t, login.Options{})
	for _, wrong := range [][]string{{"response_type", "token"}, {"code_challenge", ""}, {"code_challenge_method", "plain"}, {"resource", resource + "#x"}} {
		if back := send("GET", b.authorizeURL(wrong...), "").sentBack(); back.Has("code") || !back.Has("error") || back.Get("state") != "s&t" {
			t.Errorf("%v: %v", wrong, back)
		}
	}
	linked := send("GET", b.authorizeURL("user", "alice"), "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	if linked.status != 200 || !strings.Contains(linked.body, "Pick a test user") {
		t.Errorf("a link on a web page skipped the click: %+v", linked)
	}
}
