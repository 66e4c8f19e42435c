// Package upstream is the fake API behind the server under test. It answers any
// path, as a REST API or as an MCP server of any revision, or forwards to the
// user's own mock.
//
// It records each call as a KindUpstream event before it answers, and accepts
// every credential, so that what the server sends is seen rather than refused.
// Its own replies are the same for every caller and hold no credential. It
// listens on loopback, and refuses requests from web pages.
package upstream

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/hold"
	"github.com/crosstalk/crosstalk/internal/serve"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Options configures an upstream. Only Recorder is required.
type Options struct {
	// Name ties the calls to the upstream's policy; it defaults to "upstream".
	Name string
	// Listen is the address to listen on; "" is a free port on loopback.
	Listen string
	// AllowRemote lets Listen be an address other than loopback.
	AllowRemote bool
	// Forward is the URL of a mock that answers in the upstream's place. Its path,
	// if it has one, is put before the path of each call.
	Forward string
	// AuthorizedBy says who allowed calls to a Forward that is not local.
	AuthorizedBy string
	// RootCAs verifies a Forward that uses TLS; nil is the system's roots.
	RootCAs  *x509.CertPool
	Recorder *traffic.Recorder
	Log      zerolog.Logger
}

// Server is a running upstream. Its methods are safe for concurrent use.
type Server struct {
	name     string
	recorder *traffic.Recorder
	http     *serve.Server
	// mock is nil unless calls are forwarded.
	mock    *mock
	holds   hold.Queue
	streams streams
}

// Start starts an upstream. It accepts connections when Start returns.
func Start(options Options) (*Server, error) {
	s := &Server{name: cmp.Or(options.Name, "upstream"), recorder: options.Recorder}
	if s.recorder == nil {
		return nil, errors.New("an upstream has nowhere to record its calls\nhint: set Options.Recorder")
	}
	log := options.Log.With().Str("upstream", s.name).Logger()
	var err error
	if options.Forward != "" {
		if s.mock, err = newMock(options, log); err != nil {
			return nil, fmt.Errorf("forward of upstream %s: %w", s.name, err)
		}
	}
	if s.http, err = serve.Listen(options.Listen, options.AllowRemote, nil); err != nil {
		return nil, fmt.Errorf("start upstream %s: %w", s.name, err)
	}
	s.http.Serve(http.HandlerFunc(s.handle), log)
	return s, nil
}

// URL returns the upstream's origin.
func (s *Server) URL() string { return s.http.URL() }

// Hold makes the next call wait, after it is recorded and before it is answered
// or forwarded. arrived is closed when it starts to wait. release lets it go, or
// cancels the hold if no call has come; it may be called more than once.
//
// What an MCP client does not wait for is never held: its listening stream, its
// notifications and the end of its session.
func (s *Server) Hold() (arrived <-chan struct{}, release func()) { return s.holds.Add() }

// Close stops the upstream and ends the calls that it holds. It records nothing
// after Close returns.
func (s *Server) Close() error {
	err := s.http.Close()
	if s.mock != nil {
		s.mock.transport.CloseIdleConnections()
	}
	return err
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	// The guard lets a link through, but here it would count as a call with no credential.
	if r.Header.Get("Sec-Fetch-Dest") == "document" {
		http.Error(w, "crosstalk: this is a fake upstream, and a browser's visit is not recorded\nhint: point the server under test at it", http.StatusForbidden)
		return
	}
	c := s.record(r)
	if c.awaited() {
		s.holds.Wait(r.Context())
	}
	if s.mock != nil {
		s.mock.ServeHTTP(w, r)
		return
	}

	// Some clients fail if they are answered before they have sent everything.
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Cache-Control", "no-store")
	switch c.kind {
	case jsonRPC:
		s.answerMCP(w, r, c)
	case oldStream:
		s.streams.serve(w, r)
	case listening:
		w.Header().Set("Allow", "POST, DELETE")
		w.WriteHeader(http.StatusMethodNotAllowed)
	case sessionEnd:
		w.WriteHeader(http.StatusNoContent)
	case discovery:
		http.NotFound(w, r)
	case rest:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"ok":true,"items":[]}`)
	}
}
