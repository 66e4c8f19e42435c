package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"

	"golang.org/x/net/http2"
)

var errGoingAway = errors.New("it sent GOAWAY")

// frameWatch is an HTTP/2 connection to the server. It tells two things that net/http's
// transport keeps to itself: that the server's settings are known, and that it sent GOAWAY.
type frameWatch struct {
	net.Conn
	socket  net.Conn
	settled chan struct{} // closed once the first frame, which holds the settings, has been dealt with
	// spent ends when the connection takes no more requests, with the cause that spend was given.
	spent context.Context
	spend context.CancelCauseFunc

	in     *bufio.Reader
	frames int
	left   int // of the current frame
}

func newFrameWatch(conn, socket net.Conn) *frameWatch {
	w := &frameWatch{Conn: conn, socket: socket, settled: make(chan struct{}), in: bufio.NewReader(conn)}
	w.spent, w.spend = context.WithCancelCause(context.Background())
	return w
}

// Read stops at the end of each frame, so the transport asks for more only when it is done with that one.
func (w *frameWatch) Read(b []byte) (int, error) {
	const headSize = 9
	if w.left == 0 {
		if w.frames++; w.frames == 2 {
			close(w.settled)
		}
		raw, err := w.in.Peek(headSize)
		if err != nil {
			return 0, err
		}
		head, _ := http2.ReadFrameHeader(bytes.NewReader(raw)) // all of it is there
		if w.left = headSize + int(head.Length); head.Type == http2.FrameGoAway {
			w.spend(errGoingAway)
		}
	}
	n, err := w.in.Read(b[:min(len(b), w.left)])
	w.left -= n
	return n, err
}

// Close skips TLS's goodbye, as a link's does.
func (w *frameWatch) Close() error {
	w.spend(errHungUp)
	return w.socket.Close()
}
