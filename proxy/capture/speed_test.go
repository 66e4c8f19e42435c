package capture

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// typicalRun has calls with 300 B requests and 1 KB replies.
func typicalRun(calls int) []*event {
	events := run(epoch, 61*time.Microsecond+7, slices.Repeat([]*credential{alice, bob}, calls/2)...)
	for _, e := range events {
		words := 4
		if e.Kind == traffic.KindResponse {
			words = 20
		}
		e.Body = []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + strings.Repeat("The order left the warehouse on Monday morning. ", words) + `"}]}}`)
	}
	return events
}

func BenchmarkWriteEvent(b *testing.B) {
	events := typicalRun(1000)
	w, err := Create(os.DevNull, false, nil)
	if err != nil {
		b.Fatal(err)
	}
	defer w.Close()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		w.Observe(events[i%len(events)])
	}
}

func BenchmarkReadEvents(b *testing.B) {
	events := typicalRun(10_000)
	file := encode(events)
	b.SetBytes(int64(len(file)))
	b.ReportAllocs()
	for b.Loop() {
		if err := Read([]Input{{Reader: strings.NewReader(file)}}, ReadOptions{}, observerFunc(func(*event) {})); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(events)), "ns/event")
}
