// Package signin gets a user a token from an MCP server's own OAuth flow, as any
// MCP client would: discovery, registration, a code with PKCE, and refreshes. It
// contacts the target, local hosts and the named login hosts, and nobody else.
package signin

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Options says who signs in where.
type Options struct {
	Name string
	// Scope, if set, is asked for in place of what the server names.
	Scope  []string
	Target string
	// Guard covers the target and local hosts. LoginHosts lists the further hosts
	// that may be contacted, over HTTPS.
	Guard      *guard.Guard
	LoginHosts []string
	Roots      *x509.CertPool
	// TestLogin is the URL of the test login server, if one runs.
	TestLogin string
	// Dir returns the folder that keeps grants.
	Dir func() (string, error)
	// Recorder is told every secret, and redacts every error.
	Recorder *traffic.Recorder
	// Timeout limits each request.
	Timeout time.Duration
}

// User is one user's standing with the server. It is not safe for concurrent use.
type User struct {
	Options
	hops  *hops
	http  *http.Client
	grant *grant
}

// New contacts nobody yet.
func New(o Options) *User {
	u := &User{Options: o, hops: &hops{Options: o}}
	u.http = &http.Client{Transport: u.hops, Timeout: o.Timeout, CheckRedirect: guard.CheckRedirect}
	return u
}

// Token returns an access token and how long it lasts, which is zero if the server
// does not say. Each call after the first gets a new one.
func (u *User) Token(ctx context.Context) (token string, lifetime time.Duration, err error) {
	if err := u.renew(ctx); err != nil {
		return "", 0, u.explain(err)
	}
	if expiry := u.grant.Token.Expiry; !expiry.IsZero() {
		lifetime = time.Until(expiry)
	}
	return u.grant.Token.AccessToken, lifetime, nil
}

func (u *User) renew(ctx context.Context) error {
	if u.grant != nil && !u.grant.kept && u.refresh(ctx) == nil {
		return nil
	}
	// A fresh grant is best, since a server that is started anew forgets the old ones.
	var unattended error
	if u.TestLogin != "" && (u.grant == nil || !u.grant.kept) {
		if unattended = u.authorize(ctx, unusedCallback, u.walk); unattended == nil {
			return nil
		}
	}
	// Read it anew each time: another run may have used up its refresh token.
	last := u.grant
	kept, err := u.load()
	switch {
	case err != nil:
		return err
	case kept == nil && unattended != nil:
		return unattended
	case kept == nil:
		return fmt.Errorf("%s has not signed in to this server\nhint: %s; or put the test login server behind it, with the key login", u.Name, u.runLogin())
	}
	u.take(kept)
	if isNew := last == nil || last.Token.AccessToken != kept.Token.AccessToken; isNew && kept.Token.Valid() {
		if resp, err := u.ask(ctx, kept.Token.AccessToken); err != nil || resp.StatusCode != http.StatusUnauthorized { //nolint:bodyclose // ask has closed it
			return err
		}
	}
	if err := u.refresh(ctx); err != nil {
		return cmp.Or(unattended, fmt.Errorf("%s's sign-in has run out: %w\nhint: %s", u.Name, err, u.runLogin()))
	}
	return u.save()
}

func (u *User) runLogin() string { return fmt.Sprintf("run \"crosstalk login %s\"", u.Name) }

// Login signs the user in and keeps the grant. Unless the test login server can
// stand in for her, open is called with the page at which she must do so herself.
func (u *User) Login(ctx context.Context, open func(page string)) (file string, err error) {
	// Nobody should type a password for a grant that cannot be kept.
	if file, err = u.makeRoom(); err != nil {
		return "", err
	}
	if u.TestLogin == "" || u.authorize(ctx, unusedCallback, u.walk) != nil {
		if err := u.attend(ctx, open); err != nil {
			return "", u.explain(err)
		}
	}
	return file, u.save()
}

// ask sends a ping, to see what the server says to a token or to none.
func (u *User) ask(ctx context.Context, token string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.Target, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := u.http.Do(req)
	if err != nil {
		return nil, err
	}
	resp.Body.Close()
	resp.Body = http.NoBody
	return resp, nil
}

// resource is the target's name in OAuth.
func (u *User) resource() string {
	resource, _, _ := strings.Cut(u.Target, "?")
	resource, _, _ = strings.Cut(resource, "#")
	return resource
}

// authorize goes through the whole flow. visit takes the user from the authorization
// page to the callback, and returns the query that she arrives with.
func (u *User) authorize(ctx context.Context, callback string, visit func(context.Context, *url.URL) (url.Values, error)) error {
	u.hops.refusal = nil
	resp, err := u.ask(ctx, "") //nolint:bodyclose // ask has closed it
	if err != nil {
		return err
	}
	scope, misdescribed := u.scope(ctx, resp.Header)
	visited := false
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Crosstalk", RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "none", Scope: strings.Join(scope, " "),
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}},
		Client: u.http, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		ScopeFilter: func(discovered []string) []string {
			if len(scope) > 0 {
				return scope
			}
			return discovered
		},
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			visited = true
			return u.fetchCode(ctx, args.URL, visit)
		},
		NewTokenSource: func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			u.take(&grant{ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.Endpoint.TokenURL, AuthStyle: c.Endpoint.AuthStyle, Token: token})
			return oauth2.StaticTokenSource(token), nil
		},
	})
	if err != nil {
		return err
	}
	resource, err := url.Parse(u.resource())
	if err != nil {
		return err
	}
	// The handler does nothing about a 403, and passes over metadata that it cannot use.
	resp.StatusCode = http.StatusUnauthorized
	switch err = handler.Authorize(ctx, &http.Request{URL: resource}, resp); {
	case err == nil:
		return nil
	case u.hops.refusal != nil:
		return u.hops.refusal
	case misdescribed != nil && !visited:
		return fmt.Errorf("the server's resource metadata cannot be used: %w\nhint: its resource must be the target's URL, letter for letter", misdescribed)
	case !visited && resp.Header.Get("WWW-Authenticate") == "":
		return fmt.Errorf("the server does not point to a login, and none was found at its own address: %w", err)
	}
	return err
}

// scope returns the scope to register with and to ask for, or why the metadata
// that the server's challenge points to cannot be used.
func (u *User) scope(ctx context.Context, header http.Header) (scope []string, _ error) {
	challenges, _ := oauthex.ParseWWWAuthenticate(header.Values("WWW-Authenticate")) // the handler reports one that is malformed
	scope = u.Scope
	for _, c := range challenges {
		if len(scope) == 0 {
			scope = strings.Fields(c.Params["scope"])
		}
		if address := c.Params["resource_metadata"]; address != "" {
			described, err := oauthex.GetProtectedResourceMetadata(ctx, address, u.resource(), u.http)
			if described != nil && len(scope) == 0 {
				scope = described.ScopesSupported
			}
			return scope, err
		}
	}
	return scope, nil
}

func (u *User) fetchCode(ctx context.Context, address string, visit func(context.Context, *url.URL) (url.Values, error)) (*auth.AuthorizationResult, error) {
	page, err := url.Parse(address)
	if err == nil {
		_, err = u.hops.guardFor(page)
	}
	if err != nil {
		return nil, err
	}
	answer, err := visit(ctx, page)
	if err != nil {
		return nil, err
	}
	if answer.Get("code") == "" {
		return nil, fmt.Errorf("the server ended the sign-in with %.200q", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
	}
	u.Recorder.Hide(traffic.NewSecret(answer.Get("code")))
	return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
}

func (u *User) refresh(ctx context.Context) error {
	g := *u.grant
	if g.Token.RefreshToken == "" {
		return errors.New("the server gave no refresh token")
	}
	client := oauth2.Config{ClientID: g.ClientID, ClientSecret: g.ClientSecret, Endpoint: oauth2.Endpoint{TokenURL: g.TokenURL, AuthStyle: g.AuthStyle}}
	var err error
	if g.Token, err = client.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, u.http), &oauth2.Token{RefreshToken: g.Token.RefreshToken}).Token(); err != nil {
		return err
	}
	u.take(&g)
	return nil
}

func (u *User) take(g *grant) {
	u.grant = g
	for _, secret := range []string{g.ClientSecret, g.Token.AccessToken, g.Token.RefreshToken} {
		u.Recorder.Hide(traffic.NewSecret(secret))
	}
}

// explain makes an error fit to show: one line with no secret in it, and a way out.
func (u *User) explain(err error) error {
	if u.hops.refusal != nil && errors.Is(err, u.hops.refusal) {
		err = u.hops.refusal
	}
	text := err.Error()
	if failed, ok := errors.AsType[*oauth2.RetrieveError](err); ok && failed.ErrorCode == "" {
		text = strings.Replace(text, failed.Error(), "the token endpoint answered "+failed.Response.Status, 1) // without its body
	}
	what, wayOut, ok := strings.Cut(text, "\nhint: ")
	if !ok {
		wayOut = "sign_in needs a server that publishes OAuth metadata and lets clients register; for any other, use token_env, token_file or token_command"
	}
	return fmt.Errorf("%.500s\nhint: %s", strings.Join(strings.Fields(u.Recorder.Redact(what)), " "), u.Recorder.Redact(wayOut))
}
