package traffic

import (
	"net/http"
	"slices"
	"strings"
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
		if !isRoutine(name) || name != "Mcp-Session-Id" && (d.kind == KindUpstream || len(first(h, name)) > 36) {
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
			case isRoutine(name):
				d.string(value)
			case name == "Cookie" || name == "Set-Cookie":
				kept = append(kept, d.cookies(value, name == "Set-Cookie"))
			case name != authorization && !isSecretHeader(name) && (statesUser(name) || !slices.Contains(d.Recorder.headers, name)):
				kept = append(kept, d.string(value))
			case caller != nil && isSame(d.presented(value), caller):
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
	d.found = append(d.found[:before], slices.DeleteFunc(d.found[before:], func(c *Credential) bool { return isSame(c, caller) })...)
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
		// A setting or an e-mail address must not be hunted down in every message.
		value = string(unescape([]byte(strings.Trim(value, `"`)), true))
		if len(value) >= 16 && !strings.Contains(value, "@") || d.known.find(value) != nil {
			d.string(value)
			value = d.placeholder(d.known.learn(value))
		} else {
			d.string(value)
			value = blank
		}
		pairs[i] = d.string(name) + "=" + value
	}
	return strings.Join(pairs, "; ")
}
