//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
)

// backends are what a flooded server calls: crosstalk's login server, and its upstreams,
// of which one makes its replies up and one passes on those of a mock.
type backends struct {
	login, api, mocked string
	mock               *httptest.Server
}

func newBackends() (b backends, err error) {
	free, err := freeAddr()
	if err != nil {
		return b, err
	}
	// Their ports lie idle between runs. On addresses of their own, nothing else is given them meanwhile.
	_, port, _ := strings.Cut(free, ":")
	b.login, b.api, b.mocked = "127.0.0.2:"+port, "127.0.0.3:"+port, "127.0.0.4:"+port
	b.mock = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, withFresh(`{"text":"LONG"}`)) //nolint:errcheck // the client notices
	}))
	return b, nil
}

func (b backends) config() string {
	return fmt.Sprintf(`login: {listen: %q}
upstreams:
  api: {listen: %q}
  mocked: {listen: %q, forward: %q}
`, b.login, b.api, b.mocked, b.mock.URL)
}

func (b backends) floods() []flood {
	tokenRequest := &onward{
		method: http.MethodPost, url: b.login + "/token", header: [2]string{"Content-Type", "application/x-www-form-urlencoded"},
		body: "grant_type=client_credentials&client_id=c&client_secret=s&scope=LONG",
	}
	return []flood{
		{name: "upstream URLs with no credential", onward: &onward{url: b.api + "/LONG", header: [2]string{"Authorization", ""}}, mebibytes: 512},
		{name: "upstream URLs of many users", claims: `"sub":"SHORT"`, onward: &onward{url: b.api + "/notes/LONG"}, mebibytes: 512},
		{name: "upstream headers", onward: &onward{url: b.api + "/notes", header: [2]string{"X-Pad", "LONG"}}, mebibytes: 384},
		{name: "upstream claims", onward: &onward{url: b.api + "/notes", claims: `"sub":"LONG"`}, mebibytes: 512},
		{
			name: "findings on large upstream tokens", claims: `"sub":"userNUMBER"`, params: `"name":"t","arguments":{"text":"SHORT"}`,
			onward: &onward{method: http.MethodPost, url: b.api + "/notes", claims: `"sub":"user0","scope":"LONG"`}, mebibytes: 512, gap: "more findings",
			env: []string{"GOMEMLIMIT=400MiB"},
		},
		{name: "a mock's replies", onward: &onward{url: b.mocked + "/notes"}},
		{name: "issued tokens", onward: tokenRequest, mebibytes: 704, gap: "exchanged tokens"},
	}
}

// An onward call has its caller's token, unless its claims or its header give another.
// A POST with no body of its own passes on the caller's.
type onward struct {
	method, url, body, claims string
	header                    [2]string
}

var onwardTransport = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: connections}

// send makes the call for a request, which it fails unless the call works.
func (o *onward) send(w http.ResponseWriter, r *http.Request, request []byte) bool {
	body := withFresh(o.body)
	if o.method == http.MethodPost && body == "" {
		body = string(request)
	}
	req, err := http.NewRequestWithContext(r.Context(), cmp.Or(o.method, http.MethodGet), "http://"+withFresh(o.url), strings.NewReader(body))
	var resp *http.Response
	if err == nil {
		req.Header.Set("Authorization", r.Header.Get("Authorization"))
		if o.claims != "" {
			req.Header.Set("Authorization", "Bearer "+unsigned(withFresh(o.claims)))
		}
		if name := o.header[0]; name != "" {
			req.Header.Set(name, withFresh(o.header[1]))
		}
		resp, err = onwardTransport.RoundTrip(req)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return false
	}
	defer resp.Body.Close()
	io.Copy(io.Discard, resp.Body) //nolint:errcheck // read only so that the connection is kept
	if resp.StatusCode != http.StatusOK {
		http.Error(w, resp.Status, http.StatusBadGateway)
	}
	return resp.StatusCode == http.StatusOK
}
