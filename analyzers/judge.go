package analyzers

import (
	"cmp"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// judge takes the checks' reports, step by step, and gives the verdict.
type judge struct {
	known    *state
	ledger   *ledger
	chooser  chooser
	controls controls
	// tell, if set, is told of a finding once, and again if it becomes certain.
	tell func(finding)
	told map[string]bool
}

// finding is a candidate that stands, with its repeats counted.
type finding struct {
	crossing
	fingerprint string
	// certain says that it is a leak, and not just a question.
	certain bool
}

// newJudge returns a judge that has seen nothing yet.
func newJudge(known *state, tell func(finding)) *judge {
	return &judge{
		known: known, ledger: newLedger(&known.policy), chooser: chooser{recent[sightingOf, int]()},
		controls: controls{known: known}, tell: tell, told: map[string]bool{},
	}
}

// take enters the report of one step.
func (j *judge) take(r *report) {
	for _, e := range j.enter(j.ledger, r) {
		j.announce(e)
	}
}

// doubt records something that could not be seen or settled.
func (j *judge) doubt(d doubt) { j.ledger.doubt(d) }

// note takes a probe's note, before the state does.
func (j *judge) note(e *traffic.Event) { j.controls.note(j.ledger, e) }

// asked takes a call that was sent.
func (j *judge) asked(c *call) { j.controls.asked(c) }

// heard takes a message to a client.
func (j *judge) heard(m *message) { j.controls.heard(m) }

// ended takes a call whose outcome is known.
func (j *judge) ended(c *call) { j.controls.ended(j.ledger, c) }

func (j *judge) enter(l *ledger, r *report) (entered []*entry) {
	for _, c := range r.counts {
		l.tally(c.rule).add(c)
	}
	l.calls.Calls += r.calls.Calls
	l.calls.Attributed += r.calls.Attributed
	l.calls.Background += r.calls.Background
	l.calls.Unattributed += r.calls.Unattributed
	slices.SortStableFunc(r.doubts, func(a, b doubt) int { return cmp.Compare(a.cause, b.cause) })
	for _, d := range r.doubts {
		l.doubt(d)
	}
	for _, s := range r.stalls {
		j.controls.fail(l, s.note, s.cause, s.fix)
	}
	for _, c := range j.chooser.choose(r) {
		if !c.unshared && c.recipient.mayReceive(c.owner) {
			continue
		}
		if e := l.enter(c); e != nil {
			entered = append(entered, e)
		}
	}
	return entered
}

// settled returns a copy of the ledger as it would stand if the run ended now,
// with a last report.
func (j *judge) settled(last *report) *ledger {
	l := j.ledger.clone()
	j.enter(l, last)
	j.controls.conclude(l, false)
	l.recheck()
	return l
}

// announceAll tells of the findings that would stand if the run ended with a last report.
func (j *judge) announceAll(last *report) {
	for _, e := range j.settled(last).sorted() {
		j.announce(e)
	}
}

func (j *judge) announce(e *entry) {
	f := j.ledger.finding(e)
	if wasCertain, told := j.told[f.fingerprint]; j.tell != nil && (!told || f.certain && !wasCertain) {
		j.told[f.fingerprint] = f.certain
		j.tell(f)
	}
}

func (l *ledger) finding(e *entry) finding {
	return finding{e.crossing, e.fingerprint, l.certain(&e.crossing)}
}
