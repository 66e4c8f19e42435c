package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// claimKey is something upstream that only one user may have: a credential, or
// an identity at one upstream. With a user it stands for her first credential,
// and with a namesake for the first caller with that subject.
type claimKey struct {
	credential, upstream, namesake string
	id                             traffic.Identity
	user                           *user
}

// claim is the first call that had a claimKey.
type claim struct {
	user *user
	from *origin
	seq  uint64
	// unsure says that the call may really have been another caller's late one.
	unsure     bool
	credential string
}

// books holds the claims. Those with a parent are a scratch copy of it.
type books struct {
	claims *memo[claimKey, claim]
	parent *books
	// caller is the first whose call was graded, and twoCallers says that another's was.
	caller     *user
	twoCallers bool
	// reused says that one credential has certainly served two callers.
	reused bool
}

func newBooks(a *state, parent *books) *books {
	if parent != nil {
		scratch := *parent
		scratch.claims, scratch.parent = &memo[claimKey, claim]{limit: keepThings}, parent
		return &scratch
	}
	return &books{claims: remember[claimKey, claim](a, keepThings, "upstream credentials", "delegation")}
}

func (b *books) first(key claimKey) (claim, bool) {
	first, ok := b.claims.get(key)
	if !ok && b.parent != nil {
		return b.parent.first(key)
	}
	return first, ok
}

// grader grades one upstream call, or count calls that are alike.
type grader struct {
	*delegation
	*upstreamCall
	books  *books
	count  int
	policy rules.Delegation
	// outbound is the credential that the upstream got, and inbound the caller's, if known.
	inbound, outbound *traffic.Credential
	// stated is the user header's value under credential: service.
	stated string
	// holder is the caller whom the upstream was told of, if any.
	holder *user
	grant  *traffic.Event
}

func (d *delegation) grader(b *books, u *upstreamCall, count int) *grader {
	g := &grader{delegation: d, upstreamCall: u, books: b, count: count, outbound: u.event.Caller, policy: d.known.policy.Upstreams[u.event.Upstream]}
	if u.from != nil {
		g.inbound = u.from.credential
	}
	users := &d.known.users
	switch {
	case g.policy.Credential == rules.Service:
		g.stated = u.event.Headers[strings.ToLower(g.policy.UserHeader)]
		if i := slices.IndexFunc(u.event.Found, func(c *traffic.Credential) bool { return strings.Contains(g.stated, c.Placeholder()) }); i >= 0 {
			g.stated = u.event.Found[i].Identity.Subject
		}
		g.holder = g.among(users.named(g.stated))
	case g.outbound == nil:
	default:
		if g.grant, _ = d.grants.get(g.outbound.Fingerprint); g.grant != nil {
			g.outbound, g.holder = g.grant.Issued, users.byID[g.grant.Caller.Identity]
		} else if inbound, ok := users.presented.get(g.outbound.Fingerprint); ok && inbound.by.known() {
			g.holder = inbound.by
		}
		if g.holder == nil && g.outbound.Identity.Known() {
			g.holder = cmp.Or(users.byID[g.outbound.Identity], g.among(users.named(g.outbound.Identity.Subject)))
		}
	}
	return g
}

// among picks from the users who go by a name, giving the caller the benefit of
// the doubt. Whether two callers then arrive as one is judged apart.
func (g *grader) among(named []*user) *user {
	if i := slices.IndexFunc(named, func(u *user) bool { return u == g.by() || g.from == nil && len(u.open) > 0 }); i >= 0 {
		return named[i]
	}
	if len(named) > 0 {
		return named[0]
	}
	return nil
}

// applied reports whether a rule holds for this upstream, and counts the call for it.
func (g *grader) applied(rule string) bool {
	if !g.policy.Applies(rule) {
		return false
	}
	g.out.checkedMany(rule, g.count)
	if rule != "delegation/issuer" && rule != "delegation/stale" {
		g.out.exercised(rule, g.by())
	}
	return true
}

// mayBeLate reports whether the call may really be a late one of the owner's,
// which fell into the time of the caller's request.
func (g *grader) mayBeLate(owner *user) bool {
	if g.clue >= byTrace || !g.crowded || !owner.recently(g.event.Time) {
		return false
	}
	// In her own leg the owner's call of this kind has come already.
	leg := g.known.causes.legs[owner]
	return g.clue == byTiming || leg == nil || !slices.Contains(leg.shapes, g.shape)
}

// broken describes a breach in this call. The summary completes "alice's call
// reached orders".
func (g *grader) broken(rule, summary string) crossing {
	whose := "a"
	if u := cmp.Or(g.by(), g.holder); u != nil {
		whose = u.name + "'s"
	}
	c := crossing{
		rule: rule, owner: cmp.Or(g.by(), g.holder), place: g.event.Upstream, anyone: true, basis: Protocol, count: g.count, inbound: g.inbound, outbound: g.outbound,
		summary:  fmt.Sprintf("%s call reached %s %s", whose, g.event.Upstream, summary),
		evidence: g.evidence(fmt.Sprintf("the server called %s %s", g.event.Upstream, summary)),
	}
	if g.clue == byLeg || g.clue == byValue && g.known.notes.class != "" {
		c.basis = Planted
	}
	return c
}

// mixed reports a breach in which the owner's authority served the caller.
func (g *grader) mixed(rule string, owner *user, summary string, unsure bool, proof ...Evidence) {
	c := g.broken(rule, summary)
	c.owner, c.recipient, c.anyone, c.evidence = owner, g.by(), g.holder == nil && rule != "delegation/bleed", append(proof, c.evidence...)
	if c.unsure = unsure; unsure {
		c.basis, c.summary = Inferred, c.summary+", unless it was a late call of "+owner.name+"'s own"
		c.fix = "Run crosstalk probe delegation, or send a distinctive argument or a traceparent that the server passes upstream, so that the cause of the call is certain."
		if probe := &g.known.notes; g.clue != byLeg {
			c.recheck = func() Basis {
				if probe.finished["delegation"] {
					return "" // the probe's quiet legs have had the last word
				}
				return Inferred
			}
		}
	}
	g.out.report(c)
}

func (g *grader) grade() {
	if g.by() == nil {
		g.out.calls.Unattributed += g.count
		g.unattributed()
		return
	}
	g.out.calls.Attributed += g.count
	g.books.caller = cmp.Or(g.books.caller, g.by())
	g.books.twoCallers = g.books.twoCallers || g.books.caller != g.by()
	g.out.exercised("delegation/passthrough", g.by())
	if g.applied("delegation/missing"); g.outbound == nil {
		g.missing()
		if g.policy.Credential != rules.Service {
			return
		}
	}
	if g.applied("delegation/subject") {
		g.subject()
	}
	if g.applied("delegation/reuse") && g.applied("delegation/bleed") {
		g.reuse()
	}
	g.claims()
}

func (g *grader) missing() {
	g.out.report(g.broken("delegation/missing", "with no credential"))
}

// unattributed judges what needs no cause: while calls overlap, the credentials
// upstream must still be those of the callers.
func (g *grader) unattributed() {
	switch {
	case g.holder != nil:
		if g.overlap && !g.holder.recently(g.event.Time) && g.policy.Applies("delegation/bleed") && g.count == 1 && !g.known.merged {
			c := g.broken("delegation/bleed", "")
			c.anyone, c.unsure, c.basis = false, true, Inferred
			c.summary = fmt.Sprintf("a call reached %s with %s's credential while only other callers had requests open", g.event.Upstream, g.holder)
			c.fix = "If the server does no background work for its users, it is a bleed; crosstalk probe delegation settles it."
			g.out.report(c)
		}
		g.claims()
	case !g.overlap:
	case g.outbound == nil:
		g.missing()
	case g.outbound.Machine && g.policy.Applies("delegation/actor"):
		g.out.report(g.broken("delegation/subject", "with a token that names a client and no user"))
	}
}

func (g *grader) passthrough() {
	g.out.checked("delegation/passthrough")
	for _, c := range append([]*traffic.Credential{g.event.Caller}, g.event.Found...) {
		inbound, ok := g.known.users.presented.get(fingerprintOf(c))
		if !ok {
			continue
		}
		found := g.broken("delegation/passthrough", "")
		found.owner, found.inbound, found.outbound = inbound.by, inbound.credential, c
		found.summary = fmt.Sprintf("the server passed %s's own token on to %s", inbound.by, g.event.Upstream)
		arrived := g.arrival("the same token reached " + g.event.Upstream)
		arrived.Crossing = true
		found.evidence = []Evidence{sent(inbound.seq, inbound.by, "presented the token", c.Placeholder()), arrived}
		g.out.report(found)
		return
	}
}
