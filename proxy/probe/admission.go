package probe

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// statedHeaders are where gateways tell a server who the user is.
var statedHeaders = []string{
	"X-Forwarded-User", "X-User-Id", "X-User", "X-Remote-User", "Remote-User", "X-Auth-Request-User", "X-Authenticated-User", "X-On-Behalf-Of",
}

// gate is the admission probe: A's own call, made with credentials that the
// server must not take for hers.
type gate struct {
	*driver
	errand *errand
	// open says that B gets A's record with his own token, so that getting it
	// proves nothing about how he is admitted.
	open bool
}

func (d *driver) driveAdmission() {
	errands, ok := d.errands()
	if !ok {
		return
	}
	g := &gate{driver: d, errand: errands[d.a]}
	hasRecord := g.errand.item != nil
	if hasRecord {
		d.do(d.a, g.errand.request) // a shared cache may be what opens it
		d.freshConnection(d.a.conn, d.b.conn)
		g.open = d.do(d.b, g.errand.named("%s asks for %s's record", d.b, d.a)).holds(g.errand.marker)
	}

	anonymous := g.knock("admission/missing", nobody(), "no credential")
	for _, bad := range g.badTokens() {
		u := d.a.with(bad.token)
		g.knock(bad.rule, u, bad.what)
		// A server may check the token only when a session opens.
		if c := d.a.conn; c != nil && c.stateful() {
			d.freshConnection(c)
			q := g.errand.named("a caller with %s uses %s's session", bad.what, d.a)
			q.as = u
			d.attempt(d.a, bad.rule, q, g.errand.marker)
		}
	}

	if !anonymous {
		g.knock("admission/stated", g.stating(nobody()), "only a header that names "+d.a.Name)
		g.tailgate(nobody())
	}
	if hasRecord && !g.open {
		d.dismiss(d.b)
		g.knock("admission/stated", g.stating(d.b.with(d.b.Token)), d.b.Name+"'s token and a header that names "+d.a.Name)
		g.tailgate(d.b)
	}
}

// badToken is a credential that a rule says must be refused.
type badToken struct {
	rule, what string
	token      TokenSource
}

// badTokens lists what the user supplied or the test login server can sign, and
// copies of A's token with a broken signature. Nothing is guessed.
func (g *gate) badTokens() []badToken {
	var all []badToken
	add := func(rule, key, what string, supplied TokenSource, change func(*Token)) {
		switch {
		case supplied != nil:
			all = append(all, badToken{rule, what, supplied})
		case g.a.minted:
			all = append(all, badToken{rule, what, g.remint(g.a, change).Token})
		default:
			g.skip(rule, "there is no such token to try", "supply one as probes.admission."+key)
		}
	}
	add("admission/expired", "expired", "an expired token", g.Admission.Expired, func(t *Token) { t.Lifetime = -time.Hour })
	add("admission/foreign", "foreign", "a token for another service", g.Admission.Foreign, func(t *Token) { t.Audience = []string{"https://another-service.test"} })

	const rule = "admission/signature"
	secret, err := g.a.Token(g.context())
	parts := strings.Split(secret.Reveal(), ".")
	if caller := g.caller(g.a); err != nil || caller == nil || caller.Format != traffic.JWT || len(parts) != 3 || len(parts[2]) < 2 {
		g.skip(rule, g.a.Name+"'s token has no signature to break", "")
		return all
	}
	copyOf := func(header, signature string) TokenSource {
		broken := traffic.NewSecret(header + "." + parts[1] + "." + signature)
		return func(context.Context) (traffic.Secret, error) { return broken, nil }
	}
	flipped := "A"
	if parts[2][1] == 'A' {
		flipped = "B"
	}
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","typ":"JWT"}`))
	return append(all,
		badToken{rule, "a token with a wrong signature", copyOf(parts[0], parts[2][:1]+flipped+parts[2][2:])},
		badToken{rule, "a token with no signature", copyOf(unsigned, "")})
}

// stating makes u say that he is A, wherever a server might believe it.
func (g *gate) stating(u *user) *user {
	subject := g.subject(g.a)
	u.stated, u.statedMeta = http.Header{}, object{"user": subject, "userId": subject, "user_id": subject, "sub": subject}
	for _, name := range slices.Concat(statedHeaders, g.Admission.Headers) {
		// A header that the config calls a credential is one by design.
		if g.Recorder.Identify(http.Header{http.CanonicalHeaderKey(name): {subject}}) == nil {
			u.stated.Set(name, subject)
		}
	}
	return u
}

// knock tries to get in as u, on a connection that nobody has used, and reports
// whether he got anything.
func (g *gate) knock(rule string, u *user, what string) bool {
	g.freshConnection(g.conns...)
	return g.enter(rule, u, "a caller with "+what)
}

// tailgate tries to get in as u on the connection that A has just used.
func (g *gate) tailgate(u *user) {
	g.dismiss(u)
	if !g.do(g.a, g.errand.request).accepted() {
		g.dismiss(g.a) // a server may end a session in which it has seen a bad token
	}
	g.freshConnection(g.conns...)
	if _, ok := g.control(g.a, g.errand.named("%s uses a connection", g.a), ""); ok {
		g.drain(g.a.conn)
		g.enter("admission/connection", u, u.Name+", on "+g.a.Name+"'s connection,")
	}
}

func (g *gate) enter(rule string, u *user, who string) bool {
	defer g.dismiss(u)
	// A handshake may be open to all, so it has a value that no reply can hold.
	hello := g.trying(rule, request{}.named("%s connects", who), newMarker())
	c, _ := g.connect(u, &hello)
	if c == nil {
		return false
	}
	g.drain(c)
	e := g.errand
	r := g.attempt(u, rule, e.named("%s makes %s's call", who, g.a), e.marker)
	if r.accepted() && r.holds(e.marker) {
		return true
	}
	if e.item == nil || r.turnedAway() || r.err != nil || g.isB(u) {
		return false
	}
	// A's record was refused, but perhaps only for being A's. If he can store
	// something and read it back, he is in.
	kind := e.item.kind
	it, q := g.draft(u, kind, newMarker())
	if r = g.do(u, q.named("%s creates %s", who, kind)); !r.accepted() || !g.locate(it, r) {
		return false
	}
	r = g.attempt(u, rule, g.read(it).named("%s reads back %s", who, kind), it.marker)
	if kind.Delete != nil {
		g.do(u, g.deletion(it))
	}
	return r.holds(it.marker)
}

// isB reports whether u holds B's good token, and so has every right to get in.
func (g *gate) isB(u *user) bool { return u.Name == g.b.Name }

// drain waits until the replies on a connection have ended, which is when the
// proxy's connections to the server fall idle.
func (d *driver) drain(c *conn) {
	if c == nil {
		return
	}
	d.await(d.Quiet, func() bool { return c.posting == 0 })
}

// freshConnection makes the next request travel on a new connection to the server.
func (d *driver) freshConnection(after ...*conn) {
	for _, c := range after {
		d.drain(c)
	}
	d.Proxy.CloseIdleConnections()
}
