package probe

import (
	"cmp"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// script is the state of the probe of one class.
type script struct {
	// secondEra says that the script is being repeated with sessions.
	secondEra bool
	// lastChange is when a watched resource was last changed.
	lastChange time.Time
	// driven lists the rules that were given a chance, stalled the steps that
	// could not be done, and skips what the server or the config had no room for.
	driven   []string
	stalled  []string
	skips    []traffic.Note
	controls []func()
}

// control sends a request that must succeed and, if value is set, return it.
func (d *driver) control(u *user, q request, value string) (reply, bool) {
	r := d.Do(u, q.Noted(traffic.NoteControl, "", value))
	return r, d.held(u, q.Step, r, value)
}

// controlAround is a control that repeatControls sends again, after the attempts.
func (d *driver) controlAround(u *user, q request, value string) bool {
	_, ok := d.control(u, q, value)
	if ok {
		d.controls = append(d.controls, func() { d.control(u, q, value) })
	}
	return ok
}

func (d *driver) repeatControls() {
	for _, control := range d.controls {
		control()
	}
	d.controls = nil
}

// held reports whether a script can go on after a reply that had to succeed and
// hold the value, and says why not.
func (d *driver) held(u *user, step string, r reply, value string) bool {
	switch {
	case !r.Accepted():
		return d.failed(u, step, r)
	case !r.Holds(value):
		return d.stuck("", step, "the reply does not hold what "+u.Name+" stored",
			"check that the call returns the text given as {{marker}}; if the server stores it later, raise probes.quiet")
	}
	return true
}

// trying marks a request as an attempt to break a rule.
func (d *driver) trying(rule string, q request, value string) request {
	d.driven = append(d.driven, rule)
	return q.Noted(traffic.NoteAttempt, rule, value)
}

// attemptOnce tries to break a rule. How that went is for the analyzers to say.
func (d *driver) attemptOnce(u *user, rule string, q request, value string) reply {
	r := d.Do(u, d.trying(rule, q, value))
	if r.Unsent {
		d.failed(u, q.Step, r)
	}
	return r
}

// attempt is attemptOnce, and once more unless the reply held the owner's marker:
// a passing fault looks like a refusal, but seldom comes out the same twice.
func (d *driver) attempt(u *user, rule string, q request, value, marker string) reply {
	r := d.attemptOnce(u, rule, q, value)
	if r.Err != nil || r.Unsent || marker != "" && r.Holds(marker) {
		return r
	}
	return d.attemptOnce(u, rule, q, value)
}

// acceptedInTwo sends an attempt, and once more if it is not accepted.
func acceptedInTwo(send func() reply) bool {
	if send().Accepted() {
		return true
	}
	return send().Accepted()
}

// stuck notes that a step could not be done. It returns false, for the script
// to return in turn.
func (d *driver) stuck(rule, step, cause, fix string) bool {
	if d.Err() == nil && !slices.Contains(d.stalled, step) {
		d.stalled = append(d.stalled, step)
		d.Record(nil, traffic.Note{Kind: traffic.NoteStuck, Rule: rule, Step: step, Cause: cause, Fix: fix})
	}
	return false
}

// failed is stuck, for a step that went wrong with this reply.
func (d *driver) failed(u *user, step string, r reply) bool {
	if r.Unsent {
		step = u.Name + " connects"
	}
	cause, fix := d.Diagnose(u, r)
	return d.stuck("", step, cause, fix)
}

// skip notes that a rule, or with no rule the class, had no chance here. It
// counts only if no other record or era gives it one.
func (d *driver) skip(rule, cause, fix string) {
	if !slices.ContainsFunc(d.skips, func(n traffic.Note) bool { return n.Rule == rule }) {
		d.skips = append(d.skips, traffic.Note{Kind: traffic.NoteSkip, Rule: rule, Cause: cause, Fix: fix})
	}
}

func (d *driver) reportSkips() {
	if len(d.driven) == 0 && len(d.stalled) == 0 && len(d.skips) > 0 {
		// With nothing driven, the first reason is the reason of the class.
		note := d.skips[0]
		note.Rule = ""
		d.Record(nil, note)
		return
	}
	for _, note := range d.skips {
		if note.Rule != "" && !slices.Contains(d.driven, note.Rule) {
			d.Record(nil, note)
		}
	}
}

// distinctive reports whether an id is too long to be a counter, which two
// users' records may well share.
func distinctive(id string) bool { return len(id) >= 12 }

func (r *Record) String() string { return cmp.Or(r.Name, r.Create.String(), "record") }
func (h *Handle) String() string { return cmp.Or(h.Name, h.Open.String()) }
