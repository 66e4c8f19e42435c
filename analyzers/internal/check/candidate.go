package check

import (
	"cmp"
	"fmt"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Candidate is one check's account of a broken rule.
type Candidate struct {
	Rule             string
	Owner, Recipient *track.User
	// OwnerToken and RecipientToken say which groups the two were in; nil is the user's last token.
	OwnerToken, RecipientToken *traffic.Credential
	// Place tells findings of one rule and pair apart, the same way in every run.
	Place string
	// Operation is the tool, prompt or template at fault, if one is.
	Operation string
	// Kind is the kind of a sweep's thing that crossed. Questions on one kind are one.
	Kind string
	// Anyone says that the fault is the same whoever calls, so that it is one
	// finding for all users.
	Anyone bool
	Basis  track.Basis
	// Unsure makes the finding inconclusive whatever the basis and the policy.
	Unsure   bool
	Summary  string
	Evidence []track.Evidence
	Settle   []track.Setting
	// Recheck, if set, gives the basis in the light of all later traffic; "" withdraws it.
	// It lasts as long as the run, so it must not refer to a call or a message.
	Recheck           func() track.Basis
	Inbound, Outbound *traffic.Credential
	// AtFault, if set, is the part of the upstream call that broke the rule.
	AtFault *Part
	// Fix, if set, takes the place of the rule's.
	Fix string
	// Question, while the basis is Guessed, says what is not known and how to settle it.
	Question string
	// Content says that something which the owner wrote came with it, and not just an id.
	Content bool
	// Count is how many sightings this stands for; 0 is one.
	Count int

	// About is the sighting that it explains, if any. Of the candidates for one
	// sighting only those that rank highest become findings.
	About Sighting
	// Grounds says how much it adds to the sighting itself.
	Grounds Grounds
	// Unshared says that no sharing policy excuses it.
	Unshared bool
}

// Size returns how many bytes of it traffic can make as long as it likes: claims, and the texts that hold users' names.
func (c *Candidate) Size() int {
	size := c.Inbound.Size() + c.Outbound.Size() + c.OwnerToken.Size() + c.RecipientToken.Size() + len(c.Summary)
	for _, e := range c.Evidence {
		size += len(e.Summary) + len(e.From.Name) + len(e.To.Name)
	}
	return size
}

// Part is a claim or a header. The package analyzers publishes it field for field.
type Part struct{ Name, Value string }

// Sighting is something of one user's in one event.
type Sighting struct {
	Seq   uint64
	Whose *track.User
}

// Grounds is what a candidate rests on, beyond the fact that something crossed.
type Grounds uint8

const (
	// ByMechanism is evidence of how it crossed.
	ByMechanism Grounds = iota
	// ByKind is the kind of message that it crossed in.
	ByKind
	// ByContent is nothing, or nothing that rules out an open record.
	ByContent
)

// crossingIn describes something of the owner's in a message. Basis is how it is
// known to be hers, and proof the evidence of that.
func crossingIn(m *track.Message, rule string, owner *track.User, basis track.Basis, summary, focus string, proof ...track.Evidence) Candidate {
	operation := ""
	if m.Call != nil {
		operation = m.Call.Origin.Operation
		proof = append(proof, m.Call.Evidence())
	} else if m.Exchange.Resumed() {
		proof = append(proof, track.Sent(m.Exchange.Request.Seq, m.To, "resumed a stream after event "+track.Brief(m.Exchange.Request.EventID), track.Head(m.Exchange.Request, "")))
	}
	if h := m.HitFrom(owner); h != nil && focus == "" {
		focus = h.Text
	}
	got := track.Reached(m.Event.Seq, m.To, m.To.String()+" got "+m.What(), m.Raw, focus)
	return Candidate{
		Rule: rule, Owner: owner, Recipient: m.To, Place: m.Place(), Basis: basis, Summary: summary, Evidence: append(proof, got),
		About: Sighting{m.Event.Seq, owner}, RecipientToken: m.Exchange.Request.Caller, Operation: operation,
	}
}

// crossingOf turns a hit into a candidate under a rule.
func crossingOf(h *track.Hit, rule string, m *track.Message) Candidate {
	c := crossingIn(m, rule, h.Owner, h.Basis, fmt.Sprintf("%s got %s's %s in %s", m.To, h.Owner, h.Noun, m.What()), h.Text, h.Proof)
	c.Recheck, c.Settle, c.OwnerToken = h.Recheck, h.Settle, h.Token
	c.Content = h.Value.From != nil && !h.Value.Is(track.FlagAddress|track.FlagTask)
	if h.Thing != nil {
		c.Kind, c.Unshared = h.Thing.Kind, h.Thing.KeptFromGroup(m.To)
	}
	if h.Settle == nil {
		c.Question = "It may be what the server tells everyone. Store something distinctive there and read it as both users, or waive this."
	}
	return c
}

// readBackShows moves the crossing from the owner's read to the call at seq that
// did the harm.
func readBackShows(c Candidate, seq uint64, what string) Candidate {
	for i := range c.Evidence {
		c.Evidence[i].Crossing = c.Evidence[i].Seq == seq
	}
	c.Evidence[len(c.Evidence)-1].Summary = c.Owner.String() + " read it back and found " + what
	return c
}

// doneBy turns a crossing in a message to the owner into harm that another user did to her.
func (c Candidate) doneBy(intruder *track.Origin) Candidate {
	c.OwnerToken, c.RecipientToken = c.RecipientToken, intruder.Credential
	c.Recipient, c.About.Whose, c.Operation = intruder.User, intruder.User, intruder.Operation
	return c
}

// mayBeRefusal is the Question of a finding that rests on an accepted call alone.
const mayBeRefusal = "The reply may be a refusal in an ordinary result. Have its rightful user make the same call, so that the two can be compared, or run crosstalk probe."

// ifItWorked makes a candidate rest on an accepted call's having done its work:
// it stands once the reply is like a control's, falls if it is unlike them all,
// and is a question while there is none. It reports false if it falls at once.
func (c *Candidate) ifItWorked(call *track.Call, fits func(control *track.Call) bool) bool {
	basis, recheck, reply, worked := c.Basis, c.Recheck, track.ReplyShapeOf(call), false
	c.Question, c.Recheck = cmp.Or(c.Question, mayBeRefusal), func() track.Basis {
		if recheck != nil {
			basis = recheck()
		}
		like, compared := reply.LikeControl(fits)
		switch worked = worked || like; {
		case worked || basis == "":
			return basis
		case compared:
			return ""
		}
		return track.Guessed
	}
	c.Basis = c.Recheck()
	return c.Basis != ""
}
