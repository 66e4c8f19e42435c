package analyzers

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// replays watches what comes on resumed streams.
type replays struct {
	env
	// events holds who got each event, by its id and payload.
	events deliveries
}

func replayCheck(in env) check {
	r := &replays{in, newDeliveries(in.known, keepValues, "event ids", "replay")}
	return check{class: "replay", heard: r.heard, ended: r.ended}
}

func (r *replays) heard(m *message) {
	const rule = "replay/events"
	id, x := m.event.EventID, m.exchange
	if id == "" && !x.resumed() {
		return
	}
	key := hashText(id) + 31*hashJSON(m.raw)
	if !x.resumed() {
		r.events.add(key, m.to, m.event.Seq)
		return
	}
	r.out.checked(rule)
	if strings.HasSuffix(m.method, "list_changed") || m.method == "ping" {
		return
	}
	if m.replayed {
		r.out.recast = crossing{rule: rule, about: sightingOf{seq: m.event.Seq}}
	}
	replayedFrom := func(first delivery, did string) {
		summary := fmt.Sprintf("%s's resumed stream replayed %s from %s's stream", m.to, m.what(), first.to)
		c := crossingIn(m, rule, first.to, Protocol, summary, "", given(first.seq, first.to, did, ""))
		c.place = ""
		r.out.cross(c)
	}
	cursor, borrowed := r.known.eventIDs.borrowed(x)
	switch first, again := r.events.foreign(key, m.to); {
	case again && (borrowed || m.call == nil) && r.distinctive(m):
		replayedFrom(first, "got the same event")
	case borrowed && r.continues(id, x.request.EventID, m.to):
		replayedFrom(cursor, "got the event that the stream was resumed from")
	case !borrowed && len(m.hits) == 0:
		r.out.exercised(rule, m.to)
		r.events.add(key, m.to, m.event.Seq)
	}
}

// distinctive reports whether an event's id and payload could not have come
// about twice. Where each stream is numbered apart, a broadcast can.
func (r *replays) distinctive(m *message) (found bool) {
	if distinct.Random(m.event.EventID) || len(m.hits) > 0 {
		return true
	}
	eachValue(m.params+m.result+m.fault, func(_, text string) { found = found || !r.known.eventIDs.collide || distinct.Random(text) })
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
	return stream != "" && r.known.eventIDs.last[u] != "" && !strings.Contains(r.known.eventIDs.last[u], stream[:12])
}

func (r *replays) ended(c *call) {
	if !c.exchange.resumed() || c.outcome != refused {
		return
	}
	if _, borrowed := r.known.eventIDs.borrowed(c.exchange); borrowed && c.user.known() && c.user.accepted > 0 && r.known.notes.class == "" {
		r.out.tried("replay/events")
	}
}
