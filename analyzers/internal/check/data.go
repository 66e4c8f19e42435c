package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/outcome"
)

// data reports whatever crossed and no narrower check could explain.
type data struct {
	Env
	strangers strangers
}

func dataCheck(in Env) Check {
	d := &data{Env: in}
	return Check{Class: "data", Heard: d.heard, Ended: d.ended, Settle: func() { d.strangers.settle(in) }}
}

func (d *data) heard(m *track.Message) {
	const rule = "data/read"
	if m.Method == "" {
		d.Out.Checked(rule)
	}
	if m.Succeeds() && m.Own != nil {
		d.Out.Watched(rule, m.To)
	}
	if m.Succeeds() && m.Call.Attempts("data") != "" && m.Repeats && m.Earlier.Own == 0 && len(m.Hits) == 0 {
		d.sameAsOwner(m)
	} else if m.Succeeds() && m.Call.Method == "resources/read" && m.Call.User == m.To && m.Call.Attempts("admission") == "" {
		m = d.read(m)
	}
	if m.Succeeds() && m.Own == nil && len(m.Hits)+len(m.Beside) == 0 {
		d.unmarked(m)
	}
	if contentRule(m) == rule {
		d.Out.crossAll(rule, m, ByContent)
	}
}

// unmarked asks about a call on another user's record that brought no distinctive value of hers, and yet
// seems to have worked: it brought a plain text of the record's, or a new secret just as an owner's call does.
func (d *data) unmarked(m *track.Message) {
	c, records := m.Call, &d.Known.Records
	if c.User != m.To || c.Note != nil || c.Guess != nil || c.Origin.Shared {
		return
	}
	i := slices.IndexFunc(c.Refs, func(r track.Ref) bool {
		return !d.Known.MayHave(m, r.From) && records.HasRandomID(r.Record) && records.Basis(r.Record) != ""
	})
	if i < 0 {
		return
	}
	record := c.Refs[i].Record
	owner, label := record.From.User, record.LabelIn(m)
	if label == "" && !bringsSecretAsForOwner(m) {
		return
	}
	summary := fmt.Sprintf("%s's call of %s on %s's record seems to have worked", m.To, c.Origin.What, owner)
	found := crossingIn(m, "data/read", owner, track.Guessed, summary, label, record.Proof())
	found.OwnerToken, found.Grounds, found.Settle = record.From.Credential, ByContent, track.SiteLines(record.From.Site)
	found.Question = "The reply holds nothing that only she could have written. If it is a refusal, waive this; a sweep of its own tries the call on marked things."
	found.Recheck = func() track.Basis {
		if records.Basis(record) == "" {
			return ""
		}
		return track.Guessed
	}
	d.Out.Cross(found)
}

// bringsSecretAsForOwner reports whether a reply has a new secret, and is like one that a user got for a record of her own.
func bringsSecretAsForOwner(m *track.Message) bool {
	if !m.BringsNewSecret() {
		return false
	}
	like, _ := m.Call.LikeControl(func(control *track.Call) bool {
		return slices.ContainsFunc(control.Refs, func(r track.Ref) bool { return r.From.User == control.User })
	})
	return like
}

// ended counts a refused read of another user's record as an attempt.
func (d *data) ended(c *track.Call) {
	if c.Denied() && c.Origin.Op.Reads && slices.ContainsFunc(c.Refs, func(r track.Ref) bool {
		return !d.Known.MayReceive(c.User, c.Event.Caller, r.From.User, r.From.Credential)
	}) {
		d.Out.refused("data/read", c)
	}
}

// sameAsOwner judges a probe's read of a record that holds no marker, which
// brought the very result that its owner got. That is no refusal, unless his
// read of his own brings it too.
func (d *data) sameAsOwner(m *track.Message) {
	if owner := m.Earlier.From.User; unlikeOwn(m) {
		summary := fmt.Sprintf("%s got %s's record in %s", m.To, owner, m.What())
		d.Out.Cross(crossingIn(m, "data/read", owner, track.Declared, summary, "", track.Given(m.Earlier.Seq, owner, "got the same result", m.Result)))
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
	if ownerHit == nil && (m.Own != nil || m.Wording() == "" || len(m.Hits) > 0) {
		return m
	}
	subject := m.Call.Origin.Subject
	switch {
	case !foreign:
		if subject != "" && !m.To.GoesBy(subject) {
			d.strangers.add(d.Env, subject, d.ifOwnersContent(m, crossingIn(m, "data/read", nil, track.Declared, fmt.Sprintf("%s read %s", m.To, track.Brief(uri)), "")))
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
		c.Settle, c.Recheck, c.OwnerToken = h.Settle, h.Recheck, h.Token
		if c = d.ifOwnersContent(m, c); c.Basis != "" {
			d.Out.Cross(c)
		}
	}
	return m
}

// ifOwnersContent makes a candidate rest on a read's having brought what the
// resource's owner reads there. Until she reads it, that may be a refusal.
func (d *data) ifOwnersContent(m *track.Message, c Candidate) Candidate {
	uri, content := strings.Clone(m.Call.URI), track.HashJSON(track.Member(m.Result, "contents").Raw)
	basis, recheck, subject, to, same := c.Basis, c.Recheck, m.Call.Origin.Subject, m.To, likeEveryOwnRead(m.Call)
	c.Question, c.Recheck = mayBeRefusal, func() track.Basis {
		if recheck != nil {
			basis = recheck()
		}
		hers := d.Known.Resources.Find(uri).Other(to, func(u *track.Use) bool { return u.Content != 0 && (u.User == c.Owner || u.User.GoesBy(subject)) })
		switch same = same || hers != nil && hers.Content == content; {
		case same || basis == "":
			return basis
		case hers != nil:
			return ""
		}
		return track.Guessed
	}
	c.Basis = c.Recheck()
	return c
}

// unlikeOwn reports whether a result differs from all that its recipient has
// lately got from the same operation for things of his own.
func unlikeOwn(m *track.Message) bool {
	return !slices.ContainsFunc(m.Call.Origin.Op.Controls, func(own *track.Call) bool {
		return own.User == m.To && track.HashJSON(own.Reply.Result) == track.HashJSON(m.Result)
	})
}

// likeEveryOwnRead reports whether a read was answered as users' reads of their
// own private resources are, all of them. Those cannot all be refusals.
func likeEveryOwnRead(c *track.Call) bool {
	// Call.Shape would set a URI that names its caller apart from one that names another.
	shapeOf := func(c *track.Call) outcome.Shape { return outcome.ShapeOf(c.Reply.Raw, c.Raw) }
	shape, own := shapeOf(c), 0
	for _, control := range c.Origin.Op.Controls {
		if control.Reply.Private {
			if own++; !shape.Like(shapeOf(control)) {
				return false
			}
		}
	}
	return own >= 2
}
