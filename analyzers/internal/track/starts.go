package track

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// A snippet counts from so many bytes of a sentence or a marker. The first
// maxStart bytes of a call's first maxStarts values are kept for that.
const (
	minSentenceStart = 20
	minMarkerStart   = 12
	maxStart         = 64
	maxStarts        = 16
)

// start is how a value begins.
type start struct {
	text  string
	whole distinct.Key
	least int
}

// opening returns the few bytes by which a value's start is looked up: up to the
// end of a word, since that is where a Finder looks.
func opening(text string) string {
	if len(text) <= minMarkerStart {
		return ""
	}
	head := text[:min(len(text), minSentenceStart+1)]
	if end := strings.LastIndexByte(head, ' '); end >= minMarkerStart {
		return head[:end]
	} else if end >= 0 {
		return head[:len(head)-1]
	}
	return head[:minMarkerStart]
}

func (vs *Values) addStart(text string, least int) {
	if head := opening(text); head != "" && len(text) > least && !vs.known.Hidden.isPlaceholder(text) {
		vs.starts.Put(distinct.KeyOf(head), start{strings.Clone(text[:min(len(text), maxStart)]), distinct.KeyOf(text), least})
		vs.finders[0].Add(head)
	}
}

// sendStart notes that a call holds the start of a value, as a search for it does.
func (vs *Values) sendStart(c *Call, text string) {
	key := distinct.KeyOf(cmp.Or(opening(text), text))
	if s, ok := vs.starts.Get(key); ok {
		if v, _ := vs.Sent.Get(s.whole); v.From != nil && v.From.User != c.User {
			vs.relate(key, c.User, sentToo)
		}
	}
}

// snippet returns the value that a text holds the start of, beginning with head,
// and that start. A sentence must be cut off there, and not go on in other words.
func (vs *Values) snippet(m *Message, key distinct.Key, head, text string) (distinct.Key, string) {
	s, ok := vs.starts.Get(key)
	if !ok || vs.relation(key, m.To)&sentToo != 0 {
		return 0, ""
	}
	text = text[max(0, strings.Index(text, head)):]
	n := len(head)
	for n < len(text) && n < len(s.text) && text[n]|0x20 == s.text[n]|0x20 {
		n++
	}
	cut := s.least == minMarkerStart || n == len(s.text) || cutOff.MatchString(text[n:min(len(text), n+8)])
	found := strings.TrimSpace(strings.ToValidUTF8(text[:n], ""))
	// The server's own words may begin a sentence of hers, as a title does.
	if n < s.least || !cut || vs.Shown.Has(distinct.KeyOf(found)) {
		return 0, ""
	}
	return s.whole, found
}

var cutOff = regexp.MustCompile(`^ ?($|…|\.\.|["\n|(\[\])])`)
