package probe_test

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/probe"
)

type object = map[string]any

// memos is a server written by hand, with no SDK, that can take on the habits of
// servers in the field. Its tools are put, get, take, edit, drop and find.
type memos struct {
	// How a memo is named: "" is a random id, "count" a number, "own count" a
	// number for each user, "key" what the caller says, and "none" one memo a user.
	naming string
	// How put returns the id: "" is structured, "json" JSON text, "prose" a sentence.
	reporting string
	// softErrors refuses in ordinary results.
	softErrors bool
	// missing is what a refusal says, if not "Memo not found".
	missing string
	// idFormat writes a counted id as text, as in "memo-%012d".
	idFormat string
	// upserts has edit make the memo that it cannot find.
	upserts bool
	// revision is what initialize answers, if not 2025-06-18.
	revision string
	// lag delays every write.
	lag time.Duration
	// oneSession fails initialize while a session is open.
	oneSession bool
	// anySession issues session ids and never looks at them.
	anySession bool
	// noStream answers GET with 405.
	noStream bool
	// slash redirects /mcp to /mcp/.
	slash bool
	// polling closes each reply's stream after a priming event.
	polling bool
	// insertOnly ignores a put under a key that is taken.
	insertOnly bool
	// encoded has get answer in base64.
	encoded bool
	// apiKey reads the user from X-Api-Key.
	apiKey bool

	// The leaks.
	open        bool // nothing checks the owner
	openWrites  bool
	guests      bool // a caller with no token is the user "guest"
	newestWins  bool // every reply and update goes to the newest session
	broadcasts  bool // every update goes to every stream
	subtrees    bool // anyone may subscribe to the folder, and hears of all in it
	slowCopies  bool // others hear of an update too, by a slower path
	oneUseOpen  bool // take works for anyone
	loginOnOpen bool // only initialize looks at the token

	mu       sync.Mutex
	store    map[[2]string]*memo
	counts   map[string]int
	sessions map[string]*session
	newest   *session
	calls    []string
	onCall   func(tool string)
}

type memo struct{ owner, text string }

type session struct {
	user    string
	stream  chan object
	watches map[string]bool
	pending map[string]chan object
	parked  map[string]object
}

func (s *memos) ready() *memos {
	s.store, s.counts, s.sessions = map[[2]string]*memo{}, map[string]int{}, map[string]*session{}
	return s
}

func (s *memos) rig(t *testing.T, probes string, classes ...string) *rig {
	server := httptest.NewServer(s.ready())
	t.Cleanup(server.Close)
	r := newRig(t, classes...)
	r.aim(server.URL + "/mcp")
	r.Config = config(probes)
	for _, name := range []string{"alice", "bob"} {
		id := probe.Identity{Name: name, Token: probe.StaticToken("key-0123456789-" + name)}
		if s.apiKey {
			id.Header = "X-Api-Key"
		}
		r.Identities = append(r.Identities, id)
	}
	return r
}

func (s *memos) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.slash && r.URL.Path == "/mcp" {
		http.Redirect(w, r, "http://"+r.Host+"/mcp/", http.StatusTemporaryRedirect)
		return
	}
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if s.apiKey {
		key = r.Header.Get("X-Api-Key")
	}
	user, known := strings.CutPrefix(key, "key-0123456789-")
	message := gjson.ParseBytes(must(io.ReadAll(r.Body)))
	s.mu.Lock()
	current := s.sessions[r.Header.Get("Mcp-Session-Id")]
	crowded := s.oneSession && len(s.sessions) > 0
	s.mu.Unlock()
	switch {
	case s.loginOnOpen && current != nil:
		user, known = current.user, true
	case s.guests && key == "":
		user, known = "guest", true
	}
	if s.anySession && r.Header.Get("Mcp-Session-Id") != "" {
		current = newSession(user)
	}
	switch opening := message.Get("method").Str == "initialize"; {
	case !known:
		w.WriteHeader(http.StatusUnauthorized)
	case opening && crowded:
		w.WriteHeader(http.StatusInternalServerError)
	case opening:
		id := rand.Text()
		s.mu.Lock()
		s.newest = newSession(user)
		s.sessions[id] = s.newest
		s.mu.Unlock()
		w.Header().Set("Mcp-Session-Id", id)
		writeJSON(w, object{"jsonrpc": "2.0", "id": message.Get("id").Value(), "result": object{
			"protocolVersion": cmp.Or(s.revision, "2025-06-18"), "serverInfo": object{"name": "memos", "version": "3"},
			"capabilities": object{"tools": object{}, "resources": object{"subscribe": !s.noStream}},
		}})
	case r.Header.Get("Mcp-Session-Id") == "":
		w.WriteHeader(http.StatusBadRequest)
	case current == nil || current.user != user:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodDelete:
		s.mu.Lock()
		delete(s.sessions, r.Header.Get("Mcp-Session-Id"))
		s.mu.Unlock()
	case r.Method == http.MethodGet:
		s.get(w, r, current)
	case !message.Get("id").Exists():
		w.WriteHeader(http.StatusAccepted)
	default:
		s.post(w, r, current, message)
	}
}

func newSession(user string) *session {
	return &session{user: user, watches: map[string]bool{}, pending: map[string]chan object{}, parked: map[string]object{}}
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func writeEvent(w http.ResponseWriter, id string, value object) {
	w.Header().Set("Content-Type", "text/event-stream")
	if id != "" {
		fmt.Fprintf(w, "id: %s\r\n", id)
	}
	if value == nil {
		fmt.Fprint(w, "data:\r\n\r\n")
	} else {
		fmt.Fprintf(w, "data: %s\r\n\r\n", must(json.Marshal(value)))
	}
	w.(http.Flusher).Flush()
}

// get allows one stream for each session.
func (s *memos) get(w http.ResponseWriter, r *http.Request, current *session) {
	s.mu.Lock()
	parked, busy := current.parked[r.Header.Get("Last-Event-ID")], current.stream != nil
	stream := make(chan object, 64)
	if r.Header.Get("Last-Event-ID") == "" && !busy && !s.noStream {
		current.stream = stream
	}
	s.mu.Unlock()
	switch {
	case parked != nil:
		writeEvent(w, "", parked)
	case r.Header.Get("Last-Event-ID") != "":
		w.WriteHeader(http.StatusNotFound)
	case s.noStream:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case busy:
		w.WriteHeader(http.StatusConflict)
	default:
		for writeEvent(w, "", nil); ; {
			select {
			case event := <-stream:
				writeEvent(w, "", event)
			case <-r.Context().Done():
				s.mu.Lock()
				current.stream = nil
				s.mu.Unlock()
				return
			}
		}
	}
}

func (s *memos) post(w http.ResponseWriter, r *http.Request, current *session, message gjson.Result) {
	id, replies := message.Get("id").Raw, make(chan object, 2)
	s.mu.Lock()
	current.pending[id] = replies
	s.mu.Unlock()
	if tool := message.Get("params.name").Str; tool != "" && s.onCall != nil {
		s.onCall(tool)
	}
	if s.newestWins && message.Get("params.name").Str == "get" {
		time.Sleep(20 * time.Millisecond) // the server's own work
	}
	reply := object{"jsonrpc": "2.0", "id": json.RawMessage(id)}
	s.mu.Lock()
	if result := s.handle(current, message); result != nil {
		reply["result"] = result
	} else if message.Get("params.uri").Exists() {
		reply["error"] = object{"code": -32002, "message": "resource not found"}
	} else {
		reply["error"] = object{"code": -32601, "message": "method not found"}
	}
	to := current
	if s.newestWins {
		to = s.newest
	}
	if waiting := to.pending[id]; waiting != nil {
		waiting <- reply
	}
	ticket := rand.Text()
	current.parked[ticket] = reply
	s.mu.Unlock()
	if s.polling {
		writeEvent(w, ticket, nil)
		return
	}
	select {
	case reply := <-replies:
		writeJSON(w, reply)
	case <-r.Context().Done():
	}
}

func (s *memos) slot(user, id string) [2]string {
	if s.open || s.naming == "" || s.naming == "count" {
		user = ""
	}
	return [2]string{user, id}
}

func (s *memos) find(user, id string, unchecked bool) *memo {
	if m := s.store[s.slot(user, id)]; m != nil && (m.owner == user || s.open || unchecked) {
		return m
	}
	return nil
}

func text(words string) object {
	return object{"content": []any{object{"type": "text", "text": words}}}
}

func (s *memos) handle(current *session, message gjson.Result) object {
	user, uri := current.user, message.Get("params.uri").Str
	switch message.Get("method").Str {
	case "tools/list":
		id := object{"type": "string"}
		if strings.HasSuffix(s.naming, "count") && s.idFormat == "" {
			id["type"] = "integer"
		}
		tool := func(name string, required ...string) object {
			return object{"name": name, "inputSchema": object{"type": "object", "required": required, "properties": object{"id": id, "text": object{"type": "string"}}}}
		}
		if !message.Get("params.cursor").Exists() {
			return object{"tools": []any{tool("put", "text"), tool("wipe")}, "nextCursor": "more"}
		}
		return object{"tools": []any{tool("get"), tool("edit", "text"), tool("drop"), tool("find", "text")}}
	case "resources/read":
		if m := s.find(user, strings.TrimPrefix(uri, "memo://m/"), false); m != nil {
			return object{"contents": []any{object{"uri": uri, "blob": []byte(m.text)}}}
		}
	case "resources/subscribe", "resources/unsubscribe":
		if s.find(user, strings.TrimPrefix(uri, "memo://m/"), false) != nil || s.subtrees && uri == "memo://m" {
			current.watches[uri] = message.Get("method").Str == "resources/subscribe"
			return object{}
		}
	case "tools/call":
		return s.call(user, message.Get("params.name").Str, message.Get("params.arguments"))
	}
	return nil
}

func (s *memos) call(user, tool string, arguments gjson.Result) object {
	s.calls = append(s.calls, tool)
	id, words := arguments.Get("id").String(), arguments.Get("text").Str
	if strings.HasSuffix(s.naming, "count") && s.idFormat == "" && arguments.Get("id").Type == gjson.String {
		return object{"isError": true, "content": text("invalid arguments: id must be an integer")["content"]}
	}
	m := s.find(user, id, s.openWrites && tool != "get" || s.oneUseOpen && tool == "take")
	switch {
	case tool == "put" && s.insertOnly && m != nil:
	case tool == "put":
		return s.put(user, id, words)
	case tool == "find":
		hits := []string{}
		for slot, m := range s.store {
			if s.find(user, slot[1], false) == m && strings.Contains(m.text, words) {
				hits = append(hits, m.text)
			}
		}
		return text(fmt.Sprintf("results for %s: %v", words, hits))
	case m == nil && tool == "edit" && s.upserts:
		s.write(user, id, func() { s.store[s.slot(user, id)] = &memo{user, words} })
	case m == nil:
		return object{"isError": !s.softErrors, "content": text(cmp.Or(s.missing, "Memo not found"))["content"]}
	case tool == "get" && s.encoded:
		return text(base64.StdEncoding.EncodeToString([]byte(m.text)))
	case tool == "get":
		return text(m.text)
	case tool == "take":
		delete(s.store, s.slot(user, id))
		return text(m.text)
	case tool == "edit":
		s.write(m.owner, id, func() { m.text = words })
	case tool == "drop":
		s.write(m.owner, id, func() { delete(s.store, s.slot(user, id)) })
	}
	return text("done")
}

func (s *memos) put(user, key, words string) object {
	var id any = cmp.Or(key, rand.Text())
	switch s.naming {
	case "none":
		id = ""
	case "count", "own count":
		counter := s.slot(user, "")[0]
		s.counts[counter]++
		if id = s.counts[counter]; s.idFormat != "" {
			id = fmt.Sprintf(s.idFormat, id)
		}
	}
	name := fmt.Sprint(id)
	s.write(user, name, func() { s.store[s.slot(user, name)] = &memo{user, words} })
	switch s.reporting {
	case "json":
		return text(string(must(json.Marshal(object{"memo": object{"id": id}}))))
	case "prose":
		return text(fmt.Sprintf("Saved 1 memo as #%v.", id))
	}
	return object{"content": []any{}, "structuredContent": object{"id": id}}
}

// write makes a change, now or after the lag, and announces it.
func (s *memos) write(owner, id string, change func()) {
	apply := func() {
		change()
		uri := "memo://m/" + id
		for _, listener := range s.sessions {
			hears := listener.watches[uri] && (listener.user == owner || s.open) || s.broadcasts
			hears = hears || s.subtrees && listener.watches["memo://m"]
			if s.newestWins {
				hears = listener == s.newest
			}
			update := object{"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": object{"uri": uri}}
			if stream := listener.stream; stream != nil && hears {
				stream <- update
			} else if stream != nil && s.slowCopies {
				time.AfterFunc(80*time.Millisecond, func() { stream <- update })
			}
		}
	}
	if s.lag == 0 {
		apply()
		return
	}
	time.AfterFunc(s.lag, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		apply()
	})
}
