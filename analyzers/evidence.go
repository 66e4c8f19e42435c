package analyzers

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var server = Party{Role: RoleServer}

func party(u *user) Party {
	if !u.known() {
		return Party{Role: RoleCaller, Name: "nobody"}
	}
	return Party{Role: RoleCaller, Name: u.name}
}

// sent is the evidence of something that a user sent. Did completes a sentence
// that starts with the user's name.
func sent(seq uint64, u *user, did, quote string) Evidence {
	return Evidence{Seq: seq, Summary: u.String() + " " + did, From: party(u), To: server, Excerpt: quote}
}

// given is the evidence of something that a user was given.
func given(seq uint64, u *user, did, quote string) Evidence {
	return Evidence{Seq: seq, Summary: u.String() + " " + did, From: server, To: party(u), Excerpt: quote}
}

// received is the evidence of the event in which something crossed.
func received(e *traffic.Event, u *user, summary, focus string) Evidence {
	return reached(e.Seq, u, summary, view(e.Body), focus)
}

func reached(seq uint64, u *user, summary, body, focus string) Evidence {
	e := Evidence{Seq: seq, Summary: summary, From: server, To: party(u), Excerpt: excerpt(body, focus), Crossing: true}
	if strings.Contains(e.Excerpt, focus) {
		e.Focus = clone(focus)
	}
	return e
}

func (c *call) evidence() Evidence {
	did := "called " + c.origin.what
	if c.method != "tools/call" {
		did = "sent " + c.origin.what
	}
	return sent(c.event.Seq, c.user, did, excerpt(cmp.Or(c.arguments, c.raw), ""))
}

// acceptance is the evidence that the server accepted a call that it should not have.
func (a *Audit) acceptance(c *call) []Evidence {
	focus := ""
	if c.note != nil {
		focus = c.note.Value
	}
	return []Evidence{c.evidence(), received(a.now, c.user, "the server accepted it", focus)}
}

// crossing describes something of the owner's in a message. Basis is how it is
// known to be hers, and proof the evidence of that.
func (m *message) crossing(rule string, owner *user, basis Basis, summary, focus string, proof ...Evidence) crossing {
	if m.rule != "" {
		rule = m.rule
	}
	if m.call != nil {
		proof = append(proof, m.call.evidence())
	} else if m.exchange.resumed() {
		proof = append(proof, sent(m.exchange.request.Seq, m.to, "resumed a stream after event "+brief(m.exchange.request.EventID), ""))
	}
	got := reached(m.event.Seq, m.to, m.to.String()+" got "+m.what(), m.raw, focus)
	return crossing{rule: rule, owner: owner, recipient: m.to, place: m.place(), basis: basis, summary: summary, evidence: append(proof, got)}
}

// crossing turns a hit into a crossing under a rule.
func (h *hit) crossing(rule string, m *message) crossing {
	c := m.crossing(rule, h.owner, h.basis, fmt.Sprintf("%s got %s's %s in %s", m.to, h.owner, h.noun, m.what()), h.text, h.proof)
	c.recheck, c.settle = h.recheck, h.settle
	return c
}

// crossAll claims and reports every hit in a message under one rule.
func (a *Audit) crossAll(rule string, m *message) {
	for _, h := range m.claim() {
		a.ledger.cross(h.crossing(rule, m))
	}
}

// sharingLines returns the two settings that decide whether something is private.
func sharingLines(private, shared string) []Setting {
	return []Setting{
		{If: "it is private", Line: "sharing: {private: [" + strconv.Quote(private) + "]}"},
		{If: "it is shared on purpose", Line: "sharing: {shared: [" + strconv.Quote(shared) + "]}"},
	}
}

// siteLines is sharingLines for the first of some sites that is one.
func siteLines(sites ...string) []Setting {
	for _, site := range sites {
		if site != "" {
			pattern := generalize(site)
			return sharingLines(pattern, pattern)
		}
	}
	return []Setting{{If: "nothing is shared but what sharing.shared lists", Line: "sharing: {default: private}"}}
}
