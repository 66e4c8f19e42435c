package login

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const defaultLifetime = time.Hour

// Token describes an access token for Mint.
type Token struct {
	// Issuer is an issuer's name or URL; "" is the default issuer.
	Issuer  string
	Subject string
	// Audience defaults to Options.Audience.
	Audience []string
	Scope    []string
	// Claims are added last and win over the others. A nil value removes a claim.
	Claims map[string]any
	// Lifetime defaults to an hour. If negative, the token expired that long ago.
	Lifetime time.Duration
	// Opaque asks for a token that only this login server can read.
	Opaque bool
}

// Mint makes an access token without a request. It records nothing, and neither
// Hold nor Fail affects it. No two tokens are alike.
func (s *Server) Mint(t Token) (traffic.Secret, error) {
	i, err := s.find(t.Issuer)
	if err != nil {
		return traffic.Secret{}, err
	}
	if t.Subject == "" {
		return traffic.Secret{}, errors.New("a test token needs a subject\nhint: name the user, such as alice")
	}
	claims := i.claims(t.Subject, firstList(t.Audience, s.options.Audience), t.Scope, cmp.Or(t.Lifetime, defaultLifetime))
	overlay(claims, t.Claims)
	token, err := i.encode(claims, t.Opaque)
	if err != nil {
		return traffic.Secret{}, fmt.Errorf("mint a token for %s: %w\nhint: each claim must be a value that JSON can hold", t.Subject, err)
	}
	return traffic.NewSecret(token), nil
}

// find returns the issuer with this name or URL.
func (s *Server) find(name string) (*issuer, error) {
	var names []string
	for _, i := range s.issuers {
		if name == "" || name == i.name || name == i.url {
			return i, nil
		}
		names = append(names, i.name)
	}
	return nil, fmt.Errorf("the test login server has no issuer %q\nhint: add it to the login server's issuers, or use one of: %s", name, strings.Join(names, ", "))
}

// firstList returns preferred, or fallback if that is empty.
func firstList(preferred, fallback []string) []string {
	if len(preferred) > 0 {
		return preferred
	}
	return fallback
}
