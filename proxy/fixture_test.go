package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/crosstalk/crosstalk/internal/guard"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func TestMain(m *testing.M) {
	if role := os.Getenv("STDIO_ROLE"); role != "" {
		stdioServer(role)
		return
	}
	goleak.VerifyTestMain(m)
}

const (
	patience = 60 * time.Second
	ping     = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	pong     = `{"jsonrpc":"2.0","id":1,"result":{}}`
)

// watch collects the events and the log of a run.
type watch struct {
	t   testing.TB
	rec *traffic.Recorder

	mu      sync.Mutex
	events  []*traffic.Event
	log     bytes.Buffer
	changed chan struct{}
}

func newWatch(t testing.TB) *watch {
	w := &watch{t: t, changed: make(chan struct{}, 1)}
	var err error
	w.rec, err = traffic.NewRecorder(traffic.Options{Log: zerolog.New(w)}, w)
	must(t, err)
	t.Cleanup(func() { w.rec.Close() })
	return w
}

func (w *watch) Observe(e *traffic.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *watch) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(b)
}

func (w *watch) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

// all returns the events of a kind, or of every kind, recorded so far.
func (w *watch) all(kind traffic.Kind) (events []*traffic.Event) {
	w.rec.Flush()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.events[1:] {
		if kind == "" || e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// next waits for the first event of a kind.
func (w *watch) next(kind traffic.Kind) *traffic.Event {
	w.t.Helper()
	for len(w.all(kind)) == 0 {
		receive(w.t, w.changed)
	}
	return w.all(kind)[0]
}

// want checks the kinds of all events so far, with the cause of each close.
func (w *watch) want(shape string) {
	w.t.Helper()
	var got []string
	for _, e := range w.all("") {
		got = append(got, strings.TrimSuffix(string(e.Kind)+":"+string(e.Cause), ":"))
	}
	if strings.Join(got, " ") != shape {
		w.t.Fatalf("events are %q, want %q\n%s", got, shape, w.logged())
	}
}

func (w *watch) everything() string {
	events, err := json.Marshal(w.all(""))
	must(w.t, err)
	return string(events) + w.logged()
}

// rig is a server, a proxy in front of it and a client that goes through it.
type rig struct {
	*watch
	server *httptest.Server
	proxy  *Proxy
	client *http.Client
	base   string // the server's origin as the client dials it
}

var modes = []string{"reverse", "forward", "connect", "tls", "h2"}

func inEveryMode(t *testing.T, test func(t *testing.T, mode string)) {
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) { test(t, mode) })
	}
}

func newRig(t testing.TB, mode string, handler http.HandlerFunc) *rig {
	r := &rig{watch: newWatch(t), server: httptest.NewUnstartedServer(handler)}
	opts := Options{Recorder: r.rec, Log: zerolog.New(r.watch)}
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}
	if mode == "tls" || mode == "h2" {
		r.server.EnableHTTP2, transport.ForceAttemptHTTP2 = mode == "h2", mode == "h2"
		r.server.StartTLS()
		opts.RootCAs = x509.NewCertPool()
		opts.RootCAs.AddCert(r.server.Certificate())
		var err error
		opts.CA, err = LoadCA(t.TempDir())
		must(t, err)
		transport.TLSClientConfig = trusting(opts.CA)
	} else {
		r.server.Start()
	}
	t.Cleanup(r.server.Close)
	opts.Target = r.server.URL + "/mcp"
	r.proxy = startProxy(t, opts, guard.Options{})

	r.base, r.client = r.server.URL, &http.Client{Transport: transport, Timeout: patience}
	switch mode {
	case "reverse":
		r.base = "http://" + r.proxy.Addr()
	case "connect":
		// As undici does, even for http URLs.
		transport.DialContext = func(_ context.Context, _, addr string) (net.Conn, error) {
			conn := dial(t, r.proxy, "CONNECT "+addr+" HTTP/1.1\r\nHost: "+addr+"\r\n\r\n")
			_, err := io.ReadFull(conn, make([]byte, len(established)))
			return conn, err
		}
	default:
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: r.proxy.Addr()})
	}
	t.Cleanup(transport.CloseIdleConnections)
	return r
}

func startProxy(t testing.TB, opts Options, network guard.Options) *Proxy {
	p, err := start(opts, network, patience)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func trusting(ca *CA) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM())
	return &tls.Config{RootCAs: roots}
}

// reply is a response whose body is closed with the test.
type reply struct{ *http.Response }

func (r *rig) try(method, path, body string, headers ...string) (reply, error) {
	req, err := http.NewRequest(method, r.base+path, strings.NewReader(body))
	must(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := r.client.Do(req)
	if err == nil {
		r.t.Cleanup(func() { resp.Body.Close() })
	}
	return reply{resp}, err
}

func (r *rig) do(method, path, body string, headers ...string) reply {
	r.t.Helper()
	resp, err := r.try(method, path, body, headers...)
	must(r.t, err)
	return resp
}

func (r *rig) post(body string, headers ...string) reply {
	r.t.Helper()
	return r.do(http.MethodPost, "/mcp", body, headers...)
}

func (r *rig) listen(headers ...string) reply {
	r.t.Helper()
	return r.do(http.MethodGet, "/mcp", "", append(headers, "Accept", "text/event-stream")...)
}

func (r reply) text(t testing.TB) string {
	t.Helper()
	body, err := io.ReadAll(r.Body)
	must(t, err)
	return string(body)
}

// expect reads exactly the given text.
func expect(t testing.TB, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	must(t, err)
	equal(t, string(got), want)
}

// dial opens a raw connection to the proxy and sends text.
func dial(t testing.TB, p *Proxy, text string) net.Conn {
	conn, err := net.Dial("tcp", p.Addr())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	return conn
}

func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, pong)
}

// flush writes to a stream at once.
func flush(w http.ResponseWriter, text string) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %.2000q", part, text)
		}
	}
}
