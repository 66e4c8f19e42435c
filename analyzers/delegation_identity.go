package analyzers

import (
	"fmt"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// stake claims a key for a user, and returns the earlier claim of another's.
func (g *grader) stake(key claimKey, u *user) (claim, bool) {
	first, seen := g.books.first(key)
	unsure := g.guessed() && g.holder != u
	if !seen || first.unsure && !unsure {
		g.books.claims.put(key, claim{u, g.from, g.event.Seq, unsure, fingerprintOf(g.outbound)})
	}
	return first, seen && first.user != u
}

func (g *grader) earlier(first claim, what string) Evidence {
	return arrival(first.seq, g.event.Upstream, fmt.Sprintf("the server called %s for %s with the %s", g.event.Upstream, first.user, what), "")
}

func (g *grader) subject() {
	caller, id := g.by(), traffic.Identity{Subject: g.stated}
	if g.policy.Credential != rules.Service {
		id = g.outbound.Identity
	}
	if g.holder != nil || id.Known() {
		if _, namesake := g.stake(claimKey{upstream: g.event.Upstream, namesake: caller.id.Subject}, caller); namesake && g.applied("delegation/issuer") {
			g.out.tried("delegation/issuer")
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
		g.out.report(g.broken("delegation/subject", "with no "+g.policy.UserHeader+" header"))
		return
	case g.holder == nil && g.policy.Credential != rules.Service && g.outbound.Machine:
		g.out.report(g.broken("delegation/subject", "with a token that names a client and no user"))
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
	if g.holder == nil && (g.policy.Credential == rules.Service || g.outbound.Format == traffic.JWT) {
		g.out.gap("the subject that reaches "+g.event.Upstream+" is no caller's; it may be a pairwise id",
			"set subject_claim, for the issuers of both tokens, to a claim that they have in common, such as oid or email", "delegation/subject")
	}
}

// habitual reports whether the call is the same tool's as an earlier claim, by a
// caller who has shown no credential of his own.
func (g *grader) habitual(first claim) bool {
	own, seen := g.books.first(claimKey{upstream: g.event.Upstream, user: g.by()})
	return first.from != nil && first.from.site == g.from.site && (!seen || own.credential == fingerprintOf(g.outbound))
}

func (g *grader) reuse() {
	caller := g.by()
	first, taken := g.stake(claimKey{credential: g.outbound.Fingerprint}, caller)
	owner, unsure := g.holder, false
	if taken {
		unsure = (first.unsure || g.mayBeLate(first.user)) && (g.holder != nil || !g.habitual(first))
		g.books.reused = g.books.reused || !unsure
		g.mixed("delegation/reuse", first.user, "with the credential that also served "+first.user.name, unsure, g.earlier(first, "credential "+g.outbound.Fingerprint))
		// A key that names nobody is its first user's, if keys are kept by user.
		if owner == nil && g.outbound.Format != traffic.JWT && (g.policy.Credential == rules.PerUser || !g.habitual(first)) {
			owner = first.user
		}
	} else if g.holder == nil {
		g.stake(claimKey{upstream: g.event.Upstream, user: caller}, caller)
	}
	if owner != nil && owner != caller {
		g.mixed("delegation/bleed", owner, "with "+owner.name+"'s credential", g.holder == nil && unsure || g.holder != nil && g.mayBeLate(owner))
	}
}
