package sweep

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

// This file chooses what to try in each slot, and in which order.

// Ranks beside those of toolmodel.
const (
	generated  = 3   // a value from the schema: before a link that only a description suggests
	proved     = 7.2 // a read took the field under that name
	prose      = 7.5 // text, where the name asks for it
	stated     = 8   // a value of the user's in the config
	ownKey     = 9   // a fresh key, where the caller names the thing
	configured = 10  // an argument in the config
)

const (
	mostOptions = 8
	mostPlans   = 16
)

var (
	queryWords  = strings.Fields("query q search term keyword pattern text filter phrase question topic contain match")
	targetWords = strings.Fields("new dest destination dst to target")
	publicWords = strings.Fields("public shared share everyone anyone all team org organization company workspace internal global published unlisted link open world")
	// A choice with one of these names decides who may see a thing.
	audienceWords = strings.Fields("visibility privacy access audience sharing scope space public private shared published visible")
	exposingWords = strings.Fields("share shared public publish grant invite member collaborator guest permission access visibility anyone everyone gallery transfer")
)

// pointsBack reports whether a slot seems to name what a new thing is made from or in.
func pointsBack(sl *slot) bool {
	return toolmodel.Overlap(sl.Words, strings.Fields("source src from parent original old")) > 0
}

// exposes reports whether a write may let others see the things that it is given.
func (u *use) exposes() bool {
	return u.has(otherUser) || u.subject() != nil && (u.op.Named(exposingWords...) || !u.has(newText) && u.op.Mentions(exposingWords...))
}

// looksPublic reports whether a value of a slot seems to make a thing visible to others.
func looksPublic(sl *slot, value any) bool {
	if flag, ok := value.(bool); ok {
		closed := toolmodel.Overlap(sl.Words, strings.Fields("private hidden secret confidential")) > 0
		return closed && !flag || !closed && flag && toolmodel.Overlap(sl.Words, audienceWords) > 0
	}
	words := toolmodel.Words(fmt.Sprint(value))
	return slices.Contains(words, "public") || slices.Contains(words, "published") || slices.Contains(words, "shared") ||
		toolmodel.Overlap(sl.Words, audienceWords) > 0 && toolmodel.Overlap(words, publicWords) > 0
}

// opens reports whether the config, or else its name, says that a value shares a thing.
func (s *sweeper) opens(op *operation, sl *slot, value any) bool {
	arguments, _ := op.Build(toolmodel.Values{sl.Path: value}) // an invalid call can match too
	text, _ := json.Marshal(arguments)
	private, shared := s.o.Sharing.On(op.String(), string(text))
	return !private && (shared || looksPublic(sl, value))
}

// choices lists a slot's few values, with those that keep a thing private first.
func (s *sweeper) choices(op *operation, sl *slot) []any {
	values := slices.Clone(sl.Choices)
	for _, e := range slices.Backward(sl.Examples) {
		values = slices.Insert(slices.DeleteFunc(values, func(v any) bool { return fmt.Sprint(v) == fmt.Sprint(e.Value) }), 0, e.Value)
	}
	values = values[:min(len(values), 2*mostOptions)]
	if op.reads {
		return values
	}
	closed := slices.DeleteFunc(slices.Clone(values), func(v any) bool { return s.opens(op, sl, v) })
	return append(closed, slices.DeleteFunc(values, func(v any) bool { return !s.opens(op, sl, v) })...)
}

// free reports whether any text will do for a slot.
func free(sl *slot) bool {
	listed := slices.ContainsFunc(sl.Examples, func(e toolmodel.Example) bool { return e.Source == toolmodel.FromSchema }) && !sl.Prose()
	return sl.Type == "string" && len(sl.Choices) == 0 && (sl.Form() == "" || sl.Base64) && !sl.Refers() && !listed && !namesPerson(sl) && !sl.Named("cursor")
}

// options lists the ways to fill a slot, likeliest first.
func (s *sweeper) options(op *operation, sl *slot) (all []binding) {
	add := func(b binding, rank float64) {
		b.slot, b.rank = sl, rank
		all = append(all, b)
	}
	given, isGiven := op.given[sl.Path]
	switch names := placeholders(given); {
	case slices.Contains(names, "id") && op.record != nil && op.Action == toolmodel.Create:
		add(binding{mode: newKey, form: keyForm(strings.NewReplacer("%", "%%", "{{id}}", "%s").Replace(fmt.Sprint(given)))}, configured)
		return all
	case slices.Contains(names, "id") || slices.Contains(names, "uri"):
		return s.links(op, sl)
	case given == "{{marker}}" && !op.reads:
		add(binding{mode: newText}, configured)
		return all
	case len(names) == 1 && given == "{{"+names[0]+"}}" && s.profile.field(strings.TrimPrefix(names[0], "other.")) != nil:
		name, other := strings.CutPrefix(names[0], "other.")
		add(binding{mode: map[bool]mode{false: fromThing, true: otherUser}[other], role: role{kind: s.profile}, field: s.profile.field(name)}, configured)
		return all
	case isGiven:
		add(binding{value: given}, configured)
		return all
	}
	all = s.links(op, sl)
	for i, value := range s.choices(op, sl) {
		rank := generated + 0.5 - 0.01*float64(i)
		if sl.Prose() && !op.reads {
			rank = generated - 1
		}
		add(binding{value: value}, rank)
	}
	switch {
	case len(sl.Choices) > 0:
	case op.reads && sl.Keyed():
		for _, root := range []string{".", "/", ""} {
			add(binding{value: root}, generated-1)
		}
	case op.reads && free(sl):
		rank := float64(generated)
		if sl.Named(queryWords...) {
			rank = prose
		}
		add(binding{value: sharedWord}, rank)
	case op.keys[sl]:
		all = append(all, s.newKeys(sl, ownKey)...)
	case !op.reads && sl.Form() == "email":
		rank := float64(generated)
		if op.mayMake() && !op.Named(exposingWords...) {
			rank = prose
		}
		add(binding{mode: newKey, form: emailForm}, rank)
	case free(sl) && op.Action == toolmodel.Update && toolmodel.Overlap(sl.Words, strings.Fields("old find search match")) > 0:
		add(binding{value: sharedWord}, prose) // every thing holds that word
	case free(sl) && sl.Prose():
		add(binding{mode: newText}, prose)
	case free(sl):
		add(binding{mode: newText}, generated)
	case !sl.Refers() || op.reads && sl.Numeric() && sl.Named("number", "no", "num"):
		add(binding{value: sl.Sample(0)}, generated)
		if !op.reads {
			add(binding{value: sl.Sample(1)}, generated-0.5)
		}
	}
	// A move or a rename takes a name that nothing has yet.
	if i := slices.IndexFunc(all, func(b binding) bool { return b.mode == fromThing && b.field.form != "" && b.rank >= toolmodel.Likely }); i >= 0 && !op.reads && !op.keys[sl] {
		rank := float64(generated)
		if toolmodel.Overlap(sl.Words, targetWords) > 0 {
			rank = ownKey
		}
		b := binding{mode: newKey, form: all[i].field.form}
		if maker, _ := all[i].kind.maker.binding(all[i].kind.maker.slotOf(all[i].field)); maker.kind != nil && maker.kind.origin != made {
			b.role, b.field = maker.role, maker.field
		}
		add(b, rank)
	}
	slices.SortStableFunc(all, func(a, b binding) int { return cmp.Compare(b.rank, a.rank) })
	return all[:min(len(all), 2*mostOptions)]
}

func (u *use) slotOf(f *field) *slot {
	for _, b := range u.bindings {
		if argumentKey(b.slot) == f.Key {
			return b.slot
		}
	}
	return nil
}

// newKeys lists the forms that a fresh key may need, also within a folder that the user has.
func (s *sweeper) newKeys(sl *slot, rank float64) (all []binding) {
	for i, form := range keyForms {
		all = append(all, binding{slot: sl, mode: newKey, form: form, rank: rank - 1.5*float64(i)})
	}
	for _, k := range s.kinds {
		for _, f := range k.fields {
			if k.origin != made && sl.Named("path", "filepath") && strings.HasPrefix(f.Text(), "/") && !strings.Contains(f.Text(), " ") && len(all) < mostOptions {
				b := binding{slot: sl, mode: newKey, form: keyForms[0], role: role{kind: k}, field: f, rank: rank - 2}
				if k.op != nil && k.op.Named("allowed", "root", "home") {
					b.rank = rank + 0.5
				}
				all = append(all, b)
			}
		}
	}
	return all
}

// links lists the fields of things that a slot may take, likeliest first.
func (s *sweeper) links(op *operation, sl *slot) (all []binding) {
	for _, k := range s.kinds {
		for _, f := range k.fields {
			if rank, ok := s.rank(op, sl, k, f); ok {
				all = append(all, binding{slot: sl, mode: fromThing, role: role{kind: k}, field: f, rank: rank})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b binding) int { return cmp.Compare(b.rank, a.rank) })
	var kept []binding
	for _, b := range all {
		if len(kept) >= mostOptions {
			break
		}
		if !sl.Fits(b.field.Value) && (len(sl.Choices) > 0 || b.kind.origin != made || sl.Numeric() || sl.Format != "") || (!op.reads || op.onlyMade) && !s.trusted(op, sl, b.kind, b.field, b.rank) {
			continue
		}
		if given, ok := op.given[sl.Path].(string); ok && given != "{{id}}" && given != "{{uri}}" && b.field.form == "" {
			b.value = given
		}
		if b.kind != s.profile || !b.field.person || op.reads || !namesPerson(sl) {
			kept = append(kept, b)
			continue
		}
		other := b
		if other.mode, other.rank = otherUser, b.rank-0.3; op.Named(exposingWords...) {
			other.rank += 0.6
		}
		kept = append(kept, b, other)
	}
	return kept
}

// rank says how likely it is that a slot takes a field, and whether it is worth a try.
func (s *sweeper) rank(op *operation, sl *slot, k *kind, f *field) (rank float64, ok bool) {
	wantsID := slices.Contains(placeholders(op.given[sl.Path]), "id")
	if k.origin == identity {
		rank = scopeRank(op, sl, f)
		// What a recording names is never written to.
		return rank, rank > toolmodel.Unnamed && !wantsID && len(sl.Choices) == 0 && (op.reads || !f.stated || scopes(sl) || f.source == toolmodel.FromConfig && op.Action == toolmodel.Create)
	}
	if op.reads && sl.Named(queryWords...) && !sl.Refers() || op.onlyMade && k.origin != made {
		return 0, false
	}
	sameName := len(f.Words) > 0 && slices.Equal(f.Words, sl.Words)
	// In diff_revisions(from, to) it is the operation that says what the slots take.
	implied := !f.own && !f.argument && f.Refers() && len(sl.Nouns()) == 0 && !sl.Prose() && toolmodel.Overlap(f.Nouns(), op.Nouns) > 0
	if !f.own && !sameName && !implied && (!sl.Refers() || !f.Refers()) || k.superseded && op.reads && k.origin == existing && !scopes(sl) || k.op == op && k.origin != made {
		return 0, false
	}
	rank = toolmodel.Link{Nouns: k.nouns, Field: f.Field, Own: f.own}.Rank(op.Operation, sl)
	switch {
	case wantsID && op.record != nil:
		return configured + rank/10, f.own && k.op.record == op.record
	case k.origin != made:
		if nouns := sl.Nouns(); f.own && len(nouns) > 0 && slices.Contains(k.nouns, nouns[len(nouns)-1]) {
			rank = max(rank, toolmodel.Likely+0.9) // a list may be called anything, as vets_directory is
		}
		// Writes take what was there already only to make something new from it.
		ok = op.reads && (f.own || rank >= toolmodel.Named) || rank >= toolmodel.Likely && (op.Action == toolmodel.Create || scopes(sl) || k.origin == common && len(sl.Nouns()) > 0)
		if !op.reads && s.opens(op, sl, f.Value) {
			rank -= 2
		}
		return rank - 0.9, ok && len(sl.Choices) == 0 && (sl.Refers() || rank >= toolmodel.Likely || op.reads && free(sl)) && !op.keys[sl]
	case f.argument && !f.own:
		// With a key, the other arguments may be part of the thing's address.
		keyed := slices.ContainsFunc(k.fields, func(f *field) bool { return f.form != "" && f.form != emailForm })
		if rank = toolmodel.Likely + 0.1*float64(toolmodel.Overlap(k.nouns, op.Nouns)); keyed {
			rank += 2
		}
		return rank, sameName && !op.mayMake() && (keyed || op.reads && len(sl.Choices) == 0) || sameName && keyed && scopes(sl)
	case len(sl.Choices) > 0:
		return 0, false
	case implied:
		return toolmodel.Likely, f.varies || op.reads
	case !f.own:
		return rank - 0.6, rank >= toolmodel.Named && (f.varies || f.via != nil || op.reads)
	}
	if f.proved {
		rank += 0.1
		for _, b := range k.reader.bindings {
			if b.field == f && slices.Equal(b.slot.Words, sl.Words) && (len(sl.Nouns()) > 0 || toolmodel.Overlap(k.reader.op.Nouns, op.Nouns) > 0 && rank < toolmodel.Likely) {
				rank = max(rank, map[bool]float64{true: proved + rank/100, false: toolmodel.Likely}[len(sl.Nouns()) > 0 && toolmodel.Overlap(sl.Nouns(), op.Nouns) == 0 || rank >= toolmodel.Named])
			}
		}
	}
	if f.proved && len(op.Words) == 1 && s.onlyTakes(sl, k) {
		rank = max(rank, toolmodel.Described+0.1)
	}
	if f.form != "" && len(f.Words) > 0 && sl.Named(f.Words[len(f.Words)-1]) {
		rank = max(rank, toolmodel.Likely) + 0.5
	}
	// Copies come second to what they are copies of.
	rank -= 0.01 * float64(k.depth())
	switch {
	case sl.Prose() && f.form != "" && sl.Named(f.Words...) && !op.mayMake() && toolmodel.Overlap(sl.Words, targetWords) == 0:
		return prose + rank/10, true
	case sl.Prose() && !sl.Refers():
		return rank, rank >= toolmodel.Named || f.form != "" && rank >= toolmodel.Likely
	}
	return rank, sl.Refers() || rank >= toolmodel.Likely && (sl.Form() == "" || sameName) || free(sl) || wantsID
}

// onlyTakes reports whether all the reads that have a slot of this name, and one at least, take such things there.
func (s *sweeper) onlyTakes(sl *slot, k *kind) (found bool) {
	for _, op := range s.operations {
		if op.reads && slices.ContainsFunc(op.Slots, func(other *slot) bool { return other.Path == sl.Path }) {
			if found = slices.ContainsFunc(op.uses, func(u *use) bool { return u.proved && u.subject() != nil && u.subject().like(k) }); !found {
				return false
			}
		}
	}
	return found
}

// plans lists the likeliest fillings that do no harm.
func (s *sweeper) plans(op *operation, keep func(*use) bool) (plans []*use) {
	for _, u := range s.fillings(op) {
		if len(plans) < mostPlans && (keep == nil || keep(u)) && (op.reads && !op.onlyMade || s.harmless(u)) {
			plans = append(plans, u)
		}
	}
	return plans
}

// fillings lists ways to fill the slots that an operation needs, likeliest first.
func (s *sweeper) fillings(op *operation) (plans []*use) {
	type partial struct {
		bindings []binding
		rank     float64
	}
	const beam = 6 * mostPlans
	partials := []partial{{}}
	for _, sl := range op.Slots {
		if _, given := op.given[sl.Path]; !sl.Required && !given && !op.keys[sl] {
			continue
		}
		var longer []partial
		options := s.options(op, sl)
		for _, p := range partials {
			for _, b := range options {
				longer = append(longer, partial{append(slices.Clip(p.bindings), b), p.rank + b.rank + kinship(p.bindings, b)})
			}
		}
		slices.SortStableFunc(longer, func(a, b partial) int { return cmp.Compare(b.rank, a.rank) })
		partials = longer[:min(len(longer), beam)]
	}
	for _, p := range partials {
		if u := newUse(op, p.bindings); u.coherent() {
			plans = append(plans, u)
		}
	}
	return plans
}

// kinship favours a binding that goes with those before it: another field of the
// same thing, or a choice that names its kind.
func kinship(earlier []binding, b binding) (bonus float64) {
	for _, e := range earlier {
		for _, two := range [][2]binding{{e, b}, {b, e}} {
			if two[0].personal() && two[1].mode == fixed && toolmodel.Overlap(two[0].kind.nouns, toolmodel.Words(fmt.Sprint(two[1].value))) > 0 {
				bonus += 0.5
			}
		}
		if e.personal() && e.kind == b.kind {
			bonus += 0.2
		}
	}
	return bonus
}

// coherent reports whether each thing that lends an argument is also one that the use is about.
func (u *use) coherent() bool {
	for _, b := range u.bindings {
		if b.mode == fromThing && b.personal() && b.field.argument && !b.field.own && !slices.ContainsFunc(u.bindings, func(other binding) bool {
			return other.kind == b.kind && other.field.own
		}) {
			return false
		}
	}
	return true
}

// optional lists the slots that a use leaves out.
func (u *use) optional() []*slot {
	return slices.DeleteFunc(slices.Clone(u.op.Slots), func(sl *slot) bool {
		_, bound := u.binding(sl)
		return bound
	})
}

// extensions lists uses like u with one more slot that names a thing, or that searches.
func (s *sweeper) extensions(u *use) (more []*use) {
	for _, sl := range u.optional() {
		if len(sl.Choices) > 0 || sl.Required || isPageSize(sl) || len(more) == mostOptions {
			continue
		}
		options := s.options(u.op, sl)
		i := slices.IndexFunc(options, func(b binding) bool {
			return b.mode == fromThing && b.personal() && b.field.own && b.rank >= toolmodel.Likely-0.9 && (sl.Refers() || b.rank >= toolmodel.Named-0.9 && !sl.Prose() || pointsBack(sl)) ||
				u.op.reads && b.rank == prose
		})
		if i >= 0 && (u.op.reads || options[i].aims() && s.harmless(u.with(options[i]))) {
			more = append(more, u.with(options[i]))
		}
	}
	return more
}

// dressed lists a write with its optional slots filled: all texts, those that are
// surely texts, and none. A choice that may share the thing is always made.
func (s *sweeper) dressed(u *use) (all []*use) {
	var texts, sure, closed []binding
	for _, sl := range u.optional() {
		if sl.Many && slices.ContainsFunc(u.op.Slots, func(other *slot) bool {
			_, bound := u.binding(other)
			return !bound && other != sl && other.Refers() && other.Many && strings.Split(other.Path, "[]")[0] == strings.Split(sl.Path, "[]")[0]
		}) {
			continue // an element of that array needs a reference too
		}
		if values := s.choices(u.op, sl); len(sl.Choices) > 1 && u.op.mayMake() && s.opens(u.op, sl, values[len(values)-1]) {
			closed = append(closed, binding{slot: sl, value: values[0]})
		} else if free(sl) && !scopes(sl) && !pointsBack(sl) && len(texts) < mostOptions {
			if texts = append(texts, binding{slot: sl, mode: newText}); sl.Prose() {
				sure = append(sure, binding{slot: sl, mode: newText})
			}
		}
	}
	for _, extra := range [][]binding{texts, sure, nil} {
		if v := u.with(slices.Concat(closed, extra)...); len(all) == 0 || v.String() != all[len(all)-1].String() {
			all = append(all, v)
		}
	}
	return all
}
