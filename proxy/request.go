package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// readRequest buffers the body, which net/http would otherwise close when the
// reply starts, and records the request if it is MCP. It returns the body's size.
func (x *exchange) readRequest() (size int64) {
	p, req := x.proxy, x.req
	var raw []byte
	if req.ContentLength != 0 && req.ContentLength <= wire.MaxMessage {
		var err error
		if raw, err = readAtMost(req.Body, req.ContentLength, wire.MaxMessage); err != nil {
			panic(http.ErrAbortHandler) // the client left, and the server has seen nothing
		}
	}
	size = max(req.ContentLength, int64(len(raw)))
	decoded, err := wire.Decode(req.Header.Get("Content-Encoding"), raw)
	switch {
	case size > wire.MaxMessage:
		// This body is still being sent when the reply may start.
		_ = http.NewResponseController(x.client).EnableFullDuplex()
		req.Body, err = io.NopCloser(io.MultiReader(bytes.NewReader(raw), req.Body)), wire.ErrTooLarge
	case len(raw) == 0:
		req.Body, req.ContentLength, req.TransferEncoding = nil, 0, nil
	default:
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(raw)), nil }
		req.Body, _ = req.GetBody()
	}

	if !x.isMCP(decoded, err != nil) {
		x.described = p.rec.Describe(traffic.KindOther, req.Method, req.URL, req.Header, decoded)
		return size
	}
	x.begin(decoded)
	if err != nil {
		p.unreadable(err)
	} else if isText(x.described.Body) {
		p.gap("a client sent a message that is not JSON", "find out which client sends it, and leave it out of the run")
	}
	return size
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

func (x *exchange) begin(body []byte) {
	p, req := x.proxy, x.req
	e := p.rec.Describe(traffic.KindRequest, req.Method, req.URL, req.Header, body)
	if e.Session == "" && req.Method == http.MethodPost {
		if e.Session = p.endpoints.session(req.URL); e.Session != "" {
			e.Transport = traffic.SSE
		}
	}
	x.id, x.described = p.rec.NextExchange(), e
	e.Exchange = x.id
	p.rec.Record(e)
}

// readAtMost reads up to one byte more than limit. It believes a stated size only
// as far as bytes arrive, so that a header alone cannot claim memory.
func readAtMost(from io.Reader, stated int64, limit int) ([]byte, error) {
	size := min(stated+1, 64<<10)
	if stated < 0 {
		size = 1024
	}
	buf := make([]byte, 0, size)
	for len(buf) <= limit {
		buf = withRoom(buf, stated, limit)
		n, err := from.Read(buf[len(buf):cap(buf)])
		if buf = buf[:len(buf)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return buf, err
		}
	}
	return buf, nil
}

// withRoom grows a full buffer, to no more than one byte past the stated size or the limit.
func withRoom(buf []byte, stated int64, limit int) []byte {
	if len(buf) < cap(buf) {
		return buf
	}
	size := min(4*cap(buf), limit+1)
	if stated >= int64(len(buf)) {
		size = int(min(int64(size), stated+1))
	}
	return append(make([]byte, 0, size), buf...)
}
