package probe

import (
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// linger is how long after a reply an upstream call may still come.
func (d *driver) linger() time.Duration { return d.lateness + d.lateness/2 + d.Quiet/2 }

func (d *driver) grants() uint64 { return d.Recorder.Count(traffic.KindGrant) }

func (d *driver) upstreamCalls() uint64 { return d.Recorder.Count(traffic.KindUpstream) + d.grants() }

// watchUpstreams waits for a condition on the upstreams, which send no signal.
func (d *driver) watchUpstreams(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); d.Pause(d.Quiet / 20) {
		if time.Now().After(deadline) || d.Interrupted() {
			return false
		}
	}
	return true
}

// settle waits until linger has passed since start and the upstreams have
// fallen silent. It returns when it last saw a call, if it saw one. A server that
// polls its upstream never falls silent, so there is a limit.
func (d *driver) settle(start time.Time, linger time.Duration) (last time.Time) {
	seen := d.upstreamCalls()
	d.watchUpstreams(max(0, linger-time.Since(start))+4*d.Quiet, func() bool {
		if now := d.upstreamCalls(); now != seen {
			seen, last = now, time.Now()
		}
		return time.Since(start) >= linger && time.Since(last) >= d.Quiet
	})
	return last
}

// bracket runs send between a note and the quiet that ends it.
func (d *driver) bracket(u *user, note traffic.Note, send func() time.Duration) {
	var caller *traffic.Credential
	if u != nil {
		caller = d.Caller(u)
	}
	d.Record(caller, note)
	linger := send()
	d.settle(time.Now(), linger)
	if !d.Interrupted() {
		d.Record(caller, traffic.Note{Kind: traffic.NoteQuiet, Step: note.Step})
	}
}
