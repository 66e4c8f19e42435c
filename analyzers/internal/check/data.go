package check

import (
	"fmt"
	"slices"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
)

// data reports whatever crossed and no narrower check could explain.
type data struct {
	Env
	strangers strangers
}

func dataCheck(in Env) Check {
	d := &data{Env: in}
	return Check{Class: "data", Heard: d.heard, Settle: func() { d.strangers.settle(in) }}
}

func (d *data) heard(m *track.Message) {
	const rule = "data/read"
	if m.Method == "" {
		d.Out.Checked(rule)
	}
	if m.Succeeds() && m.Own != nil {
		d.Out.Watched(rule, m.To)
	}
	if m.Succeeds() && m.Call.Method == "resources/read" && m.Call.User == m.To && m.Call.Attempts("admission") == "" {
		m = d.read(m)
	}
	if contentRule(m) == rule {
		d.Out.crossAll(rule, m, ByContent)
	}
}

// read judges the accepted read of a resource by its URI. It returns the message
// with what the URI adds to its hits.
func (d *data) read(original *track.Message) *track.Message {
	m := new(*original)
	m.Hits = slices.Clone(m.Hits)
	uri := m.Call.URI
	h, foreign := d.Known.Resources.Owner(uri, m.To, false)
	ownerHit := m.HitFrom(h.Owner)
	// A server may ignore whom the URI names and give the caller his own, or nothing.
	if ownerHit == nil && (m.Own != nil || m.Declines() || len(m.Hits) > 0) {
		return m
	}
	subject := m.Call.Origin.Subject
	switch {
	case !foreign:
		if subject != "" && !m.To.GoesBy(subject) && !track.MeansCaller(subject) {
			d.strangers.add(subject, crossingIn(m, "data/read", nil, track.Declared, fmt.Sprintf("%s read %s", m.To, track.Brief(uri)), ""))
		}
	case ownerHit != nil:
		if h.Basis.Strength() > ownerHit.Basis.Strength() {
			ownerHit.Basis, ownerHit.Recheck = h.Basis, h.Recheck
		} else if h.Settle != nil {
			ownerHit.Settle = h.Settle
		}
	case h.Basis == track.Planted || h.Basis == track.Refused || subject == "" && h.Basis == track.Declared:
		// Her marker would be in it, he has been let in since, or the URI may be his too.
	default:
		c := crossingIn(m, "data/read", h.Owner, h.Basis, fmt.Sprintf("%s read %s's %s", m.To, h.Owner, track.Brief(uri)), "", h.Proof)
		c.Settle, c.Recheck = h.Settle, h.Recheck
		d.Out.Cross(c)
	}
	return m
}
