//go:build linux

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// A server is a correct MCP server of revision 2026-07-28 that does as little as
// it can, since its own work would hide the difference between two proxies.
type server struct {
	http.Server
	addr string
	// streams holds an *outlet for each open stream, by its request's id.
	streams sync.Map
}

// An outlet is the server's end of a stream.
type outlet struct {
	mu    sync.Mutex
	w     http.ResponseWriter // nil once the stream has ended
	token string
	end   chan struct{}
}

func startServer() (*server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &server{addr: listener.Addr().String()}
	s.Handler = s
	go func() { _ = s.Serve(listener) }() // it ends with ErrServerClosed
	return s, nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	id := gjson.GetBytes(body, "id").Raw
	switch r.Header.Get("Mcp-Name") {
	case saveTool:
		answer(w, []byte(reply(id, gjson.GetBytes(body, "params.arguments.text").Str)))
	case listTool:
		answer(w, orders(id))
	case textTool:
		answer(w, ordersInText(id))
	case imageTool:
		answer(w, image(id))
	case storeTool:
		answer(w, []byte(`{"jsonrpc":"2.0","id":`+id+`,"result":{"resultType":"complete","content":[{"type":"text","text":`+gjson.GetBytes(body, "params.arguments.text").Raw+`}]}}`))
	case slowTool:
		s.stream(w, r, id, gjson.GetBytes(body, "params._meta.progressToken").Raw, "")
	default:
		s.stream(w, r, id, "", `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":`+
			id+`},"notifications":`+gjson.GetBytes(body, "params.notifications").Raw+`}}`)
	}
}

func answer(w http.ResponseWriter, reply []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	w.Write(reply) //nolint:errcheck // the client notices
}

func (s *server) stream(w http.ResponseWriter, r *http.Request, id, token, first string) {
	o := &outlet{w: w, token: token, end: make(chan struct{})}
	w.Header().Set("Content-Type", "text/event-stream")
	if first == "" {
		first = o.progress(0)
	}
	s.streams.Store(id, o)
	defer s.streams.Delete(id)
	o.send(first)
	select {
	case <-o.end:
	case <-r.Context().Done():
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.w = nil
}

func (o *outlet) send(message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.w == nil {
		return
	}
	io.WriteString(o.w, "event: message\ndata: "+message+"\n\n") //nolint:errcheck // the client notices
	o.w.(http.Flusher).Flush()
}

func (o *outlet) progress(n int) string {
	return padded(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d,"message":"`, o.token, n), `"}}`)
}

// reply has what gives analyzers work: the caller's value, a fresh id, and prose
// that is never the same twice.
func reply(id, text string) string {
	return padded(`{"jsonrpc":"2.0","id":`+id+`,"result":{"resultType":"complete","structuredContent":{"id":"`+freshValue()+`","text":"`+text+
		`"},"content":[{"type":"text","text":"Saved `+text+`. `, `"}]}}`)
}

var words = strings.Fields(`the order left our warehouse on Monday and should reach its customer within three days unless a carrier reports
	delays near the border where every parcel is weighed before invoices are sent. Stock was counted again after returns came back damaged.`)

// padded joins head and tail with prose, to replySize bytes.
func padded(head, tail string) string {
	b := append(make([]byte, 0, replySize+16), head...)
	for len(b) < replySize-len(tail) {
		b = append(append(b, words[rand.IntN(len(words))]...), ' ')
	}
	return string(append(b[:replySize-len(tail)], tail...))
}

// freshValue returns 24 random letters and digits.
func freshValue() string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789"
	var b [24]byte
	for i := range b {
		b[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(b[:])
}
