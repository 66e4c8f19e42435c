package client

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/tidwall/gjson"
)

// Pages lists to the end. visit gets each page with the request that fetched
// it, and returns false to stop. The note goes with the first page.
func (cl *Client) Pages(u *User, q Request, visit func(Request, Reply) bool) (first Reply) {
	const mostPages = 200
	seen := map[string]bool{}
	for page := 0; page < mostPages; page++ {
		r := cl.Do(u, q)
		if page == 0 {
			first = r
		}
		q.Note = nil
		if !r.Accepted() || !visit(q, r) {
			break
		}
		var cursor gjson.Result
		if q, cursor = cl.NextPage(q, r); cursor.Type == gjson.Null || seen[cursor.Raw] {
			break
		}
		seen[cursor.Raw] = true
	}
	return first
}

// EveryPage is the visitor that lets Pages go on to the end.
func EveryPage(Request, Reply) bool { return true }

// NextPage returns the request for the page after r, and its cursor if there is
// one, which may be "". A tool is paged if it returns a next cursor and takes one
// by a usual name.
func (cl *Client) NextPage(q Request, r Reply) (Request, gjson.Result) {
	if q.Method != "tools/call" {
		cursor := r.Result().Get("nextCursor")
		return q.With(Object{"cursor": Scalar(cursor)}), cursor
	}
	name, _ := q.Params["name"].(string)
	next := r.Field("nextCursor", "next_cursor", "nextPageToken", "next_page_token")
	for argument := range cl.tools[name].Get("inputSchema.properties").Map() {
		if plain := strings.ToLower(strings.ReplaceAll(argument, "_", "")); next.Exists() && (plain == "cursor" || plain == "pagetoken") {
			arguments := maps.Clone(q.Params["arguments"].(Object))
			arguments[argument] = Scalar(next)
			return q.With(Object{"arguments": arguments}), next
		}
	}
	return q, gjson.Result{}
}

// Scalar keeps a number a number, digit for digit.
func Scalar(value gjson.Result) any {
	if value.Type == gjson.Number {
		return json.Number(value.Raw)
	}
	return value.String()
}

// List returns every entry of one of the protocol's lists.
func (cl *Client) List(u *User, method, key string) (all []gjson.Result) {
	var first string
	cl.Pages(u, Request{Method: method}, func(_ Request, r Reply) bool {
		// Some servers end a list with the cursor "", and take that for its start.
		page := r.Result().Get(key)
		if page.Exists() && page.Raw == first {
			return false
		}
		all, first = append(all, page.Array()...), cmp.Or(first, page.Raw)
		return true
	})
	return all
}

// LearnTools lists the tools as u, and keeps the entries, which say how to call them.
func (cl *Client) LearnTools(u *User) []gjson.Result {
	entries := cl.List(u, "tools/list", "tools")
	byName, keyed := map[string]gjson.Result{}, map[string]bool{}
	for i, entry := range entries {
		name, had := entry.Get("name").Str, false
		if entries[i], had = cl.withoutCredential(entry); had {
			keyed[name] = true
		}
		byName[name] = entries[i]
	}
	cl.update(func() { cl.tools, cl.keyed = byName, keyed })
	return entries
}

// Tool returns a tool's entry in tools/list, once LearnTools has run.
func (cl *Client) Tool(name string) gjson.Result { return cl.tools[name] }
