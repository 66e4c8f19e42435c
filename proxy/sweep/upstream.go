package sweep

import (
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// delegate has users make the same read one at a time, whether or not it works,
// so that the credential that reaches an upstream has one possible cause.
func (s *sweeper) delegate(op *operation) {
	if len(s.o.Probe.Upstreams) == 0 {
		return
	}
	a, b := s.Users[0], s.Users[1]
	c := s.prepare(a, newUse(op, nil), cast{}, nil)
	if len(op.uses) > 0 && op.uses[0].subject() == nil {
		c = s.prepare(a, op.uses[0], op.uses[0].standingCast(a), nil)
	}
	for _, sl := range op.Slots {
		if _, given := c.values[sl.Path]; c.values != nil && !given && sl.Required && sl.Refers() && sl.Type == "string" && len(sl.Examples) == 0 && sl.Fits("1") {
			c.values[sl.Path] = toolmodel.Several{"1"} // many an API takes only numbers, whatever the schema says
		}
	}
	for _, u := range []*user{a, b, a} {
		s.leg(u, true, func() { s.send(u, c, nil) })
	}
}

// leg runs a call between the notes that say that only one user is calling, if there are upstreams.
func (s *sweeper) leg(u *user, wanted bool, call func()) {
	if len(s.o.Probe.Upstreams) == 0 || !wanted || s.spent() {
		call()
		return
	}
	count := func() uint64 { return s.Recorder.Count(traffic.KindUpstream) + s.Recorder.Count(traffic.KindGrant) }
	s.Record(s.Caller(u), traffic.Note{Kind: traffic.NoteLeg})
	seen := count()
	call()
	// A server that polls its upstream never falls silent.
	for waits := 0; seen != count() && waits < 8; waits++ {
		seen = count()
		s.Pause(s.Quiet / 2)
	}
	s.Record(s.Caller(u), traffic.Note{Kind: traffic.NoteQuiet})
}
