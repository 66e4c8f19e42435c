package main

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// slowAnalyzer takes a second for each event.
type slowAnalyzer struct{ kinds []traffic.Kind }

func (s *slowAnalyzer) Observe(e *traffic.Event) {
	time.Sleep(time.Second)
	s.kinds = append(s.kinds, e.Kind)
}

func TestSignalEndsTheRunThoughAnalysisIsFarBehind(t *testing.T) {
	for _, c := range []struct {
		events        int
		signal, isCut bool
	}{{600, true, true}, {600, false, false}, {3, true, false}} {
		synctest.Test(t, func(t *testing.T) {
			stop, signal := context.WithCancel(context.Background())
			defer signal()
			analyzer := &slowAnalyzer{}
			r, err := traffic.NewRecorder(traffic.Options{}, &backlogCutter{to: analyzer, overdue: after(stop, catchUpTime)})
			if err != nil {
				t.Fatal(err)
			}
			for range c.events {
				r.Record(&traffic.Event{Kind: traffic.KindMessage})
			}
			if c.signal {
				signal()
			}
			r.Close()
			whole := len(analyzer.kinds) == c.events+2
			if slices.Contains(analyzer.kinds, traffic.KindGap) != c.isCut || whole == c.isCut || analyzer.kinds[len(analyzer.kinds)-1] != traffic.KindEnd {
				t.Errorf("%+v: the analyzer saw %d events", c, len(analyzer.kinds))
			}
		})
	}
}
