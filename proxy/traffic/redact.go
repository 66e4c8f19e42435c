package traffic

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/scan"
)

// Redact returns text with a placeholder for each secret that its name, its place
// or its shape gives away, and for each that the recorder has seen, also where it
// is URL- or base64-encoded. Use it on anything from the traffic that goes into a log.
func (r *Recorder) Redact(text string) string { return (&redaction{Recorder: r}).string(text) }

const (
	// maxSecrets bounds the secrets in one message, and so the work that it can cause.
	maxSecrets = 4096
	// maxLayers is how many layers of escapes a secret is looked for under.
	maxLayers = 4
)

var errTooManySecrets = errors.New("a message holds too many credentials, or look-alikes, to redact")

// blank stands for text that is hidden without being a credential.
const blank = "[redacted]"

// redaction is the work on one message.
type redaction struct {
	*Recorder
	kind Kind
	pin  bool // what is found is never forgotten
	// mayKeep says that a body without secrets need not be copied.
	mayKeep bool

	found   []*Credential
	listed  map[string]bool // the fingerprints in found
	learned int             // secrets that were new
	err     error
}

// span is a stretch of text that holds a secret.
type span struct {
	start, end int
	entry      *entry
}

func (d *redaction) string(text string) string { return d.stringFrom(text, 0) }

// stringFrom redacts the part of a text from a position on. What comes before may name a secret in it.
func (d *redaction) stringFrom(text string, at int) string {
	if len(text) < minSecret {
		return text[at:]
	}
	spans := d.find(text, maxLayers)
	if d.err != nil {
		return blank
	}
	if spans = slices.DeleteFunc(spans, func(s span) bool { return s.end <= at }); len(spans) == 0 {
		return text[at:]
	}
	var out strings.Builder
	for _, s := range spans {
		out.WriteString(text[at:max(at, s.start)])
		out.WriteString(d.placeholder(s.entry))
		at = s.end
	}
	return out.String() + text[at:]
}

// placeholder returns what stands for a secret, and lists it as found.
func (d *redaction) placeholder(e *entry) string {
	if e.session != "" {
		return "[session:" + e.session + "]"
	}
	if len(d.found) >= maxSecrets {
		d.err = errTooManySecrets
		return blank
	}
	c := e.owner.Load()
	if c == nil || e.label.Load() != nil {
		c = d.credential(e)
	}
	d.list(c)
	return c.Placeholder()
}

func (d *redaction) list(c *Credential) {
	if d.listed[c.Fingerprint] {
		return
	}
	if d.listed == nil {
		d.listed = map[string]bool{}
	}
	d.listed[c.Fingerprint], d.found = true, append(d.found, c)
}

// unlist takes back the listing of c, if it came after the first so many.
func (d *redaction) unlist(c *Credential, after int) {
	if i := slices.IndexFunc(d.found, func(o *Credential) bool { return isSame(o, c) }); i >= after {
		d.found = slices.Delete(d.found, i, i+1)
		delete(d.listed, c.Fingerprint)
	}
}

// entry returns the entry for a secret that stands in the message.
func (d *redaction) entry(secret string) *entry {
	if d.pin {
		return d.known.pin(secret)
	}
	e, isNew := d.known.notice(secret)
	if isNew {
		if d.learned++; d.learned > maxSecrets {
			d.err = errTooManySecrets
		}
	}
	return e
}

// whole returns what stands for a value that is a secret by its place.
func (d *redaction) whole(value string) string {
	if value == "" || isPlaceholder(value) || isBlanked(value) {
		return value
	}
	if d.err != nil {
		return blank
	}
	scheme, token := cutScheme(value)
	if !isScheme(scheme) && strings.Contains(token, " ") {
		token = strings.TrimSpace(value) // a sentence has no scheme
	}
	// Whatever is wrapped up in the value must still be listed.
	d.string(token)
	if token == "" {
		return value
	}
	return value[:strings.LastIndex(value, token)] + d.placeholder(d.entry(token))
}

// find returns the secrets in text, in order and apart. It also searches the text
// with its escapes undone, and traces what it finds there back.
func (d *redaction) find(text string, layers int) []span {
	spans, mayHideMore := d.findAsWritten(text)
	if layers == 0 || d.err != nil || !mayHideMore {
		return spans
	}
	const kinds = escape.JSON | opaqueEscapes
	plain := escape.Undo(text, kinds)
	if len(plain) == len(text) {
		return spans
	}
	tracer := escape.NewTracer(text, kinds)
	for _, s := range d.find(plain, layers-1) {
		spans = append(spans, span{tracer.Back(s.start), tracer.Back(s.end), s.entry})
	}
	return d.merge(spans)
}

// opaqueEscapes are the kinds that a search never sees through. It does see through most of JSON's.
const opaqueEscapes = escape.Percent | escape.HTML | escape.Colour

// mayHide reports whether text may have an escape that findAsWritten does not see through.
func mayHide(text string) bool {
	if escape.Has(text, opaqueEscapes) {
		return true
	}
	var backslashes, beforeLetter, beforeSlash scan.Marks
	for {
		from := strings.IndexByte(text, '\\')
		if from < 0 {
			return false
		}
		text = text[from:]
		beforeLetter.Mark(text[1:], scan.Set{Low: 'r', High: 'u'}) // a carriage return, a tab or a code point
		backslashes.Mark(text, scan.Byte('\\'))
		for i, slashes := range beforeSlash.Mark(text[1:], scan.Byte('/')) {
			if backslashes[i]&(beforeLetter[i]|slashes) != 0 {
				return true
			}
		}
		text = text[min(len(text), scan.Window):]
	}
}

func (d *redaction) findAsWritten(text string) (spans []span, mayHideMore bool) {
	add := func(start, end int, e *entry) {
		if len(spans) > 64*maxSecrets {
			d.err = errTooManySecrets
			return
		}
		spans = append(spans, span{start, end, e})
	}
	// New secrets first, so that the index then finds their other occurrences.
	s := search{text: text, isKnown: d.known.has, found: func(start, end int, secret string) {
		if d.err == nil {
			add(start, end, d.entry(secret))
		}
	}}
	if s.run(); !d.known.index.scan(text, add) {
		d.err = errTooManySecrets
	}
	return d.merge(spans), s.mayHide
}

// merge sorts spans and trims those that overlap. A secret that lies within
// another gets no placeholder of its own, and is listed if it has been seen alone.
func (d *redaction) merge(spans []span) []span {
	if len(spans) < 2 {
		return spans
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	merged := spans[:1]
	for _, s := range spans[1:] {
		last := merged[len(merged)-1]
		if s.end > last.end {
			s.start = max(s.start, last.end)
			merged = append(merged, s)
		} else if s.entry != last.entry && s.entry.reading.Load() != nil {
			d.placeholder(s.entry)
		}
	}
	return merged
}
