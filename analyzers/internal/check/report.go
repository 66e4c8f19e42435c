package check

import (
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Report is what the checks make of one step of the traffic.
type Report struct {
	Candidates []Candidate
	// Excuses holds the sightings that a check can explain without a finding, or
	// will judge later. They are ranked like candidates.
	Excuses []Candidate
	// Recast, if its rule is set, is the rule of all that ranks lower in its event.
	Recast Candidate
	Counts []Count
	Doubts []track.Doubt
	Stalls []Stall
	Calls  UpstreamCalls
	// Swept says how a sweep's operations fared, if nothing crossed. It is set only by a Settle hook.
	Swept map[string]Swept
	// SettleNow asks for the findings that wait for the end of the run to be shown now.
	SettleNow bool
}

// UpstreamCalls counts the calls that reached the upstreams, by who caused them.
type UpstreamCalls struct{ Calls, Attributed, Background, Unattributed int }

// Count is what one step adds to how far a rule has been exercised.
type Count struct {
	Rule    string
	Checked int
	Watched *track.User
	Tried   bool
	// Refused is a refused attempt, which counts as Tried once it has Held.
	Refused *track.Call
	Remark  string
}

// Stall is a step of a probe that proved nothing.
type Stall struct {
	Note       *traffic.Note
	Cause, Fix string
}

// Reset empties the report for the next step.
func (r *Report) Reset() {
	*r = Report{Counts: r.Counts[:0]}
}

// Cross reports something of the owner's reaching the recipient, which the
// policy may allow.
func (r *Report) Cross(c Candidate) { r.Candidates = append(r.Candidates, c) }

// Breach reports a fault that is one whoever may share with whom.
func (r *Report) Breach(c Candidate) {
	c.Unshared = true
	r.Cross(c)
}

// crossAll reports every hit in a message under one rule.
func (r *Report) crossAll(rule string, m *track.Message, on Grounds) {
	for _, h := range m.HitsAndBeside() {
		c := crossingOf(&h, rule, m)
		c.Grounds = on
		r.Cross(c)
	}
}

// excuse keeps lower ranks from reporting what a message holds of one user's.
func (r *Report) excuse(rule string, m *track.Message, whose *track.User) {
	r.Excuses = append(r.Excuses, Candidate{Rule: rule, About: Sighting{m.Event.Seq, whose}})
}

// excuseAll is excuse for every hit in a message.
func (r *Report) excuseAll(rule string, m *track.Message) {
	for _, h := range m.HitsAndBeside() {
		r.excuse(rule, m, h.Owner)
	}
}

// Checked counts a message or call that a rule was applied to.
func (r *Report) Checked(rule string) { r.checkedMany(rule, 1) }

// checkedMany is checked for n calls that are alike.
func (r *Report) checkedMany(rule string, n int) {
	r.Counts = append(r.Counts, Count{Rule: rule, Checked: n})
}

// Watched records that a user got their own traffic of a rule's kind.
func (r *Report) Watched(rule string, u *track.User) {
	r.Counts = append(r.Counts, Count{Rule: rule, Watched: u})
}

// Tried records that the server held against an attempt to break a rule.
func (r *Report) Tried(rule string) { r.Counts = append(r.Counts, Count{Rule: rule, Tried: true}) }

// refused records an attempt that was seen, and not made by a probe with its controls.
func (r *Report) refused(rule string, c *track.Call) {
	r.Counts = append(r.Counts, Count{Rule: rule, Refused: c})
}

// remark qualifies a rule's verdict.
func (r *Report) remark(rule, text string) {
	r.Counts = append(r.Counts, Count{Rule: rule, Remark: text})
}

// Doubt records something that could not be seen or settled.
func (r *Report) Doubt(d track.Doubt) { r.Doubts = append(r.Doubts, d) }

// gap is a doubt that matters only to rules that were exercised.
func (r *Report) gap(cause, fix string, affects ...string) {
	r.Doubt(track.Doubt{Cause: cause, Fix: fix, Affects: affects})
}

// stuck records that a probe's step proved nothing.
func (r *Report) stuck(note *traffic.Note, cause, fix string) {
	r.Stalls = append(r.Stalls, Stall{note, cause, fix})
}
