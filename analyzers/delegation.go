package analyzers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// delegation decides which upstream calls are graded, and when.
type delegation struct {
	env
	books *books
	calls int
	// grants holds the test login server's record of which token became which.
	grants *memo[string, *traffic.Event]
	// idle holds the kinds of call that were seen with no request open, and
	// marked the credentials that came with a caller's value.
	idle   *memo[habit, bool]
	marked *memo[string, bool]
	// doubtful holds the calls that may yet turn out to be background.
	doubtful map[doubtfulKey]*doubtfulCalls
	firstBy  map[habit]*user
	// carried counts, in the probe's current phase, the calls that carried each
	// user's credential, and alone the same for her last leg.
	carried, alone map[*user]int
	last           *upstreamCall
	// widest holds each user's token with the most scope that has caused an upstream call.
	widest map[*user]*traffic.Credential
}

// habit is a kind of call made with one credential.
type habit struct {
	shape      uint64
	credential string
}

type doubtfulKey struct {
	habit
	by      *user
	stated  string
	clue    clue
	crowded bool
}

type doubtfulCalls struct {
	*upstreamCall
	count int
}

func delegationCheck(in env) check {
	d := &delegation{
		env: in, books: newBooks(in.known, nil), grants: remember[string, *traffic.Event](in.known, keepThings, "exchanged tokens", "delegation"),
		idle: recent[habit, bool](), marked: recent[string, bool](),
		doubtful: map[doubtfulKey]*doubtfulCalls{}, firstBy: map[habit]*user{}, carried: map[*user]int{}, alone: map[*user]int{},
		widest: map[*user]*traffic.Credential{},
	}
	return check{class: "delegation", event: d.observe, upstream: d.upstream, settle: d.settle}
}

func (d *delegation) observe(e *traffic.Event, _ *exchange) {
	switch {
	case e.Kind == traffic.KindGrant && e.Issued != nil && e.Caller != nil:
		d.grants.put(e.Issued.Fingerprint, e)
	case e.Kind != traffic.KindNote:
	case slices.Contains([]traffic.NoteKind{traffic.NoteLeg, traffic.NoteRound, traffic.NoteFault, traffic.NoteQuiet}, e.Note.Kind):
		if p := d.known.causes.phase; p != nil && p.user == nil {
			d.displaced(p)
		} else if p != nil && len(p.served) > 0 {
			d.alone[p.user] = max(d.alone[p.user], d.carried[p.user])
		}
		clear(d.carried)
	}
}

func (d *delegation) upstream(u *upstreamCall) {
	l, e := d.out, u.event
	l.calls.Calls++
	d.calls++
	g := d.grader(d.books, u, 1)
	if !tokenRequest(e) {
		g.passthrough()
	}
	if u.routine || g.holder == nil && u.incidental() {
		l.calls.Background++
		return
	}
	kind := habit{u.shape, fingerprintOf(e.Caller)}
	if u.clue >= byTrace && e.Caller != nil && g.holder == nil {
		d.marked.put(kind.credential, true)
	}
	if d.known.causes.phase != nil {
		d.carried[cmp.Or(g.holder, d.usualHolder(u))]++
		d.last = u
	}
	if g.holder != nil || u.clue >= byTrace {
		g.grade()
		return
	}
	if u.idle || healthCheck(e.Path) {
		d.idle.put(kind, true)
	}
	d.postpone(u, doubtfulKey{kind, u.by(), g.stated, u.clue, u.crowded})
}

func healthCheck(path string) bool {
	path, _, _ = strings.Cut(path, "?")
	last := path[strings.LastIndexByte(strings.TrimSuffix(path, "/"), '/')+1:]
	return strings.Contains(path, "/.well-known/") || nameHas(last, "health healthz healthcheck livez readyz liveness readiness ping")
}

// postpone keeps a call whose credential names no caller until the end of the
// run, when it is known whether such calls also happen with no request open.
func (d *delegation) postpone(u *upstreamCall, key doubtfulKey) {
	if calls := d.doubtful[key]; calls != nil {
		calls.count++
		calls.overlap = calls.overlap || u.overlap
		return
	}
	if len(d.doubtful) >= keepRecent {
		d.gradeDoubtful(d.books)
		clear(d.doubtful)
		clear(d.firstBy)
	}
	kept, event := *u, *u.event
	event.Body, kept.event = []byte(excerpt(view(event.Body), "")), &event
	d.doubtful[key] = &doubtfulCalls{&kept, 1}
	first := cmp.Or(d.firstBy[key.habit], key.by)
	d.firstBy[key.habit] = first
	// A call that two callers have set off is hardly a timer's: say so now.
	if key.by != nil && first != key.by && !d.idle.has(key.habit) && len(d.doubtful) < 256 {
		d.out.settleNow = true
	}
}

func (d *delegation) gradeDoubtful(b *books) {
	l := d.out
	for _, calls := range slices.SortedFunc(maps.Values(d.doubtful), func(a, b *doubtfulCalls) int { return cmp.Compare(a.event.Seq, b.event.Seq) }) {
		g, credential := d.grader(b, calls.upstreamCall, calls.count), fingerprintOf(calls.event.Caller)
		if g.holder == nil && d.idle.has(habit{calls.shape, credential}) && !d.marked.has(credential) {
			l.calls.Background += calls.count
		} else {
			g.grade()
		}
	}
}

// usualHolder returns whom a credential that names nobody served first.
func (d *delegation) usualHolder(u *upstreamCall) *user {
	credential := fingerprintOf(u.event.Caller)
	if first, ok := d.books.first(claimKey{credential: credential}); ok {
		return first.user
	}
	return cmp.Or(d.firstBy[habit{u.shape, credential}], u.by())
}

// displaced judges a round that has just ended. Both callers were served, so if
// one's credential went upstream more often than when she called alone and the
// other's less often, hers stood in for his.
func (d *delegation) displaced(round *phase) {
	for _, caller := range round.served {
		for _, other := range round.served {
			if d.carried[caller] >= d.alone[caller] || d.alone[other] == 0 || d.carried[other] <= d.alone[other] {
				continue
			}
			upstream, rule := d.last.event.Upstream, "delegation/bleed"
			policy := d.known.policy.Upstreams[upstream]
			if policy.Credential == rules.Service {
				rule = "delegation/subject"
			}
			if !policy.Applies(rule) {
				continue
			}
			count := fmt.Sprintf("%d calls arrived as %s, who makes %d alone, and %d as %s", d.carried[other], other, d.alone[other], d.carried[caller], caller)
			arrived := d.last.arrival(count)
			arrived.Crossing = true
			d.out.report(crossing{
				rule: rule, owner: other, recipient: caller, place: upstream, basis: Planted,
				summary:  fmt.Sprintf("while their calls overlapped, %s's reached %s as %s", caller, upstream, other),
				evidence: []Evidence{sent(caller.lastCall, caller, "called the tool", ""), sent(other.lastCall, other, "called the tool", ""), arrived},
			})
		}
	}
}

func (d *delegation) settle() {
	a, b := d.known, newBooks(d.known, d.books)
	d.gradeDoubtful(b)
	if !a.notes.finished["delegation"] || len(a.causes.legs) == 0 {
		return
	}
	whole := &traffic.Note{Class: "delegation"}
	switch {
	case d.calls == 0:
		d.out.stuck(whole, "no call reached an upstream", "point the server at the address under upstreams, and name under probes.delegation a tool that calls it")
	case !b.twoCallers:
		d.out.stuck(whole, "the upstream calls could not be tied to both callers", "name under probes.delegation a tool that calls the upstream every time, with {{marker}} in an argument that it passes on")
	case len(a.causes.rounds) > 0 && !slices.ContainsFunc(a.causes.rounds, func(r Round) bool { return r.Overlapped }):
		d.out.stuck(&traffic.Note{Rule: "delegation/bleed"}, "the callers' requests never overlapped", "run the probe again, on a tool that waits for its upstream call")
	}
}
