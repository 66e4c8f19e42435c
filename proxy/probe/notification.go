package probe

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const ruleResource = "notification/resource"

// driveNotification has each user change a resource, and make slow calls, while
// the other listens.
func (d *driver) driveNotification() {
	for i := range d.o.Records {
		if kind := &d.o.Records[i]; kind.URI != "" && !kind.existing() {
			d.awaitLateUpdates()
			d.Tidy()
			d.tryRewriting(kind)
			// Which user connects first matters to real bugs, so each takes a turn, also
			// when the first turn went wrong.
			d.tryListening(kind, d.a, d.b)
			d.Tidy()
			d.tryListening(kind, d.b, d.a)
		}
	}
	d.skip(ruleResource, "no record has a uri", "add uri to a record")
	for _, call := range d.o.Slow {
		d.listenDuring(call)
	}
	d.awaitLateUpdates()
}

// awaitLateUpdates keeps the streams open for a while after the last change. A copy that
// takes a slower path than the owner's can come after the listener's own update.
func (d *driver) awaitLateUpdates() { d.Pause(6*d.Quiet - time.Since(d.lastChange)) }

// tryListening has the owner change her resource twice: while the other listens
// only to his own, and while he asks for hers too.
func (d *driver) tryListening(kind *Record, owner, other *user) {
	hers := d.plant(owner, kind)
	if hers == nil {
		return
	}
	heard := d.watch(hers)
	if !heard && d.mayLackSubscriptions() {
		d.skip(ruleResource, "the server offers no subscriptions to resources", "")
		// It may tell everyone of a change all the same.
		if d.HearAll(other); !d.secondEra && other.Conn != nil && owner.Conn != nil {
			d.announce(hers, other, false)
		}
		return
	}
	his := d.plant(other, kind)
	if his == nil {
		return
	}
	heHears := d.watch(his)
	c := other.Conn
	if owner.Conn == nil || c == nil {
		d.stuck(ruleResource, other.Name+" listens beside "+owner.Name, "the server keeps one session at a time", "let it serve several clients at once")
		return
	}
	// Where a second create makes a new resource, it need not be announced as a
	// change to the first.
	if !d.rewrites(kind) && !d.announce(hers, other, false) {
		d.skip(ruleResource, "a second create of "+kind.String()+" is not announced as a change to the first", "add update to the record")
		c.Subscribe(request{}, hers.uri)
		d.announce(hers, other, false)
		return
	}
	round := func() {
		d.announce(hers, other, heard)
		if hers.uri == his.uri {
			d.Pause(d.Quiet) // or his own update could not be told from hers
		}
		// His own update shows that any of hers has arrived on his stream.
		d.announce(his, owner, heHears)
	}
	d.driven = append(d.driven, ruleResource)
	if hers.uri == his.uri && d.Pretend == nil {
		d.Pause(max(time.Second, 20*d.Quiet)) // a late update for his create would look like hers
	}
	round()
	if hers.uri == his.uri {
		return
	}

	// An update may name a sub-resource, so what lies above hers may bring it too.
	if parent := hers.uri[:max(0, strings.LastIndex(hers.uri, "/"))]; strings.Contains(parent, "://") {
		c.Subscribe(request{}, parent)
	}
	if uri := d.itemAt(other, kind, hers.id).uri; uri != hers.uri && uri != his.uri && distinctive(hers.idText()) {
		c.Subscribe(request{}, uri)
	}
	ask := d.trying(ruleResource, request{}.Named("%s subscribes to %s's %s", other, owner, kind), hers.uri)
	if r := c.Subscribe(ask, hers.uri); r.Outcome() == outcome.Refused {
		c.Subscribe(ask, hers.uri)
		c.Subscribe(request{}.Named("%s subscribes to %[1]s's %s", other, kind).Noted(traffic.NoteControl, ruleResource, ""), his.uri)
	}
	if c.Modern() {
		ask.Step += ", second in a list"
		// A server may check only the first URI of a list. It may also keep only
		// the newest subscription of a user, so the last one must hold his own.
		if !client.Granted(c.Subscribe(ask, his.uri, hers.uri), "resourceSubscriptions", his.uri) {
			c.Subscribe(request{}, his.uri)
		}
	}
	round()
}

// mayLackSubscriptions reports whether it is no fault if subscribing fails. It is
// tried all the same, since some SDKs never say that they offer it.
func (d *driver) mayLackSubscriptions() bool {
	return d.secondEra || !d.Greeting.Get("capabilities.resources.subscribe").Bool() && !slices.Contains(d.o.Classes, d.Class)
}

// watch subscribes the owner to her item, and reports whether she should now
// hear of changes.
func (d *driver) watch(it *item) bool {
	u := it.owner
	c, r := d.Connect(u, nil)
	if c == nil {
		return d.failed(u, "", r)
	}
	q := request{}.Named("%s subscribes to %[1]s's %s", u, it.kind)
	const fix = "if the server has no subscriptions, name the other classes on the command line or take uri out of the record"
	if r := c.OpenStream(); !r.Accepted() {
		if r.Status != http.StatusMethodNotAllowed {
			return d.failed(u, u.Name+" opens a stream", r)
		}
		return !d.mayLackSubscriptions() && d.stuck(ruleResource, u.Name+" opens a stream", "the server has no stream for updates: "+r.Problem(), fix)
	}
	if !d.mayLackSubscriptions() {
		q = q.Noted(traffic.NoteControl, ruleResource, "")
	}
	switch r := c.Subscribe(q, it.uri); {
	case r.Accepted() && (!c.Modern() || client.Granted(r, "resourceSubscriptions", it.uri)):
		return true
	case d.mayLackSubscriptions():
		return false
	case r.Accepted():
		return d.stuck(ruleResource, q.Step, "the server left "+u.Name+"'s own resource out of its acknowledgment", fix)
	case r.Code() == outcome.CodeMethodNotFound:
		return d.stuck(ruleResource, q.Step, "the server has no subscriptions", fix)
	default:
		return d.failed(u, q.Step, r)
	}
}

// announce has the owner change her item and reports whether she heard of it.
// If she must, that is noted first.
func (d *driver) announce(it *item, other *user, must bool) bool {
	u := it.owner
	c, listener := u.Conn, other.Conn
	if c == nil || listener == nil {
		return d.stuck(ruleResource, u.Name+" listens", "the server ended a session during the probe", "look for the failure in the server's log")
	}
	from, listenerFrom := c.Mark(), listener.Mark()
	step := u.Name + " hears of a change to " + it.kind.String()
	if must {
		d.Record(d.Caller(u), traffic.Note{Kind: traffic.NoteExpect, Rule: ruleResource, URI: it.uri, Step: step})
	}
	changed := false
	if d.rewrites(it.kind) {
		it.marker = d.Marker(u)
		_, changed = d.control(u, d.change(it, d.address(it, it.marker)).Named("%s changes %[1]s's %s", u, it.kind), "")
	} else {
		changed = d.create(u, it.kind) != nil
	}
	d.lastChange = time.Now()

	// The change may have happened although its reply went astray: keep listening.
	update := func(m message) bool {
		uri := m.Get("params.uri").Str
		return m.Method() == "notifications/resources/updated" && (uri == it.uri || strings.HasPrefix(uri, strings.TrimSuffix(it.uri, "/")+"/"))
	}
	heard := func() bool { _, ok := c.Find(from, update); return ok }
	if !must || !changed {
		return d.Await(10*d.Quiet, heard)
	}
	const kind = "update"
	start := time.Now()
	limit := d.Patience.Limit(kind)
	d.Await(limit, func() bool { _, overheard := listener.Find(listenerFrom, update); return overheard || heard() })
	met := d.Await(min(limit-time.Since(start), 20*d.Quiet), heard)
	d.Patience.Learn(kind, start, met)
	return met || d.stuck(ruleResource, step, u.Name+" never heard of the change to their own resource",
		"have the server send notifications/resources/updated, and check uri and update under probes")
}

// listenDuring has each user make a slow call while the other listens, and then
// while the other makes one too.
func (d *driver) listenDuring(call Call) {
	build, ok := d.prepareBoth(call)
	if !ok || !d.together() {
		return
	}
	for _, u := range d.pair() {
		if d.HearAll(u); u.Conn != nil && u.Conn.Modern() {
			u.Conn.Listen(request{}, object{"toolsListChanged": true, "resourcesListChanged": true})
		}
	}
	d.driven = append(d.driven, "notification/progress", "notification/log")
	for _, u := range d.pair() {
		d.control(u, build[u](d.Marker(u)).Named("%s calls %s", u, call), "")
	}
	// First with tokens of their own, which say whose progress it is; then with
	// the same token, which a server that routes by token confuses.
	for _, token := range []any{nil, d.NextID()} {
		d.overlap(d.pair(), 0, func(u *user) request {
			q := build[u](d.Marker(u)).Named("%s calls %s beside another user", u, call)
			q.Progress = token
			return q.Noted(traffic.NoteControl, "", "")
		})
	}
}
