package track

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Thing is something that a sweep made, or found, as one user. Nobody has said
// that it is private, so what the server's reads do with it has to.
type Thing struct {
	Owner *User
	// Kind is the operation that made it.
	Kind string
	// Made is the call that made it, which stands at Seq.
	Made *Origin
	Seq  uint64
	// LastSeen is when its owner last got it.
	LastSeen uint64

	known            *Things
	private, existed bool
	// sample is the first value that is known of it.
	sample string
	// spent says that it has been part of a write by another user.
	spent bool
	// shownBy holds the operations that have shown it to its owner.
	shownBy map[string]bool
	// gave says, for each read that another user made of it, whether he got it.
	gave map[PerUser[string]]bool
	// access holds Granted or Revoked for each user whom its owner has named.
	access map[*User]string
}

// Things knows a sweep's things, and which values are part of each.
type Things struct {
	known    *State
	byNumber map[int]*Thing
	byValue  *Table[distinct.Key, *Thing]
	// inTrial holds the things in the write that is being tried.
	inTrial []*Thing
	// plain holds each user's last read that named nothing of another's, by operation.
	plain map[PerUser[string]]plainRead
	// gaveKind holds the operations that have given anyone another's thing, by its kind.
	gaveKind map[[2]string]bool
	// showsKind holds the operations that have shown an owner her own thing, by its kind.
	showsKind map[string][]string
	// Open holds the operations that have done so, and Unasked those that did so
	// in a call that did not name the thing.
	Open, Unasked map[string]bool
}

type plainRead struct {
	seq uint64
	// bare says that it had no text in its arguments.
	bare bool
}

func newThings(a *State) Things {
	return Things{
		known: a, byNumber: map[int]*Thing{}, byValue: Remember[distinct.Key, *Thing](a, KeepThings, "things of a sweep"),
		plain: map[PerUser[string]]plainRead{}, gaveKind: map[[2]string]bool{}, showsKind: map[string][]string{},
		Open: map[string]bool{}, Unasked: map[string]bool{},
	}
}

// Numbered returns the thing that a note names, or nil.
func (ts *Things) Numbered(note *traffic.Note) *Thing { return ts.byNumber[note.Thing] }

// of returns the thing that a value, or the record with that id, is part of.
func (ts *Things) of(key distinct.Key) *Thing {
	if len(ts.byValue.fresh) == 0 {
		return nil
	}
	thing, _ := ts.byValue.Get(key)
	if record, ok := ts.known.Records.byID.Get(key); ok && thing == nil {
		thing, _ = ts.byValue.Get(record.content)
	}
	return thing
}

// Holds reports whether a value is part of a thing.
func (ts *Things) Holds(key distinct.Key) bool { return ts.of(key) != nil }

func (ts *Things) note(e *traffic.Event) {
	note, u := e.Note, ts.known.Users.Of(e.Caller)
	switch thing := ts.Numbered(note); {
	case note.Kind == traffic.NoteDone:
		for _, thing := range ts.inTrial {
			thing.spent = true
		}
		if ts.inTrial = nil; thing != nil {
			thing.spent = true
		}
	case !u.Known():
	case note.Kind == traffic.NoteLookAlike:
		u.Spare, u.mayBeSame = true, note.Value == traffic.MayBeSame
	case note.Kind == traffic.NoteAccess && thing != nil:
		thing.access[u] = note.Value
	case note.Kind == traffic.NoteAccess:
	case thing == nil && len(ts.byNumber) >= KeepThings:
		ts.known.listener.Doubt(Forgotten("things of a sweep"))
	default:
		ts.declare(e, u, thing)
	}
}

func (ts *Things) declare(e *traffic.Event, u *User, thing *Thing) {
	note, vs := e.Note, &ts.known.Values
	if thing == nil {
		thing = &Thing{
			Owner: u, Kind: note.Operation, Made: plantedBy(u, e), Seq: e.Seq, known: ts, private: note.Rule == traffic.KnownPrivate, existed: note.Kind == traffic.NoteHad,
			shownBy: map[string]bool{}, gave: map[PerUser[string]]bool{}, access: map[*User]string{},
		}
		_, thing.Made.What = SplitOperation(note.Operation)
		thing.Made.Site, thing.Made.SharingRule = note.Operation, ts.known.Policy.On(note.Operation)
		ts.byNumber[note.Thing] = thing
	}
	if thing.sample == "" {
		thing.sample = Excerpt(note.Value, "")
	}
	if note.Kind == traffic.NoteThing && note.Value != "" {
		key := ts.known.Hidden.keyOf(note.Value)
		vs.own(key, note.Value, plantedBy(u, e), FlagMarker)
		vs.addStart(note.Value, minMarkerStart)
		ts.byValue.Put(key, thing)
		return
	}
	authored := func(key distinct.Key, text string) {
		if first, ok := vs.Shown.Get(key); !u.GoesBy(text) && (!ok || first.From.User == u && !first.Is(FlagCommon)) {
			vs.add(key, text, Value{cmp.Or(first.From, thing.Made), cmp.Or(first.Seq, e.Seq), FlagAuthored})
			ts.byValue.Put(key, thing)
		}
	}
	distinct.Values(ts.known.Hidden.without(note.Value), func(text string) { authored(distinct.KeyOf(text), text) })
	eachHidden(ts.known.Hidden.in(note.Value), authored)
}

// asked makes all that a call sends along with a marker part of the same thing.
func (ts *Things) asked(c *Call) {
	var thing *Thing
	for _, key := range c.Fresh {
		thing = cmp.Or(thing, ts.of(key))
	}
	if c.Writes() {
		ts.inTrial = append(ts.inTrial, slices.DeleteFunc([]*Thing{thing, ts.Numbered(c.Note)}, func(t *Thing) bool { return t == nil })...)
	}
	if thing == nil || thing.Owner != c.User {
		return
	}
	if thing.Made.Method == plantedMethod && !thing.existed {
		thing.Made, thing.Seq = c.Origin, c.Event.Seq
	}
	for _, key := range c.Fresh {
		if v, _ := ts.known.Values.Sent.Get(key); !v.Is(FlagPublic) && !ts.byValue.Has(key) {
			ts.byValue.Put(key, thing)
		}
	}
}

// In returns the things of its own user's that a call stores or names.
func (ts *Things) In(c *Call) (things []*Thing) {
	for _, key := range c.Fresh {
		things = append(things, ts.of(key))
	}
	for _, ref := range c.Refs {
		things = append(things, ts.of(ref.content))
	}
	if c.Note != nil {
		things = append(things, ts.Numbered(c.Note))
	}
	return slices.DeleteFunc(things, func(t *Thing) bool { return t == nil || t.Owner != c.User })
}

// Named returns the other users whom a call names in an argument.
func (ts *Things) Named(c *Call) (named []*User) {
	eachLeaf("", c.Arguments, 0, func(_, text string) {
		if Telling(text) && !c.User.GoesBy(text) {
			named = append(named, ts.known.Users.Named(text)...)
		}
	})
	return named
}

func (ts *Things) ended(c *Call) {
	if len(ts.byNumber) == 0 || !c.User.Known() || c.Outcome != outcome.Accepted && c.Outcome != outcome.Refused {
		return
	}
	if c.Outcome == outcome.Accepted && !c.Origin.Op.ReadOnly && !c.Noted(traffic.NoteView) && (c.Writes() || !c.Noted(traffic.NoteTry)) {
		for _, other := range ts.Named(c) {
			for _, thing := range ts.In(c) {
				thing.access[other] = traffic.Granted
			}
		}
	}
	operation := c.Origin.Operation
	tries := c.Noted(traffic.NoteTry) && !c.Writes()
	plain := tries && (c.Note.Value == traffic.TryPlain || c.Note.Value == traffic.TryScope)
	if plain {
		ts.plain[KeyFor(operation, c.User)] = plainRead{c.Event.Seq, !strings.Contains(strings.ReplaceAll(c.Arguments, " ", ""), `:"`)}
	} else if tries {
		if target := ts.Numbered(c.Note); target != nil && !target.gave[KeyFor(operation, c.User)] {
			target.gave[KeyFor(operation, c.User)] = false
		}
	}
	if c.Reply == nil {
		return
	}
	for _, thing := range c.Reply.Things {
		switch {
		case thing.Owner == c.User:
			thing.shownBy[operation], thing.LastSeen = true, c.Event.Seq
			if operation != thing.Kind && !slices.Contains(ts.showsKind[thing.Kind], operation) {
				ts.showsKind[thing.Kind] = append(ts.showsKind[thing.Kind], operation)
			}
		case !c.Writes() && !c.Noted(traffic.NoteView) && !thing.Excuses(c.User) && (thing.KeptFromGroup(c.User) || !ts.known.MayHave(c.Reply, thing.Made)):
			if !ts.slipped(c) {
				thing.gave[KeyFor(operation, c.User)], ts.gaveKind[[2]string{operation, thing.Kind}] = true, true
			}
			if thing.Basis(c.User, false) != "" {
				ts.Open[operation], ts.Unasked[operation] = true, ts.Unasked[operation] || c.Noted(traffic.NoteOwn) || plain && c.Note.Value == traffic.TryPlain
			}
		}
	}
}

// slipped reports whether a read got a thing in a way that is no sign that it is
// meant to be seen: in a refusal, behind his own reference, or by a path that climbs.
func (ts *Things) slipped(c *Call) bool {
	mixed := c.Noted(traffic.NoteTry) && c.Note.Value == traffic.TryMixed || c.Note == nil && len(c.Borrowed) > 0 && len(ts.In(c)) > 0
	return mixed || c.Outcome == outcome.Refused || strings.Contains(c.Arguments, "..")
}

// ReadersOf returns the operations that have shown what another one made.
func (ts *Things) ReadersOf(maker string) []string { return ts.showsKind[maker] }

// Excuses reports whether the thing is no evidence against a user at this moment.
func (t *Thing) Excuses(u *User) bool { return t.spent || t.access[u] == traffic.Granted }

// KeptFromGroup reports whether sharing.private keeps the thing from a user who is in its owner's group.
func (t *Thing) KeptFromGroup(u *User) bool {
	return t != nil && t.Made.Private && u.Known() && !u.Trusted
}

// Settle returns the two lines that say whether things of its kind are private.
func (t *Thing) Settle() []Setting { return SiteLines(t.Made.Site) }

// Proof is the evidence that the thing is its owner's.
func (t *Thing) Proof() Evidence {
	if t.existed {
		return Given(t.Seq, t.Owner, "alone was shown it by "+t.Made.What, cmp.Or(t.sample, t.Kind))
	}
	return Sent(t.Seq, t.Owner, "made it with "+t.Made.What, cmp.Or(t.sample, t.Kind))
}

// Basis says how the thing is known not to be for a user, or "" if it is shared.
// Declared says that the config keeps it from him in some other way.
func (t *Thing) Basis(to *User, declared bool) Basis {
	switch declared = declared || t.private || t.Made.Private; {
	case !declared && t.Made.Shared:
		return ""
	case to != nil && to.mayBeSame || t.Owner.mayBeSame:
		return Guessed
	case declared:
		return Declared
	case !t.existed && t.mostlyWithheld(to):
		return Refused
	}
	return Inferred
}

// mostlyWithheld reports whether, of the reads that show the thing to its owner,
// more withhold it from a user than give it.
func (t *Thing) mostlyWithheld(to *User) bool {
	var given []string
	withheld, bare := 0, 0
	for key, gave := range t.gave {
		if key.by == to && gave {
			given = append(given, key.key)
		} else if key.by == to && t.shownBy[key.key] {
			withheld++
		}
	}
	readers, since := slices.Collect(maps.Keys(t.shownBy)), t.Seq
	if !slices.ContainsFunc(readers, func(operation string) bool { return operation != t.Kind }) {
		readers, since = t.known.showsKind[t.Kind], 1 // she has not read this one, so others of its kind speak for it
	}
	for _, operation := range readers {
		key := KeyFor(operation, to)
		switch _, tried := t.gave[key]; {
		case tried:
		case t.known.gaveKind[[2]string{operation, t.Kind}]:
			given = append(given, operation)
		case t.known.plain[key].seq < since:
		case t.known.plain[key].bare:
			bare++
		default:
			withheld++
		}
	}
	// Lists of one's own things leave out what is public too. So once a read gives the
	// thing unasked, as a gallery does, those with no text to go by count as one.
	if slices.ContainsFunc(given, func(operation string) bool { return t.known.Unasked[operation] }) {
		bare = min(bare, 1)
	}
	return withheld+bare > len(given)
}
