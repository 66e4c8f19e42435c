package rig

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/internal/serve"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// Policy returns the config's policy, with the names that it gives to users.
func Policy(cfg *config.Config) *rules.Policy {
	policy := cfg.Policy()
	policy.Names = map[string]traffic.Identity{}
	for _, user := range Users(cfg) {
		policy.Names[user.Name] = traffic.Identity{Issuer: testIssuer(cfg.Login, user.Issuer), Subject: user.Subject}
	}
	for _, id := range cfg.Identities {
		policy.ByArgument = policy.ByArgument || id.Argument != ""
		if !cfg.KnowsAtLogin(id) && (id.Subject != "" || !id.Given() && !id.SignIn) {
			policy.Names[id.Name] = traffic.Identity{Issuer: id.Issuer, Subject: cmp.Or(id.Subject, id.Name)}
		}
	}
	return &policy
}

// testIssuer returns the iss of the test login server's named issuer, before that
// server runs. It is "", which stands for any issuer, if the port is yet to be picked.
func testIssuer(l *config.Login, name string) string {
	origin := strings.TrimSuffix(l.URL, "/")
	if host, port, _ := net.SplitHostPort(l.Listen); origin == "" && port != "0" {
		origin = serve.URL(host, port, l.TLS)
	}
	if origin == "" || slices.Index(l.Issuers, name) <= 0 {
		return origin
	}
	return origin + "/" + name
}

// Identification returns how the config tells callers apart.
func Identification(cfg *config.Config) traffic.Options {
	o := traffic.Options{GroupClaim: cfg.Sharing.GroupClaim, Headers: slices.Clone(cfg.IdentityHeaders)}
	for _, issuer := range cfg.Issuers {
		o.Issuers = append(o.Issuers, traffic.Issuer{Name: issuer.Issuer, JWKS: issuer.JWKS, SubjectClaim: issuer.SubjectClaim, SameAs: issuer.SameAs})
	}
	for _, id := range cfg.Identities {
		if id.Header != "" && !slices.Contains(o.Headers, id.Header) {
			o.Headers = append(o.Headers, id.Header)
		}
		if id.Argument != "" && !slices.Contains(o.Arguments, id.Argument) {
			o.Arguments = append(o.Arguments, id.Argument)
		}
	}
	return o
}

// Users lists whom the test login server knows.
func Users(cfg *config.Config) []login.User {
	if cfg.Login == nil {
		return nil
	}
	var users []login.User
	for _, id := range cfg.Identities {
		if cfg.KnowsAtLogin(id) {
			users = append(users, login.User{Name: id.Name, Issuer: id.Issuer, Subject: cmp.Or(id.Subject, id.Name), Scope: id.Scope, Claims: id.Claims})
		}
	}
	for _, u := range cfg.Login.Users {
		users = append(users, login.User{Name: u.Name, Issuer: u.Issuer, Subject: cmp.Or(u.Subject, u.Name), Scope: u.Scope, Claims: u.Claims})
	}
	return users
}

// TokenFor describes the usual token of a user of the test login server.
func TokenFor(user login.User) login.Token {
	return login.Token{Issuer: user.Issuer, Subject: user.Subject, Scope: user.Scope, Claims: user.Claims}
}

// LoginOptions describes the config's test login server, which it must have.
func LoginOptions(cfg *config.Config, keyDir string) login.Options {
	o := login.Options{
		Listen: cfg.Login.Listen, URL: cfg.Login.URL, Issuers: cfg.Login.Issuers, OpaqueExchange: cfg.Login.OpaqueExchange,
		Users: Users(cfg), Audience: audience(cfg), KeyDir: keyDir,
	}
	if cfg.Login.TLS {
		o.TLS = &tls.Config{} // enough to name the issuers; a server that listens gets a certificate
	}
	return o
}

func (r *Rig) startLogin() (*login.Server, error) {
	o := LoginOptions(r.Config, r.KeyDir)
	o.AllowRemote, o.Recorder, o.Log = r.AllowRemote, r.Recorder, r.Log
	if o.TLS != nil {
		ca, err := r.LoadCA()
		if err != nil {
			return nil, err
		}
		hosts := []string{"127.0.0.1", "::1", "localhost"}
		if u, err := url.Parse(testIssuer(r.Config.Login, "")); err == nil && u.Hostname() != "" {
			hosts = append(hosts, u.Hostname())
		}
		if o.TLS, err = ca.ServerTLS(hosts...); err != nil {
			return nil, err
		}
	}
	return login.Start(o)
}

// audience is the aud of a token that is minted for the server.
func audience(cfg *config.Config) []string {
	resource, _, _ := strings.Cut(cfg.Target, "?")
	resource, _, _ = strings.Cut(resource, "#")
	if aud := cmp.Or(cfg.Audience, resource); aud != "" {
		return []string{aud}
	}
	return nil
}

// MakeKeys makes the default issuer's key in dir, ahead of several rigs that
// would each race to make it.
func MakeKeys(dir string) error {
	_, err := login.Offline(login.Options{Listen: config.DefaultLoginListen, KeyDir: dir})
	return err
}
