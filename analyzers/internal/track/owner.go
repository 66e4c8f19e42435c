package track

import (
	"cmp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
)

// relative reports whether a URI means a different thing to each user.
func (rs *Resources) relative(uri string, u *User) bool {
	r := rs.Find(uri)
	own := r.Of(u)
	return own != nil && r.Other(u, func(other *Use) bool {
		return own.Created > 0 && other.Created > 0 || own.Content != 0 && other.Content != 0 && own.Content != other.Content
	}) != nil
}

// privateTo reports whether the policy declares something private, and it is a user's own.
func (s SharingRule) privateTo(u *User) bool {
	return s.Private && u.Known() && (s.Subject == "" || u.GoesBy(s.Subject))
}

// mentioned judges a URI that stands in a message.
func (rs *Resources) mentioned(m *Message, field, uri string) {
	if m.Call == nil || m.Call.Listens() || uri == m.Call.URI {
		return // updates and reads have checks of their own
	}
	h, found := rs.Owner(uri, m.To, false)
	if rs.known.Notes.Driven && !found {
		_, own := rs.use(uri, m.To)
		own.listed = true
	}
	switch {
	case !found:
		first, made := rs.known.Values.creatorOf(uri)
		if own := rs.Find(uri).Of(m.To); own != nil && own.Created > 0 || m.To.NamedIn(uri) || made != 0 && first.From.User == m.To {
			m.ListsOwn = true
			rs.declareID(uri, m.To)
		}
	case rs.known.MayReceive(m.To, m.Exchange.Request.Caller, h.Owner, h.Token) || outcome.Holds(m.Call.Raw, uri):
	case h.Basis.Strength() <= Inferred.Strength() && (!strings.EqualFold(field, "uri") || m.Call.Origin.Shared || h.Key != 0 && !rs.known.Values.isRecord(h.Key)):
		// A link may name anyone, and an id with nothing of hers behind it may be public.
	case h.Basis == Planted && (m.Call.Stores || !distinct.Random(uri) && !h.Owner.NamedIn(uri) && !rs.appeared(m, uri, h)):
		// Where each user's ids count from 1, the recipient has a note://1 too.
	case h.Basis == Declared && rs.known.Policy.On(uri).Subject == "" && !distinct.Random(uri):
		// A fixed URI such as notes://all is in everyone's list.
	default:
		m.hit(h)
	}
}

// declareID makes private the id in a private URI of the user's own, if a tool
// made it for her, so that it is known in lists that show no URIs.
func (rs *Resources) declareID(uri string, u *User) {
	if subject := rs.known.Policy.On(uri).Subject; subject == "" || !u.GoesBy(subject) {
		return
	}
	vs := &rs.known.Values
	rs.known.Hidden.eachID(uri, func(key distinct.Key, id string) {
		first, ok := vs.Shown.Get(key)
		if known, _ := vs.Sent.Get(key); ok && first.From.User == u && first.Is(FlagRecordID) && !first.Is(FlagCommon) && !known.Is(FlagDeclared) {
			vs.own(key, id, first.From, FlagDeclared|FlagAddress)
		}
	})
}

// appeared reports whether a list shows a URI that it lacked before its owner created it.
func (rs *Resources) appeared(m *Message, uri string, h Hit) bool {
	own, before := rs.Find(uri).Of(m.To), rs.listed[PerUser[string]{m.Place(), m.To}]
	return before != 0 && before < h.Proof.Seq && (own == nil || !own.listed)
}

// Owner says whose a URI is, if it is known not to be the recipient's. Updates
// says that the recipient got word of a change, not the thing itself.
func (rs *Resources) Owner(uri string, to *User, updates bool) (Hit, bool) {
	h := rs.ownerNow(uri, to, updates)
	if h.Basis == "" {
		return h, false
	}
	uri = strings.Clone(uri)
	h.Text, h.Noun = uri, Brief(uri)
	if use := rs.Find(uri).Of(h.Owner); use != nil {
		h.Token = cmp.Or(h.Token, use.token)
	}
	if h.Basis != Refused { // a later grant does not excuse what came before it
		owner, basis, lastAccessChange := h.Owner, h.Basis, rs.known.Values.lastAccessChange
		h.Recheck = func() Basis {
			switch later := rs.ownerNow(uri, to, updates); {
			case later.Owner != owner:
				return ""
			case later.Basis == Refused && lastAccessChange != rs.known.Values.lastAccessChange:
				return basis // he may have been shut out since
			default:
				return later.Basis
			}
		}
	}
	return h, true
}

func (rs *Resources) ownerNow(uri string, to *User, updates bool) Hit {
	for name := range Lineage(uri) {
		r := rs.Find(name)
		if own := r.Of(to); own != nil && own.Created > 0 {
			return Hit{}
		}
		if maker := r.Other(to, func(u *Use) bool { return u.Created > 0 }); maker != nil && !rs.relative(name, to) {
			return Hit{Owner: maker.User, Basis: Planted, Proof: Sent(maker.Created, maker.User, "created "+Brief(name), Brief(name))}
		}
	}
	r, rule := rs.Find(uri), rs.known.Policy.On(uri)
	switch {
	case rule.Subject != "" && to.GoesBy(rule.Subject):
		return Hit{}
	case rule.Subject != "":
		if named := rs.known.Users.Named(rule.Subject); len(named) > 0 {
			return Hit{Owner: named[0], Basis: Declared, Proof: rs.proof(r, named[0], uri)}
		}
	case rule.Private:
		// With no {subject} in the pattern, a resource is its first user's.
		first := rs.firstUser(uri)
		if first == to || rs.relative(uri, to) {
			return Hit{}
		}
		if first.Known() {
			return Hit{Owner: first, Basis: Declared, Proof: rs.proof(r, first, uri)}
		}
	case rule.Shared:
		return Hit{}
	}
	if own := r.Of(to); own != nil && r.first != nil && r.first.User != to {
		refusal := own.refusedRead
		if refusal == nil && updates && own.Asked == 0 {
			refusal = own.refusedUpdates
		}
		if refusal != nil && refusal.Event.Seq > rs.known.Values.lastAccessChange && (refusal.Outcome == outcome.Accepted || refusal.Held()) {
			return Hit{Owner: r.first.User, Basis: Refused, Token: r.first.token, Proof: Given(refusal.Event.Seq, to, "was refused "+Brief(uri), refusal.quoteReply())}
		}
	}
	return rs.inferOwner(uri, to)
}

// firstUser returns who was first given a URI's id, or first used it or its parent.
func (rs *Resources) firstUser(uri string) *User {
	if first, key := rs.known.Values.creatorOf(uri); key != 0 {
		return first.From.User
	}
	for name := range Lineage(uri) {
		if r := rs.Find(name); r != nil && r.first != nil {
			return r.first.User
		}
	}
	return nil
}

func (rs *Resources) inferOwner(uri string, to *User) Hit {
	parts := Segments(uri)
	if slices.ContainsFunc(parts, func(segment string) bool { return to.GoesBy(Unescaped(segment)) }) {
		return Hit{}
	}
	for _, segment := range parts {
		if named := rs.known.Users.Named(Unescaped(segment)); Telling(segment) && len(named) > 0 {
			return Hit{
				Owner: named[0], Basis: Inferred, Proof: rs.proof(rs.Find(uri), named[0], uri),
				Settle: sharingLines(patternFor(uri, segment, "{subject}"), patternFor(uri, segment, "*")),
			}
		}
	}
	if first, key := rs.known.Values.creatorOf(uri); key != 0 && first.From.User != to && !first.From.Shared {
		owner, basis := first.From.User, Guessed
		if record, ok := rs.known.Records.byID.Get(key); ok && first.Is(FlagRecordID) {
			basis = rs.known.Records.Basis(record)
		} else if first.From.Op.Mints > 0 {
			basis = Inferred
		} else if first.From.SoundsLikeRead {
			return Hit{}
		}
		return Hit{Owner: owner, Basis: basis, Token: first.From.Credential, Key: key, Settle: SiteLines(uri), Proof: Given(first.Seq, owner, "was given its id by "+first.From.What, uri)}
	}
	return Hit{}
}

// creatorOf finds an id in a URI that a tool made for one user and showed to no other.
func (vs *Values) creatorOf(uri string) (first Value, key distinct.Key) {
	vs.known.Hidden.eachID(uri, func(id distinct.Key, _ string) {
		if v, ok := vs.Shown.Get(id); ok && v.Is(FlagRecordID|FlagAlone) && !v.From.Op.ReadOnly && !v.Is(FlagCommon) && v.From.User.Known() {
			first, key = v, id
		}
	})
	return first, key
}

func (vs *Values) isRecord(key distinct.Key) bool {
	first, _ := vs.Shown.Get(key)
	return first.Is(FlagRecordID)
}

// proof is the best evidence that a URI is its owner's.
func (rs *Resources) proof(r *Resource, owner *User, uri string) Evidence {
	switch use := r.Of(owner); {
	case use != nil && use.Subscribed > 0:
		return Sent(use.Subscribed, owner, "subscribed to "+Brief(uri), Brief(uri))
	case use != nil && use.read > 0:
		return Given(use.read, owner, "read "+Brief(uri), uri)
	}
	return rs.known.Users.arrival(owner)
}

// arrival is the evidence that a user exists at all.
func (us *Users) arrival(u *User) Evidence {
	first, _ := us.Presented.Get(u.credential.Fingerprint)
	return Sent(first.Seq, u, "is the user "+Brief(u.ID.Subject), Parts(u.credential.Placeholder(), "sub: "+u.ID.Subject))
}
