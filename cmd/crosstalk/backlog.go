package main

import (
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// catchUpTime is how long the analyzers may stay behind once a signal has come.
const catchUpTime = 5 * time.Second

// backlogCutter passes events to the analyzers until they are too far behind for a
// run that is being stopped. The rest is a gap, and is in the capture all the same.
type backlogCutter struct {
	to traffic.Observer
	// overdue is closed catchUpTime after the signal.
	overdue <-chan struct{}
	cut     bool
}

func (b *backlogCutter) Observe(e *traffic.Event) {
	select {
	case <-b.overdue:
		if !b.cut && time.Since(e.Time) > catchUpTime {
			b.cut = true
			b.to.Observe(&traffic.Event{Seq: e.Seq, Time: e.Time, Kind: traffic.KindGap, Gap: &traffic.Gap{
				Cause: "the run was stopped before the analyzers had caught up with the traffic",
				Fix:   "record with --capture, and give that file to crosstalk audit",
			}})
		}
	default:
	}
	if !b.cut || e.Kind == traffic.KindEnd {
		b.to.Observe(e)
	}
}
