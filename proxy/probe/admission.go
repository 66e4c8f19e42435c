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

// admissionProbe is the admission probe: A's own call, made with credentials that the
// server must not take for hers.
type admissionProbe struct {
	*driver
	sample *sampleCall
	// open says that B gets A's record with his own token, so that getting it
	// proves nothing about how he is admitted.
	open bool
}

func (d *driver) driveAdmission() {
	samples, ok := d.samples()
	if !ok {
		return
	}
	p := &admissionProbe{driver: d, sample: samples[d.a]}
	for _, u := range d.pair() {
		// Without a marker, the analyzers compare an attempt's reply with these.
		d.controlAround(u, samples[u].Named("%s makes %[1]s's own call", u), "")
	}
	defer func() {
		d.Dismiss(d.pair()...) // a server may end a session in which it has seen a bad token
		d.freshConnection()
		d.repeatControls()
	}()
	hasRecord := p.sample.item != nil
	if hasRecord {
		d.Do(d.a, p.sample.request) // a shared cache may be what opens it
		d.freshConnection()
		p.open = d.Do(d.b, p.sample.Named("%s asks for %s's record", d.b, d.a)).Holds(p.sample.marker)
	}

	anonymous := p.tryAs("admission/missing", client.Nobody(), "no credential")
	for _, bad := range p.badTokens() {
		if token, err := bad.token(d.Context()); err == nil {
			d.Recorder.Disown(token) // so that an upstream refuses it, as the real API would
		}
		u := d.a.With(bad.token)
		p.tryAs(bad.rule, u, bad.what)
		p.tryInSession(bad.rule, u, bad.what)
	}

	if !anonymous {
		p.tryInSession("admission/missing", client.Nobody(), "no credential")
		p.tryAs("admission/stated", p.stating(client.Nobody()), "only a header that names "+d.a.Name)
		p.tryOnUsedConnection(client.Nobody())
	}
	if hasRecord && !p.open {
		d.Dismiss(d.b)
		p.tryAs("admission/stated", p.stating(d.b.With(d.b.Token)), d.b.Name+"'s token and a header that names "+d.a.Name)
		p.tryOnUsedConnection(d.b)
	}
}

// badToken is a credential that a rule says must be refused.
type badToken struct {
	rule, what string
	token      TokenSource
}

// badTokens lists what the user supplied or the test login server can sign, and
// copies of A's token with a broken signature. Nothing is guessed.
func (p *admissionProbe) badTokens() []badToken {
	var all []badToken
	add := func(rule, key, what string, supplied TokenSource, change func(*client.Token)) {
		switch {
		case supplied != nil:
			all = append(all, badToken{rule, what, supplied})
		case p.a.Minted:
			all = append(all, badToken{rule, what, p.Remint(p.a, change).Token})
		default:
			p.skip(rule, "there is no such token to try", "supply one as probes.admission."+key)
		}
	}
	add("admission/expired", "expired", "an expired token", p.o.Admission.Expired, func(t *client.Token) { t.Lifetime = -time.Hour })
	add("admission/foreign", "foreign", "a token for another service", p.o.Admission.Foreign, func(t *client.Token) { t.Audience = []string{"https://another-service.test"} })

	const rule = "admission/signature"
	secret, err := p.a.Token(p.Context())
	parts := strings.Split(secret.Reveal(), ".")
	if caller := p.Caller(p.a); err != nil || caller == nil || caller.Format != traffic.JWT || len(parts) != 3 || len(parts[2]) < 2 {
		p.skip(rule, p.a.Name+"'s token has no signature to break", "")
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
func (p *admissionProbe) stating(u *user) *user {
	subject := p.Subject(p.a)
	u.Stated, u.StatedMeta = http.Header{}, object{"user": subject, "userId": subject, "user_id": subject, "sub": subject}
	for _, name := range slices.Concat(statedHeaders, p.o.Admission.Headers) {
		// A header that the config calls a credential is one by design.
		if p.Recorder.Identify(http.Header{http.CanonicalHeaderKey(name): {subject}}) == nil {
			u.Stated.Set(name, subject)
		}
	}
	return u
}

// tryAs tries to get in as u, on a connection that nobody has used, and reports
// whether he got anything.
func (p *admissionProbe) tryAs(rule string, u *user, what string) bool {
	return p.enter(rule, u, "a caller with "+what, p.freshConnection)
}

// tryInSession makes A's call as u in her session, since a server may check the
// token only when a session opens, or only if there is one.
func (p *admissionProbe) tryInSession(rule string, u *user, what string) {
	if c := p.a.Conn; c != nil && c.Stateful() {
		p.freshConnection()
		q := p.sample.Named("a caller with %s uses %s's session", what, p.a)
		q.As = u
		p.attempt(p.a, rule, q, p.sample.marker, p.sample.marker)
	}
}

// tryOnUsedConnection tries to get in as u on the connection that A has just used.
func (p *admissionProbe) tryOnUsedConnection(u *user) {
	p.Dismiss(u)
	if !p.Do(p.a, p.sample.request).Accepted() {
		p.Dismiss(p.a) // a server may end a session in which it has seen a bad token
	}
	p.enter("admission/connection", u, u.Name+", on "+p.a.Name+"'s connection,", func() {
		p.freshConnection()
		p.control(p.a, p.sample.Named("%s uses a connection", p.a), "")
		p.Drain()
	})
}

// enter connects as u and makes A's call, each on the connection that prepare leaves.
func (p *admissionProbe) enter(rule string, u *user, who string, prepare func()) bool {
	defer p.Dismiss(u)
	prepare()
	// A handshake may be open to all, so it has a value that no reply can hold.
	hello := p.trying(rule, request{}.Named("%s connects", who), client.NewMarker())
	c, _ := p.Connect(u, &hello)
	if c == nil {
		return false
	}
	p.HearAll(u)
	prepare()
	e := p.sample
	r := p.attempt(u, rule, e.Named("%s makes %s's call", who, p.a), e.marker, e.marker)
	if r.Accepted() && r.Holds(e.marker) && (e.marker != "" || r.Like(e.reply, p.a.Name)) {
		return true
	}
	if e.item == nil || e.item.kind.existing() || r.TurnedAway() || r.Err != nil || p.isB(u) {
		return false
	}
	// A's record was refused, but perhaps only for being A's. If he can store
	// something and read it back, he is in.
	kind := e.item.kind
	if kind.single() && !blank(r) && !r.Like(p.before[kind][0], p.a.Name, p.Subject(p.a)) {
		return false // whoever he is taken for has something stored there
	}
	it, q := p.draft(u, kind, client.NewMarker())
	if r = p.Do(u, q.Named("%s creates %s", who, kind)); !r.Accepted() || !p.locate(it, r) {
		return false
	}
	r = p.attempt(u, rule, p.read(it).Named("%s reads back %s", who, kind), it.marker, it.marker)
	if it.seen = r.Holds(it.marker); it.seen {
		p.discard(it)
	}
	return it.seen
}

// isB reports whether u holds B's good token, and so has every right to get in.
func (p *admissionProbe) isB(u *user) bool { return u.Name == p.b.Name }

// freshConnection makes the next request travel on a new connection to the server.
func (d *driver) freshConnection() {
	d.CloseIdleConnections()
	d.o.Proxy.CloseIdleConnections()
}
