// Package analyzers judges a stream of traffic events: it works out whose each
// thing is, and reports every one that reached someone else.
//
// The analyzers read no clock and do no I/O, so the same events always give the
// same Result, whether they come from a tap or from a capture. Their state is
// bounded; what they have to forget keeps the rules that needed it from being ok.
package analyzers

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Options configures an Audit. The zero value is ready to use.
type Options struct {
	// Policy overrides the policy that the run recorded in its start event.
	Policy *rules.Policy
	// OnFinding is told of each finding once, as it happens, and again if it
	// turns from inconclusive into a leak. Later traffic can still withdraw a
	// finding, as when a value turns out to be shared: Result has the last word.
	// OnFinding must not call the Audit.
	OnFinding func(Finding)
	// Extra lists analyzers to run beside the built-in ones.
	Extra []Analyzer
}

// A check watches one leak class. It sets the hooks that it needs.
type check struct {
	class string
	// event sees every event, before the hooks below see what it means.
	event func(*traffic.Event)
	// asked sees what a client sent, before anything is known of its fate.
	asked func(*call)
	// heard sees what the server sent to a client.
	heard func(*message)
	// ended sees a call once its outcome is known, after heard saw the reply.
	ended func(*call)
	// upstream sees a call that reached an upstream.
	upstream func(*upstreamCall)
	// settle adds to a copy of the ledger what follows if the run ends here. It
	// changes nothing else, since the run may go on.
	settle func(*ledger)
}

// checks lists the built-in checks. Where a value crossed, the first one that
// can explain how claims it, so the narrow causes stand before the broad ones.
var checks = []func(*Audit) check{
	admissionCheck, sessionCheck, upstreamSessionCheck, replayCheck, elicitationCheck, taskCheck, responseCheck, notificationCheck,
	writeCheck, handleCheck, cacheCheck, listingCheck, dataCheck, credentialCheck, delegationCheck,
}

// Audit judges one run. It is a traffic.Observer, and safe for concurrent use.
type Audit struct {
	mu      sync.Mutex
	options Options
	checks  []check
	run     Run
	// now is the event being judged.
	now *traffic.Event
	// merged says that the events come from several recordings.
	merged bool

	policy    policy
	users     users
	wire      wire
	values    values
	resources resources
	causes    causes
	probe     probe
	coverage  coverage
	ledger    *ledger
}

// New returns an Audit that has seen nothing yet.
func New(options Options) *Audit {
	a := &Audit{options: options, now: &traffic.Event{}}
	a.ledger = newLedger(a)
	a.users, a.wire, a.values = newUsers(a), newWire(a), newValues(a)
	a.resources, a.causes, a.probe = newResources(a), newCauses(a), newProbe(a)
	for _, start := range checks {
		a.checks = append(a.checks, start(a))
	}
	for _, extra := range options.Extra {
		a.checks = append(a.checks, extra.check(a))
	}
	if options.Policy != nil {
		a.adopt(*options.Policy)
	}
	return a
}

// Observe judges the next event.
func (a *Audit) Observe(e *traffic.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.survive(a.ledger, "")
	a.now, a.merged = e, a.merged || e.Source > 1
	a.run.Events++
	if a.run.Started.IsZero() {
		a.run.Started = e.Time.UTC()
	}
	if e.Time.After(a.run.Ended) {
		a.run.Ended = e.Time.UTC()
	}
	notify(a, e, func(c *check) func(*traffic.Event) { return c.event })
	switch e.Kind {
	case traffic.KindStart:
		a.start(e.Run)
	case traffic.KindRequest:
		a.wire.request(e)
	case traffic.KindResponse, traffic.KindMessage, traffic.KindClose:
		a.wire.response(e)
	case traffic.KindOther:
		a.wire.others++
	case traffic.KindUpstream:
		notify(a, a.causes.attribute(e), func(c *check) func(*upstreamCall) { return c.upstream })
	case traffic.KindNote:
		a.probe.note(e)
	case traffic.KindGap:
		a.ledger.gap(e.Gap.Cause, e.Gap.Fix, e.Gap.Classes...)
	case traffic.KindGrant: // read by the checks that need it
	case traffic.KindEnd:
		if a.options.OnFinding != nil {
			for _, entry := range a.settled().sorted() {
				a.ledger.announce(entry)
			}
		}
	default:
		a.ledger.gap(fmt.Sprintf("an event of the unknown kind %.40q was skipped", e.Kind), "audit the capture with the version of Crosstalk that wrote it")
	}
}

// notify calls one hook of every check that has it.
func notify[T any](a *Audit, subject T, hookOf func(*check) func(T)) {
	for i := range a.checks {
		if hook := hookOf(&a.checks[i]); hook != nil {
			func() {
				defer a.survive(a.ledger, a.checks[i].class)
				hook(subject)
			}()
		}
	}
}

// survive turns a panic into a gap, so that one faulty analyzer neither stops
// the traffic nor lets its rules pass. It must be deferred.
func (a *Audit) survive(l *ledger, class string) {
	cause := recover()
	if cause == nil {
		return
	}
	const fix = "this is a fault in the analyzer; report it, with a capture if you can share one"
	if class == "" {
		l.gap(fmt.Sprintf("an event could not be analysed: %.200v", cause), fix)
		return
	}
	l.doubt(doubt{cause: fmt.Sprintf("the %s analyzer failed: %.200v", class, cause), fix: fix, affects: []string{class}, firm: true})
}

// settled returns a copy of the ledger as it would stand if the run ended now.
func (a *Audit) settled() *ledger {
	l := a.ledger.clone()
	for _, c := range a.checks {
		if c.settle != nil {
			func() {
				defer a.survive(l, c.class)
				c.settle(l)
			}()
		}
	}
	a.probe.settle(l)
	l.recheck()
	return l
}

func (a *Audit) start(run *traffic.Run) {
	if run == nil {
		return
	}
	for field, value := range map[*string]string{
		&a.run.Version: run.Version, &a.run.Command: run.Command, &a.run.Target: run.Target, &a.run.AuthorizedBy: run.AuthorizedBy,
	} {
		if *field == "" {
			*field = value
		}
	}
	a.require(run.Required)
	if a.options.Policy != nil || len(run.Policy) == 0 {
		return
	}
	var recorded rules.Policy
	if err := json.Unmarshal(run.Policy, &recorded); err != nil {
		a.ledger.gap("the recorded policy cannot be read: "+err.Error(), "give audit a config with --config")
		return
	}
	if !a.policy.set {
		a.adopt(recorded)
		return
	}
	a.require(recorded.Require)
	if !reflect.DeepEqual(recorded.Sharing, a.policy.Sharing) || !reflect.DeepEqual(recorded.Upstreams, a.policy.Upstreams) {
		a.ledger.gap("the captures were recorded under different policies, and all were judged by the first", "give audit one config with --config")
	}
}

func (a *Audit) adopt(p rules.Policy) {
	if err := p.Validate(); err != nil {
		a.ledger.gap("the policy is not valid: "+err.Error(), "correct the policy")
	}
	a.policy = compilePolicy(p)
	a.require(p.Require)
	a.users.declare()
}

func (a *Audit) require(classes []string) {
	for _, class := range classes {
		if !slices.Contains(a.run.Required, class) {
			a.run.Required = append(a.run.Required, class)
		}
	}
}
