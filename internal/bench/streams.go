//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/crosstalk/crosstalk/internal/sse"
)

// A stream is the client's end of one that has delivered its first event.
type stream struct {
	*client
	events *sse.Reader
}

func (b *bench) open(r *rival, id int, method, tool, params string) (*stream, error) {
	c, err := dial(b.ctx, r.addr)
	if err != nil {
		return nil, err
	}
	s := &stream{client: c}
	body, err := c.post(b.tokens[id%identities], method, tool, id, params)
	if err == nil {
		s.events = sse.NewReader(body)
		_, err = s.events.Next()
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("%s: opening a stream: %w", r.name, err)
	}
	return s, nil
}

func closeAll(streams []*stream) {
	for _, s := range streams {
		if s != nil {
			s.close()
		}
	}
}

func eventDelay(b *bench) error {
	relay, err := b.startRelay()
	if err != nil {
		return err
	}
	crosstalk, err := b.startCrosstalk(b.row)
	if err != nil {
		return err
	}
	rivals := []*rival{crosstalk, relay, b.direct()}
	if _, err := b.load(crosstalk, identities, 2*identities); err != nil {
		return err
	}
	firstID := 1000
	delays, err := alternate(b, len(rivals), func(i int) (float64, error) {
		firstID += connections
		return b.medianDelay(rivals[i], firstID, b.scaled(1_500))
	})
	if err != nil {
		return err
	}
	if err := stop(rivals...); err != nil {
		return err
	}
	added := make([][]float64, len(rivals))
	lines := []string{"\tSSE event, p50 µs\tadded µs"}
	for i, r := range rivals {
		for round, delay := range delays[i] {
			added[i] = append(added[i], delay-delays[2][round])
		}
		lines = append(lines, fmt.Sprintf("%s\t%.1f\t%.1f", r.name, median(delays[i]), median(added[i])))
	}
	b.table(lines...)
	b.report(goal{"Delay added to an SSE event, against the relay", "x", 1.5, 1}, ratios(added[0], added[1]))
	return nil
}

// medianDelay sends progress on each connection in turn, one event at a time, and
// times it in microseconds from the server's write to the client's read.
func (b *bench) medianDelay(r *rival, firstID, count int) (float64, error) {
	streams, outlets := make([]*stream, connections), make([]*outlet, connections)
	defer closeAll(streams)
	for i := range streams {
		var err error
		params := fmt.Sprintf(`"name":%q,"arguments":{"topic":%q},"_meta":{"progressToken":%d,%s}`, slowTool, freshValue(), firstID+i, meta)
		if streams[i], err = b.open(r, firstID+i, "tools/call", slowTool, params); err != nil {
			return 0, err
		}
		found, open := b.server.streams.Load(strconv.Itoa(firstID + i))
		if !open {
			return 0, fmt.Errorf("%s: a stream ended early", r.name)
		}
		outlets[i] = found.(*outlet)
	}
	delays := make([]float64, count)
	for n := range delays {
		// A pause lets the proxy go idle, as it is between the events of real streams.
		time.Sleep(250 * time.Microsecond)
		message := outlets[n%connections].progress(n + 1)
		began := time.Now()
		outlets[n%connections].send(message)
		event, err := streams[n%connections].events.Next()
		delays[n] = float64(time.Since(began)) / float64(time.Microsecond)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", r.name, err)
		}
		if string(event.Data) != message {
			return 0, fmt.Errorf("%s: an event arrived changed", r.name)
		}
	}
	for i, o := range outlets {
		o.send(reply(strconv.Itoa(firstID+i), freshValue()))
		close(o.end)
		if _, err := streams[i].events.Next(); err != nil {
			return 0, fmt.Errorf("%s: %w", r.name, err)
		}
	}
	r.sent.requests += connections
	r.sent.messages += count + 2*connections
	return median(delays), nil
}

func idleStreams(b *bench) error {
	count := b.scaled(5_000)
	starts := []func() (*rival, error){func() (*rival, error) { return b.startCrosstalk(b.row) }, b.startRelay}
	sizes, err := alternate(b, len(starts), func(i int) (float64, error) {
		r, err := starts[i]()
		if err != nil {
			return 0, err
		}
		size, err := b.streamSize(r, count)
		if err != nil {
			return 0, err
		}
		return size, stop(r)
	})
	if err != nil {
		return err
	}
	b.table("\tKiB an idle stream", fmt.Sprintf("crosstalk\t%.1f", median(sizes[0])), fmt.Sprintf("relay\t%.1f", median(sizes[1])))
	b.report(goal{fmt.Sprintf("Memory per idle stream, at %d streams", count), " KiB", 80, 60}, sizes[0])
	return nil
}

// streamSize returns by how many KiB each subscription makes a fresh process grow.
func (b *bench) streamSize(r *rival, count int) (float64, error) {
	if _, err := b.load(r, identities, 2*identities); err != nil {
		return 0, err
	}
	before, err := r.memoryKiB("VmRSS")
	if err != nil {
		return 0, err
	}
	streams := make([]*stream, count)
	defer closeAll(streams)
	err = b.inParallel(count, func(_ context.Context, next func() (int, bool)) (err error) {
		for n, more := next(); more && err == nil; n, more = next() {
			params := fmt.Sprintf(`"notifications":{"resourceSubscriptions":["note://user-%d/%s"]},"_meta":{%s}`, n%identities, freshValue(), meta)
			streams[n], err = b.open(r, n, "subscriptions/listen", "", params)
		}
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("%w\nhint: this row needs ulimit -Hn above %d", err, 2*count+100)
	}
	r.sent.requests += count
	r.sent.messages += count
	time.Sleep(300 * time.Millisecond) // the analyzers and the capture lag a little
	after, err := r.memoryKiB("VmRSS")
	return (after - before) / float64(count), err
}
