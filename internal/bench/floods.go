//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// A flood sends many different things, of which crosstalk must not keep all: its peak
// memory has to stay below what was sent. In its texts, each LONG is a fresh value of
// longSize bytes, and each SHORT one of the usual size.
type flood struct {
	name                string
	header, replyHeader [2]string
	method, params      string
	result              string
	// claims, if set, are those of the caller's token. NUMBER is that of the call, from 0.
	claims string
	// status, if set, is all the answer.
	status int
	// event, if set, comes before the result, on a stream.
	event string
	// reply, if set, writes the whole reply.
	reply func(id string, request []byte) []byte
	// onward, if set, is a call that the server makes before it answers.
	onward *onward
	// mebibytes is how much is sent, if more than usual.
	mebibytes int
	gap       string // a part of a gap's cause that the report must have, if any
	// env is for a flood that fills several tables, whose garbage would take as much again.
	env []string
}

const (
	longSize = 32 << 10
	// plainCall is the params of a flood that names none.
	plainCall = `"name":"t","arguments":{}`
)

func floods() []flood {
	return []flood{
		{name: "tokens", header: [2]string{"Authorization", "Bearer LONG"}, gap: "more credentials"},
		{name: "identities", claims: `"sub":"LONG"`, mebibytes: 512, gap: "more identities"},
		{name: "claims", claims: `"sub":"alice","scope":"LONG"`, mebibytes: 512, gap: "more identities"},
		{name: "secrets in replies", result: `"structuredContent":{"api_key":"LONG"}`},
		{name: "sessions", method: "initialize", params: `"protocolVersion":"2025-11-25"`, replyHeader: [2]string{"Mcp-Session-Id", "LONG"}},
		{name: "tools", method: "tools/list", result: `"tools":[{"name":"LONG","inputSchema":{}}]`},
		{name: "tools called", params: `"name":"LONG","arguments":{}`},
		{name: "methods", method: "LONG"},
		{name: "arguments", params: `"name":"t","arguments":{"text":"LONG"}`, result: `"structuredContent":{"id":"n1"}`},
		{name: "resource URIs", method: "resources/read", params: `"uri":"note://LONG"`, result: `"contents":[]`},
		{name: "listed URIs", method: "resources/list", result: `"resources":[{"uri":"note://LONG"}]`},
		{name: "progress tokens", params: plainCall + `,"_meta":{"progressToken":"LONG"}`},
		{name: "tasks", params: plainCall + `,"task":{}`, result: `"task":{"taskId":"LONG","status":"working"}`},
		{name: "request states", result: `"resultType":"input_required","requestState":"LONG"`},
		{name: "cursors", method: "tools/list", result: `"tools":[],"nextCursor":"LONG"`},
		{name: "event ids", event: "id: LONG\ndata: \n\n"},
		{name: "users' event ids", claims: `"sub":"SHORT"`, event: "id: LONG\ndata: \n\n", mebibytes: 512, gap: "event ids"},
		{name: "server requests", event: `data: {"jsonrpc":"2.0","id":"LONG","method":"elicitation/create","params":{}}` + "\n\n"},
		{name: "calls without a reply", params: `"name":"t","arguments":{"text":"LONG"}`, status: http.StatusAccepted, mebibytes: 768, gap: "left open"},
		{name: "headers without a reply", header: [2]string{"X-Pad", "LONG"}, status: http.StatusAccepted, mebibytes: 768, gap: "left open"},
		{name: "refused headers", method: "resources/read", params: `"uri":"note://SHORT"`, header: [2]string{"X-Pad", "LONG"}, status: http.StatusForbidden, mebibytes: 512, gap: "resource URIs"},
		{name: "refusals", method: "resources/read", params: `"uri":"note://LONG"`, status: http.StatusForbidden, mebibytes: 512, gap: "resource URIs"},
		{name: "ids", reply: func(id string, _ []byte) []byte { return orders(id) }, gap: "values from the server"},
		{name: "findings", params: `"name":"SHORT","arguments":{"text":"SHORT"}`, reply: leakToAll(), gap: "more findings"},
	}
}

// leakToAll answers each call with what the last few callers sent.
func leakToAll() func(id string, request []byte) []byte {
	var mu sync.Mutex
	sent := make([]string, identities)
	return func(id string, request []byte) []byte {
		mu.Lock()
		defer mu.Unlock()
		sent = append(sent[1:], gjson.GetBytes(request, "params.arguments.text").Str)
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"%s %s"}]}}`, id, strings.Join(sent, " "), longMiddle)
	}
}

func (f flood) size() int { return cmp.Or(f.mebibytes, 256) << 20 }

func (f flood) check(o outcome) error {
	if sent := float64(f.size() >> 10); o.peakKiB > sent {
		return fmt.Errorf("memory peaked at %.0f MiB, and only %.0f were sent", o.peakKiB/1024, sent/1024)
	}
	return o.says(f.gap)
}

var longMiddle = strings.Repeat("x", longSize-2*len(freshValue()))

func withFresh(text string) string {
	return strings.NewReplacer("LONG", freshValue()+longMiddle+freshValue(), "SHORT", freshValue()).Replace(text)
}

// unsigned returns a JWT with some claims that no key has signed.
func unsigned(claims string) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	return encode(`{"alg":"RS256"}`) + "." + encode("{"+claims+"}") + "." + encode(freshValue())
}

func (f flood) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body) // the client notices
	id := r.Header.Get("X-Id")
	if f.onward != nil && !f.onward.send(w, r, request) {
		return
	}
	if name := f.replyHeader[0]; name != "" {
		w.Header().Set(name, withFresh(f.replyHeader[1]))
	}
	kind, reply := "application/json", `{"jsonrpc":"2.0","id":`+id+`,"result":{`+cmp.Or(f.result, `"content":[]`)+`}}`
	switch {
	case f.status != 0:
		w.WriteHeader(f.status)
		return
	case f.reply != nil:
		reply = string(f.reply(id, request))
	case f.event != "":
		kind, reply = "text/event-stream", f.event+"data: "+reply+"\n\n"
	}
	w.Header().Set("Content-Type", kind)
	io.WriteString(w, withFresh(reply)) //nolint:errcheck // as above
}

func (b *bench) pour(f flood, addr string) error {
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: connections}
	defer transport.CloseIdleConnections()
	send := func(ctx context.Context, n int) error {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, n, cmp.Or(f.method, "tools/call"), cmp.Or(f.params, plainCall))
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+"/mcp", strings.NewReader(withFresh(body)))
		if err != nil {
			return err
		}
		req.Header = http.Header{"Authorization": {"Bearer " + b.tokens[n%identities]}, "Content-Type": {"application/json"}, "X-Id": {fmt.Sprint(n)}}
		if f.claims != "" {
			req.Header.Set("Authorization", "Bearer "+unsigned(withFresh(strings.ReplaceAll(f.claims, "NUMBER", fmt.Sprint(n)))))
		}
		if name := f.header[0]; name != "" {
			req.Header.Set(name, withFresh(f.header[1]))
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != cmp.Or(f.status, http.StatusOK) {
			return fmt.Errorf("got %s", resp.Status)
		}
		return err
	}
	each := longSize
	if f.reply != nil {
		each = len(f.reply("1", nil))
	}
	return b.inParallel(f.size()/each, func(ctx context.Context, next func() (int, bool)) (err error) {
		for n, more := next(); more && err == nil; n, more = next() {
			err = send(ctx, n)
		}
		return err
	})
}
