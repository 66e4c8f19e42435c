package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var errClientLeft = errors.New("the client left")

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func (x *exchange) Read(b []byte) (int, error) { return x.body.Read(b) }
func (x *exchange) Close() error               { return x.body.Close() }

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
	if !errors.Is(err, io.EOF) {
		// Returning would make a broken reply look complete to the client.
		_ = x.send(nil, true)
		panic(http.ErrAbortHandler)
	}
	return 0, nil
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
	return x.hold(maxDocument, func(raw []byte, _ error) {
		if decoded, err := wire.Decode(x.resp.Header.Get("Content-Encoding"), raw); err == nil {
			x.proxy.rec.Redact(string(decoded)) // which learns the tokens in it
			x.checkResource(decoded)
		}
		x.recordOther(x.resp.StatusCode)
	})
}

// relayMessage relays a reply that is one message.
func (x *exchange) relayMessage() error {
	p := x.proxy
	err := x.hold(wire.MaxMessage, func(raw []byte, err error) {
		var decoded []byte
		whole := errors.Is(err, io.EOF)
		switch {
		case whole:
			if decoded, err = wire.Decode(x.resp.Header.Get("Content-Encoding"), raw); err != nil {
				p.unreadable(err)
			}
		case err == nil:
			p.unreadable(wire.ErrTooLarge)
		case len(raw) > 0 && x.cause(err) == traffic.Broken:
			p.gap(tornMessage, tornMessageFix)
		}
		e := x.response(decoded)
		if len(e.Body) > 0 && (isText(e.Body) || !wire.IsJSONRPC(e.Body)) && x.owesMessage() {
			p.gap("the server answered a request with something that is not JSON-RPC", "check that the target is the server's MCP endpoint")
		}
		e.Done, x.ended = whole, whole
		p.rec.Record(e)
	})
	if !x.ended {
		x.end(x.cause(err))
	}
	return err
}

const (
	tornMessage    = "the server broke off in the middle of a message"
	tornMessageFix = "look in the server's log for a crash"
)

// owesMessage reports whether the reply has to be JSON-RPC. A refusal or an
// acknowledgment may be any text, and is searched as such.
func (x *exchange) owesMessage() bool {
	request := x.described.Body
	if len(request) > 0 && request[0] == '[' {
		request = request[1:]
	}
	return x.resp.StatusCode == http.StatusOK && x.described.Transport != traffic.SSE &&
		gjson.GetBytes(request, "id").Exists() && gjson.GetBytes(request, "method").Exists()
}

func (x *exchange) response(body []byte) *traffic.Event {
	e := x.proxy.rec.DescribeResponse(x.resp.StatusCode, x.resp.Header, body)
	e.Exchange, e.Conn = x.id, x.conn.Load()
	return e
}

// slowReply is how long a reply may take to arrive whole before its first part is passed on.
const slowReply = 20 * time.Millisecond

// hold reads the body, shows it to record and then relays it. The error that
// record gets is io.EOF for a whole body and nil for one past the limit. A reply
// that is slow to come is passed on meanwhile, short of what could complete it.
func (x *exchange) hold(limit int, record func(raw []byte, err error)) (err error) {
	stated := x.resp.ContentLength
	if stated > int64(limit) {
		record(nil, nil)
		return x.copyRest()
	}
	pooled := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(pooled)
	h := &held{exchange: x, buf: pooled[:0]}
	if !x.arrived {
		defer time.AfterFunc(slowReply, h.slow).Stop()
	}
	for buf := h.buf; err == nil && len(buf) <= limit; {
		buf = withRoom(buf, stated, limit)
		var n int
		n, err = x.body.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		h.grown(buf, err != nil || len(buf) > limit)
	}

	record(h.buf, err)
	if sendErr := x.send(h.buf[h.sent:], false); sendErr != nil {
		return sendErr
	}
	if err == nil {
		return x.copyRest()
	}
	return err
}

// held is a reply that is being read. The exchange's lock guards it.
type held struct {
	*exchange
	buf            []byte
	sent           int
	isSlow, isOver bool
}

func (h *held) slow() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isSlow = true
	h.release()
}

func (h *held) grown(buf []byte, over bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.buf, h.isOver = buf, over
	h.release()
}

func (h *held) release() {
	if !h.isSlow || h.isOver {
		return
	}
	until := len(h.buf)
	media, _, _ := strings.Cut(h.resp.Header.Get("Content-Type"), ";")
	if text := bytes.TrimRight(h.buf[h.sent:], " \t\r\n"); strings.EqualFold(media, "application/json") && len(text) > 0 {
		until = h.sent + len(text) - 1
	}
	// A client that has left cancels the read as well.
	_ = h.send(h.buf[h.sent:until], true)
	h.sent = until
}
