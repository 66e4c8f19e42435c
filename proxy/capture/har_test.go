package capture

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	callBody  = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_note"}}`
	replyBody = `{"jsonrpc":"2.0","id":1,"result":{"text":"café"}}`
)

func token(subject string) string {
	part := base64.RawURLEncoding.EncodeToString
	return part([]byte(`{"alg":"HS256"}`)) + "." + part([]byte(`{"iss":"https://login.test","sub":"`+subject+`"}`)) + "." + part([]byte("the signature of "+subject))
}

type obj map[string]any

// set stores a value at a dotted path.
func (o obj) set(path string, value any) obj {
	if key, rest, nested := strings.Cut(path, "."); nested {
		o[key].(obj).set(rest, value)
	} else {
		o[key] = value
	}
	return o
}

func (o obj) at(ms int) obj {
	return o.set("startedDateTime", epoch.Add(time.Duration(ms)*time.Millisecond).Format(time.RFC3339Nano))
}

func pairs(namesAndValues ...string) (list []obj) {
	for i := 0; i < len(namesAndValues); i += 2 {
		list = append(list, obj{"name": namesAndValues[i], "value": namesAndValues[i+1]})
	}
	return list
}

// call is a tool call that takes 10 ms.
func call(subject string) obj {
	return obj{
		"time": 10, "timings": obj{"dns": -1, "send": 1, "wait": 4, "receive": 5},
		"request": obj{
			"method": "POST", "url": "http://127.0.0.1:8000/mcp", "bodySize": -1,
			"headers":  pairs("Authorization", "Bearer "+token(subject), "Accept", "application/json, text/event-stream"),
			"postData": obj{"mimeType": "application/json", "text": callBody},
		},
		"response": obj{"status": 200, "content": obj{"size": -1, "mimeType": "application/json", "text": replyBody}},
	}.at(0)
}

// listen is a GET stream that lasts a second.
func listen(subject, text string) obj {
	return call(subject).set("request.method", "GET").set("request.postData", nil).set("time", 1000).set("timings.receive", 995).
		set("response.content", obj{"mimeType": "text/event-stream; charset=utf-8", "text": text})
}

func har(entries ...obj) string {
	b, _ := json.MarshalIndent(obj{"log": obj{"creator": obj{"name": "test"}, "entries": append([]obj{}, entries...), "version": "1.2"}}, "", " ")
	return string(b) + "\n"
}

func TestHARExchange(t *testing.T) {
	got := read(t, har(call("alice").set("response.headers", pairs("mcp-session-id", "session-0123456789"))))
	if got.kinds() != "start request response end" || got[0].Run.Target != "http://127.0.0.1:8000/mcp" {
		t.Fatalf("got %s", show(got))
	}
	request, response := got[1], got[2]
	if request.Caller.Identity != alice.Identity || string(request.Body) != callBody || request.Time != epoch || request.Seq != 2 {
		t.Errorf("the request is %s", show(request))
	}
	if response.Exchange != request.Exchange || !response.Done || string(response.Body) != replyBody || response.Session == "" || response.Time.Sub(epoch) != 10*time.Millisecond {
		t.Errorf("the response is %s", show(response))
	}
}

func TestHARHabitsChangeNothing(t *testing.T) {
	b64 := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	gzipHeader := pairs("content-encoding", "gzip")
	other := func(url, body string) obj {
		return call("bob").set("request.url", url).set("request.postData.text", body)
	}
	want := read(t, har(call("alice")))
	for name, entries := range map[string][]obj{
		"HTTP/2 headers":          {call("alice").set("request.headers", pairs(":authority", "127.0.0.1:8000", "AUTHORIZATION", "bearer "+token("alice")))},
		"base64":                  {call("alice").set("response.content.encoding", "base64").set("response.content.text", b64(replyBody))},
		"coding already undone":   {call("alice").set("response.headers", gzipHeader)},
		"coding not undone":       {call("alice").set("response.headers", gzipHeader).set("response.content.encoding", "base64").set("response.content.text", b64(gzipped(replyBody)))},
		"size of another form":    {call("alice").set("response.content.size", 9999)},
		"no total time":           {call("alice").set("time", -1)},
		"another zone":            {call("alice").set("startedDateTime", "2026-03-01T13:00:00.000+0100")},
		"space in the time":       {call("alice").set("startedDateTime", "2026-03-01 12:00:00+00:00")},
		"status as text":          {call("alice").set("response.status", "200")},
		"another header redacted": {call("alice").set("response.headers", pairs("Set-Cookie", "REDACTED"))},
		"a page's other requests": {
			call("alice"),
			call("bob").set("request.method", "OPTIONS"),
			call("bob").set("request.method", "GET").set("request.headers", nil).set("request.url", "http://127.0.0.1:8000/100%.png").set("startedDateTime", ""),
			other("https://model.test/v1/messages", `{"stream":true}`),
			other("https://chain.test/", `{"jsonrpc":"2.0","id":1,"method":"eth_call"}`),
		},
	} {
		if got := read(t, har(entries...)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s", name, show(got))
		}
	}
}

func TestHARIsPutInOrderOfTime(t *testing.T) {
	// Entries come as they completed. By its duration carol's call ends at 30.7 ms,
	// and dave's, which waited for it, is stamped 30 ms.
	got := read(t, har(call("bob").at(2).set("time", 3), call("alice"), call("dave").at(30), call("carol").at(20).set("time", 10.7)))
	var order []string
	callers := map[uint64]string{}
	for _, e := range got[1 : len(got)-1] {
		if e.Caller != nil {
			callers[e.Exchange] = e.Caller.Identity.Subject
		}
		order = append(order, callers[e.Exchange])
	}
	if want := "alice bob bob alice carol carol dave dave"; strings.Join(order, " ") != want {
		t.Errorf("got %v, want %s", order, want)
	}
}

func TestHARFromMitmproxyCountsConnectingOnce(t *testing.T) {
	file := har(call("alice").set("timings.connect", 3).set("timings.ssl", 4).set("time", 17))
	if got := read(t, strings.Replace(file, `"test"`, `"mitmproxy"`, 1)); got[2].Time.Sub(epoch) != 10*time.Millisecond {
		t.Errorf("got %s", show(got))
	}
}

func TestHARStreamBodyHasNoOrder(t *testing.T) {
	got := read(t, har(call("alice").at(100), listen("bob", ": hello\r\n\r\nid: 7\r\ndata: "+replyBody+"\r\n\r\ndata: [\ndata: 1]\n")))
	if want := "start request response request response message message close end"; got.kinds() != want {
		t.Fatalf("got %s, want %s", got.kinds(), want)
	}
	first, second := got[5], got[6]
	if !first.Unordered || !second.Unordered || first.EventID != "7" || string(first.Body) != replyBody || string(second.Body) != "[1]" || got[2].Done {
		t.Errorf("got %s", show(got))
	}
}

func TestHARStreamWithTimes(t *testing.T) {
	at := func(ms float64) float64 { return float64(epoch.Unix()) + ms/1000 }
	stream := listen("bob", "").set("time", 5).set("timings.receive", 0).set("_resourceType", "eventsource").set("_eventSourceMessages", []obj{
		{"time": at(50), "eventName": "message", "eventId": "7", "data": replyBody},
		{"time": at(2000), "eventName": "message", "eventId": "7", "data": replyBody},
	})
	got := read(t, har(stream, call("alice").at(100)))
	if want := "start request response message request response message close end"; got.kinds() != want {
		t.Fatalf("got %s, want %s", got.kinds(), want)
	}
	if got[3].Unordered || got[3].EventID != "7" || got[6].EventID != "" {
		t.Errorf("got %s", show(got.of(traffic.KindMessage)))
	}
	for _, m := range read(t, har(stream.set("_resourceType", "fetch"))).of(traffic.KindMessage) {
		if !m.Unordered {
			t.Errorf("Chrome's time for an event read with fetch was believed: %s", show(m))
		}
	}
}

func TestHAROldTransport(t *testing.T) {
	for _, endpoint := range []string{"/messages?sessionId=f3a9c1e0a52b7d44", "http://127.0.0.1:8000/messages/f3a9c1e0a52b7d44e1"} {
		post := call("alice").at(100).set("request.url", "http://127.0.0.1:8000"+strings.TrimPrefix(endpoint, "http://127.0.0.1:8000")).
			set("response.status", 202).set("response.content", obj{})
		got := read(t, har(post, listen("alice", "event: endpoint\ndata: "+endpoint+"\n\ndata: "+replyBody+"\n\n")))
		if want := "start request response message request response message close end"; got.kinds() != want {
			t.Fatalf("got %s, want %s", got.kinds(), want)
		}
		if got[3].Session == "" || got[4].Session != got[3].Session || got[4].Transport != traffic.SSE || strings.Contains(show(got), "f3a9c1e0a52b7d44") {
			t.Errorf("got %s", show(got))
		}
	}
}

func TestHARSaysWhatItLacks(t *testing.T) {
	authorized := func(value string) obj { return call("").set("request.headers", pairs("Authorization", value)) }
	unsigned := token("alice")[:strings.LastIndex(token("alice"), ".")]
	const nothing, unanswered = "start gap end", "start gap request close end"
	for name, c := range map[string]struct {
		file, kinds string
		words       []string
	}{
		"no entries":            {har(), nothing, []string{"no MCP", "Preserve log"}},
		"no MCP":                {har(call("alice").set("request.postData.text", "{}")), nothing, []string{"no MCP"}},
		"stripped":              {har(call("").set("request.headers", nil)), nothing, []string{"no credential", "with sensitive data"}},
		"Dev Proxy":             {har(authorized("REDACTED")), nothing, []string{"redacted", "includeSensitiveInformation"}},
		"stars":                 {har(authorized("Bearer ****")), nothing, []string{"redacted"}},
		"signature redacted":    {har(authorized("Bearer " + unsigned + ".redacted")), nothing, []string{"redacted"}},
		"session redacted":      {har(call("alice").set("response.headers", pairs("Mcp-Session-Id", "[REDACTED]"))), nothing, []string{"redacted"}},
		"request body":          {har(call("alice"), call("bob").set("request.postData", nil)), "start gap request response end", []string{"lacks the bodies"}},
		"reply body":            {har(call("alice").set("response.content.text", nil)), unanswered, []string{"lacks the bodies", "embed"}},
		"reply redacted":        {har(call("alice").set("response.content.text", "[redacted]")), unanswered, []string{"lacks the bodies"}},
		"reply cut":             {har(call("alice").set("response.content.text", replyBody[:30]).set("response.content.size", 50)), unanswered, []string{"cut short"}},
		"reply not base64":      {har(call("alice").set("response.content.encoding", "base64")), unanswered, []string{"cannot be decoded"}},
		"status 0":              {har(call("alice").set("response", obj{"status": 0})), unanswered, []string{"answers were not recorded"}},
		"open stream":           {har(call("alice"), listen("bob", "").at(20)), "start gap request response request response close end", []string{"stream", "--capture"}},
		"stream left out":       {har(call("alice").set("request.url", "http://127.0.0.1:8000/messages?sessionId=7")), "start gap request response end", []string{"lacks the stream"}},
		"subscribed, no stream": {har(call("alice").set("request.headers", pairs("Authorization", token("alice"), "Mcp-Session-Id", "7")).set("request.postData.text", `{"jsonrpc":"2.0","id":1,"method":"resources/subscribe"}`)), "start gap request response end", []string{"lacks the stream"}},
		"stream cut":            {har(call("alice").set("response.content", obj{"mimeType": "text/event-stream", "text": "data: {}\n\ndata: {"})), "start gap request response message close end", []string{"cut short"}},
		"side file, no path":    {har(call("alice").set("response.content", obj{"_file": "body.json"})), unanswered, []string{"side files"}},
		"reply not JSON":        {har(call("alice").set("response.content.text", "<html>")), "start gap request response end", []string{"not JSON"}},
		"event not JSON":        {har(listen("alice", "data: {\"id\":...\n\n").set("request.headers", pairs("Authorization", token("alice"), "Mcp-Session-Id", "7"))), "start gap request response message close end", []string{"not JSON"}},
		"too deep":              {har(call("alice").set("response.content.text", strings.Repeat("[", 600)+strings.Repeat("]", 600))), "start gap request response end", []string{"deep"}},
	} {
		t.Run(name, func(t *testing.T) {
			got := read(t, c.file)
			if got.wantGap(t, c.words...); got.kinds() != c.kinds {
				t.Errorf("got %s, want %s", got.kinds(), c.kinds)
			}
		})
	}
}

func TestHARAnswersThatHaveNoBodyAreNoGap(t *testing.T) {
	got := read(t, har(
		call("alice").set("response", obj{"status": 202, "content": obj{"size": 0}}),
		call("alice").set("response", obj{"status": 401, "content": obj{"size": -1}}),
		call("alice").set("response", obj{"status": 0, "_error": "net::ERR_CONNECTION_REFUSED"}),
		listen("alice", "").set("response.content.size", len(": ok\n\n")),
		call("").set("request.headers", nil), // among callers with credentials, one really had none
	))
	if len(got.of(traffic.KindGap)) > 0 || len(got.of(traffic.KindResponse)) != 4 || got.of(traffic.KindClose)[0].Cause != traffic.Unreachable {
		t.Errorf("got %s", show(got))
	}
}

func TestHARSideFiles(t *testing.T) {
	want := read(t, har(call("alice")))
	apart := func(reply string) string {
		return har(call("alice").set("request.postData", obj{"text": "", "_file": "call.json"}).set("response.content", obj{"mimeType": "application/json", "_file": reply}))
	}
	top := t.TempDir()
	dir := filepath.Join(top, "run")
	files := map[string]string{"run.har": apart("./bodies/reply.json"), "call.json": callBody, "bodies/reply.json": replyBody}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, text := range files {
		writeFile(t, dir, name, text)
		w, _ := archive.Create(name)
		io.WriteString(w, text) //nolint:errcheck // a buffer takes everything
	}
	archive.Close()
	for _, path := range []string{filepath.Join(dir, "run.har"), writeFile(t, top, "run.zip", packed.String())} {
		if got := readFile(t, path); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s", path, show(got))
		}
	}

	outside := writeFile(t, top, "outside.json", replyBody)
	names := []string{"../outside.json", outside, "bodies", "missing.json"}
	if os.Symlink(outside, filepath.Join(dir, "link.json")) == nil {
		names = append(names, "link.json")
	}
	for _, name := range names {
		readFile(t, writeFile(t, dir, "run.har", apart(name))).wantGap(t, "side files")
	}
}

func TestHARLabelsAndRedacts(t *testing.T) {
	const key, cookie = "k-7c1e0a52b7d44f3a9", "c-52b7d44f3a97c1e0a"
	opts := ReadOptions{
		Identity: traffic.Options{Headers: []string{"x-api-key", "cookie"}, Run: traffic.Run{Policy: []byte(`{"require":["data"]}`)}},
		Prepare: func(r *traffic.Recorder) error {
			r.Label(traffic.NewSecret(key), "carol", traffic.Identity{})
			return nil
		},
	}
	// The first reply holds secrets that are presented only later.
	got, err := tryRead(opts, har(
		call("alice").set("response.content.text", fmt.Sprintf(`{"jsonrpc":"2.0","result":%q}`, key+" "+token("bob")+" opaque-0a52b7d44f3a9c1e")),
		call("").at(20).set("request.headers", pairs("X-API-KEY", key)),
		call("").at(40).set("request.headers", pairs("Authorization", "Bearer opaque-0a52b7d44f3a9c1e")),
		call("").at(60).set("request.headers", nil).set("request.cookies", pairs("sid", cookie)),
	))
	if err != nil {
		t.Fatal(err)
	}
	requests := got.of(traffic.KindRequest)
	if requests[1].Caller.Identity.Subject != "carol" || requests[3].Caller == nil || len(got[2].Found) != 3 || string(got[0].Run.Policy) != `{"require":["data"]}` {
		t.Errorf("got %s", show(got))
	}
	for _, secret := range []string{key, cookie, token("alice"), token("bob"), "opaque-0a52"} {
		if strings.Contains(show(got), secret) {
			t.Errorf("%s is in the events", secret)
		}
	}

	failure := errors.New("no token")
	opts.Prepare = func(*traffic.Recorder) error { return failure }
	if _, err := tryRead(opts, har(call("alice"))); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if _, err := tryRead(opts, encode(run(epoch, 0, alice))); err != nil {
		t.Errorf("a capture needs no tokens, but: %v", err)
	}
}

func TestBrokenHARIsRefused(t *testing.T) {
	file := har(call("alice"), call("bob"))
	packed := []byte(gzipped(file))
	packed[len(packed)-6] ^= 1
	for text, cause := range map[string]string{
		file[:len(file)-60]: "cut short after 1 entries",
		file[:len(file)-4]:  "cut short after 2 entries",
		string(packed):      "checksum",
		file + "oops":       "not valid JSON",

		strings.Replace(file, `"POST",`, `"POST",,`, 1):        "not valid JSON",
		har(call("alice").set("startedDateTime", "yesterday")): "entry 1: its startedDateTime",
		`{"log":{"entries":[7]}}`:                              "entry 1: it has no request.method",
		`{"log":{"entries":[` + strings.Repeat("[", 100_000):   "depth",
	} {
		_, err := tryRead(ReadOptions{}, text)
		wantError(t, err, "file1", cause)
	}
}

func TestHARPastTheLimitIsRefused(t *testing.T) {
	path := writeFile(t, t.TempDir(), "large.har", har(call("alice")))
	if err := os.Truncate(path, maxHAR+1); err != nil {
		t.Fatal(err)
	}
	wantError(t, Read([]Input{{Path: path}}, ReadOptions{}, new(collector)), "512 MiB")

	// On a pipe the size shows only as it is read.
	for name, r := range map[string]*boundedReader{
		"file":  {read: maxHAR - 5, decoded: func() int64 { return maxHAR - 5 }},
		"entry": {read: maxEntry - 5, decoded: func() int64 { return 0 }},
	} {
		r.from = endless(' ')
		if n, err := io.CopyN(io.Discard, r, 1<<20); n == 0 || !errors.Is(err, errLargeHAR) {
			t.Errorf("%s: got %d bytes and %v", name, n, err)
		}
	}
}

func TestHARMergesWithACapture(t *testing.T) {
	got := read(t, har(call("bob").at(1500)), encode(run(epoch, time.Second, alice)))
	if want := "start start request request response end response end"; got.kinds() != want || got[3].Source != 1 || got[3].Exchange == got[1].Exchange {
		t.Errorf("got %s", show(got))
	}
}

func TestHARThatWasSavedAsLatin1(t *testing.T) {
	const note = "Grüße aus Köln, 東京"
	stream := func(text string) string {
		return "data: {\"method\":\"notifications/message\",\"params\":{\"data\":\"" + text + "\"}}\n\n"
	}
	misread, _ := charmap.ISO8859_1.NewDecoder().String(note)
	for name, c := range map[string]struct {
		mimeType, saved, want string
		size                  int
	}{
		"no charset":             {"text/event-stream", misread, note, len(stream(note))},
		"no charset, no size":    {"text/event-stream", misread, note, -1},
		"read well":              {"text/event-stream", "Grüße", "Grüße", -1},
		"garbled by the server":  {"text/event-stream", misread, misread, len(stream(misread))},
		"garbled, with charset":  {"text/event-stream; charset=UTF-8", misread, misread, -1},
		"misread despite a type": {"text/event-stream; charset=UTF-8", misread, note, len(stream(note))},
	} {
		got := read(t, har(call("alice"), listen("bob", "").set("response.content", obj{"mimeType": c.mimeType, "size": c.size, "text": stream(c.saved)})))
		if messages := got.of(traffic.KindMessage); len(messages) != 1 || !strings.Contains(string(messages[0].Body), `"`+c.want+`"`) {
			t.Errorf("%s: got %s", name, show(messages))
		}
	}
}
