package probe

import (
	"context"
	"io"
	"time"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Options says which server to drive, as whom, and with which calls.
type Options struct {
	// Proxy is the tap in front of an HTTP server; a *proxy.Proxy is one.
	Proxy Tap
	// Command starts a stdio server instead, once for each identity.
	Command []string
	// Stderr receives the standard error of those processes; nil discards it.
	Stderr io.Writer
	// Recorder is the one that the proxy records to.
	Recorder *traffic.Recorder

	// Identities are the users. The first two are A and B.
	Identities []Identity
	// Config names the calls that probes may make.
	Config
	// Classes lists the classes to drive; none means all that Config allows.
	Classes []string
	// Admission holds what the admission probe cannot make for itself.
	Admission Admission

	// Upstreams are the fake APIs behind the server; an *upstream.Server is one.
	// The delegation probe needs at least one.
	Upstreams []Holder
	// Login is the test login server, if one runs; a *login.Server is one.
	Login Login
	// Mint has the test login server sign a token.
	Mint func(Token) (traffic.Secret, error)

	// Progress is told of each step as it starts, one call at a time.
	Progress func(step string)
}

// Tap is a running proxy in front of the server under test.
type Tap interface {
	// URL is the server's URL as a client dials it through the proxy.
	URL() string
	// CloseIdleConnections drops the proxy's idle connections to the server.
	CloseIdleConnections()
}

// Holder can keep a call from the server waiting, to make two users overlap.
type Holder interface {
	// Hold keeps the next call waiting until release, which may be called twice.
	Hold() (arrived <-chan struct{}, release func())
}

// Login is a token endpoint that can be made slow or faulty.
type Login interface {
	Holder
	// Fail makes token requests fail until restore. how is "500", "refusal",
	// "timeout" or "no-token".
	Fail(how string) (restore func())
}

// Identity is one test user.
type Identity struct {
	Name string
	// Token gives the user's credential. It is asked before every request, so it
	// should cache. Without it, Options.Mint signs Claims.
	Token TokenSource
	// Claims describes the user's token to Options.Mint. With Token set, or on
	// stdio, its Issuer and Subject only label a credential that names nobody.
	// Subject defaults to Name.
	Claims Token
	// Header carries the bare credential, as for an API key. The default is a
	// bearer token in Authorization.
	Header string
	// Argument names the tool argument that carries the credential instead. The
	// recorder's Arguments must name it too.
	Argument string
	// Headers go with each of the user's requests, such as a gateway's actor token.
	Headers map[string]TokenSource
	// Env is added to the environment of the user's stdio process, as NAME=value.
	Env []string
	// Values holds what the user has already, such as the name of her project. Each
	// fills {{values.NAME}}.
	Values map[string]any
}

// TokenSource gives a credential.
type TokenSource func(context.Context) (traffic.Secret, error)

// StaticToken is a TokenSource that always gives token.
func StaticToken(token string) TokenSource {
	secret := traffic.NewSecret(token)
	return func(context.Context) (traffic.Secret, error) { return secret, nil }
}

// Token describes a token for the test login server to sign.
type Token struct {
	// Issuer is the name of one of its issuers; empty is the default one.
	Issuer   string
	Subject  string
	Audience []string
	Scope    []string
	Claims   map[string]any
	// Lifetime is zero for the default, and negative for an expired token.
	Lifetime time.Duration
}

// Admission holds the bad credentials that a user supplies. Where the test
// login server signs the identities, it signs these too.
type Admission struct {
	// Expired gives a token that was good once.
	Expired TokenSource
	// Foreign gives a good token that is meant for another service.
	Foreign TokenSource
	// Headers names further headers in which a caller might state who she is.
	Headers []string
}

// NewClient returns the MCP client that the options describe. It is for the
// other packages under proxy that drive a server.
func (o Options) NewClient(ctx context.Context) (*client.Client, error) {
	to := client.Options{
		Command: o.Command, Stderr: o.Stderr, Recorder: o.Recorder,
		Revision: o.Revision, Timeout: o.Timeout, Quiet: o.Quiet, Progress: o.Progress,
	}
	if o.Proxy != nil {
		to.URL = o.Proxy.URL()
	}
	if o.Mint != nil {
		to.Mint = func(t client.Token) (traffic.Secret, error) { return o.Mint(Token(t)) }
	}
	for _, id := range o.Identities {
		headers := map[string]client.TokenSource{}
		for name, source := range id.Headers {
			headers[name] = source
		}
		to.Identities = append(to.Identities, client.Identity{
			Name: id.Name, Token: id.Token, Claims: client.Token(id.Claims), Header: id.Header, Argument: id.Argument, Headers: headers, Env: id.Env, Values: id.Values,
		})
	}
	return client.New(ctx, to)
}
