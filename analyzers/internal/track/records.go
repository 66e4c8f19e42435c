package track

import (
	"cmp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/internal/wire"
)

// Record is something that a user sent to a tool, and was given an id for.
type Record struct {
	From *Origin
	Seq  uint64
	// ID is the id, which may be as short as "1", and key what stands for it.
	ID  string
	key distinct.Key
	// content is the first distinctive value that she sent, and text the longest
	// short text if there was none.
	content distinct.Key
	text    string
	// labels holds the short, plain texts of that call, one to a line.
	labels string
	// proved says that the id has brought her that content back.
	proved bool
	// inBulk says that it came with many others, as the ids of a lookup do too.
	inBulk bool
	// common says that another user was given the same id.
	common bool
	// notMade says that the id has come with another acknowledgment too, or out of something shared.
	notMade bool
	// Lost says that its owner has found it gone, so that the id may be given to a new one.
	Lost bool
}

// Ref is the id of a record in a call, and the argument that holds it.
type Ref struct {
	*Record
	Field string
}

// Records knows which ids stand for something that one user stored.
type Records struct {
	known *State
	byID  *Table[distinct.Key, *Record]
}

func newRecords(a *State) Records {
	return Records{a, Remember[distinct.Key, *Record](a, KeepValues, "ids of records", "data", "listing", "write")}
}

// Proof is the evidence that the record is its owner's.
func (r *Record) Proof() Evidence {
	return Given(r.Seq, r.From.User, "was given the id "+Quoted(r.ID)+" by "+r.From.What, r.ID)
}

// basis says how far the id is known to stand for something of hers. A search
// with one result looks like a save, until the id brings her content back.
func (r *Record) basis() Basis {
	switch {
	case r.From.Private:
		return Declared
	case r.inBulk, r.From.SoundsLikeRead && !r.proved:
		return Guessed
	}
	return Inferred
}

// Basis says how a record is known to be its owner's alone, or "" if it is not.
func (rs *Records) Basis(r *Record) Basis {
	if !rs.stillHers(r) {
		return ""
	}
	id, _ := rs.known.Values.Sent.Get(r.key)
	if content, _ := rs.known.Values.Sent.Get(r.content); id.Is(FlagDeclared) || content.Is(FlagDeclared) {
		return Declared
	}
	return r.basis()
}

func (rs *Records) stillHers(r *Record) bool {
	shown, _ := rs.known.Values.Shown.Get(r.key)
	return !r.common && !shown.Is(FlagCommon) && !rs.isShared(r)
}

func (rs *Records) isShared(r *Record) bool {
	content, _ := rs.known.Values.Sent.Get(r.content)
	return (r.From.Shared || content.Is(FlagShared)) && !r.From.Private && !content.Is(FlagDeclared)
}

// standsFor returns the record whose id a value is, unless more than that is known of it.
func (rs *Records) standsFor(key distinct.Key, v Value) *Record {
	if !v.Is(FlagAddress) || v.Is(FlagDeclared) {
		return nil
	}
	r, _ := rs.byID.Get(key)
	return r
}

func (rs *Records) asked(c *Call) {
	if !c.Fetches() || !c.User.Known() || len(c.Raw) > MaxSearched {
		return
	}
	look := func(field string, id distinct.Key) {
		if r, ok := rs.byID.Get(id); ok && !r.common && !slices.Contains(c.Refs, Ref{r, field}) {
			c.Refs = append(c.Refs, Ref{r, strings.Clone(field)})
		}
	}
	eachLeaf("", c.Arguments, 0, func(field, text string) {
		if len(text) <= 2*maxID {
			look(field, distinct.KeyOf(text))
			rs.known.Hidden.eachID(text, func(id distinct.Key, _ string) { look(field, id) })
		}
	})
	for _, segment := range Segments(c.URI) {
		look("uri", distinct.KeyOf(segment))
	}
	rs.known.Hidden.eachID(c.URI, func(id distinct.Key, _ string) { look("uri", id) })
}

func (rs *Records) heard(m *Message) {
	c := m.Call
	if !m.Succeeds() || c.User != m.To {
		return
	}
	for _, ref := range c.Refs {
		switch hasText := ref.text != "" && HasWord(m.Raw, ref.text) && !strings.Contains(c.Raw, ref.text); {
		case ref.From.User == m.To && (hasText || m.Own != nil && m.Own.key == ref.content && m.Remembers):
			m.Remembers = true
			rs.prove(ref.Record)
		case ref.From.User != m.To && hasText && rs.Basis(ref.Record) != "" && !rs.known.MayHave(m, ref.From):
			private := c.Origin.Private
			recheck := func() Basis {
				if basis := rs.Basis(ref.Record); basis == "" || !private {
					return basis
				}
				return Declared
			}
			m.hit(Hit{
				Owner: ref.From.User, Basis: recheck(), Text: ref.text, Noun: "record " + Brief(ref.ID), Proof: ref.Proof(),
				Settle: SiteLines(ref.From.Site), Recheck: recheck, Token: ref.From.Credential,
			})
		}
	}
	if m.acknowledges() {
		rs.acknowledged(m)
	}
}

func (rs *Records) prove(r *Record) {
	r.proved = true
	rs.follow(r)
}

// HasRandomID reports whether a record's id could stand for nothing else.
func (rs *Records) HasRandomID(r *Record) bool {
	return rs.known.Hidden.isPlaceholder(r.ID) || distinct.Random(r.ID)
}

// LabelIn returns a plain text that a record was made with, and that a short reply has and its call has not; or "".
func (r *Record) LabelIn(m *Message) string {
	if m.Call == nil || len(m.Result) > MaxSearched {
		return ""
	}
	for label := range strings.SplitSeq(r.labels, "\n") {
		if label != "" && outcome.Holds(m.Result, label) && !outcome.Holds(m.Call.Raw, label) {
			return label
		}
	}
	return ""
}

// follow has a record's id looked for in all that other users get, if it is distinctive.
func (rs *Records) follow(r *Record) {
	vs := &rs.known.Values
	if v, _ := vs.Sent.Get(r.key); rs.HasRandomID(r) && !v.Is(FlagAddress|FlagAuthored) {
		vs.add(r.key, r.ID, Value{r.From, r.Seq, FlagAddress})
	}
}

const maxLeafDepth = 8

func isContainer(json string) bool {
	return strings.HasPrefix(json, "{") || strings.HasPrefix(json, "[")
}

// eachLeaf yields the strings and numbers in the JSON value that starts a text, each
// with the nearest key above it. It returns the value's length.
func eachLeaf(field, json string, depth int, yield func(field, text string)) int {
	if isContainer(json) && depth < maxLeafDepth && field != "_meta" {
		return wire.Members(json, func(key, rest string) int { return eachLeaf(cmp.Or(key, field), rest, depth+1, yield) })
	}
	value := json[:wire.Length(json)]
	switch {
	case len(value) >= 2 && value[0] == '"':
		yield(field, escape.Undo(value[1:len(value)-1], escape.JSON))
	case value != "" && (value[0] == '-' || value[0]-'0' < 10):
		yield(field, plain(value))
	}
	return len(value)
}
