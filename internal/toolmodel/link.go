package toolmodel

import "slices"

// Link says that a slot takes a field of the things that another operation makes or lists.
type Link struct {
	// Nouns says what those things are called.
	Nouns []string
	Field Field
	// Own says that the field names the thing itself, and not something that it mentions.
	Own bool
}

// How well names bear a link out.
const (
	Unnamed   = 0 // nothing speaks for it
	Described = 2 // a description mentions the thing
	Likely    = 4 // the operation is named for the thing, and the slot for no other
	Named     = 6 // the slot is named for the thing, or as the field is
)

// Rank says how well the names bear out that the slot of o takes the link. It is
// one of the levels above, plus up to 1 that orders links of the same level.
func (l Link) Rank(o *Operation, s *Slot) float64 {
	nouns := s.Nouns()
	// Of two things with a word in common, the one with fewer other words is meant.
	closeness := func(words []string) float64 {
		shared := Overlap(l.Nouns, words)
		head := 0.0
		if endsIn(l.Nouns, words) {
			head = 0.3
		}
		return head + 0.4*float64(shared)/float64(max(1, len(l.Nouns)+len(words)-shared))
	}
	sameName, rank := len(s.Words) > 0 && slices.Equal(s.Words, l.Field.Words), 0.0
	if sameName || s.Named(l.Field.Words...) {
		rank = 0.2
	}
	if l.Own {
		rank += 0.05
	}
	switch {
	case l.Own && len(nouns) > 0 && endsIn(l.Nouns, nouns[len(nouns)-1:]):
		return Named + rank + closeness(slices.Concat(nouns, o.Nouns))
	case len(nouns) > 0 && (sameName || slices.Equal(nouns, l.Field.Nouns()) && l.Field.Refers()):
		return Named + rank + closeness(o.Nouns)/2
	case !l.Own && !sameName:
		return Unnamed
	case len(nouns) == 0 && Overlap(l.Nouns, o.Nouns) > 0:
		return Likely + rank + closeness(o.Nouns)
	case endsIn(l.Nouns, s.described):
		return Described + 0.5 + rank
	case len(nouns) == 0 && endsIn(l.Nouns, o.described):
		return Described + rank
	}
	return Unnamed + rank + closeness(o.Nouns)
}
