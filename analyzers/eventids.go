package analyzers

import "github.com/crosstalk/crosstalk/proxy/traffic"

// delivery is the first time that something went to a client.
type delivery struct {
	to  *user
	seq uint64
}

// deliveries records who was given each of some things, by a hash of the thing.
type deliveries struct {
	first *memo[uint64, delivery]
	later *memo[held[uint64], bool]
}

// newDeliveries returns a record whose forgetting is a gap in the classes given.
func newDeliveries(a *state, limit int, what string, classes ...string) deliveries {
	return deliveries{remember[uint64, delivery](a, limit, what, classes...), remember[held[uint64], bool](a, limit, what, classes...)}
}

// add records that a user was given a thing.
func (d deliveries) add(key uint64, to *user, seq uint64) {
	if first, seen := d.first.get(key); !seen {
		d.first.put(key, delivery{to, seq})
	} else if first.to != to {
		d.later.put(held[uint64]{key, to}, true)
	}
}

// had reports whether a user was given a thing.
func (d deliveries) had(key uint64, u *user) bool {
	first, seen := d.first.get(key)
	return seen && (first.to == u || d.later.has(held[uint64]{key, u}))
}

// foreign returns the first delivery of a thing, if only others than u have had it.
func (d deliveries) foreign(key uint64, u *user) (delivery, bool) {
	first, seen := d.first.get(key)
	return first, seen && first.to.known() && !d.had(key, u)
}

// eventIDs knows whose stream each SSE event id belongs to.
type eventIDs struct {
	given deliveries
	// last holds the last event id on each user's streams that were not resumed.
	last map[*user]string
	// collide says that two users have had the same event id for events of their
	// own, so that the server numbers each stream apart.
	collide bool
}

func newEventIDs(a *state) eventIDs {
	return eventIDs{given: newDeliveries(a, keepValues, "event ids", "replay"), last: map[*user]string{}}
}

// borrowed returns who had the event that an exchange resumes from, if its user did not.
func (ids *eventIDs) borrowed(x *exchange) (delivery, bool) {
	return ids.given.foreign(hashText(x.request.EventID), x.user)
}

func (ids *eventIDs) event(e *traffic.Event, x *exchange) {
	if e.Kind != traffic.KindMessage || e.EventID == "" || x.user == nil {
		return
	}
	key := hashText(e.EventID)
	if !x.resumed() {
		_, taken := ids.given.foreign(key, x.user)
		ids.collide, ids.last[x.user] = ids.collide || taken, e.EventID
		ids.given.add(key, x.user, e.Seq)
	} else if _, borrowed := ids.borrowed(x); !borrowed && len(e.Body) == 0 {
		ids.given.add(key, x.user, e.Seq)
	}
}

func (ids *eventIDs) heard(m *message) {
	x, id := m.exchange, m.event.EventID
	if !x.resumed() {
		return
	}
	_, borrowed := ids.borrowed(x)
	_, othersID := ids.given.foreign(hashText(id), m.to)
	if !borrowed {
		ids.given.add(hashText(id), m.to, m.event.Seq)
	}
	m.replayed = borrowed || id != "" && othersID && !ids.collide || x.calls[0].attempts("replay") != ""
}
