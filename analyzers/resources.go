package analyzers

import (
	"cmp"
	"slices"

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
	// lacked says that a read of his has failed, perhaps before the resource existed.
	lacked bool
	// listed says that a list of his showed it before a probe had anyone create it.
	listed bool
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
	known *state
	byURI *memo[uint64, *resource]
	// listed holds when a probe first had each user call each list.
	listed map[held[string]]uint64
}

func newResources(a *state) resources {
	return resources{a, remember[uint64, *resource](a, keepThings, "resource URIs", "data", "listing", "notification"), map[held[string]]uint64{}}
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
	seq := rs.known.now.Seq
	// A refusal says something about a resource only if it is not about the
	// credential, and says "forbidden" or came while someone else could have it.
	denied := c.denied()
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
			if denied && c.forbidden() || (denied || c.outcome == accepted) && r.other(c.user, func(u *use) bool { return u.subscribed > 0 }) != nil {
				own.refusedUpdates = seq
			}
		}
	}
	if rs.known.notes.class != "" && c.origin.lists && c.outcome == accepted {
		list := held[string]{c.origin.place(), c.user}
		rs.listed[list] = cmp.Or(rs.listed[list], seq)
	}
	if c.method != "resources/read" {
		return
	}
	switch r, own := rs.use(c.uri, c.user); {
	case c.outcome == accepted:
		own.read, own.refusedRead, r.first = seq, 0, cmp.Or(r.first, own)
	case denied && (c.forbidden() || own.read == 0 && r.other(c.user, func(u *use) bool { return u.read > 0 || u.subscribed > 0 && !u.lacked }) != nil):
		own.refusedRead = seq
		fallthrough
	default:
		own.lacked = true
	}
}

// heard keeps what a read returned, by which a URI is known to differ by user.
func (rs *resources) heard(m *message) {
	if m.succeeds() && m.call.method == "resources/read" {
		rs.declareID(m.call.uri, m.to)
		_, own := rs.use(m.call.uri, m.to)
		own.content = hashJSON(member(m.result, "contents").Raw)
	}
}

// updated keeps when each user last heard of a change to a resource.
func (rs *resources) updated(m *message) {
	if m.method == "notifications/resources/updated" {
		_, own := rs.use(m.uri, m.to)
		own.heard = m.event.Seq
	}
}
