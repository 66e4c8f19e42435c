package login_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// keyDir spares each test the making of keys.
var keyDir string

func TestMain(m *testing.M) {
	var err error
	if keyDir, err = os.MkdirTemp("", "crosstalk-keys"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(keyDir)
		os.Exit(code)
	}))
}

type bench struct {
	*login.Server
	t      *testing.T
	rec    *traffic.Recorder
	grants chan *traffic.Event
}

func (b *bench) Observe(e *traffic.Event) {
	if e.Kind == traffic.KindGrant {
		b.grants <- e
	}
}

func start(t *testing.T, options login.Options) *bench {
	t.Helper()
	b := &bench{t: t, grants: make(chan *traffic.Event, 256)}
	var err error
	if b.rec, err = traffic.NewRecorder(traffic.Options{}, b); err != nil {
		t.Fatal(err)
	}
	options.KeyDir, options.Issuers, options.Recorder = keyDir, []string{"home", "partner"}, b.rec
	if b.Server, err = login.Start(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		b.Close()
		b.rec.Close()
	})
	return b
}

// recorded returns the grants since it was last called.
func (b *bench) recorded() (events []*traffic.Event) {
	b.rec.Flush()
	for len(b.grants) > 0 {
		events = append(events, <-b.grants)
	}
	return events
}

func mint(t *testing.T, s *login.Server, token login.Token) string {
	t.Helper()
	secret, err := s.Mint(token)
	if err != nil {
		t.Fatal(err)
	}
	return secret.Reveal()
}

// claims returns those of a token that the issuer signed, as JSON.
func (b *bench) claims(issuer, token string) gjson.Result {
	b.t.Helper()
	parsed, err := jwt.Parse(token, b.Keyfunc(issuer), jwt.WithIssuer(b.Issuer(issuer)), jwt.WithExpirationRequired())
	if err != nil {
		b.t.Fatal(err)
	}
	data, _ := json.Marshal(parsed.Claims)
	return gjson.ParseBytes(data)
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) get(path string) string { return gjson.Get(r.body, path).String() }

// send gives status 0 if the connection fails.
func send(method, address, body string, header ...string) reply {
	req, _ := http.NewRequest(method, address, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return reply{}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(data)}
}

// form encodes names and values. The last value for a name wins, and "" removes it.
func form(pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if values.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			values.Del(pairs[i])
		}
	}
	return values.Encode()
}

func (b *bench) token(pairs ...string) reply { return send("POST", b.TokenURL(""), form(pairs...)) }

func await[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(time.Minute):
		t.Fatal("still waiting after a minute")
	}
	return value
}

func TestDiscoveryLeadsToKeysThatCheckOnlyThatIssuer(t *testing.T) {
	s, err := login.Start(login.Options{Issuers: []string{"home", "partner"}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for document, name := range map[string]string{
		"/.well-known/openid-configuration":               "home",
		"/.well-known/oauth-authorization-server":         "home",
		"/partner/.well-known/openid-configuration":       "partner",
		"/.well-known/openid-configuration/partner":       "partner",
		"/.well-known/oauth-authorization-server/partner": "partner",
	} {
		metadata := send("GET", s.URL()+document, "")
		if metadata.get("issuer") != s.Issuer(name) || metadata.get("token_endpoint") != s.TokenURL(name) || metadata.get("jwks_uri") != s.JWKSURL(name) {
			t.Fatalf("%s: %+v", document, metadata)
		}
		keys, err := keyfunc.NewJWKSetJSON([]byte(send("GET", s.JWKSURL(name), "").body))
		if err != nil {
			t.Fatal(err)
		}
		for _, signer := range []string{"home", "partner"} {
			token := mint(t, s, login.Token{Issuer: signer, Subject: "alice"})
			for _, check := range []jwt.Keyfunc{keys.Keyfunc, s.Keyfunc(name)} {
				if _, err := jwt.Parse(token, check); (err == nil) != (signer == name) {
					t.Errorf("a token of %s against the keys of %s: %v", signer, name, err)
				}
			}
		}
	}
}

func TestTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	b := start(t, login.Options{TLS: certified.TLS})
	resp, err := certified.Client().Get(b.URL() + "/.well-known/openid-configuration")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	metadata, _ := io.ReadAll(resp.Body)
	offline, err := login.Offline(login.Options{Listen: resp.Request.URL.Host, KeyDir: keyDir, TLS: certified.TLS})
	if err != nil {
		t.Fatal(err)
	}
	if issuer := gjson.GetBytes(metadata, "issuer").Str; !strings.HasPrefix(issuer, "https://") || issuer != offline.Issuer("") {
		t.Errorf("the issuer is %s, and offline %s", issuer, offline.Issuer(""))
	}
}

func TestMint(t *testing.T) {
	b := start(t, login.Options{Audience: []string{"notes"}})
	want := login.Token{Issuer: "partner", Subject: "alice", Scope: []string{"a", "b"}, Claims: map[string]any{"email": "a@example.com", "iat": nil}}
	token := mint(t, b.Server, want)
	if got := b.claims("partner", token).Get("[sub,aud,scope,email,iat]").Raw; got != `["alice","notes","a b","a@example.com"]` {
		t.Error(got)
	}
	if token == mint(t, b.Server, want) {
		t.Error("two tokens are alike")
	}
	if c := b.rec.Inspect(traffic.NewSecret(token)); c.Signature != traffic.Valid || c.Identity.Issuer != b.Issuer("partner") {
		t.Errorf("the recorder does not trust it: %+v", c)
	}
	expired := mint(t, b.Server, login.Token{Subject: "alice", Lifetime: -time.Hour})
	if _, err := jwt.Parse(expired, b.Keyfunc("")); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("a negative lifetime: %v", err)
	}
	for want, bad := range map[string]login.Token{
		"home, partner": {Issuer: "nobody", Subject: "alice"},
		"subject":       {},
		"JSON":          {Subject: "alice", Claims: map[string]any{"f": func() {}}},
	} {
		_, err := b.Mint(bad)
		wantError(t, err, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "\nhint: ") {
		t.Errorf("got %v, want %q and a hint", err, want)
	}
}

func TestBadOptions(t *testing.T) {
	taken := strings.TrimPrefix(start(t, login.Options{}).URL(), "http://")
	for want, options := range map[string]login.Options{
		"cannot listen":   {Listen: taken},
		"--allow-remote":  {Listen: "0.0.0.0:0"},
		"cannot name":     {Issuers: []string{"../escape"}},
		"named twice":     {Issuers: []string{"home", "Home"}},
		"not an origin":   {URL: "http://login.test/path"},
		"test user alice": {Users: []login.User{{Name: "alice", Issuer: "nobody"}}},
		"has no name":     {Users: []login.User{{}}},
	} {
		_, err := login.Start(options)
		wantError(t, err, want)
	}
}

func TestRefusesWebPages(t *testing.T) {
	b := start(t, login.Options{})
	for _, path := range []string{"/token", "/register", "/authorize", "/introspect"} {
		for _, header := range [][]string{{"Origin", "https://site.example"}, {"Origin", "null"}, {"Host", "site.example"}} {
			if got := send("POST", b.URL()+path, form("grant_type", "client_credentials", "client_id", "page"), header...); got.status != 403 {
				t.Errorf("%s with %v: status %d", path, header, got.status)
			}
		}
	}
	if grants := b.recorded(); len(grants) != 0 {
		t.Errorf("a web page put %d events into the run", len(grants))
	}
}

func BenchmarkStartAndFirstToken(b *testing.B) {
	for b.Loop() {
		s, err := login.Start(login.Options{Issuers: []string{"home", "partner"}})
		if err != nil {
			b.Fatal(err)
		}
		if _, err := s.Mint(login.Token{Subject: "alice"}); err != nil {
			b.Fatal(err)
		}
		s.Close()
	}
}
