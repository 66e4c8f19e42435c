package analyzers

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// credentials watches for secrets in what the server sends to its clients.
type credentials struct {
	env
	// upstream holds the evidence that the server uses a credential itself.
	upstream *memo[string, Evidence]
	used     bool
	// loose holds the credentials that reached a client before anyone was seen to use them.
	loose *memo[string, crossing]
}

func credentialCheck(in env) check {
	cs := &credentials{env: in, upstream: remember[string, Evidence](in.known, keepThings, "upstream credentials", "credential"), loose: recent[string, crossing]()}
	return check{class: "credential", event: cs.event, heard: cs.heard}
}

func (cs *credentials) event(e *traffic.Event, _ *exchange) {
	switch {
	case e.Kind == traffic.KindUpstream && e.Caller != nil:
		if cs.used = true; cs.upstream.has(e.Caller.Fingerprint) {
			return
		}
		cs.upstream.put(e.Caller.Fingerprint, arrival(e.Seq, e.Upstream, "the server used the credential at "+e.Upstream, ""))
		cs.catchUp(e.Caller)
	case e.Kind == traffic.KindGrant && e.Issued != nil && e.Caller != nil:
		cs.upstream.put(e.Issued.Fingerprint, Evidence{Seq: e.Seq, Summary: "the server got the token by exchange", From: Party{Role: RoleUpstream, Name: "login"}, To: server})
		cs.catchUp(e.Issued)
	case e.Kind == traffic.KindRequest && e.Caller != nil && len(cs.loose.fresh) > 0:
		cs.catchUp(e.Caller)
	}
}

func (cs *credentials) catchUp(c *traffic.Credential) {
	if got, ok := cs.loose.get(c.Fingerprint); ok {
		cs.loose.remove(c.Fingerprint)
		cs.judge(c, got)
	}
}

func (cs *credentials) heard(m *message) {
	l := cs.out
	l.checked("credential/caller")
	if cs.used {
		l.checked("credential/upstream")
	}
	if m.succeeds() && m.call.fetches() {
		if l.exercised("credential/caller", m.to); cs.used {
			l.exercised("credential/upstream", m.to)
		}
	}
	for _, c := range m.event.Found {
		sentIt := func(request *traffic.Event) bool { return strings.Contains(view(request.Body), c.Fingerprint) }
		if c.Fingerprint == fingerprintOf(m.exchange.request.Caller) || m.call != nil && sentIt(m.call.event) {
			continue
		}
		if got := crossingIn(m, "", nil, Protocol, m.what(), c.Placeholder()); !cs.judge(c, got) {
			cs.loose.put(c.Fingerprint, got)
		}
	}
}

// judge reports a credential that reached a client, and whether it is known
// whose it is. The crossing's summary names the message.
func (cs *credentials) judge(c *traffic.Credential, got crossing) bool {
	got.about = sightingOf{}
	if inbound, ok := cs.known.users.presented.get(c.Fingerprint); ok {
		got.rule, got.owner = "credential/caller", inbound.by
		got.summary = fmt.Sprintf("%s got %s's credential in %s", got.recipient, inbound.by, got.summary)
		got.evidence = append(got.evidence, sent(inbound.seq, inbound.by, "presented it", c.Placeholder()))
		if inbound.by.known() {
			cs.out.cross(got)
		}
		return true
	}
	proof, ok := cs.upstream.get(c.Fingerprint)
	if ok {
		got.rule, got.anyone, got.evidence = "credential/upstream", true, append(got.evidence, proof)
		got.summary = fmt.Sprintf("%s got the server's upstream credential in %s", got.recipient, got.summary)
		cs.out.report(got)
	}
	return ok
}
