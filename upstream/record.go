package upstream

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/crosstalk/crosstalk/internal/sse"
	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Each reply is recorded before the server can have it, so that it stands
// before any message that holds a part of it.

func (s *Server) replyEvent(c call, status int, header http.Header, body []byte) *traffic.Event {
	e := s.recorder.DescribeResponse(status, header, body)
	e.Kind, e.Exchange, e.Upstream, e.Session = traffic.KindUpstreamReply, c.exchange, s.name, ""
	return e
}

// recordOwn records an answer of the upstream's own. The marker stands for its body.
func (s *Server) recordOwn(c call, status int, header http.Header) {
	if c.exchange != 0 {
		e := s.replyEvent(c, status, header, nil)
		e.Note = &traffic.Note{Kind: traffic.NoteMarker, Value: c.holder.marker}
		s.recorder.Record(e)
	}
}

// recordMock records a mock's reply, and leaves its body to be passed on.
func (s *Server) recordMock(c call, response *http.Response) {
	if c.exchange == 0 || response.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	kind, coding := response.Header.Get("Content-Type"), strings.Join(response.Header.Values("Content-Encoding"), ",")
	record := func(status int, header http.Header, raw []byte) {
		body, err := wire.Decode(coding, raw)
		if s.recorder.Record(s.replyEvent(c, status, header, body)); err != nil {
			s.recorder.Record(&traffic.Event{Kind: traffic.KindGap, Gap: &traffic.Gap{
				Cause:   "a reply of the mock behind " + s.name + " could not be read: " + err.Error(),
				Fix:     "have it send smaller replies in a common content coding; see docs/limits.md",
				Classes: []string{"data", "cache"},
			}})
		}
	}
	from := response.Body
	if media, _, _ := strings.Cut(kind, ";"); response.ContentLength >= 0 || strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json") {
		raw, _ := io.ReadAll(io.LimitReader(from, wire.MaxMessage+1)) // the caller meets the same error, after the same bytes
		record(response.StatusCode, response.Header, raw)
		response.Body = readCloser{io.MultiReader(bytes.NewReader(raw), from), from}
		return
	}
	// What may be a stream passes at once.
	s.recorder.Record(s.replyEvent(c, response.StatusCode, response.Header, nil))
	var parser sse.Parser
	var raw []byte
	response.Body = readCloser{readerFunc(func(chunk []byte) (int, error) {
		n, err := from.Read(chunk)
		if sse.IsStream(kind) && !wire.IsCoded(coding) {
			parser.Feed(chunk[:n], func(event sse.Event) { record(0, nil, event.Data) })
		} else if raw = append(raw, chunk[:min(n, wire.MaxMessage+1-len(raw))]...); err != nil && len(raw) > 0 {
			record(0, nil, raw)
		}
		return n, err
	}), from}
}

type readCloser struct {
	io.Reader
	io.Closer
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(chunk []byte) (int, error) { return f(chunk) }
