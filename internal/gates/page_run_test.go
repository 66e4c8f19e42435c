//go:build gates

package gates

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/golang-jwt/jwt/v5"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

const (
	pageRead  = `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":%q}}`
	pageReply = `{"jsonrpc":"2.0","id":1,"result":{"contents":[{"uri":%q,"text":"a note"}]}}`
)

func TestPageOfARealProbe(t *testing.T) {
	dir := t.TempDir()
	crosstalk(t, dir, "demo", "delegation", "--report", "r.html", "--report", "r.sarif", "--report", "r.json")
	result := readReport(t, filepath.Join(dir, "r.json")).want(analyzers.Leak)
	log, err := os.ReadFile(filepath.Join(dir, "r.sarif"))
	if err == nil {
		err = validateSARIF(t, log)
	}
	if err != nil {
		t.Error(err)
	}
	tab := newPageTab(t)
	tab.do(chromedp.Navigate("file://" + filepath.ToSlash(dir) + "/r.html"))
	tab.click("#fold")
	tab.want("seen('.finding').filter((f) => f.querySelector('.crossing') && f.querySelector('.lane.upstream') && f.querySelector('.fault')).length",
		fmt.Sprint(len(result.Findings)))
}

func TestPageLiveShowsALeakThroughTheProxy(t *testing.T) {
	const secret = "note://alice/secret"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, pageReply, secret) // to whoever asks
	}))
	defer server.Close()
	addr := freeAddr(t)
	run := listen(t, workspace(t, `sharing: {private: ["note://{subject}/**"]}`), addr, "--target", server.URL, "--ui")
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+/[A-Z2-7]{26}/`)
	run.waitUntil("the page's address", time.Minute, func() bool { return address.MatchString(run.output()) })
	tab := newPageTab(t)
	tab.do(chromedp.Navigate(address.FindString(run.output())))
	tab.await("one('#connection').textContent", "Live")
	tab.want("one('h1').textContent", "INCONCLUSIVE")

	var tokens []string
	for _, user := range []string{"alice", "bob"} {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"iss": "https://login.test", "sub": user}).SignedString([]byte("key"))
		if err != nil {
			t.Fatal(err)
		}
		req, _ := http.NewRequest(http.MethodPost, "http://"+addr, strings.NewReader(fmt.Sprintf(pageRead, secret)))
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		tokens = append(tokens, token)
	}
	tab.await("seen('.leak.finding').map((f) => f.dataset.owner + '>' + f.dataset.recipient)", "alice>bob")
	for _, token := range tokens {
		tab.want(fmt.Sprintf("document.documentElement.outerHTML.includes(%q)", token), "false")
	}
	run.finish().want(analyzers.Leak)
	tab.await("one('#connection').textContent", "Run ended")
	tab.want("one('h1').textContent", "LEAK")
}

// The page must not grow with the traffic, even where every request names a new
// resource and leaks keep coming.
func TestPageBehindAMillionEvents(t *testing.T) {
	audit := analyzers.New(analyzers.Options{Policy: &rules.Policy{Sharing: rules.Sharing{Private: []string{"note://{subject}/**"}}}})
	var users []*traffic.Credential
	for i := range 20 {
		name := fmt.Sprint("user", i)
		users = append(users, &traffic.Credential{Fingerprint: name, Format: traffic.JWT, Identity: traffic.Identity{Issuer: "https://login.test", Subject: name}})
	}
	const exchanges = 500_000
	for i := range uint64(exchanges) {
		caller, owner := users[i%20], users[i%20]
		if i%101 == 100 {
			owner = users[i/2020%20]
		}
		uri, at := fmt.Sprintf("note://%s/%d", owner.Identity.Subject, i), time.Unix(int64(i), 0)
		audit.Observe(&traffic.Event{Seq: 2*i + 1, Time: at, Kind: traffic.KindRequest, Exchange: i + 1, Transport: traffic.StreamableHTTP,
			Method: http.MethodPost, Caller: caller, Body: json.RawMessage(fmt.Sprintf(pageRead, uri))})
		audit.Observe(&traffic.Event{Seq: 2*i + 2, Time: at, Kind: traffic.KindResponse, Exchange: i + 1, Status: http.StatusOK, Done: true,
			Body: json.RawMessage(fmt.Sprintf(pageReply, uri))})
	}
	tab := newPageTab(t)
	tab.show(audit.Result(), "")
	t.Logf("loaded in %v of CPU: %s findings, %s KiB", tab.cpuTime(),
		tab.eval("seen('.finding').length"), tab.eval("document.documentElement.outerHTML.length >> 10"))
	tab.want("[one('h1').textContent, one('#run').innerText.includes('1,000,000')]", "LEAK,true")
	tab.want("document.documentElement.outerHTML.length < 2 << 20", "true")
}
