package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var errClientLeft = errors.New("the client left")

func (x *exchange) Read(b []byte) (int, error) { return x.body.Read(b) }

// Close leaves the body to finish: closing it would read an HTTP/1 one to its end, and cut an HTTP/2 upload.
func (x *exchange) Close() error { return nil }

// WriteTo relays the reply's body. It writes to the client itself, since
// goproxy's writer flushes for some streams only.
func (x *exchange) WriteTo(io.Writer) (int64, error) {
	var err error
	switch {
	case x.id == 0:
		err = x.relayOther()
	case x.isStream():
		err = x.relayStream()
	default:
		err = x.relayMessage()
	}
	if x.replied = errors.Is(err, io.EOF); !x.replied {
		// Returning would make a broken reply look complete to the client.
		_ = x.send(nil, true)
		if x.needsReset(err) {
			reset(x.conn.Conn)
		}
		panic(http.ErrAbortHandler)
	}
	return 0, nil
}

// needsReset reports whether an HTTP/1 client must see a reset for a reply that err cut
// short: the server sent one, or a close would be taken for the reply's end.
func (x *exchange) needsReset(err error) bool {
	endsWithClose := x.resp.ContentLength < 0 && len(x.resp.TransferEncoding) == 0
	return x.req.ProtoMajor == 1 && x.cause(err) == traffic.Broken && (endsWithClose || errors.As(err, new(*net.OpError)))
}

// send writes to the client. The end of a reply needs no flush.
func (x *exchange) send(b []byte, flush bool) error {
	if len(b) > 0 {
		if _, err := x.client.Write(b); err != nil {
			return errClientLeft
		}
	}
	if flush && http.NewResponseController(x.client).Flush() != nil {
		return errClientLeft
	}
	return nil
}

// pump calls pass with each chunk of the server's body, and returns the error
// that ended it: io.EOF if all went well. An idle stream holds a small buffer only.
func (x *exchange) pump(pass func(chunk []byte, err error) error) error {
	small := make([]byte, 2048)
	for large := false; ; {
		buf := small
		var borrowed *[bufferSize]byte
		if large {
			borrowed = buffers.Get().(*[bufferSize]byte)
			buf = borrowed[:]
		}
		n, err := x.body.Read(buf)
		if passErr := pass(buf[:n], err); passErr != nil {
			err = passErr
		}
		if large {
			buffers.Put(borrowed)
		}
		if err != nil {
			return err
		}
		large = n >= len(small)
	}
}

// copyRest relays what is left of the body, unread.
func (x *exchange) copyRest() error {
	if err := x.send(nil, x.resp.ContentLength != 0); err != nil {
		return err
	}
	return x.pump(func(chunk []byte, err error) error { return x.send(chunk, err == nil) })
}

// relayOther relays a reply that is not MCP. A token or discovery document is read on the way.
func (x *exchange) relayOther() error {
	const maxDocument = 1 << 20
	kind := x.resp.Header.Get("Content-Type")
	isDocument := x.req.Method == http.MethodPost && (strings.Contains(kind, "json") || strings.Contains(kind, "urlencoded")) || isResourceMetadata(x.req.URL)
	if x.unread || !isDocument {
		x.recordOther(x.resp.StatusCode)
		x.await(x.awaited && !x.isStream())
		return x.copyRest()
	}
	return x.relayWhole(maxDocument, func() {}, func(raw []byte, _ error) {
		if decoded, err := wire.Decode(codingOf(x.resp.Header), raw); err == nil {
			x.proxy.rec.Redact(string(decoded)) // which learns the tokens in it
			x.checkResource(decoded)
		}
		x.recordOther(x.resp.StatusCode)
	})
}

// relayMessage relays a reply that is one message.
func (x *exchange) relayMessage() error {
	// A client can use a new session or cookie before it has the body. If such a
	// head has to go first, it is recorded as a stream's is.
	h, headRecorded := x.resp.Header, false
	headFirst := func() {
		grants := len(h["Set-Cookie"]) > 0 || h.Get("Mcp-Session-Id") != "" && x.req.Header.Get("Mcp-Session-Id") == ""
		if !headRecorded && grants && x.resp.StatusCode < http.StatusMultipleChoices {
			headRecorded = true
			x.record(x.response(nil))
		}
	}
	err := x.relayWhole(wire.MaxMessage, headFirst, func(raw []byte, err error) {
		decoded, whole := x.decode(raw, err)
		var e *traffic.Event
		if headRecorded {
			e = &traffic.Event{Kind: traffic.KindMessage}
			x.proxy.fill(e, decoded)
		} else {
			if x.ended = errors.Is(err, io.EOF); x.ended {
				x.aside = joined(x.aside, x.resp.Trailer)
			}
			e = x.response(decoded)
			e.Done = x.ended
		}
		if whole && len(e.Body) > 0 && (isText(e.Body) || !wire.IsJSONRPC(e.Body)) && x.owesMessage() {
			x.proxy.gap(notJSONRPC, notJSONRPCFix)
		}
		if !headRecorded || len(e.Body) > 0 {
			x.record(e)
		}
	})
	if !x.ended {
		x.endBy(err)
	}
	return err
}

// decode returns all that can be read of a reply that ended with err, and
// records a gap for what cannot.
func (x *exchange) decode(raw []byte, err error) (decoded []byte, whole bool) {
	p, coding := x.proxy, codingOf(x.resp.Header)
	if errors.Is(err, wire.ErrTooLarge) {
		p.unreadable(err)
		return nil, false
	}
	whole = err == nil || errors.Is(err, io.EOF)
	if !whole && len(raw) > 0 && x.cause(err) == traffic.Broken {
		p.gap(tornMessage, tornMessageFix)
	}
	decoded, skipped, err := wire.DecodeAll(coding, raw, !whole)
	if err != nil {
		p.unreadable(err)
	}
	for _, text := range skipped {
		x.setAside(codingComment, text)
	}
	return decoded, whole
}

const (
	tornMessage    = "the server broke off in the middle of a message"
	tornMessageFix = "look in the server's log for a crash"
	notJSONRPC     = "the server answered a request with something that is not JSON-RPC"
	notJSONRPCFix  = "check that the target is the server's MCP endpoint"
)

// owesMessage reports whether the reply has to be JSON-RPC. A refusal or an
// acknowledgment may be any text, and is searched as such.
func (x *exchange) owesMessage() bool {
	described := x.upload.request()
	request := described.Body
	if len(request) > 0 && request[0] == '[' {
		request = request[1:]
	}
	return x.resp.StatusCode == http.StatusOK && described.Transport != traffic.SSE &&
		gjson.GetBytes(request, "id").Exists() && gjson.GetBytes(request, "method").Exists()
}

func (x *exchange) response(body []byte) *traffic.Event {
	describe := x.proxy.rec.DescribeResponse
	if len(body) > maxReused {
		describe = x.proxy.rec.AdoptResponse
	}
	e := describe(x.resp.StatusCode, joined(x.resp.Header, x.aside), body)
	e.Conn, x.aside = x.link.n, nil
	x.watchHost(body)
	return e
}

// gather is how long a reply's head waits for the start of its body, and a whole
// message for the end of its reply, so that an ordinary reply is one event.
const gather = 20 * time.Millisecond

// relayWhole relays the body as it arrives, and calls record once, before the
// client has all of it. The error that record gets is io.EOF at the body's end,
// nil for a whole message whose end lags, and otherwise says why it is cut.
// Ahead is called whenever something passes before that.
func (x *exchange) relayWhole(limit int, ahead func(), record func(raw []byte, err error)) error {
	if x.resp.ContentLength > int64(limit) {
		record(nil, wire.ErrTooLarge)
		return x.copyRest()
	}
	m := newMessage(x.resp.ContentLength)
	defer m.free()
	var sent int
	var whole, recorded bool
	var left error
	pass := func() {
		if recorded = whole; whole {
			record(m.buf, nil)
		} else {
			ahead()
		}
		left, sent = x.send(m.buf[sent:], true), len(m.buf)
	}
	for gathering := !x.link.holds(m.stated); ; {
		size := 2 * bufferSize
		if m.stated >= 0 {
			size = min(max(size, cap(m.buf)-len(m.buf)), max(1, int(m.stated)-len(m.buf)))
		} else if len(m.buf) < bufferSize {
			size = 4 << 10
		}
		m.reserve(size)
		room, stop := m.buf[len(m.buf):][:size], func() {}
		if gathering {
			stop = unlessSoon(pass)
		}
		n, err := x.body.Read(room)
		if stop(); recorded {
			return x.relayAfterMessage(room[:n], err)
		}
		m.buf = m.buf[:len(m.buf)+n]
		if err == nil && len(m.buf) > limit {
			err = wire.ErrTooLarge
		}
		if err == nil {
			gathering = !whole && m.isWhole(n)
			if whole = gathering || whole && isBlank(room[:n]); !gathering {
				pass()
			}
			if err = left; recorded {
				return x.relayAfterMessage(nil, err)
			}
		}
		if err == nil {
			continue
		}
		record(m.buf, err)
		if left = x.send(m.buf[sent:], false); left != nil {
			return left
		}
		if errors.Is(err, wire.ErrTooLarge) {
			return x.copyRest()
		}
		return err
	}
}

// unlessSoon calls f on another goroutine, unless stop is called within gather.
// Once stop has returned, f is not running.
func unlessSoon(f func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(gather, func() {
		defer close(done)
		f()
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}

// relayAfterMessage relays what follows a recorded message, starting with the
// result of a read. Anything but space is a gap.
func (x *exchange) relayAfterMessage(chunk []byte, err error) error {
	watching := x.id != 0
	pass := func(chunk []byte, err error) error {
		if watching && !isBlank(chunk) {
			watching = false
			x.proxy.gap(notJSONRPC, notJSONRPCFix)
		}
		return x.send(chunk, err == nil)
	}
	if left := pass(chunk, err); left != nil {
		return left
	}
	if err != nil {
		return err
	}
	return x.pump(pass)
}
