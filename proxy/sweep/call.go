package sweep

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	mostPages   = 50
	mostRetries = 4
)

var errNotSent = errors.New("the call was not sent")

// call is a use with its values.
type call struct {
	*use
	values toolmodel.Values
}

// set returns the call with another value in one slot.
func (c call) set(sl *slot, value any) call {
	c.values = maps.Clone(c.values)
	c.values[sl.Path] = value
	return c
}

// answer is a reply, and what it shows.
type answer struct {
	client.Reply
	request   client.Request
	arguments string
	seen      map[*thing]bool
}

func (a answer) parts() toolmodel.Reply { return toolmodel.ReadReply(a.Result()) }

// shows reports whether the reply shows something of a thing that was not sent.
func (a answer) shows(t *thing) bool {
	return a.seen[t] || slices.ContainsFunc(t.texts, func(text string) bool { return a.Holds(text) && !outcome.Holds(a.arguments, text) })
}

// prepare fills a use's slots for a caller. Fresh markers and keys become part of into.
func (s *sweeper) prepare(caller *user, u *use, things cast, into *thing) call {
	c := call{u, toolmodel.Values{}}
	if things == nil {
		return call{use: u}
	}
	for _, b := range u.bindings {
		var value any
		switch b.mode {
		case fixed:
			value = fill(b.value, func(name string) any { return s.placeholder(name, caller, into, "") })
			if b.value == nil {
				value = b.slot.Sample(0)
			}
		case fromThing:
			value = s.valueOf(things[b.role], b.field)
		case otherUser:
			value = s.valueOf(s.profile.things[s.someoneElse(caller)][0], b.field)
		case newText:
			value = s.freshText(b.slot, into)
		case newKey:
			value = s.freshKey(b, things, into)
		}
		if value == nil {
			return call{use: u}
		}
		if b.mode == fromThing && b.value != nil {
			value = fill(b.value, func(name string) any { return s.placeholder(name, caller, into, value) })
		}
		c.values[b.slot.Path] = value
	}
	for at, value := range u.op.given {
		if _, done := c.values[at]; !done {
			c.values[at] = fill(value, func(name string) any { return s.placeholder(name, caller, into, "") })
		}
	}
	return c
}

// placeholder gives the value of a placeholder in the config.
func (s *sweeper) placeholder(name string, caller *user, into *thing, id any) any {
	if claim, ok := strings.CutPrefix(name, "other."); ok {
		return s.claim(s.someoneElse(caller), claim)
	}
	switch name {
	case "id", "uri":
		return id
	case "marker":
		return s.freshText(&slot{}, into)
	}
	return s.claim(caller, name)
}

func (s *sweeper) freshText(sl *slot, into *thing) string {
	marker := client.NewMarker()
	text := marker + sharedWords
	if into == nil || into.quiet {
		text = sharedWord
	}
	if !sl.Base64 {
		text = sl.Shape(text)
	}
	for !strings.Contains(strings.ToLower(text), marker) {
		marker = marker[:len(marker)-1]
	}
	if into != nil && len(marker) >= signLength {
		into.markers = append(into.markers, marker)
		s.sign(into, marker)
		s.declare(into, marker)
	}
	if sl.Base64 {
		return base64.StdEncoding.EncodeToString([]byte(text))
	}
	return text
}

func (s *sweeper) freshKey(b binding, things cast, into *thing) string {
	name := freshName()
	if into != nil && into.unnamed && into.number == 0 {
		name = client.NewMarker()
		s.declare(into, name)
	}
	if into != nil {
		s.sign(into, name)
	}
	key := fmt.Sprintf(string(b.form), name)
	switch {
	case b.slot.Format == "uuid":
		digits := fmt.Sprintf("%x", client.NewMarker()[1:17])
		return digits[:8] + "-" + digits[8:12] + "-4" + digits[13:16] + "-8" + digits[17:20] + "-" + digits[20:]
	case b.kind != nil:
		key = path.Join(fmt.Sprint(s.valueOf(things[b.role], b.field)), key)
	}
	return b.slot.Shape(key)
}

// valueOf returns a field of a thing, and reads the thing if only that shows it.
func (s *sweeper) valueOf(t *thing, f *field) any {
	if _, known := t.values[f.Key]; !known && f.via != nil {
		t.values[f.Key] = nil
		a := s.send(t.owner, s.prepare(t.owner, f.via, s.castAround(f.via, t), nil), nil)
		fields := a.parts().Fields
		if f.own {
			fields = s.entryOf(a, t)
		}
		if i := slices.IndexFunc(fields, func(found toolmodel.Field) bool { return readKey(f.via, found) == f.Key }); i >= 0 {
			t.values[f.Key] = fields[i].Value
		}
	}
	return t.values[f.Key]
}

// mayRefer reports whether a field of a reply may be a reference: it is no marker, and not in every reply.
func (s *sweeper) mayRefer(f toolmodel.Field) bool {
	return !s.isMarker(f.Text()) && !s.noise[f.Key] && toolmodel.Overlap(f.Words, []string{"trace", "correlation", "etag"}) == 0
}

// readKey keeps the fields of a read apart from those of the maker's reply.
func readKey(read *use, f toolmodel.Field) string { return read.op.String() + " " + f.Key }

// entryOf returns the fields of the entry in which a list shows a thing.
func (s *sweeper) entryOf(a answer, t *thing) []toolmodel.Field {
	for _, e := range a.parts().Entries {
		quoted, _ := json.Marshal(e.Text) // a string cannot fail
		if s.thingsIn(string(quoted), "")[t] && slices.ContainsFunc(e.Fields, func(f toolmodel.Field) bool { return f.Refers() && !s.isMarker(f.Text()) }) {
			return e.Fields
		}
	}
	return nil
}

func (s *sweeper) isMarker(text string) bool {
	return len(text) >= signLength && text[0] == 'x' && s.signs[text[:signLength]] != nil
}

// request turns a call into what the client sends, and its arguments into JSON.
func (s *sweeper) request(caller *user, c call) (q client.Request, sent string, err error) {
	op := c.op
	if c.values == nil {
		return q, "", errNotSent
	}
	values := c.values
	if sl, size := op.pageSize(); sl != nil && values[sl.Path] == nil {
		values = c.set(sl, size).values
	}
	arguments, err := op.Build(values)
	if err != nil && len(op.given)+len(op.unlisted) == 0 || arguments == nil {
		return q, "", err
	}
	for name, value := range op.unlisted {
		arguments[name] = fill(value, func(name string) any { return s.placeholder(name, caller, nil, "") })
	}
	switch op.Method {
	case toolmodel.CallTool:
		q = s.ToolCall(op.Name, arguments)
	case toolmodel.GetPrompt:
		q = client.Request{Method: op.Method, Params: client.Object{"name": op.Name, "arguments": arguments}}
	default:
		q = client.Request{Method: op.Method, Params: client.Object{"uri": op.URI(arguments)}}
	}
	text, err := json.Marshal(arguments)
	q.Once, q.Creates = true, !op.reads
	return q, string(text), err
}

// pageSize returns the slot that says how long a list may be, and a good length.
// What the sweep makes is new, and may be beyond the first few entries.
func (op *operation) pageSize() (*slot, int) {
	for _, sl := range op.Slots {
		if op.reads && !op.unlimited && isPageSize(sl) {
			for _, size := range []int{100, 50, 25, 20, 10} {
				if sl.Fits(size) {
					return sl, size
				}
			}
		}
	}
	return nil, 0
}

func isPageSize(sl *slot) bool {
	return sl.Numeric() && (sl.Named("limit", "size", "result", "count", "top", "k", "max") || slices.Contains(sl.Words, "per"))
}

// send makes a call. A note describes it to the analyzers.
func (s *sweeper) send(caller *user, c call, note *traffic.Note) answer {
	q, sent, err := s.request(caller, c)
	if err != nil {
		return answer{Reply: client.Reply{Err: err, Unsent: true}}
	}
	if note != nil {
		note.Operation = c.op.String()
		q.Note = note
	}
	return s.exchange(caller, c.op, q, sent)
}

// exchange sends a request, again if it is throttled, and gives up on an operation that hangs.
func (s *sweeper) exchange(caller *user, op *operation, q client.Request, sent string) answer {
	a := answer{request: q, arguments: sent}
	for retries := 0; ; retries++ {
		if op.barred || s.spent() {
			a.Reply = client.Reply{Err: errNotSent, Unsent: true}
			return a
		}
		s.calls++
		a.Reply = s.Do(caller, q)
		if a.Status != http.StatusTooManyRequests {
			break
		}
		wait := a.RetryAfter
		if wait <= 0 {
			wait = s.Timeout / 40 << retries
		}
		if retries == mostRetries || wait > max(time.Minute, s.Timeout) {
			s.giveUp(caller, op, a)
			break
		}
		s.Pause(wait)
	}
	if a.Silent() && !s.Interrupted() {
		s.giveUp(caller, op, a)
	}
	a.seen = s.thingsIn(a.Message.Raw, sent)
	return a
}

func (s *sweeper) giveUp(caller *user, op *operation, a answer) {
	cause, fix := s.Diagnose(caller, a.Reply)
	op.barred = true
	s.excuse(op, traffic.Untried, cause, fix)
}

// turnPages reads the rest of a list, and adds what that shows to the answer.
func (s *sweeper) turnPages(caller *user, op *operation, a answer) answer {
	page, cursors := a, map[string]bool{}
	for page.Accepted() && op.Method == toolmodel.CallTool {
		q, cursor := s.NextPage(page.request, page.Reply)
		if cursor.String() == "" || cursors[cursor.Raw] {
			break
		}
		if cursors[cursor.Raw] = true; len(cursors) == mostPages {
			op.barred = true
			s.excuse(op, traffic.Untried, fmt.Sprintf("its list did not end within %d pages", mostPages), s.argumentsFix(op))
			break
		}
		q.Note = nil
		page = s.exchange(caller, op, q, a.arguments)
		maps.Copy(a.seen, page.seen)
	}
	return a
}

// read has an owner read her own things, to the last page, and keeps what that shows.
func (s *sweeper) read(owner *user, u *use, things cast, note *traffic.Note) answer {
	a := s.turnPages(owner, u.op, s.send(owner, s.prepare(owner, u, things, nil), note))
	if !a.Accepted() && s.heed(u.op, a) {
		return s.read(owner, u, things, note)
	}
	for t := range a.seen {
		u.shows[t.kind] = u.shows[t.kind] || t.owner == owner
	}
	if a.Accepted() {
		u.last = a
	}
	return a
}

// heed takes what a refusal says about the arguments, and reports whether that is news.
func (s *sweeper) heed(op *operation, a answer) (news bool) {
	if errors.Is(a.Err, errNotSent) {
		return false
	}
	if !a.Accepted() && op.problem == "" {
		op.problem = a.Problem()
	}
	said := a.Text() + " " + a.Message.Get("error.message").Str
	words, listed := toolmodel.Words(said), toolmodel.Listed(said)
	for _, sl := range op.Slots {
		switch {
		case len(sl.Words) == 0 || toolmodel.Overlap(sl.Words, words) < len(sl.Words) || sl.Refers():
		case isPageSize(sl) && !op.unlimited && !a.Accepted():
			op.unlimited, news = true, true
		case len(listed) > 0 && len(sl.Choices) == 0 && sl.Type == "string" && !sl.Prose():
			for _, value := range listed {
				sl.Choices = append(sl.Choices, value)
			}
			sl.Examples, news = nil, true
		}
	}
	return news
}

// likeMissing reports whether a reply says what the server says of a thing that
// cannot exist. Many servers refuse in an ordinary result.
func (s *sweeper) likeMissing(caller *user, c call, a answer) bool {
	var given []string
	for _, b := range c.bindings {
		if b.mode == fromThing && b.field.own {
			id := fmt.Sprint(c.values[b.slot.Path])
			missing := id + "99983"
			if len(id) > signLength {
				missing = id[:len(id)-6] + "000000"
			}
			c, given = c.set(b.slot, missing), append(given, id, missing)
		}
	}
	return len(given) > 0 && a.Like(s.send(caller, c, nil).Reply, given...)
}

// sent reports whether a value was among the arguments.
func (a answer) sent(value string) bool {
	return slices.Contains(strings.FieldsFunc(a.arguments, func(r rune) bool { return strings.ContainsRune(`"[]{},: `, r) }), value) || len(value) >= signLength && strings.Contains(a.arguments, value)
}
