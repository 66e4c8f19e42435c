package proxy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// open counts the requests in progress, for Shutdown and Close.
type open struct {
	mu       sync.RWMutex
	closed   bool
	handlers sync.WaitGroup
	// awaited counts the requests whose answer is still to come. A listening
	// stream or a tunnel has no end to wait for.
	awaited atomic.Int64
	// moves counts what has passed, so that quiet can be told.
	moves atomic.Uint64
}

// enter admits a handler, unless the proxy is closed. It must call handlers.Done.
func (o *open) enter() bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if !o.closed {
		o.handlers.Add(1)
	}
	return !o.closed
}

func (o *open) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.handlers.Wait()
}

// drain returns when no answer is awaited and nothing has moved for a moment,
// or for a second in which only listening streams did.
func (o *open) drain(ctx context.Context) error {
	const quiet, patience = 50 * time.Millisecond, 20
	tick := time.NewTicker(quiet)
	defer tick.Stop()
	for idle := 0; idle < patience; idle++ {
		before, busy := o.moves.Load(), o.awaited.Load() > 0
		select {
		case <-ctx.Done():
			if o.awaited.Load() == 0 {
				return nil
			}
			return ctx.Err()
		case <-tick.C:
		}
		if busy || o.awaited.Load() > 0 {
			idle = 0
		} else if o.moves.Load() == before {
			break
		}
	}
	return nil
}
