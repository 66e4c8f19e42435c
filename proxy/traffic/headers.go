package traffic

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
)

// isRoutine reports whether a header is left out of Event.Headers, because it
// says nothing about who is calling or is recorded in another field.
func isRoutine(name string) bool {
	switch name {
	case "Accept", "Accept-Encoding", "Accept-Language", "Accept-Ranges", "Cache-Control", "Connection", "Content-Encoding",
		"Content-Length", "Content-Type", "Date", "Expect", "Host", "Keep-Alive", "Origin", "Pragma", "Priority", "Proxy-Connection",
		"Server", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "User-Agent", "Vary", "X-Accel-Buffering", "X-Content-Type-Options", "X-Powered-By",
		"Last-Event-Id", "Mcp-Method", "Mcp-Name", "Mcp-Protocol-Version", "Mcp-Session-Id", "Traceparent":
		return true
	}
	return strings.HasPrefix(name, "Sec-") || strings.HasPrefix(name, "Access-Control-")
}

// mayCarryData reports whether a routine header brings a client what may be someone's, and so is kept.
func (d *redaction) mayCarryData(value string) bool {
	return d.kind == KindResponse && distinct.Random(value)
}

// headers returns Event.Headers. The first header that presents caller is left out.
func (d *redaction) headers(h http.Header, caller *Credential) map[string]string {
	var few [8]string
	names, size := few[:0], 0
	for name, values := range h {
		for _, value := range values {
			size += len(name) + len(value)
		}
		// A credential that is passed on in a routine header is passed on all the
		// same. Short values are spared the search, except on the way upstream.
		if !isRoutine(name) || name != "Mcp-Session-Id" && (d.kind == KindUpstream || len(first(h, name)) > 36 || slices.ContainsFunc(values, d.mayCarryData)) {
			names = append(names, name)
		}
	}
	if size > maxHeaders {
		d.err = errHeadersTooLarge
		return nil
	}
	// Found must come out the same every time, and Authorization first.
	slices.Sort(names)
	if i := slices.Index(names, authorization); i > 0 {
		names[0], names[i] = names[i], names[0]
	}

	var out map[string]string
	for _, name := range names {
		var kept []string
		for _, value := range h[name] {
			switch {
			case isRoutine(name) && !d.mayCarryData(value):
				d.string(value)
			case name == "Cookie" || name == "Set-Cookie":
				kept = append(kept, d.cookies(value, name == "Set-Cookie"))
			case strings.HasPrefix(name, mirrorPrefix):
				kept = append(kept, d.mirrored(name, value))
			case name != authorization && !isSecretHeader(name) && (statesUser(name) || !slices.Contains(d.Recorder.headers, name)):
				kept = append(kept, d.named(name, value))
			case caller != nil && d.presents(value, caller):
				d.insideCaller(value, caller)
				caller = nil
			default:
				kept = append(kept, d.whole(value))
			}
		}
		if len(kept) > 0 {
			if out == nil {
				out = make(map[string]string, len(names))
			}
			out[strings.ToLower(d.string(name))] = strings.Join(kept, ", ")
		}
	}
	return out
}

func isSame(a, b *Credential) bool { return a != nil && b != nil && a.Fingerprint == b.Fingerprint }

// insideCaller lists the credentials that are wrapped up in the caller's own, as
// a token is when it serves as the password of Basic.
func (d *redaction) insideCaller(value string, caller *Credential) {
	if caller.Format != Opaque && d.kind != KindUpstream {
		return
	}
	before := len(d.found)
	d.string(value)
	d.unlist(caller, before)
}

// presents reports whether a header's value is the credential c.
func (d *redaction) presents(value string, c *Credential) bool {
	_, token := cutScheme(value)
	e := d.known.find(token)
	return e != nil && isSame(d.credential(e), c)
}

// named redacts a value that stands under a name.
func (d *redaction) named(name, value string) string {
	if kind := secrecyOf(name); kind > inQuery && kind.covers(value) {
		return d.whole(value)
	}
	return d.string(value)
}

// mirrorPrefix starts the name of a header that repeats an argument of a tool call.
const mirrorPrefix = "Mcp-Param-"

// mirrored redacts such a header. It has the argument in base64 unless that is plain ASCII.
func (d *redaction) mirrored(name, value string) string {
	if coded, ok := strings.CutPrefix(value, "=?base64?"); ok {
		if plain, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(coded, "?=")); err == nil {
			if hidden := d.named(name, string(plain)); hidden != string(plain) {
				return hidden
			}
		}
	}
	return d.named(name, value)
}

// further returns the credentials in a request's headers besides the caller's: those
// that their header's name or their own form shows to be one.
func (r *Recorder) further(h http.Header, caller *Credential) (all []*Credential) {
	var names []string
	for name := range h {
		if !isRoutine(name) && name != "Cookie" && name != "Dpop" && !strings.HasPrefix(name, mirrorPrefix) && (name != authorization || len(h[name]) > 1) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range h[name] {
			scheme, token := cutScheme(value)
			isNamed := secrecyOf(name) > inQuery && !isWord(token) && !strings.Contains(token, " ")
			if len(all) < maxSecrets && len(token) >= minSecret && (isNamed || strings.EqualFold(scheme, "bearer") || strings.HasPrefix(token, "eyJ") && isToken(token)) {
				if c := r.presented(value); !isSame(c, caller) {
					all = appendNew(all, c)
				}
			}
		}
	}
	return all
}

// cookies keeps the names of cookies and hides every value.
func (d *redaction) cookies(header string, hasAttributes bool) string {
	pairs := strings.Split(header, ";")
	if hasAttributes {
		pairs = pairs[:1]
	}
	for i, pair := range pairs {
		name, value, named := strings.Cut(strings.TrimSpace(pair), "=")
		if !named {
			name, value = "", name
		}
		value = escape.Undo(strings.Trim(value, `"`), escape.Percent)
		// Whatever is wrapped up in the value must still be listed.
		if d.string(value); !isWord(value) || d.known.has(value) {
			value = d.placeholder(d.entry(value))
		} else {
			value = blank // a setting
		}
		pairs[i] = d.string(name) + "=" + value
	}
	return strings.Join(pairs, "; ")
}
