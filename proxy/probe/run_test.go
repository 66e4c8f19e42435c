package probe_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/proxy/capture"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

func TestAuditOfTheCaptureGivesTheSameReport(t *testing.T) {
	t.Parallel()
	live := practiceRig(t, practice.Options{Era: practice.Sessions, Fault: practice.SubscribeAnyNote}).run().want(analyzers.Leak)
	path := filepath.Join(t.TempDir(), "run.jsonl")
	w := must(capture.Create(path, false, func(err error) { t.Error(err) }))
	for _, e := range live.rig.events {
		w.Observe(e)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	again := analyzers.New(analyzers.Options{})
	if err := capture.Read([]capture.Input{{Path: path}}, capture.ReadOptions{}, again); err != nil {
		t.Fatal(err)
	}
	if want, got := must(json.Marshal(live.Result)), must(json.Marshal(again.Result())); !reflect.DeepEqual(got, want) {
		t.Errorf("live:\n%s\naudit:\n%s", want, got)
	}
	if strings.Contains(string(must(os.ReadFile(path))), "eyJhbGci") {
		t.Error("the capture holds a token")
	}
}

func TestInterruptCleansUp(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	puts := 0
	s := &memos{onCall: func(tool string) {
		// In the middle of a create, whose reply is needed to delete the record.
		if tool == "put" {
			if puts++; puts == 2 {
				interrupt()
			}
		}
	}}
	r := s.rig(t, memoProbes)
	if err := probe.Run(ctx, r.Options); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	r.finish().want(analyzers.Inconclusive).saying("stopped")
	if len(s.store) > 0 || len(s.sessions) > 0 || puts != 2 {
		t.Errorf("%d records and %d sessions are left after %d creates", len(s.store), len(s.sessions), puts)
	}
}

func TestInterruptLeavesNoProcess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs signal 0")
	}
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	r, pids := stdioRig(t, practice.Options{}), t.TempDir()
	for i := range r.Identities {
		r.Identities[i].Env = append(r.Identities[i].Env, "PROBE_TEST_PIDS="+pids)
	}
	r.Progress = func(step string) {
		if strings.HasPrefix(step, "write:") {
			interrupt()
		}
	}
	if err := probe.Run(ctx, r.Options); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	started := must(os.ReadDir(pids))
	if len(started) != 2 {
		t.Errorf("%d processes for two identities", len(started))
	}
	for _, file := range started {
		if must(os.FindProcess(must(strconv.Atoi(file.Name())))).Signal(syscall.Signal(0)) == nil {
			t.Errorf("process %s still runs", file.Name())
		}
	}
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	record := func(line string) func(*rig) {
		return func(r *rig) { r.Config = config("probes: {records: [" + line + "]}") }
	}
	for want, spoil := range map[string]func(*rig){
		"the nearest is notification":       func(r *rig) { r.Classes = []string{"notifications"} },
		"two identities":                    func(r *rig) { r.Identities = r.Identities[:1] },
		"bob has no token":                  func(r *rig) { r.Identities[1].Token = nil },
		"no name of its own":                func(r *rig) { r.Identities[1].Name = "alice" },
		"no credential in bob's X-Key":      func(r *rig) { r.Identities[1].Header = "X-Key" },
		"unknown revision":                  func(r *rig) { r.Revision = "2025" },
		"probes.timeout":                    func(r *rig) { r.Timeout = 30 },
		"records[0] cannot be read back":    record(`{create: {tool: put}}`),
		"records[0].create: a call must":    record(`{create: {}, uri: "a://b"}`),
		"unknown placeholder {{makrer}}":    record(`{create: {tool: put, arguments: {a: ["{{makrer}}"]}}, uri: "a://b"}`),
		"records[0].create: id_pattern":     record(`{create: {tool: put, id_pattern: "("}, uri: "a://b"}`),
		"records[0] is addressed by its ma": record(`{create: {tool: put}, uri: "a://{{marker}}"}`),
		"alice has no such value":           record(`{id: "{{values.doc}}", uri: "a://{{id}}"}`),
		"has both create and id":            record(`{create: {tool: put}, id: x, uri: "a://{{id}}"}`),
		"get a token for bob: locked": func(r *rig) {
			r.Identities[1].Token = func(context.Context) (traffic.Secret, error) {
				return traffic.Secret{}, errors.New("locked\nhint: unlock it")
			}
		},
		"cannot be reached": func(r *rig) {
			listener := must(net.Listen("tcp", "127.0.0.1:0"))
			t.Cleanup(func() { listener.Close() })
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					conn.Close()
				}
			}()
			r.aim("http://" + listener.Addr().String())
		},
		"no-such-program": func(r *rig) { r.Proxy, r.Command = nil, []string{"no-such-program"} },
		"process exited":  func(r *rig) { r.Proxy, r.Command = nil, []string{os.Args[0], "-test.run=^$", "-test.list=^$"} },
	} {
		s := &memos{}
		r := s.rig(t, memoProbes)
		spoil(r)
		if err := probe.Run(t.Context(), r.Options); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "\nhint: ") {
			t.Errorf("want an error with %q and a hint, got %v", want, err)
		}
		if len(s.calls) > 0 {
			t.Errorf("%s: tools were called: %v", want, s.calls)
		}
	}
}

// A dry run is only of use if no class calls a tool that its plan leaves out.
func TestPlanNamesEveryToolThatIsCalled(t *testing.T) {
	t.Parallel()
	r := practiceRig(t, practice.Options{Era: practice.Sessions})
	plans := map[string]string{}
	for _, script := range must(probe.Plan(r.Options)) {
		plans[script.Class] = strings.Join(script.Calls, "\n")
	}
	for _, class := range rules.Classes() {
		if plans[class.Name] == "" {
			t.Errorf("no plan for %s", class.Name)
		}
	}
	r.run()
	class, checked := "", 0
	for _, e := range r.events {
		if e.Note != nil && e.Note.Kind == traffic.NoteBegin {
			class = e.Note.Class
		}
		if e.Kind == traffic.KindRequest && gjson.GetBytes(e.Body, "method").Str == "tools/call" {
			checked++
			if tool := gjson.GetBytes(e.Body, "params.name").Str; !strings.Contains(plans[class], "tools/call "+tool) {
				t.Fatalf("%s called %s, and its plan is:\n%s", class, tool, plans[class])
			}
		}
	}
	if checked == 0 {
		t.Error("no tool was called")
	}
}

func TestPlanSendsNothing(t *testing.T) {
	s := &memos{}
	r := s.rig(t, memoProbes)
	r.Identities[0].Token = func(context.Context) (traffic.Secret, error) {
		return traffic.Secret{}, errors.New("a token was asked for")
	}
	calls := must(probe.Plan(r.Options))[0].Calls
	if want := `tools/call get {"id":"{{id}}"}: bob reads alice's put by get`; !slices.Contains(calls, want) {
		t.Errorf("%s is not among %q", want, calls)
	}
	r.finish()
	if slices.ContainsFunc(r.events, func(e *traffic.Event) bool { return e.Kind == traffic.KindRequest || e.Note != nil }) {
		t.Error("the plan left events")
	}
	if _, err := probe.Plan(probe.Options{Config: r.Config, Command: []string{"no-such-program"}}); err != nil {
		t.Error(err)
	}
}

func TestPlanSaysWhatAClassNeeds(t *testing.T) {
	scripts := must(probe.Plan(probe.Options{Config: config(oneMemoProbes), Classes: []string{"task", "data"}}))
	if len(scripts) != 2 || scripts[0].Needs != "" || !strings.Contains(scripts[1].Needs, "probes.tasks") || scripts[1].Calls != nil {
		t.Errorf("got %+v", scripts)
	}
}

func TestSurveyNegotiates(t *testing.T) {
	t.Parallel()
	for _, era := range slices.Concat(eras, []practice.Era{"2025-03-26"}) {
		r := practiceRig(t, practice.Options{Era: era})
		server := must(probe.Survey(t.Context(), r.Options))
		if server.Revision != string(era) || (server.Transport == traffic.SSE) != (era == practice.LegacySSE) ||
			server.Name == "" || !server.Subscribe || len(server.Templates) == 0 || len(server.Tools) < 5 {
			t.Errorf("%s: got %+v", era, server)
		}
		r.finish()
		for _, e := range r.events {
			if method := gjson.GetBytes(e.Body, "method").Str; method == "tools/call" ||
				method == "initialize" && gjson.GetBytes(e.Body, "params.protocolVersion").Str == string(practice.Modern) {
				t.Errorf("%s: sent %s", era, e.Body)
			}
		}
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	s := &memos{}
	r := s.rig(t, `probes: {records: [{create: {tool: put, arguments: {txt: "{{marker}}"}}, read: {tool: gett}}]}`)
	r.Identities[0].Token = probe.StaticToken("a-key-that-was-revoked")
	found := must(probe.Check(t.Context(), r.Options))
	if alice, bob := found.Callers[0], found.Callers[1]; !errors.Is(alice.Err, probe.ErrRefused) || !strings.Contains(alice.Err.Error(), "401") || bob.Err != nil || bob.Credential.Identity.Subject != "bob" {
		t.Errorf("got %+v", found.Callers)
	}
	problems := errors.Join(found.Problems...).Error()
	for _, want := range []string{"put requires the argument text", "put has no argument txt", "no tool gett\nhint: the nearest is get"} {
		if !strings.Contains(problems, want) {
			t.Errorf("%q is not among:\n%s", want, problems)
		}
	}
	if len(s.calls) > 0 || len(s.sessions) > 0 {
		t.Errorf("called %v and left %d sessions", s.calls, len(s.sessions))
	}
}
