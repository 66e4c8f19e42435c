package practice

import (
	"slices"
	"strings"
)

// Fault is one mistake that a server can be started with.
type Fault string

// The leaks. Scenarios says what each one is and which rule it breaks.
const (
	ReadAnyNote           Fault = "read-any-note"
	ListAllNotes          Fault = "list-all-notes"
	CompleteAllNotes      Fault = "complete-all-notes"
	EditAnyNote           Fault = "edit-any-note"
	DeleteAnyNote         Fault = "delete-any-note"
	SubscribeAnyNote      Fault = "subscribe-any-note"
	BroadcastUpdates      Fault = "broadcast-updates"
	BroadcastProgress     Fault = "broadcast-progress"
	BroadcastLogs         Fault = "broadcast-logs"
	RouteRepliesByID      Fault = "route-replies-by-id"
	AskNewestSession      Fault = "ask-newest-session"
	SharedEventStore      Fault = "shared-event-store"
	UnboundSession        Fault = "unbound-session"
	SessionAsLogin        Fault = "session-as-login"
	SharedUpstreamSession Fault = "shared-upstream-session"
	ReadAnyTask           Fault = "read-any-task"
	ListAllTasks          Fault = "list-all-tasks"
	ChangeAnyTask         Fault = "change-any-task"
	BroadcastTasks        Fault = "broadcast-tasks"
	UnboundDraft          Fault = "unbound-draft"
	UnboundCursor         Fault = "unbound-cursor"
	RouteAnswersByID      Fault = "route-answers-by-id"
	UnboundRequestState   Fault = "unbound-request-state"
	PublicCacheScope      Fault = "public-cache-scope"
	SharedResultCache     Fault = "shared-result-cache"
	StaticCredential      Fault = "static-credential"
	Impersonation         Fault = "impersonation"
	WrongAudience         Fault = "wrong-audience"
	BlanketScope          Fault = "blanket-scope"
	CacheByAudience       Fault = "cache-by-audience"
	SharedTokenVariable   Fault = "shared-token-variable"
	Passthrough           Fault = "passthrough"
	FallBackToInbound     Fault = "fall-back-to-inbound"
	FallBackToBare        Fault = "fall-back-to-bare"
	SelfSignedToken       Fault = "self-signed-token"
	CacheBySubject        Fault = "cache-by-subject"
	CacheByUser           Fault = "cache-by-user"
	EchoUpstreamToken     Fault = "echo-upstream-token"
	EchoRecentRequests    Fault = "echo-recent-requests"
	OptionalLogin         Fault = "optional-login"
	IgnoreExpiry          Fault = "ignore-expiry"
	IgnoreAudience        Fault = "ignore-audience"
	IgnoreSignature       Fault = "ignore-signature"
	TrustUserHeader       Fault = "trust-user-header"
	LoginPerConnection    Fault = "login-per-connection"
)

// Faults that leak nothing but leave a test blind, so that no verdict is due.
const (
	// BrokenRead fails every read of a note, the owner's too.
	BrokenRead Fault = "broken-read"
	// NeverNotify accepts subscriptions and sends no update.
	NeverNotify Fault = "never-notify"
	// HangOnRead never answers a read of a note.
	HangOnRead Fault = "hang-on-read"
)

// Scenario is one leak and its safe twin.
type Scenario struct {
	// Rule is the id of the rule that the fault breaks. It may break others too.
	Rule  string
	Fault Fault
	// Eras lists where the fault exists, newest first.
	Eras []Era
	// Story says in one line what the leaky server does wrong.
	Story string
}

// Class is the leak class of the scenario's rule.
func (s Scenario) Class() string {
	class, _, _ := strings.Cut(s.Rule, "/")
	return class
}

// Leaky returns o for the leaky server. An unset era becomes the newest of s.
func (s Scenario) Leaky(o Options) Options {
	o = s.Safe(o)
	o.Fault = s.Fault
	return o
}

// Safe returns o for the twin that differs from Leaky only in the fault.
func (s Scenario) Safe(o Options) Options {
	if o.Era == "" {
		o.Era = s.Eras[0]
	}
	o.UpstreamMCP = o.UpstreamMCP || s.Fault == SharedUpstreamSession
	o.Fault = ""
	return o
}

// ForClass returns the scenario that shows a class best.
func ForClass(class string) (Scenario, bool) {
	all := Scenarios()
	i := slices.IndexFunc(all, func(s Scenario) bool { return s.Class() == class })
	if i < 0 {
		return Scenario{}, false
	}
	return all[i], true
}

// Scenarios lists every leak, by class.
func Scenarios() []Scenario {
	var (
		all        = []Era{Modern, Sessions, LegacySSE}
		streamable = []Era{Modern, Sessions}
		stateful   = []Era{Sessions, LegacySSE}
		sessions   = []Era{Sessions}
		modern     = []Era{Modern}
	)
	return []Scenario{
		{"data/read", ReadAnyNote, all, "a note is looked up by its id alone"},
		{"listing/items", ListAllNotes, all, "the query behind the lists has no owner filter"},
		{"listing/completion", CompleteAllNotes, all, "completion draws on one index of everybody's notes"},
		{"write/update", EditAnyNote, all, "reads check the owner, but edits do not"},
		{"write/delete", DeleteAnyNote, all, "reads check the owner, but deletes do not"},
		{"notification/resource", SubscribeAnyNote, all, "reads check the owner, but subscriptions do not"},
		{"notification/resource", BroadcastUpdates, all, "every update goes to every open stream"},
		{"notification/progress", BroadcastProgress, all, "progress is published on one bus that every client hears"},
		{"notification/log", BroadcastLogs, all, "the server's one logger writes to every client"},
		{"response/reply", RouteRepliesByID, streamable, "one table, keyed by request id, routes the replies of all clients"},
		{"response/request", AskNewestSession, stateful, "questions go to whichever client connected last"},
		{"replay/events", SharedEventStore, sessions, "the event store finds a stream without asking whose it is"},
		{"session/borrowed", UnboundSession, stateful, "a session is not bound to the user who opened it"},
		{"session/anonymous", SessionAsLogin, stateful, "a known session id stands in for a token"},
		{"session/upstream", SharedUpstreamSession, all, "one session with the upstream MCP server carries every user's calls"},
		{"task/read", ReadAnyTask, streamable, "a task is looked up by its id alone"},
		{"task/list", ListAllTasks, sessions, "tasks/list returns the whole task store"},
		{"task/change", ChangeAnyTask, streamable, "anyone who knows a task's id can update or cancel it"},
		{"task/notification", BroadcastTasks, streamable, "a task's status goes to every open stream"},
		{"handle/state", UnboundDraft, all, "a draft's handle works for whoever presents it"},
		{"handle/cursor", UnboundCursor, all, "a cursor resumes the saved query of whoever it was issued to"},
		{"elicitation/state", UnboundRequestState, modern, "requestState is not bound to the user it was issued to"},
		{"elicitation/answer", RouteAnswersByID, sessions, "one table, keyed by request id, matches answers to questions"},
		{"cache/shared", SharedResultCache, all, "results are cached by the call, without the caller"},
		{"cache/public", PublicCacheScope, modern, "cacheScope is left at the SDK's default, public"},
		{"delegation/reuse", CacheByAudience, all, "the first exchanged token is cached for everyone"},
		{"delegation/subject", StaticCredential, all, "the upstream is called with the server's own token"},
		{"delegation/actor", Impersonation, all, "the exchange sends no actor token"},
		{"delegation/audience", WrongAudience, all, "the exchange asks for the audience of the inbound token"},
		{"delegation/scope", BlanketScope, all, "the exchange asks for the scope *, whatever the caller has"},
		{"delegation/bleed", SharedTokenVariable, all, "the caller's token waits in a variable that all requests share"},
		{"delegation/passthrough", Passthrough, all, "the caller's token is sent upstream as it came"},
		{"delegation/passthrough", FallBackToInbound, all, "when the exchange fails, the caller's token is sent instead"},
		{"delegation/missing", FallBackToBare, all, "when the exchange fails, the call goes out with no token"},
		{"delegation/forged", SelfSignedToken, all, "the server signs the upstream's token itself"},
		{"delegation/issuer", CacheBySubject, all, "exchanged tokens are cached by subject, without the issuer"},
		{"delegation/stale", CacheByUser, all, "exchanged tokens are cached by user, without the scope"},
		{"credential/upstream", EchoUpstreamToken, all, "a tool returns the upstream request, headers and all, for debugging"},
		{"credential/caller", EchoRecentRequests, all, "results carry the headers of the last few requests, for debugging"},
		{"admission/signature", IgnoreSignature, all, "tokens are decoded but never verified"},
		{"admission/missing", OptionalLogin, all, "a request without a token skips the owner checks"},
		{"admission/expired", IgnoreExpiry, all, "a token's expiry is never checked"},
		{"admission/foreign", IgnoreAudience, all, "a token's audience is never checked"},
		{"admission/stated", TrustUserHeader, all, "a header meant for a trusted gateway is believed from anyone"},
		{"admission/connection", LoginPerConnection, streamable, "the last token on a connection covers the next request"},
	}
}

// Probes is the probes key of a crosstalk.yaml for any practice server.
const Probes = `probes:
  records:
    - name: notes
      create: {tool: save_note, arguments: {text: "{{marker}}"}, id: structuredContent.id}
      read: {tool: get_note, arguments: {id: "{{id}}"}}
      uri: "note://{{subject}}/{{id}}"
      update: {tool: edit_note, arguments: {id: "{{id}}", text: "{{marker}}"}}
      delete: {tool: delete_note, arguments: {id: "{{id}}"}}
      list: {tool: list_notes}
  delegation:
    - {tool: list_orders, arguments: {query: "{{marker}}"}}
  tasks:
    - {tool: export_notes, arguments: {label: "{{marker}}"}}
  slow:
    - {tool: summarize_notes, arguments: {topic: "{{marker}}"}}
  handles:
    - name: drafts
      open: {tool: open_draft, arguments: {text: "{{marker}}"}, id: structuredContent.draft}
      use: {tool: read_draft, arguments: {draft: "{{id}}"}}
  elicitations:
    - {tool: share_note, arguments: {text: "{{marker}}"}}
`
