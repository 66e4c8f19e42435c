package probe_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

var (
	users = []probe.Identity{
		{Name: "alice", Token: probe.StaticToken("key-0123456789-alice")},
		{Name: "bob", Token: probe.StaticToken("key-0123456789-bob")},
	}
	calls = probe.Config{Records: []probe.Record{{
		Create: probe.Call{Tool: "put", Arguments: map[string]any{"text": "{{marker}}"}, ID: "structuredContent.id"},
		Read:   &probe.Call{Tool: "get", Arguments: map[string]any{"id": "{{id}}"}},
	}}}
)

// This wires analyzers, a proxy and a probe in front of a server that looks
// records up by their id alone. must panics on an error.
func Example() {
	server := httptest.NewServer((&memos{open: true}).ready())
	defer server.Close()

	audit := analyzers.New(analyzers.Options{})
	rec := must(traffic.NewRecorder(traffic.Options{}, audit))
	tap := must(proxy.Start(proxy.Options{Target: server.URL, Recorder: rec}))
	err := probe.Run(context.Background(), probe.Options{Proxy: tap, Recorder: rec, Identities: users, Config: calls, Classes: []string{"data"}})
	if err != nil {
		log.Panic(err)
	}
	tap.Close()
	rec.Close()

	result := audit.Result()
	fmt.Println(result.Verdict, result.Findings[0].Rule)
	// Output: leak data/read
}

// An analyzer of your own sees every event, and its rule is reported like the
// built-in ones. This one knows a word that only alice may be told.
func Example_analyzer() {
	alice := traffic.Identity{Subject: "alice"}
	codename := analyzers.Analyzer{
		Rule: rules.Rule{ID: "acme/codename", Holds: "only alice is told the codename", Fix: "keep it out of the tool list"},
		Observe: func(p *analyzers.Pass) {
			if kind := p.Event.Kind; kind != traffic.KindResponse && kind != traffic.KindMessage {
				return
			}
			p.Checked()
			if p.Caller != alice && bytes.Contains(p.Event.Body, []byte("wipe")) {
				p.Report(alice, p.Caller.Subject+" was told the codename")
			}
		},
	}

	server := httptest.NewServer((&memos{}).ready())
	defer server.Close()
	audit := analyzers.New(analyzers.Options{Extra: []analyzers.Analyzer{codename}})
	rec := must(traffic.NewRecorder(traffic.Options{}, audit))
	tap := must(proxy.Start(proxy.Options{Target: server.URL, Recorder: rec}))
	err := probe.Run(context.Background(), probe.Options{Proxy: tap, Recorder: rec, Identities: users, Config: calls, Classes: []string{"listing"}})
	if err != nil {
		log.Panic(err)
	}
	tap.Close()
	rec.Close()

	for _, finding := range audit.Result().Findings {
		fmt.Println(finding.Rule+":", finding.Summary)
	}
	// Output: acme/codename: bob was told the codename
}
