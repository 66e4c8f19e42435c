package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"
)

// This file sends a request on its link: once, as it came, and as it arrives.

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 8<<10) }}

func (x *exchange) roundTrip() (*http.Response, error) {
	l, req := x.link, x.req
	if l.h2 != nil {
		return x.roundTripH2()
	}
	w := writers.Get().(*bufio.Writer)
	w.Reset(l.conn)
	x.writeHead(w)
	send := func() {
		x.writeBody(w)
		w.Reset(nil)
		writers.Put(w)
	}
	if expectsContinue := x.leaveContinueToServer(); req.ContentLength == 0 ||
		req.ContentLength > 0 && req.ContentLength <= x.conn.tail.Load() && req.ProtoMajor == 1 && !expectsContinue {
		send() // all of it is here, and leaves in one packet
	} else {
		_ = http.NewResponseController(x.client).EnableFullDuplex() // HTTP/2 always is
		x.sendLater(func() {
			_ = w.Flush() // a failure shows when the reply is read
			send()
		})
	}
	x.stopWatchingClient = context.AfterFunc(req.Context(), x.passClientsEnd)

	resp, err := l.readReply(req, x.forward1xx)
	if err == nil && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = switched{l.in, l.conn}
	}
	return resp, err
}

// sendLater sends a body that may lag on a goroutine of its own, so that the reply need not wait for it.
func (x *exchange) sendLater(send func()) {
	x.upload.announce()
	x.sent = make(chan struct{})
	go func() {
		defer close(x.sent)
		send()
	}()
}

// passClientsEnd shows the server what the client did. A client that has left
// looks the same as one that has only finished sending, so the server decides.
func (x *exchange) passClientsEnd() {
	closing := x.proxy.closing.Err() != nil
	if x.conn.reset.Load() && !closing {
		reset(x.link.socket)
		return
	}
	if x.req.ProtoMajor != 1 || closing {
		x.link.close()
		return
	}
	if x.sent != nil {
		<-x.sent
	}
	_ = closeWrite(x.link.conn) // the server may have closed already
}

// writeHead leaves errors in w, which keeps the first.
func (x *exchange) writeHead(w *bufio.Writer) {
	req, proto := x.req, "HTTP/1.1"
	if req.ProtoMajor == 1 {
		proto = req.Proto
	}
	for _, part := range [...]string{req.Method, " ", x.path, " ", proto, "\r\nHost: ", req.Host, "\r\n"} {
		_, _ = w.WriteString(part)
	}
	_ = req.Header.Write(w)
	if req.ContentLength < 0 {
		_, _ = w.WriteString("Transfer-Encoding: chunked\r\n")
		if len(req.Trailer) > 0 {
			fmt.Fprintf(w, "Trailer: %s\r\n", strings.Join(slices.Sorted(maps.Keys(req.Trailer)), ", "))
		}
	}
	_, _ = w.WriteString("\r\n")
}

func (x *exchange) writeBody(w *bufio.Writer) {
	to, chunked := io.Writer(w), x.req.ContentLength < 0
	if chunked {
		to = httputil.NewChunkedWriter(w)
	}
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := x.upload.Read(buf[:])
		_, _ = to.Write(buf[:n])
		if err == io.EOF && chunked { //nolint:errorlint // a wrapped one is no clean end
			writeLastChunk(w, *x.upload.trailer)
		}
		switch flushErr := w.Flush(); {
		case flushErr != nil:
			return
		case err == io.EOF: //nolint:errorlint // as above
			x.sentWhole.Store(true)
			return
		case err != nil:
			_ = closeWrite(x.link.conn) // the server sees the body cut, as it is
			return
		}
	}
}

// writeLastChunk ends a chunked body. It leaves errors to the next use of w.
func writeLastChunk(w io.Writer, trailer http.Header) {
	_, _ = io.WriteString(w, "0\r\n")
	_ = trailer.Write(w)
	_, _ = io.WriteString(w, "\r\n")
}

// finish deals with what is left of the request after its reply, and gives the
// link back. It reports whether the client's connection can take another request.
func (x *exchange) finish() (reusable bool) {
	l := x.link
	isHTTP1 := l != nil && l.h2 == nil
	keep := isHTTP1 && x.replied
	if keep {
		l.watch(x.conn.heardFrom)
	}
	if x.sent != nil && x.replied {
		x.awaitUpload()
	}
	if isHTTP1 {
		keep = x.stopWatchingClient() && keep && x.sentWhole.Load() && (!x.resp.Close || x.req.ProtoMajor == 1)
		x.conn.release(l, keep)
	} else if l != nil {
		x.endStream()
		x.conn.release(l, true)
	}
	whole := x.upload.isOver()
	if !whole {
		x.endReply()
		x.upload.drain(lastWords)
	}
	if x.sent != nil {
		<-x.sent
	}
	return x.req.ProtoMajor != 1 || whole && (keep || x.resp == nil || x.resp.Close || x.req.Context().Err() != nil)
}

// awaitUpload lets a server that has answered early read the rest of the request.
func (x *exchange) awaitUpload() {
	if !x.upload.isOver() {
		x.endReply()
	}
	// In HTTP/2 the reply ends only with the handler, which therefore cannot wait long.
	if x.req.ProtoMajor == 1 {
		select {
		case <-x.sent:
			return
		case <-x.link.heard:
			x.conn.heardFrom(x.link) // put back, for release to find
		}
	}
	select {
	case <-x.sent:
	case <-time.After(lastWords):
	}
}

// endReply gives an HTTP/1 client the end of its reply now. net/http would write
// it when the handler returns, and by then the request can no longer be read.
func (x *exchange) endReply() {
	if x.req.ProtoMajor != 1 && x.resp == nil {
		return // a flush would put a 200 before the stream's reset
	}
	if x.hijacked || x.send(nil, true) != nil || x.req.ProtoMajor != 1 || !x.replied || x.conn.muted.Swap(true) {
		return
	}
	if len(x.resp.TransferEncoding) > 0 && x.body != http.NoBody {
		writeLastChunk(x.conn.Conn, x.resp.Trailer)
	}
}
