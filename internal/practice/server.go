package practice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const (
	mcpPath      = "/mcp"
	metadataPath = "/.well-known/oauth-protected-resource"
)

// Server is a practice server over HTTP. It serves MCP at /mcp.
type Server struct {
	service *service
	mux     *http.ServeMux
	// These two are set by Start.
	http *http.Server
	url  string
}

// New returns a server for a listener of the caller's.
func New(o Options) (*Server, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	if len(o.Issuers) == 0 {
		return nil, errors.New("a practice server could admit nobody\nhint: give it at least one issuer")
	}
	s := &Server{service: newService(o), mux: http.NewServeMux()}
	door, err := newDoor(s.service.ctx, o, s.service.streams)
	if err != nil {
		s.service.close()
		return nil, err
	}
	s.mux.Handle(mcpPath, s.service.streams.track(door.guard(s.transport())))
	s.mux.HandleFunc(metadataPath, s.metadata)
	s.mux.HandleFunc(metadataPath+mcpPath, s.metadata)
	return s, nil
}

// Start runs a server on o.Listen.
func Start(o Options) (*Server, error) {
	s, err := New(o)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", s.service.Listen)
	if err != nil {
		s.service.close()
		return nil, fmt.Errorf("starting a practice server: %w\nhint: choose a free loopback address", err)
	}
	s.url = "http://" + listener.Addr().String() + mcpPath
	s.http = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }() // ends with ErrServerClosed
	return s, nil
}

// URL is the MCP endpoint of a server made by Start.
func (s *Server) URL() string { return s.url }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Close ends every session and all background work.
func (s *Server) Close() error {
	var err error
	if s.http != nil {
		err = s.http.Close()
	}
	s.service.close()
	return err
}

// transport is the SDK's handler for the era, behind what the SDK lacks.
func (s *Server) transport() http.Handler {
	v := s.service
	pick := func(r *http.Request) *mcp.Server { return v.serverFor(streamOf(r).caller) }
	if v.Era == LegacySSE {
		return v.bindEndpoint(mcp.NewSSEHandler(pick, nil))
	}
	opts := &mcp.StreamableHTTPOptions{JSONResponse: v.JSONReplies}
	if v.Era == Modern {
		opts.Stateless, opts.PropagateRequestCancellation = true, true
		return v.listenToTasks(mcp.NewStreamableHTTPHandler(pick, opts))
	}
	opts.EventStore = mcp.NewMemoryEventStore(nil)
	if v.Fault == SharedEventStore {
		opts.EventStore = sharedEvents{opts.EventStore}
	}
	return mcp.NewStreamableHTTPHandler(pick, opts)
}

func (s *Server) metadata(w http.ResponseWriter, r *http.Request) {
	about := &oauthex.ProtectedResourceMetadata{Resource: s.service.Resource}
	if about.Resource == "" {
		about.Resource = origin(r) + mcpPath
	}
	for _, issuer := range s.service.Issuers {
		about.AuthorizationServers = append(about.AuthorizationServers, issuer.Name)
	}
	auth.ProtectedResourceMetadataHandler(about).ServeHTTP(w, r)
}

func origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// ServeStdio serves one user until in ends or ctx is done. Processes that are
// given the same dir share their notes, and nothing else: only the faults in
// reading, listing, writing and subscribing to notes can cross between them.
func ServeStdio(ctx context.Context, o Options, subject, dir string, in io.Reader, out io.Writer) error {
	o, err := o.withDefaults()
	if err != nil {
		return err
	}
	if subject == "" {
		return errors.New("a stdio practice server has no user\nhint: give it a subject")
	}
	v := newService(o)
	defer v.close()
	if err := v.notes.share(dir); err != nil {
		return err
	}
	v.every(journalPoll, v.notes.catchUp)
	server := v.serverFor(caller{user: user{Subject: subject}})
	return server.Run(ctx, &mcp.IOTransport{Reader: io.NopCloser(in), Writer: keepOpen{out}})
}

type keepOpen struct{ io.Writer }

func (keepOpen) Close() error { return nil }
