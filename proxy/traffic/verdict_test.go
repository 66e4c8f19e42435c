package traffic_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// step is one tool call: who makes it, with what, and what comes back.
type step struct {
	user, arguments, result string
	// header goes with the request and setCookie with the reply. Upstream is the URL of a call that it causes.
	header              http.Header
	setCookie, upstream string
}

func tokenOf(user string) string { return "token-of-" + user + "-" + traffic.Fingerprint(user) }

func leaksIn(t *testing.T, policy string, steps ...step) (rules []string) {
	audit := analyzers.New(analyzers.Options{})
	r, err := traffic.NewRecorder(traffic.Options{Run: traffic.Run{Policy: []byte(policy)}}, audit)
	if err != nil {
		t.Fatal(err)
	}
	for i, s := range steps {
		r.Label(traffic.NewSecret(tokenOf(s.user)), s.user, traffic.Identity{})
		header := http.Header{"Authorization": {"Bearer " + tokenOf(s.user)}}
		for name, values := range s.header {
			header[name] = values
		}
		request := r.Describe(traffic.KindRequest, http.MethodPost, &url.URL{Path: "/mcp"}, header,
			fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"tool%[1]d","arguments":%s}}`, i, s.arguments))
		exchange := r.NextExchange()
		request.Exchange = exchange
		r.Record(request)
		if u, _ := url.Parse(s.upstream); s.upstream != "" {
			call := r.Describe(traffic.KindUpstream, http.MethodGet, u, s.header, nil)
			call.Exchange, call.Upstream = r.NextExchange(), "api"
			r.Record(call)
		}
		reply := r.DescribeResponse(http.StatusOK, http.Header{"Set-Cookie": {s.setCookie}},
			fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"result":{"content":[],"structuredContent":%s}}`, i, s.result))
		reply.Exchange, reply.Done = exchange, true
		r.Record(reply)
	}
	r.Close()
	for _, f := range audit.Result().Findings {
		if f.Verdict == analyzers.Leak {
			rules = append(rules, f.Rule)
		}
	}
	return rules
}

func TestRedactionChangesNoVerdict(t *testing.T) {
	const private, shared = `{"sharing":{"default":"private"}}`, `{"upstreams":{"api":{"credential":"shared"}}}`
	key := traffic.Fingerprint("a") + traffic.Fingerprint("b")
	segment := base64.RawURLEncoding.EncodeToString
	actor := segment([]byte(`{"alg":"RS256"}`)) + "." + segment([]byte(`{"sub":"agent"}`)) + ".c2ln"
	crossing := func(saved, read string) []step {
		return []step{{user: "alice", arguments: fmt.Sprintf(saved, key), result: "{}"}, {user: "bob", arguments: "{}", result: fmt.Sprintf(read, key)}}
	}
	calling := func(upstream string, header http.Header) []step {
		return []step{{user: "alice", arguments: "{}", result: "{}", upstream: upstream, header: header}, {user: "bob", arguments: "{}", result: "{}", upstream: upstream}}
	}
	for name, c := range map[string]struct {
		policy string
		steps  []step
		want   []string
	}{
		"clear, then named":        {private, crossing(`{"value":"%s"}`, `{"apiKey":"%s"}`), []string{"data/read"}},
		"clear, then after Bearer": {private, crossing(`{"value":"%s"}`, `{"text":"Bearer %s"}`), []string{"data/read"}},
		"named, then unnamed":      {private, crossing(`{"password":"%s"}`, `{"text":"it is %s"}`), []string{"data/read"}},
		"a part, in the clear":     {private, crossing(`{"secret":"my note says %s today"}`, `{"text":"%s"}`), []string{"data/read"}},
		"with a prefix":            {private, crossing(`{"value":"sk-%s"}`, `{"text":"sk-%s"}`), []string{"data/read"}},
		"another key":              {private, crossing(`{"apiKey":"%s"}`, `{"apiKey":"%.8sq7w8e9r0t1y2u3"}`), nil},
		"a common password":        {private, crossing(`{"password":"hunter22","n":"%s"}`, `{"password":"hunter22%.0s"}`), nil},
		"made for her": {private, []step{
			{user: "alice", arguments: `{"title":"the minutes of the board"}`, result: `{"share_token":"` + key + `"}`},
			{user: "bob", arguments: "{}", result: `{"share_token":"` + key + `"}`},
		}, []string{"data/read"}},
		"an error that repeats what he sent": {private, []step{
			{user: "alice", arguments: `{"value":"` + key + `"}`, result: "{}"},
			{user: "bob", arguments: `{"value":"` + key + `"}`, result: `{"error":"invalid token: ` + key + `"}`},
		}, nil},
		"shown to both": {private, []step{
			{user: "alice", arguments: "{}", result: `{"token":"0x` + key + `"}`}, {user: "bob", arguments: "{}", result: `{"token":"0x` + key + `"}`},
		}, nil},
		"her token in his cookie": {private, []step{
			{user: "alice", arguments: "{}", result: "{}"}, {user: "bob", arguments: "{}", result: "{}", setCookie: "t=" + tokenOf("alice")},
		}, []string{"credential/caller"}},
		"an upstream key in the query": {shared, calling("/v1?key="+key, nil), nil},
		"an actor token passed on":     {shared, calling("/v1?key="+key, http.Header{"X-Actor-Token": {actor}}), []string{"delegation/passthrough"}},
		"a further key passed on":      {shared, calling("/v1?key="+key, http.Header{"X-Api-Key": {traffic.Fingerprint("c")}}), []string{"delegation/passthrough"}},
	} {
		if got := leaksIn(t, c.policy, c.steps...); !slices.Equal(got, c.want) {
			t.Errorf("%s: the leaks are %v, want %v", name, got, c.want)
		}
	}
}
