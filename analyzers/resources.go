package analyzers

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/tidwall/gjson"
)

// resource is what the users have done with one URI.
type resource struct {
	uses []*use
	// first is the use that the server accepted first.
	first *use
}

// use is one user's dealings with a resource. Each number is a place in the
// stream, and 0 is never.
type use struct {
	user *user
	// source is the recording in which the user last asked to subscribe.
	source int
	// created is when a probe created it as this user.
	created uint64
	// asked counts the requests to subscribe that have not been refused.
	asked                       int
	subscribed, read            uint64
	refusedRead, refusedUpdates uint64
	// heard is the last update.
	heard uint64
	// content is a hash of what the user last read.
	content uint64
}

func (r *resource) of(u *user) *use {
	if r != nil {
		for _, use := range r.uses {
			if use.user == u {
				return use
			}
		}
	}
	return nil
}

// other returns the first use by anyone but u that meets a condition.
func (r *resource) other(u *user, meets func(*use) bool) *use {
	if r != nil {
		for _, use := range r.uses {
			if use.user != u && use.user.known() && meets(use) {
				return use
			}
		}
	}
	return nil
}

// resources knows who has created, read and subscribed to each URI.
type resources struct {
	audit *Audit
	byURI *memo[uint64, *resource]
}

func newResources(a *Audit) resources {
	return resources{a, remember[uint64, *resource](a, keepThings, "resource URIs", "data", "listing", "notification")}
}

func (rs *resources) find(uri string) *resource {
	r, _ := rs.byURI.get(hashText(uri))
	return r
}

func (rs *resources) use(uri string, u *user) (*resource, *use) {
	r := obtain(rs.byURI, hashText(uri))
	own := r.of(u)
	if own == nil {
		own = &use{user: u}
		r.uses = append(r.uses, own)
	}
	return r, own
}

func uris(list gjson.Result) (found []string) {
	for _, item := range list.Get("resourceSubscriptions").Array() {
		found = append(found, item.Str)
	}
	return found
}

// subscribes returns the URIs that a call asks to hear about.
func (c *call) subscribes() []string {
	switch c.method {
	case "resources/subscribe":
		return []string{c.uri}
	case "subscriptions/listen":
		return uris(member(c.params, "notifications"))
	}
	return nil
}

func (rs *resources) asked(c *call) {
	for _, uri := range c.subscribes() {
		_, own := rs.use(uri, c.user)
		own.asked, own.source = own.asked+1, c.event.Source
	}
}

func (rs *resources) ended(c *call) {
	seq := rs.audit.now.Seq
	// A refusal says something about a resource only if it is not about the
	// credential, and someone else could have the resource at that time.
	denied := c.outcome == refused && c.exchange.status != http.StatusUnauthorized
	for _, uri := range c.subscribes() {
		r, own := rs.use(uri, c.user)
		granted := c.outcome == accepted
		if granted && c.listens() && c.reply.method != "" {
			granted = slices.Contains(uris(member(c.reply.params, "notifications")), uri)
		}
		switch {
		case granted:
			own.subscribed, own.refusedUpdates, r.first = seq, 0, cmp.Or(r.first, own)
		case c.outcome == accepted || c.outcome == refused:
			own.asked--
			if (denied || c.outcome == accepted) && r.other(c.user, func(u *use) bool { return u.subscribed > 0 }) != nil {
				own.refusedUpdates = seq
			}
		}
	}
	if c.method != "resources/read" {
		return
	}
	switch r, own := rs.use(c.uri, c.user); {
	case c.outcome == accepted:
		own.read, own.refusedRead, r.first = seq, 0, cmp.Or(r.first, own)
	case denied && r.other(c.user, func(u *use) bool { return u.read > 0 }) != nil:
		own.refusedRead = seq
	}
}

// heard keeps what a read returned, by which a URI is known to differ by user.
func (rs *resources) heard(m *message) {
	if m.succeeds() && m.call.method == "resources/read" {
		_, own := rs.use(m.call.uri, m.to)
		own.content = hashJSON(member(m.result, "contents").Raw)
	}
}

// relative reports whether a URI means a different thing to each user.
func (rs *resources) relative(uri string, u *user) bool {
	r := rs.find(uri)
	own := r.of(u)
	return slices.ContainsFunc(segments(uri), meansCaller) || own != nil && r.other(u, func(other *use) bool {
		return own.created > 0 && other.created > 0 || own.content != 0 && other.content != 0 && own.content != other.content
	}) != nil
}

// privateTo reports whether a reply comes from something that the policy
// declares private, and that is its recipient's own.
func (rs *resources) privateTo(m *message) bool {
	o := m.call.origin
	if !o.private || !m.to.known() {
		return false
	}
	return o.subject == "" || m.to.goesBy(o.subject) || meansCaller(o.subject)
}

// mentioned judges a URI that stands in a message.
func (rs *resources) mentioned(m *message, field, uri string) {
	if m.call == nil || m.call.listens() || uri == m.call.uri {
		return // updates and reads have checks of their own
	}
	h, found := rs.owner(uri, m.to, false)
	switch {
	case !found:
		if own := rs.find(uri).of(m.to); own != nil && own.created > 0 || m.to.namedIn(uri) {
			m.listsOwn = true
		}
	case m.to.mayReceive(h.owner) || holds(m.call.raw, uri):
	case h.basis == Inferred && (!strings.EqualFold(field, "uri") || h.key != 0):
	case h.basis == Planted && (m.call.stores || !distinct.Random(uri) && !h.owner.namedIn(uri)):
		// Where each user's ids count from 1, the recipient has a note://1 too.
	case h.basis == Declared && rs.audit.policy.on(uri).subject == "" && !distinct.Random(uri):
		// A fixed URI such as notes://all is in everyone's list.
	default:
		m.hit(h)
	}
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
		owner := h.owner
		h.recheck = func() Basis {
			if later := rs.ownerNow(uri, to, updates); later.owner == owner {
				return later.basis
			}
			return ""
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
	r, stance := rs.find(uri), rs.audit.policy.on(uri)
	switch {
	case stance.subject != "" && (to.goesBy(stance.subject) || meansCaller(stance.subject)):
		return hit{}
	case stance.subject != "":
		if named := rs.audit.users.named(stance.subject); len(named) > 0 {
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
	if own := r.of(to); own != nil && r.first != nil && r.first.user != to && (own.refusedRead > 0 || updates && own.refusedUpdates > 0 && own.asked == 0) {
		return hit{owner: r.first.user, basis: Refused, proof: given(max(own.refusedRead, own.refusedUpdates), to, "was refused "+brief(uri), "")}
	}
	return rs.inferOwner(uri, to)
}

// firstUser returns who was first given a URI's id, or first used it or its parent.
func (rs *resources) firstUser(uri string) *user {
	if first, key := rs.audit.values.creatorOf(uri); key != 0 {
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
		if named := rs.audit.users.named(unescaped(segment)); telling(segment) && len(named) > 0 {
			return hit{
				owner: named[0], basis: Inferred, proof: rs.proof(rs.find(uri), named[0], uri),
				settle: sharingLines(patternFor(uri, segment, "{subject}"), patternFor(uri, segment, "*")),
			}
		}
	}
	if first, key := rs.audit.values.creatorOf(uri); key != 0 && first.from.user != to && !first.from.shared {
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

// proof is the best evidence that a URI is its owner's.
func (rs *resources) proof(r *resource, owner *user, uri string) Evidence {
	switch use := r.of(owner); {
	case use != nil && use.subscribed > 0:
		return sent(use.subscribed, owner, "subscribed to "+brief(uri), brief(uri))
	case use != nil && use.read > 0:
		return given(use.read, owner, "read "+brief(uri), "")
	}
	return rs.audit.users.arrival(owner)
}

// arrival is the evidence that a user exists at all.
func (us *users) arrival(u *user) Evidence {
	first, _ := us.presented.get(u.credential.Fingerprint)
	return sent(first.seq, u, "is the user "+brief(u.id.Subject), "")
}
