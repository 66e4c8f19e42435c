package track

import (
	"cmp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Holding is whom an upstream call arrived as, which need not be who caused it.
type Holding struct {
	// Holder is the caller whom the upstream was told of, if any.
	Holder *User
	// Outbound is the credential that the upstream got.
	Outbound *traffic.Credential
	// Stated is the user header's value under credential: service.
	Stated string
	// Grant is the test login server's record of the exchange that gave Outbound.
	Grant *traffic.Event
}

// Holding returns whom a call arrived as, by all that is known now.
func (a *State) Holding(u *UpstreamCall) Holding {
	h, policy, users := Holding{Outbound: u.Event.Caller}, a.Policy.Upstreams[u.Event.Upstream], &a.Users
	switch {
	case policy.Credential == rules.Service:
		h.Stated = u.Event.Headers[strings.ToLower(policy.UserHeader)]
		if i := slices.IndexFunc(u.Event.Found, func(c *traffic.Credential) bool { return strings.Contains(h.Stated, c.Fingerprint) }); i >= 0 {
			h.Stated = u.Event.Found[i].Identity.Subject
		}
		h.Holder = u.among(users.Named(h.Stated))
	case policy.Credential == rules.Forwarded:
		// One key of another's spoils a call, whatever else it carries.
		for _, key := range u.Credentials() {
			if holder := users.holderOf(key); holder != nil && (h.Holder == nil || h.Holder == u.By()) {
				h.Holder, h.Outbound = holder, key
			}
		}
	case h.Outbound == nil:
	default:
		if grant, _ := a.Causes.Grants.Get(h.Outbound.Fingerprint); grant != nil && grant.Caller != nil {
			h.Grant, h.Outbound, h.Holder = grant, grant.Issued, users.ByID[grant.Caller.Identity]
		} else if inbound, ok := users.Presented.Get(h.Outbound.Fingerprint); ok && inbound.By.Known() {
			h.Holder = inbound.By
		}
		if h.Holder == nil && h.Outbound.Identity.Known() {
			h.Holder = cmp.Or(users.ByID[h.Outbound.Identity], u.among(users.Named(h.Outbound.Identity.Subject)))
		}
	}
	return h
}

// Credentials returns all that may be a credential in the call, its main one first.
func (u *UpstreamCall) Credentials() []*traffic.Credential {
	if u.Event.Caller == nil {
		return u.Event.Found
	}
	return append([]*traffic.Credential{u.Event.Caller}, u.Event.Found...)
}

// holderOf returns the user who presented a key, or whom the config gives it to.
func (us *Users) holderOf(key *traffic.Credential) *User {
	if inbound, ok := us.Presented.Get(key.Fingerprint); ok && inbound.By.Known() {
		return inbound.By
	} else if !ok && key.Name != "" {
		return us.ByID[key.Identity]
	}
	return nil
}

// among picks from the users who go by a name, giving the caller the benefit of
// the doubt. Whether two callers then arrive as one is judged apart.
func (u *UpstreamCall) among(named []*User) *User {
	if i := slices.IndexFunc(named, func(user *User) bool { return user == u.By() || u.From == nil && len(user.Open) > 0 }); i >= 0 {
		return named[i]
	}
	if len(named) > 0 {
		return named[0]
	}
	return nil
}

// accountOf returns the user in whose account the upstream serves a call, or nil.
// Under credential: per-user, a key that names nobody is its first caller's.
func (cs *Causes) accountOf(u *UpstreamCall) *User {
	h, kind := cs.known.Holding(u), cs.known.Policy.Upstreams[u.Event.Upstream].Credential
	switch {
	case kind == rules.Shared:
		return nil
	case h.Holder != nil || kind != rules.PerUser || h.Outbound == nil:
		return h.Holder
	}
	first, seen := cs.keys.Get(h.Outbound.Fingerprint)
	switch {
	case !seen && u.Idle && u.By() == nil:
		cs.keys.Put(h.Outbound.Fingerprint, nil) // the server's own
	case !seen && u.By() != nil && !u.Routine && !u.Incidental() && !u.Guessed():
		first = u.By()
		cs.keys.Put(h.Outbound.Fingerprint, first)
	}
	return first
}

// Delegation is as whom one operation's calls have reached the upstreams.
type Delegation struct {
	// own holds the users whose calls arrived as themselves.
	own []*User
	// Ungraded names an upstream that a call reached as nobody known, or as another.
	Ungraded string
}

// Faithful reports whether two users' calls arrived as themselves, and none as anyone else.
func (d Delegation) Faithful() bool { return len(d.own) >= 2 && d.Ungraded == "" }

func (cs *Causes) noteDelegation(u *UpstreamCall) {
	if u.From == nil || u.Routine {
		return
	}
	d, _ := cs.Delegations.Get(u.From.Operation)
	switch {
	case u.Account != u.By() && !u.Guessed():
		d.Ungraded = u.Event.Upstream
	case u.Account == u.By() && len(d.own) < 2 && !slices.Contains(d.own, u.Account):
		d.own = append(d.own, u.Account)
	}
	cs.Delegations.Put(u.From.Operation, d)
}
