// Package check has one file for each leak class. A check reads what track knows,
// keeps its own state, and reports candidates. It changes nothing that another
// check reads, so their order means nothing.
package check

import (
	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A Check watches one leak class. It sets the hooks that it needs, which are
// those of track.Listener.
type Check struct {
	Class    string
	Event    func(*traffic.Event, *track.Exchange)
	Asked    func(*track.Call)
	Heard    func(*track.Message)
	Ended    func(*track.Call)
	Upstream func(*track.UpstreamCall)
	// Settle reports what follows if the run ends here. It changes nothing, since
	// the run may go on.
	Settle func()
}

// Env is all that a check has: what is known, which it only reads, and a report,
// which it only writes.
type Env struct {
	Known *track.State
	Out   *Report
}

// All lists the built-in checks. Their order means nothing.
var All = []func(Env) Check{
	admissionCheck, cacheCheck, cookieCheck, credentialCheck, dataCheck, delegationCheck, elicitationCheck, handleCheck, listingCheck,
	notificationCheck, replayCheck, responseCheck, sessionCheck, sweepCheck, taskCheck, upstreamSessionCheck, writeCheck,
}
