package analyzers

import (
	"fmt"
	"net/http"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// session is whose a session is.
type session struct {
	owner *user
	// seq is where the server issued it; 0 if that has not been seen.
	seq uint64
	// early holds an accepted call from before that, which happens only where
	// recordings were merged.
	early *call
}

// sessions watches for a session that serves more than one user.
type sessions struct {
	env
	byID *memo[string, *session]
}

func sessionCheck(in env) check {
	s := &sessions{env: in, byID: remember[string, *session](in.known, keepThings, "sessions", "session")}
	return check{class: "session", event: s.event, heard: s.heard, ended: s.ended, settle: s.settle}
}

func (s *sessions) event(e *traffic.Event, x *exchange) {
	if x == nil || e.Session == "" || x.user == nil || x.request.Transport == traffic.Stdio ||
		e.Kind != traffic.KindMessage && (e.Kind != traffic.KindResponse || statusOutcome(e.Status) != accepted) {
		return
	}
	// A server that names a session in its reply knows it, even if the recording
	// began after it was issued.
	issued := x.request.Session != e.Session
	switch known := obtain(s.byID, e.Session); {
	case known.seq == 0:
		known.seq, known.owner = e.Seq, x.user
		if early := known.early; early != nil && early.user != x.user {
			s.borrowed(early, known, early.taken())
		}
		known.early = nil
	case issued && known.owner.known() && x.user.known() && known.owner != x.user:
		summary := fmt.Sprintf("the server gave %s the session that it had given %s", x.user, known.owner)
		s.out.cross(crossing{
			rule: "session/borrowed", owner: known.owner, recipient: x.user, basis: Protocol, summary: summary,
			evidence: []Evidence{known.issue(), received(e, x.user, summary, "")},
		})
	}
}

func (known *session) issue() Evidence {
	return given(known.seq, known.owner, "was given the session", "")
}

// foreign returns the session that a call presents, if that is another user's.
func (s *sessions) foreign(c *call) *session {
	// A probe that makes no attempt of it has found that the server takes any id.
	if c.event.Session == "" || c.user == nil || s.known.notes.class == "session" && c.note == nil {
		return nil
	}
	if known, _ := s.byID.get(c.event.Session); known != nil && known.owner.known() && known.owner != c.user {
		return known
	}
	return nil
}

// heard claims what comes through a borrowed session, which is only its consequence.
func (s *sessions) heard(m *message) {
	if m.succeeds() && s.foreign(m.call) != nil && m.call.user != m.to {
		s.out.excuseAll("session/borrowed", m)
	}
}

func (s *sessions) ended(c *call) {
	if c.event.Session == "" || c.user == nil || c.event.Transport == traffic.Stdio {
		return
	}
	l, rule := s.out, sessionRule(c)
	known := obtain(s.byID, c.event.Session)
	if known.seq == 0 {
		if c.outcome == accepted && s.known.merged && known.early == nil {
			known.early = c
		}
		return
	}
	l.checked(rule)
	if !known.owner.known() && c.user.known() && c.outcome == accepted {
		known.owner = c.user // it was issued to nobody, and is its first user's
	}
	switch foreign := s.foreign(c); {
	case foreign == nil && c.outcome == accepted:
		l.exercised(rule, c.user)
	case foreign == nil:
	case c.outcome == refused:
		l.tried(rule)
	case c.outcome == accepted || c.outcome == unanswered && c.exchange.status == http.StatusAccepted:
		s.borrowed(c, foreign, s.known.acceptance(c))
	}
}

func sessionRule(c *call) string {
	if c.event.Caller == nil {
		return "session/anonymous"
	}
	return "session/borrowed"
}

func (s *sessions) borrowed(c *call, known *session, evidence []Evidence) {
	if known.owner.known() {
		s.out.cross(crossing{
			rule: sessionRule(c), owner: known.owner, recipient: c.user, basis: Protocol, evidence: append(evidence, known.issue()),
			summary: fmt.Sprintf("the server accepted %s from %s in %s's session", c.origin.what, c.user, known.owner),
		})
	}
}

// settle reports the requests that the server took with a 202 and whose replies,
// if any, went to a stream that was not recorded.
func (s *sessions) settle() {
	for _, c := range s.known.wire.unanswered() {
		if known := s.foreign(c); known != nil && c.outcome == pending && c.exchange.status == http.StatusAccepted {
			s.borrowed(c, known, c.taken())
		}
	}
}
