package sse

import (
	"bytes"
	"errors"
	"io"
)

// Reader pulls events from a stream.
type Reader struct {
	from   io.Reader
	parser Parser
	buf    []byte
	ready  []Event
	err    error
}

// NewReader returns a Reader with the default limit.
func NewReader(from io.Reader) *Reader { return &Reader{from: from, buf: make([]byte, 4096)} }

// Next returns the next event, whose Data is the caller's to keep. At the end
// it returns io.EOF, or io.ErrUnexpectedEOF if the stream stopped inside an event.
func (r *Reader) Next() (Event, error) {
	for len(r.ready) == 0 {
		if errors.Is(r.err, io.EOF) && r.parser.Pending() {
			return Event{}, io.ErrUnexpectedEOF
		}
		if r.err != nil {
			return Event{}, r.err
		}
		var n int
		n, r.err = r.from.Read(r.buf)
		r.parser.Feed(r.buf[:n], func(e Event) {
			e.Data = bytes.Clone(e.Data)
			r.ready = append(r.ready, e)
		})
	}
	e := r.ready[0]
	r.ready = r.ready[1:]
	return e, nil
}
