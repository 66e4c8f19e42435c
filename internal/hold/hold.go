// Package hold keeps chosen requests waiting, so that a probe can make two
// callers overlap at a moment of its choosing. Each hold catches one request at
// most, and no request waits past the end of its context.
package hold

import (
	"context"
	"slices"
	"sync"
)

// Queue is the holds that no request has met yet. The zero value is ready.
type Queue struct {
	mu    sync.Mutex
	armed []*hold
}

type hold struct{ arrived, released chan struct{} }

// Add arms a hold for the next request that no earlier hold catches. arrived is
// closed when that request starts to wait. release lets it go, or disarms the
// hold if none has come; it may be called more than once.
func (q *Queue) Add() (arrived <-chan struct{}, release func()) {
	h := &hold{arrived: make(chan struct{}), released: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.armed = append(q.armed, h)
	return h.arrived, sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.armed = slices.DeleteFunc(q.armed, func(other *hold) bool { return other == h })
		close(h.released)
	})
}

// Wait takes the oldest hold and waits until it is released or ctx ends. With
// no hold armed it returns at once.
func (q *Queue) Wait(ctx context.Context) {
	q.mu.Lock()
	if len(q.armed) == 0 {
		q.mu.Unlock()
		return
	}
	h := q.armed[0]
	q.armed = q.armed[1:]
	q.mu.Unlock()

	close(h.arrived)
	select {
	case <-h.released:
	case <-ctx.Done():
	}
}
