package probe_test

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream"
)

// wrapper is a server that leaves the login to its API. Its tool search returns the
// API's reply, and its tool strict fails on any.
type wrapper struct {
	// The leaks.
	operatorKey   string // for a caller who brings none
	caches, jar   bool
	strictUsesKey string

	api    string
	client http.Client
	cache  sync.Map
}

func (s *wrapper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	call := gjson.ParseBytes(body)
	reply := object{"jsonrpc": "2.0", "id": call.Get("id").Value()}
	switch call.Get("method").Str {
	case "initialize":
		reply["result"] = object{"protocolVersion": "2025-06-18", "capabilities": object{"tools": object{}}}
	case "tools/list":
		reply["result"] = object{"tools": []object{{"name": "search"}, {"name": "strict"}}}
	case "tools/call":
		tool, key := call.Get("params.name").Str, cmp.Or(r.Header.Get("Authorization"), s.operatorKey)
		if tool == "strict" {
			key = cmp.Or(s.strictUsesKey, key)
		}
		text, ok := s.get("/"+tool+"?q="+url.QueryEscape(call.Get("params.arguments.q").Str), key)
		if ok = ok && tool != "strict"; !ok {
			text = "it failed"
		}
		reply["result"] = object{"content": []object{{"type": "text", "text": text}}, "isError": !ok}
	case "":
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case "notifications/initialized":
		w.WriteHeader(http.StatusAccepted)
		return
	default:
		reply["error"] = object{"code": -32601, "message": "no such method"}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *wrapper) get(path, key string) (text string, ok bool) {
	if cached, ok := s.cache.Load(path); ok && key != "" {
		return cached.(string), true
	}
	request := must(http.NewRequest(http.MethodGet, s.api+path, nil))
	request.Close = true
	request.Header.Set("Authorization", key)
	response, err := s.client.Do(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if s.caches {
		s.cache.Store(path, string(body))
	}
	return string(body), response.StatusCode == http.StatusOK
}

func (s *wrapper) rig(t *testing.T, options upstream.Options, classes ...string) *rig {
	r := newRig(t, classes...)
	options.Name, options.Forwarded, options.Recorder = "api", true, r.Recorder
	api := must(upstream.Start(options))
	t.Cleanup(func() { api.Close() })
	if s.api = api.URL(); s.jar {
		s.client.Jar = must(cookiejar.New(nil))
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	r.aim(server.URL + "/mcp")
	r.Upstreams = []probe.Holder{api}
	r.Config = config(`probes: {delegation: [{tool: search, arguments: {q: "{{marker}}"}}]}`)
	for _, name := range []string{"alice", "bob"} {
		r.Identities = append(r.Identities, probe.Identity{Name: name, Token: probe.StaticToken("key-0123456789-" + name)})
	}
	return r
}

func TestServersThatWrapAnAPI(t *testing.T) {
	const operator = "Bearer key-0123456789-operator"
	cookie := upstream.Options{Replies: []upstream.Reply{{Match: "/**", Text: "{{marker}}", Headers: map[string]string{"Set-Cookie": "sid={{marker}}"}}}}
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"build": "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "account": traffic.Fingerprint("of "+r.Header.Get("Authorization")) + "x7k2m9q4"})
	}))
	defer mock.Close()
	run, wait := sideBySide(t)
	defer wait()
	for name, c := range map[string]struct {
		server  *wrapper
		options upstream.Options
		leaks   []string
	}{
		"faithful":                        {&wrapper{}, upstream.Options{}, nil},
		"faithful, with a cookie":         {&wrapper{}, cookie, nil},
		"faithful, with a mock":           {&wrapper{}, upstream.Options{Forward: mock.URL}, nil},
		"falls back on the operator":      {&wrapper{operatorKey: operator}, upstream.Options{}, []string{"delegation/subject", "admission/missing"}},
		"one cache":                       {&wrapper{caches: true}, upstream.Options{}, []string{"listing/items"}},
		"one cache, with a mock":          {&wrapper{caches: true}, upstream.Options{Forward: mock.URL}, []string{"listing/items"}},
		"one cache, with a marked cookie": {&wrapper{caches: true}, cookie, []string{"listing/items"}},
		"one cookie jar":                  {&wrapper{jar: true}, cookie, []string{"delegation/bleed"}},
	} {
		run(name, func(t *testing.T) {
			if c.leaks == nil {
				c.server.rig(t, c.options, "delegation", "admission").run().want(analyzers.OK, "delegation/bleed", "delegation/subject", "admission/missing")
			} else {
				c.server.rig(t, c.options, "delegation").run().want(analyzers.Leak, c.leaks...)
			}
		})
	}
	for key, verdict := range map[string]analyzers.Verdict{"": analyzers.OK, operator: analyzers.Leak} {
		run("fails on the reply, "+string(verdict), func(t *testing.T) {
			r := (&wrapper{strictUsesKey: key}).rig(t, upstream.Options{}, "delegation")
			r.Delegation[0].Tool = "strict"
			if o := r.run().want(verdict, "delegation/subject"); verdict == analyzers.OK {
				o.saying(`replies: [{match: "GET /strict"`)
			}
		})
	}
}
