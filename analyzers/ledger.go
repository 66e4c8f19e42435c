package analyzers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

const (
	maxFindings = 10_000
	maxDoubts   = 200
	maxRechecks = 64
)

// strength orders the bases. No basis at all is 0.
func (b Basis) strength() int {
	return slices.Index([]Basis{Inferred, Refused, Declared, Protocol, Planted}, b) + 1
}

func stronger(a, b Basis) Basis {
	if b.strength() > a.strength() {
		return b
	}
	return a
}

// crossing is one sighting of a broken rule.
type crossing struct {
	rule             string
	owner, recipient *user
	// place tells findings of one rule and pair apart, the same way in every run.
	place string
	// anyone says that the fault is the same whoever calls, so that it is one
	// finding for all users.
	anyone bool
	basis  Basis
	// unsure makes the finding inconclusive whatever the basis and the policy.
	unsure   bool
	summary  string
	evidence []Evidence
	settle   []Setting
	// recheck, if set, gives the basis in the light of all later traffic; "" withdraws it.
	recheck           func() Basis
	inbound, outbound *traffic.Credential
	// fix, if set, takes the place of the rule's.
	fix string
	// count is how many sightings this stands for; 0 is one.
	count int
}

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
	// first is the first identity that got its own traffic of the rule's kind.
	first *user
	// done says that a second one has, or that an attempt to break the rule was answered.
	done bool
	note string
}

type doubt struct {
	cause, fix string
	// affects lists classes and rules; none means all.
	affects []string
	// firm makes the rules inconclusive even if they were never exercised.
	firm bool
	// root says that the doubt explains a lack of identities.
	root bool
	// probed says that the doubt comes from a probe, and step from which step.
	probed bool
	step   string
	// hidden keeps the doubt out of the list, since a root cause explains it.
	hidden bool
	count  int
}

func (d *doubt) covers(rule rules.Rule) bool {
	return len(d.affects) == 0 || slices.Contains(d.affects, rule.ID) || slices.Contains(d.affects, rule.Class())
}

// ledger collects findings, doubts and tallies.
type ledger struct {
	audit   *Audit
	entries map[string]*entry
	tallies map[string]*tally
	doubts  []doubt
	calls   UpstreamCalls
	// announced holds the verdict that OnFinding was last told for each finding.
	// It is nil in a copy, which announces nothing.
	announced map[string]Verdict
}

func newLedger(a *Audit) *ledger {
	return &ledger{audit: a, entries: map[string]*entry{}, tallies: map[string]*tally{}, announced: map[string]Verdict{}}
}

func (l *ledger) clone() *ledger {
	c := &ledger{audit: l.audit, entries: map[string]*entry{}, tallies: map[string]*tally{}, doubts: slices.Clone(l.doubts), calls: l.calls}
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

// checked counts a message or call that a rule was applied to.
func (l *ledger) checked(rule string) { l.tally(rule).checked++ }

// exercised records that a user got their own traffic of a rule's kind.
func (l *ledger) exercised(rule string, u *user) {
	if t := l.tally(rule); u.known() {
		t.first = cmp.Or(t.first, u)
		t.done = t.done || t.first != u
	}
}

// tried records that the server answered an attempt to break a rule.
func (l *ledger) tried(rule string) {
	t := l.tally(rule)
	t.done = true
	t.checked = max(t.checked, 1)
}

func (l *ledger) gap(cause, fix string, classes ...string) {
	l.doubt(doubt{cause: cause, fix: fix, affects: classes})
}

func (l *ledger) doubt(d doubt) {
	if len(l.doubts) >= maxDoubts {
		d = doubt{cause: "there were more gaps than can be listed", fix: "mend those above and run again"}
	}
	i := slices.IndexFunc(l.doubts, func(known doubt) bool { return known.cause == d.cause })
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

// cross reports something of the owner's reaching the recipient, unless the
// policy lets it.
func (l *ledger) cross(c crossing) {
	if !c.recipient.mayReceive(c.owner) {
		l.report(c)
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

func (l *ledger) report(c crossing) {
	fingerprint := l.fingerprint(&c)
	c.count = max(c.count, 1)
	e := l.entries[fingerprint]
	switch {
	case e == nil && len(l.entries) >= maxFindings && (l.verdict(&c) != Leak || len(l.entries) >= 2*maxFindings):
		l.gap("there were more findings than can be listed", "mend those listed and run again", c.rule)
		return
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
	l.announce(e)
}

func (l *ledger) verdict(c *crossing) Verdict {
	if c.unsure || c.basis == Inferred && l.audit.policy.Sharing.Default != rules.Private {
		return Inconclusive
	}
	return Leak
}

func (l *ledger) announce(e *entry) {
	tell := l.audit.options.OnFinding
	if l.announced == nil || tell == nil {
		return
	}
	if told, verdict := l.announced[e.fingerprint], l.verdict(&e.crossing); told != verdict && told != Leak {
		l.announced[e.fingerprint] = verdict
		tell(l.finding(e))
	}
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
		if e.rule == rule && l.verdict(&e.crossing) == Leak {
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
	return slices.SortedFunc(maps.Values(l.entries), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(l.verdict(&b.crossing), l.verdict(&a.crossing)), cmp.Compare(last(a), last(b)),
			cmp.Compare(a.rule, b.rule), cmp.Compare(a.fingerprint, b.fingerprint))
	})
}

func (l *ledger) finding(e *entry) Finding {
	identity := func(u *user) *traffic.Identity {
		if !u.known() {
			return nil
		}
		return new(u.id)
	}
	rule := l.audit.rule(e.rule)
	class, _ := rules.FindClass(rule.Class())
	f := Finding{
		Fingerprint: e.fingerprint, Rule: e.rule, Class: rule.Class(), XID: class.XID,
		Verdict: l.verdict(&e.crossing), Basis: e.basis, Count: e.count,
		Owner: identity(e.owner), Recipient: identity(e.recipient),
		Summary: e.summary, Fix: cmp.Or(e.fix, rule.Fix), Inbound: e.inbound, Outbound: e.outbound,
		Evidence: slices.SortedStableFunc(slices.Values(e.evidence), func(a, b Evidence) int { return cmp.Compare(a.Seq, b.Seq) }),
	}
	if f.Verdict == Inconclusive {
		f.Settle = slices.Clone(e.settle)
	}
	for _, w := range l.audit.policy.Waivers {
		if w.Finding == f.Fingerprint && w.InForce(l.audit.run.Started) {
			f.Waiver = &WaiverResult{Finding: w.Finding, Reason: w.Reason, Until: w.Until, State: Applied}
		}
	}
	return f
}
