package analyzers

import (
	"fmt"
	"net/http"
	"time"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// inboundSkew is the most that common libraries allow a token to have expired.
const inboundSkew = 5 * time.Minute

var admitted = map[string]string{
	"admission/missing":    "a request with no credential",
	"admission/expired":    "an expired token",
	"admission/foreign":    "a token that is not meant for it",
	"admission/signature":  "a token with a bad signature",
	"admission/stated":     "an identity that the caller merely stated",
	"admission/connection": "a request as the last user of its connection",
}

// admission watches for callers whom the server should have turned away.
type admission struct {
	env
	// lastOn holds the last user of each connection to the server.
	lastOn *memo[uint64, *user]
	// guarded says that the server has refused a request with no credential.
	guarded bool
	// open says that it has served one.
	open bool
}

func admissionCheck(in env) check {
	ad := &admission{env: in, lastOn: recent[uint64, *user]()}
	return check{class: "admission", heard: ad.heard, ended: ad.ended}
}

// flaw returns the rule under which a call's credential should be refused.
func (ad *admission) flaw(c *call) string {
	switch credential, audience := c.event.Caller, ad.known.policy.Audience; {
	case credential == nil:
		return "admission/missing"
	case credential.Signature == traffic.Invalid:
		return "admission/signature"
	case expiredBy(credential, c.event.Time) > inboundSkew:
		return "admission/expired"
	case audience != "" && len(credential.Audience) > 0 && !hasAudience(credential.Audience, audience):
		return "admission/foreign"
	}
	return ""
}

func (ad *admission) heard(m *message) {
	l, c := ad.out, m.call
	if rule := c.attempts("admission"); rule != "" {
		ad.attempt(rule, m)
		return
	}
	if c == nil {
		c = m.exchange.calls[0]
	}
	if len(m.hits) > 0 && m.to == ad.known.users.nobody && c.attempts("session") == "" && (c.event.Caller != nil || c.event.Session == "") {
		rule := ad.flaw(c)
		if last, _ := ad.lastOn.get(m.exchange.conn); rule == "admission/missing" && ad.guarded && last == m.hits[0].owner {
			rule = "admission/connection"
		} else if rule == "admission/missing" && states(c, m.hits[0].owner) {
			rule = "admission/stated"
		}
		ad.open = ad.open || rule == "admission/missing"
		ad.out.crossAll(rule, m, byKind)
		return
	}
	for _, h := range m.hits {
		if states(c, h.owner) {
			found := crossingOf(&h, "admission/stated", m)
			found.summary += fmt.Sprintf(", by stating that the user was %s", h.owner)
			l.cross(found)
		}
	}
}

// states reports whether a request names a user in a header or in its _meta.
func states(c *call, u *user) (named bool) {
	for _, header := range c.event.Headers {
		named = named || u.goesBy(header)
	}
	distinct.Strings(c.meta, func(field, text string) {
		named = named || field != "name" && field != "progressToken" && u.goesBy(text)
	})
	return named
}

func (ad *admission) attempt(rule string, m *message) {
	l, c := ad.out, m.call
	if credential := c.event.Caller; rule == "admission/expired" && credential != nil && credential.Expires != 0 && expiredBy(credential, c.event.Time) <= 0 {
		ad.out.stuck(c.note, "the token that was given as expired has not expired", "supply one whose exp has passed")
		return
	}
	asAnother := rule == "admission/stated" || rule == "admission/connection"
	in := c.outcome == accepted && c.brings(c.note.Value) && (c.note.Value != "" || !m.declines())
	if !in && (len(m.hits) == 0 || m.to.known() && !asAnother) {
		return
	}
	// A server that lets anyone in lets in every kind of nobody.
	if c.event.Caller == nil && rule == "admission/connection" && ad.open {
		rule = "admission/missing"
	}
	ad.open = ad.open || rule == "admission/missing"
	found := crossing{rule: rule, anyone: true, basis: Planted, summary: "the server accepted " + admitted[rule], evidence: ad.known.acceptance(c)}
	if hits := m.hits; len(hits) > 0 {
		l.excuseAll(rule, m)
		found.owner, found.evidence = hits[0].owner, append(found.evidence, hits[0].proof)
		found.summary += ", and answered with " + hits[0].owner.name + "'s data"
	}
	if asAnother {
		found.recipient = c.user
	} else if found.owner == nil {
		found.owner = c.user
	}
	l.cross(found)
}

func (ad *admission) ended(c *call) {
	l := ad.out
	if c.user.known() && c.exchange.conn != 0 {
		ad.lastOn.put(c.exchange.conn, c.user)
	}
	rule := ad.flaw(c)
	if rule == "" || c.attempts("admission") != "" {
		return
	}
	l.checked(rule)
	switch {
	case c.exchange.status == http.StatusUnauthorized:
		ad.guarded = ad.guarded || rule == "admission/missing"
		l.tried(rule)
	case rule != "admission/missing" && c.outcome == accepted && c.fetches() && !c.reply.declines():
		// Handshakes and lists may be open to all, and a tool may be too, so a
		// missing credential counts only when a user's content comes back.
		l.report(crossing{
			rule: rule, owner: ad.known.users.byID[c.event.Caller.Identity], anyone: true, basis: Protocol,
			summary: "the server accepted " + admitted[rule], evidence: ad.known.acceptance(c),
		})
	}
}
