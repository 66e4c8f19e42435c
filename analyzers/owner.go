package analyzers

import (
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// relative reports whether a URI means a different thing to each user.
func (rs *resources) relative(uri string, u *user) bool {
	r := rs.find(uri)
	own := r.of(u)
	return slices.ContainsFunc(segments(uri), meansCaller) || own != nil && r.other(u, func(other *use) bool {
		return own.created > 0 && other.created > 0 || own.content != 0 && other.content != 0 && own.content != other.content
	}) != nil
}

// privateTo reports whether the policy declares something private, and it is a user's own.
func (s stance) privateTo(u *user) bool {
	return s.private && u.known() && (s.subject == "" || u.goesBy(s.subject) || meansCaller(s.subject))
}

// mentioned judges a URI that stands in a message.
func (rs *resources) mentioned(m *message, field, uri string) {
	if m.call == nil || m.call.listens() || uri == m.call.uri {
		return // updates and reads have checks of their own
	}
	h, found := rs.owner(uri, m.to, false)
	if rs.known.notes.class != "" && m.call.origin.lists && !found {
		_, own := rs.use(uri, m.to)
		own.listed = true
	}
	switch {
	case !found:
		first, made := rs.known.values.creatorOf(uri)
		if own := rs.find(uri).of(m.to); own != nil && own.created > 0 || m.to.namedIn(uri) || made != 0 && first.from.user == m.to {
			m.listsOwn = true
			rs.declareID(uri, m.to)
		}
	case m.to.mayReceive(h.owner) || holds(m.call.raw, uri):
	case h.basis == Inferred && (!strings.EqualFold(field, "uri") || m.call.origin.shared || h.key != 0 && !rs.known.values.isRecord(h.key)):
		// A link may name anyone, and an id with nothing of hers behind it may be public.
	case h.basis == Planted && (m.call.stores || !distinct.Random(uri) && !h.owner.namedIn(uri) && !rs.appeared(m, uri, h)):
		// Where each user's ids count from 1, the recipient has a note://1 too.
	case h.basis == Declared && rs.known.policy.on(uri).subject == "" && !distinct.Random(uri):
		// A fixed URI such as notes://all is in everyone's list.
	default:
		m.hit(h)
	}
}

// declareID makes private the id in a private URI of the user's own, if a tool
// made it for her, so that it is known in lists that show no URIs.
func (rs *resources) declareID(uri string, u *user) {
	if subject := rs.known.policy.on(uri).subject; subject == "" || !u.goesBy(subject) {
		return
	}
	vs := &rs.known.values
	distinct.Tokens(uri, func(id string) {
		first, ok := vs.shown.get(distinct.KeyOf(id))
		if known, _ := vs.sent.get(distinct.KeyOf(id)); ok && first.from.user == u && first.is(recordID) && !first.is(common) && !known.is(address) {
			vs.own(id, first.from, declared|address)
		}
	})
}

// appeared reports whether a list shows a URI that it lacked before its owner created it.
func (rs *resources) appeared(m *message, uri string, h hit) bool {
	own, before := rs.find(uri).of(m.to), rs.listed[held[string]{m.place(), m.to}]
	return before != 0 && before < h.proof.Seq && (own == nil || !own.listed)
}

// owner says whose a URI is, if it is known not to be the recipient's. Updates
// says that the recipient got word of a change, not the thing itself.
func (rs *resources) owner(uri string, to *user, updates bool) (hit, bool) {
	h := rs.ownerNow(uri, to, updates)
	if h.basis == "" {
		return h, false
	}
	uri = clone(uri)
	h.text, h.noun = uri, brief(uri)
	if h.basis != Refused { // a later grant does not excuse what came before it
		owner, basis, era := h.owner, h.basis, rs.known.values.era
		h.recheck = func() Basis {
			switch later := rs.ownerNow(uri, to, updates); {
			case later.owner != owner:
				return ""
			case later.basis == Refused && era != rs.known.values.era:
				return basis // he may have been shut out since
			default:
				return later.basis
			}
		}
	}
	return h, true
}

func (rs *resources) ownerNow(uri string, to *user, updates bool) hit {
	for name := range lineage(uri) {
		r := rs.find(name)
		if own := r.of(to); own != nil && own.created > 0 {
			return hit{}
		}
		if maker := r.other(to, func(u *use) bool { return u.created > 0 }); maker != nil && !rs.relative(name, to) {
			return hit{owner: maker.user, basis: Planted, proof: sent(maker.created, maker.user, "created "+brief(name), brief(name))}
		}
	}
	r, stance := rs.find(uri), rs.known.policy.on(uri)
	switch {
	case stance.subject != "" && (to.goesBy(stance.subject) || meansCaller(stance.subject)):
		return hit{}
	case stance.subject != "":
		if named := rs.known.users.named(stance.subject); len(named) > 0 {
			return hit{owner: named[0], basis: Declared, proof: rs.proof(r, named[0], uri)}
		}
	case stance.private:
		// With no {subject} in the pattern, a resource is its first user's.
		first := rs.firstUser(uri)
		if first == to || rs.relative(uri, to) {
			return hit{}
		}
		if first.known() {
			return hit{owner: first, basis: Declared, proof: rs.proof(r, first, uri)}
		}
	case stance.shared:
		return hit{}
	}
	era := rs.known.values.era
	if own := r.of(to); own != nil && r.first != nil && r.first.user != to && (own.refusedRead > era || updates && own.refusedUpdates > era && own.asked == 0) {
		return hit{owner: r.first.user, basis: Refused, proof: given(max(own.refusedRead, own.refusedUpdates), to, "was refused "+brief(uri), "")}
	}
	return rs.inferOwner(uri, to)
}

// firstUser returns who was first given a URI's id, or first used it or its parent.
func (rs *resources) firstUser(uri string) *user {
	if first, key := rs.known.values.creatorOf(uri); key != 0 {
		return first.from.user
	}
	for name := range lineage(uri) {
		if r := rs.find(name); r != nil && r.first != nil {
			return r.first.user
		}
	}
	return nil
}

func (rs *resources) inferOwner(uri string, to *user) hit {
	parts := segments(uri)
	if slices.ContainsFunc(parts, func(segment string) bool { return to.goesBy(unescaped(segment)) }) {
		return hit{}
	}
	for _, segment := range parts {
		if named := rs.known.users.named(unescaped(segment)); telling(segment) && len(named) > 0 {
			return hit{
				owner: named[0], basis: Inferred, proof: rs.proof(rs.find(uri), named[0], uri),
				settle: sharingLines(patternFor(uri, segment, "{subject}"), patternFor(uri, segment, "*")),
			}
		}
	}
	if first, key := rs.known.values.creatorOf(uri); key != 0 && first.from.user != to && !first.from.shared {
		owner := first.from.user
		return hit{owner: owner, basis: Inferred, key: key, settle: siteLines(uri), proof: given(first.seq, owner, "was given its id by "+first.from.what, "")}
	}
	return hit{}
}

// creatorOf finds an id in a URI that a tool made for one user and showed to no other.
func (vs *values) creatorOf(uri string) (first value, key distinct.Key) {
	distinct.Tokens(uri, func(text string) {
		if v, ok := vs.shown.get(distinct.KeyOf(text)); ok && v.from.creates && !v.is(common) && v.from.user.known() {
			first, key = v, distinct.KeyOf(text)
		}
	})
	return first, key
}

func (vs *values) isRecord(key distinct.Key) bool {
	first, _ := vs.shown.get(key)
	return first.is(recordID)
}

// proof is the best evidence that a URI is its owner's.
func (rs *resources) proof(r *resource, owner *user, uri string) Evidence {
	switch use := r.of(owner); {
	case use != nil && use.subscribed > 0:
		return sent(use.subscribed, owner, "subscribed to "+brief(uri), brief(uri))
	case use != nil && use.read > 0:
		return given(use.read, owner, "read "+brief(uri), "")
	}
	return rs.known.users.arrival(owner)
}

// arrival is the evidence that a user exists at all.
func (us *users) arrival(u *user) Evidence {
	first, _ := us.presented.get(u.credential.Fingerprint)
	return sent(first.seq, u, "is the user "+brief(u.id.Subject), "")
}
