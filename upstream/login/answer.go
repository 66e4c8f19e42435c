package login

import (
	"encoding/json"
	"net/http"
)

// maxRequest limits a request's body. The largest holds two tokens.
const maxRequest = 1 << 20

type object = map[string]any

// answer is a JSON reply that has not been sent yet.
type answer struct {
	status int
	body   object
}

// failure is an OAuth error. why never quotes the request, which holds secrets.
func failure(status int, code, why string) answer {
	return answer{status, object{"error": code, "error_description": why}}
}

func refuse(code, why string) answer { return failure(http.StatusBadRequest, code, why) }

func broken(err error) answer {
	return failure(http.StatusInternalServerError, "server_error", err.Error())
}

func (a answer) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if a.body["error"] == "invalid_client" {
		w.Header().Set("WWW-Authenticate", `Basic realm="crosstalk"`)
	}
	w.WriteHeader(a.status)
	_ = json.NewEncoder(w).Encode(a.body) // fails only if the client has left
}
