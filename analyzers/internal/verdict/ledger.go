package verdict

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/check"
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/rules"
)

const (
	maxFindings = 10_000
	maxDoubts   = 200
	maxRechecks = 64
	maxRefusals = 16
	maxCalls    = 256
)

// entry is a finding in the making: its best sighting, and how many there were.
type entry struct {
	check.Candidate
	fingerprint string
	// rechecks holds one for each sighting that later traffic could change, and
	// fixed the best basis among the others.
	rechecks []func() track.Basis
	fixed    track.Basis
	// ways holds each operation and kind of attempt that it was seen in.
	ways map[way]sightings
	// calls holds the first requests in which it showed, and content says that one brought a user's content.
	calls   []uint64
	content bool
}

// tally is how far a rule has been exercised.
type tally struct {
	checked int
	// first is the first identity that got its own traffic of the rule's kind, and
	// watched says that a second one has.
	first   *track.User
	watched bool
	// tried says that the server held against an attempt to break the rule.
	tried bool
	// provoked says that the class's own probe brought that traffic about.
	provoked bool
	// refusals holds the latest watched attempts whose refusals await a control.
	refusals []track.Refusal
	note     string
}

// listedDoubt is a doubt in the ledger.
type listedDoubt struct {
	track.Doubt
	// probed says that the doubt comes from a probe, and step from which step.
	probed bool
	step   string
	// operation is the one that a step of the delegation probe failed with.
	operation string
	// hidden keeps the doubt out of the list, since a root cause explains it.
	hidden bool
	// lasting keeps it in the list even once its rule has a leak.
	lasting bool
	count   int
}

func (d *listedDoubt) covers(rule rules.Rule) bool {
	return len(d.Affects) == 0 || slices.Contains(d.Affects, rule.ID) || slices.Contains(d.Affects, rule.Class())
}

// ledger collects findings, doubts and tallies.
type ledger struct {
	policy  *track.Policy
	entries map[string]*entry
	// held counts the bytes of the entries that are larger than usual.
	held    int
	tallies map[string]*tally
	// attempts holds a rule that a probe tried to break in each way.
	attempts map[way]string
	doubts   []listedDoubt
	calls    check.UpstreamCalls
}

func newLedger(p *track.Policy) *ledger {
	return &ledger{policy: p, attempts: map[way]string{}, entries: map[string]*entry{}, tallies: map[string]*tally{}}
}

func (l *ledger) clone() *ledger {
	c := &ledger{policy: l.policy, attempts: l.attempts, held: l.held, entries: map[string]*entry{}, tallies: map[string]*tally{}, doubts: slices.Clone(l.doubts), calls: l.calls}
	for key, e := range l.entries {
		c.entries[key] = new(*e)
		c.entries[key].rechecks, c.entries[key].ways = slices.Clip(e.rechecks), maps.Clone(e.ways)
		c.entries[key].calls = slices.Clip(e.calls)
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

func (t *tally) wasTried() bool {
	return t.tried || t.watched && t.provoked || slices.ContainsFunc(t.refusals, track.Refusal.Held)
}

func (t *tally) add(c check.Count) {
	t.checked, t.tried, t.note = t.checked+c.Checked, t.tried || c.Tried, cmp.Or(c.Remark, t.note)
	if c.Refused != nil && !t.wasTried() {
		t.refusals = append(slices.Clone(t.refusals[max(0, len(t.refusals)-maxRefusals):]), track.RefusalOf(c.Refused))
	}
	if c.Watched.Known() {
		t.first = cmp.Or(t.first, c.Watched)
		t.watched = t.watched || t.first != c.Watched
	}
}

func (l *ledger) gap(cause, fix string, classes ...string) {
	l.doubt(track.Doubt{Cause: cause, Fix: fix, Affects: classes})
}

func (l *ledger) doubt(d track.Doubt) { l.list(listedDoubt{Doubt: d}) }

func (l *ledger) list(d listedDoubt) {
	if len(l.doubts) >= maxDoubts {
		d = listedDoubt{Doubt: track.Doubt{Cause: "there were more gaps than can be listed", Fix: "mend those above and run again"}}
	}
	i := slices.IndexFunc(l.doubts, func(known listedDoubt) bool { return known.Cause == d.Cause })
	if i < 0 {
		d.count = 1
		l.doubts = append(l.doubts, d)
		return
	}
	known := &l.doubts[i]
	if known.count++; len(known.Affects) == 0 || len(d.Affects) == 0 {
		known.Affects = nil
		return
	}
	for _, name := range d.Affects {
		if !slices.Contains(known.Affects, name) {
			known.Affects = append(slices.Clip(known.Affects), name)
		}
	}
}

func (l *ledger) fingerprint(c *check.Candidate) string {
	// What a probe's spare users run into is one more case of what the real ones did.
	spare := c.Owner != nil && c.Owner.Spare || c.Recipient != nil && c.Recipient.Spare
	if spare {
		for _, e := range l.sorted() {
			if e.Rule == c.Rule && e.Place == c.Place && e.Unsure == c.Unsure {
				return e.fingerprint
			}
		}
	}
	label := func(u *track.User) string {
		if u == nil || c.Anyone || spare {
			return ""
		}
		return u.Label
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{c.Rule, label(c.Owner), label(c.Recipient), c.Place}, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// enter adds a sighting to its finding, which it returns; nil if there is no room.
func (l *ledger) enter(c check.Candidate, w way) *entry {
	fingerprint := l.fingerprint(&c)
	c.Count = max(c.Count, 1)
	e := l.entries[fingerprint]
	isBetter := e != nil && (e.Unsure && !c.Unsure || e.Unsure == c.Unsure && c.Basis.Strength() > e.Basis.Strength())
	switch {
	case (e == nil || isBetter) && !l.makeRoom(&c, e):
		l.list(listedDoubt{lasting: true, Doubt: track.Doubt{
			Cause: "there were more findings than can be kept, and further sightings were left out", Fix: "mend those listed and run again", Affects: []string{c.Rule},
		}})
		return nil
	case e == nil:
		e = &entry{Candidate: c, fingerprint: fingerprint, ways: map[way]sightings{}}
		l.entries[fingerprint] = e
	case isBetter:
		c.Count += e.Count
		e.Candidate = c
	default:
		e.Count += c.Count
	}
	seen := e.ways[w]
	seen.sure = seen.sure || !c.Unsure
	if call := requestOf(&c); call != 0 && len(e.calls) < maxCalls {
		e.calls = append(e.calls, call)
	}
	e.content = e.content || c.Content
	if c.Recheck == nil || len(e.rechecks) >= maxRechecks {
		e.fixed, seen.fixed = track.Stronger(e.fixed, c.Basis), track.Stronger(seen.fixed, c.Basis)
	} else {
		e.rechecks, seen.rechecks = append(e.rechecks, c.Recheck), append(slices.Clip(seen.rechecks), c.Recheck)
	}
	e.ways[w] = seen
	return e
}

// makeRoom counts a candidate that is to replace an entry's, or to start one, unless there is no room for it.
// Leaks get twice the room, so that questions cannot crowd them out.
func (l *ledger) makeRoom(c *check.Candidate, replaced *entry) bool {
	room, growth := 1, track.Excess(c.Size())
	if l.certain(c) {
		room = 2
	}
	if replaced != nil {
		growth -= track.Excess(replaced.Size())
	}
	if replaced == nil && len(l.entries) >= room*maxFindings || growth > 0 && l.held+growth > room*track.MaxHeld {
		return false
	}
	l.held += growth
	return true
}

// certain reports whether a candidate is a leak, and not just a question.
func (l *ledger) certain(c *check.Candidate) bool {
	return !c.Unsure && c.Basis != track.Guessed && (c.Basis != track.Inferred || l.policy.Sharing.Default == rules.Private)
}

// recheck judges each finding again by all that is known now.
func (l *ledger) recheck() {
	for key, e := range l.entries {
		e.Basis = e.fixed
		for _, recheck := range e.rechecks {
			basis := recheck()
			if e.Basis = track.Stronger(e.Basis, basis); basis == "" {
				e.Count--
			}
		}
		if e.Basis == "" {
			delete(l.entries, key)
		}
	}
}

// leaked reports whether a rule has a leak so far.
func (l *ledger) leaked(rule string) bool {
	for _, e := range l.entries {
		if e.Rule == rule && l.certain(&e.Candidate) {
			return true
		}
	}
	return false
}

// sorted returns the entries: leaks first, then in the order of their evidence.
func (l *ledger) sorted() []*entry {
	last := func(e *entry) uint64 {
		return slices.MaxFunc(e.Evidence, func(a, b track.Evidence) int { return cmp.Compare(a.Seq, b.Seq) }).Seq
	}
	order := map[bool]int{true: 0, false: 1}
	return slices.SortedFunc(maps.Values(l.entries), func(a, b *entry) int {
		return cmp.Or(order[l.certain(&a.Candidate)]-order[l.certain(&b.Candidate)], cmp.Compare(last(a), last(b)),
			cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.fingerprint, b.fingerprint))
	})
}
