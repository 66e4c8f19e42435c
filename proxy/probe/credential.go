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
		d.HearAll(u)
	}
	for _, call := range slices.Concat(d.o.Delegation, d.o.Slow) {
		build, ok := d.prepareBoth(call)
		if !ok {
			continue
		}
		for _, u := range []*user{d.a, d.b, d.a} {
			d.control(u, build[u](d.Marker(u)).Named("%s calls %s", u, call), "")
		}
		d.settle(time.Now(), d.lateness)
	}
	samples, ok := d.samples()
	if !ok {
		return
	}
	d.bothWays(func(owner, other *user) bool {
		d.Do(owner, samples[owner].Named("%s repeats a call", owner))
		d.attemptOnce(other, "credential/caller", samples[other].Named("%s calls right after %s", other, owner), "")
		if samples[owner].item != nil {
			// Errors are where a server quotes a request, headers and all.
			d.Do(other, samples[owner].Named("%s asks for what is %s's", other, owner))
		}
		return true
	})
}
