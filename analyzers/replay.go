package analyzers

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// delivery is the first time that an event went to a client.
type delivery struct {
	to  *user
	seq uint64
}

// replays watches what comes on resumed streams.
type replays struct {
	audit *Audit
	// first holds the first delivery of each event id, and of each id together
	// with a payload; own holds the same keys for every recipient.
	first *memo[uint64, delivery]
	own   *memo[held[uint64], bool]
	// lastID holds the last event id on each user's streams that were not resumed.
	lastID map[*user]string
	// collide says that two users have had the same event id for events of their
	// own, so that the server numbers each stream apart.
	collide bool
}

func replayCheck(a *Audit) check {
	r := &replays{
		audit: a, lastID: map[*user]string{},
		first: remember[uint64, delivery](a, keepValues, "event ids", "replay"), own: &memo[held[uint64], bool]{limit: keepValues},
	}
	return check{class: "replay", event: r.event, heard: r.heard, ended: r.ended}
}

func (r *replays) deliver(key uint64, to *user) {
	if first, seen := r.first.get(key); !seen {
		r.first.put(key, delivery{to: to, seq: r.audit.now.Seq})
	} else if first.to != to {
		r.own.put(held[uint64]{key, to}, true)
	}
}

// foreign returns the first delivery under a key, if the user has had none.
func (r *replays) foreign(key uint64, u *user) (delivery, bool) {
	first, seen := r.first.get(key)
	return first, seen && first.to != u && first.to.known() && !r.own.has(held[uint64]{key, u})
}

func (r *replays) event(e *traffic.Event) {
	if e.Kind != traffic.KindMessage || e.EventID == "" {
		return
	}
	x := r.audit.wire.exchanges[e.Exchange]
	if x == nil || x.user == nil {
		return
	}
	key := hashText(e.EventID)
	if !x.resumed() {
		if _, taken := r.foreign(key, x.user); taken {
			r.collide = true
		}
		r.deliver(key, x.user)
		r.lastID[x.user] = e.EventID
	} else if _, borrowed := r.foreign(hashText(x.request.EventID), x.user); !borrowed && len(e.Body) == 0 {
		r.deliver(key, x.user)
	}
}

func (r *replays) heard(m *message) {
	const rule = "replay/events"
	id, x, l := m.event.EventID, m.exchange, r.audit.ledger
	if id == "" && !x.resumed() {
		return
	}
	key := hashText(id) + 31*hashJSON(m.raw)
	if !x.resumed() {
		r.deliver(key, m.to)
		return
	}
	l.checked(rule)
	cursor, borrowed := r.foreign(hashText(x.request.EventID), m.to)
	_, othersID := r.foreign(hashText(id), m.to)
	if !borrowed {
		r.deliver(hashText(id), m.to)
	}
	if strings.HasSuffix(m.method, "list_changed") || m.method == "ping" {
		return
	}
	if borrowed || id != "" && othersID && !r.collide || x.calls[0].attempts("replay") != "" {
		m.rule = rule // whatever crosses here was replayed
	}
	report := func(first delivery, did string) {
		m.claimFrom(first.to)
		m.judged = true
		summary := fmt.Sprintf("%s's resumed stream replayed %s from %s's stream", m.to, m.what(), first.to)
		c := m.crossing(rule, first.to, Protocol, summary, "", given(first.seq, first.to, did, ""))
		c.place = ""
		l.cross(c)
	}
	switch first, again := r.foreign(key, m.to); {
	case again && (borrowed || m.call == nil) && r.distinctive(m):
		report(first, "got the same event")
	case borrowed && r.continues(id, x.request.EventID, m.to):
		report(cursor, "got the event that the stream was resumed from")
	case !borrowed && len(m.hits) == 0:
		l.exercised(rule, m.to)
		r.deliver(key, m.to)
	}
}

// distinctive reports whether an event's id and payload could not have come
// about twice. Where each stream is numbered apart, a broadcast can.
func (r *replays) distinctive(m *message) (found bool) {
	if distinct.Random(m.event.EventID) || len(m.hits) > 0 {
		return true
	}
	eachValue(m.params+m.result+m.fault, func(_, text string) { found = found || !r.collide || distinct.Random(text) })
	return found
}

// continues reports whether an event id belongs to the same stream as the one
// resumed from, going by a distinctive start that the user's own ids lack.
func (r *replays) continues(id, resumed string, u *user) bool {
	n := 0
	for n < len(id) && n < len(resumed) && id[n] == resumed[n] {
		n++
	}
	stream := ""
	distinct.Tokens(id[:n], func(token string) { stream = token })
	return stream != "" && r.lastID[u] != "" && !strings.Contains(r.lastID[u], stream[:12])
}

func (r *replays) ended(c *call) {
	if !c.exchange.resumed() || c.outcome != refused {
		return
	}
	if _, borrowed := r.foreign(hashText(c.event.EventID), c.user); borrowed && c.user.known() && c.user.accepted > 0 && r.audit.probe.class == "" {
		r.audit.ledger.tried("replay/events")
	}
}
