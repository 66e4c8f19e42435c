package probe

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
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
		d.Do(d.a, g.errand.request) // a shared cache may be what opens it
		d.freshConnection()
		g.open = d.Do(d.b, g.errand.Named("%s asks for %s's record", d.b, d.a)).Holds(g.errand.marker)
	}

	anonymous := g.knock("admission/missing", client.Nobody(), "no credential")
	for _, bad := range g.badTokens() {
		u := d.a.With(bad.token)
		g.knock(bad.rule, u, bad.what)
		// A server may check the token only when a session opens.
		if c := d.a.Conn; c != nil && c.Stateful() {
			d.freshConnection()
			q := g.errand.Named("a caller with %s uses %s's session", bad.what, d.a)
			q.As = u
			d.attempt(d.a, bad.rule, q, g.errand.marker)
		}
	}

	if !anonymous {
		g.knock("admission/stated", g.stating(client.Nobody()), "only a header that names "+d.a.Name)
		g.tailgate(client.Nobody())
	}
	if hasRecord && !g.open {
		d.Dismiss(d.b)
		g.knock("admission/stated", g.stating(d.b.With(d.b.Token)), d.b.Name+"'s token and a header that names "+d.a.Name)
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
	add := func(rule, key, what string, supplied TokenSource, change func(*client.Token)) {
		switch {
		case supplied != nil:
			all = append(all, badToken{rule, what, supplied})
		case g.a.Minted:
			all = append(all, badToken{rule, what, g.Remint(g.a, change).Token})
		default:
			g.skip(rule, "there is no such token to try", "supply one as probes.admission."+key)
		}
	}
	add("admission/expired", "expired", "an expired token", g.o.Admission.Expired, func(t *client.Token) { t.Lifetime = -time.Hour })
	add("admission/foreign", "foreign", "a token for another service", g.o.Admission.Foreign, func(t *client.Token) { t.Audience = []string{"https://another-service.test"} })

	const rule = "admission/signature"
	secret, err := g.a.Token(g.Context())
	parts := strings.Split(secret.Reveal(), ".")
	if caller := g.Caller(g.a); err != nil || caller == nil || caller.Format != traffic.JWT || len(parts) != 3 || len(parts[2]) < 2 {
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
	subject := g.Subject(g.a)
	u.Stated, u.StatedMeta = http.Header{}, object{"user": subject, "userId": subject, "user_id": subject, "sub": subject}
	for _, name := range slices.Concat(statedHeaders, g.o.Admission.Headers) {
		// A header that the config calls a credential is one by design.
		if g.Recorder.Identify(http.Header{http.CanonicalHeaderKey(name): {subject}}) == nil {
			u.Stated.Set(name, subject)
		}
	}
	return u
}

// knock tries to get in as u, on a connection that nobody has used, and reports
// whether he got anything.
func (g *gate) knock(rule string, u *user, what string) bool {
	g.freshConnection()
	return g.enter(rule, u, "a caller with "+what)
}

// tailgate tries to get in as u on the connection that A has just used.
func (g *gate) tailgate(u *user) {
	g.Dismiss(u)
	if !g.Do(g.a, g.errand.request).Accepted() {
		g.Dismiss(g.a) // a server may end a session in which it has seen a bad token
	}
	g.freshConnection()
	if _, ok := g.control(g.a, g.errand.Named("%s uses a connection", g.a), ""); ok {
		g.Drain()
		g.enter("admission/connection", u, u.Name+", on "+g.a.Name+"'s connection,")
	}
}

func (g *gate) enter(rule string, u *user, who string) bool {
	defer g.Dismiss(u)
	// A handshake may be open to all, so it has a value that no reply can hold.
	hello := g.trying(rule, request{}.Named("%s connects", who), client.NewMarker())
	c, _ := g.Connect(u, &hello)
	if c == nil {
		return false
	}
	g.Drain()
	e := g.errand
	r := g.attempt(u, rule, e.Named("%s makes %s's call", who, g.a), e.marker)
	if r.Accepted() && r.Holds(e.marker) {
		return true
	}
	if e.item == nil || r.TurnedAway() || r.Err != nil || g.isB(u) {
		return false
	}
	// A's record was refused, but perhaps only for being A's. If he can store
	// something and read it back, he is in.
	kind := e.item.kind
	if kind.single() && !blank(r) && !r.Like(g.before[kind][0], g.a.Name, g.Subject(g.a)) {
		return false // whoever he is taken for has something stored there
	}
	it, q := g.draft(u, kind, client.NewMarker())
	if r = g.Do(u, q.Named("%s creates %s", who, kind)); !r.Accepted() || !g.locate(it, r) {
		return false
	}
	r = g.attempt(u, rule, g.read(it).Named("%s reads back %s", who, kind), it.marker)
	if it.seen = r.Holds(it.marker); it.seen {
		g.discard(it)
	}
	return it.seen
}

// isB reports whether u holds B's good token, and so has every right to get in.
func (g *gate) isB(u *user) bool { return u.Name == g.b.Name }

// freshConnection makes the next request travel on a new connection to the server.
func (d *driver) freshConnection() {
	d.CloseIdleConnections()
	d.o.Proxy.CloseIdleConnections()
}
