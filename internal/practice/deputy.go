package practice

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	exchangeGrant   = "urn:ietf:params:oauth:grant-type:token-exchange"
	accessTokenType = "urn:ietf:params:oauth:token-type:access_token"
	// loginTimeout is how long the deputy waits for the token endpoint.
	loginTimeout = 2 * time.Second
)

// deputy calls the orders API on a user's behalf, with a token that it gets by
// RFC 8693 exchange.
type deputy struct {
	Options
	transport *http.Transport
	own       table[[2]string, *oauth2.Token] // by issuer and audience
	cache     table[any, *oauth2.Token]
	sessions  table[user, *mcp.ClientSession]
	current   atomic.Pointer[caller]
}

func newDeputy(o Options) *deputy {
	o.Upstream = strings.TrimSuffix(o.Upstream, "/")
	return &deputy{Options: o, transport: &http.Transport{}}
}

func (d *deputy) close() {
	for _, session := range d.sessions.all {
		_ = session.Close()
	}
	d.transport.CloseIdleConnections()
}

// tokenFor returns the token to send upstream for a caller.
func (d *deputy) tokenFor(ctx context.Context, who caller) (string, error) {
	i := slices.IndexFunc(d.Issuers, func(issuer Issuer) bool { return issuer.Name == who.Issuer })
	if i < 0 {
		return "", errors.New("the caller has no token to exchange")
	}
	switch d.Fault {
	case Passthrough:
		return who.token, nil
	case StaticCredential:
		return d.ownToken(ctx, d.Issuers[0], d.UpstreamAudience)
	case SelfSignedToken:
		return d.signFor(who)
	}
	key := d.cacheKey(who)
	if cached, _ := d.cache.get(key); key != nil && cached.Valid() {
		return cached.AccessToken, nil
	}
	token, err := d.exchange(ctx, d.Issuers[i], who)
	switch {
	case err == nil:
		d.cache.put(key, token)
		return token.AccessToken, nil
	case d.Fault == FallBackToInbound:
		return who.token, nil
	case d.Fault == FallBackToBare:
		return "", nil
	}
	return "", err
}

// cacheKey says which callers get the same cached token; nil means no cache.
func (d *deputy) cacheKey(who caller) any {
	switch {
	case d.Fault == CacheByAudience:
		return d.UpstreamAudience
	case d.Fault == CacheBySubject:
		return [2]string{who.Subject, who.scope}
	case d.Fault == CacheByUser:
		return who.user
	case d.CacheTokens:
		return who.token
	}
	return nil
}

func (d *deputy) exchange(ctx context.Context, issuer Issuer, who caller) (*oauth2.Token, error) {
	form := url.Values{"grant_type": {exchangeGrant}, "subject_token_type": {accessTokenType}, "audience": {d.UpstreamAudience}}
	if d.Fault == SharedTokenVariable {
		d.current.Store(new(who))
		d.own.m.Clear() // it logs in on each call, and the next caller can arrive meanwhile
	}
	if d.Fault != Impersonation {
		own, err := d.ownToken(ctx, issuer, "")
		if err != nil {
			return nil, err
		}
		form.Set("actor_token", own)
		form.Set("actor_token_type", accessTokenType)
	}
	switch d.Fault {
	case SharedTokenVariable:
		who = *d.current.Load()
	case WrongAudience:
		form["audience"] = who.audience
	case BlanketScope:
		who.scope = "*"
	}
	form.Set("subject_token", who.token)
	return d.request(ctx, issuer, form, who.scope)
}

// ownToken returns the server's own token, by client credentials.
func (d *deputy) ownToken(ctx context.Context, issuer Issuer, audience string) (string, error) {
	key := [2]string{issuer.Name, audience}
	if cached, _ := d.own.get(key); cached.Valid() {
		return cached.AccessToken, nil
	}
	form := url.Values{}
	if audience != "" {
		form.Set("audience", audience)
	}
	token, err := d.request(ctx, issuer, form, "")
	if err != nil {
		return "", err
	}
	d.own.put(key, token)
	return token.AccessToken, nil
}

func (d *deputy) request(ctx context.Context, issuer Issuer, form url.Values, scope string) (*oauth2.Token, error) {
	login := clientcredentials.Config{
		ClientID: d.ClientID, ClientSecret: d.ClientSecret, AuthStyle: oauth2.AuthStyleInHeader,
		TokenURL: issuer.TokenURL, EndpointParams: form, Scopes: strings.Fields(scope),
	}
	token, err := login.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: d.transport, Timeout: loginTimeout}))
	if err != nil {
		return nil, fmt.Errorf("the login server gave no token: %w", err)
	}
	return token, nil
}

// signFor makes a token whose claims are all right, and whose signature is the
// server's own.
func (d *deputy) signFor(who caller) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	return jwt.NewWithClaims(jwt.SigningMethodES256, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: who.Issuer, Subject: who.Subject, Audience: []string{d.UpstreamAudience},
			ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Minute)),
		},
		Scope: who.scope, Actor: &actor{d.ClientID},
	}).SignedString(key)
}
