package upstream

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
	modern        = "2026-07-28"

	// answerText stands in for the marker in a reply that is nobody's.
	answerText = "ok"
)

// handshakeVersions are the revisions that open with initialize, newest first.
var handshakeVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

type object = map[string]any

// message is as much of a JSON-RPC message as the upstream reads.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
}

type params struct {
	ProtocolVersion string `json:"protocolVersion"`
	URI             string `json:"uri"`
	Meta            struct {
		ProtocolVersion string `json:"io.modelcontextprotocol/protocolVersion"`
	} `json:"_meta"`
}

func (m message) isRequest() bool { return m.Method != "" && m.ID != nil }

// parseMessages returns no messages for a body that is not JSON-RPC.
func parseMessages(body []byte) (messages []message, batch bool) {
	if batch = json.Unmarshal(body, &messages) == nil; !batch {
		messages = make([]message, 1)
		if json.Unmarshal(body, &messages[0]) != nil {
			return nil, false
		}
	}
	if slices.ContainsFunc(messages, func(m message) bool { return m.Version != "2.0" }) {
		return nil, false
	}
	return messages, batch
}

// answerMCP answers a POST of any revision. It checks no session id and no
// required header: a strict upstream would hide the calls of a lax server.
func (s *Server) answerMCP(w http.ResponseWriter, r *http.Request, c call) {
	status := http.StatusOK
	var replies []object
	for _, m := range c.messages {
		if !m.isRequest() {
			continue
		}
		reply, replyStatus := reply(m, c.holder.text())
		replies = append(replies, reply)
		if !c.batch {
			status = replyStatus
		}
	}
	if len(replies) == 0 {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	var payload any = replies
	if !c.batch {
		payload = replies[0]
	}
	data, err := s.encode(payload)
	if err != nil {
		http.Error(w, "the request's id or uri is too large to send back", http.StatusBadRequest)
		return
	}

	if id := r.URL.Query().Get(streamParameter); id != "" {
		s.streams.deliver(w, r, id, data)
		return
	}
	if slices.ContainsFunc(c.messages, func(m message) bool { return m.Method == "initialize" }) {
		w.Header().Set(sessionHeader, rand.Text())
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(data) // fails only if the caller has left
}

// encode redacts a reply, since the id and the URI that it must repeat are the
// caller's to choose.
func (s *Server) encode(payload any) ([]byte, error) {
	data, err := json.Marshal(payload)
	if err != nil {
		return nil, err
	}
	data, _, err = s.recorder.Body(data)
	return data, err
}

// reply returns the response to a request, and the HTTP status that goes with it.
func reply(m message, content string) (response object, status int) {
	var p params
	_ = json.Unmarshal(m.Params, &p) // whatever is missing or malformed counts as empty
	response = object{"jsonrpc": "2.0", "id": m.ID}
	version := p.Meta.ProtocolVersion
	if version != "" && version != modern && !slices.Contains(handshakeVersions, version) {
		response["error"] = object{
			"code": -32022, "message": "unsupported protocol version",
			"data": object{"supported": allVersions(), "requested": version},
		}
		return response, http.StatusBadRequest
	}
	isModern := version == modern || m.Method == "server/discover"

	result := result(m.Method, p, content)
	if result == nil {
		response["error"] = object{"code": -32601, "message": "method not found"}
		if isModern {
			return response, http.StatusNotFound
		}
		return response, http.StatusOK
	}
	if isModern {
		result["resultType"] = "complete"
		result["_meta"] = object{"io.modelcontextprotocol/serverInfo": serverInfo()}
		if strings.HasSuffix(m.Method, "/list") || m.Method == "resources/read" || m.Method == "server/discover" {
			// Nothing may be cached, so that each caller's request arrives here.
			result["cacheScope"], result["ttlMs"] = "private", 0
		}
	}
	response["result"] = result
	return response, http.StatusOK
}

func allVersions() []string { return append([]string{modern}, handshakeVersions...) }

func serverInfo() object { return object{"name": "crosstalk-upstream", "version": "1"} }

// result returns nil for a method that the upstream does not have. It lists one
// item of each kind for gateways to discover, but answers for any name.
func result(method string, p params, content string) object {
	capabilities := object{"tools": object{}, "resources": object{}, "prompts": object{}}
	text := object{"type": "text", "text": content}
	const about = "Stands in for an API. Crosstalk records who the call arrives as."
	switch method {
	case "initialize":
		version := handshakeVersions[max(slices.Index(handshakeVersions, p.ProtocolVersion), 0)]
		return object{"protocolVersion": version, "capabilities": capabilities, "serverInfo": serverInfo()}
	case "server/discover":
		return object{"supportedVersions": allVersions(), "capabilities": capabilities}
	case "ping", "logging/setLevel":
		return object{}
	case "tools/list":
		return object{"tools": []object{{
			"name": "lookup", "description": about, "annotations": object{"readOnlyHint": true},
			"inputSchema": object{"type": "object", "properties": object{"query": object{"type": "string"}}},
		}}}
	case "tools/call":
		return object{"content": []object{text}, "isError": false}
	case "resources/list":
		return object{"resources": []object{{"uri": "upstream://status", "name": "status", "description": about, "mimeType": "text/plain"}}}
	case "resources/templates/list":
		return object{"resourceTemplates": []object{{"uriTemplate": "upstream://items/{id}", "name": "item", "description": about, "mimeType": "text/plain"}}}
	case "resources/read":
		return object{"contents": []object{{"uri": p.URI, "mimeType": "text/plain", "text": content}}}
	case "prompts/list":
		return object{"prompts": []object{{"name": "ask", "description": about, "arguments": []object{{"name": "query"}}}}}
	case "prompts/get":
		return object{"messages": []object{{"role": "user", "content": text}}}
	}
	return nil
}
