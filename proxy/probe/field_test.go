package probe_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/upstream"
	"github.com/crosstalk/crosstalk/upstream/login"
)

const keyPrefix = "Bearer key-0123456789-"

// visit is one request to a server that has a habit in front of it.
type visit struct {
	http.ResponseWriter
	*http.Request
	gjson.Result
	// user is empty without a token.
	user, session string
}

func (v visit) method() string { return v.Get("method").Str }
func (v visit) tool() string   { return v.Get("params.name").Str }

func (v visit) argument(name string) string { return v.Get("params.arguments." + name).String() }

// answer replies with a result or an error, and reports that it has.
func (v visit) answer(key string, value object) bool {
	writeJSON(v, object{"jsonrpc": "2.0", "id": v.Get("id").Value(), key: value})
	return true
}

func (v visit) Header() http.Header { return v.ResponseWriter.Header() }

func (v visit) Write(p []byte) (int, error) { return v.ResponseWriter.Write(p) }

func (v visit) status(code int) bool {
	v.WriteHeader(code)
	return true
}

// habit lets a test answer some requests in place of the server.
func habit(next http.Handler, answered func(visit) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !answered(visit{w, r, gjson.ParseBytes(body), strings.TrimPrefix(r.Header.Get("Authorization"), keyPrefix), r.Header.Get("Mcp-Session-Id")}) {
			next.ServeHTTP(w, r)
		}
	})
}

func (r *rig) serve(handler http.Handler) *rig {
	server := httptest.NewServer(handler)
	r.t.Cleanup(server.Close)
	r.aim(server.URL + "/mcp")
	return r
}

func (s *memos) with(t *testing.T, answered func(visit) bool, probes string, classes ...string) *rig {
	return s.rig(t, probes, classes...).serve(habit(s, answered))
}

const (
	plainProbes = `probes:
  records:
    - create: {tool: put, arguments: {text: "{{marker}}"}}
      read: {tool: get, arguments: {id: "{{id}}"}}
`
	ordersProbes = "probes: {slow: [{tool: orders}]}"
)

func TestAdmissionWithNoMarker(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, says := range []string{"[]", "3 orders; permission: read"} {
		for toGuests, verdict := range map[string]analyzers.Verdict{says: analyzers.Leak, "Bitte zuerst anmelden": analyzers.OK} {
			run(says+"/"+string(verdict), func(t *testing.T) {
				(&memos{guests: true}).with(t, func(v visit) bool {
					if v.user == "" {
						return v.tool() != "" && v.answer("result", text(toGuests))
					}
					return v.tool() != "" && v.answer("result", text(says))
				}, ordersProbes, "admission").run().want(verdict, "admission/missing")
			})
		}
	}
}

func TestAnOutageIsNoRefusal(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for name, fail := range map[string]func(visit) bool{
		"locked": func(v visit) bool { return v.answer("error", object{"code": -32603, "message": "database is locked"}) },
		"throttled": func(v visit) bool {
			return v.answer("result", object{"isError": true, "content": text("Rate limit exceeded for this token")["content"]})
		},
	} {
		for class, tool := range map[string]string{"data": "get", "write": "edit"} {
			run(name+"/"+class, func(t *testing.T) {
				s, down := &memos{open: true}, false
				r := s.with(t, func(v visit) bool {
					s.mu.Lock()
					defer s.mu.Unlock()
					m := s.find(v.user, v.argument("id"), true)
					down = down || v.tool() == tool && m != nil && m.owner != v.user
					return (down && v.tool() == tool || class == "write" && v.tool() == "get" && m != nil && m.owner != v.user) && fail(v)
				}, plainProbes+`      update: {tool: edit, arguments: {id: "{{id}}", text: "{{marker}}"}}`, class)
				r.Quiet = 5 * time.Millisecond
				r.run().want(analyzers.Inconclusive)
			})
		}
	}
}

func TestASessionStandsInForAMissingToken(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for class, rule := range map[string]string{"admission": "admission/missing", "session": "session/anonymous"} {
		run(class, func(t *testing.T) {
			s := &memos{anySession: true}
			o := s.with(t, func(v visit) bool {
				s.mu.Lock()
				defer s.mu.Unlock()
				if known := s.sessions[v.session]; known != nil && v.user == "" {
					v.Request.Header.Set("Authorization", keyPrefix+known.user)
				}
				return false
			}, plainProbes, class).run().want(analyzers.Leak)
			if o.rule(rule) == analyzers.OK || o.rule("admission/missing") != analyzers.Leak && o.rule("session/anonymous") != analyzers.Leak {
				t.Error(o)
			}
		})
	}
}

func TestASessionKeepsItsFirstKey(t *testing.T) {
	t.Parallel()
	s, orders := &memos{loginOnOpen: true}, (*upstream.Server)(nil)
	r := s.with(t, func(v visit) bool {
		s.mu.Lock()
		known := s.sessions[v.session]
		s.mu.Unlock()
		if v.tool() == "" || known == nil {
			return false
		}
		call := must(http.NewRequest(http.MethodGet, orders.URL()+"/orders", nil))
		call.Close, call.Header["Authorization"] = true, []string{keyPrefix + known.user}
		if reply, err := http.DefaultClient.Do(call); err == nil {
			reply.Body.Close()
		}
		return v.answer("result", text("3 orders"))
	}, "probes: {delegation: [{tool: orders}]}", "session")
	orders = must(upstream.Start(upstream.Options{Name: "orders", Recorder: r.Recorder}))
	defer orders.Close()
	r.Upstreams = []probe.Holder{orders}
	r.run().want(analyzers.Leak, "session/borrowed", "delegation/bleed")
}

func TestACancelThatTakesAPollInterval(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	owners, cancelled := map[string]string{}, map[string]time.Time{}
	(&memos{revision: "2025-11-25"}).with(t, func(v visit) bool {
		mu.Lock()
		defer mu.Unlock()
		task := object{"taskId": v.Get("params.taskId").Str, "status": "working", "pollIntervalMs": 1000}
		switch id := v.Get("params.taskId").Str; {
		case v.tool() != "":
			task["taskId"] = fmt.Sprint("task-", len(owners))
			owners[fmt.Sprint(task["taskId"])] = v.user
			return v.answer("result", object{"task": task})
		case v.method() == "tasks/cancel":
			cancelled[id] = time.Now()
			return v.answer("result", object{})
		case id == "":
			return false
		case owners[id] != v.user:
			return v.answer("error", object{"code": -32602, "message": "no such task"})
		case !cancelled[id].IsZero() && time.Since(cancelled[id]) > time.Second:
			task["status"] = "cancelled"
		}
		return v.answer("result", task)
	}, "probes: {tasks: [{tool: export}]}", "task").run().want(analyzers.Leak, "task/change")
}

// everything returns the texts of a user's memos, or with "*" of all.
func (s *memos) everything(owner string) object {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []any{}
	for slot, m := range s.store {
		if m.owner == owner || owner == "*" {
			all = append(all, object{"uri": "memo://m/" + slot[1], "name": m.text})
		}
	}
	return object{"resources": all}
}

func TestLists(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	for _, leaky := range []bool{true, false} {
		verdict := map[bool]analyzers.Verdict{true: analyzers.Leak, false: analyzers.OK}[leaky]
		run("an empty cursor/"+string(verdict), func(t *testing.T) {
			s := &memos{}
			s.with(t, func(v visit) bool {
				page := s.everything(v.user)
				if page["nextCursor"] = ""; leaky && v.Get("params.cursor").Exists() {
					page = s.everything("*")
				}
				return v.method() == "resources/list" && v.answer("result", page)
			}, plainProbes, "listing").run().want(verdict, "listing/items")
		})
		run("a search that names an owner/"+string(verdict), func(t *testing.T) {
			s := &memos{}
			s.with(t, func(v visit) bool {
				if v.tool() == "find" && !leaky && v.argument("owner") != v.user {
					return v.status(http.StatusForbidden)
				}
				return v.tool() == "find" && v.answer("result", object{"structuredContent": s.everything(v.argument("owner"))})
			}, plainProbes+`      search: {tool: find, arguments: {q: "{{marker}}", owner: "{{subject}}"}}`, "listing").run().want(verdict, "listing/items")
		})
	}
	run("a list of one user's organization", func(t *testing.T) {
		s := &memos{}
		s.with(t, func(v visit) bool {
			return v.tool() == "all" && (v.user != "alice" && v.status(http.StatusForbidden) || v.answer("result", object{"structuredContent": s.everything(v.user)}))
		}, plainProbes+"      list: {tool: all, arguments: {org: acme}}").run().want(analyzers.OK, "listing/items")
	})
	run("a write leaves a file of the same name", func(t *testing.T) {
		s := &memos{naming: "key"}
		s.with(t, func(v visit) bool {
			return v.tool() == "all" && v.answer("result", object{"structuredContent": s.everything(v.user)})
		}, strings.Replace(plainProbes, "{text:", `{id: "{{id}}", text:`, 1)+"      list: {tool: all}").run().want(analyzers.OK, "listing/items", "write/update")
	})
}

func TestSlowBodies(t *testing.T) {
	t.Parallel()
	s := &memos{}
	r := s.rig(t, plainProbes, "response").impatient()
	var current atomic.Pointer[chan []byte]
	r.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own, start := make(chan []byte, 8), time.Now()
		current.Store(&own)
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		// A body that comes with its headers is handled before the next request.
		if time.Since(start) < 10*time.Millisecond {
			s.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		s.ServeHTTP(reply, r)
		*current.Load() <- reply.Body.Bytes()
		select {
		case first := <-own:
			writeJSON(w, json.RawMessage(first))
		case <-r.Context().Done():
		}
	})).run().want(analyzers.Leak, "response/reply")
}

func TestSessionsThatExpire(t *testing.T) {
	t.Parallel()
	var used sync.Map
	(&memos{naming: "none"}).with(t, func(v visit) bool {
		if last, ok := used.Load(v.session); ok && v.session != "" && time.Since(last.(time.Time)) > 700*time.Millisecond {
			v.Header().Set("Content-Type", "application/json")
			return v.status(http.StatusNotFound) && v.answer("error", object{"code": -32001, "message": "Session not found"})
		}
		if v.tool() == "put" {
			time.Sleep(500 * time.Millisecond) // the server's own work
		}
		used.Store(v.session, time.Now())
		return false
	}, oneMemoProbes, "write").run().want(analyzers.OK, "write/update")
}

func TestOneEndpointForAll(t *testing.T) {
	t.Parallel()
	s := &memos{}
	var streams sync.Map
	s.with(t, func(v visit) bool {
		switch stream, open := streams.Load(v.user); {
		case v.user == "":
			v.status(http.StatusUnauthorized)
		case v.Method == http.MethodGet:
			events := make(chan object, 8)
			streams.Store(v.user, events)
			v.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(v, "event: endpoint\ndata: /messages\n\n")
			for writeEvent(v.ResponseWriter, "", nil); v.Context().Err() == nil; {
				select {
				case event := <-events:
					writeEvent(v.ResponseWriter, "", event)
				case <-v.Context().Done():
				}
			}
		case v.URL.Path != "/messages" || !open:
			v.status(http.StatusMethodNotAllowed)
		default:
			s.mu.Lock()
			defer s.mu.Unlock()
			result := s.handle(newSession(v.user), v.Result)
			if v.method() == "initialize" {
				result = object{"protocolVersion": "2024-11-05", "capabilities": object{"tools": object{}}}
			}
			if v.status(http.StatusAccepted); v.Get("id").Exists() {
				stream.(chan object) <- object{"jsonrpc": "2.0", "id": v.Get("id").Value(), "result": result}
			}
		}
		return true
	}, plainProbes).run().want(analyzers.OK, "data/read").saying("no session ids")
}

func TestATokenThatHasOnlyJustExpired(t *testing.T) {
	t.Parallel()
	signer := practiceRig(t, practice.Options{})
	token := must(signer.login.Mint(login.Token{Subject: "alice", Lifetime: -10 * time.Second})).Reveal()
	r := (&memos{}).with(t, func(v visit) bool {
		if v.user == "Bearer "+token {
			v.Request.Header.Set("Authorization", keyPrefix+"alice")
		}
		return false
	}, plainProbes, "admission")
	r.Identities[0].Claims.Issuer = signer.login.Issuer("main")
	r.Admission.Expired = probe.StaticToken(token)
	r.run().want(analyzers.Inconclusive, "admission/expired")
}

func TestHandshakesAndNames(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	run("a name with a plus", func(t *testing.T) {
		r := (&memos{}).rig(t, plainProbes, "data")
		r.Identities[1].Name = "qa+bob"
		r.run().want(analyzers.OK, "data/read")
	})
	run("a ping on the GET stream", func(t *testing.T) {
		s, pongs := &memos{}, make(chan struct{}, 1)
		s.with(t, func(v visit) bool {
			if v.Get("id").Str == "alive?" {
				pongs <- struct{}{}
				return v.status(http.StatusAccepted)
			}
			if v.tool() == "" {
				return false
			}
			s.mu.Lock()
			stream := s.sessions[v.session].stream
			s.mu.Unlock()
			select {
			case stream <- object{"jsonrpc": "2.0", "id": "alive?", "method": "ping"}:
				<-pongs
				return false
			default:
				return v.status(http.StatusNotFound)
			}
		}, plainProbes+"  quiet: 1s", "data").run().want(analyzers.OK, "data/read")
	})
	run("an unknown capability", func(t *testing.T) {
		(&memos{}).with(t, func(v visit) bool {
			return v.Get("params.capabilities.elicitation").Exists() && v.answer("error", object{"code": -32603, "message": "unknown field"})
		}, plainProbes, "data").run().want(analyzers.OK, "data/read")
	})
	run("no protocolVersion", func(t *testing.T) {
		o := (&memos{}).with(t, func(v visit) bool {
			return v.method() == "initialize" && v.answer("result", object{"capabilities": object{}}) || v.status(http.StatusNotFound)
		}, plainProbes, "data").run().want(analyzers.Inconclusive)
		if o.saying("protocolVersion"); strings.Contains(o.String(), "404") {
			t.Error(o)
		}
	})
	run("no subscriptions, and none asked for", func(t *testing.T) {
		(&memos{noStream: true}).rig(t, memoProbes).run().want(analyzers.OK, "data/read").saying("no subscriptions")
	})
	run("no tasks in the config", func(t *testing.T) {
		o := (&memos{}).rig(t, plainProbes, "data", "task").run().want(analyzers.Inconclusive)
		if !slices.ContainsFunc(o.Doubts, func(d analyzers.Doubt) bool { return strings.Contains(d.Fix, "probes.tasks") }) {
			t.Error(o)
		}
	})
}

func TestRecordsThatExistAlready(t *testing.T) {
	const probes = `probes:
  records:
    - id: "{{values.memo}}"
      read: {tool: get, arguments: {id: "{{id}}"}}
      update: {tool: edit, arguments: {id: "{{id}}", text: "{{marker}}"}}
      delete: {tool: drop, arguments: {id: "{{id}}"}}
      search: {tool: find, arguments: {text: "{{marker}}"}}
`
	long := []string{"The merger closes on the ninth of March.", "Remember to water the plants in the hall."}
	run, wait := sideBySide(t)
	defer wait()
	for name, c := range map[string]struct {
		open    bool
		texts   []string
		verdict analyzers.Verdict
	}{
		"checked":           {false, long, analyzers.OK},
		"open":              {true, long, analyzers.Leak},
		"nothing to follow": {true, []string{"milk", "eggs"}, analyzers.Inconclusive},
	} {
		run(name, func(t *testing.T) {
			s := &memos{naming: "count", open: c.open}
			r := s.rig(t, probes)
			for i, id := range r.Identities {
				s.put(id.Name, "", c.texts[i])
				r.Identities[i].Values = object{"memo": i + 1}
			}
			r.run().want(c.verdict, "data/read")
			if slices.ContainsFunc(s.calls, func(tool string) bool { return tool != "get" && tool != "find" }) {
				t.Errorf("called %v", s.calls)
			}
		})
	}
}
