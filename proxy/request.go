package proxy

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	// maxUnsent is the largest body that is recorded of a request that reached no server.
	maxUnsent = 16 << 10
	// maxEarly bounds the events of a reply that wait for their request, in bytes.
	maxEarly = 1 << 20
)

var (
	errUnfinished = errors.New("the request was not finished")
	errUnsent     = errors.New("the request reached no server")
)

// upload is a request's body on its way to the server. It records the request
// before it gives up the bytes that complete it. A reply can start sooner than
// that, and its events then wait here, so that they follow their request.
type upload struct {
	x       *exchange
	trailer *http.Header // filled at the body's end

	reading sync.Mutex
	over    atomic.Bool // it has been read to its end

	mu        sync.Mutex
	body      *message // nil once the request is described
	limit     int
	record    func(*traffic.Event) // from Announce, until it is used
	described *traffic.Event       // a KindRequest, or a KindOther that awaits its status
	checkRest bool                 // it was recorded as whole before its end
	passedBy  bool                 // its reply began first, and was taken for one that is not MCP
	early     []*traffic.Event
	earlySize int
}

func newUpload(x *exchange, trailer *http.Header) *upload {
	u := &upload{x: x, trailer: trailer, limit: wire.MaxMessage}
	if !x.unread {
		u.body = newMessage(x.req.ContentLength)
	}
	return u
}

func (u *upload) isOver() bool { return u.over.Load() }

func (u *upload) Read(b []byte) (n int, err error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.isOver() || u.x.req.ContentLength == 0 {
		err = io.EOF
	} else {
		n, err = u.x.req.Body.Read(b)
	}
	ended := errors.Is(err, io.EOF)
	u.over.Store(ended)

	u.mu.Lock()
	defer u.mu.Unlock()
	switch m := u.body; {
	case m == nil:
		if u.checkRest && !isBlank(b[:n]) {
			u.checkRest = false
			u.x.proxy.gap(notJSONRequest, notJSONRequestFix)
		}
	case max(m.stated, int64(len(m.buf)+n)) > int64(u.limit):
		if m.buf = m.buf[:0]; u.limit == maxUnsent {
			u.describe(errUnsent)
		} else {
			u.describe(wire.ErrTooLarge)
		}
	default:
		if m.add(b[:n]); ended || m.isWhole(n) {
			u.describe(nil)
			u.checkRest = u.described.Kind == traffic.KindRequest
		} else if err != nil {
			u.describe(errUnfinished)
		}
	}
	return n, err
}

// announce tells the recorder of a request whose body will lag, and of its
// credentials, which the server can repeat or pass on before it has the body.
func (u *upload) announce() {
	if req := u.x.req; !u.x.unread {
		u.x.proxy.rec.Describe(traffic.KindOther, req.Method, req.URL, req.Header, nil)
		u.record = u.x.proxy.rec.Announce()
	}
}

// drain reads what the client still sends within a time, for the record only.
// Afterwards an HTTP/1 connection is of no more use.
func (u *upload) drain(within time.Duration) {
	// However the reading ends, the request is recorded as far as it came.
	_ = http.NewResponseController(u.x.client).SetReadDeadline(time.Now().Add(within))
	_, _ = io.Copy(io.Discard, u)
}

// discard records a request that will reach no server. Its body can tell nobody
// anything, so a large one is not kept.
func (u *upload) discard() {
	u.limit = maxUnsent
	u.drain(dialTimeout)
}

const (
	notJSONRequest    = "a client sent a message that is not JSON"
	notJSONRequestFix = "find out which client sends it, and leave it out of the run"
)

// describe records the request if it is MCP. flaw says why the body is not all
// there. The caller holds u.mu.
func (u *upload) describe(flaw error) {
	x, p, m := u.x, u.x.proxy, u.body
	u.body = nil
	defer m.free()
	header := x.req.Header
	if u.isOver() {
		header = joined(header, *u.trailer)
	}
	decoded, _, err := wire.DecodeAll(codingOf(header), m.buf, flaw != nil)
	if isOther := x.id == 0 && !x.isMCP(decoded, flaw != nil || err != nil); isOther || u.passedBy {
		if u.describeOther(header, decoded); !isOther {
			p.gap("the server answered a message before it could be told to be MCP", "have the client send it as application/json")
		}
		return
	}
	u.begin(header, decoded)
	switch {
	case errors.Is(flaw, wire.ErrTooLarge):
		p.unreadable(flaw)
	case flaw != nil:
	case err != nil:
		p.unreadable(err)
	case isText(u.described.Body):
		p.gap(notJSONRequest, notJSONRequestFix)
	}
	for _, e := range u.early {
		p.rec.Record(e)
	}
	u.early = nil
}

// describeOther learns the secrets of a request that is not MCP.
func (u *upload) describeOther(header http.Header, body []byte) {
	u.described = u.x.proxy.rec.Describe(traffic.KindOther, u.x.req.Method, u.x.req.URL, header, body)
	u.recordRequest(nil)
}

func (u *upload) begin(header http.Header, body []byte) {
	x, p := u.x, u.x.proxy
	e := p.rec.Describe(traffic.KindRequest, x.req.Method, x.req.URL, header, body)
	if e.Session == "" && x.req.Method == http.MethodPost {
		if e.Session = p.endpoints.session(x.req.URL); e.Session != "" {
			e.Transport = traffic.SSE
		}
	}
	if x.id == 0 {
		x.id = p.rec.NextExchange()
	}
	u.described, e.Exchange = e, x.id
	u.recordRequest(e)
}

// recordRequest records e, which is nil for a request that is not MCP.
func (u *upload) recordRequest(e *traffic.Event) {
	if record := u.record; record != nil {
		u.record = nil
		record(e)
	} else if e != nil {
		u.x.proxy.rec.Record(e)
	}
}

// answered settles whether the exchange is MCP, now that its reply begins.
// After it, the exchange's id no longer changes.
func (u *upload) answered(withStream bool) {
	x := u.x
	u.mu.Lock()
	defer u.mu.Unlock()
	opensStream := x.req.Method == http.MethodGet && withStream // though it may not have asked for one by name
	switch {
	case u.body == nil:
	case opensStream || x.isMCP(u.body.buf, true):
		x.id = x.proxy.rec.NextExchange()
	default:
		// The rest of the body is still collected, since the server may repeat its secrets later.
		u.passedBy = true
		u.describeOther(x.req.Header, nil)
	}
	if x.id == 0 && !x.unread && opensStream {
		u.begin(x.req.Header, nil)
	}
}

// request returns the request's event, which is empty while its body is still coming.
func (u *upload) request() *traffic.Event {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.described == nil {
		return new(traffic.Event)
	}
	return u.described
}

// record records an event of the reply, after its request.
func (x *exchange) record(e *traffic.Event) {
	const perEvent = 1 << 10
	u := x.upload
	u.mu.Lock()
	defer u.mu.Unlock()
	if e.Exchange = x.id; u.body == nil {
		x.proxy.rec.Record(e)
		return
	}
	u.early = append(u.early, e)
	if u.earlySize += perEvent + len(e.Body); u.earlySize > maxEarly {
		u.describe(errUnfinished)
		x.proxy.gap("the server sent a long reply before the request was whole", "have the client send each message at once")
	}
}

func (x *exchange) isMCP(body []byte, unreadable bool) bool {
	p, req := x.proxy, x.req
	if wire.IsMCP(req.Method, req.URL.Path, req.Header, body) {
		return true
	}
	if req.Method != http.MethodPost {
		return false
	}
	return p.isTarget(req.URL) && strings.Trim(req.URL.Path, "/") == strings.Trim(p.target.Path, "/") ||
		p.endpoints.session(req.URL) != "" ||
		unreadable && strings.Contains(req.Header.Get("Content-Type"), "json")
}
