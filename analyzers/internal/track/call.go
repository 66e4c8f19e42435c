package track

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A request is compared with another up to MaxSearched bytes, and searched anew for
// each value of its reply up to maxSearchedAgain. So many of its values may be handles.
const (
	MaxSearched      = 16 << 10
	maxSearchedAgain = 2 << 10
	maxBorrowed      = 32
)

// Exchange is one HTTP request and all that came back on it.
type Exchange struct {
	Request *traffic.Event
	User    *User
	Calls   []*Call
	Status  int
	Conn    uint64
	// session is the one presented, or else the one issued.
	session     string
	unreachable bool
}

// Resumed reports whether the exchange asked for events to be replayed.
func (x *Exchange) Resumed() bool { return x.Request.EventID != "" }

// Call is one thing that a client sent: a request, a notification, an answer to
// the server's request, or a GET or DELETE, which has that as its method.
type Call struct {
	Envelope
	Event    *traffic.Event
	Exchange *Exchange
	User     *User
	Origin   *Origin
	// Progress is the progress token.
	Progress string

	// Fresh holds the values that this call was the first to send, others those that
	// another user sent first, and madeCommon those of them that it made common.
	Fresh, others, madeCommon []distinct.Key
	// held holds the tracked values in a large call, once a reply has needed them.
	held map[distinct.Key]bool
	// Stores says that a fresh one is its user's own, not one that the server showed.
	Stores bool
	// Borrowed holds the values in it that the server showed only to someone else.
	Borrowed []Borrowing
	// Redeems says that it holds a value that the server gave this very user.
	Redeems bool
	// Refs holds the ids of records that it names, whosever they are.
	Refs []Ref
	// Note is a probe's remark on this very call.
	Note *traffic.Note
	// Guess is a sweep's word that the call is part of an attempt, though of no trial.
	Guess *traffic.Note

	// busy says that the call counts as open, and parked that its reply was to come on another exchange.
	busy, parked bool
	// Cancelled says that its client has said that it wants no reply.
	Cancelled bool
	// Lapsed says that it was once given up as unanswered.
	Lapsed  bool
	Outcome outcome.Outcome
	Reply   *Message
}

// size returns the bytes of the messages that stay in memory as long as the call does.
func (c *Call) size() int {
	size := c.Event.Size()
	for _, call := range c.Exchange.Calls {
		if call.Reply != nil {
			size += len(call.Reply.Raw) + headSize(call.Reply.Event)
		}
	}
	return size
}

// SentSize returns the call's share of its request's bytes. A batch's first call has the URL and headers.
func (c *Call) SentSize() int {
	if c == c.Exchange.Calls[0] {
		return len(c.Raw) + headSize(c.Event)
	}
	return len(c.Raw)
}

func headSize(e *traffic.Event) int { return e.Size() - len(e.Body) }

// AwaitsReply reports whether the call is a JSON-RPC request.
func (c *Call) AwaitsReply() bool { return c.ID != "" && c.Method != "" }

// Listens reports whether the call only opens a stream.
func (c *Call) Listens() bool {
	return c.Method == "subscriptions/listen" || c.Method == http.MethodGet
}

// Fetches reports whether the call does the kind of work that differs by user.
func (c *Call) Fetches() bool {
	return c.Method == "tools/call" || c.Method == "resources/read" || c.Method == "prompts/get"
}

// Attempts returns the rule that a probe says the call tries to break, if that
// is of the class given.
func (c *Call) Attempts(class string) string {
	if c == nil || c.Note == nil || c.Note.Kind != traffic.NoteAttempt || !strings.HasPrefix(c.Note.Rule, class+"/") {
		return ""
	}
	return c.Note.Rule
}

// Noted reports whether the call has a note of a kind.
func (c *Call) Noted(kind traffic.NoteKind) bool {
	return c != nil && c.Note != nil && c.Note.Kind == kind
}

// Writes reports whether a sweep says that the call tries to change something of another's.
func (c *Call) Writes() bool {
	return c.Noted(traffic.NoteTry) && strings.HasPrefix(c.Note.Rule, "write/")
}

// Key is the same for calls that ask the same thing.
func (c *Call) Key() uint64 {
	return HashText(c.Method, c.Name, c.URI, c.Cursor) + HashJSON(c.Arguments)
}

// site returns the tool, prompt or resource of a request, as patterns name it.
func (e *Envelope) site() string {
	switch e.Method {
	case "tools/call":
		return "tool:" + e.Name
	case "prompts/get":
		return "prompt:" + e.Name
	}
	return e.URI
}

// Origin is the part of a call that is worth keeping with each value that it
// sent or was shown. Calls of one tool by one caller share one.
type Origin struct {
	originKey
	User *User
	// What names the call in a sentence, and Site in a pattern.
	What, Site string
	// Operation is tool:NAME, prompt:NAME, or a resource's template or URI; else it is empty.
	Operation string
	Op        *Operation
	// These go by a tool's name: see names.go.
	SoundsLikeList, SoundsLikeRead, soundsLikeCreate bool
	// wholePlace is set if Method or Site was shortened, which must not change a fingerprint.
	wholePlace string
}

type originKey struct {
	Method, Name string
	Credential   *traffic.Credential
	Source       int
	SharingRule
}

func (a *State) originOf(c *Call) *Origin {
	u := cmp.Or(c.User, a.Users.Nobody)
	key := originKey{Bounded(c.Method), Bounded(cmp.Or(c.Name, c.URI)), c.Event.Caller, c.Event.Source, a.Policy.of(c)}
	if o := u.origins[key]; o != nil && o.User == c.User {
		return o
	}
	key.Method, key.Name = strings.Clone(key.Method), strings.Clone(key.Name)
	o := &Origin{originKey: key, User: c.User, Site: Kept(c.site()), What: Brief(cmp.Or(c.Method, "an answer"))}
	if len(c.Method) > maxKept || len(c.site()) > maxKept {
		o.wholePlace = a.longPlaces.keep(placeOf(c.Method, c.site()))
	}
	if o.Operation = o.Site; c.URI != "" {
		o.Operation = Kept(a.Coverage.nameOf(c.site()))
	}
	o.Op, o.SoundsLikeList = a.operation(o.Place()), strings.HasSuffix(c.Method, "/list")
	switch {
	case c.Method == "tools/call":
		o.What = Brief(c.Name)
		o.SoundsLikeList = nameHas(c.Name, listWords)
		o.SoundsLikeRead = o.SoundsLikeList || nameHas(c.Name, readWords)
		o.soundsLikeCreate = nameHas(c.Name, createWords)
	case key.Name != "":
		o.What += " " + Brief(key.Name)
	}
	if u.origins == nil || len(u.origins) >= 256 {
		u.origins = map[originKey]*Origin{}
	}
	u.origins[key] = o
	return o
}

// Message is one thing that the server sent to a client.
type Message struct {
	Envelope
	Event    *traffic.Event
	Exchange *Exchange
	// To is the recipient.
	To *User
	// Call is the call that the message answers, if it is a reply and one does.
	Call *Call
	// InHeaders says that it is the headers or trailers of a reply, as a JSON object.
	InHeaders bool
	// Found holds the secrets that were redacted from it.
	Found []*traffic.Credential
	// Hits holds what the message has of other users': the best for each.
	Hits []Hit
	// Beside holds what may be another user's: a value that came with the acknowledgment of her record.
	Beside []Hit
	// Things holds the things of a sweep that it shows, whosever they are.
	Things []*Thing
	// Own is the recipient's own value with the best basis, if it has any.
	Own *OwnValue
	// Private says that it is a successful reply from something of his own that the policy declares private.
	Private bool
	// Remembers says that it holds a value that he wrote in an earlier call.
	Remembers bool
	// ListsOwn says that it holds a URI of the recipient's own.
	ListsOwn bool
	// Earlier is what the same call last brought another user, and Repeats says
	// that the message has that very result.
	Earlier *Answer
	Repeats bool
	// Replayed says that it came from another user's stream, on a resumed one.
	Replayed bool
	// newIDs holds the first few tokens in it that nobody had seen, and newTexts
	// counts the sentences.
	newIDs   []sighting
	newTexts int
	// items is how many things its call may have stored.
	items int
	// resultHash is 0 until it is needed.
	resultHash uint64
}

// Succeeds reports whether the message is a successful reply to a call.
func (m *Message) Succeeds() bool { return m.Call != nil && m.Call.Outcome == outcome.Accepted }

// BringsNewSecret reports whether the message holds a redacted value that nobody had seen.
func (m *Message) BringsNewSecret() bool {
	return slices.ContainsFunc(m.newIDs, func(s sighting) bool { return strings.HasPrefix(s.text, distinct.PlaceholderStart) })
}

// HitFrom returns the hit of one owner, or nil.
func (m *Message) HitFrom(owner *User) *Hit { return hitFrom(m.Hits, owner) }

func hitFrom(hits []Hit, owner *User) *Hit {
	for i := range hits {
		if hits[i].Owner == owner {
			return &hits[i]
		}
	}
	return nil
}

// What names the message in a sentence.
func (m *Message) What() string {
	switch {
	case m.InHeaders:
		return "the headers of a reply"
	case m.Method != "":
		return Brief(m.Method)
	case m.Call == nil:
		return "a reply"
	case m.Call.Outcome == outcome.Accepted:
		return "the result of " + m.Call.Origin.What
	}
	return "the error from " + m.Call.Origin.What
}

// Place is Origin.Place for a message.
func (m *Message) Place() string {
	if m.Call != nil {
		return m.Call.Origin.Place()
	}
	if m.InHeaders {
		return m.Exchange.Calls[0].Origin.Place()
	}
	return strings.Clone(m.Method)
}

// IssuesTask reports whether the message gives its recipient a new task.
func (m *Message) IssuesTask() bool {
	return m.Succeeds() && !strings.HasPrefix(m.Call.Method, "tasks/") && m.TaskID != "" && (m.hasTask || m.ResultType == "task")
}
