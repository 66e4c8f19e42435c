package track

import (
	"strings"
	"unicode/utf8"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// maxShownSentence is the length up to which a string from the server is
// remembered as a sentence. Clients send titles back, not whole documents.
const maxShownSentence = 160

// Flags is what has been seen of a value.
type Flags uint16

// The flags of a value.
const (
	FlagPlanted  Flags = 1 << iota // a probe's marker or record id
	FlagDeclared                   // it passed through something in sharing.private
	FlagTask                       // the id of a task
	FlagShared                     // it passed through something in sharing.shared
	FlagPublic                     // the server showed it before anyone sent it
	FlagCommon                     // more than one caller sent it
	FlagAddress                    // an id, which others send in order to ask for the thing
	FlagAuthored                   // the server wrote it, in something declared private
	FlagMarker                     // it was planted to be followed upstream

	FlagHidden // it has been seen only redacted
	FlagUnsent // the only call that sent it was refused

	FlagCursorName // it was shown under a name such as cursor
	FlagSentence   // it is prose, and so no handle
	FlagRecordID   // it was shown in reply to a call that stored a value
	FlagAlone      // it was the only new id in the reply to a tool
)

// Value is what is known of a distinctive value: the call that first sent it,
// or was first shown it. It is small, since there is one for most calls.
type Value struct {
	From  *Origin
	Seq   uint64
	flags Flags
}

// Is reports whether the value has any of the flags.
func (v Value) Is(flags Flags) bool { return v.flags&flags != 0 }

// Borrowing is a value in a call that the server showed only to another user.
type Borrowing struct {
	Value
	Key distinct.Key
	// Text is the value, and Field the name of the argument that held it.
	Text, Field string
}

// Values follows distinctive values from the calls that send them to the
// messages that hold them.
type Values struct {
	known *State
	Sent  *ValueTable
	// finders has one Finder for each half of sent.
	finders   *[2]distinct.Finder
	anyHidden bool
	// Shown holds the values that came from the server before any caller sent them.
	Shown *ValueTable
	// inHeaders holds the latest values that came in a reply's headers before any caller sent them.
	inHeaders *Table[distinct.Key, bool]
	// documents holds when each longer text was first shown, since its sentences are not in shown.
	documents *Table[uint64, uint64]
	// authoredBy holds the key of the call that first brought each value out of something private.
	authoredBy *Table[distinct.Key, uint64]
	// starts holds how values begin, by the key of their first few bytes.
	starts *Table[distinct.Key, start]
	// others records what each user other than its first sender has had to do with a value.
	others *Table[PerUser[distinct.Key], relation]
	// lastAccessChange is the last call that may have changed who can have what. A
	// refusal says nothing of the time before or after one.
	lastAccessChange uint64
	refusals         *Table[refusalKey, Refusal]
	// sightings is room for those of one message.
	sightings []sighting
}

type refusalKey struct {
	PerUser[distinct.Key]
	lastAccessChange uint64
}

type relation uint8

const (
	sentToo relation = 1 << iota
	// keptToo says that a call of his with it was accepted, and may have stored it.
	keptToo
	gotIt
)

func newValues(a *State) Values {
	vs := Values{
		known: a, finders: new([2]distinct.Finder), inHeaders: Recent[distinct.Key, bool](),
		documents: Remember[uint64, uint64](a, KeepValues, "long texts"), refusals: Remember[refusalKey, Refusal](a, KeepThings, "refusals"),
		authoredBy: Remember[distinct.Key, uint64](a, KeepValues, "distinctive values"),
		starts:     Remember[distinct.Key, start](a, KeepValues, "distinctive values"),
		Sent:       rememberValues(a, "distinctive values"),
		Shown:      rememberValues(a, "values from the server", "handle"),
		others:     Remember[PerUser[distinct.Key], relation](a, KeepValues, "values that several callers sent"),
	}
	turned := vs.Sent.turned
	vs.Sent.turned = func(forgot bool) {
		turned(forgot)
		*vs.finders = [2]distinct.Finder{1: vs.finders[0]}
	}
	return vs
}

func (vs *Values) add(key distinct.Key, text string, v Value) {
	if vs.known.Hidden.isPlaceholder(text) {
		vs.anyHidden, v.flags = true, v.flags|FlagHidden
		vs.Sent.Put(key, v)
		return
	}
	vs.Sent.Put(key, v) // first, since it may turn the finders
	vs.finders[0].Add(text)
}

func (vs *Values) flag(key distinct.Key, flags Flags) {
	if v, ok := vs.Sent.Get(key); ok && v.flags&flags != flags {
		v.flags |= flags
		vs.Sent.update(key, v)
	}
}

func (vs *Values) relation(key distinct.Key, u *User) relation {
	r, _ := vs.others.Get(PerUser[distinct.Key]{key, u})
	return r
}

func (vs *Values) relate(key distinct.Key, u *User, r relation) {
	vs.others.Put(PerUser[distinct.Key]{key, u}, vs.relation(key, u)|r)
}

// own records a value that is a user's beyond doubt: a marker, or the id of a
// record or task. An id that two users were given is neither's.
func (vs *Values) own(key distinct.Key, text string, from *Origin, flags Flags) {
	if v, ok := vs.Sent.Get(key); ok && v.Is(FlagPlanted|FlagTask) {
		if v.From.User != from.User {
			vs.Sent.update(key, Value{v.From, v.Seq, FlagPublic | FlagCommon})
		}
		return
	}
	seq := vs.known.now.Seq
	if first, ok := vs.Shown.Get(key); ok && first.Is(FlagCommon) && flags&FlagPlanted != 0 {
		return
	} else if ok && first.From.User == from.User {
		from, seq = first.From, first.Seq
	}
	vs.add(key, text, Value{from, seq, flags})
}

// findIn yields the parts of a text that may be values that were sent.
func (vs *Values) findIn(text string, yield func(key distinct.Key, found string)) {
	for i := range vs.finders {
		vs.finders[i].Find(text, yield)
	}
}

// EachValue yields the distinctive values in a JSON text, with their field names.
func EachValue(json string, yield func(field, text string)) {
	distinct.Strings(json, func(field, text string) { distinct.Values(text, func(v string) { yield(field, v) }) })
}

// content returns the part of a call that its user wrote.
func (c *Call) content() string {
	switch {
	case c.Method == "":
		return c.Result
	case c.Method == "completion/complete":
		return Member(c.Params, "argument").Raw
	case c.Answers != "":
		return c.Arguments + c.Answers
	}
	return c.Arguments
}

func (vs *Values) asked(c *Call) {
	if c.User == nil {
		return
	}
	content, hidden := c.content(), &vs.known.Hidden
	EachValue(hidden.without(content), func(field, text string) { vs.send(c, distinct.KeyOf(text), field, text, 0) })
	fields := hidden.fields(content)
	eachHidden(hidden.in(content), func(key distinct.Key, placeholder string) { vs.send(c, key, fields[placeholder], placeholder, 0) })
	c.User.Stores = c.User.Stores || c.Stores
	// An address is no secret of the one who asks for it.
	for _, address := range [...]struct{ field, text string }{{"uri", c.URI}, {"cursor", c.Cursor}} {
		hidden.eachID(address.text, func(key distinct.Key, text string) { vs.send(c, key, address.field, text, FlagPublic) })
	}
}

func (vs *Values) send(c *Call, key distinct.Key, field, text string, flags Flags) {
	vs.sendStart(c, text)
	if c.Origin.Shared {
		flags |= FlagShared
	}
	if first, ok := vs.Shown.Get(key); ok {
		flags |= FlagPublic
		if first.From.User == c.User {
			c.Redeems = true
		} else if !first.Is(FlagCommon) && first.From.User.Known() && len(c.Borrowed) < maxBorrowed && (vs.known.Merged || !first.Is(FlagSentence)) {
			c.Borrowed = append(c.Borrowed, Borrowing{first, key, text, field})
		}
	}
	if c.Origin.Private && c.Method != "resources/read" {
		flags |= FlagDeclared
	}
	if !c.User.Known() || vs.inHeaders.Has(key) {
		flags |= FlagPublic
	}
	switch v, ok := vs.Sent.Get(key); {
	case !ok || v.Is(FlagUnsent) && !v.Is(FlagCommon) && (v.From.User == c.User || !v.From.User.Known()):
		vs.add(key, text, Value{c.Origin, c.Event.Seq, flags})
		if len(c.Fresh) < maxStarts && flags&FlagPublic == 0 && strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r >= utf8.RuneSelf }) {
			vs.addStart(text, minSentenceStart)
		}
		c.Fresh, c.Stores = append(c.Fresh, key), c.Stores || flags&FlagPublic == 0
	case v.From.User != c.User:
		// Who was given a value and sends it on takes nothing from its owner.
		if vs.relation(key, c.User)&gotIt == 0 && !v.Is(FlagCommon) {
			vs.flag(key, FlagCommon)
			c.madeCommon = append(c.madeCommon, key)
		}
		vs.relate(key, c.User, sentToo)
		c.others = append(c.others, key)
	case v.From.Method == plantedMethod:
		vs.Sent.update(key, Value{c.Origin, c.Event.Seq, v.flags | flags&(FlagShared|FlagDeclared)})
		c.Fresh, c.Stores = append(c.Fresh, key), c.Stores || v.Is(FlagMarker)
	default:
		vs.flag(key, flags&(FlagShared|FlagDeclared))
	}
}

// ended takes back what a refused call sent: it owns nothing until it is sent again.
func (vs *Values) ended(c *Call) {
	if op := c.Origin.Op; c.Outcome == outcome.Accepted && !op.ReadOnly {
		// Any tool may share or stop sharing, whatever it is called.
		if c.Method == "tools/call" && len(c.Reply.Hits) == 0 {
			vs.lastAccessChange = vs.known.now.Seq
		}
		for _, key := range c.others {
			if !op.Reads {
				vs.relate(key, c.User, keptToo)
			}
		}
	}
	if c.Outcome != outcome.Refused && (c.Outcome != outcome.Failed || !c.User.Known() || c.User.Accepted > 0) {
		return
	}
	for _, key := range c.Fresh {
		if v, ok := vs.Sent.Get(key); ok && !v.Is(FlagPlanted|FlagMarker|FlagCommon) {
			v.flags |= FlagPublic | FlagUnsent
			vs.Sent.update(key, v)
		}
	}
	// Tests repeat a user's call with no credential, which leaves its values hers.
	for _, key := range c.madeCommon {
		if v, ok := vs.Sent.Get(key); ok && !c.User.Known() {
			v.flags &^= FlagCommon
			vs.Sent.update(key, v)
		}
	}
}

// plantedMethod is the method of the origin of a marker that no call has carried yet.
const plantedMethod = "a probe's note"

func plantedBy(u *User, e *traffic.Event) *Origin {
	return &Origin{User: u, What: "a probe's call", Op: &Operation{}, originKey: originKey{Method: plantedMethod, Credential: e.Caller, Source: e.Source}}
}
