package traffic

import (
	"encoding/json"
	"time"
)

// Kind says what an Event records, and so which of its fields are set.
type Kind string

const (
	// KindStart opens a run. It sets Run.
	KindStart Kind = "start"
	// KindRequest opens an exchange between a client and the server. It sets
	// Exchange, Transport, Method and Path and, where the request has them,
	// Caller, Session, EventID (the Last-Event-ID), Trace, Headers, Body and Found.
	KindRequest Kind = "request"
	// KindResponse is the server's status for an exchange. It sets Exchange,
	// Status, Conn and, if the server named one, Session. A reply that is not a
	// stream also brings its Body and Found, and is Done, unless its end lags or it
	// was cut: then a KindClose follows, and a cut Body is text. Headers includes
	// those of 1xx replies and, if it is Done, the trailers.
	KindResponse Kind = "response"
	// KindMessage is one event on a stream from the server. It sets Exchange
	// and any of Body, Found and EventID. The endpoint event of the 2024-11-05
	// transport sets Session instead of Body. Headers holds the comments and unused fields
	// since the last event as sse-comment, an unusual event name as sse-event, and an id
	// with a secret in it as sse-id. A slow reply whose head gives out a session or a
	// cookie brings its body this way too.
	KindMessage Kind = "message"
	// KindClose ends an exchange that had no Done response. It sets Exchange
	// and Cause, and Headers and Found for trailers and last comments.
	KindClose Kind = "close"
	// KindOther is a request that passed the proxy and is not MCP, such as OAuth
	// discovery. It sets Method, Path and Status.
	KindOther Kind = "other"
	// KindUpstream is a call from the server arriving at an upstream. It sets
	// Exchange, Upstream, Method and Path and, where the call has them, Caller,
	// Session, Trace, Headers, Body and Found.
	KindUpstream Kind = "upstream"
	// KindUpstreamReply is an upstream's answer to the call with the same Exchange. It
	// sets Exchange, Upstream, Status, Headers and Found. The upstream's own answer
	// has a Note, whose Value is the marker in it, if any. A mock's has its Body, or is
	// followed by one such event, with no Status, for each message of its stream.
	KindUpstreamReply Kind = "upstream-reply"
	// KindGrant is the test login server's answer to a token request. It sets
	// Method (the grant type) and Status, Caller (the subject token of an
	// exchange) and, on success, Issued.
	KindGrant Kind = "grant"
	// KindNote is a probe's remark. It sets Note and, for most notes, Caller.
	KindNote Kind = "note"
	// KindGap stands for traffic that was not analysed. It sets Gap.
	KindGap Kind = "gap"
	// KindEnd closes a run that ended in good order.
	KindEnd Kind = "end"
)

// Transport is how an exchange travelled.
type Transport string

const (
	// StreamableHTTP is the transport of revisions 2025-03-26 and later.
	StreamableHTTP Transport = "http"
	// SSE is the 2024-11-05 transport: replies to the POSTs of a session arrive
	// on its GET stream.
	SSE Transport = "sse"
	// Stdio is recorded in the shape of SSE. The server's output is one GET
	// exchange that lasts as long as the process, and each line of input is a
	// POST answered with 202. All of them carry the process's Session.
	Stdio Transport = "stdio"
)

// Cause says why an exchange ended.
type Cause string

// The ways in which an exchange ends.
const (
	ServerEnded Cause = "server"      // the server finished its stream
	ClientLeft  Cause = "client"      // the client disconnected
	Broken      Cause = "broken"      // the server died in the middle
	Unreachable Cause = "unreachable" // no connection to the server could be made
)

// Event is one thing that a tap saw. It holds no secret that the recorder
// could recognise, and nobody changes it
// once it is recorded.
type Event struct {
	// Seq is the event's place in the stream, from 1.
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Source tells merged recordings apart. Their clocks may differ, so Seq
	// proves an order only between events of one source.
	Source int `json:"source,omitempty"`
	// Unordered marks an event whose time is a guess, such as a message cut out
	// of a HAR body. All that is known is that it fell inside its exchange.
	Unordered bool `json:"unordered,omitempty"`

	// Exchange ties a request to its response, messages and close.
	Exchange  uint64    `json:"exchange,omitempty"`
	Transport Transport `json:"transport,omitempty"`
	// Upstream is the upstream's name in the config.
	Upstream string `json:"upstream,omitempty"`
	// Method is the HTTP method, and Path the path with its redacted query.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	Status int    `json:"status,omitempty"`
	// Conn numbers the connection from the proxy to the server; 0 is unknown.
	Conn  uint64 `json:"conn,omitempty"`
	Done  bool   `json:"done,omitempty"`
	Cause Cause  `json:"cause,omitempty"`

	// Caller is the credential that was presented; nil if there was none.
	Caller *Credential `json:"caller,omitempty"`
	// Issued is the token that the test login server handed out.
	Issued *Credential `json:"issued,omitempty"`
	// Presented lists the further credentials in a request's headers, such as an
	// actor token. They are in Found as well.
	Presented []*Credential `json:"presented,omitempty"`
	// Found lists the values that were redacted from the body, the URL or the
	// headers, apart from the one place where Caller was presented. One that no event
	// has as Caller, Issued or Presented only looks like a credential, and is data.
	Found []*Credential `json:"found,omitempty"`

	// Session is the fingerprint of the session id or of the 2024-11-05 endpoint
	// URL, since either can be as good as a password.
	Session string `json:"session,omitempty"`
	// EventID is an SSE event id.
	EventID string `json:"event_id,omitempty"`
	// Trace is the trace id of a traceparent header.
	Trace string `json:"trace,omitempty"`
	// Headers holds, redacted and under lower-case names, the headers that are
	// neither routine HTTP or MCP nor recorded in another field.
	Headers map[string]string `json:"headers,omitempty"`
	// Body is valid JSON on one line, decoded and redacted: a JSON-RPC message or
	// batch, any other JSON as it came, or other text as a JSON string.
	Body json.RawMessage `json:"body,omitempty"`

	Run  *Run  `json:"run,omitempty"`
	Note *Note `json:"note,omitempty"`
	Gap  *Gap  `json:"gap,omitempty"`
}

// Size estimates the memory of the parts of an event that have no small limit.
func (e *Event) Size() int {
	const credential = 512
	size := len(e.Body) + len(e.Method) + len(e.Path) + len(e.EventID) + e.Caller.Size() + e.Issued.Size()
	for name, value := range e.Headers {
		size += len(name) + len(value)
	}
	for _, c := range e.Found {
		size += credential + c.Size()
	}
	if e.Note != nil {
		size += len(e.Note.Value) + len(e.Note.URI) + len(e.Note.Cause)
	}
	return size
}

// Run describes a run, so that its capture can be judged without its config.
type Run struct {
	// Version is the version of Crosstalk that recorded the run.
	Version string `json:"version,omitempty"`
	// Command repeats the run. It holds no credential.
	Command string `json:"command,omitempty"`
	// Target is the server's URL, or the name of its program.
	Target       string `json:"target,omitempty"`
	AuthorizedBy string `json:"authorized_by,omitempty"`
	// Capture is the file that the run was recorded to, as it was named then.
	Capture string `json:"capture,omitempty"`
	// Logins says how each named user's credential was had and sent.
	Logins []Login `json:"logins,omitempty"`
	// Required lists classes that must be exercised, whatever the policy says.
	Required []string `json:"required,omitempty"`
	// Policy is a rules.Policy as JSON.
	Policy json.RawMessage `json:"policy,omitempty"`
}

// Login says where a user's credential came from, and where it went. It holds only names.
type Login struct {
	Name     string `json:"name"`
	TokenEnv string `json:"token_env,omitempty"`
	// Header or Argument carries it; with neither, it is a bearer token.
	Header   string `json:"header,omitempty"`
	Argument string `json:"argument,omitempty"`
}

// Gap describes traffic that was not analysed.
type Gap struct {
	// Cause is the same for every gap of one kind, so that they can be counted.
	Cause string `json:"cause"`
	Fix   string `json:"fix,omitempty"`
	// Classes lists the leak classes that the gap could hide; none means all.
	Classes []string `json:"classes,omitempty"`
}

// Observer receives every event of a run, one at a time and in order. It may
// keep an event but must not change it. A slow observer slows the traffic.
type Observer interface {
	Observe(*Event)
}
