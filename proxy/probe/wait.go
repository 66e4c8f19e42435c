package probe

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

// context is what ends waits early. Cleaning up after an interrupt replaces it.
func (b *board) context() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ctx
}

func (b *board) interrupted() bool { return b.context().Err() != nil }

// await waits until the condition, which runs under the lock, holds. It reports
// false at the limit or on an interrupt.
func (b *board) await(limit time.Duration, condition func() bool) bool {
	return b.awaitIn(b.context(), limit, condition)
}

func (b *board) awaitIn(ctx context.Context, limit time.Duration, condition func() bool) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		var changed chan struct{}
		if b.check(func() bool {
			if b.changed == nil {
				b.changed = make(chan struct{})
			}
			changed = b.changed
			return condition()
		}) {
			return true
		}
		select {
		case <-changed:
		case <-timer.C:
			return b.check(condition)
		case <-ctx.Done():
			return false
		}
	}
}

// pause lets time pass, for things that must not happen and so give no event.
func (b *board) pause(d time.Duration) { b.await(d, func() bool { return false }) }

// poll tries until it succeeds or the limit has passed, at growing intervals.
func (b *board) poll(limit time.Duration, try func() bool) bool {
	deadline := time.Now().Add(limit)
	for gap := 5 * time.Millisecond; !try(); gap *= 2 {
		left := time.Until(deadline)
		if left <= 0 || b.interrupted() {
			return false
		}
		b.pause(min(gap, left))
	}
	return true
}

// patience says how long to wait. It starts generous, since a slow server must
// not be taken for a silent one. Once a wait has run out the verdict cannot be
// ok any more, and the rest of the run only looks for leaks, so it hurries.
type patience struct {
	timeout time.Duration
	missed  bool
	// slowest has an entry for each kind of wait that has ended either way.
	slowest map[string]time.Duration
}

// shortestLimit leaves a prompt server room for a busy machine.
const shortestLimit = 300 * time.Millisecond

func (p *patience) limit(kind string) time.Duration {
	slowest, known := p.slowest[kind]
	switch {
	case !p.missed:
		return p.timeout
	case !known:
		return p.timeout / 5
	}
	return min(p.timeout, max(shortestLimit, p.timeout/25, 3*slowest))
}

// learn takes the outcome of a wait that began at start.
func (p *patience) learn(kind string, start time.Time, met bool) {
	took := time.Since(start)
	if !met {
		p.missed, took = true, 0
	}
	p.slowest[kind] = max(p.slowest[kind], took)
}
