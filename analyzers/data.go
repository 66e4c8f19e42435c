package analyzers

import (
	"fmt"
	"slices"
)

// data reports whatever crossed and no narrower check could explain.
type data struct {
	env
	strangers strangers
}

func dataCheck(in env) check {
	d := &data{env: in}
	return check{class: "data", heard: d.heard, settle: func() { d.strangers.settle(in) }}
}

func (d *data) heard(m *message) {
	const rule = "data/read"
	if m.method == "" {
		d.out.checked(rule)
	}
	if m.succeeds() && m.own != nil {
		d.out.exercised(rule, m.to)
	}
	if m.succeeds() && m.call.method == "resources/read" && m.call.user == m.to && m.call.attempts("admission") == "" {
		m = d.read(m)
	}
	if contentRule(m) == rule {
		d.out.crossAll(rule, m, byContent)
	}
}

// read judges the accepted read of a resource by its URI. It returns the message
// with what the URI adds to its hits.
func (d *data) read(original *message) *message {
	m := new(*original)
	m.hits = slices.Clone(m.hits)
	uri := m.call.uri
	h, foreign := d.known.resources.owner(uri, m.to, false)
	hers := m.hitFrom(h.owner)
	// A server may ignore whom the URI names and give the caller his own, or nothing.
	if hers == nil && (m.own != nil || m.declines() || len(m.hits) > 0) {
		return m
	}
	subject := m.call.origin.subject
	switch {
	case !foreign:
		if subject != "" && !m.to.goesBy(subject) && !meansCaller(subject) {
			d.strangers.add(subject, crossingIn(m, "data/read", nil, Declared, fmt.Sprintf("%s read %s", m.to, brief(uri)), ""))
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
		c := crossingIn(m, "data/read", h.owner, h.basis, fmt.Sprintf("%s read %s's %s", m.to, h.owner, brief(uri)), "", h.proof)
		c.settle, c.recheck = h.settle, h.recheck
		d.out.cross(c)
	}
	return m
}
