package traffic

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Redact returns text with a placeholder for each JWT, each value of an OAuth
// field and each secret that the recorder has seen, also where it is URL- or
// base64-encoded. Use it on anything from the traffic that goes into a log.
func (r *Recorder) Redact(text string) string { return (&redaction{Recorder: r}).string(text) }

// maxSecrets bounds the secrets in one message, and so the work that it can cause.
const maxSecrets = 4096

var errTooManySecrets = errors.New("a message holds too many credentials, or look-alikes, to redact")

// blank stands for text that is hidden without being a credential.
const blank = "[redacted]"

// redaction is the work on one message.
type redaction struct {
	*Recorder
	kind  Kind
	found []*Credential
	err   error
}

// span is a stretch of text that holds a secret.
type span struct {
	start, end int
	entry      *entry
}

func (d *redaction) string(text string) string {
	if len(text) < minSecret {
		return text
	}
	if out, changed := d.text([]byte(text)); changed {
		return string(out)
	}
	return text
}

func (d *redaction) text(text []byte) (out []byte, changed bool) {
	spans := d.find(text)
	if d.err != nil {
		return []byte(blank), true
	}
	if len(spans) == 0 {
		return text, false
	}
	at := 0
	for _, s := range spans {
		out = append(append(out, text[at:s.start]...), d.placeholder(s.entry)...)
		at = s.end
	}
	return append(out, text[at:]...), true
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
	d.found = appendNew(d.found, c)
	return c.Placeholder()
}

// whole returns what stands for a value that is a secret by its place.
func (d *redaction) whole(value string) string {
	if value == "" || isPlaceholder(value) {
		return value
	}
	if d.err != nil {
		return blank
	}
	_, token := cutScheme(value)
	// Whatever is wrapped up in the value must still be listed.
	d.string(token)
	if token == "" {
		return value
	}
	return value[:strings.LastIndex(value, token)] + d.placeholder(d.known.learn(token))
}

// find returns the secrets in text, in order and apart.
func (d *redaction) find(text []byte) []span {
	spans := d.findAsWritten(text)
	if hasEscapes(text) {
		hidden := d.findAsWritten(unescape(text, true))
		traceBack(text, hidden)
		spans = d.merge(append(hidden, spans...))
	}
	return spans
}

func (d *redaction) findAsWritten(text []byte) []span {
	var spans []span
	distinct := 0
	isKnown := func(secret string) bool { return d.known.find(secret) != nil }
	learn := func(start, end int, secret string) {
		e := d.known.find(secret)
		if e == nil {
			if distinct++; distinct > maxSecrets {
				d.err = errTooManySecrets
				return
			}
			e = d.known.learn(secret)
		}
		spans = append(spans, span{start, end, e})
	}
	// New secrets first, so that the index then finds their other occurrences.
	findJWTs(text, isKnown, learn)
	findFields(text, learn)
	findBearers(text, isKnown, learn)
	if !d.known.index.scan(text, func(start, end int, e *entry) {
		if len(spans) > 64*maxSecrets {
			d.err = errTooManySecrets
			return
		}
		spans = append(spans, span{start, end, e})
	}) {
		d.err = errTooManySecrets
	}
	return d.merge(spans)
}

// merge sorts spans and trims those that overlap. A secret that lies within
// another gets no placeholder of its own.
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

// query redacts a query string or a form, where more names mean a secret than do in a message.
func (d *redaction) query(raw string) string {
	pairs := strings.Split(raw, "&")
	isOAuth := slices.ContainsFunc(pairs, func(p string) bool {
		return strings.HasPrefix(p, "state=") || strings.HasPrefix(p, "grant_type=") || strings.HasPrefix(p, "iss=")
	})
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if plain, err := url.QueryUnescape(value); err == nil {
			value = plain
		}
		switch lower := strings.ToLower(name); {
		case value == "":
		case d.kind != KindUpstream && isSessionParameter(name): // to an API, it is an argument like any other
			pairs[i] = name + "=[session:" + d.known.session(value) + "]"
		case isSecretField([]byte(name)), lower == "code" && isOAuth,
			slices.Contains([]string{"token", "password", "secret", "assertion", "auth", "authorization"}, lower):
			// A plus sign may be a space, or the secret's own if it was sent unencoded.
			if literal := strings.ReplaceAll(value, " ", "+"); !isScheme(strings.SplitN(value, " ", 2)[0]) {
				value = literal
			}
			pairs[i] = name + "=" + strings.ReplaceAll(d.whole(value), " ", "+")
		}
	}
	return d.string(strings.Join(pairs, "&"))
}

func isSessionParameter(name string) bool {
	return strings.EqualFold(name, "sessionId") || strings.EqualFold(name, "session_id")
}
