package probe

import (
	"net/http"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const ruleResource = "notification/resource"

// driveNotification has each user change a resource, and make slow calls, while
// the other listens.
func (d *driver) driveNotification() {
	for i := range d.Records {
		if kind := &d.Records[i]; kind.URI != "" {
			d.outwait()
			d.tidy()
			d.tryRewriting(kind)
			// Which user connects first matters to real bugs, so each takes a turn, also
			// when the first turn went wrong.
			d.eavesdrop(kind, d.a, d.b)
			d.tidy()
			d.eavesdrop(kind, d.b, d.a)
		}
	}
	d.skip(ruleResource, "no record has a uri", "add uri to a record")
	for _, call := range d.Slow {
		d.overhear(call)
	}
	d.outwait()
}

// outwait keeps the streams open for a while after the last change. A copy that
// takes a slower path than the owner's can come after the fence.
func (d *driver) outwait() { d.pause(6*d.Quiet - time.Since(d.lastChange)) }

// eavesdrop has the owner change her resource twice: while the other listens
// only to his own, and while he asks for hers too.
func (d *driver) eavesdrop(kind *Record, owner, other *user) {
	hers := d.plant(owner, kind)
	if hers == nil {
		return
	}
	heard := d.watch(hers)
	if !heard && d.secondEra {
		return
	}
	his := d.plant(other, kind)
	if his == nil {
		return
	}
	fenced := d.watch(his)
	c := other.conn
	if owner.conn == nil || c == nil {
		d.stuck(ruleResource, other.Name+" listens beside "+owner.Name, "the server keeps one session at a time", "let it serve several clients at once")
		return
	}
	// Where a second create makes a new resource, it need not be announced as a
	// change to the first.
	if !d.rewrites(kind) && !d.announce(hers, other, false) {
		d.skip(ruleResource, "a second create of "+kind.String()+" is not announced as a change to the first", "add update to the record")
		c.subscribe(request{}, hers.uri)
		d.announce(hers, other, false)
		return
	}
	round := func() {
		d.announce(hers, other, heard)
		if hers.uri == his.uri {
			d.pause(d.Quiet) // or the fence could not be told from the leak
		}
		// His own update comes after any of hers on his stream, so it is a fence.
		d.announce(his, owner, fenced)
	}
	d.driven = append(d.driven, ruleResource)
	if hers.uri == his.uri {
		d.pause(max(time.Second, 20*d.Quiet)) // a late update for his create would look like hers
	}
	round()
	if hers.uri == his.uri {
		return
	}

	// An update may name a sub-resource, so what lies above hers may bring it too.
	if parent := hers.uri[:max(0, strings.LastIndex(hers.uri, "/"))]; strings.Contains(parent, "://") {
		c.subscribe(request{}, parent)
	}
	if v := d.disguised(hers, other, ""); v != nil && v["uri"] != hers.uri && v["uri"] != his.uri && distinctive(hers.idText()) {
		c.subscribe(request{}, v.text("{{uri}}"))
	}
	ask := d.trying(ruleResource, request{}.named("%s subscribes to %s's %s", other, owner, kind), hers.uri)
	c.subscribe(ask, hers.uri)
	if c.modern() {
		// A server may check only the first URI of a list. It may also keep only
		// the newest subscription of a user, so the last one must hold his own.
		if !granted(c.subscribe(ask, his.uri, hers.uri), "resourceSubscriptions", his.uri) {
			c.subscribe(request{}, his.uri)
		}
	}
	round()
}

// watch subscribes the owner to her item, and reports whether she should now
// hear of changes.
func (d *driver) watch(it *item) bool {
	u := it.owner
	c, r := d.connect(u, nil)
	if c == nil {
		return d.failed(u, "", r)
	}
	q := request{}.named("%s subscribes to %[1]s's %s", u, it.kind)
	const fix = "if the server has no subscriptions, name the other classes on the command line or take uri out of the record"
	if r := c.openStream(); !r.accepted() {
		if r.status != http.StatusMethodNotAllowed {
			return d.failed(u, u.Name+" opens a stream", r)
		}
		return !d.secondEra && d.stuck(ruleResource, u.Name+" opens a stream", "the server has no stream for updates: "+r.problem(), fix)
	}
	if !d.secondEra {
		q = q.noted(traffic.NoteControl, ruleResource, "")
	}
	switch r := c.subscribe(q, it.uri); {
	case r.accepted() && (!c.modern() || granted(r, "resourceSubscriptions", it.uri)):
		return true
	case d.secondEra:
		return false
	case r.accepted():
		return d.stuck(ruleResource, q.step, "the server left "+u.Name+"'s own resource out of its acknowledgment", fix)
	case r.code() == codeMethodNotFound:
		return d.stuck(ruleResource, q.step, "the server has no subscriptions", fix)
	default:
		return d.failed(u, q.step, r)
	}
}

// announce has the owner change her item and reports whether she heard of it.
// If she must, that is noted first.
func (d *driver) announce(it *item, other *user, must bool) bool {
	u := it.owner
	c, listener := u.conn, other.conn
	if c == nil || listener == nil {
		return d.stuck(ruleResource, u.Name+" listens", "the server ended a session during the probe", "look for the failure in the server's log")
	}
	from, listenerFrom := c.mark(), listener.mark()
	step := u.Name + " hears of a change to " + it.kind.String()
	if must {
		d.record(d.caller(u), traffic.Note{Kind: traffic.NoteExpect, Rule: ruleResource, URI: it.uri, Step: step})
	}
	changed := false
	if d.rewrites(it.kind) {
		it.marker = d.marker(u)
		_, changed = d.control(u, d.change(it, d.address(it, it.marker)).named("%s changes %[1]s's %s", u, it.kind), "")
	} else {
		changed = d.create(u, it.kind) != nil
	}
	d.lastChange = time.Now()

	// The change may have happened although its reply went astray: keep listening.
	update := func(m message) bool {
		uri := m.Get("params.uri").Str
		return m.method() == "notifications/resources/updated" && (uri == it.uri || strings.HasPrefix(uri, strings.TrimSuffix(it.uri, "/")+"/"))
	}
	heard := func() bool { _, ok := c.find(from, update); return ok }
	if !must || !changed {
		return d.await(10*d.Quiet, heard)
	}
	const kind = "update"
	start := time.Now()
	limit := d.patience.limit(kind)
	d.await(limit, func() bool { _, overheard := listener.find(listenerFrom, update); return overheard || heard() })
	met := d.await(min(limit-time.Since(start), 20*d.Quiet), heard)
	d.patience.learn(kind, start, met)
	return met || d.stuck(ruleResource, step, u.Name+" never heard of the change to their own resource",
		"have the server send notifications/resources/updated, and check uri and update under probes")
}

// overhear has each user make a slow call while the other listens, and then
// while the other makes one too.
func (d *driver) overhear(call Call) {
	build, ok := d.prepareBoth(call)
	if !ok || !d.together() {
		return
	}
	for _, u := range d.pair() {
		if d.tuneIn(u); u.conn != nil && u.conn.modern() {
			u.conn.listen(request{}, object{"toolsListChanged": true, "resourcesListChanged": true})
		}
	}
	d.driven = append(d.driven, "notification/progress", "notification/log")
	for _, u := range d.pair() {
		d.control(u, build[u](d.marker(u)).named("%s calls %s", u, call), "")
	}
	// First with tokens of their own, which say whose progress it is; then with
	// the same token, which a server that routes by token confuses.
	for _, token := range []any{nil, d.ids.Add(1)} {
		d.overlap(d.pair(), 0, func(u *user) request {
			q := build[u](d.marker(u)).named("%s calls %s beside another user", u, call)
			q.progress = token
			return q.noted(traffic.NoteControl, "", "")
		})
	}
}
