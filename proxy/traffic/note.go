package traffic

// NoteKind says what a probe's note means.
type NoteKind string

// A note states what a probe did or is about to do, never how it turned out:
// the analyzers read that from the traffic. A note that describes "the next
// request" means the next one that carries the event's Caller (or no credential,
// if Caller is nil) and has the note's Method.
const (
	// NoteBegin starts the probe of Class. From here on its controls decide
	// whether the class may be ok.
	NoteBegin NoteKind = "begin"
	// NoteFinish says that the probe of Class ran to its end.
	NoteFinish NoteKind = "finish"
	// NoteSkip says that Class, or just Rule, is not driven, because of Cause:
	// the config lacks something or the server has no such feature. It matters to
	// the verdict only if the class is required.
	NoteSkip NoteKind = "skip"
	// NoteStuck says that Step could not be done, because of Cause. Class, or
	// just Rule, cannot be ok.
	NoteStuck NoteKind = "stuck"

	// NoteMarker says that Value is a fresh marker of Caller's. It comes before
	// the first request that carries it.
	NoteMarker NoteKind = "marker"
	// NoteRecord says that Caller created the record with the id Value, at URI.
	// Either may be empty.
	NoteRecord NoteKind = "record"

	// NoteControl says that the next request must succeed and, if Value is set,
	// that its reply must hold Value.
	NoteControl NoteKind = "control"
	// NoteExpect says that Caller must hear of a change to URI before the probe
	// of Class finishes. It comes before the change.
	NoteExpect NoteKind = "expect"
	// NoteAttempt says that the next request tries to break Rule. It must be
	// accepted or refused; a failure of any other kind proves nothing. Value is
	// the id, URI, handle, cursor, task id or request state of the other
	// caller's that it uses, if any.
	NoteAttempt NoteKind = "attempt"
	// NoteReadBack says that with the next request Caller looks at what the last
	// attempt tried to change. Value is what the reply holds if the attempt had
	// no effect; for a task or an elicitation it is empty.
	NoteReadBack NoteKind = "readback"

	// NoteLeg says that the server has been left in peace, and that until the
	// next NoteQuiet only Caller calls it.
	NoteLeg NoteKind = "leg"
	// NoteRound says that until the next NoteQuiet callers overlap on purpose,
	// each with one call of the same tool.
	NoteRound NoteKind = "round"
	// NoteFault is a NoteLeg during which the login server fails in the way that
	// Value names, so the call may fail too.
	NoteFault NoteKind = "fault"
	// NoteQuiet ends a leg or a round, after the upstreams have fallen silent.
	NoteQuiet NoteKind = "quiet"
)

// Note is a probe's remark on the traffic around it.
type Note struct {
	Kind  NoteKind `json:"kind"`
	Class string   `json:"class,omitempty"`
	// Rule is the id of one rule of Class.
	Rule string `json:"rule,omitempty"`
	// Step names the step for a reader, as in "bob reads back notes". It holds no
	// marker or generated id.
	Step string `json:"step,omitempty"`
	// Method is the JSON-RPC method of the request described. It is GET or DELETE
	// for a request with no body, and empty for an answer to a server's request.
	Method string `json:"method,omitempty"`
	Value  string `json:"value,omitempty"`
	URI    string `json:"uri,omitempty"`
	Cause  string `json:"cause,omitempty"`
	Fix    string `json:"fix,omitempty"`

	// Operation is tool:NAME, prompt:NAME or a resource's URI template.
	Operation string `json:"operation,omitempty"`
	// Thing numbers something that a user keeps, and Trial an attempt with its
	// repeat and its views. Both count from 1 within one sweep.
	Thing int `json:"thing,omitempty"`
	Trial int `json:"trial,omitempty"`
}
