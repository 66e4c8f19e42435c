package traffic

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v5"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// Issuer describes a login provider.
type Issuer struct {
	// Name is its iss claim. A trailing slash makes no difference.
	Name string
	// JWKS is the URL of its keys. Without one, signatures are not checked.
	JWKS string
	// SubjectClaim is the claim that names the user; empty means sub.
	SubjectClaim string
	// SameAs lists its other iss claims.
	SameAs []string
}

// Trust checks the tokens of an issuer against keys that are at hand.
func (r *Recorder) Trust(issuer string, keys jwt.Keyfunc) {
	s := r.issuers
	s.mu.Lock()
	trusted := s.findLocked(issuer)
	trusted.keys = keys
	for _, name := range append([]string{trusted.Name}, trusted.SameAs...) {
		s.byName[issuerKey(name)] = trusted
	}
	s.mu.Unlock()
	r.known.outdate()
}

// issuer is an Issuer with its keys, if it has any.
type issuer struct {
	Issuer
	keys jwt.Keyfunc
	jwks *jwks
}

type issuers struct {
	mu     sync.RWMutex
	byName map[string]issuer
	remote []*jwks
}

func issuerKey(name string) string { return strings.TrimSuffix(name, "/") }

func newIssuers(opts Options) (*issuers, error) {
	s := &issuers{byName: map[string]issuer{}}
	for _, given := range opts.Issuers {
		if given.Name == "" {
			return nil, errors.New("an issuer has no name\nhint: set issuer to the iss claim of its tokens")
		}
		entry := issuer{Issuer: given}
		if given.JWKS != "" {
			u, err := guard.ParseURL(given.JWKS)
			if err != nil {
				return nil, fmt.Errorf("jwks of issuer %s: %w", given.Name, err)
			}
			entry.jwks = newJWKS(u, opts.RootCAs, opts.Log.With().Str("issuer", given.Name).Logger())
			s.remote = append(s.remote, entry.jwks)
		}
		names := append([]string{given.Name}, given.SameAs...)
		for _, name := range names {
			if _, twice := s.byName[issuerKey(name)]; twice {
				return nil, fmt.Errorf("issuer %s is listed twice\nhint: keep one entry, with its other names under same_as", name)
			}
		}
		for _, name := range names {
			s.byName[issuerKey(name)] = entry
		}
	}
	return s, nil
}

// find returns the issuer of that name, or one with no settings.
func (s *issuers) find(name string) issuer {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.findLocked(name)
}

func (s *issuers) findLocked(name string) issuer {
	found, ok := s.byName[issuerKey(name)]
	if !ok && (name == google || name == googleWithoutScheme) {
		if found, ok = s.byName[google]; !ok {
			found, ok = s.byName[googleWithoutScheme]
		}
	}
	if !ok {
		found = issuer{Issuer: Issuer{Name: name}}
	}
	if found.Name == googleWithoutScheme && !slices.Contains(found.SameAs, google) {
		found.Name = google
	}
	return found
}

// Google's tokens have either name, for the same user.
const (
	google              = "https://accounts.google.com"
	googleWithoutScheme = "accounts.google.com"
)

func (s *issuers) close() {
	for _, j := range s.remote {
		j.close()
	}
}

// check judges a token's signature alone. Expiry is for the analyzers, which
// know when the token was used.
func (i issuer) check(token string) Signature {
	switch {
	case i.keys != nil && signedBy(token, i.keys):
		return Valid
	case i.jwks != nil:
		return i.jwks.check(token)
	case i.keys != nil:
		return Invalid
	}
	return Unchecked
}

func signedBy(token string, keys jwt.Keyfunc) bool {
	_, err := jwt.Parse(token, keys, jwt.WithoutClaimsValidation(), jwt.WithPaddingAllowed())
	return err == nil
}
