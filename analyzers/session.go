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
	audit *Audit
	byID  *memo[string, *session]
}

func sessionCheck(a *Audit) check {
	s := &sessions{audit: a, byID: remember[string, *session](a, keepThings, "sessions", "session")}
	return check{class: "session", event: s.event, heard: s.heard, ended: s.ended, settle: s.settle}
}

func (s *sessions) event(e *traffic.Event) {
	x := s.audit.wire.exchanges[e.Exchange]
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
			s.borrowed(s.audit.ledger, early, known, early.taken())
		}
		known.early = nil
	case issued && known.owner.known() && x.user.known() && known.owner != x.user:
		summary := fmt.Sprintf("the server gave %s the session that it had given %s", x.user, known.owner)
		s.audit.ledger.cross(crossing{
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
	if c.event.Session == "" || c.user == nil || s.audit.probe.class == "session" && c.note == nil {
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
		m.claim()
	}
}

func (s *sessions) ended(c *call) {
	if c.event.Session == "" || c.user == nil || c.event.Transport == traffic.Stdio {
		return
	}
	l, rule := s.audit.ledger, sessionRule(c)
	known := obtain(s.byID, c.event.Session)
	if known.seq == 0 {
		if c.outcome == accepted && s.audit.merged && known.early == nil {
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
		s.borrowed(l, c, foreign, s.audit.acceptance(c))
	}
}

// taken is the evidence of a call that was accepted by its HTTP status.
func (c *call) taken() []Evidence {
	e := c.evidence()
	e.Summary, e.Crossing = fmt.Sprintf("%s, and the server answered %d", e.Summary, c.exchange.status), true
	return []Evidence{e}
}

func sessionRule(c *call) string {
	if c.event.Caller == nil {
		return "session/anonymous"
	}
	return "session/borrowed"
}

func (s *sessions) borrowed(l *ledger, c *call, known *session, evidence []Evidence) {
	if known.owner.known() {
		l.cross(crossing{
			rule: sessionRule(c), owner: known.owner, recipient: c.user, basis: Protocol, evidence: append(evidence, known.issue()),
			summary: fmt.Sprintf("the server accepted %s from %s in %s's session", c.origin.what, c.user, known.owner),
		})
	}
}

// settle reports the requests that the server took with a 202 and whose replies,
// if any, went to a stream that was not recorded.
func (s *sessions) settle(l *ledger) {
	for _, c := range s.audit.wire.unanswered() {
		if known := s.foreign(c); known != nil && c.outcome == pending && c.exchange.status == http.StatusAccepted {
			s.borrowed(l, c, known, c.taken())
		}
	}
}
