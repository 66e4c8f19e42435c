package probe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// user is a caller that a script can act as: an identity, a variant of one with
// another token, or nobody.
type user struct {
	Identity
	// minted says that the test login server signs this user's tokens.
	minted bool
	// stated and statedMeta go with every request, to say who the caller is
	// without proving it.
	stated     http.Header
	statedMeta map[string]any
	// conn is the user's one connection. Some servers end a user's session when
	// she opens another, so there is never a second.
	conn *conn

	mu         sync.Mutex
	labelled   string // the fingerprint of the token that credential describes
	credential *traffic.Credential
}

func (u *user) String() string { return u.Name }

func nobody() *user { return &user{Identity: Identity{Name: "nobody"}} }

func (d *driver) newUser(id Identity) *user {
	u := &user{Identity: id}
	u.Claims.Subject = cmp.Or(id.Claims.Subject, id.Name)
	switch {
	case d.stdio():
		u.credential = d.Recorder.Local(u.Name, u.label())
	case id.Token == nil:
		u.minted, u.Token = true, d.minter(u.Claims)
	}
	return u
}

func (u *user) label() traffic.Identity {
	return traffic.Identity{Issuer: u.Claims.Issuer, Subject: cmp.Or(u.Claims.Subject, u.Name)}
}

// minter is a TokenSource that signs one token, when it is first needed.
func (d *driver) minter(claims Token) TokenSource {
	mint := sync.OnceValues(func() (traffic.Secret, error) { return d.Mint(claims) })
	return func(context.Context) (traffic.Secret, error) { return mint() }
}

// with returns the same user holding another token.
func (u *user) with(token TokenSource) *user {
	variant := &user{Identity: u.Identity}
	variant.Token = token
	return variant
}

// remint returns a minted user with a new token whose claims were changed.
func (d *driver) remint(u *user, change func(*Token)) *user {
	claims := u.Claims
	change(&claims)
	variant := u.with(d.minter(claims))
	variant.Claims = claims
	return variant
}

// stranger returns a user like u whom the server has never seen, so that no
// cache holds anything for her.
func (d *driver) stranger(u *user, role string) *user {
	subject := u.Claims.Subject + "-" + newMarker()[:8]
	fresh := d.remint(u, func(t *Token) {
		t.Claims = maps.Clone(t.Claims)
		for name, value := range t.Claims {
			if text, ok := value.(string); ok {
				t.Claims[name] = strings.ReplaceAll(text, t.Subject, subject)
			}
		}
		t.Subject = subject
	})
	fresh.Name = u.Name + "+" + role
	return fresh
}

// present returns the headers that say who u is, and what a tap makes of them.
func (d *driver) present(u *user) (http.Header, *traffic.Credential, error) {
	header := http.Header{}
	if d.stdio() {
		return header, u.credential, nil
	}
	maps.Copy(header, u.stated)
	if u.Token == nil {
		return header, d.Recorder.Identify(header), nil
	}
	ctx := d.context()
	u.mu.Lock()
	defer u.mu.Unlock()
	secret, err := u.Token(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("get a token for %s: %w", u, err)
	}
	if fingerprint := traffic.Fingerprint(secret.Reveal()); fingerprint != u.labelled {
		u.labelled, u.credential = fingerprint, d.Recorder.Label(secret, u.Name, u.label())
	}
	if u.Header == "" || strings.EqualFold(u.Header, "Authorization") && !strings.Contains(secret.Reveal(), " ") {
		header.Set("Authorization", "Bearer "+secret.Reveal())
	} else {
		header.Set(u.Header, secret.Reveal())
	}
	for name, source := range u.Headers {
		extra, err := source(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("get the %s header for %s: %w", name, u, err)
		}
		header.Set(name, extra.Reveal())
	}
	caller := d.Recorder.Identify(header)
	if caller == nil {
		return nil, nil, fmt.Errorf("the proxy sees no credential in %s's %s header\n"+
			"hint: check that the token is not empty, and that the recorder's Headers name any header other than Authorization",
			u, cmp.Or(u.Header, "Authorization"))
	}
	return header, caller, nil
}

// caller is how u appears in events. A token that cannot be had ends the run.
func (d *driver) caller(u *user) *traffic.Credential {
	_, caller, err := d.present(u)
	if err != nil {
		d.abort(err)
	}
	return caller
}

// subject is what {{subject}} stands for.
func (d *driver) subject(u *user) string {
	if caller := d.caller(u); caller != nil && caller.Identity.Known() {
		return caller.Identity.Subject
	}
	return u.label().Subject
}
