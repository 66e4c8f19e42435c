package analyzers

import (
	"fmt"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// upstreamSessions watches for two users' calls in one session at an upstream.
type upstreamSessions struct {
	env
	// first holds the first call in each session, by upstream and session, and
	// opened the upstreams at which each user's call was one of those.
	first  *memo[[2]string, *upstreamCall]
	opened *memo[held[string], bool]
	// guessed holds the crossings that rest on timing alone. Each may have been a
	// late call of the owner's, which only the rest of the run can tell.
	guessed []crossing
}

func upstreamSessionCheck(in env) check {
	s := &upstreamSessions{
		env: in, opened: recent[held[string], bool](),
		first: remember[[2]string, *upstreamCall](in.known, keepRecent, "upstream sessions", "session/upstream"),
	}
	return check{class: "session", upstream: s.called, settle: s.settle}
}

func (s *upstreamSessions) called(u *upstreamCall) {
	const rule = "session/upstream"
	e, caller := u.event, u.by()
	if e.Session == "" || u.routine || caller == nil {
		return
	}
	l := s.out
	l.checked(rule)
	l.exercised(rule, caller)
	key := [2]string{e.Upstream, e.Session}
	first, seen := s.first.get(key)
	if !seen {
		s.first.put(key, &upstreamCall{event: &traffic.Event{Seq: e.Seq}, from: u.from, clue: u.clue, crowded: u.crowded})
		s.opened.put(held[string]{e.Upstream, caller}, true)
		return
	}
	owner := first.by()
	if owner == caller {
		return
	}
	c := crossing{
		rule: rule, owner: owner, recipient: caller, place: e.Upstream, basis: Protocol, count: 1,
		summary:  fmt.Sprintf("%s's call went to %s in the upstream session that carried %s's", caller, e.Upstream, owner),
		evidence: append(u.evidence("the server used the same session for "+caller.name), arrival(first.event.Seq, e.Upstream, "the server used the session for "+owner.name, "")),
	}
	if !u.guessed() && !first.guessed() {
		l.cross(c)
		return
	}
	c.unsure = first.from.site != u.from.site
	switch i := slices.IndexFunc(s.guessed, func(known crossing) bool {
		return known.owner == owner && known.recipient == caller && known.place == c.place && known.unsure == c.unsure
	}); {
	case i >= 0:
		s.guessed[i].count++
	case len(s.guessed) < keepRecent:
		s.guessed = append(s.guessed, c)
	default:
		l.gap("there were more findings than can be listed", "mend those listed and run again", rule)
	}
}

// settle takes timing at its word only for the same tool, called by a user who
// never had a session of his own.
func (s *upstreamSessions) settle() {
	for _, c := range s.guessed {
		c.unsure = c.unsure || s.opened.has(held[string]{c.place, c.recipient})
		s.out.cross(c)
	}
}
