package login

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// DefaultIssuer is the name of the only issuer when Options names none.
const DefaultIssuer = "default"

// issuerName is what is safe both as a path segment and as a file name.
var issuerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// errNotOurs says that a token claims no issuer of this server.
var errNotOurs = errors.New("it is not from this login server")

type issuer struct {
	name string
	// path is "" for the first issuer, and /name for the others.
	path string
	// url is the iss claim.
	url string
	key func() (*key, error)
}

// newIssuers loads stored keys at once, so that a bad file stops the start. A
// key in memory is made when it is first needed: many issuers never sign.
func newIssuers(names []string, keyDir string) ([]*issuer, error) {
	if len(names) == 0 {
		names = []string{DefaultIssuer}
	}
	var issuers []*issuer
	seen := map[string]bool{}
	for n, name := range names {
		if !issuerName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot name a test issuer\nhint: use up to 64 letters, digits, dots, dashes and underscores, such as partner", name)
		}
		// Names that differ in case would share a key file on macOS and Windows.
		folded := strings.ToLower(name)
		if seen[folded] {
			return nil, fmt.Errorf("the test issuer %q is named twice\nhint: give each issuer a name that differs in more than case", name)
		}
		seen[folded] = true

		i := &issuer{name: name, key: sync.OnceValues(generateKey)}
		if n > 0 {
			i.path = "/" + name
		}
		if keyDir != "" {
			k, err := loadKey(filepath.Join(keyDir, "issuer-"+folded+".pem"))
			if err != nil {
				return nil, err
			}
			i.key = func() (*key, error) { return k, nil }
		}
		issuers = append(issuers, i)
	}
	return issuers, nil
}

// claims returns those that every token has.
func (i *issuer) claims(subject string, audience, scope []string, lifetime time.Duration) jwt.MapClaims {
	expires := time.Now().Add(lifetime)
	issued := time.Now()
	if lifetime < 0 {
		issued = expires.Add(-defaultLifetime)
	}
	claims := jwt.MapClaims{"iss": i.url, "sub": subject, "iat": issued.Unix(), "exp": expires.Unix(), "jti": rand.Text()}
	if len(audience) == 1 {
		claims["aud"] = audience[0]
	} else if len(audience) > 1 {
		claims["aud"] = audience
	}
	if len(scope) > 0 {
		claims["scope"] = strings.Join(scope, " ")
	}
	return claims
}

// overlay lays extra over claims. A nil value removes its claim.
func overlay(claims jwt.MapClaims, extra map[string]any) {
	maps.Copy(claims, extra)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
}

// encode turns claims into a signed JWT or an opaque token.
func (i *issuer) encode(claims jwt.MapClaims, opaque bool) (string, error) {
	if opaque {
		return i.seal(accessPurpose, claims)
	}
	k, err := i.key()
	if err != nil {
		return "", err
	}
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
	token.Header["kid"] = k.id
	return token.SignedString(k.private)
}

func (i *issuer) keyfunc(token *jwt.Token) (any, error) {
	if token.Method != jwt.SigningMethodRS256 {
		return nil, fmt.Errorf("%w: the test login server signs with RS256", jwt.ErrTokenSignatureInvalid)
	}
	k, err := i.key()
	if err != nil {
		return nil, err
	}
	return &k.private.PublicKey, nil
}

// verify checks an access token of any of this server's issuers. Its errors
// quote nothing from the token.
func (s *Server) verify(token string) (*issuer, jwt.MapClaims, error) {
	from, claims, err := s.decode(token)
	if err != nil {
		return nil, nil, err
	}
	if jwt.NewValidator().Validate(claims) != nil {
		return nil, nil, errors.New("it has expired or is not valid yet")
	}
	return from, claims, nil
}

func (s *Server) decode(token string) (*issuer, jwt.MapClaims, error) {
	claims := jwt.MapClaims{}
	for _, i := range s.issuers {
		if i.open(accessPurpose, token, &claims) {
			return i, claims, nil
		}
	}
	var from *issuer
	_, err := jwt.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		for _, i := range s.issuers {
			if claims["iss"] == i.url {
				from = i
				return i.keyfunc(t)
			}
		}
		return nil, errNotOurs
	}, jwt.WithoutClaimsValidation(), jwt.WithStrictDecoding())
	switch {
	case from == nil:
		return nil, nil, errNotOurs
	case err != nil:
		return nil, nil, errors.New("its signature is wrong")
	}
	return from, claims, nil
}
