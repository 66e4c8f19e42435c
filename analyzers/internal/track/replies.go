package track

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Replies follows what the upstreams answer for one user to the messages that hold it.
type Replies struct {
	known *State
	// calls holds the upstream calls by exchange, and last each caller's last; nil's is unattributed.
	calls  *Table[uint64, *UpstreamCall]
	last   *Table[*User, *UpstreamCall]
	values *Table[distinct.Key, *replied]
	finder distinct.Finder
	// followed says that any value is someone's, and anyHidden that one has only been seen redacted.
	followed, anyHidden bool
	// alsoFor holds the markers that an upstream gave another user too, who had stored them there.
	alsoFor *Table[PerUser[distinct.Key], bool]
}

// replied is a value in an upstream's reply.
type replied struct {
	Value
	upstream string
	// basis is how it is known to be its user's; "" if it is nobody's.
	basis Basis
}

func newReplies(a *State) Replies {
	return Replies{
		known: a, last: Recent[*User, *UpstreamCall](), calls: Recent[uint64, *UpstreamCall](), alsoFor: Recent[PerUser[distinct.Key], bool](),
		values: Remember[distinct.Key, *replied](a, KeepThings, "values from upstreams", "data", "cache"),
	}
}

// CallOf returns the call that an upstream's reply answers, or nil.
func (rs *Replies) CallOf(reply *traffic.Event) *UpstreamCall {
	u, _ := rs.calls.Get(reply.Exchange)
	return u
}

func (rs *Replies) called(u *UpstreamCall) {
	kept, event := *u, *u.Event
	if kept.Event = &event; len(event.Body) > maxSearchedAgain {
		event.Body = nil
	}
	size := event.Size()
	if rs.calls.PutSized(event.Exchange, &kept, size); !u.Routine {
		rs.last.PutSized(u.By(), &kept, size)
	}
}

func (rs *Replies) replied(e *traffic.Event) {
	u := rs.CallOf(e)
	if u == nil {
		if rs.calls.Forgot {
			rs.known.listener.Doubt(Forgotten("upstream calls", "data", "cache", "delegation/bleed"))
		}
		return
	}
	u.Status, u.Faked = cmp.Or(u.Status, e.Status), e.Note != nil
	from := &Origin{User: u.Account, What: "a call to " + e.Upstream, Op: &Operation{}, originKey: originKey{Source: e.Source}}
	if u.From != nil && u.By() == u.Account {
		from.Credential = u.From.Credential
	}
	each := func(text string, basis Basis) {
		distinct.Values(rs.known.Hidden.without(text), func(value string) {
			if strings.Contains(value, " ") {
				rs.give(e, from, distinct.KeyOf(value), value, Inferred) // any API has stock phrases
			} else {
				rs.give(e, from, distinct.KeyOf(value), value, basis)
			}
		})
		eachHidden(rs.known.Hidden.in(text), func(key distinct.Key, _ string) { rs.give(e, from, key, "", basis) })
	}
	if u.Faked {
		each(e.Note.Value, Planted)
		return
	}
	if u.Routine { // a handshake or a list is the same for all
		from.User = nil
	}
	// What the server itself sent, and the mock repeats, is no user's.
	repeated := func(key distinct.Key) {
		if !rs.values.Has(key) {
			rs.give(e, &Origin{}, key, "", "")
		}
	}
	sent := func(_, text string) {
		distinct.Values(text, func(value string) { repeated(distinct.KeyOf(value)) })
	}
	eachHidden(u.Event.Found, func(key distinct.Key, placeholder string) {
		if strings.Contains(u.Event.Path, placeholder) || strings.Contains(View(u.Event.Body), placeholder) {
			repeated(key)
		}
	})
	sent("", u.Event.Path)
	distinct.Strings(View(u.Event.Body), sent)
	distinct.Strings(View(e.Body), func(_, text string) { each(text, Protocol) })
	for _, header := range e.Headers {
		each(header, Protocol)
	}
}

// give records that an upstream gave out a value. Text is "" if it was redacted.
func (rs *Replies) give(e *traffic.Event, from *Origin, key distinct.Key, text string, basis Basis) {
	v, seen := rs.values.Get(key)
	switch vs := &rs.known.Values; {
	case seen && v.From.User != from.User && v.basis == Planted:
		rs.alsoFor.Put(KeyFor(key, from.User), true)
	case seen && v.From.User != from.User:
		v.basis = ""
	case seen:
	case !from.User.Known() || vs.Sent.Has(key) || vs.Shown.Has(key):
		rs.values.Put(key, &replied{Value: Value{From: from}})
	default:
		rs.values.Put(key, &replied{Value{From: from, Seq: e.Seq}, e.Upstream, basis})
		if rs.followed = true; text == "" {
			rs.anyHidden = true
		} else {
			rs.finder.Add(text)
		}
	}
}

func (rs *Replies) heard(m *Message) {
	if !rs.followed {
		return
	}
	found := func(key distinct.Key, text string) { rs.found(m, key, text) }
	eachHidden(m.Found, found)
	distinct.Strings(m.Raw, func(_, text string) {
		distinct.Layers(text, func(layer string, readable bool) {
			if rs.finder.Find(layer, found); rs.anyHidden && readable {
				distinct.Tokens(layer, func(token string) { found(distinct.KeyOf(token), token) })
			}
		})
	})
}

func (rs *Replies) found(m *Message, key distinct.Key, text string) {
	v, ok := rs.values.Get(key)
	if !ok || v.basis == "" {
		return
	}
	a, owner, to, exit := rs.known, v.From.User, m.To, rs.known.exitOf(m)
	if owner == to {
		if m.Own == nil && !exit.Shared {
			m.Own = &OwnValue{v.Value, key, text, v.basis}
		}
		return
	}
	// What its owner passed on, as to a shared board, is followed from her call.
	sent, wasSent := a.Values.Sent.Get(key)
	keptByHim := wasSent && sent.From.User == to && !sent.Is(FlagUnsent) && !sent.From.Op.ReadOnly || a.Values.relation(key, to)&keptToo != 0
	echo := outcome.Holds(cmp.Or(m.Call, m.Exchange.Calls[0]).Raw, text)
	if exit.Shared || wasSent && sent.Is(FlagShared) || keptByHim || echo || a.MayHave(m, v.From) || rs.alsoFor.Has(KeyFor(key, to)) {
		return
	}
	if known := m.HitFrom(owner); known != nil && known.others >= maxMerged && known.Basis.Strength() >= v.basis.Strength() {
		return
	}
	h := Hit{Owner: owner, Basis: v.basis, Text: strings.Clone(text), Noun: "data from " + v.upstream, Token: v.From.Credential, Value: v.Value}
	h.Proof = Evidence{
		Seq: v.Seq, From: Party{Role: RoleUpstream, Name: v.upstream}, To: Server, Excerpt: h.Text,
		Summary: fmt.Sprintf("%s answered with %s to %s's credential alone", v.upstream, Quoted(h.Text), owner),
	}
	if h.Recheck = func() Basis { return v.basis }; v.basis == Inferred {
		if h.Settle = SiteLines(exit.site); exit.Private {
			h.Basis, h.Recheck = Declared, func() Basis { return map[bool]Basis{true: Declared}[v.basis != ""] }
		}
	}
	m.hit(h)
}

// Behind returns the upstream call on whose reply a call has just failed, or nil.
func (rs *Replies) Behind(c *Call) *UpstreamCall {
	turnedAway := c.Exchange.Status/100 == 4 || c.Outcome == outcome.Unanswered
	if c.Outcome == outcome.Accepted || turnedAway || !c.Fetches() {
		return nil
	}
	for _, by := range []*User{c.User, nil} {
		if u, _ := rs.last.Get(by); u != nil && u.Event.Seq > c.Event.Seq {
			return u
		}
	}
	return nil
}

// Route returns the call's method and path, with * for each segment that is an id or an argument of c.
func (u *UpstreamCall) Route(c *Call) string {
	path, _, _ := strings.Cut(u.Event.Path, "?")
	arguments := map[string]bool{}
	distinct.Strings(c.Arguments, func(_, text string) { arguments[text] = true })
	parts := strings.Split(path, "/")
	for i, part := range parts {
		isID := arguments[Unescaped(part)] || distinct.Random(part) || strings.Contains(part, distinct.PlaceholderStart)
		// A number early in a path is the API's version.
		if part != "" && (isID || strings.Trim(part, "0123456789") == "" && (i > 3 || i == len(parts)-1)) {
			parts[i] = "*"
		}
	}
	return u.Event.Method + " " + strings.Join(parts, "/")
}
