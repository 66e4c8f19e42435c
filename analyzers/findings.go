package analyzers

import "github.com/crosstalk/crosstalk/proxy/traffic"

// report is what the checks make of one step of the traffic.
type report struct {
	candidates []crossing
	// excuses holds the sightings that a check can explain without a finding, or
	// will judge later. They are ranked like candidates.
	excuses []crossing
	// recast, if its rule is set, is the rule of all that ranks lower in its event.
	recast crossing
	counts []ruleCount
	doubts []doubt
	stalls []stall
	calls  UpstreamCalls
	// settleNow asks for the findings that wait for the end of the run to be shown now.
	settleNow bool
}

// ruleCount is what one step adds to how far a rule has been exercised.
type ruleCount struct {
	rule    string
	checked int
	watched *user
	tried   bool
	remark  string
}

// stall is a step of a probe that proved nothing.
type stall struct {
	note       *traffic.Note
	cause, fix string
}

// reset empties the report for the next step.
func (r *report) reset() {
	*r = report{counts: r.counts[:0]}
}

// cross reports something of the owner's reaching the recipient, which the
// policy may allow.
func (r *report) cross(c crossing) { r.candidates = append(r.candidates, c) }

// report reports a fault that is one whoever may share with whom.
func (r *report) report(c crossing) {
	c.unshared = true
	r.cross(c)
}

// crossAll reports every hit in a message under one rule.
func (r *report) crossAll(rule string, m *message, on grounds) {
	for i := range m.hits {
		c := crossingOf(&m.hits[i], rule, m)
		c.grounds = on
		r.cross(c)
	}
}

// excuse keeps lower ranks from reporting what a message holds of one user's.
func (r *report) excuse(rule string, m *message, whose *user) {
	r.excuses = append(r.excuses, crossing{rule: rule, about: sightingOf{m.event.Seq, whose}})
}

// excuseAll is excuse for every hit in a message.
func (r *report) excuseAll(rule string, m *message) {
	for _, h := range m.hits {
		r.excuse(rule, m, h.owner)
	}
}

// checked counts a message or call that a rule was applied to.
func (r *report) checked(rule string) { r.checkedMany(rule, 1) }

// checkedMany is checked for n calls that are alike.
func (r *report) checkedMany(rule string, n int) {
	r.counts = append(r.counts, ruleCount{rule: rule, checked: n})
}

// exercised records that a user got their own traffic of a rule's kind.
func (r *report) exercised(rule string, u *user) {
	r.counts = append(r.counts, ruleCount{rule: rule, watched: u})
}

// tried records that the server held against an attempt to break a rule.
func (r *report) tried(rule string) { r.counts = append(r.counts, ruleCount{rule: rule, tried: true}) }

// remark qualifies a rule's verdict.
func (r *report) remark(rule, text string) {
	r.counts = append(r.counts, ruleCount{rule: rule, remark: text})
}

// doubt records something that could not be seen or settled.
func (r *report) doubt(d doubt) { r.doubts = append(r.doubts, d) }

// gap is a doubt that matters only to rules that were exercised.
func (r *report) gap(cause, fix string, affects ...string) {
	r.doubt(doubt{cause: cause, fix: fix, affects: affects})
}

// stuck records that a probe's step proved nothing.
func (r *report) stuck(note *traffic.Note, cause, fix string) {
	r.stalls = append(r.stalls, stall{note, cause, fix})
}
