package traffic

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	maxQueued      = 2048
	maxQueuedBytes = 8 << 20
	// linger is how long events gather between batches. Waking a goroutine for
	// each one would cost more than observing it, and in a long batch the
	// analyzers' tables stay in the processor's cache.
	linger = 10 * time.Millisecond
)

// queue orders events and delivers them in batches on its own goroutine.
type queue struct {
	observers []Observer
	now       func() time.Time
	log       zerolog.Logger
	hurry     chan struct{} // cuts a linger short
	stopped   chan struct{}

	mu        sync.Mutex
	arrived   sync.Cond // the queue is no longer empty
	moved     sync.Cond // there is room, or more was delivered
	events    []*Event
	bytes     int
	seq       uint64
	counts    map[Kind]uint64
	delivered uint64
	closed    bool
}

func newQueue(observers []Observer, now func() time.Time, log zerolog.Logger) *queue {
	q := &queue{observers: slices.Clone(observers), now: now, log: log, counts: map[Kind]uint64{}, hurry: make(chan struct{}, 1), stopped: make(chan struct{})}
	q.arrived.L, q.moved.L = &q.mu, &q.mu
	go q.run()
	return q
}

func (q *queue) add(e *Event, last bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed && (len(q.events) >= maxQueued || q.bytes >= maxQueuedBytes) {
		q.wake()
		q.moved.Wait()
	}
	if q.closed {
		return
	}
	q.push(e)
	if last {
		q.closed = true
		q.wake()
	}
}

func (q *queue) push(e *Event) {
	q.seq++
	q.counts[e.Kind]++
	e.Seq = q.seq
	if e.Time.IsZero() {
		// Without its monotonic reading, a time means the same live and in a capture.
		e.Time = q.now().Round(0)
	}
	q.events = append(q.events, e)
	q.bytes += len(e.Body) + len(e.Path)
	for _, value := range e.Headers {
		q.bytes += len(value)
	}
	if len(q.events) == 1 {
		q.arrived.Signal()
	}
}

func (q *queue) wake() {
	select {
	case q.hurry <- struct{}{}:
	default:
	}
}

func (q *queue) flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for until := q.seq; q.delivered < until; {
		q.wake()
		q.moved.Wait()
	}
}

func (q *queue) run() {
	defer close(q.stopped)
	timer := time.NewTimer(linger)
	defer timer.Stop()
	var batch []*Event
	panicked := make([]bool, len(q.observers))
	for last := false; !last; {
		batch, last = q.gather(timer, batch[:0])

		for _, e := range batch {
			for i, o := range q.observers {
				if !observe(o, e) && !panicked[i] {
					panicked[i] = true
					q.reportPanic(o)
				}
			}
		}

		q.mu.Lock()
		q.delivered = batch[len(batch)-1].Seq
		q.moved.Broadcast()
		q.mu.Unlock()
		clear(batch)
	}
}

// gather waits for a batch, and leaves spare to be filled next. It keeps looking
// for a while before it sleeps, so that no tap pays for waking it mid-traffic.
func (q *queue) gather(timer *time.Timer, spare []*Event) (batch []*Event, last bool) {
	const looks = 20
	for look := 1; len(batch) == 0; look++ {
		timer.Reset(linger)
		select {
		case <-timer.C:
		case <-q.hurry:
		}
		q.mu.Lock()
		for len(q.events) == 0 && look == looks {
			q.arrived.Wait()
		}
		if len(q.events) > 0 {
			batch, q.events, q.bytes, last = q.events, spare, 0, q.closed
			q.moved.Broadcast()
		}
		q.mu.Unlock()
	}
	return batch, last
}

func observe(o Observer, e *Event) (survived bool) {
	defer func() { survived = recover() == nil }()
	o.Observe(e)
	return
}

// reportPanic tells the other observers that one of them missed an event.
func (q *queue) reportPanic(o Observer) {
	cause := fmt.Sprintf("the observer %T panicked", o)
	q.log.Error().Msg(cause)
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.push(&Event{Kind: KindGap, Gap: &Gap{Cause: cause, Fix: "report this as a bug in that observer"}})
	}
}
