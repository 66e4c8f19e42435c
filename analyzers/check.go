package analyzers

import "github.com/crosstalk/crosstalk/proxy/traffic"

// A check watches one leak class. It sets the hooks that it needs, which are
// those of track.Listener.
type check struct {
	class    string
	event    func(*traffic.Event, *exchange)
	asked    func(*call)
	heard    func(*message)
	ended    func(*call)
	upstream func(*upstreamCall)
	// settle reports what follows if the run ends here. It changes nothing, since
	// the run may go on.
	settle func()
}

// env is all that a check has: what is known, which it only reads, and a report,
// which it only writes.
type env struct {
	known *state
	out   *report
}

// checks lists the built-in checks. Their order means nothing.
var checks = []func(env) check{
	admissionCheck, cacheCheck, credentialCheck, dataCheck, delegationCheck, elicitationCheck, handleCheck, listingCheck,
	notificationCheck, replayCheck, responseCheck, sessionCheck, taskCheck, upstreamSessionCheck, writeCheck,
}
