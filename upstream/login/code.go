package login

import (
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	codeLifetime    = 5 * time.Minute
	refreshLifetime = 30 * 24 * time.Hour
)

// loginScopes are about signing in, and grant nothing at a resource.
var loginScopes = []string{"openid", "profile", "email", "offline_access"}

// consent is what a user granted a client. A code holds all of it, and a refresh
// token all but the last three fields.
type consent struct {
	User string `json:"u"`
	// Client is the digest of the client's id, which can be long.
	Client    string   `json:"c"`
	Scope     []string `json:"s,omitempty"`
	Audience  []string `json:"a,omitempty"`
	Expires   int64    `json:"e"`
	Redirect  string   `json:"r,omitempty"`
	Challenge string   `json:"p,omitempty"`
	Nonce     string   `json:"n,omitempty"`
}

// digest is also the S256 transformation of PKCE.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return b64.EncodeToString(sum[:])
}

// spentCodes remembers each redeemed code until it would have expired.
type spentCodes struct {
	mu      sync.Mutex
	expires map[string]int64
}

// spend reports whether this is the code's first use.
func (c *spentCodes) spend(code string, expires int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now().Unix()
	maps.DeleteFunc(c.expires, func(_ string, at int64) bool { return at < now })
	if _, spent := c.expires[code]; spent {
		return false
	}
	c.expires[code] = expires
	return true
}

func (s *Server) redeemCode(req tokenRequest) answer {
	var c consent
	code := req.form.Get("code")
	switch {
	case !req.at.open(codePurpose, code, &c) || c.Expires <= time.Now().Unix():
		return refuse("invalid_grant", "the code is not from this issuer, or has expired")
	case c.Client != digest(req.client.id):
		return refuse("invalid_grant", "the code was issued to another client")
	case c.Redirect != "" && req.form.Has("redirect_uri") && c.Redirect != req.form.Get("redirect_uri"):
		return refuse("invalid_grant", "redirect_uri is not the one in the authorization request")
	case c.Challenge != digest(req.form.Get("code_verifier")):
		return refuse("invalid_grant", "code_verifier does not match the code challenge")
	case !s.spent.spend(code, c.Expires):
		return refuse("invalid_grant", "the code has been used")
	}
	return s.signIn(req, c, c.Scope)
}

func (s *Server) refresh(req tokenRequest) answer {
	var c consent
	switch {
	case !req.at.open(refreshPurpose, req.form.Get("refresh_token"), &c) || c.Expires <= time.Now().Unix():
		return refuse("invalid_grant", "the refresh token is not from this issuer, or has expired")
	case c.Client != digest(req.client.id):
		return refuse("invalid_grant", "the refresh token was issued to another client")
	case len(beyond(scopes(req.form), c.Scope)) > 0:
		return refuse("invalid_scope", "a refresh cannot add to the scope that the user granted")
	}
	return s.signIn(req, c, firstList(scopes(req.form), c.Scope))
}

// signIn issues the tokens of a user who has consented.
func (s *Server) signIn(req tokenRequest, c consent, scope []string) answer {
	asked := targets(req.form)
	if len(c.Audience) == 0 {
		c.Audience = asked
	}
	if len(beyond(asked, c.Audience)) > 0 {
		return refuse("invalid_target", "resource is not one that the user granted")
	}
	user := s.user(req.at, c.User)
	claims := req.at.claims(user.Subject, firstList(asked, firstList(c.Audience, s.options.Audience)), scope, defaultLifetime)
	overlay(claims, user.Claims)
	a := req.issue(req.at, claims, false)
	if a.status != http.StatusOK {
		return a
	}

	var err error
	a.body["refresh_token"], err = req.at.seal(refreshPurpose, consent{
		User: c.User, Client: c.Client, Scope: c.Scope, Audience: c.Audience, Expires: time.Now().Add(refreshLifetime).Unix(),
	})
	if err == nil && slices.Contains(scope, "openid") {
		identity := req.at.claims(user.Subject, []string{req.client.id}, nil, defaultLifetime)
		overlay(identity, user.Claims)
		if c.Nonce != "" {
			identity["nonce"] = c.Nonce
		}
		a.body["id_token"], err = req.at.encode(identity, false)
	}
	if err != nil {
		return broken(err)
	}
	return a
}
