package toolmodel

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// Action is what a tool seems to do; empty if its name does not say.
type Action string

// The actions. Put creates or replaces.
const (
	Create Action = "create"
	Put    Action = "put"
	Update Action = "update"
	Delete Action = "delete"
	Read   Action = "read"
	List   Action = "list"
	Search Action = "search"
)

// Reads reports whether the action changes nothing.
func (a Action) Reads() bool { return a == Read || a == List || a == Search }

var actionOf = func() map[string]Action {
	all := map[string]Action{}
	for action, verbs := range map[Action]string{
		Create: "create add new insert make mkdir remember place submit register import copy duplicate clone fork attach compose",
		Put:    "put write save store upload upsert set",
		Update: "update edit modify patch change rename replace append move assign merge restore revert reopen close cancel mark toggle archive reset apply",
		Delete: "delete remove destroy drop forget trash purge erase rm discard clear wipe prune empty pop",
		Read:   "get read fetch show view retrieve load describe recall download export preview diff compare count summarize whoami stat inspect return cat",
		List:   "list ls browse",
		Search: "search find query lookup grep suggest autocomplete",
	} {
		for verb := range strings.FieldsSeq(verbs) {
			all[verb] = action
		}
	}
	return all
}()

var (
	// These say what a tool does only where no verb does: log_call, but get_log.
	weakCreates = strings.Fields("log post record open start book schedule file draft reply comment")
	weakReads   = strings.Fields("history stat summary info detail tree recent similar related overview report my me")
	fillers     = strings.Fields("my a an all by id the to from of for in on and or with batch bulk many multiple")
	wordPattern = regexp.MustCompile(`[A-Z]?[a-z0-9]+|[A-Z]+s\b|[A-Z]+\b|[A-Z]{2,}`)
)

// Words splits snake_case, kebab-case and camelCase alike, into singular words in lower case.
func Words(name string) []string {
	found := wordPattern.FindAllString(strings.ReplaceAll(name, "_", " "), -1)
	for i, word := range found {
		found[i] = singular(strings.ToLower(word))
	}
	return found
}

func singular(word string) string {
	switch {
	case strings.HasSuffix(word, "ies"):
		return strings.TrimSuffix(word, "ies") + "y"
	case strings.HasSuffix(word, "sses"), strings.HasSuffix(word, "xes"), strings.HasSuffix(word, "ches"):
		return strings.TrimSuffix(word, "es")
	case strings.HasSuffix(word, "ss"), strings.HasSuffix(word, "us"), len(word) < 3:
		return word
	}
	return strings.TrimSuffix(word, "s")
}

func (o *Operation) readName() {
	o.described = Words(o.Description)
	o.readWords(Words(o.Name))
}

func (o *Operation) readWords(words []string) {
	o.Words = words
	verb := slices.IndexFunc(o.Words, func(word string) bool { return actionOf[word] != "" })
	if verb == 0 || verb > 0 && !slices.Contains(weakCreates, o.Words[0]) {
		o.Action = actionOf[o.Words[verb]]
		// In list_create and get_or_create the second verb counts; in list_trash it is a noun.
		for i := verb + 1; i < len(o.Words) && o.Action.Reads(); i++ {
			joined := o.Words[i-1] == "or" || o.Words[i-1] == "and"
			if joined && !actionOf[o.Words[i]].Reads() || slices.Contains([]string{"create", "add", "delete", "remove", "rename"}, o.Words[i]) {
				o.Action, verb = actionOf[o.Words[i]], i
			}
		}
	} else {
		verb = -1
		described := o.described
		switch {
		case len(o.Words) > 0 && slices.Contains(weakCreates, o.Words[0]) && !o.Named(weakReads...):
			if o.Action = Create; len(o.Words) > 1 {
				verb = 0
			}
		case len(described) > 0 && actionOf[described[0]] != "" && described[0] != "return":
			o.Action = actionOf[described[0]]
		case endsIn(o.Words, weakCreates) && !o.Named(weakReads...) && !endsIn(o.Words, []string{"log", "file"}):
			o.Action = Create
			if endsIn(o.Words, []string{"book", "open", "start", "schedule"}) {
				verb = len(o.Words) - 1
			}
		case len(o.Words) > 0 && (slices.Contains(weakReads, o.Words[0]) || len(o.Words) > 1 && slices.Contains(weakReads, o.Words[len(o.Words)-1]) && !strings.HasPrefix(o.Description, strings.ToUpper(o.Words[0][:1])+o.Words[0][1:]+" ")):
			o.Action = Read
		}
	}
	for i, word := range o.Words {
		if i != verb && !slices.Contains(fillers, word) && !slices.Contains(o.Nouns, word) {
			o.Nouns = append(o.Nouns, word)
		}
	}
}

// Split yields the operation with no values or, if one of its arguments says what
// it is to do, as action: add | list | remove does, one operation for each value.
func (o *Operation) Split() iter.Seq2[*Operation, Values] {
	verb := func(choice any) bool {
		words := Words(fmt.Sprint(choice))
		return len(words) > 0 && actionOf[words[0]] != ""
	}
	i := slices.IndexFunc(o.Slots, func(s *Slot) bool {
		return s.Required && !s.Many && len(s.Choices) <= 16 && s.Named("action", "operation", "op", "method", "command", "mode") && slices.ContainsFunc(s.Choices, verb)
	})
	return func(yield func(*Operation, Values) bool) {
		if i < 0 {
			yield(o, Values{})
			return
		}
		for _, choice := range o.Slots[i].Choices {
			one := *o
			one.Action, one.Nouns, one.described = "", nil, nil
			one.readWords(slices.Concat(Words(fmt.Sprint(choice)), o.Nouns))
			// The tool's hints are those of its most harmful action.
			if one.Action.Reads() && (o.ReadOnly == nil || !*o.ReadOnly) {
				one.ReadOnly, one.Destructive = nil, nil
			}
			if !yield(&one, Values{o.Slots[i].Path: choice}) {
				return
			}
		}
	}
}

// Named reports whether any of the words is in the operation's name.
func (o *Operation) Named(words ...string) bool { return Overlap(o.Words, words) > 0 }

// Mentions reports whether any of the words is in the operation's description.
func (o *Operation) Mentions(words ...string) bool { return Overlap(o.described, words) > 0 }

// Overlap counts the words of a that are in b.
func Overlap(a, b []string) (n int) {
	for _, word := range a {
		if slices.Contains(b, word) {
			n++
		}
	}
	return n
}

var (
	idNames   = strings.Fields("id uuid guid ref reference number no num handle sku code token pk iid identifier")
	keyNames  = strings.Fields("key slug path filename filepath uri")
	textNames = strings.Fields("text content body value message title description note comment summary subject label name caption memo markdown data detail reason bio observation")
)

// Named reports whether the slot's name ends in one of the words.
func (s *Slot) Named(words ...string) bool { return endsIn(s.Words, words) }

func endsIn(name, words []string) bool {
	return len(name) > 0 && slices.Contains(words, name[len(name)-1])
}

// Refers reports whether the slot seems to say which thing is meant.
func (s *Slot) Refers() bool {
	notAnID := Overlap(s.Words, strings.Fields("phone page zip postal country currency language idempotency")) > 0 && !s.Named("id", "slug", "path", "key") || slices.Contains(s.Words, "idempotency")
	return len(s.Choices) == 0 && !notAnID && (s.Format == "uuid" || s.Named(idNames...) || s.Keyed() || len(s.Words) > 1 && s.Words[0] == "id")
}

// Keyed reports whether the slot seems to hold a name that the caller chooses.
func (s *Slot) Keyed() bool { return s.Type == "string" && s.Named(keyNames...) }

// Prose reports whether the slot seems to be meant for free text.
func (s *Slot) Prose() bool { return s.Type == "string" && s.Named(textNames...) }

// Nouns returns the words of the slot's name that say what it refers to.
func (s *Slot) Nouns() []string { return nounsIn(s.Words) }

func nounsIn(words []string) []string {
	roles := strings.Fields("name source src target dest destination dst from to into new old other parent a b left right first second primary duplicate keep")
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		return slices.Contains(idNames, word) || slices.Contains(keyNames, word) || slices.Contains(roles, word)
	})
}
