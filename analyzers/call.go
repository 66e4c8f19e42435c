package analyzers

import (
	"cmp"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// maxSearched is the size up to which a request is searched once for each of a
// reply's values, and maxBorrowed how many of its values may be handles.
const (
	maxSearched = 16 << 10
	maxBorrowed = 32
)

// exchange is one HTTP request and all that came back on it.
type exchange struct {
	request *traffic.Event
	user    *user
	calls   []*call
	status  int
	conn    uint64
	// session is the one presented, or else the one issued.
	session     string
	unreachable bool
}

// resumed reports whether the exchange asked for events to be replayed.
func (x *exchange) resumed() bool { return x.request.EventID != "" }

// call is one thing that a client sent: a request, a notification, an answer to
// the server's request, or a GET or DELETE, which has that as its method.
type call struct {
	envelope
	event    *traffic.Event
	exchange *exchange
	user     *user
	origin   *origin
	// progress is the progress token.
	progress string

	// fresh holds the values that this call was the first to send, and seconded
	// those that it made common.
	fresh, seconded []distinct.Key
	// stores says that a fresh one is its user's own, not one that the server showed.
	stores bool
	// borrowed holds the values in it that the server showed only to someone else.
	borrowed []borrowing
	// redeems is the handle rule for a value in it that the server gave this user.
	redeems string
	// note is a probe's remark on this very call.
	note *traffic.Note

	// busy says that the call counts as open.
	busy    bool
	outcome outcome
	reply   *message
}

// awaitsReply reports whether the call is a JSON-RPC request.
func (c *call) awaitsReply() bool { return c.id != "" && c.method != "" }

// listens reports whether the call only opens a stream.
func (c *call) listens() bool { return c.method == "subscriptions/listen" || c.method == "GET" }

// fetches reports whether the call does the kind of work that differs by user.
func (c *call) fetches() bool {
	return c.method == "tools/call" || c.method == "resources/read" || c.method == "prompts/get"
}

// attempts returns the rule that a probe says the call tries to break, if that
// is of the class given.
func (c *call) attempts(class string) string {
	if c == nil || c.note == nil || c.note.Kind != traffic.NoteAttempt || !strings.HasPrefix(c.note.Rule, class+"/") {
		return ""
	}
	return c.note.Rule
}

// sends reports whether a call may hold some text. A large one is not searched.
func (c *call) sends(text string) bool { return len(c.raw) > maxSearched || holds(c.raw, text) }

// key is the same for calls that ask the same thing.
func (c *call) key() uint64 {
	return hashText(c.method, c.name, c.uri, c.cursor) + hashJSON(c.arguments)
}

// site returns the tool, prompt or resource of a request, as patterns name it.
func (e *envelope) site() string {
	switch e.method {
	case "tools/call":
		return "tool:" + e.name
	case "prompts/get":
		return "prompt:" + e.name
	}
	return e.uri
}

// origin is the part of a call that is worth keeping with each value that it
// sent or was shown. Calls of one tool by one caller share one.
type origin struct {
	originKey
	user *user
	// what names the call in a sentence, and site in a pattern.
	what, site string
	stance
	// lists says that the call lists or searches, and creates that it may make
	// something new, as far as its name tells.
	lists, creates bool
}

type originKey struct {
	method, name string
	credential   *traffic.Credential
	source       int
}

func (a *state) originOf(c *call) *origin {
	u := cmp.Or(c.user, a.users.nobody)
	key := originKey{c.method, cmp.Or(c.name, c.uri), c.event.Caller, c.event.Source}
	if o := u.origins[key]; o != nil && o.user == c.user {
		return o
	}
	key.method, key.name = clone(key.method), clone(key.name)
	o := &origin{originKey: key, user: c.user, site: clone(c.site()), what: brief(cmp.Or(c.method, "an answer"))}
	o.stance = a.policy.on(o.site)
	o.lists = strings.HasSuffix(c.method, "/list")
	switch {
	case c.method == "tools/call":
		o.what = brief(c.name)
		o.lists = nameHas(c.name, "list ls search find browse index recent all")
		o.creates = !o.lists && !nameHas(c.name, "get read fetch show view describe lookup query info status")
	case key.name != "":
		o.what += " " + brief(key.name)
	}
	if u.origins == nil || len(u.origins) >= 256 {
		u.origins = map[originKey]*origin{}
	}
	u.origins[key] = o
	return o
}

// place names where something happened with nothing in it that changes from
// run to run, for fingerprints.
func (o *origin) place() string {
	if o.method == "tools/call" || o.method == "prompts/get" {
		return o.site
	}
	return o.method + " " + scheme(o.site)
}

// message is one thing that the server sent to a client.
type message struct {
	envelope
	event    *traffic.Event
	exchange *exchange
	// to is the recipient.
	to *user
	// call is the call that the message answers, if it is a reply and one does.
	call *call
	// hits holds what the message has of other users': the best for each.
	hits []hit
	// own is the recipient's own value with the best basis, if it has any.
	own *ownValue
	// private says that it is a successful reply from something of his own that the policy declares private.
	private bool
	// remembers says that it holds a value that he wrote in an earlier call.
	remembers bool
	// listsOwn says that it holds a URI of the recipient's own.
	listsOwn bool
	// earlier is what the same call last brought another user, and repeats says
	// that the message has that very result.
	earlier *answer
	repeats bool
	// replayed says that it came from another user's stream, on a resumed one.
	replayed bool
}

// succeeds reports whether the message is a successful reply to a call.
func (m *message) succeeds() bool { return m.call != nil && m.call.outcome == accepted }

// hitFrom returns the hit of one owner, or nil.
func (m *message) hitFrom(owner *user) *hit {
	for i := range m.hits {
		if m.hits[i].owner == owner {
			return &m.hits[i]
		}
	}
	return nil
}

// what names the message in a sentence.
func (m *message) what() string {
	switch {
	case m.method != "":
		return brief(m.method)
	case m.call == nil:
		return "a reply"
	case m.call.outcome == accepted:
		return "the result of " + m.call.origin.what
	}
	return "the error from " + m.call.origin.what
}

// place is origin.place for a message.
func (m *message) place() string {
	if m.call != nil {
		return m.call.origin.place()
	}
	return m.method
}

// issuesTask reports whether the message gives its recipient a new task.
func (m *message) issuesTask() bool {
	return m.succeeds() && !strings.HasPrefix(m.call.method, "tasks/") && m.taskID != "" && (m.hasTask || m.resultType == "task")
}
