package upstream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// answer is a reply in the making.
type answer struct {
	status int
	header http.Header
	// json is the body, or else text is.
	json any
	text string
	// written says that the user wrote it, and stock that nothing describes the route.
	written, stock bool
	// makes says that the API's description has the route create something, and
	// idName what it then calls that thing's id.
	makes  bool
	idName string
}

func refusal(status int, message string) *answer {
	return &answer{status: status, json: object{"message": message}}
}

func (s *Server) routeFor(r *http.Request) *route {
	for i := range s.routes {
		if s.routes[i].matches(r) {
			return &s.routes[i]
		}
	}
	return nil
}

// answerREST answers from the first of these that fits: a route, GraphQL, the
// API's description, the stock reply.
func (s *Server) answerREST(r *http.Request, c call, rt *route) *answer {
	var a *answer
	data := graphQL(r, c)
	switch {
	case rt != nil:
		a = rt.answer(c.holder)
	case data != nil:
		a = &answer{status: http.StatusOK, json: object{"data": data}}
	case s.api != nil:
		a = s.api.answer(r, c.holder)
	}
	if a == nil {
		stock := object{"ok": true, "items": []any{}}
		if c.holder.marker != "" {
			stock["marker"] = c.holder.marker
		}
		a = &answer{status: http.StatusOK, json: stock, stock: true}
	}
	if data != nil || s.api == nil && len(s.routes) == 0 || a.status/100 != 2 {
		return a
	}
	return s.things.apply(r, c, a)
}

func (a *answer) write(w http.ResponseWriter) {
	body, kind := []byte(a.text), "text/plain; charset=utf-8"
	if a.json != nil {
		body, _ = json.Marshal(a.json) // it was made from JSON
		kind = "application/json"
	}
	maps.Copy(w.Header(), a.header)
	if len(body) > 0 {
		w.Header().Set("Content-Type", cmp.Or(a.header.Get("Content-Type"), kind))
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(body) // fails only if the caller has left, or the status allows no body
}

// decode returns nil for what is not JSON. Numbers keep their digits.
func decode(data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

// fieldsOf returns the fields that a request sends, as a JSON object or a form.
func fieldsOf(r *http.Request, body []byte) object {
	fields, _ := decode(body).(object)
	if fields == nil && strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		form, _ := url.ParseQuery(string(body)) // what does parse is kept
		fields = object{}
		for name := range form {
			fields[name] = form.Get(name)
		}
	}
	return fields
}

func unescaped(segment string) string {
	if plain, err := url.PathUnescape(segment); err == nil {
		return plain
	}
	return segment
}
