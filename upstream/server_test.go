package upstream_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "sk-7Hq2mZx9Lw4Rt8Vb1Nc6"

type bench struct {
	*upstream.Server
	t               *testing.T
	rec             *traffic.Recorder
	events, replies chan *traffic.Event
}

func (b *bench) Observe(e *traffic.Event) {
	switch e.Kind {
	case traffic.KindUpstream, traffic.KindGap:
		b.events <- e
	case traffic.KindUpstreamReply:
		b.replies <- e
	}
}

func start(t *testing.T, options upstream.Options) *bench {
	t.Helper()
	b := &bench{t: t, events: make(chan *traffic.Event, 256), replies: make(chan *traffic.Event, 256)}
	var err error
	if b.rec, err = traffic.NewRecorder(traffic.Options{}, b); err != nil {
		t.Fatal(err)
	}
	options.Name, options.Recorder = "orders", b.rec
	if b.Server, err = upstream.Start(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		b.Close()
		b.rec.Close()
	})
	return b
}

// recorded returns the events since it was last called.
func (b *bench) recorded() (events []*traffic.Event) {
	b.rec.Flush()
	for len(b.events) > 0 {
		events = append(events, <-b.events)
	}
	return events
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send gives status 0 if the connection fails.
func (b *bench) send(method, path, body string, header ...string) reply {
	req, _ := http.NewRequestWithContext(b.t.Context(), method, b.URL()+path, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return reply{}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(data)}
}

func (b *bench) sendLater(method, path, body string) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- b.send(method, path, body) }()
	return done
}

func await[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(time.Minute):
		t.Fatal("still waiting after a minute")
	}
	return value
}

func TestAnswersAndRecordsAnyRESTCall(t *testing.T) {
	b := start(t, upstream.Options{})
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		got := b.send(method, "/v1//orders/../7?q=marker", `{"note":"hello"}`, "Authorization", "Bearer "+secret, "X-User", "alice")
		if got.status != 200 || !json.Valid([]byte(got.body)) {
			t.Fatalf("%s: %+v", method, got)
		}
		events := b.recorded()
		if len(events) != 1 {
			t.Fatalf("%s: %d events", method, len(events))
		}
		e := events[0]
		if e.Upstream != "orders" || e.Exchange == 0 || e.Method != method || e.Path != "/v1//orders/../7?q=marker" ||
			string(e.Body) != `{"note":"hello"}` || e.Headers["x-user"] != "alice" || e.Caller.Fingerprint != traffic.Fingerprint(secret) {
			t.Errorf("%s: %+v", method, e)
		}
	}
}

func TestRepliesHoldNoCredentialAndNoOtherCallersData(t *testing.T) {
	b := start(t, upstream.Options{})
	var seen string
	for _, body := range []string{
		`{"text":"alices-private-note ` + secret + `"}`,
		`{"jsonrpc":"2.0","id":"` + secret + `","method":"tools/call","params":{"name":"` + secret + `","arguments":{"query":"alices-private-note"}}}`,
		`{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"upstream://items/` + secret + `"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"` + secret + `"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"` + secret + `"}`,
		`{"jsonrpc":"2.0","id":1,"method":"resources/list"}`,
		``,
	} {
		got := b.send("POST", "/mcp?key="+secret, body, "Authorization", "Bearer "+secret)
		if got.status != 200 {
			t.Errorf("%s: %+v", body, got)
		}
		all, _ := json.Marshal(got.header)
		seen += string(all) + got.body
	}
	if strings.Contains(seen, secret) || strings.Contains(seen, "alices-private-note") {
		t.Errorf("the replies repeat the requests: %s", seen)
	}
	if events, _ := json.Marshal(b.recorded()); bytes.Contains(events, []byte(secret)) {
		t.Errorf("the events hold the credential: %s", events)
	}
}

func TestOAuthDiscoveryIsNoCallUnlessItCarriesACredential(t *testing.T) {
	b := start(t, upstream.Options{})
	const path = "/.well-known/oauth-protected-resource/mcp"
	if got := b.send("GET", path, ""); got.status != 404 || len(b.recorded()) != 0 {
		t.Errorf("anonymous discovery: status %d, or it was recorded", got.status)
	}
	if b.send("GET", path, "", "Authorization", "Bearer "+secret); len(b.recorded()) != 1 {
		t.Error("a credential went unrecorded")
	}
}

func TestDecodesBodies(t *testing.T) {
	b := start(t, upstream.Options{})
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(w, `{"q":"marker"}`)
	w.Close()
	b.send("POST", "/", zipped.String(), "Content-Encoding", "gzip")
	if events := b.recorded(); len(events) != 1 || string(events[0].Body) != `{"q":"marker"}` {
		t.Errorf("%+v", events)
	}
}

func TestUnreadableBodyPassesAsAGap(t *testing.T) {
	sizes := make(chan int64, 1)
	mock := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		sizes <- n
	}))
	defer mock.Close()
	b := start(t, upstream.Options{Forward: mock.URL})
	for coding, body := range map[string]string{"compress": "abc", "gzip": "not gzip", "identity": strings.Repeat("x", wire.MaxMessage+9)} {
		got := b.send("POST", "/", body, "Content-Encoding", coding, "Authorization", "Bearer "+secret)
		events := b.recorded()
		if got.status != 200 || await(t, sizes) != int64(len(body)) || len(events) != 2 || events[0].Caller == nil || events[1].Gap == nil {
			t.Errorf("%s: status %d, %d events", coding, got.status, len(events))
		}
	}
}

func TestHoldRecordsThenKeepsOneCallWaiting(t *testing.T) {
	b := start(t, upstream.Options{})
	arrived, release := b.Hold()
	b.send("POST", "/mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	b.send("DELETE", "/mcp", "", "Mcp-Session-Id", "s")
	b.send("GET", "/mcp", "", "Mcp-Session-Id", "s", "Accept", "text/event-stream")
	b.recorded()

	held := b.sendLater("GET", "/held", "")
	await(t, arrived)
	if events := b.recorded(); len(events) != 1 || events[0].Path != "/held" {
		t.Fatalf("when the call arrived: %+v", events)
	}
	if got := b.send("GET", "/other", ""); got.status != 200 || len(held) != 0 {
		t.Fatalf("the other call got %d, and %d held calls are done", got.status, len(held))
	}
	release()
	release()
	if got := await(t, held); got.status != 200 {
		t.Errorf("%+v", got)
	}
}

func TestReleaseDisarmsAnUnusedHold(t *testing.T) {
	b := start(t, upstream.Options{})
	unused, release := b.Hold()
	release()
	arrived, _ := b.Hold()
	held := b.sendLater("GET", "/", "")
	await(t, arrived)
	select {
	case <-unused:
		t.Error("a released hold caught a call")
	default:
	}
	b.Close()
	if got := await(t, held); got.status != 0 {
		t.Errorf("Close let the held call finish: %+v", got)
	}
}

func TestForwardsToAMock(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusFound)
		_, _ = io.WriteString(w, strings.Join([]string{r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("X-Forwarded-For"), string(body)}, "|"))
	}))
	defer mock.Close()
	b := start(t, upstream.Options{Forward: mock.URL + "/api"})
	got := b.send("POST", "/a%2Fb?x=1;y=2", "body", "Authorization", "Bearer "+secret, "X-Forwarded-For", "127.0.0.9")
	if want := "/api/a%2Fb?x=1;y=2|Bearer " + secret + "|127.0.0.9|body"; got.status != http.StatusFound || got.body != want {
		t.Errorf("got %+v, want the redirect with %q", got, want)
	}
	if events := b.recorded(); len(events) != 1 {
		t.Errorf("%d events", len(events))
	}
}

func TestForwardPassesAStreamOnAtOnce(t *testing.T) {
	left := make(chan struct{})
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first")
		http.NewResponseController(w).Flush()
		<-r.Context().Done()
		close(left)
	}))
	defer mock.Close()
	b := start(t, upstream.Options{Forward: mock.URL})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, b.URL(), nil)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(resp.Body, make([]byte, 5)); err != nil {
		t.Error(err)
	}
	resp.Body.Close()
	await(t, left)
}

func TestRecordsAMocksReplies(t *testing.T) {
	const sid = "f3a9c2e1b4d75a60c8e2"
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "sid="+sid)
		w.Header().Set("Content-Type", r.URL.Path[1:])
		w.(http.Flusher).Flush()
		_, _ = io.WriteString(w, "data: her-balance\n\n")
	}))
	defer mock.Close()
	b := start(t, upstream.Options{Forward: mock.URL})
	for _, kind := range []string{"application/json", "text/event-stream", "text/plain"} {
		if got := b.send("GET", "/"+kind, ""); got.body != "data: her-balance\n\n" || got.header.Get("Set-Cookie") != "sid="+sid {
			t.Errorf("%s: %+v", kind, got)
		}
		call, recorded := b.recorded()[0], ""
		for len(b.replies) > 0 {
			if e := <-b.replies; e.Exchange == call.Exchange {
				recorded += e.Headers["set-cookie"] + string(e.Body)
			}
		}
		if !strings.Contains(recorded, "her-balance") || !strings.Contains(recorded, traffic.Fingerprint(sid)) || strings.Contains(recorded, sid) {
			t.Errorf("%s was recorded as %s", kind, recorded)
		}
	}
}

func TestBrokenMockIsABadGateway(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer mock.Close()
	b := start(t, upstream.Options{Forward: mock.URL})
	if got := b.send("GET", "/", ""); got.status != 502 || !strings.Contains(got.body, "hint: ") || len(b.recorded()) != 1 {
		t.Errorf("%+v", got)
	}
}

func TestRefusesWebPages(t *testing.T) {
	b := start(t, upstream.Options{})
	for _, header := range [][]string{{"Origin", "https://site.example"}, {"Origin", "null"}, {"Host", "site.example"}, {"Sec-Fetch-Site", "cross-site"}} {
		if got := b.send("GET", "/", "", header...); got.status != 403 {
			t.Errorf("%v: status %d", header, got.status)
		}
	}
	// A link or a GET form would plant a call with no credential.
	if got := b.send("GET", "/", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"); got.status != 403 {
		t.Errorf("a link: status %d", got.status)
	}
	if events := b.recorded(); len(events) != 0 {
		t.Errorf("a web page put %d events into the run", len(events))
	}
}

func TestBadOptions(t *testing.T) {
	b := start(t, upstream.Options{})
	taken, _ := url.Parse(b.URL())
	for want, options := range map[string]upstream.Options{
		"Options.Recorder":     {},
		"cannot listen":        {Recorder: b.rec, Listen: taken.Host},
		"--allow-remote":       {Recorder: b.rec, Listen: "0.0.0.0:0"},
		"http:// or https://":  {Recorder: b.rec, Forward: "localhost:9100"},
		"nobody authorized it": {Recorder: b.rec, Forward: "http://mock.invalid"},
	} {
		_, err := upstream.Start(options)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "\nhint: ") {
			t.Errorf("got %v, want %q and a hint", err, want)
		}
	}
}
