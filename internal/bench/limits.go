//go:build linux

package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crosstalk/crosstalk/analyzers"
)

// A trial sends one request, several times at once, at or past a limit of docs/limits.md.
type trial struct {
	name        string
	times       int
	header      http.Header
	request     string
	replyHeader http.Header
	reply       []string // written in turn
	status      int
	gap         string // a part of the gap's cause; empty if there must be none
	captured    string // something that the capture must then hold
}

// hugeIssuer is one whose JWKS has 1 GiB.
const hugeIssuer = "https://huge.test"

var mebibyte = strings.Repeat("lorem ipsum sit ", 1<<16)

func trials() []trial {
	call := func(arguments string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{"a":` + arguments + `}}}`
	}
	const opening, closing = `{"jsonrpc":"2.0","id":1,"result":{"content":[],"a":`, `}}`
	result := func(parts ...string) []string { return slices.Concat([]string{opening}, parts, []string{closing}) }
	text := func(size int) []string {
		return slices.Concat([]string{`"`}, slices.Repeat([]string{mebibyte}, size), []string{`"`})
	}
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	fmt.Fprint(z, mebibyte)
	z.Close()
	var keys []string
	for range 5000 {
		keys = append(keys, `{"access_token":"`+freshValue()+`"},`)
	}
	small, fine := call("1"), result("1")
	stream, coded := http.Header{"Content-Type": {"text/event-stream"}}, func(c string) http.Header { return http.Header{"Content-Encoding": {c}} }
	pad := func(size int) http.Header { return http.Header{"X-Pad": {strings.Repeat("x", size)}} }
	const tooLarge = "larger than 33 MiB"
	return []trial{
		{name: "32 MiB each way", request: call(strings.Join(text(32), "")), reply: result(text(32)...)},
		{name: "a request of 34 MiB", request: call(strings.Join(text(34), "")), reply: fine, gap: tooLarge},
		{name: "a reply of 1 GiB", request: small, reply: result(text(1024)...), gap: tooLarge},
		{name: "an event of 1 GiB", request: small, replyHeader: stream, reply: slices.Concat([]string{"data: "}, text(1024), []string{"\n\n"}), gap: tooLarge},
		{name: "16 replies that swell to 1 GiB", times: 16, request: small, replyHeader: coded("gzip"), reply: slices.Repeat([]string{packed.String()}, 1024), gap: tooLarge},
		{name: "five codings", request: small, replyHeader: coded("gzip,gzip,gzip,gzip,gzip"), reply: []string{packed.String()}, gap: "content coding"},
		{name: "JSON 10 million deep", request: small, reply: result(strings.Repeat("[", 1e7), strings.Repeat("]", 1e7)), gap: "levels deep"},
		{name: "headers of 300 KiB", header: pad(300 << 10), request: small, reply: fine, gap: "256 KiB"},
		{name: "a request's headers of 2 MiB", header: pad(2 << 20), request: small, status: http.StatusRequestHeaderFieldsTooLarge},
		{name: "a reply's headers of 5 MiB", request: small, replyHeader: pad(5 << 20), reply: fine, status: http.StatusBadGateway, gap: "could not be read as HTTP"},
		{name: "a token of 65 KiB", header: http.Header{"Authorization": {"Bearer " + strings.Repeat("x", 65<<10)}}, request: small, reply: fine, gap: "64 KiB"},
		{name: "a JWKS of 1 GiB", header: http.Header{"Authorization": {"Bearer " + unsigned(`"iss":"`+hugeIssuer+`","sub":"alice"`)}}, request: small, reply: fine, captured: `"signature":"unavailable"`},
		{name: "5,000 credentials in a message", request: small, reply: result("[", strings.Join(keys, ""), "1]"), gap: "too many credentials"},
	}
}

// limits fails unless crosstalk, under a memory cap, passes or refuses each trial
// as documented and names it in its report, outlives each flood, and refuses each huge file.
func limits(b *bench) error {
	keys := httptest.NewServer(trial{reply: slices.Concat([]string{`{"keys":[],"a":"`}, slices.Repeat([]string{mebibyte}, 1024), []string{`"}`})})
	defer keys.Close()
	behind, err := newBackends()
	if err != nil {
		return err
	}
	defer behind.mock.Close()
	if err := b.configure(behind.config(), fmt.Sprintf("{issuer: %q, jwks: %q}", hugeIssuer, keys.URL)); err != nil {
		return err
	}
	lines := []string{fmt.Sprintf("under a cap of %d MiB\tpeak MiB\tseconds", memoryCap>>20)}
	var failures []error
	note := func(name string, started time.Time, peakKiB float64, err error) {
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
		lines = append(lines, fmt.Sprintf("%s\t%.0f\t%.1f", name, peakKiB/1024, time.Since(started).Seconds()))
	}
	try := func(name string, server http.Handler, send func(addr string) error, check func(outcome) error, env ...string) {
		started := time.Now()
		o, err := b.underCap(server, send, env)
		if err == nil {
			err = check(o)
		}
		note(name, started, o.peakKiB, err)
	}
	for _, t := range trials() {
		try(t.name, t, func(addr string) error {
			var group errgroup.Group
			for range max(1, t.times) {
				group.Go(func() error { return b.send(t, addr) })
			}
			return group.Wait()
		}, t.check)
	}
	for _, f := range append(floods(), behind.floods()...) {
		try("a flood of "+f.name, f, func(addr string) error { return b.pour(f, addr) }, f.check, f.env...)
	}
	for _, f := range hugeFiles() {
		started := time.Now()
		peakKiB, err := b.auditUnderCap(f)
		note(f.name, started, peakKiB, err)
	}
	b.table(lines...)
	return errors.Join(failures...)
}

// An outcome is what a run under the cap came to.
type outcome struct {
	analyzers.Result
	capture string
	peakKiB float64
}

func (b *bench) underCap(handler http.Handler, send func(addr string) error, env []string) (o outcome, err error) {
	server := httptest.NewServer(handler)
	defer server.Close()
	r, err := b.startCrosstalkFor(b.row, server.Listener.Addr().String(), env...)
	if err != nil {
		return o, err
	}
	defer os.Remove(r.report)
	defer r.kill()
	if err := capMemory(r.cmd.Process.Pid); err != nil {
		return o, err
	}
	sendErr := send(r.addr)
	r.settledCPU()
	o.peakKiB, _ = r.memoryKiB("VmHWM")    // a process that died has no report either
	_ = r.cmd.Process.Signal(os.Interrupt) // likewise
	<-r.exited
	if text, err := os.ReadFile(r.report); err != nil || json.Unmarshal(text, &o.Result) != nil {
		return o, r.failure()
	}
	o.capture = r.capture
	return o, sendErr
}

// says fails unless a report names a gap, if one is wanted.
func (o outcome) says(gap string) error {
	if gap != "" && !slices.ContainsFunc(o.Doubts, func(d analyzers.Doubt) bool { return strings.Contains(d.Cause, gap) }) {
		return fmt.Errorf("the report does not say %q: %.2000s", gap, fmt.Sprint(o.Doubts))
	}
	return nil
}

func (t trial) check(o outcome) error {
	if t.gap != "" {
		return o.says(t.gap)
	}
	events, err := os.ReadFile(o.capture)
	if bytes.Contains(events, []byte(`"kind":"gap"`)) {
		return fmt.Errorf("the run has a gap: %v", o.Doubts)
	}
	if err == nil && !bytes.Contains(events, []byte(t.captured)) {
		return fmt.Errorf("the capture lacks %s", t.captured)
	}
	return err
}

func (t trial) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if n, _ := io.Copy(io.Discard, r.Body); n != int64(len(t.request)) {
		http.Error(w, "the request came cut", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	maps.Copy(w.Header(), t.replyHeader)
	for _, part := range t.reply {
		io.WriteString(w, part) //nolint:errcheck // the client notices
	}
}

func (b *bench) send(t trial, addr string) error {
	req, err := http.NewRequestWithContext(b.ctx, http.MethodPost, "http://"+addr+"/mcp", strings.NewReader(t.request))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + b.tokens[0]}, "Content-Type": {"application/json"}}
	maps.Copy(req.Header, t.header)
	resp, err := (&http.Transport{DisableCompression: true, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	missing, err := io.Copy(io.Discard, resp.Body)
	for _, part := range t.reply {
		missing -= int64(len(part))
	}
	if want := cmp.Or(t.status, http.StatusOK); err == nil && (resp.StatusCode != want || want == http.StatusOK && missing != 0) {
		return fmt.Errorf("got %s, off by %d bytes; want %d", resp.Status, missing, want)
	}
	return err
}
