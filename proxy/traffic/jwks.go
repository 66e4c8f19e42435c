package traffic

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/crosstalk/crosstalk/internal/guard"
)

const (
	maxJWKS      = 1 << 20
	fetchTimeout = 10 * time.Second
	// A request waits this long for keys, and next to no time once they are known to be down.
	keysWait     = 2 * time.Second
	keysDownWait = 20 * time.Millisecond
	// retryKeys is the pause between attempts while the keys cannot be had.
	retryKeys = time.Second
)

// jwks holds the published keys of one issuer. A token is called invalid only
// against keys fetched after it was seen, so a rotation never looks like forgery.
type jwks struct {
	url     string
	client  *http.Client
	log     zerolog.Logger
	fetches *rate.Limiter

	mu      sync.Mutex
	keys    []jwkset.JWK
	running *fetch
	down    time.Time // when the keys last could not be had; zero if they could
	closed  bool
}

type fetch struct {
	cancel context.CancelFunc
	done   chan struct{}
	ok     bool
}

func newJWKS(u *url.URL, roots *x509.CertPool, log zerolog.Logger) *jwks {
	// The user named this address, which is all that it needs. Redirects stay on its origin.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	return &jwks{url: u.String(), log: log, fetches: rate.NewLimiter(5, 50), client: &http.Client{Transport: transport, CheckRedirect: guard.CheckRedirect}}
}

func (j *jwks) check(token string) Signature {
	for fresh := false; !signedBy(token, j.keysFor); {
		if j.cannotCheck(token) {
			return Unchecked
		}
		if fresh {
			return Invalid
		}
		var ok bool
		if fresh, ok = j.refresh(); !ok {
			return Unverifiable
		}
	}
	return Valid
}

// cannotCheck reports whether the published keys could fail to verify a token that
// the issuer did sign. A token with no signature is not such a one.
func (j *jwks) cannotCheck(token string) bool {
	header, _, _ := splitToken(token)
	alg := header.single("alg")
	if alg == "" || strings.EqualFold(alg, "none") || strings.HasSuffix(token, ".") {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	switch jwt.GetSigningMethod(alg).(type) {
	case nil: // such as ES256K
		return true
	case *jwt.SigningMethodHMAC: // its key is a secret, which an issuer does not publish
		return len(j.keys) > 0 && !slices.ContainsFunc(j.keys, func(key jwkset.JWK) bool { return key.Marshal().KTY == jwkset.KtyOct })
	}
	// Entra signs a token for its own APIs with another value in place of this one.
	return header.has("nonce")
}

// keysFor offers the keys with the token's kid, or all if none has it: the
// question is whether the issuer signed the token, not whether it said how.
func (j *jwks) keysFor(token *jwt.Token) (any, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var named, all jwt.VerificationKeySet
	for _, key := range j.keys {
		all.Keys = append(all.Keys, key.Key())
		if token.Header["kid"] == key.Marshal().KID {
			named.Keys = append(named.Keys, key.Key())
		}
	}
	if len(named.Keys) > 0 {
		return named, nil
	}
	return all, nil
}

// refresh waits for a fetch of the keys. It is fresh if this call started it.
func (j *jwks) refresh() (fresh, ok bool) {
	j.mu.Lock()
	wait := keysWait
	if !j.down.IsZero() {
		wait = keysDownWait
	}
	f := j.running
	if fresh = f == nil; fresh {
		if j.closed || time.Since(j.down) < retryKeys || !j.fetches.Allow() {
			j.mu.Unlock()
			return false, false
		}
		ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
		f = &fetch{cancel: cancel, done: make(chan struct{})}
		j.running = f
		go j.run(ctx, f)
	}
	j.mu.Unlock()

	select {
	case <-f.done:
		return fresh, f.ok
	case <-time.After(wait):
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.running == f {
			j.fail(errors.New("no answer in time"))
		}
		return false, false
	}
}

func (j *jwks) run(ctx context.Context, f *fetch) {
	defer close(f.done)
	defer f.cancel()
	keys, err := j.download(ctx)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.running = nil
	if err != nil {
		j.fail(err)
		return
	}
	j.keys, j.down, f.ok = keys, time.Time{}, true
}

func (j *jwks) fail(err error) {
	if j.down.IsZero() && !j.closed {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		j.log.Warn().Str("cause", cause).Str("hint", "check the issuer's jwks address").Msg("cannot fetch the issuer's keys, so its new tokens are not verified")
	}
	j.down = time.Now()
}

func (j *jwks) download(ctx context.Context) ([]jwkset.JWK, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := j.client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, whose query may be a secret
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", resp.StatusCode)
	}
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxJWKS)).Decode(&set); err != nil {
		return nil, fmt.Errorf("the answer is not a key set of at most %d MiB", maxJWKS>>20)
	}
	var keys []jwkset.JWK
	for _, raw := range set.Keys {
		// One key of an unknown type must not cost the others.
		if key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true}); err == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the answer holds no usable key")
	}
	return keys, nil
}

func (j *jwks) close() {
	j.mu.Lock()
	j.closed = true
	f := j.running
	j.mu.Unlock()
	if f != nil {
		f.cancel()
		<-f.done
	}
}
