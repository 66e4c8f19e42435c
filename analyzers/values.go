package analyzers

import (
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// maxShownSentence is the length up to which a string from the server is
// remembered as a sentence. Clients send titles back, not whole documents.
const maxShownSentence = 160

type valueFlags uint16

const (
	planted  valueFlags = 1 << iota // a probe's marker or record id
	declared                        // it passed through something in sharing.private
	issued                          // the id of a task
	shared                          // it passed through something in sharing.shared
	public                          // the server showed it before anyone sent it
	common                          // more than one caller sent it
	address                         // an id, which others send in order to ask for the thing
	authored                        // the server wrote it, in something declared private
	marker                          // it was planted to be followed upstream

	handleName // it was shown under a name such as handle or cursor
	cursorName
	sentence // it is prose, and so no handle
	recordID // it was shown in reply to a call that stored a value
	unsent   // the only call that sent it was refused
	reused   // the user it was shown to has sent it back
)

// value is what is known of a distinctive value: the call that first sent it,
// or was first shown it. It is small, since there is one for most calls.
type value struct {
	from  *origin
	seq   uint64
	flags valueFlags
}

func (v value) is(flags valueFlags) bool { return v.flags&flags != 0 }

// borrowing is a value in a call that the server showed only to another user.
type borrowing struct {
	value
	key distinct.Key
	// text is the value, and field the name of the argument that held it.
	text, field string
}

// values follows distinctive values from the calls that send them to the
// messages that hold them.
type values struct {
	known *state
	sent  *memo[distinct.Key, value]
	// finders has one Finder for each half of sent.
	finders *[2]distinct.Finder
	// shown holds the values that came from the server before any caller sent them.
	shown *memo[distinct.Key, value]
	// documents holds when each longer text was first shown, since its sentences are not in shown.
	documents *memo[uint64, uint64]
	// others records the senders of a value after the first, and the users who
	// were refused it or have already been given it.
	others *memo[held[distinct.Key], relation]
	// era is the last call that may have changed who can have what. A refusal
	// speaks only for its own era, and refusals holds that.
	era      uint64
	refusals *memo[refusal, bool]
}

type refusal struct {
	held[distinct.Key]
	era uint64
}

type relation uint8

const (
	sentToo relation = 1 << iota
	refusedIt
	gotIt
)

func newValues(a *state) values {
	vs := values{
		known: a, finders: new([2]distinct.Finder), documents: recent[uint64, uint64](), refusals: recent[refusal, bool](),
		sent:   remember[distinct.Key, value](a, keepValues, "distinctive values"),
		shown:  remember[distinct.Key, value](a, keepValues, "values from the server", "handle"),
		others: remember[held[distinct.Key], relation](a, keepValues, "values that several callers sent"),
	}
	turned := vs.sent.turned
	vs.sent.turned = func(forgot bool) {
		turned(forgot)
		*vs.finders = [2]distinct.Finder{1: vs.finders[0]}
	}
	return vs
}

func (vs *values) add(text string, v value) {
	vs.sent.put(distinct.KeyOf(text), v)
	vs.finders[0].Add(text)
}

func (vs *values) flag(key distinct.Key, flags valueFlags) {
	if v, ok := vs.sent.get(key); ok && v.flags&flags != flags {
		v.flags |= flags
		vs.sent.update(key, v)
	}
}

func (vs *values) relation(key distinct.Key, u *user) relation {
	r, _ := vs.others.get(held[distinct.Key]{key, u})
	return r
}

func (vs *values) relate(key distinct.Key, u *user, r relation) {
	vs.others.put(held[distinct.Key]{key, u}, vs.relation(key, u)|r)
}

// refuse records that a call was refused a value. What its user has had already
// and now cannot find has only been deleted.
func (vs *values) refuse(key distinct.Key, c *call) {
	if c.forbidden() || vs.relation(key, c.user)&gotIt == 0 {
		vs.relate(key, c.user, refusedIt)
		vs.refusals.put(refusal{held[distinct.Key]{key, c.user}, vs.era}, true)
	}
}

// own records a value that is a user's beyond doubt: a marker, or the id of a
// record or task. An id that two users were given is neither's.
func (vs *values) own(text string, from *origin, flags valueFlags) {
	key := distinct.KeyOf(text)
	if v, ok := vs.sent.get(key); ok && v.is(planted|issued) {
		if v.from.user != from.user {
			vs.sent.update(key, value{v.from, v.seq, public | common})
		}
		return
	}
	seq := vs.known.now.Seq
	if first, ok := vs.shown.get(key); ok && first.is(common) && flags&planted != 0 {
		return
	} else if ok && first.from.user == from.user {
		from, seq = first.from, first.seq
	}
	vs.add(text, value{from, seq, flags})
}

// findIn yields the parts of a text that may be values that were sent.
func (vs *values) findIn(text string, yield func(key distinct.Key, found string)) {
	for i := range vs.finders {
		vs.finders[i].Find(text, yield)
	}
}

// eachValue yields the distinctive values in a JSON text, with their field names.
func eachValue(json string, yield func(field, text string)) {
	distinct.Strings(json, func(field, text string) {
		distinct.Layers(text, func(layer string, readable bool) {
			if readable {
				distinct.Tokens(layer, func(v string) { yield(field, v) })
				distinct.Sentences(layer, func(v string) { yield(field, v) })
			}
		})
	})
}

// holds reports whether a JSON text holds some text, in any encoding.
func holds(json, text string) (found bool) {
	if found = strings.Contains(json, text); found {
		return true
	}
	text = strings.ToLower(text)
	distinct.Strings(json, func(_, s string) {
		found = found || strings.EqualFold(s, text)
		distinct.Layers(s, func(layer string, _ bool) { found = found || strings.Contains(strings.ToLower(layer), text) })
	})
	return found
}

// content returns the part of a call that its user wrote.
func (c *call) content() string {
	switch {
	case c.method == "":
		return c.result
	case c.method == "completion/complete":
		return member(c.params, "argument").Raw
	case c.answers != "":
		return c.arguments + c.answers
	}
	return c.arguments
}

func (vs *values) asked(c *call) {
	if c.user == nil {
		return
	}
	eachValue(c.content(), func(field, text string) { vs.send(c, field, text, 0) })
	c.user.stores = c.user.stores || c.stores
	// An address is no secret of the one who asks for it.
	for _, address := range [...]struct{ field, text string }{{"uri", c.uri}, {"cursor", c.cursor}} {
		distinct.Tokens(address.text, func(text string) { vs.send(c, address.field, text, public) })
	}
}

func (vs *values) send(c *call, field, text string, flags valueFlags) {
	key := distinct.KeyOf(text)
	if c.origin.shared {
		flags |= shared
	}
	if first, ok := vs.shown.get(key); ok {
		flags |= public
		if first.from.user == c.user {
			first.flags |= reused
			if rule := first.rule(field); rule != "" && field != "uri" {
				c.redeems = rule
			}
			vs.shown.update(key, first)
		} else if !first.is(common) && first.from.user.known() && len(c.borrowed) < maxBorrowed {
			c.borrowed = append(c.borrowed, borrowing{first, key, text, field})
		}
	}
	if c.origin.private && c.method != "resources/read" {
		flags |= declared
	}
	if !c.user.known() {
		flags |= public
	}
	switch v, ok := vs.sent.get(key); {
	case !ok || v.is(unsent) && !v.is(common) && (v.from.user == c.user || !v.from.user.known()):
		vs.add(text, value{c.origin, c.event.Seq, flags})
		c.fresh, c.stores = append(c.fresh, key), c.stores || flags&public == 0
	case v.from.user != c.user:
		// Who was given a value and sends it on takes nothing from its owner.
		if vs.relation(key, c.user)&gotIt == 0 && !v.is(common) {
			vs.flag(key, common)
			c.seconded = append(c.seconded, key)
		}
		vs.relate(key, c.user, sentToo)
	case v.from.method == plantedMethod:
		vs.sent.update(key, value{c.origin, c.event.Seq, v.flags})
		c.fresh, c.stores = append(c.fresh, key), c.stores || v.is(marker)
	default:
		vs.flag(key, flags&(shared|declared))
	}
}

// ended takes back what a refused call sent: it owns nothing until it is sent again.
func (vs *values) ended(c *call) {
	if c.changesAccess() {
		vs.era = vs.known.now.Seq
	}
	if c.outcome != refused && (c.outcome != failed || !c.user.known() || c.user.accepted > 0) {
		return
	}
	for _, key := range c.fresh {
		if v, ok := vs.sent.get(key); ok && !v.is(planted|common) {
			v.flags |= public | unsent
			vs.sent.update(key, v)
		}
	}
	// Tests repeat a user's call with no credential, which leaves its values hers.
	for _, key := range c.seconded {
		if v, ok := vs.sent.get(key); ok && !c.user.known() {
			v.flags &^= common
			vs.sent.update(key, v)
		}
	}
}

// plantedMethod is the method of the origin of a marker that no call has carried yet.
const plantedMethod = "a probe's note"

func plantedBy(u *user, e *traffic.Event) *origin {
	return &origin{user: u, what: "a probe's call", originKey: originKey{method: plantedMethod, credential: e.Caller, source: e.Source}}
}
