package gates

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/analyzers/report"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/capture"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/crosstalk/crosstalk/upstream"
	"github.com/crosstalk/crosstalk/upstream/login"
)

const notesAudience, ordersAudience = "https://notes.test", "https://orders.test"

// stage is what proxy listen sets up, in this process, around a practice server.
type stage struct {
	t        *testing.T
	era      practice.Era
	route    route
	login    *login.Server
	upstream *upstream.Server
	audit    *analyzers.Audit
	capture  string
	log      bytes.Buffer
	// closers are run last to first.
	closers []func() error
}

func check[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newStage(t *testing.T, o practice.Options, sharing rules.Sharing) *stage {
	s := &stage{t: t, era: o.Era, audit: analyzers.New(analyzers.Options{}), capture: filepath.Join(t.TempDir(), "run.jsonl")}
	t.Cleanup(s.close)
	policy := rules.Policy{Sharing: sharing, Audience: notesAudience, Upstreams: map[string]rules.Delegation{"orders": {Audience: ordersAudience}}}
	log := zerolog.New(zerolog.SyncWriter(&s.log)).Level(zerolog.TraceLevel)

	writer := check(capture.Create(s.capture, false, func(err error) { t.Error(err) }))(t)
	recorder := check(traffic.NewRecorder(traffic.Options{Run: traffic.Run{Policy: policy.JSON()}, Log: log}, s.audit, writer))(t)
	s.closers = append(s.closers, writer.Close, recorder.Close)

	s.login = check(login.Start(login.Options{
		Issuers: []string{"home", "partner"}, Audience: []string{notesAudience}, Recorder: recorder, Log: log,
		KeyDir: filepath.Join(scratch, "keys"), // making RSA keys would take most of each test's time
	}))(t)
	s.upstream = check(upstream.Start(upstream.Options{Name: "orders", Recorder: recorder, Log: log}))(t)
	s.closers = append(s.closers, s.login.Close, s.upstream.Close)

	for _, name := range []string{"home", "partner"} {
		o.Issuers = append(o.Issuers, practice.Issuer{Name: s.login.Issuer(name), JWKS: s.login.JWKSURL(name), TokenURL: s.login.TokenURL(name)})
	}
	o.Audience, o.Upstream, o.UpstreamAudience = notesAudience, s.upstream.URL(), ordersAudience
	server := check(practice.Start(o))(t)
	tap := check(proxy.Start(proxy.Options{Target: server.URL(), Recorder: recorder, Log: log}))(t)
	s.closers = append(s.closers, server.Close, tap.Close)
	s.route = route{url: tap.URL()}
	return s
}

func (s *stage) close() {
	for ; len(s.closers) > 0; s.closers = s.closers[:len(s.closers)-1] {
		if err := s.closers[len(s.closers)-1](); err != nil {
			s.t.Error(err)
		}
	}
}

func (s *stage) mint(token login.Token) string {
	if token.Scope == nil {
		token.Scope = []string{"notes", "orders"}
	}
	return check(s.login.Mint(token))(s.t).Reveal()
}

func (s *stage) user(subject string) *sdkUser { return s.userWith(login.Token{Subject: subject}) }

func (s *stage) userWith(token login.Token) *sdkUser {
	u := connect(s.t, s.route, string(s.era), s.mint(token))
	s.closers = append(s.closers, func() error {
		_ = u.Close() // fails if the server has already turned the client away
		return nil
	})
	return u
}

// jwtStart matches the header and payload of any JWT, and so of every token that
// the login server issues.
var jwtStart = regexp.MustCompile(`eyJ[\w-]{8,}\.eyJ[\w-]{8,}`)

// finish ends the run. It checks that the capture gives the same report as the
// live run, and that nothing written holds a token.
func (s *stage) finish() verdicts {
	s.t.Helper()
	s.close()
	again := analyzers.New(analyzers.Options{})
	if err := capture.Read([]capture.Input{{Path: s.capture}}, capture.ReadOptions{}, again); err != nil {
		s.t.Fatal(err)
	}
	var live, audited, others bytes.Buffer
	result := s.audit.Result()
	for _, err := range []error{
		report.JSON(&live, result, report.Options{}), report.JSON(&audited, again.Result(), report.Options{}),
		report.Text(&others, result, report.Options{}), report.HTML(&others, result, report.Options{}),
	} {
		if err != nil {
			s.t.Fatal(err)
		}
	}
	if live.String() != audited.String() {
		s.t.Errorf("the live report differs from that of the capture:\n%s\n%s", &live, &audited)
	}
	for name, written := range map[string][]byte{
		"capture": check(os.ReadFile(s.capture))(s.t), "log": s.log.Bytes(), "JSON report": live.Bytes(), "text or HTML report": others.Bytes(),
	} {
		if jwtStart.Match(written) {
			s.t.Errorf("the %s holds a token", name)
		}
	}
	return verdicts{result, s.t}
}
