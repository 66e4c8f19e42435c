package track

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// InboundSkew is the most that common libraries allow a token to have expired.
const InboundSkew = 5 * time.Minute

// Flaw returns the admission rule under which a call's credential should be refused.
func (a *State) Flaw(c *Call) string {
	switch credential, audience := c.Event.Caller, a.Policy.Audience; {
	case credential == nil:
		return "admission/missing"
	case credential.Signature == traffic.Invalid:
		return "admission/signature"
	case ExpiredBy(credential, c.Event.Time) > InboundSkew:
		return "admission/expired"
	case audience != "" && len(credential.Audience) > 0 && !HasAudience(credential.Audience, audience):
		return "admission/foreign"
	}
	return ""
}

// HasAudience reports whether a list holds an audience, with or without a last slash.
func HasAudience(list []string, audience string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.TrimSuffix(item, "/") == strings.TrimSuffix(audience, "/") })
}

// FingerprintOf returns a credential's fingerprint, or "" for none.
func FingerprintOf(c *traffic.Credential) string {
	if c == nil {
		return ""
	}
	return c.Fingerprint
}

// unkept stands for every credential that there was no room for. It names nobody.
var unkept = &traffic.Credential{Fingerprint: "unkept", Problem: "there was no room to keep its claims"}

// withinLimits returns a request, or a copy without its credentials if there is no room for them.
func (us *Users) withinLimits(e *traffic.Event) *traffic.Event {
	fits := us.hasRoomFor(e.Caller)
	for _, c := range e.Presented {
		fits = fits && (c == e.Caller || us.hasRoomFor(c))
	}
	if fits {
		return e
	}
	us.known.gap("the run held more identities or large tokens than can be kept", "split it into shorter runs")
	bare := *e
	bare.Caller, bare.Presented = unkept, nil
	return &bare
}

// hasRoomFor counts a credential if it is new: a user's first in full, since she
// is kept for good, and any other beyond the size of an ordinary one.
func (us *Users) hasRoomFor(c *traffic.Credential) bool {
	if c == nil || us.Presented.Has(c.Fingerprint) {
		return true
	}
	size := c.Size()
	if isFirst := c.Identity.Known() && c.Signature != traffic.Invalid && us.ByID[c.Identity] == nil; !isFirst {
		size = Excess(size)
	}
	if us.claimed+size > MaxHeld {
		return false
	}
	us.claimed += size
	return true
}

// ExpiredBy returns how long a credential had been expired at a time.
func ExpiredBy(c *traffic.Credential, at time.Time) time.Duration {
	if c.Expires == 0 {
		return 0
	}
	return at.Sub(time.Unix(c.Expires, 0))
}

// MayReceive reports whether the policy lets a user have something of the owner's.
// A group belongs to a token: the one that he asked with, and the one that she
// had when it became hers. Where one is not known, the user's last stands in.
func (a *State) MayReceive(to *User, token *traffic.Credential, owner *User, ownerToken *traffic.Credential) bool {
	if to == nil || owner == nil {
		return false
	}
	claim := a.Policy.Sharing.GroupClaim
	if to == owner || to.Trusted || claim == "" || !to.Known() || !owner.Known() {
		return to == owner || to.Trusted
	}
	groups := cmp.Or(ownerToken, owner.credential).Claim(claim)
	return slices.ContainsFunc(cmp.Or(token, to.credential).Claim(claim), func(group string) bool { return slices.Contains(groups, group) })
}

// MayHave is MayReceive for a message's recipient, and something that came from a call of another's.
func (a *State) MayHave(m *Message, from *Origin) bool {
	return a.MayReceive(m.To, m.Exchange.Request.Caller, from.User, from.Credential)
}
