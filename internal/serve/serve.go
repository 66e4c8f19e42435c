// Package serve runs a listener that stands behind the server under test. It is
// guarded against other machines and web pages, and its Close leaves no handler
// running, so that nothing is recorded after it.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// Server is one HTTP listener.
type Server struct {
	// Proxy, if it is set before Serve, gets the requests that take the listener for a proxy.
	Proxy http.Handler

	listener    net.Listener
	url         string
	allowRemote bool
	http        http.Server
	cancel      context.CancelFunc
	stopped     chan struct{}
	// busy is held for reading by each handler.
	busy   sync.RWMutex
	closed bool
}

// Listen takes the address, by the rules of guard.Listen. With secure set it
// speaks TLS. Serve must follow.
func Listen(addr string, allowRemote bool, secure *tls.Config) (*Server, error) {
	listener, err := guard.Listen(addr, allowRemote)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(addr) // "" has no host
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	return &Server{listener: listener, url: URL(host, port, secure != nil), allowRemote: allowRemote, stopped: make(chan struct{})}, nil
}

// URL returns the origin under which this machine dials a listener. It keeps the
// host as the user wrote it, since an issuer's name is compared as text.
func URL(host, port string, secure bool) string {
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if secure {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

// URL returns the listener's origin.
func (s *Server) URL() string { return s.url }

// Serve answers requests in the background. A handler must return when its
// request's context ends.
func (s *Server) Serve(handler http.Handler, logger zerolog.Logger) {
	protected := guard.Protect(handler, s.allowRemote)
	s.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.busy.RLock()
		defer s.busy.RUnlock()
		switch {
		case s.closed:
		case s.Proxy != nil && r.URL.Host != "": // no web page can send such a request
			s.Proxy.ServeHTTP(w, r)
		default:
			protected.ServeHTTP(w, r)
		}
	})
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.http.BaseContext = func(net.Listener) context.Context { return ctx }
	s.http.ReadHeaderTimeout = 30 * time.Second
	s.http.ErrorLog = log.New(logger, "", 0)
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error().Err(err).Str("address", s.url).Msg("a listener has stopped")
		}
	}()
}

// Close drops every connection and waits for the handlers. It may be called twice.
func (s *Server) Close() error {
	err := s.http.Close()
	s.cancel() // after the connections, so that a held request gets no answer
	<-s.stopped
	s.busy.Lock()
	defer s.busy.Unlock()
	s.closed = true
	return err
}
