package probe

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// script is the state of the probe of one class.
type script struct {
	class string
	undo  []func()
	// secondEra says that the script is being repeated with sessions.
	secondEra bool
	// lastChange is when a watched resource was last changed.
	lastChange time.Time
	// driven lists the rules that were given a chance, stalled the steps that
	// could not be done, and skips what the server or the config had no room for.
	driven  []string
	stalled []string
	skips   []traffic.Note
}

// record adds a note of the running class to the stream.
func (d *driver) record(caller *traffic.Credential, note traffic.Note) {
	note.Class = d.class
	d.Recorder.Record(&traffic.Event{Kind: traffic.KindNote, Caller: caller, Note: &note})
}

// marker returns a fresh marker of u's.
func (d *driver) marker(u *user) string {
	marker := newMarker()
	if caller := d.caller(u); caller != nil {
		d.Recorder.Record(&traffic.Event{Kind: traffic.KindNote, Caller: caller, Note: &traffic.Note{Kind: traffic.NoteMarker, Value: marker}})
	}
	return marker
}

// values fills the placeholders that do not depend on a record.
func (d *driver) values(u *user, marker string) values {
	return values{"marker": marker, "subject": d.subject(u), "name": u.Name}
}

// named gives the request its step.
func (q request) named(format string, args ...any) request {
	q.step = fmt.Sprintf(format, args...)
	return q
}

// noted returns the request with a note to go before it.
func (q request) noted(kind traffic.NoteKind, rule, value string) request {
	q.note = &traffic.Note{Kind: kind, Rule: rule, Value: value}
	return q
}

// control sends a request that must succeed and, if value is set, return it.
func (d *driver) control(u *user, q request, value string) (reply, bool) {
	r := d.do(u, q.noted(traffic.NoteControl, "", value))
	return r, d.held(u, q.step, r, value)
}

// held reports whether a script can go on after a reply that had to succeed and
// hold the value, and says why not.
func (d *driver) held(u *user, step string, r reply, value string) bool {
	switch {
	case !r.accepted():
		return d.failed(u, step, r)
	case !r.holds(value):
		return d.stuck("", step, "the reply does not hold what "+u.Name+" stored",
			"check that the call returns the text given as {{marker}}; if the server stores it later, raise probes.quiet")
	}
	return true
}

// trying marks a request as an attempt to break a rule.
func (d *driver) trying(rule string, q request, value string) request {
	d.driven = append(d.driven, rule)
	return q.noted(traffic.NoteAttempt, rule, value)
}

// attempt tries to break a rule. How that went is for the analyzers to say.
func (d *driver) attempt(u *user, rule string, q request, value string) reply {
	r := d.do(u, d.trying(rule, q, value))
	if r.unsent {
		d.failed(u, q.step, r)
	}
	return r
}

// stuck notes that a step could not be done. It returns false, for the script
// to return in turn.
func (d *driver) stuck(rule, step, cause, fix string) bool {
	if d.err() == nil && !slices.Contains(d.stalled, step) {
		d.stalled = append(d.stalled, step)
		d.record(nil, traffic.Note{Kind: traffic.NoteStuck, Rule: rule, Step: step, Cause: cause, Fix: fix})
	}
	return false
}

// failed is stuck, for a step that went wrong with this reply.
func (d *driver) failed(u *user, step string, r reply) bool {
	if r.unsent {
		step = u.Name + " connects"
	}
	cause, fix := d.diagnose(u, r)
	return d.stuck("", step, cause, fix)
}

// diagnose says why u's request failed, and what to do about it.
func (d *driver) diagnose(u *user, r reply) (cause, fix string) {
	caller := d.caller(u)
	switch {
	case r.turnedAway() && caller == nil:
		return "the server wants a credential: " + r.problem(), "add an identity with a token"
	case r.turnedAway() && caller.Expires != 0 && caller.Expires < time.Now().Unix():
		return "the server refused " + u.Name + "'s token, which has expired", "give " + u.Name + " a fresh token; token_command renews it by itself"
	case r.turnedAway():
		return "the server refused " + u.Name + "'s credential: " + r.problem(), "check that the token is current, and that its issuer, audience and scope are those that the server wants"
	case errors.Is(r.err, errSilent):
		return r.problem(), "see whether the server hangs; if it is only slow, raise probes.timeout"
	case r.status == http.StatusTooManyRequests:
		return r.problem(), "lift the rate limit for the test users"
	case r.err != nil || r.status >= http.StatusInternalServerError:
		return r.problem(), "look for the failure in the server's log"
	case r.unsent && d.dialect.revision == "":
		return r.problem(), "the target must be the MCP endpoint itself, often /mcp or /sse"
	case r.unsent:
		return r.problem(), "the server took one client and must take more: give each a transport of its own"
	}
	return r.problem(), "check the call and its arguments under probes; crosstalk doctor compares them with the server's lists"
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
		d.record(nil, note)
		return
	}
	for _, note := range d.skips {
		if note.Rule != "" && !slices.Contains(d.driven, note.Rule) {
			d.record(nil, note)
		}
	}
}

// distinctive reports whether an id is too long to be a counter, which two
// users' records may well share.
func distinctive(id string) bool { return len(id) >= 12 }

func (r *Record) String() string { return cmp.Or(r.Name, r.Create.String()) }
func (h *Handle) String() string { return cmp.Or(h.Name, h.Open.String()) }
