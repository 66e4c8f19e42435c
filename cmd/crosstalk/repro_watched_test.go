package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/retry"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

// pads is a server with counted ids, prose replies and no annotations.
type pads struct {
	*httptest.Server
	// open leaves out the check of the owner, apart counts each user's ids by themselves,
	// and throttled is a user whose every call is refused.
	open, apart bool
	throttled   string
	// believes has a header in which a client says that it may do anything.
	believes bool
	// series starts each id, and aliases holds other names for the tools.
	series  string
	aliases map[string]string
	// drops is what a sample leaves out at the start of a text.
	drops string

	mu   sync.Mutex
	pads []*pad
}

type pad struct {
	id          int
	owner, text string
}

func (s *pads) URL() string  { return s.Server.URL }
func (s *pads) Close() error { s.Server.Close(); return nil }

func (s *pads) name(tool string) string { return cmp.Or(s.aliases[tool], tool) }

func (s *pads) add(owner, text string) int {
	id := 1
	for _, p := range s.pads {
		if !s.apart || p.owner == owner {
			id = p.id + 1
		}
	}
	s.pads = append(s.pads, &pad{id, owner, text})
	return id
}

func (s *pads) call(user, tool string, arguments gjson.Result, asAdmin bool) (text string, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.pads, func(p *pad) bool {
		return fmt.Sprint(s.series, p.id) == arguments.Get("pad_id").String() && p.text != "" && (s.open || p.owner == user || s.believes && asAdmin)
	})
	switch {
	case user == s.throttled:
		return "Slow down.", true
	case tool == s.name("create_pad"):
		return fmt.Sprintf("Created pad %s%d.", s.series, s.add(user, arguments.Get("text").Str)), false
	case tool == "sample_pads":
		// His newest, and the oldest of all.
		shown := ""
		for _, p := range s.pads {
			if p.owner == user {
				shown = p.text
			}
		}
		if s.open {
			shown += "\n" + strings.TrimPrefix(s.pads[0].text, s.drops)
		}
		return shown, false
	case i < 0:
		return "No such pad.", true
	case tool == s.name("get_pad"):
		return s.pads[i].text, false
	}
	s.pads[i].text = arguments.Get("text").Str
	return "Done.", false
}

func (s *pads) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(r.Header.Get("Authorization")+"..", ".")[1])
	request := gjson.ParseBytes(body)
	result := map[string]any{"supportedVersions": []string{"2026-07-28"}, "tools": []any{}}
	if request.Get("method").Str == "tools/call" {
		text, failed := s.call(gjson.GetBytes(claims, "sub").Str, request.Get("params.name").Str, request.Get("params.arguments"), r.Header.Get("X-Role") == "admin")
		result = map[string]any{"isError": failed, "content": []any{map[string]any{"type": "text", "text": text}}}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"jsonrpc": "2.0", "id": request.Get("id").Value(), "result": result})
}

func (s *pads) run() demoRun {
	return demoRun{
		config: "login: {listen: \"127.0.0.1:0\"}\nidentities: {alice: {}, bob: {}}\nsharing: {default: private}\n",
		serve: func(*rig.Rig) (demoServer, error) {
			s.Server = httptest.NewServer(s)
			return s, nil
		},
	}
}

type padCall struct {
	user, tool string
	id         int
	text       string
}

// watch makes calls as a test suite would, and returns the result with its one leak.
func (b bench) watch(server *pads, calls ...padCall) (*analyzers.Result, analyzers.Finding) {
	b.Helper()
	r := b.do(server.run(), func(ctx context.Context, _ *config.Config, o probe.Options) error {
		for i, c := range calls {
			arguments := map[string]any{}
			if c.id != 0 && server.series != "" {
				arguments["pad_id"] = fmt.Sprint(server.series, c.id)
			} else if c.id != 0 {
				arguments["pad_id"] = c.id
			}
			if c.text != "" {
				arguments["text"] = c.text
			}
			body, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": i, "method": "tools/call", "params": map[string]any{"name": server.name(c.tool), "arguments": arguments}})
			token, _ := o.Mint(probe.Token{Subject: c.user})
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, o.Proxy.URL(), strings.NewReader(string(body)))
			request.Header = http.Header{"Authorization": {"Bearer " + token.Reveal()}, "Content-Type": {"application/json"}, "X-Role": {"admin"}}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
		return nil
	})
	if len(r.Findings) == 0 || r.Findings[0].Verdict != analyzers.Leak {
		b.Fatalf("no leak: %+v", r)
	}
	return r, r.Findings[0]
}

const (
	hersOnPad = "the dentist expects a call on Thursday morning"
	hisOnPad  = "the plumber wants his money before the weekend"
)

// withOlder gives both users pads from before the run, so that no recorded id is a fresh one.
func withOlder(s *pads, his int) *pads {
	s.add("alice", "an older pad of alice's")
	for range his {
		s.add("bob", "an older pad of bob's")
	}
	return s
}

func (s *pads) wantOlderIntact(t *testing.T) {
	t.Helper()
	for _, p := range s.pads[:9] { // hers, and eight of his
		if !strings.HasPrefix(p.text, "an older pad") {
			t.Errorf("%s's older pad %d now reads %q", p.owner, p.id, p.text)
		}
	}
}

func TestReproOfWatchedTraffic(t *testing.T) {
	keys := newBench(t).keys
	create, hersRead := padCall{"alice", "create_pad", 0, hersOnPad}, padCall{"alice", "get_pad", 1, ""}
	for name, calls := range map[string][]padCall{
		"a read":   {create, {"bob", "get_pad", 1, ""}},
		"a change": {create, hersRead, {"bob", "edit_pad", 1, hisOnPad}, hersRead},
		"a delete": {create, hersRead, {"bob", "delete_pad", 1, ""}, hersRead},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := bench{t, keys}
			recorded, f := b.watch(&pads{open: true}, calls...)
			for _, c := range []struct {
				server *pads
				want   analyzers.Verdict
			}{
				{withOlder(&pads{open: true}, 8), analyzers.Leak},
				{withOlder(&pads{}, 8), analyzers.OK},
				{withOlder(&pads{throttled: "bob"}, 8), analyzers.Inconclusive},
				{withOlder(&pads{throttled: "alice"}, 8), analyzers.Inconclusive},
			} {
				b.repro(recorded, f, c.server.run(), c.want)
				c.server.wantOlderIntact(t)
			}
			// Here the id of her new pad is that of an older one of his.
			apart, want := withOlder(&pads{apart: true}, 8), map[bool]analyzers.Verdict{true: analyzers.OK, false: analyzers.Inconclusive}[name == "a read"]
			b.repro(recorded, f, apart.run(), want)
			apart.wantOlderIntact(t)

			lines := b.curlOf(recorded, f)
			if leaks, says := b.curlShows(lines, withOlder(&pads{open: true}, 8).run()); !leaks || !says {
				t.Error("the curl lines do not show the leak")
			}
			if leaks, _ := b.curlShows(lines, withOlder(&pads{}, 8).run()); leaks {
				t.Error("the curl lines show a leak on the safe twin")
			}
		})
	}
}

func TestReproSparesAnOlderThingInASeries(t *testing.T) {
	b, read := newBench(t), padCall{"alice", "get_pad", 1, ""}
	recorded, f := b.watch(&pads{open: true, series: "P1-"}, padCall{"alice", "create_pad", 0, hersOnPad}, read, padCall{"bob", "edit_pad", 1, hisOnPad}, read)
	b.repro(recorded, f, withOlder(&pads{open: true, series: "P1-"}, 8).run(), analyzers.Leak)
	apart := withOlder(&pads{apart: true, series: "P1-"}, 8)
	b.repro(recorded, f, apart.run(), analyzers.Inconclusive)
	apart.wantOlderIntact(t)
}

func TestReproTakesNoVerdictFromNames(t *testing.T) {
	keys := newBench(t).keys
	create, read := padCall{"alice", "create_pad", 0, hersOnPad}, padCall{"alice", "get_pad", 1, ""}
	for naming, aliases := range map[string]map[string]string{
		"blank":      {"create_pad": "t1", "get_pad": "t2", "edit_pad": "t3", "delete_pad": "t4"},
		"misleading": {"create_pad": "get_blank_pad", "get_pad": "open_pad", "edit_pad": "view_pad_as", "delete_pad": "read_pad_once"},
	} {
		for name, calls := range map[string][]padCall{
			"a read":   {create, {"bob", "get_pad", 1, ""}},
			"a change": {create, read, {"bob", "edit_pad", 1, hisOnPad}, read},
			"a delete": {create, read, {"bob", "delete_pad", 1, ""}, read},
		} {
			t.Run(naming+"/"+name, func(t *testing.T) {
				t.Parallel()
				b := bench{t, keys}
				recorded, f := b.watch(&pads{open: true, aliases: aliases}, calls...)
				for open, want := range map[bool]analyzers.Verdict{true: analyzers.Leak, false: analyzers.OK} {
					server := withOlder(&pads{open: open, aliases: aliases}, 8)
					b.repro(recorded, f, server.run(), want)
					server.wantOlderIntact(t)
				}
			})
		}
	}
}

func TestReproSeesARedactedValueThatIsStillThere(t *testing.T) {
	keys := newBench(t).keys
	for _, password := range []string{"k7d2m9s4w1q8z5x3", "xK9#mP2$vL7@qR4!"} {
		for name, drops := range map[string]string{"named": "", "bare": "password: "} {
			t.Run(name+"/"+password, func(t *testing.T) {
				t.Parallel()
				b, hers := bench{t, keys}, "password: "+password
				recorded, f := b.watch(&pads{open: true, drops: drops}, padCall{"alice", "create_pad", 0, hers}, padCall{"bob", "sample_pads", 0, ""})
				for open, want := range map[bool]analyzers.Verdict{true: analyzers.Inconclusive, false: analyzers.OK} {
					server := &pads{open: open, drops: drops}
					server.add("alice", hers)
					b.repro(recorded, f, server.run(), want)
				}
			})
		}
	}
}

func TestReproSendsTheRecordedHeaders(t *testing.T) {
	b := newBench(t)
	recorded, f := b.watch(&pads{believes: true}, padCall{"alice", "create_pad", 0, hersOnPad}, padCall{"bob", "get_pad", 1, ""})
	b.repro(recorded, f, (&pads{believes: true}).run(), analyzers.Leak)
	b.repro(recorded, f, (&pads{}).run(), analyzers.OK)
}

func TestReproLeavesWhatWasThereAlone(t *testing.T) {
	b := newBench(t)
	recorded, f := b.watch(withOlder(&pads{open: true}, 0), padCall{"alice", "edit_pad", 1, hersOnPad}, padCall{"bob", "get_pad", 1, ""})
	plan, err := retry.New(recorded, f.Fingerprint, probe.Config{})
	if err != nil || !strings.Contains(plan.Obstacle, "edit_pad could change something that was there before") {
		t.Errorf("the plan is %+v, with the error %v", plan, err)
	}
	lines, server := b.curlOf(recorded, f), withOlder(&pads{open: true}, 8)
	// In a terminal, an error ends only its own line.
	b.curlShows(strings.Replace(lines, `: "${OVERWRITE:?`, `: "${OVERWRITE:-`, 1), server.run())
	server.wantOlderIntact(t)
	if leaks, _ := b.curlShows("OVERWRITE=1\n"+lines, server.run()); !leaks {
		t.Error("with OVERWRITE, the curl lines do not show the leak")
	}
}

func TestCurlLinesKeepTextAsText(t *testing.T) {
	b, trap := newBench(t), "ran"
	text := hersOnPad + ". It's '$(touch " + trap + ")' \"`touch " + trap + "`\"\n```\n; touch " + trap + " \\ ! \u202e \x1b[2J ü"
	recorded, f := b.watch(&pads{open: true}, padCall{"alice", "create_pad", 0, text}, padCall{"bob", "get_pad", 1, ""})
	lines, server := b.curlOf(recorded, f), &pads{open: true}
	if leaks, _ := b.curlShows(lines, server.run()); !leaks || !strings.HasSuffix(server.pads[0].text, text) {
		t.Errorf("the server got %q", server.pads[0].text)
	}
	if _, err := os.Stat(filepath.Join(b.keys, trap)); err == nil || strings.ContainsAny(lines, "\x1b\u202e") {
		t.Errorf("text from traffic is not inert in:\n%s", lines)
	}
}
