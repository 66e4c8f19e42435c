package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// origin says where the things of a kind come from.
type origin int

const (
	made     origin = iota // the sweep made them
	existing               // a list showed them to one user alone
	common                 // a list showed them to everyone
	identity               // they are the users' own names, claims and values
)

// kind is the things that one operation makes or lists.
type kind struct {
	origin origin
	op     *operation
	nouns  []string
	fields []*field
	// things holds each user's standing things, which are there to be read.
	things map[*user][]*thing
	// maker makes a thing, and reader reads one by its reference.
	maker, reader *use
	// real says that its maker has been seen to make something.
	real bool
	// opening is the word with which its maker says in prose that it worked.
	opening string
	// superseded says that the sweep makes such things itself, and leaves these alone.
	superseded bool
}

// field is a value that every thing of a kind has. The embedded one is an example.
type field struct {
	toolmodel.Field
	// own says that it seems to name the thing, and proved that a read has borne that out.
	own, proved bool
	// argument says that it was given to the maker, and varies that each thing has another.
	argument, varies bool
	// via is the read that shows it, if the maker's reply does not.
	via *use
	// form is the form of a key, and person says that it is one of a user's names.
	form   keyForm
	person bool
	// source is set for a value from the config or a recording.
	source toolmodel.Source
	stated bool
}

// thing is something that the server keeps for a user.
type thing struct {
	// number is its name in notes; 0 until it has been declared.
	number int
	kind   *kind
	owner  *user
	// values holds its fields by key.
	values map[string]any
	// parents holds the things that its maker was given.
	parents cast
	markers []string
	// texts is what an existing thing shows that nobody else's does.
	texts []string
	// private and shared are what the config says of the call that made it.
	private, shared bool
	// unnamed says that its key is a marker, so that no attempt may name it.
	unnamed bool
	// opened says that its owner may have let others see it, and retired that it is no evidence.
	opened, retired bool
	// quiet says that it holds no marker, because the analyzers are not told of it.
	quiet bool
	// keeper is the other user in whose space it may have landed.
	keeper *user
	gone   bool
}

func (t *thing) text(f *field) string {
	if value, ok := t.values[f.Key]; ok {
		return fmt.Sprint(value)
	}
	return ""
}

// lineage lists the thing and all that it was made from, nearest first.
func (t *thing) lineage() []*thing {
	all := []*thing{t}
	for i := 0; i < len(all); i++ {
		for _, parent := range all[i].parents.things() {
			if !slices.Contains(all, parent) {
				all = append(all, parent)
			}
		}
	}
	return all
}

// personal reports whether the things of the kind are a user's own, and can be referred to.
func (k *kind) personal() bool { return k.origin == made || k.origin == existing }

// depth counts the kinds above this one.
func (k *kind) depth() (deepest int) {
	if k.maker != nil {
		for _, b := range k.maker.bindings {
			if b.kind != nil && b.kind.personal() {
				deepest = max(deepest, b.kind.depth()+1)
			}
		}
	}
	return deepest
}

// like reports whether the things of two kinds are read in the same way, as copies and originals are.
func (k *kind) like(other *kind) bool {
	return k == other || k.op == other.op || k.reader != nil && other.reader != nil && k.reader.op == other.reader.op
}

func (k *kind) field(key string) *field {
	if i := slices.IndexFunc(k.fields, func(f *field) bool { return f.Key == key }); i >= 0 {
		return k.fields[i]
	}
	return nil
}

func (s *sweeper) newThing(k *kind, owner *user, parents cast) *thing {
	return &thing{kind: k, owner: owner, parents: parents, values: map[string]any{}}
}

// declare tells the analyzers of a thing, and of a marker or a text in it.
func (s *sweeper) declare(t *thing, value string) {
	if t.number == 0 {
		s.things++
		t.number = s.things
	}
	note := traffic.Note{Kind: traffic.NoteThing, Thing: t.number, Value: value, Operation: t.kind.op.String()}
	if t.kind.origin != made {
		note.Kind = traffic.NoteHad
	} else if t.kind.op.record != nil {
		note.Rule = traffic.KnownPrivate
	}
	s.Record(s.Caller(t.owner), note)
}

// retire says that things are no evidence from now on, as their owner may publish them.
func (s *sweeper) retire(things ...*thing) {
	for _, t := range things {
		for _, t := range t.lineage() {
			if t.kind.origin == made && !t.retired {
				t.retired = true
				s.Record(nil, traffic.Note{Kind: traffic.NoteDone, Thing: t.number})
			}
		}
	}
}

const (
	// signLength is how much of a marker or a key is enough to know it by.
	signLength = 12
	// sharedWord is in every user's texts, so that a search has something to find.
	sharedWord  = "harbor"
	sharedWords = " " + sharedWord + " lantern"
)

// keyForm turns a fresh name into a key that a slot may take.
type keyForm string

var keyForms = []keyForm{"%s", "%s.txt", "/%s.md", "%.8s"}

const emailForm keyForm = "%s@crosstalk.test"

// freshName is random like a marker, but is never taken for one.
func freshName() string { return "k7" + client.NewMarker()[1:15] }

// sign has replies searched for a marker or a key of the thing.
func (s *sweeper) sign(t *thing, value string) {
	if len(value) >= signLength {
		s.signs[strings.ToLower(value[:signLength])] = t
	}
}

// thingsIn returns the things whose signs are in a reply, and were not in the request.
func (s *sweeper) thingsIn(reply, request string) map[*thing]bool {
	seen := map[*thing]bool{}
	request = strings.ToLower(request)
	distinct.Strings(reply, func(_, text string) {
		if len(text) < signLength {
			return
		}
		distinct.Layers(text, func(layer string, _ bool) {
			layer = strings.ToLower(layer)
			for i := 0; i+signLength <= len(layer); i++ {
				if layer[i] != 'x' && layer[i] != 'k' {
					continue
				}
				if sign := layer[i : i+signLength]; s.signs[sign] != nil && !strings.Contains(request, sign) {
					seen[s.signs[sign]] = true
				}
			}
		})
	})
	return seen
}
