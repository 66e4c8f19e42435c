// Package login is a login server for tests. It has named issuers, each with its
// own RS256 key, and speaks discovery, client credentials, RFC 8693 token
// exchange and the authorization-code flow with PKCE and registration.
//
// It gives anyone who can reach it a token for any user, so nothing of value
// may trust it. It listens on loopback, and refuses requests from web pages.
//
// It records a KindGrant for every token request before it answers. An exchange
// never turns two users into one, and never yields a scope that was neither in
// the subject token nor asked for.
package login

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v5"
	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/hold"
	"github.com/crosstalk/crosstalk/internal/serve"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Options configures a login server. The zero value works.
type Options struct {
	// Listen is the address to listen on; "" is a free port on loopback.
	Listen string
	// URL is the origin under which others reach the server, if that is not
	// Listen. Every issuer's name in tokens starts with it.
	URL string
	// AllowRemote lets Listen be an address other than loopback.
	AllowRemote bool
	// TLS makes the server speak HTTPS, as some gateways demand of an issuer.
	// Offline looks only at whether it is nil.
	TLS *tls.Config
	// KeyDir is the folder for the signing keys; "" keeps them in memory.
	KeyDir string
	// Issuers lists the issuers' names. The first is the default, and lives at the
	// root of the server; each other lives under /NAME.
	Issuers []string
	// Users are offered by the sign-in page. With none it offers alice and bob.
	Users []User
	// Audience is the aud of a user's token for which none was asked.
	Audience []string
	// OpaqueExchange makes exchanged tokens opaque, unless a JWT is asked for.
	OpaqueExchange bool
	// Recorder receives the grants and is made to trust the issuers. It may be nil.
	Recorder *traffic.Recorder
	Log      zerolog.Logger
}

// Server is a login server. Its methods are safe for concurrent use.
type Server struct {
	options Options
	issuers []*issuer
	// http is nil for a server from Offline.
	http    *serve.Server
	holds   hold.Queue
	faults  faults
	spent   spentCodes
	widened sync.Once
}

// Start starts a login server. It accepts connections when Start returns.
func Start(options Options) (*Server, error) {
	s, err := prepare(options)
	if err != nil {
		return nil, err
	}
	if s.http, err = serve.Listen(options.Listen, options.AllowRemote, options.TLS); err != nil {
		return nil, fmt.Errorf("start the test login server: %w", err)
	}
	s.locate(s.http.URL())
	s.http.Serve(s.routes(), options.Log)
	return s, nil
}

// Offline returns a server that mints but does not listen. Its tokens are those
// of a server started with the same options, in this process or another, now or
// later. That takes a KeyDir, and a URL or a fixed port.
func Offline(options Options) (*Server, error) {
	if options.KeyDir == "" {
		return nil, errors.New("no server could check a token that is minted offline with a key in memory\nhint: set KeyDir")
	}
	host, port, err := net.SplitHostPort(options.Listen)
	if options.URL == "" && (err != nil || strings.Trim(port, "0") == "") {
		return nil, fmt.Errorf("the test login server's address %q has no fixed port, and a token names its issuer by it\n"+
			"hint: give the login server an address such as 127.0.0.1:8644", options.Listen)
	}
	s, err := prepare(options)
	if err != nil {
		return nil, err
	}
	s.locate(serve.URL(host, port, options.TLS != nil))
	return s, nil
}

func prepare(options Options) (*Server, error) {
	options.URL = strings.TrimSuffix(options.URL, "/")
	if u, err := url.Parse(options.URL); options.URL != "" &&
		(err != nil || u.Host == "" || options.URL != "http://"+u.Host && options.URL != "https://"+u.Host) {
		return nil, errors.New("the test login server's URL is not an origin\nhint: give a scheme, a host and a port only, such as http://login.test:8644")
	}
	issuers, err := newIssuers(options.Issuers, options.KeyDir)
	if err != nil {
		return nil, err
	}
	options.Users, options.Audience = slices.Clone(options.Users), slices.Clone(options.Audience)
	s := &Server{options: options, issuers: issuers, spent: spentCodes{expires: map[string]int64{}}}
	return s, s.checkUsers()
}

// locate names the issuers, now that the server's address is known.
func (s *Server) locate(listening string) {
	if s.options.URL == "" {
		s.options.URL = listening
	}
	for _, i := range s.issuers {
		i.url = s.options.URL + i.path
		if s.options.Recorder != nil {
			s.options.Recorder.Trust(i.url, i.keyfunc)
		}
	}
}

// URL returns the server's origin.
func (s *Server) URL() string { return s.options.URL }

// Issuer returns the iss claim of the named issuer's tokens, which is also the
// base of its endpoints. The name "" is the default issuer. For a name that the
// server lacks, this and the other URLs are "".
func (s *Server) Issuer(name string) string { return s.endpoint(name, "") }

// TokenURL returns the named issuer's token endpoint.
func (s *Server) TokenURL(name string) string { return s.endpoint(name, "/token") }

// JWKSURL returns where the named issuer publishes its key.
func (s *Server) JWKSURL(name string) string { return s.endpoint(name, "/jwks") }

func (s *Server) endpoint(name, path string) string {
	i, err := s.find(name)
	if err != nil {
		return ""
	}
	return i.url + path
}

// Keyfunc checks signatures against the named issuer's key, without a request.
func (s *Server) Keyfunc(name string) jwt.Keyfunc {
	i, err := s.find(name)
	if err != nil {
		return func(*jwt.Token) (any, error) { return nil, err }
	}
	return i.keyfunc
}

// Close stops the server and ends the requests that it holds. It records nothing
// after Close returns.
func (s *Server) Close() error {
	if s.http == nil {
		return nil
	}
	return s.http.Close()
}
