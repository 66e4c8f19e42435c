package wire

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// IsMCP reports whether an HTTP request is meant as MCP, by its headers or its
// decoded body. It may still be malformed.
func IsMCP(method, path string, h http.Header, body []byte) bool {
	named := len(h["Mcp-Session-Id"]) > 0 || len(h["Mcp-Method"]) > 0
	// Clients also send the version with their OAuth discovery requests.
	versioned := len(h["Mcp-Protocol-Version"]) > 0
	switch method {
	case http.MethodPost:
		// Model APIs accept streams too, but for JSON of their own.
		return named || IsJSONRPC(body) || (versioned || acceptsStream(h)) && !isOtherContent(h, body)
	case http.MethodGet:
		return !strings.Contains(path, "/.well-known/") && (named || acceptsStream(h))
	case http.MethodDelete:
		return named || versioned
	}
	return false
}

func isOtherContent(h http.Header, body []byte) bool {
	return json.Valid(body) || strings.Contains(h.Get("Content-Type"), "form")
}

func acceptsStream(h http.Header) bool {
	for _, accept := range h["Accept"] {
		if strings.Contains(strings.ToLower(accept), "text/event-stream") {
			return true
		}
	}
	return false
}

// IsJSONRPC reports whether body starts like a JSON-RPC message or batch. It is
// as lenient as the most lenient peer: keys may have any case, and an id with a
// method, result or error will do without the version.
func IsJSONRPC(body []byte) bool {
	body = bytes.TrimLeft(Text(body), " \t\r\n")
	if len(body) > 0 && body[0] == '[' {
		body = bytes.TrimLeft(body[1:], " \t\r\n")
	}
	if bytes.HasPrefix(body, []byte(`{"jsonrpc"`)) {
		return true
	}
	if len(body) == 0 || body[0] != '{' {
		return false
	}
	var version, id, content bool
	gjson.ParseBytes(body).ForEach(func(key, _ gjson.Result) bool {
		switch strings.ToLower(key.Str) {
		case "jsonrpc":
			version = true
		case "id":
			id = true
		case "method", "result", "error":
			content = true
		}
		return !version
	})
	return version || id && content
}
