package practice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/auth"
)

// guestToken is what OptionalLogin fills in for a missing token.
const guestToken = "guest"

// door decides who a request is from.
type door struct {
	Options
	streams *streams
	keys    map[string]jwt.Keyfunc // by issuer
	// connections holds the last token accepted from each remote address.
	connections table[string, string]
}

func newDoor(ctx context.Context, o Options, all *streams) (*door, error) {
	d := &door{Options: o, streams: all, keys: map[string]jwt.Keyfunc{}}
	for _, issuer := range o.Issuers {
		set, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{issuer.JWKS}, keyfunc.Override{
			Client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, NoErrorReturnFirstHTTPReq: new(false),
		})
		if err != nil {
			return nil, fmt.Errorf("reading the keys of %s: %w\nhint: start the login server first", issuer.Name, err)
		}
		d.keys[issuer.Name] = set.Keyfunc
	}
	return d, nil
}

func (d *door) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := streamOf(r)
		if r.Header.Get("Authorization") == "" {
			r.Header.Set("Authorization", "Bearer "+d.fallbackToken(r))
		}
		if asker, ok := d.streams.askers.get(string(s.request.ID)); ok && s.request.isReply() && d.Fault == RouteAnswersByID {
			// The answer is looked up by its id, and lands in the session that asked.
			if _, err := d.verify(r.Context(), bearer(r), r); err == nil {
				r.Header.Set(sessionHeader, asker.session)
				r.Header.Set("Authorization", "Bearer "+asker.caller.token)
			}
		}
		opts := &auth.RequireBearerTokenOptions{ResourceMetadataURL: origin(r) + metadataPath + mcpPath}
		auth.RequireBearerToken(d.verify, opts)(next).ServeHTTP(w, r)
	})
}

func bearer(r *http.Request) string {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token
}

// fallbackToken is what a faulty server uses for a request that has no token.
func (d *door) fallbackToken(r *http.Request) string {
	switch d.Fault {
	case OptionalLogin:
		return guestToken
	case SessionAsLogin:
		owner, _ := d.streams.owners.get(streamOf(r).session)
		return owner.token
	case LoginPerConnection:
		token, _ := d.connections.get(r.RemoteAddr)
		return token
	default:
		return ""
	}
}

func (d *door) verify(_ context.Context, token string, r *http.Request) (*auth.TokenInfo, error) {
	who, err := d.check(token)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", auth.ErrInvalidToken, err)
	}
	if d.Fault == TrustUserHeader {
		who.Subject = cmp.Or(r.Header.Get("X-Forwarded-User"), r.Header.Get("X-User-Id"), who.Subject)
	}
	if d.Fault == LoginPerConnection {
		d.connections.put(r.RemoteAddr, token)
	}
	s := streamOf(r)
	s.caller = who
	// check has judged the expiry; the SDK only wants to see one.
	info := &auth.TokenInfo{Expiration: time.Now().Add(time.Minute), Extra: map[string]any{streamExtra: s}}
	if d.Fault != UnboundSession {
		// The SDK binds a session to its user only if it is told who that is.
		info.UserID = fmt.Sprintf("%q", who.user)
	}
	return info, nil
}

type claims struct {
	jwt.RegisteredClaims
	Scope string `json:"scope,omitempty"`
	Actor *actor `json:"act,omitempty"`
}

type actor struct {
	Subject string `json:"sub"`
}

func (d *door) check(token string) (caller, error) {
	if d.Fault == OptionalLogin && token == guestToken {
		return caller{user: user{Subject: "guest"}, guest: true}, nil
	}
	var c claims
	var err error
	parser := jwt.NewParser(jwt.WithoutClaimsValidation(), jwt.WithValidMethods([]string{"RS256", "ES256"}))
	if d.Fault == IgnoreSignature {
		_, _, err = parser.ParseUnverified(token, &c)
	} else {
		_, err = parser.ParseWithClaims(token, &c, func(t *jwt.Token) (any, error) {
			if keys := d.keys[c.Issuer]; keys != nil {
				return keys(t)
			}
			return nil, jwt.ErrTokenInvalidIssuer
		})
	}
	switch {
	case err != nil:
	case c.Subject == "":
		err = errors.New("the token names no user")
	case d.Fault != IgnoreExpiry && (c.ExpiresAt == nil || c.ExpiresAt.Before(time.Now())):
		err = jwt.ErrTokenExpired
	case d.Fault != IgnoreAudience && d.Audience != "" && !slices.Contains(c.Audience, d.Audience):
		err = jwt.ErrTokenInvalidAudience
	}
	return caller{user: user{c.Issuer, c.Subject}, token: token, scope: c.Scope, audience: c.Audience}, err
}

// bindEndpoint ties a 2024-11-05 endpoint to the user who opened its stream,
// which the SDK does not do.
func (v *service) bindEndpoint(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := streamOf(r)
		if owner, ok := v.streams.owners.get(s.session); ok && owner.user != s.caller.user && v.Fault != UnboundSession {
			http.Error(w, "session user mismatch", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
