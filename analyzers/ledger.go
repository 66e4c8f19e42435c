package analyzers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/rules"
)

const (
	maxFindings = 10_000
	maxDoubts   = 200
	maxRechecks = 64
)

// entry is a finding in the making: its best sighting, and how many there were.
type entry struct {
	crossing
	fingerprint string
	// rechecks holds one for each sighting that later traffic could change, and
	// fixed the best basis among the others.
	rechecks []func() Basis
	fixed    Basis
}

// tally is how far a rule has been exercised.
type tally struct {
	checked int
	// first is the first identity that got its own traffic of the rule's kind, and
	// watched says that a second one has.
	first   *user
	watched bool
	// tried says that the server held against an attempt to break the rule.
	tried bool
	note  string
}

// listedDoubt is a doubt in the ledger.
type listedDoubt struct {
	doubt
	// probed says that the doubt comes from a probe, and step from which step.
	probed bool
	step   string
	// hidden keeps the doubt out of the list, since a root cause explains it.
	hidden bool
	count  int
}

func (d *listedDoubt) covers(rule rules.Rule) bool {
	return len(d.affects) == 0 || slices.Contains(d.affects, rule.ID) || slices.Contains(d.affects, rule.Class())
}

// ledger collects findings, doubts and tallies.
type ledger struct {
	policy  *policy
	entries map[string]*entry
	tallies map[string]*tally
	doubts  []listedDoubt
	calls   UpstreamCalls
}

func newLedger(p *policy) *ledger {
	return &ledger{policy: p, entries: map[string]*entry{}, tallies: map[string]*tally{}}
}

func (l *ledger) clone() *ledger {
	c := &ledger{policy: l.policy, entries: map[string]*entry{}, tallies: map[string]*tally{}, doubts: slices.Clone(l.doubts), calls: l.calls}
	for key, e := range l.entries {
		c.entries[key] = new(*e)
		c.entries[key].rechecks = slices.Clip(e.rechecks)
	}
	for rule, t := range l.tallies {
		c.tallies[rule] = new(*t)
	}
	return c
}

func (l *ledger) tally(rule string) *tally {
	t := l.tallies[rule]
	if t == nil {
		t = &tally{}
		l.tallies[rule] = t
	}
	return t
}

func (t *tally) add(c ruleCount) {
	t.checked, t.tried, t.note = t.checked+c.checked, t.tried || c.tried, cmp.Or(c.remark, t.note)
	if c.watched.known() {
		t.first = cmp.Or(t.first, c.watched)
		t.watched = t.watched || t.first != c.watched
	}
}

func (l *ledger) gap(cause, fix string, classes ...string) {
	l.doubt(doubt{cause: cause, fix: fix, affects: classes})
}

func (l *ledger) doubt(d doubt) { l.list(listedDoubt{doubt: d}) }

func (l *ledger) list(d listedDoubt) {
	if len(l.doubts) >= maxDoubts {
		d = listedDoubt{doubt: doubt{cause: "there were more gaps than can be listed", fix: "mend those above and run again"}}
	}
	i := slices.IndexFunc(l.doubts, func(known listedDoubt) bool { return known.cause == d.cause })
	if i < 0 {
		d.count = 1
		l.doubts = append(l.doubts, d)
		return
	}
	known := &l.doubts[i]
	if known.count++; len(known.affects) == 0 || len(d.affects) == 0 {
		known.affects = nil
		return
	}
	for _, name := range d.affects {
		if !slices.Contains(known.affects, name) {
			known.affects = append(slices.Clip(known.affects), name)
		}
	}
}

func (l *ledger) fingerprint(c *crossing) string {
	// What a probe's spare users run into is one more case of what the real ones did.
	spare := c.owner != nil && c.owner.spare || c.recipient != nil && c.recipient.spare
	if spare {
		for _, e := range l.sorted() {
			if e.rule == c.rule && e.place == c.place && e.unsure == c.unsure {
				return e.fingerprint
			}
		}
	}
	label := func(u *user) string {
		if u == nil || c.anyone || spare {
			return ""
		}
		return u.label
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{c.rule, label(c.owner), label(c.recipient), c.place}, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// enter adds a sighting to its finding, which it returns; nil if there is no room.
func (l *ledger) enter(c crossing) *entry {
	fingerprint := l.fingerprint(&c)
	c.count = max(c.count, 1)
	e := l.entries[fingerprint]
	switch {
	case e == nil && len(l.entries) >= maxFindings && (!l.certain(&c) || len(l.entries) >= 2*maxFindings):
		l.gap("there were more findings than can be listed", "mend those listed and run again", c.rule)
		return nil
	case e == nil:
		e = &entry{crossing: c, fingerprint: fingerprint}
		l.entries[fingerprint] = e
	case e.unsure && !c.unsure || e.unsure == c.unsure && c.basis.strength() > e.basis.strength():
		c.count += e.count
		e.crossing = c
	default:
		e.count += c.count
	}
	if c.recheck == nil || len(e.rechecks) >= maxRechecks {
		e.fixed = stronger(e.fixed, c.basis)
	} else {
		e.rechecks = append(e.rechecks, c.recheck)
	}
	return e
}

// certain reports whether a candidate is a leak, and not just a question.
func (l *ledger) certain(c *crossing) bool {
	return !c.unsure && (c.basis != Inferred || l.policy.Sharing.Default == rules.Private)
}

// recheck judges each finding again by all that is known now.
func (l *ledger) recheck() {
	for key, e := range l.entries {
		e.basis = e.fixed
		for _, recheck := range e.rechecks {
			basis := recheck()
			if e.basis = stronger(e.basis, basis); basis == "" {
				e.count--
			}
		}
		if e.basis == "" {
			delete(l.entries, key)
		}
	}
}

// leaked reports whether a rule has a leak so far.
func (l *ledger) leaked(rule string) bool {
	for _, e := range l.entries {
		if e.rule == rule && l.certain(&e.crossing) {
			return true
		}
	}
	return false
}

// sorted returns the entries: leaks first, then in the order of their evidence.
func (l *ledger) sorted() []*entry {
	last := func(e *entry) uint64 {
		return slices.MaxFunc(e.evidence, func(a, b Evidence) int { return cmp.Compare(a.Seq, b.Seq) }).Seq
	}
	order := map[bool]int{true: 0, false: 1}
	return slices.SortedFunc(maps.Values(l.entries), func(a, b *entry) int {
		return cmp.Or(order[l.certain(&a.crossing)]-order[l.certain(&b.crossing)], cmp.Compare(last(a), last(b)),
			cmp.Compare(a.rule, b.rule), cmp.Compare(a.fingerprint, b.fingerprint))
	})
}
