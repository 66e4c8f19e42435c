package console

import (
	"errors"
	"io"
	"sync"
	"time"
)

const (
	// maxBacklog bounds what waits for a reader while traffic is being watched.
	maxBacklog = 4 << 20
	// brief is how long a write holds up a live run.
	brief = 20 * time.Millisecond
	// patience is how long a reader may take nothing, once the user has asked to stop.
	patience = 2 * time.Second
	piece    = 4 << 10
)

var errUnread = errors.New("nobody reads it")

// An outlet writes on a goroutine of its own, since a write to a full pipe or a
// paused terminal can be neither timed out nor cancelled.
type outlet struct {
	to io.Writer

	mu      sync.Mutex
	backlog []byte
	idle    chan struct{} // closed once the backlog is out; nil if there is none
	pieces  int           // how many have been written
	err     error
}

// add queues p, and returns a channel to wait on, which is nil if there is no need.
func (o *outlet) add(p []byte, live bool) (idle <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	behind := o.idle != nil
	if live && behind && len(o.backlog)+len(p) > maxBacklog {
		o.fail(errUnread)
		return nil
	}
	if !behind && len(p) > 0 {
		o.idle = make(chan struct{})
		go o.pump()
	}
	if o.backlog = append(o.backlog, p...); live && behind {
		return nil
	}
	return o.idle
}

func (o *outlet) pump() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) > 0 {
		next := o.backlog[:min(piece, len(o.backlog))]
		o.mu.Unlock()
		_, err := o.to.Write(next)
		o.mu.Lock()
		o.backlog, o.pieces = o.backlog[len(next):], o.pieces+1
		o.fail(err)
	}
	close(o.idle)
	o.backlog, o.idle = nil, nil
}

func (o *outlet) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

func (o *outlet) state() (pieces int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pieces, o.err
}

// write waits for p to be taken: briefly during a live run, and otherwise until
// stopping is closed and the reader has ceased to read.
func (o *outlet) write(p []byte, live bool, stopping <-chan struct{}) error {
	switch idle := o.add(p, live); {
	case idle == nil:
	case live:
		select {
		case <-idle:
		case <-time.After(brief):
		}
	default:
		o.await(idle, stopping)
	}
	_, err := o.state()
	return err
}

func (o *outlet) await(idle, stopping <-chan struct{}) {
	select {
	case <-idle:
		return
	case <-stopping:
	}
	for before, err := o.state(); !errors.Is(err, errUnread); {
		select {
		case <-idle:
			return
		case <-time.After(patience):
		}
		o.mu.Lock()
		if o.pieces == before {
			o.err = errUnread
		}
		before, err = o.pieces, o.err
		o.mu.Unlock()
	}
}
