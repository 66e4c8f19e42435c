package track

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/tidwall/gjson"
)

// A reply gives the ids of a record only if it is short and holds few.
const (
	maxAcknowledgment = 4 << 10
	maxRecordIDs      = 4
	maxShortIDs       = 12
	maxID             = 64
)

// Record is something that a user sent to a tool, and was given an id for.
type Record struct {
	From *Origin
	Seq  uint64
	// ID is the id, which may be as short as "1".
	ID string
	// content is the first distinctive value that she sent, and text the longest
	// short text if there was none.
	content distinct.Key
	text    string
	// proved says that the id has brought her that content back.
	proved bool
	// common says that another user was given the same id.
	common bool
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
	case r.From.SoundsLikeRead && !r.proved:
		return Guessed
	}
	return Inferred
}

// Basis says how a record is known to be its owner's alone, or "" if it is not.
func (rs *Records) Basis(r *Record) Basis {
	if !rs.stillHers(r) {
		return ""
	}
	id, _ := rs.known.Values.Sent.Get(distinct.KeyOf(r.ID))
	if content, _ := rs.known.Values.Sent.Get(r.content); id.Is(FlagDeclared) || content.Is(FlagDeclared) {
		return Declared
	}
	return r.basis()
}

func (rs *Records) stillHers(r *Record) bool {
	shown, _ := rs.known.Values.Shown.Get(distinct.KeyOf(r.ID))
	content, _ := rs.known.Values.Sent.Get(r.content)
	isShared := r.From.Shared || content.Is(FlagShared)
	return !r.common && !shown.Is(FlagCommon) && (!isShared || r.From.Private || content.Is(FlagDeclared))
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
	look := func(field, id string) {
		if r, ok := rs.byID.Get(distinct.KeyOf(id)); ok && !r.common && !slices.Contains(c.Refs, Ref{r, field}) {
			c.Refs = append(c.Refs, Ref{r, strings.Clone(field)})
		}
	}
	eachLeaf("", gjson.Parse(c.Arguments), 0, func(field, text string) {
		if len(text) <= 2*maxID {
			look(field, text)
			distinct.Tokens(text, func(id string) { look(field, id) })
		}
	})
	for _, segment := range Segments(c.URI) {
		look("uri", segment)
		distinct.Tokens(segment, func(id string) { look("uri", id) })
	}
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
			recheck := func() Basis {
				if basis := rs.Basis(ref.Record); basis == "" || !c.Origin.Private {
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
	if c.Method == "tools/call" && m.To.Known() && !c.Origin.Op.ReadOnly && len(m.Result) <= maxAcknowledgment && len(m.newIDs) <= maxRecordIDs {
		rs.acknowledged(m)
	}
}

// acknowledged takes the new ids in a reply for those of what its call sent.
func (rs *Records) acknowledged(m *Message) {
	c := m.Call
	ids := append(slices.Clone(m.newIDs), shortIDs(m.Result, c.Arguments)...)
	if len(ids) == 0 {
		return
	}
	record := Record{From: c.Origin, Seq: m.Event.Seq}
	for _, key := range c.Fresh {
		if v, _ := rs.known.Values.Sent.Get(key); record.content == 0 && !v.Is(FlagPublic) {
			record.content = key
		}
	}
	sentText := false
	distinct.Strings(c.Arguments, func(field, text string) {
		sentText = sentText || field != ""
		if record.content == 0 && len(text) > len(record.text) && len(text) <= maxID && strings.Contains(text, " ") {
			record.text = strings.Clone(text)
		}
	})
	for _, id := range ids {
		key := distinct.KeyOf(id)
		if known, ok := rs.byID.Get(key); ok {
			known.common = known.common || known.From.User != m.To
		} else if sentText && len(c.Refs) < maxShortIDs {
			r := new(record)
			r.ID = strings.Clone(id)
			rs.byID.Put(key, r)
			if len(m.newIDs) == 1 && m.newTexts == 0 && c.Stores {
				rs.follow(r)
			}
		}
	}
}

func (rs *Records) prove(r *Record) {
	r.proved = true
	rs.follow(r)
}

// follow has a record's id looked for in all that other users get, if it is distinctive.
func (rs *Records) follow(r *Record) {
	key, vs := distinct.KeyOf(r.ID), &rs.known.Values
	if v, _ := vs.Sent.Get(key); distinct.Random(r.ID) && !v.Is(FlagAddress|FlagAuthored) && !strings.HasPrefix(r.ID, "[") {
		vs.add(key, r.ID, Value{r.From, r.Seq, FlagAddress})
	}
}

// shortIDs returns the words with a digit in a result that its call did not
// send, or none if there are too many for an acknowledgment.
func shortIDs(result, arguments string) (ids []string) {
	if !strings.ContainsAny(result, "0123456789") {
		return nil
	}
	eachLeaf("", gjson.Parse(result), 0, func(_, text string) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }) {
			if len(ids) <= maxShortIDs && len(word) <= maxID && strings.ContainsAny(word, "0123456789") && !distinct.Random(word) && !HasWord(arguments, word) {
				ids = append(ids, word)
			}
		}
	})
	if len(ids) > maxShortIDs {
		return nil
	}
	return ids
}

// eachLeaf yields the strings and numbers in a JSON value, each with the nearest key above it.
func eachLeaf(field string, v gjson.Result, depth int, yield func(field, text string)) {
	const maxDepth = 8
	switch {
	case v.Type == gjson.String || v.Type == gjson.Number:
		yield(field, v.String())
	case v.Type == gjson.JSON && depth < maxDepth && field != "_meta":
		v.ForEach(func(key, item gjson.Result) bool {
			eachLeaf(cmp.Or(key.Str, field), item, depth+1, yield)
			return true
		})
	}
}
