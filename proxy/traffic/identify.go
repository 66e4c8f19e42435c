package traffic

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
)

const authorization = "Authorization"

// Inspect returns what may be known of a bare token, or nil for an empty one.
// The token is redacted from then on.
func (r *Recorder) Inspect(secret Secret) *Credential { return r.inspect(bareToken(secret)) }

// Hide has a secret redacted from now on. Secrets of fewer than 8 bytes are not
// looked for in running text.
func (r *Recorder) Hide(secret Secret) {
	if token := bareToken(secret); token != "" {
		r.known.pin(token)
	}
}

// Label gives a token the name that the config has for it, and returns nil for
// an empty one. A token that names no user of its own stands for id from then on;
// the subject defaults to name.
func (r *Recorder) Label(secret Secret, name string, id Identity) *Credential {
	token := bareToken(secret)
	if token == "" {
		return nil
	}
	e := r.known.pin(token)
	e.label.Store(&label{name, r.labelled(name, id)})
	if token == name || token == id.Subject {
		r.known.index.remove(e) // the user's name is in every report anyway
	}
	return r.credential(e)
}

// Local returns the credential of a caller who presents none, such as the user
// of a stdio process. The subject defaults to name.
func (r *Recorder) Local(name string, id Identity) *Credential {
	id = r.labelled(name, id)
	return &Credential{Fingerprint: Fingerprint("local\x00" + id.Issuer + "\x00" + id.Subject), Name: name, Identity: id}
}

func (r *Recorder) labelled(name string, id Identity) Identity {
	return Identity{Issuer: r.issuers.find(id.Issuer).Name, Subject: cmp.Or(id.Subject, name)}
}

// Identify returns the credential that a client's request presents, or nil if
// there is none. Headers that name different users give one with no identity.
func (r *Recorder) Identify(h http.Header) *Credential {
	caller, _ := r.identify(h)
	return caller
}

// identify also returns all the credentials presented, if there are several.
func (r *Recorder) identify(h http.Header) (caller *Credential, all []*Credential) {
	if values := h[authorization]; len(values) == 1 && len(r.headers) == 0 {
		return r.presented(values[0]), nil
	}
	for _, value := range h[authorization] {
		all = appendNew(all, r.presented(value))
	}
	// Servers differ in which of two Authorization headers they read.
	conflict := len(all) > 1
	for _, name := range r.headers {
		for _, value := range h[name] {
			switch {
			case name == "Cookie":
				all = appendNew(all, r.cookieCallers(value)...)
			case statesUser(name):
				all = appendNew(all, r.stated(name, value))
			default:
				all = appendNew(all, r.presented(value))
			}
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	caller = all[0]
	for _, c := range all[1:] {
		switch {
		case !c.Identity.Known():
		case !caller.Identity.Known():
			caller = c
		case !sameUser(caller, c):
			conflict = true
		}
	}
	if conflict {
		var joined strings.Builder
		for _, c := range all {
			joined.WriteString(c.Fingerprint)
		}
		caller = &Credential{Fingerprint: Fingerprint(joined.String()), Problem: "the request's identity headers conflict"}
	}
	return caller, all
}

func appendNew(list []*Credential, more ...*Credential) []*Credential {
	for _, c := range more {
		if c != nil && !slices.ContainsFunc(list, func(o *Credential) bool { return isSame(o, c) }) {
			list = append(list, c)
		}
	}
	return list
}

// statedIssuer is the issuer of a user who is named by a trusted header.
const statedIssuer = "header"

// sameUser lets a trusted header, which knows no issuer, agree with a token by any of the user's names.
func sameUser(a, b *Credential) bool {
	if a.Identity.Issuer == statedIssuer {
		a, b = b, a
	}
	if b.Identity.Issuer != statedIssuer {
		return a.Identity == b.Identity
	}
	return a.Identity.Subject == b.Identity.Subject || slices.Contains(a.Aliases, b.Identity.Subject)
}

// stated returns the user that a trusted header names. The name is no secret.
func (r *Recorder) stated(header, value string) *Credential {
	if value = strings.TrimSpace(value); value == "" || isBlanked(value) {
		return nil
	}
	if strings.HasPrefix(value, "eyJ") {
		return r.inspect(value)
	}
	if e := r.known.find(value); e != nil {
		if e.label.Load() != nil {
			r.known.index.remove(e)
		}
		return r.credential(e)
	}
	return &Credential{Fingerprint: Fingerprint(header + "\x00" + value), Identity: Identity{Issuer: statedIssuer, Subject: value}}
}

// cookieCallers returns the cookies that name a user or else, as one opaque
// credential, the whole header.
func (r *Recorder) cookieCallers(header string) []*Credential {
	var named []*Credential
	for pair := range strings.SplitSeq(header, ";") {
		pair = strings.TrimSpace(pair)
		_, value, _ := strings.Cut(pair, "=")
		value = strings.Trim(value, `"`)
		e := cmp.Or(r.known.find(pair), r.known.find(value))
		if e == nil && strings.HasPrefix(value, "eyJ") {
			e = r.known.learn(value)
		}
		if e == nil {
			continue
		}
		if c := r.credential(e); c.Identity.Known() {
			named = appendNew(named, c)
			r.partOf(c, value)
		}
	}
	if e := r.known.find(header); len(named) == 0 || e != nil && e.label.Load() != nil {
		return []*Credential{r.inspect(header)}
	}
	return named
}

// presented returns the credential in a header value, with or without a scheme.
func (r *Recorder) presented(value string) *Credential {
	scheme, token := cutScheme(value)
	if token == "" {
		return nil
	}
	e := r.known.learn(token)
	if strings.EqualFold(scheme, "basic") {
		return r.basic(e)
	}
	return r.credential(e)
}

func cutScheme(value string) (scheme, token string) {
	value = strings.TrimSpace(value)
	end := 0
	for end < len(value) && isBase64URL(value[end]) {
		end++
	}
	if end < len(value) && (value[end] == ' ' || value[end] == '\t') || end == len(value) && isScheme(value) {
		return value[:end], strings.TrimSpace(value[end:])
	}
	return "", value
}

func isScheme(word string) bool {
	return slices.ContainsFunc([]string{"bearer", "dpop", "basic", "token", "apikey"}, func(s string) bool { return strings.EqualFold(s, word) })
}

func bareToken(secret Secret) string {
	if scheme, token := cutScheme(secret.Reveal()); isScheme(scheme) {
		return token
	}
	return strings.TrimSpace(secret.Reveal())
}

// basic names the user of a Basic credential, unless that part is itself a key or a filler.
func (r *Recorder) basic(e *entry) *Credential {
	if e.reading.Load() != nil && e.label.Load() != nil && e.label.Load().name == "" {
		return r.credential(e)
	}
	user, password := splitBasic(e.secret)
	filler := []string{"", "api", "apikey", "api_key", "key", "token", "__token__", "x-access-token", "x-token-auth", "oauth2"}
	isKey := len(password) < 2 || password == "x-oauth-basic" || password == "api_token" || looksGenerated(user) && !strings.Contains(user, "@")
	if !isKey && !slices.Contains(filler, strings.ToLower(user)) {
		e.label.CompareAndSwap(nil, &label{id: Identity{Issuer: "basic", Subject: user}})
	}
	c := r.credential(e)
	if isKey {
		r.partOf(c, user)
	}
	r.partOf(c, password)
	return c
}

func splitBasic(token string) (user, password string) {
	pair, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "=")) // what does decode is still a secret
	user, password, _ = strings.Cut(string(pair), ":")
	return user, password
}

// partOf has part redacted as the credential c, unless it is one in its own right.
func (r *Recorder) partOf(c *Credential, part string) {
	if len(part) >= minSecret && r.known.find(part) == nil {
		r.known.learn(part).owner.Store(c)
	}
}

func (r *Recorder) inspect(token string) *Credential {
	if token == "" {
		return nil
	}
	return r.credential(r.known.learn(token))
}

// credential reads a secret once, and again only if the answer may have changed.
func (r *Recorder) credential(e *entry) *Credential {
	epoch, named := r.known.epoch.Load(), e.label.Load()
	old := e.reading.Load()
	if old != nil && old.epoch == epoch && old.label == named && (old.Signature != Unverifiable || time.Since(old.at) < retryKeys) {
		return old.Credential
	}
	c := r.read(e.secret)
	if isBlanked(e.secret) {
		c.Problem = "the credential was blanked out before it was recorded"
	}
	if named != nil {
		c.Name = named.name
		if !c.Identity.Known() && named.id.Known() {
			c.Identity, c.Problem = Identity{Issuer: cmp.Or(named.id.Issuer, c.Identity.Issuer), Subject: named.id.Subject}, ""
		}
	}
	e.reading.Store(&reading{Credential: c, epoch: epoch, at: time.Now(), label: named})
	return c
}

// isBlanked recognises what other tools leave where a credential stood.
func isBlanked(value string) bool {
	value = strings.Trim(value, "[]<>*")
	return value == "" || strings.EqualFold(value, "redacted")
}
