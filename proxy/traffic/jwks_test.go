package traffic

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

type key struct {
	id      string
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

func newKey(id string) key {
	public, private, _ := ed25519.GenerateKey(nil)
	return key{id, public, private}
}

// sign returns a token that expired long ago, which is no matter for its signature.
func (k key) sign(issuer string) Secret {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"iss": issuer, "sub": "alice", "exp": 1000, "jti": rand.Text()})
	token.Header["kid"] = k.id
	signed, _ := token.SignedString(k.private)
	return NewSecret(signed)
}

func (k key) publish(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"keys":[{"kty":"future"},{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, k.id, segment(k.public))
}

type keyServer struct {
	*Recorder
	handler atomic.Value
	fetches atomic.Int64
}

func newKeyServer(t *testing.T, handler func(http.ResponseWriter, *http.Request)) *keyServer {
	s := &keyServer{}
	s.handler.Store(handler)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.fetches.Add(1)
		s.handler.Load().(func(http.ResponseWriter, *http.Request))(w, r)
	}))
	t.Cleanup(server.Close)
	s.Recorder = newRecorder(t, Options{Issuers: []Issuer{{Name: "i", JWKS: server.URL}}})
	return s
}

func TestSignatures(t *testing.T) {
	k := newKey("1")
	s := newKeyServer(t, k.publish)
	equal(t, s.Inspect(k.sign("other")).Signature, Unchecked)
	equal(t, s.fetches.Load(), 0)
	for range 3 {
		equal(t, s.Inspect(k.sign("i")).Signature, Valid)
	}
	equal(t, s.fetches.Load(), 1)

	withHeader := func(header, signature string) Secret {
		return NewSecret(segment([]byte(header)) + "." + segment([]byte(`{"iss":"i","sub":"alice"}`)) + "." + signature)
	}
	for _, forged := range []Secret{
		newKey("1").sign("i"), newKey("2").sign("i"), withHeader(`{"alg":"none"}`, ""), withHeader(`{"alg":"nOnE","nonce":"n"}`, "c2ln"),
		withHeader(`{"alg":"HS256"}`, ""), withHeader(`{"typ":"JWT"}`, "c2ln"), withHeader(`{"alg":"RS256"}`, "c2ln"),
	} {
		equal(t, s.Inspect(forged).Signature, Invalid)
	}
	before := s.fetches.Load()
	for _, header := range []string{`{"alg":"HS256"}`, `{"alg":"HS512","kid":"1"}`, `{"alg":"ES256K"}`, `{"alg":"RS256","kid":"1","nonce":"n"}`} {
		equal(t, s.Inspect(withHeader(header, "c2ln")).Signature, Unchecked)
	}
	equal(t, s.fetches.Load(), before)
	equal(t, newKeyServer(t, k.publish).Inspect(withHeader(`{"alg":"HS256"}`, "c2ln")).Signature, Unchecked)
}

func TestGoogleHasOneNameForAUser(t *testing.T) {
	for _, configured := range [][]Issuer{
		nil, {{Name: google}}, {{Name: googleWithoutScheme}}, {{Name: google}, {Name: googleWithoutScheme}}, {{Name: google, SameAs: []string{googleWithoutScheme}}},
	} {
		r := newRecorder(t, Options{Issuers: configured})
		for _, iss := range []string{google, googleWithoutScheme} {
			equal(t, r.Inspect(NewSecret(unsigned(`{"iss":"`+iss+`","sub":"1"}`))).Identity, Identity{google, "1"})
		}
		equal(t, r.Inspect(NewSecret(unsigned(`{"iss":"login.test","sub":"1"}`))).Identity.Issuer, "login.test")
	}
}

func TestListClaimKeepsItsElements(t *testing.T) {
	r := newRecorder(t, Options{GroupClaim: "orgs"})
	for claim, want := range map[string][]string{`"Acme, Inc."`: {"Acme, Inc."}, `["beta","Acme, Inc."]`: {"Acme, Inc.", "beta"}, `[7]`: {"7"}, `[{"id":1}]`: {`{"id":1}`}, `[]`: nil} {
		equal(t, r.Inspect(NewSecret(unsigned(`{"sub":"1","orgs":`+claim+`}`))).Claim("orgs"), want)
	}
}

func TestKeysBehindAPrivateCA(t *testing.T) {
	k := newKey("1")
	server := httptest.NewTLSServer(http.HandlerFunc(k.publish))
	defer server.Close()
	private := x509.NewCertPool()
	private.AddCert(server.Certificate())
	for roots, want := range map[*x509.CertPool]Signature{nil: Unverifiable, private: Valid} {
		r := newRecorder(t, Options{Issuers: []Issuer{{Name: "i", JWKS: server.URL}}, RootCAs: roots})
		equal(t, r.Inspect(k.sign("i")).Signature, want)
	}
}

func TestRotationIsNoForgery(t *testing.T) {
	s := newKeyServer(t, http.NotFound)
	for _, k := range []key{newKey("1"), newKey("2"), newKey("2")} {
		s.handler.Store(k.publish)
		equal(t, s.Inspect(k.sign("i")).Signature, Valid)
	}
}

func TestKeysThatCannotBeHad(t *testing.T) {
	k := newKey("1")
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect to another origin was followed") }))
	defer elsewhere.Close()
	for name, handler := range map[string]func(http.ResponseWriter, *http.Request){
		"error":    http.NotFound,
		"not keys": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"issuer":"i"}`) },
		"redirect": http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP,
	} {
		t.Run(name, func(t *testing.T) {
			c := newKeyServer(t, handler).Inspect(k.sign("i"))
			equal(t, []any{c.Signature, c.Identity}, []any{Unverifiable, Identity{"i", "alice"}})
		})
	}
}

func TestTokenIsVerifiedOnceTheKeysAreBack(t *testing.T) {
	t.Parallel()
	k := newKey("1")
	s, token := newKeyServer(t, http.NotFound), k.sign("i")
	equal(t, s.Inspect(token).Signature, Unverifiable)
	s.handler.Store(k.publish)
	for poll, limit := time.Tick(50*time.Millisecond), time.After(time.Minute); s.Inspect(token).Signature != Valid; {
		select {
		case <-poll:
		case <-limit:
			t.Fatal("the token was never checked again")
		}
	}
}

func TestHangingKeyServerStallsNoOtherCaller(t *testing.T) {
	t.Parallel()
	k := newKey("1")
	s := newKeyServer(t, k.publish)
	s.Inspect(k.sign("i"))
	asked := make(chan struct{}, 1)
	s.handler.Store(func(_ http.ResponseWriter, r *http.Request) { asked <- struct{}{}; <-r.Context().Done() })
	stuck := make(chan Signature)
	go func() { stuck <- s.Inspect(newKey("2").sign("i")).Signature }()
	<-asked
	equal(t, s.Inspect(k.sign("i")).Signature, Valid)
	equal(t, <-stuck, Unverifiable)
}

func TestTrustAppliesToTokensSeenBefore(t *testing.T) {
	k := newKey("1")
	r := newRecorder(t, Options{Issuers: []Issuer{{Name: "i", SameAs: []string{"alias"}}}})
	token := k.sign("alias")
	equal(t, r.Inspect(token).Signature, Unchecked)
	r.Trust("i", func(*jwt.Token) (any, error) { return k.public, nil })
	equal(t, r.Inspect(token).Signature, Valid)
	equal(t, r.Inspect(newKey("1").sign("i")).Signature, Invalid)
}
