package probe

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var wholeNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)$`)

// request turns a configured call into a request.
func (d *driver) request(call Call, v values) request {
	arguments := v.fill(call.Arguments).(object)
	q := request{answer: call.Answer}
	switch {
	case call.Resource != "":
		q.method, q.params = "resources/read", object{"uri": v.text(call.Resource)}
	case call.Prompt != "":
		for name, value := range arguments {
			if number, ok := value.(json.Number); ok {
				arguments[name] = number.String()
			}
		}
		q.method, q.params = "prompts/get", object{"name": call.Prompt, "arguments": arguments}
	default:
		tool := d.tools[call.Tool]
		fit(gjson.ParseBytes(tool.InputSchema), arguments)
		q.method, q.params = "tools/call", object{"name": call.Tool, "arguments": arguments}
		if tool.Execution.TaskSupport == "required" {
			q = d.asTask(q)
		}
	}
	return q
}

// fit gives an id the type that the tool asks for, since a server may return 7
// and want "7", or mention 7 in prose and want a number.
func fit(schema gjson.Result, arguments object) {
	for name, property := range schema.Get("properties").Map() {
		switch value := arguments[name].(type) {
		case json.Number:
			if property.Get("type").Str == "string" {
				arguments[name] = value.String()
			}
		case string:
			if kind := property.Get("type").Str; (kind == "integer" || kind == "number") && wholeNumber.MatchString(value) {
				arguments[name] = json.Number(value)
			}
		case object:
			fit(property, value)
		}
	}
}

// with returns the request with more parameters.
func (q request) with(more object) request {
	params := object{}
	maps.Copy(params, q.params)
	maps.Copy(params, more)
	q.params = params
	return q
}

// asTask lets a tool call run as a task.
func (d *driver) asTask(q request) request {
	if q.tasks = true; d.dialect.modern() {
		return q
	}
	return q.with(object{"task": object{"ttl": time.Minute.Milliseconds()}})
}

// begin sends a request as u without waiting. If u cannot connect it returns nil
// and the handshake's reply.
func (d *driver) begin(u *user, q request) (*exchange, reply) {
	if d.Progress != nil && q.step != "" {
		d.Progress(d.class + ": " + q.step)
	}
	c, r := d.connect(u, nil)
	if c == nil {
		return nil, r
	}
	return c.send(q), r
}

// do sends a request as u and sees it through to its result.
func (d *driver) do(u *user, q request) reply {
	x, r := d.begin(u, q)
	if x == nil {
		return r
	}
	if r = x.finish(); r.status == http.StatusNotFound && q.as == nil && x.conn.expired() {
		// The 404 was about the session and not about the request, so it counts
		// neither as a refusal nor as a failure.
		d.drop(x.conn)
		if x, r = d.begin(u, q); x != nil {
			r = x.finish()
		}
	}
	return r
}

// expired reports whether the server has ended the user's own session.
func (c *conn) expired() bool {
	return c.transport == traffic.StreamableHTTP && c.stateful() && c.call(request{method: "ping"}).status == http.StatusNotFound
}

// finish waits for the reply and, as an ordinary client would, supplies the
// input that it asks for or waits for the task that it starts.
func (x *exchange) finish() reply {
	c, q, r := x.conn, x.request, x.wait()
	q.id, q.note = nil, nil
	for rounds := 0; rounds < 8; rounds++ {
		switch task := taskOf(r); {
		case r.status == http.StatusTooManyRequests && x.note == nil:
			c.d.pause(c.d.Timeout / 20)
			r = c.call(q)
		case task.Exists() && q.method == "tools/call":
			c.d.cancelLater(c.user, task)
			if !q.raw {
				r = c.taskResult(task, c.d.patience.limit("task"))
				r.indirect = true
			}
			return r
		case q.raw:
			return r
		case r.code() == codeMissingCapability && !q.tasks:
			q.tasks = true
			r = c.call(q)
			r.indirect = true
		case needsInput(r):
			r = c.call(c.retry(q, r))
			r.indirect = true
		default:
			return r
		}
	}
	return r
}

// pages lists to the end. visit gets each page with the request that fetched
// it, and returns false to stop. The note goes with the first page.
func (d *driver) pages(u *user, q request, visit func(request, reply) bool) (first reply) {
	const mostPages = 200
	seen := map[string]bool{}
	for page := 0; page < mostPages; page++ {
		r := d.do(u, q)
		if page == 0 {
			first = r
		}
		q.note = nil
		if !r.accepted() || !visit(q, r) {
			break
		}
		var cursor string
		if q, cursor = d.nextPage(q, r); cursor == "" || seen[cursor] {
			break
		}
		seen[cursor] = true
	}
	return first
}

func everyPage(request, reply) bool { return true }

// nextPage returns the request for the page after r, and its cursor if there is
// one. A tool is paged if it returns a next cursor and takes one by a usual name.
func (d *driver) nextPage(q request, r reply) (request, string) {
	if q.method != "tools/call" {
		cursor := r.result().Get("nextCursor").Str
		return q.with(object{"cursor": cursor}), cursor
	}
	name, _ := q.params["name"].(string)
	next := r.field("nextCursor", "next_cursor", "nextPageToken", "next_page_token")
	for argument := range gjson.GetBytes(d.tools[name].InputSchema, "properties").Map() {
		if plain := strings.ToLower(strings.ReplaceAll(argument, "_", "")); next.Exists() && (plain == "cursor" || plain == "pagetoken") {
			arguments := maps.Clone(q.params["arguments"].(object))
			arguments[argument] = scalar(next)
			return q.with(object{"arguments": arguments}), next.String()
		}
	}
	return q, ""
}

// scalar keeps a number a number, digit for digit.
func scalar(value gjson.Result) any {
	if value.Type == gjson.Number {
		return json.Number(value.Raw)
	}
	return value.String()
}

// list returns every entry of one of the protocol's lists.
func (d *driver) list(u *user, method, key string) (all []gjson.Result) {
	d.pages(u, request{method: method}, func(_ request, r reply) bool {
		all = append(all, r.result().Get(key).Array()...)
		return true
	})
	return all
}
