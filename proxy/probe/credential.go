package probe

import (
	"slices"
	"time"
)

// driveCredential has the server handle both users' tokens and its upstream
// credentials while each user hears all that it will say, logs included. The
// analyzers look for credentials in every reply; this only brings them about.
func (d *driver) driveCredential() {
	for _, u := range d.pair() {
		d.tuneIn(u)
	}
	for _, call := range slices.Concat(d.Delegation, d.Slow) {
		build, ok := d.prepareBoth(call)
		if !ok {
			continue
		}
		for _, u := range []*user{d.a, d.b, d.a} {
			d.control(u, build[u](d.marker(u)).named("%s calls %s", u, call), "")
		}
		d.settle(time.Now(), d.lateness)
	}
	errands, ok := d.errands()
	if !ok {
		return
	}
	d.bothWays(func(owner, other *user) bool {
		d.do(owner, errands[owner].named("%s repeats a call", owner))
		d.attempt(other, "credential/caller", errands[other].named("%s calls right after %s", other, owner), "")
		if errands[owner].item != nil {
			// Errors are where a server quotes a request, headers and all.
			d.do(other, errands[owner].named("%s asks for what is %s's", other, owner))
		}
		return true
	})
}
