package capture

import (
	"container/heap"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A batch is large enough that handing it over costs little, and small enough
// that hundreds of inputs can each have a few.
const (
	batchEvents = 256
	batchBytes  = 128 << 10
)

// An item is an event on its way from an input.
type item struct {
	event *event
	// recording tells apart the recordings that were joined into one file.
	recording int
	size      int
}

// A feed decodes one input ahead of the observer.
type feed struct {
	batches chan []item
	done    chan struct{}
	err     error // set before batches is closed
	batch   []item
	index   int
}

func newFeed(produce func(emit func(item) bool) error) *feed {
	f := &feed{batches: make(chan []item, 2), done: make(chan struct{})}
	go func() {
		defer close(f.batches)
		var batch []item
		size := 0
		send := func() bool {
			select {
			case f.batches <- batch:
				batch, size = make([]item, 0, batchEvents), 0
				return true
			case <-f.done:
				return false
			}
		}
		f.err = produce(func(it item) bool {
			batch, size = append(batch, it), size+it.size
			return len(batch) < batchEvents && size < batchBytes || send()
		})
		if len(batch) > 0 {
			send()
		}
	}()
	return f
}

// fill reports whether the feed has another item.
func (f *feed) fill() bool {
	if len(f.batch) == 0 {
		f.batch = <-f.batches
	}
	return len(f.batch) > 0
}

// stop does not wait, since the feed may be blocked on a pipe.
func (f *feed) stop() { close(f.done) }

// feedHeap has on top the feed whose next event is the earliest. Starts come
// before all else, since they hold the policies by which the rest is judged.
type feedHeap []*feed

func (h feedHeap) Len() int      { return len(h) }
func (h feedHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *feedHeap) Push(f any)   { *h = append(*h, f.(*feed)) }

func (h feedHeap) Less(i, j int) bool {
	a, b := h[i].batch[0].event, h[j].batch[0].event
	if first := a.Kind == traffic.KindStart; first != (b.Kind == traffic.KindStart) {
		return first
	}
	order := a.Time.Compare(b.Time)
	return order < 0 || order == 0 && h[i].index < h[j].index
}

func (h *feedHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func merge(feeds []*feed, to traffic.Observer) error {
	var waiting feedHeap
	for i, f := range feeds {
		if f.index = i; f.fill() {
			heap.Push(&waiting, f)
		} else if f.err != nil {
			return f.err
		}
	}
	timeline := numbering{inputs: len(feeds), sources: map[origin]int{}}
	for len(waiting) > 0 {
		f := waiting[0]
		it := f.batch[0]
		f.batch = f.batch[1:]
		timeline.place(f.index, it)
		to.Observe(it.event)
		switch {
		case f.fill():
			heap.Fix(&waiting, 0)
		case f.err != nil:
			return f.err
		default:
			heap.Pop(&waiting)
		}
	}
	return nil
}

// numbering gives events their place in the merged timeline.
type numbering struct {
	inputs int
	seq    uint64
	// sources numbers, after the inputs themselves, the further recordings within them.
	sources map[origin]int
}

type origin struct{ input, recording, source int }

// ownBits is how much of an Exchange or Conn number stays; Source goes above it.
const ownBits = 40

func (n *numbering) place(input int, it item) {
	e := it.event
	first := it.recording <= 1
	if n.inputs == 1 && first {
		// Keeping Seq lets the evidence of a finding be looked up in the file.
		n.seq = max(n.seq+1, e.Seq)
		e.Seq = n.seq
		return
	}
	source := input + 1
	if !first || e.Source != 0 {
		from := origin{input, it.recording, e.Source}
		if source = n.sources[from]; source == 0 {
			source = n.inputs + len(n.sources) + 1
			n.sources[from] = source
		}
	}
	n.seq++
	e.Seq, e.Source = n.seq, source
	e.Exchange, e.Conn = apart(e.Exchange, source), apart(e.Conn, source)
}

func apart(number uint64, source int) uint64 {
	if number == 0 {
		return 0
	}
	return uint64(source)<<ownBits | number&(1<<ownBits-1)
}
