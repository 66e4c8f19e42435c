package analyzers

import "github.com/crosstalk/crosstalk/internal/distinct"

// answer is the last result of one call.
type answer struct {
	from   *origin
	seq    uint64
	result uint64
	// own is a value of the caller's that the result held.
	own distinct.Key
}

// answers keeps what each call last brought, to compare with what it brings the next user.
type answers struct {
	known *state
	last  *memo[uint64, answer]
}

func newAnswers(a *state) answers { return answers{a, recent[uint64, answer]()} }

func (as *answers) heard(m *message) {
	// A call with a value that nobody has sent before repeats no other.
	c := m.call
	if c == nil || c.user != m.to || !m.to.known() || c.stores || !c.fetches() && c.method != "resources/list" {
		return
	}
	key := c.key()
	last, seen := as.last.get(key)
	anothers := seen && last.from.user != m.to
	if c.denied() && anothers && last.own != 0 {
		as.known.values.refuse(last.own, c)
	}
	if !m.succeeds() {
		return
	}
	now := answer{from: c.origin, seq: m.event.Seq, result: hashJSON(m.result)}
	if m.own != nil {
		now.own = m.own.key
	}
	if anothers {
		m.earlier, m.repeats = &last, last.result == now.result
	}
	if !m.repeats {
		as.last.put(key, now)
	}
}
