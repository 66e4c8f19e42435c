package analyzers

import (
	"fmt"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// crossing is one check's account of a broken rule.
type crossing struct {
	rule             string
	owner, recipient *user
	// place tells findings of one rule and pair apart, the same way in every run.
	place string
	// anyone says that the fault is the same whoever calls, so that it is one
	// finding for all users.
	anyone bool
	basis  Basis
	// unsure makes the finding inconclusive whatever the basis and the policy.
	unsure   bool
	summary  string
	evidence []Evidence
	settle   []Setting
	// recheck, if set, gives the basis in the light of all later traffic; "" withdraws it.
	recheck           func() Basis
	inbound, outbound *traffic.Credential
	// fix, if set, takes the place of the rule's.
	fix string
	// count is how many sightings this stands for; 0 is one.
	count int

	// about is the sighting that it explains, if any. Of the candidates for one
	// sighting only those that rank highest become findings.
	about sightingOf
	// grounds says how much it adds to the sighting itself.
	grounds grounds
	// unshared says that no sharing policy excuses it.
	unshared bool
}

// sightingOf is something of one user's in one event.
type sightingOf struct {
	seq   uint64
	whose *user
}

// grounds is what a candidate rests on, beyond the fact that something crossed.
type grounds uint8

const (
	// byMechanism is evidence of how it crossed.
	byMechanism grounds = iota
	// byKind is the kind of message that it crossed in.
	byKind
	// byContent is nothing, or nothing that rules out an open record.
	byContent
)

// crossing describes something of the owner's in a message. Basis is how it is
// known to be hers, and proof the evidence of that.
func crossingIn(m *message, rule string, owner *user, basis Basis, summary, focus string, proof ...Evidence) crossing {
	if m.call != nil {
		proof = append(proof, m.call.evidence())
	} else if m.exchange.resumed() {
		proof = append(proof, sent(m.exchange.request.Seq, m.to, "resumed a stream after event "+brief(m.exchange.request.EventID), ""))
	}
	got := reached(m.event.Seq, m.to, m.to.String()+" got "+m.what(), m.raw, focus)
	return crossing{
		rule: rule, owner: owner, recipient: m.to, place: m.place(), basis: basis, summary: summary, evidence: append(proof, got),
		about: sightingOf{m.event.Seq, owner},
	}
}

// crossingOf turns a hit into a candidate under a rule.
func crossingOf(h *hit, rule string, m *message) crossing {
	c := crossingIn(m, rule, h.owner, h.basis, fmt.Sprintf("%s got %s's %s in %s", m.to, h.owner, h.noun, m.what()), h.text, h.proof)
	c.recheck, c.settle = h.recheck, h.settle
	return c
}

// readBackShows moves the crossing from the owner's read to the call at seq that
// did the harm.
func readBackShows(c crossing, seq uint64, what string) crossing {
	for i := range c.evidence {
		c.evidence[i].Crossing = c.evidence[i].Seq == seq
	}
	c.evidence[len(c.evidence)-1].Summary = c.owner.String() + " read it back and found " + what
	return c
}
