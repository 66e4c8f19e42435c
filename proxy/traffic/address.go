package traffic

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
)

// Hosted servers hand out URLs that are as good as a password, under any
// parameter's name or under none. So in the URL of an MCP server, and only there,
// whatever looks generated is hidden.

// ShowAddress returns the URL of an MCP server as a log or a report may show it:
// without user info or query, and with a placeholder for each key in its path.
func ShowAddress(address string) string {
	if end := strings.IndexAny(address, "?#"); end >= 0 {
		address = address[:end]
	}
	segments := strings.Split(address, "/")
	for i, segment := range segments {
		if i > 0 && i < 3 && strings.HasSuffix(segments[0], ":") {
			segments[i] = segment[strings.LastIndexByte(segment, '@')+1:]
		} else if key := keyInPath(segment); key != "" {
			segments[i] = placeholderFor(Fingerprint(key))
		}
	}
	return strings.Join(segments, "/")
}

// HideAddress has the keys in the URL of an MCP server redacted from now on.
func (r *Recorder) HideAddress(address string) {
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	d := redaction{Recorder: r, kind: KindRequest, pin: true}
	d.path(u)
}

func keyInPath(segment string) string {
	if key := escape.Undo(segment, escape.Percent); (distinct.Random(key) || len(key) >= 20 && looksGenerated(key)) && !strings.Contains(key, distinct.PlaceholderStart) {
		return key
	}
	return ""
}

// path returns Event.Path.
func (d *redaction) path(u *url.URL) string {
	path := cmp.Or(u.EscapedPath(), "/")
	if len(path)+len(u.RawQuery) > maxHeaders {
		d.err = errHeadersTooLarge
		return "/" + blank
	}
	if d.kind == KindRequest && len(path) > minSecret {
		for segment := range strings.SplitSeq(path, "/") {
			if key := keyInPath(segment); key != "" && !d.known.isSession(key) {
				d.entry(key)
			}
		}
	}
	if u.RawQuery == "" {
		return d.string(path)
	}
	return d.string(path) + "?" + d.query(u.RawQuery)
}

// query redacts a query string or a form, where more names mean a secret than do in a message.
func (d *redaction) query(raw string) string {
	pairs := strings.Split(raw, "&")
	isOAuth := slices.ContainsFunc(pairs, func(p string) bool {
		return strings.HasPrefix(p, "state=") || strings.HasPrefix(p, "grant_type=") || strings.HasPrefix(p, "iss=")
	})
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		value = escape.Undo(value, escape.Percent)
		// A plus sign may be a space, or a key's own if it was sent unencoded.
		kind := secrecyOf(name)
		if spaced := strings.ReplaceAll(value, "+", " "); isScheme(strings.SplitN(spaced, " ", 2)[0]) || kind == phrase && distinct.Prose(spaced) {
			value = spaced
		}
		isNamed := (kind != public || strings.HasSuffix(strings.ToLower(name), "key")) && len(value) >= minSecret
		ofServer := d.kind == KindRequest && (isNamed || looksGenerated(value) || strings.HasPrefix(value, "{"))
		switch {
		case value == "" || isPlaceholder(value):
		case d.kind != KindUpstream && isSessionParameter(name): // to an API, it is an argument like any other
			pairs[i] = name + "=[session:" + d.known.session(value) + "]"
		case d.known.isSession(value):
		case kind > inQuery, kind.covers(value), ofServer, name == "code" && isOAuth:
			pairs[i] = name + "=" + strings.ReplaceAll(d.whole(value), " ", "+")
		}
	}
	return d.string(strings.Join(pairs, "&"))
}

// queryCredential returns the token in a query. To an upstream, any parameter that
// is named like a key will do, since only the server chooses what it sends.
func (r *Recorder) queryCredential(kind Kind, raw string) *Credential {
	var best string
	var bestKind secrecy
	for pair := range strings.SplitSeq(raw, "&") {
		name, value, _ := strings.Cut(pair, "=")
		value = escape.Undo(value, escape.Percent)
		if name == "access_token" && value != "" {
			return r.inspect(value)
		}
		// A key that says it is one needs no random look.
		k, lower := secrecyOf(name), strings.ToLower(value)
		isKey := k.covers(value) || k == inQuery && !isWord(value) && (strings.Contains(lower, "key") || strings.Contains(lower, "secret"))
		if kind == KindUpstream && isKey && k > bestKind && k != cookies && !signsOneCall(name) {
			best, bestKind = value, k
		}
	}
	return r.inspect(best)
}

// signsOneCall reports whether a secret of that name is new in each request, and so stands for no caller.
func signsOneCall(name string) bool {
	_, noun := cutLastWord(name)
	return noun == "signature" || noun == "sig" || noun == "dpop" || noun == "config" || noun == "ticket"
}

func isSessionParameter(name string) bool {
	return strings.EqualFold(name, "sessionId") || strings.EqualFold(name, "session_id")
}

// redactAddresses redacts a command line, with the URLs in it as those of MCP servers.
func (r *Recorder) redactAddresses(line string) string {
	words := strings.Split(line, " ")
	for i, word := range words {
		if at := strings.Index(word, "http"); at >= 0 {
			r.HideAddress(strings.TrimRight(word[at:], `'",`))
		}
		if before, query, ok := strings.Cut(word, "?"); ok {
			bare := strings.TrimRight(query, `'"`)
			words[i] = before + "?" + (&redaction{Recorder: r}).query(bare) + query[len(bare):]
		}
	}
	return r.Redact(strings.Join(words, " "))
}
