package upstream

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var errCutShort = errors.New("its body was cut short")

type callKind int

const (
	rest       callKind = iota
	jsonRPC             // a POST of MCP messages
	oldStream           // the GET that opens the 2024-11-05 transport
	listening           // the optional GET of Streamable HTTP
	sessionEnd          // the DELETE of a session
	discovery           // a look for OAuth metadata
)

// call is a request that has been read.
type call struct {
	kind     callKind
	messages []message
	batch    bool
	body     []byte
	holder   holder
	// exchange is 0 if the call was not recorded.
	exchange uint64
}

// awaited reports whether the server needs an answer before it can go on.
func (c call) awaited() bool {
	return c.kind == rest || c.kind == oldStream || slices.ContainsFunc(c.messages, message.isRequest)
}

// record records a request, and leaves its body to be read again.
func (s *Server) record(r *http.Request) call {
	body, err := peekBody(r)
	c := classify(r, body)
	event := s.recorder.Describe(traffic.KindUpstream, r.Method, r.URL, r.Header, body)
	// OAuth discovery is anonymous by design, and would pass for a dropped credential.
	if c.kind == discovery && event.Caller == nil && len(event.Found) == 0 {
		return c
	}
	event.Exchange, event.Upstream = s.recorder.NextExchange(), s.name
	c.body, c.holder, c.exchange = body, s.holderOf(r, event), event.Exchange
	// Only beside JSON-RPC does such a parameter name an MCP session; a REST API has its own.
	if query := r.URL.Query(); c.kind == jsonRPC && event.Session == "" && (query.Has(streamParameter) || query.Has("sessionId")) {
		event.Session = s.recorder.Endpoint(r.URL)
	}
	s.recorder.Record(event)
	if err != nil {
		s.recorder.Record(&traffic.Event{Kind: traffic.KindGap, Gap: &traffic.Gap{
			Cause:   "a call to upstream " + s.name + " could not be read: " + err.Error(),
			Fix:     "test with smaller calls in a common content coding; see docs/limits.md",
			Classes: []string{"delegation", "credential", "session"},
		}})
	}
	return c
}

// peekBody returns the decoded body.
func peekBody(r *http.Request) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r.Body, wire.MaxMessage+1))
	r.Body = readCloser{io.MultiReader(bytes.NewReader(raw), r.Body), r.Body}
	if err != nil {
		return nil, errCutShort
	}
	return wire.Decode(strings.Join(r.Header.Values("Content-Encoding"), ","), raw)
}

func classify(r *http.Request, body []byte) call {
	inMCP := r.Header.Get(sessionHeader) != "" || r.Header.Get(versionHeader) != ""
	path := r.URL.Path
	switch r.Method {
	case http.MethodPost:
		if messages, batch := parseMessages(body); len(messages) > 0 {
			return call{kind: jsonRPC, messages: messages, batch: batch}
		}
	case http.MethodDelete:
		if inMCP {
			return call{kind: sessionEnd}
		}
	case http.MethodGet:
		streaming := strings.Contains(r.Header.Get("Accept"), "text/event-stream")
		switch {
		case strings.Contains(path, "/.well-known/oauth-") || strings.Contains(path, "/.well-known/openid-"):
			return call{kind: discovery}
		case streaming && inMCP:
			return call{kind: listening}
		case streaming:
			return call{kind: oldStream}
		}
	}
	return call{kind: rest}
}
