package practice

import (
	"context"
	"iter"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// await is the first half of RouteRepliesByID: a call takes over its id's entry
// in the one table, though ids are unique only within a client.
func (all *streams) await(s *stream) {
	if all.fault != RouteRepliesByID || s.request.ID == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.waiting == nil {
		all.waiting = map[string]*stream{}
	}
	id := string(s.request.ID)
	s.routed, s.earlier = make(chan struct{}), all.waiting[id]
	all.waiting[id] = s
}

// route is the second half: a reply goes to whoever holds the entry, and uses it
// up. Replies with one id leave in the order of their requests, so that the
// outcome does not hang on the scheduler.
func (all *streams) route(from *stream, reply []byte) {
	defer close(from.routed)
	if from.earlier != nil {
		select {
		case <-from.earlier.routed:
		case <-all.done:
		}
	}
	all.mu.Lock()
	to := all.waiting[string(from.request.ID)]
	delete(all.waiting, string(from.request.ID))
	all.mu.Unlock()
	if to == nil {
		return
	}
	_, _ = to.write(reply) // the client may have left
	to.Flush()
	from.mu.Lock()
	defer from.mu.Unlock()
	from.robbed = to != from
}

// sharedEvents is the SharedEventStore fault: it files the events of every
// request's stream under one session.
type sharedEvents struct{ mcp.EventStore }

func shelf(session, stream string) string {
	if stream == "" { // the listening stream, which has no id of its own
		return session
	}
	return "all"
}

func (e sharedEvents) Open(ctx context.Context, session, stream string) error {
	return e.EventStore.Open(ctx, shelf(session, stream), stream)
}

func (e sharedEvents) Append(ctx context.Context, session, stream string, data []byte) error {
	return e.EventStore.Append(ctx, shelf(session, stream), stream, data)
}

func (e sharedEvents) After(ctx context.Context, session, stream string, index int) iter.Seq2[[]byte, error] {
	return e.EventStore.After(ctx, shelf(session, stream), stream, index)
}
