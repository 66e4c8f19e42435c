package analyzers

import (
	"fmt"
)

// data reports whatever crossed and no narrower check could explain.
type data struct {
	audit     *Audit
	strangers strangers
}

func dataCheck(a *Audit) check {
	d := &data{audit: a}
	return check{class: "data", heard: d.heard, settle: func(l *ledger) { d.strangers.settle(a, l) }}
}

func (d *data) heard(m *message) {
	const rule = "data/read"
	if m.method == "" {
		d.audit.ledger.checked(rule)
	}
	if m.succeeds() && m.own != nil {
		d.audit.ledger.exercised(rule, m.to)
	}
	if m.succeeds() && m.call.method == "resources/read" && m.call.user == m.to && m.call.attempts("admission") == "" {
		d.read(m)
	}
	d.audit.crossAll(rule, m)
}

// read judges the accepted read of a resource by its URI.
func (d *data) read(m *message) {
	uri := m.call.uri
	h, foreign := d.audit.resources.owner(uri, m.to, false)
	hers := m.hitFrom(h.owner)
	// A server may ignore whom the URI names and give the caller his own, or nothing.
	if hers == nil && (m.own != nil || m.declines() || len(m.crossed) > 0) {
		return
	}
	subject := m.call.origin.subject
	switch {
	case !foreign:
		if subject != "" && !m.to.goesBy(subject) && !meansCaller(subject) {
			d.strangers.add(subject, m.crossing("data/read", nil, Declared, fmt.Sprintf("%s read %s", m.to, brief(uri)), ""))
		}
	case hers != nil:
		if h.basis.strength() > hers.basis.strength() {
			hers.basis, hers.recheck = h.basis, h.recheck
		} else if h.settle != nil {
			hers.settle = h.settle
		}
	case h.basis == Planted || h.basis == Refused || subject == "" && h.basis == Declared:
		// Her marker would be in it, he has been let in since, or the URI may be his too.
	default:
		c := m.crossing("data/read", h.owner, h.basis, fmt.Sprintf("%s read %s's %s", m.to, h.owner, brief(uri)), "", h.proof)
		c.settle, c.recheck = h.settle, h.recheck
		d.audit.ledger.cross(c)
	}
}
