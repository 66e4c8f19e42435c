package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A lineReader turns the text of a capture into events, and what is wrong with
// it into gaps. A file may hold several recordings, one after the other.
type lineReader struct {
	name      string
	in        *bufio.Reader
	lineLimit int
	emit      func(item) bool
	stopped   bool

	dec       decoder
	number    int // of the current line
	recording int // counts the first lines so far
	seq       uint64
	time      time.Time
	ended     bool
	// damaged is the first of the unreadable lines since the last good one. Only
	// what follows tells a torn end from damage in the middle.
	damaged int
}

var errLongLine = errors.New("line too long")

func (r *lineReader) run() error {
	for !r.stopped {
		b, err := r.next()
		if errors.Is(err, errLongLine) {
			return fmt.Errorf("%s: line %d is longer than the limit of %d MiB\nhint: Crosstalk writes no such line; get a fresh copy of the capture", r.name, r.number, r.lineLimit>>20)
		}
		if _, failed := errors.AsType[*fs.PathError](err); failed {
			return unreadable(r.name, err)
		}
		if refusal := r.take(b); refusal != nil {
			return refusal
		}
		if err != nil {
			r.finish(err)
			break
		}
	}
	return nil
}

// next returns the next line, which is valid until the next call.
func (r *lineReader) next() ([]byte, error) {
	r.number++
	b, err := r.in.ReadSlice('\n')
	// A long line is kept in pieces, so that refusing it takes no more than the limit.
	var pieces [][]byte
	size := len(b)
	for errors.Is(err, bufio.ErrBufferFull) && size <= r.lineLimit {
		pieces = append(pieces, bytes.Clone(b))
		b, err = r.in.ReadSlice('\n')
		size += len(b)
	}
	if size > r.lineLimit {
		return nil, errLongLine
	}
	if pieces != nil {
		b = bytes.Join(append(pieces, b), nil)
	}
	return b, err
}

func (r *lineReader) take(b []byte) error {
	// Files that were joined end to end may each have begun with a BOM.
	if b = bytes.TrimSpace(wire.Text(b)); len(b) == 0 {
		return nil
	}
	l, ok := r.dec.line(b)
	switch {
	case !ok:
		if r.damaged == 0 {
			r.damaged = r.number
		}
		// A torn recording has no line end, so the next one starts in its last line.
		if bytes.HasSuffix(b, []byte(header[:len(header)-1])) {
			r.begin()
		}
	case l.format == format:
		r.begin()
	case l.format != "":
		return unknownFormat(r.name, l.format)
	case l.event != nil:
		r.event(l.event, len(b))
	}
	return nil
}

func (r *lineReader) begin() {
	if r.recording > 0 {
		r.finish(io.EOF)
	}
	r.recording++
	r.dec, r.seq, r.ended = decoder{}, 0, false
}

func (r *lineReader) event(e *event, size int) {
	const fresh = "get a fresh copy of the capture, or record the run again"
	switch {
	case r.damaged != 0:
		r.gap("has lines that cannot be read", fmt.Sprintf("see line %d; %s", r.damaged, fresh))
	case e.Seq != r.seq+1:
		r.gap("has events missing or out of order", fmt.Sprintf("see line %d; %s", r.number, fresh))
	}
	r.damaged, r.seq, r.time, r.ended = 0, e.Seq, e.Time, e.Kind == traffic.KindEnd
	switch e.Kind {
	case traffic.KindStart, traffic.KindRequest, traffic.KindResponse, traffic.KindMessage, traffic.KindClose, traffic.KindOther,
		traffic.KindUpstream, traffic.KindUpstreamReply, traffic.KindGrant, traffic.KindNote, traffic.KindGap, traffic.KindEnd:
		r.send(e, size)
	default:
		r.gap("has events of a kind that this version does not know", "upgrade Crosstalk")
	}
}

// finish ends a recording. Any error but io.EOF comes from its decompressor.
func (r *lineReader) finish(err error) {
	const stop = "stop Crosstalk with Ctrl-C or SIGTERM, and check that its disk has room"
	switch {
	case !errors.Is(err, io.EOF):
		r.gap("is compressed, and cut short or damaged", "get a fresh copy of the capture")
	case r.damaged != 0 && r.ended:
		r.gap("has lines that cannot be read", fmt.Sprintf("see line %d, which follows the end of the run", r.damaged))
	case r.damaged != 0:
		r.gap("ends in a torn line, so the end of the run is missing", stop)
	case !r.ended:
		r.gap("has no closing record, so the end of the run may be missing", stop)
	}
	r.damaged = 0
}

func (r *lineReader) gap(what, fix string) {
	r.send(&event{Time: r.time, Kind: traffic.KindGap, Gap: &traffic.Gap{Cause: "the capture " + r.name + " " + what, Fix: fix}}, 0)
}

func (r *lineReader) send(e *event, size int) {
	r.stopped = r.stopped || !r.emit(item{event: e, recording: r.recording, size: size})
}
