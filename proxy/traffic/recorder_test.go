package traffic

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestObserversSeeEveryEventInOrder(t *testing.T) {
	var first, second collected
	r := newRecorder(t, Options{}, &first, &second)
	const writers, each = 8, 2000
	var wg sync.WaitGroup
	for writer := range writers {
		wg.Go(func() {
			for i := range each {
				r.Record(&Event{Kind: KindMessage, Source: writer, Status: i})
			}
		})
	}
	wg.Wait()
	r.Flush()
	equal(t, len(first), 1+writers*each)
	equal(t, r.Count(KindMessage), writers*each)
	r.Close()
	r.Record(&Event{Kind: KindMessage})
	r.Flush()

	equal(t, []Kind{first[0].Kind, first[len(first)-1].Kind}, []Kind{KindStart, KindEnd})
	var next [writers]int
	for i, e := range first {
		if e.Seq != uint64(i+1) || e != second[i] || e.Time.IsZero() || e.Kind == KindMessage && e.Status != next[e.Source] {
			t.Fatalf("event %d is %s", i, asJSON(e))
		}
		if e.Kind == KindMessage {
			next[e.Source]++
		}
	}
}

func TestSlowObserverSlowsTheTapAndLosesNothing(t *testing.T) {
	for size, bound := range map[int]int64{0: 2 * maxQueued, 1 << 20: 2 * maxQueuedBytes >> 20} {
		synctest.Test(t, func(t *testing.T) {
			release := make(chan struct{})
			var recorded, seen atomic.Int64
			r := newRecorder(t, Options{}, observerFunc(func(*Event) { <-release; seen.Add(1) }))
			body := make([]byte, size)
			go func() {
				for range 4 * bound {
					r.Record(&Event{Kind: KindMessage, Body: body})
					recorded.Add(1)
				}
				r.Close()
			}()
			synctest.Wait()
			if n := recorded.Load(); n == 0 || n > bound {
				t.Errorf("%d events of %d bytes are waiting, want at most %d", n, size, bound)
			}
			close(release)
			r.queue.wait()
			equal(t, seen.Load(), 4*bound+2)
		})
	}
}

func TestCaptureDoesNotWaitForTheOtherObservers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		var recorded, captured atomic.Int64
		r := newRecorder(t, Options{Capture: observerFunc(func(*Event) { captured.Add(1) })}, observerFunc(func(*Event) { <-release }))
		go func() {
			for range 4 * maxQueued {
				r.Record(&Event{Kind: KindMessage})
				recorded.Add(1)
			}
			r.Close()
		}()
		time.Sleep(time.Second)
		equal(t, []any{recorded.Load() >= maxQueued-1, captured.Load()}, []any{true, 1 + recorded.Load()})
		close(release)
		r.queue.wait()
		equal(t, captured.Load(), 4*maxQueued+2)
	})
}

func TestPanickingObserverIsAGapForTheOthers(t *testing.T) {
	for _, flushed := range []bool{true, false} {
		var events collected
		r := newRecorder(t, Options{}, observerFunc(func(e *Event) {
			if e.Kind == KindMessage {
				panic("bug")
			}
		}), &events)
		r.Record(&Event{Kind: KindMessage})
		r.Record(&Event{Kind: KindMessage})
		if flushed {
			r.Flush()
		}
		r.Close()
		equal(t, len(events), 5)
		equal(t, r.Count(KindGap), 1)
		equal(t, []any{events[4].Kind, events[4].Seq}, []any{KindEnd, uint64(5)})
	}
}

func TestRunAndNotesAreRedacted(t *testing.T) {
	var events collected
	r := newRecorder(t, Options{Run: Run{Target: "http://localhost/mcp?token=hunter22", Command: "crosstalk probe --target 'http://localhost/mcp?token=hunter22'"}}, &events)
	note := &Note{Kind: NoteAttempt, Value: aliceJWT, Cause: "refused hunter22"}
	r.Record(&Event{Kind: KindNote, Note: note})
	r.Close()
	absent(t, asJSON(events), "hunter22", aliceJWT)
	equal(t, []string{events[1].Note.Value, note.Value}, []string{placeholder(aliceJWT), aliceJWT})
	equal(t, events[0].Run.Command, "crosstalk probe --target 'http://localhost/mcp?token="+placeholder("hunter22")+"'")
}

func TestSecretCannotBePrinted(t *testing.T) {
	s := NewSecret("hunter2")
	holder := struct{ Exported, hidden Secret }{s, s}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		absent(t, fmt.Sprintf(verb+verb+verb, s, &s, holder), "hunter2", fmt.Sprintf("%x", "hunter2"))
	}
	equal(t, asJSON(holder), `{"Exported":"[secret]"}`)
	equal(t, s.Reveal()+Secret{}.Reveal(), "hunter2")
}

func TestBadOptions(t *testing.T) {
	for want, opts := range map[string]Options{
		"no name":      {Issuers: []Issuer{{JWKS: "http://localhost"}}},
		"listed twice": {Issuers: []Issuer{{Name: "a"}, {Name: "b", SameAs: []string{"a/"}}}},
		"not an http":  {Issuers: []Issuer{{Name: "a", JWKS: "keys.json"}}},
		"invalid name": {Headers: []string{"X-Api-Key: hunter2"}},
	} {
		_, err := NewRecorder(opts)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "\nhint: ") || strings.Contains(text, "hunter2") {
			t.Errorf("got %v, want %q and a hint", err, want)
		}
	}
}
