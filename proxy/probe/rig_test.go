package probe_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.yaml.in/yaml/v3"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/crosstalk/crosstalk/upstream"
	"github.com/crosstalk/crosstalk/upstream/login"
)

const (
	serverAudience = "https://notes.test"
	ordersAudience = "https://orders.test"
)

// keyDir spares each test the making of signing keys.
var keyDir string

// TestMain doubles as the stdio server.
func TestMain(m *testing.M) {
	if user := os.Getenv("PROBE_TEST_USER"); user != "" {
		if os.Getenv("PROBE_TEST_DEAF") != "" {
			// Like an older server, it lets server/discover go unanswered.
			for one := make([]byte, 1); one[0] != '\n'; {
				must(os.Stdin.Read(one))
			}
		}
		options := practice.Options{Era: practice.Era(os.Getenv("PROBE_TEST_ERA")), Fault: practice.Fault(os.Getenv("PROBE_TEST_FAULT"))}
		dir := os.Getenv("PROBE_TEST_DIR")
		if pids := os.Getenv("PROBE_TEST_PIDS"); pids != "" {
			_ = os.WriteFile(fmt.Sprint(pids, "/", os.Getpid()), nil, 0o600)
		}
		_ = practice.ServeStdio(context.Background(), options, user, dir, os.Stdin, os.Stdout)
		return
	}
	keyDir = must(os.MkdirTemp("", "probe-keys"))
	must(login.Start(login.Options{KeyDir: keyDir, Issuers: []string{"main", "partner"}})).Close()
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(keyDir)
		os.Exit(code)
	}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func config(text string) probe.Config {
	var file struct{ Probes probe.Config }
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		panic(err)
	}
	return file.Probes
}

// rig is a recorder with the real analyzers behind it, and the options of a run.
type rig struct {
	probe.Options
	t      testing.TB
	audit  *analyzers.Audit
	events []*traffic.Event
	target string
	tap    *proxy.Proxy
	login  *login.Server
}

func (r *rig) Observe(e *traffic.Event) { r.events = append(r.events, e) }

// newRig requires the classes that it is given, as the command does.
func newRig(t testing.TB, classes ...string) *rig {
	r := &rig{t: t, audit: analyzers.New(analyzers.Options{})}
	policy := rules.Policy{Require: classes, Upstreams: map[string]rules.Delegation{"orders": {Audience: ordersAudience}, "api": {Credential: rules.Forwarded}}}
	r.Recorder = must(traffic.NewRecorder(traffic.Options{Run: traffic.Run{Policy: policy.JSON()}, Headers: []string{"X-Api-Key"}}, r.audit, r))
	t.Cleanup(func() { r.Recorder.Close() })
	r.Classes = classes
	return r
}

func (r *rig) aim(target string) {
	tap := must(proxy.Start(proxy.Options{Target: target, Recorder: r.Recorder}))
	r.tap, r.Proxy = tap, tap
	r.t.Cleanup(func() { tap.Close() })
}

// practiceRig aims at a practice server, with a login server and an upstream.
func practiceRig(t testing.TB, o practice.Options, classes ...string) *rig {
	r := newRig(t, classes...)
	r.login = must(login.Start(login.Options{KeyDir: keyDir, Issuers: []string{"main", "partner"}, Recorder: r.Recorder}))
	t.Cleanup(func() { r.login.Close() })
	orders := must(upstream.Start(upstream.Options{Name: "orders", Recorder: r.Recorder}))
	t.Cleanup(func() { orders.Close() })
	for _, name := range []string{"main", "partner"} {
		o.Issuers = append(o.Issuers, practice.Issuer{Name: r.login.Issuer(name), JWKS: r.login.JWKSURL(name), TokenURL: r.login.TokenURL(name)})
	}
	o.Audience, o.Upstream, o.UpstreamAudience = serverAudience, orders.URL(), ordersAudience
	server := must(practice.Start(o))
	t.Cleanup(func() { server.Close() })
	r.target = server.URL()
	r.aim(r.target)

	r.Config, r.Upstreams, r.Login = config(practice.Probes), []probe.Holder{orders}, r.login
	r.Mint = func(t probe.Token) (traffic.Secret, error) {
		return r.login.Mint(login.Token{Issuer: t.Issuer, Subject: t.Subject, Audience: t.Audience, Scope: t.Scope, Claims: t.Claims, Lifetime: t.Lifetime})
	}
	r.Identities = []probe.Identity{minted("alice", "alice", ""), minted("bob", "bob", "")}
	return r
}

func minted(name, subject, issuer string) probe.Identity {
	return probe.Identity{Name: name, Claims: probe.Token{
		Issuer: issuer, Subject: subject, Audience: []string{serverAudience}, Scope: []string{"orders:read", "orders:write"},
	}}
}

// stdioRig runs the test binary as a practice server, once for each user.
func stdioRig(t *testing.T, o practice.Options, classes ...string) *rig {
	r := newRig(t, classes...)
	r.Config, r.Command = config(practice.Probes), []string{os.Args[0]}
	r.Delegation = nil
	dir := t.TempDir()
	for _, name := range []string{"alice", "bob"} {
		r.Identities = append(r.Identities, probe.Identity{Name: name, Env: []string{
			"PROBE_TEST_USER=" + name, "PROBE_TEST_DIR=" + dir, "PROBE_TEST_ERA=" + string(o.Era), "PROBE_TEST_FAULT=" + string(o.Fault), "GORACE=atexit_sleep_ms=0",
		}})
	}
	return r
}

// impatient is for servers that are known to leave requests unanswered.
func (r *rig) impatient() *rig {
	r.Timeout = 2 * time.Second
	return r
}

func (r *rig) run() outcome {
	r.t.Helper()
	if err := probe.Run(r.t.Context(), r.Options); err != nil {
		r.t.Fatal(err)
	}
	return r.finish()
}

func (r *rig) finish() outcome {
	if r.tap != nil {
		r.tap.Close()
	}
	r.Recorder.Close()
	return outcome{r.audit.Result(), r}
}

type outcome struct {
	*analyzers.Result
	rig *rig
}

func (o outcome) rule(id string) analyzers.Verdict {
	i := slices.IndexFunc(o.Rules, func(r analyzers.RuleResult) bool { return r.ID == id })
	if i < 0 {
		return "unknown"
	}
	return o.Rules[i].Verdict
}

// String explains a verdict. With PROBE_TEST_TRACE set it adds every event.
func (o outcome) String() string {
	var out strings.Builder
	fmt.Fprintln(&out, "verdict:", o.Verdict)
	for _, f := range o.Findings {
		fmt.Fprintf(&out, "  %s %s: %s (event %d)\n", f.Verdict, f.Rule, f.Summary, f.Evidence[len(f.Evidence)-1].Seq)
	}
	for _, d := range o.Doubts {
		fmt.Fprintf(&out, "  doubt %v: %s; %s\n", d.Affects, d.Cause, d.Fix)
	}
	for _, d := range o.Skipped {
		fmt.Fprintf(&out, "  skipped %v: %s; %s\n", d.Affects, d.Cause, d.Fix)
	}
	if os.Getenv("PROBE_TEST_TRACE") != "" {
		for _, e := range o.rig.events {
			caller := cmp.Or(e.Caller, &traffic.Credential{})
			fmt.Fprintf(&out, "%4d %s %-8s x%d c%d %s %s %d %s %s %.330s", e.Seq, e.Time.Format("05.000"), e.Kind, e.Exchange, e.Conn, caller.Name, e.Method, e.Status, e.Cause, e.EventID, e.Body)
			if e.Note != nil {
				out.Write(must(json.Marshal(e.Note)))
			}
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// want checks the verdict of the run, and that each of the rules has it too.
func (o outcome) want(verdict analyzers.Verdict, rules ...string) outcome {
	o.rig.t.Helper()
	wrong := slices.DeleteFunc(slices.Clone(rules), func(id string) bool { return o.rule(id) == verdict })
	if o.Verdict != verdict || len(wrong) > 0 {
		o.rig.t.Errorf("want %s; rules that differ: %v\n%s", verdict, wrong, o)
	}
	return o
}

// saying checks that a doubt or a skip has the words.
func (o outcome) saying(words ...string) {
	o.rig.t.Helper()
	for _, word := range words {
		if !slices.ContainsFunc(slices.Concat(o.Doubts, o.Skipped), func(d analyzers.Doubt) bool { return strings.Contains(d.Cause+" "+d.Fix, word) }) {
			o.rig.t.Errorf("no cause or fix says %q\n%s", word, o)
		}
	}
}
