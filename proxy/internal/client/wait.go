package client

import (
	"context"
	"sync"
	"time"
)

// board guards all that the goroutines reading from the server share with the
// script, and wakes the script when any of it changes.
type board struct {
	mu      sync.Mutex
	changed chan struct{}
	ctx     context.Context
}

// update runs change under the lock and wakes every waiter.
func (b *board) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// check evaluates a condition under the lock.
func (b *board) check(condition func() bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return condition()
}

// Context is what ends waits early. Cleaning up after an interrupt replaces it.
func (b *board) Context() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ctx
}

// Interrupted reports whether waits end at once, because the run was stopped.
func (b *board) Interrupted() bool { return b.Context().Err() != nil }

// awaitLocked is Await for a condition that needs the lock.
func (b *board) awaitLocked(limit time.Duration, condition func() bool) bool {
	return b.Await(limit, func() bool { return b.check(condition) })
}

// Await waits until the condition holds, and tries it again whenever something
// arrives or Wake is called. It reports false at the limit or on an interrupt.
func (b *board) Await(limit time.Duration, condition func() bool) bool {
	return b.awaitIn(b.Context(), limit, condition)
}

func (b *board) awaitIn(ctx context.Context, limit time.Duration, condition func() bool) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		var changed chan struct{}
		b.check(func() bool {
			if b.changed == nil {
				b.changed = make(chan struct{})
			}
			changed = b.changed
			return true
		})
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-timer.C:
			return condition()
		case <-ctx.Done():
			return false
		}
	}
}

// Wake has every Await try its condition again.
func (b *board) Wake() { b.update(func() {}) }

// Pause lets time pass, for things that must not happen and so give no event.
func (b *board) Pause(d time.Duration) { b.Await(d, func() bool { return false }) }

// Poll tries until it succeeds or the limit has passed, at growing intervals.
func (b *board) Poll(limit time.Duration, try func() bool) bool {
	deadline := time.Now().Add(limit)
	for gap := 5 * time.Millisecond; !try(); gap *= 2 {
		left := time.Until(deadline)
		if left <= 0 || b.Interrupted() {
			return false
		}
		b.Pause(min(gap, left))
	}
	return true
}

// Patience says how long to wait. It starts generous, since a slow server must
// not be taken for a silent one. Once a wait has run out the verdict cannot be
// ok any more, and the rest of the run only looks for leaks, so it hurries.
type Patience struct {
	timeout time.Duration
	missed  bool
	// slowestOf has an entry for each kind of wait that has ended either way.
	slowestOf map[string]time.Duration
}

// shortestLimit leaves a prompt server room for a busy machine.
const shortestLimit = 300 * time.Millisecond

// Limit is how long a wait of this kind may take.
func (p *Patience) Limit(kind string) time.Duration {
	slowest, known := p.slowestOf[kind]
	switch {
	case !p.missed:
		return p.timeout
	case !known:
		return p.timeout / 5
	}
	return min(p.timeout, max(shortestLimit, p.timeout/25, 3*slowest))
}

// Learn takes the outcome of a wait that began at start.
func (p *Patience) Learn(kind string, start time.Time, met bool) {
	took := time.Since(start)
	if !met {
		p.missed, took = true, 0
	}
	p.slowestOf[kind] = max(p.slowestOf[kind], took)
}

// Slowest is the longest that a wait of this kind has taken to succeed.
func (p *Patience) Slowest(kind string) time.Duration { return p.slowestOf[kind] }
