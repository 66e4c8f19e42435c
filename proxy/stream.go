package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/sse"
	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// stream is a reply of server-sent events.
type stream struct {
	*exchange
	parser sse.Parser
	// opening holds back what may be the URL of an endpoint to rewrite.
	opening     []byte
	mayRoute    bool
	cut         bool // the stream stopped inside the event that is being recorded
	comments    int  // the bytes of comments that wait for an event
	lastComment string
	endpoint    string // the key of this stream's endpoint in Proxy.endpoints
}

func (x *exchange) relayStream() error {
	s := &stream{exchange: x}
	defer func() { x.proxy.endpoints.remove(s.endpoint) }()
	s.parser.OnUnused = func(text []byte) { s.comment(sseComment, text) }
	x.record(x.response(nil))
	if x.req.Method == http.MethodGet || gjson.GetBytes(x.upload.request().Body, "method").Str == "subscriptions/listen" {
		x.await(false)
	}

	// The headers go out now, or a quiet stream would never open.
	err := x.send(nil, true)
	switch coding := codingOf(x.resp.Header); {
	case err != nil:
	case wire.IsCoded(coding):
		err = s.relayCoded(coding)
	default:
		s.mayRoute = x.dialled != "" && x.req.Method == http.MethodGet && x.resp.ContentLength < 0
		err = x.pump(s.pass)
	}
	s.finish(err)
	return err
}

// absoluteURL finds where one starts, or may be about to.
var absoluteURL = regexp.MustCompile(`(?i)http|h(tt?)?$`)

// pass records the events that a chunk completes, and then sends it.
func (s *stream) pass(chunk []byte, err error) error {
	const maxOpening = 16 << 10
	routing := s.mayRoute
	if routing {
		s.opening = append(s.opening, chunk...)
	}
	s.feed(chunk)
	if routing {
		s.mayRoute = s.mayRoute && len(s.opening) < maxOpening
		free := len(s.opening)
		if s.mayRoute && s.parser.Pending() && err == nil {
			if at := absoluteURL.FindIndex(s.opening); at != nil {
				free = at[0]
			}
		}
		chunk, s.opening = s.opening[:free], bytes.Clone(s.opening[free:])
	}
	if err != nil {
		s.finish(err)
	}
	return s.send(chunk, err == nil)
}

func (s *stream) feed(chunk []byte) {
	before := s.parser.Stray()
	if s.parser.Feed(chunk, s.record); s.parser.Stray() && !before {
		s.proxy.gap("the server's stream holds lines that are not server-sent events", "have it send each message as a data field, or name another Content-Type")
	}
}

// finish records the last event even if it lacks its blank line, since the client has it.
func (s *stream) finish(err error) {
	if s.ended {
		return
	}
	cause := s.cause(err)
	if s.parser.Pending() && cause == traffic.Broken {
		s.proxy.gap(tornMessage, tornMessageFix)
	}
	if s.cut = cause != traffic.ServerEnded; s.cut {
		s.parser.Cut()
	}
	s.feed([]byte("\n\n"))
	s.endBy(err)
}

// comment keeps a comment, or other text outside any message, for the stream's next event. Most only keep the stream
// alive, and are not worth an event of their own.
func (s *stream) comment(name string, text []byte) {
	const maxWaiting = 2 << 10
	if text = bytes.TrimSpace(text); len(text) == 0 || string(text) == s.lastComment {
		return
	}
	s.lastComment = string(text)
	s.setAside(name, s.lastComment)
	if s.comments += len(text); s.comments > maxWaiting {
		s.comments, s.lastComment = 0, ""
		s.exchange.record(s.withAside(&traffic.Event{Kind: traffic.KindMessage}))
	}
}

func (s *stream) record(event sse.Event) {
	p := s.proxy
	p.open.moves.Add(1)
	if s.cut && len(event.Data) == 0 && !event.TooLarge {
		// Half an id is no id, but the client has its text.
		s.comment(sseComment, []byte(event.Type))
		s.comment(sseComment, []byte(event.ID))
		return
	}
	e := &traffic.Event{Kind: traffic.KindMessage, EventID: p.rec.Redact(event.ID)}
	if strings.Contains(e.EventID, distinct.PlaceholderStart) {
		s.setAside("Sse-Id", event.ID) // so that the event lists what was hidden
	}
	isMessage := event.Type == "" || event.Type == "message"
	switch {
	case event.TooLarge:
		p.unreadable(wire.ErrTooLarge)
	case event.Type == "endpoint":
		e.Session = s.route(string(bytes.TrimSpace(event.Data)))
		s.mayRoute = false
	default:
		if p.fill(e, event.Data); isMessage && isText(e.Body) && !s.cut {
			p.gap("the server sent an event that is not JSON", "have it send only JSON-RPC messages, and comments to keep a stream alive")
		}
		s.mayRoute = s.mayRoute && (!isMessage || len(e.Body) == 0)
	}
	if len(e.Body) > 0 || e.EventID != "" || e.Session != "" {
		if !isMessage && e.Session == "" {
			s.setAside("Sse-Event", event.Type)
		}
		s.comments = 0
		s.exchange.record(s.withAside(e))
	} else if !isMessage {
		s.comment(sseComment, []byte(event.Type))
	}
}

// relayCoded relays a compressed stream as it came, and reads a decoded copy.
func (s *stream) relayCoded(coding string) error {
	raw := &lagging{exchange: s.exchange}
	decoder, err := wire.NewDecoder(coding, raw)
	decoded := 0
	if err == nil {
		defer decoder.Close()
		for buf, n := make([]byte, 4096), 0; err == nil; {
			n, err = decoder.Read(buf)
			for _, text := range decoder.Skipped() {
				s.comment(codingComment, []byte(text))
			}
			s.feed(buf[:n])
			decoded += n
			if raw.yield += n; raw.yield > wire.MaxMessage {
				err = wire.ErrTooLarge // a few bytes could keep the client and the exit waiting for hours
			}
		}
	}
	if raw.err == nil && errors.Is(err, io.EOF) {
		_, _ = raw.Read(make([]byte, 1)) // anything after the coded stream's end is unread
	}
	if raw.err != nil {
		// A stream may end without closing its coding, once all of it has been read.
		clean := errors.Is(err, io.EOF) || decoded > 0 && errors.Is(err, io.ErrUnexpectedEOF)
		if raw.total > 0 && !clean && (errors.Is(raw.err, io.EOF) || !errors.Is(err, raw.err)) {
			s.proxy.unreadable(wire.ErrCorrupt)
		}
		s.finish(raw.err)
		if err := s.send(raw.unsent, false); err != nil {
			return err
		}
		return raw.err
	}
	if !errors.Is(err, wire.ErrCoding) && !errors.Is(err, wire.ErrTooLarge) {
		err = wire.ErrCorrupt
	}
	s.proxy.unreadable(err)
	if err := s.send(raw.unsent, false); err != nil {
		return err
	}
	return s.copyRest()
}

// lagging reads the server's body, and sends each chunk to the client when it is
// asked for the next. By then a decoder has given up all that the chunk held.
type lagging struct {
	*exchange
	unsent []byte
	total  int
	yield  int   // what has been decoded since the last read
	ended  error // what the body's last read returned, still to be reported
	err    error // what has been reported
}

func (l *lagging) Read(b []byte) (n int, err error) {
	if l.err == nil {
		l.err = l.ended
	}
	if l.err == nil {
		l.err = l.send(l.unsent, len(l.unsent) > 0)
		l.unsent = l.unsent[:0]
	}
	if l.err != nil {
		return 0, l.err
	}
	n, l.ended = l.body.Read(b)
	l.unsent, l.total, l.yield = append(l.unsent, b[:n]...), l.total+n, 0
	if n == 0 {
		l.err = l.ended
	}
	return n, l.err
}
