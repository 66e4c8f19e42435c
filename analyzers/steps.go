package analyzers

import (
	"fmt"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// steps passes each step of the traffic from the state to the checks, and their
// report to the judge.
type steps struct{ *Audit }

func (s steps) event(e *traffic.Event, x *exchange) {
	if e.Kind == traffic.KindNote {
		s.judge.note(e)
	}
	s.step(func(k *check) {
		if k.event != nil {
			k.event(e, x)
		}
	})
}

func (s steps) asked(c *call) {
	s.judge.asked(c)
	s.step(func(k *check) { pass(k.asked, c) })
}

func (s steps) heard(m *message) {
	s.judge.heard(m)
	s.step(func(k *check) { pass(k.heard, m) })
}

func (s steps) ended(c *call) {
	s.judge.ended(c)
	s.step(func(k *check) { pass(k.ended, c) })
}

func (s steps) reached(u *upstreamCall) { s.step(func(k *check) { pass(k.upstream, u) }) }

func (s steps) doubt(d doubt) { s.judge.doubt(d) }

func pass[T any](hook func(T), subject T) {
	if hook != nil {
		hook(subject)
	}
}

// step runs every check, and has the judge take their report.
func (a *Audit) step(run func(*check)) {
	a.runChecks(run)
	settleNow := a.out.settleNow
	a.judge.take(&a.out)
	if a.out.reset(); settleNow {
		a.announceAll()
	}
}

func (a *Audit) runChecks(run func(*check)) {
	for i := range a.checks {
		func() {
			defer a.survive(a.checks[i].class)
			run(&a.checks[i])
		}()
	}
}

// settle returns the report on what follows if the run ends here. The caller resets it.
func (a *Audit) settle() *report {
	a.runChecks(func(k *check) {
		if k.settle != nil {
			k.settle()
		}
	})
	return &a.out
}

// announceAll tells OnFinding of the findings that wait for the end of the run.
func (a *Audit) announceAll() {
	if a.options.OnFinding != nil {
		a.judge.announceAll(a.settle())
		a.out.reset()
	}
}

// survive turns a panic into a gap, so that one faulty analyzer neither stops
// the traffic nor lets its rules pass. It must be deferred.
func (a *Audit) survive(class string) {
	cause := recover()
	if cause == nil {
		return
	}
	const fix = "this is a fault in the analyzer; report it, with a capture if you can share one"
	if class == "" {
		a.gap(fmt.Sprintf("an event could not be analysed: %.200v", cause), fix)
		return
	}
	a.out.doubt(doubt{cause: fmt.Sprintf("the %s analyzer failed: %.200v", class, cause), fix: fix, affects: []string{class}, firm: true})
}
