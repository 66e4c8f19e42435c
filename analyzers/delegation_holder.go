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
}

func newBooks(a *Audit, parent *books) *books {
	if parent != nil {
		return &books{&memo[claimKey, claim]{limit: keepThings}, parent}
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
	ledger *ledger
	books  *books
	count  int
	policy rules.Delegation
	// out is the credential that the upstream got, and in the caller's, if known.
	in, out *traffic.Credential
	// stated is the user header's value under credential: service.
	stated string
	// holder is the caller whom the upstream was told of, if any.
	holder *user
	grant  *traffic.Event
}

func (d *delegation) grader(l *ledger, b *books, u *upstreamCall, count int) *grader {
	g := &grader{delegation: d, upstreamCall: u, ledger: l, books: b, count: count, out: u.event.Caller, policy: d.audit.policy.Upstreams[u.event.Upstream]}
	if u.from != nil {
		g.in = u.from.credential
	}
	users := &d.audit.users
	switch {
	case g.policy.Credential == rules.Service:
		g.stated = u.event.Headers[strings.ToLower(g.policy.UserHeader)]
		if i := slices.IndexFunc(u.event.Found, func(c *traffic.Credential) bool { return strings.Contains(g.stated, c.Placeholder()) }); i >= 0 {
			g.stated = u.event.Found[i].Identity.Subject
		}
		g.holder = g.among(users.named(g.stated))
	case g.out == nil:
	default:
		if g.grant, _ = d.grants.get(g.out.Fingerprint); g.grant != nil {
			g.out, g.holder = g.grant.Issued, users.byID[g.grant.Caller.Identity]
		} else if inbound, ok := users.presented.get(g.out.Fingerprint); ok && inbound.by.known() {
			g.holder = inbound.by
		}
		if g.holder == nil && g.out.Identity.Known() {
			g.holder = cmp.Or(users.byID[g.out.Identity], g.among(users.named(g.out.Identity.Subject)))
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
	g.ledger.tally(rule).checked += g.count
	if rule != "delegation/issuer" && rule != "delegation/stale" {
		g.ledger.exercised(rule, g.by())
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
	leg := g.audit.causes.legs[owner]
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
		rule: rule, owner: cmp.Or(g.by(), g.holder), place: g.event.Upstream, anyone: true, basis: Protocol, count: g.count, inbound: g.in, outbound: g.out,
		summary:  fmt.Sprintf("%s call reached %s %s", whose, g.event.Upstream, summary),
		evidence: g.evidence(fmt.Sprintf("the server called %s %s", g.event.Upstream, summary)),
	}
	if g.clue == byLeg || g.clue == byValue && g.audit.probe.class != "" {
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
		if probe := &g.audit.probe; g.clue != byLeg {
			c.recheck = func() Basis {
				if probe.finished["delegation"] {
					return "" // the probe's quiet legs have had the last word
				}
				return Inferred
			}
		}
	}
	g.ledger.report(c)
}

func (g *grader) grade() {
	if g.by() == nil {
		g.ledger.calls.Unattributed += g.count
		g.unattributed()
		return
	}
	g.ledger.calls.Attributed += g.count
	g.ledger.exercised("delegation/passthrough", g.by())
	if g.applied("delegation/missing"); g.out == nil {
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
	g.ledger.report(g.broken("delegation/missing", "with no credential"))
}

// unattributed judges what needs no cause: while calls overlap, the credentials
// upstream must still be those of the callers.
func (g *grader) unattributed() {
	switch {
	case g.holder != nil:
		if g.overlap && !g.holder.recently(g.event.Time) && g.policy.Applies("delegation/bleed") && g.count == 1 && !g.audit.merged {
			c := g.broken("delegation/bleed", "")
			c.anyone, c.unsure, c.basis = false, true, Inferred
			c.summary = fmt.Sprintf("a call reached %s with %s's credential while only other callers had requests open", g.event.Upstream, g.holder)
			c.fix = "If the server does no background work for its users, it is a bleed; crosstalk probe delegation settles it."
			g.ledger.report(c)
		}
		g.claims()
	case !g.overlap:
	case g.out == nil:
		g.missing()
	case g.out.Machine && g.policy.Applies("delegation/actor"):
		g.ledger.report(g.broken("delegation/subject", "with a token that names a client and no user"))
	}
}

// stake claims a key for a user, and returns the earlier claim of another's.
func (g *grader) stake(key claimKey, u *user) (claim, bool) {
	first, seen := g.books.first(key)
	unsure := g.clue == byTiming && g.crowded && g.holder != u
	if !seen || first.unsure && !unsure {
		g.books.claims.put(key, claim{u, g.from, g.event.Seq, unsure, fingerprintOf(g.out)})
	}
	return first, seen && first.user != u
}

func (g *grader) earlier(first claim, what string) Evidence {
	return arrival(first.seq, g.event.Upstream, fmt.Sprintf("the server called %s for %s with the %s", g.event.Upstream, first.user, what), "")
}

func (g *grader) subject() {
	caller, id := g.by(), traffic.Identity{Subject: g.stated}
	if g.policy.Credential != rules.Service {
		id = g.out.Identity
	}
	if g.holder != nil || id.Known() {
		if _, namesake := g.stake(claimKey{upstream: g.event.Upstream, namesake: caller.id.Subject}, caller); namesake && g.applied("delegation/issuer") {
			g.ledger.tried("delegation/issuer")
		}
	}
	arrivedAs := func(owner *user, summary string, unsure bool, proof ...Evidence) {
		if owner.id.Subject == caller.id.Subject && g.policy.Applies("delegation/issuer") {
			g.mixed("delegation/issuer", owner, summary+", the same-named user of another issuer", unsure, proof...)
		}
		g.mixed("delegation/subject", owner, summary, unsure, proof...)
	}
	switch {
	case g.holder != nil && g.holder != caller:
		arrivedAs(g.holder, "as "+g.holder.name, g.mayBeLate(g.holder))
		return
	case g.holder == nil && g.policy.Credential == rules.Service && g.stated == "":
		g.ledger.report(g.broken("delegation/subject", "with no "+g.policy.UserHeader+" header"))
		return
	case g.holder == nil && g.policy.Credential != rules.Service && g.out.Machine:
		g.ledger.report(g.broken("delegation/subject", "with a token that names a client and no user"))
		return
	}
	if id.Known() {
		if first, taken := g.stake(claimKey{upstream: g.event.Upstream, id: id}, caller); taken {
			// A subject that is nobody's own cannot be explained by a late call, if it
			// is the only one that the caller ever arrived as.
			unsure := (first.unsure || g.mayBeLate(first.user)) && (g.holder != nil || !g.habitual(first))
			arrivedAs(first.user, fmt.Sprintf("as %q, and so did %s's", brief(id.Subject), first.user), unsure, g.earlier(first, "subject "+quoted(id.Subject)))
			return
		}
	}
	if g.holder == nil && (g.policy.Credential == rules.Service || g.out.Format == traffic.JWT) {
		g.ledger.gap("the subject that reaches "+g.event.Upstream+" is no caller's; it may be a pairwise id",
			"set subject_claim, for the issuers of both tokens, to a claim that they have in common, such as oid or email", "delegation/subject")
	}
}

// habitual reports whether the call is the same tool's as an earlier claim, by a
// caller who has shown no credential of his own.
func (g *grader) habitual(first claim) bool {
	own, seen := g.books.first(claimKey{upstream: g.event.Upstream, user: g.by()})
	return first.from != nil && first.from.site == g.from.site && (!seen || own.credential == fingerprintOf(g.out))
}

func (g *grader) reuse() {
	caller := g.by()
	first, taken := g.stake(claimKey{credential: g.out.Fingerprint}, caller)
	owner, unsure := g.holder, false
	if taken {
		unsure = (first.unsure || g.mayBeLate(first.user)) && (g.holder != nil || !g.habitual(first))
		g.mixed("delegation/reuse", first.user, "with the credential that also served "+first.user.name, unsure, g.earlier(first, "credential "+g.out.Fingerprint))
		// A key that names nobody is its first user's, if keys are kept by user.
		if owner == nil && g.out.Format != traffic.JWT && (g.policy.Credential == rules.PerUser || !g.habitual(first)) {
			owner = first.user
		}
	} else if g.holder == nil {
		g.stake(claimKey{upstream: g.event.Upstream, user: caller}, caller)
	}
	if owner != nil && owner != caller {
		g.mixed("delegation/bleed", owner, "with "+owner.name+"'s credential", g.holder == nil && unsure || g.holder != nil && g.mayBeLate(owner))
	}
}

func (g *grader) passthrough() {
	g.ledger.tally("delegation/passthrough").checked++
	for _, c := range append([]*traffic.Credential{g.event.Caller}, g.event.Found...) {
		inbound, ok := g.audit.users.presented.get(fingerprintOf(c))
		if !ok {
			continue
		}
		found := g.broken("delegation/passthrough", "")
		found.owner, found.inbound, found.outbound = inbound.by, inbound.credential, c
		found.summary = fmt.Sprintf("the server passed %s's own token on to %s", inbound.by, g.event.Upstream)
		arrived := g.arrival("the same token reached " + g.event.Upstream)
		arrived.Crossing = true
		found.evidence = []Evidence{sent(inbound.seq, inbound.by, "presented the token", c.Placeholder()), arrived}
		g.ledger.report(found)
		return
	}
}
