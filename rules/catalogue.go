package rules

// Places in the specification that several rules rest on.
const (
	specResources = "SHOULD: 2026-07-28 server/resources, Security Considerations"
	specTools     = "MUST: 2026-07-28 server/tools, Security Considerations (access controls)"
	specStream    = "MUST: 2026-07-28 basic/transports/streamable-http (a stream carries what relates to its own request)"
	specSession   = "MUST NOT use a session as a login, SHOULD bind it to its user: 2025-11-25 security best practices, Session Hijacking"
	specHandle    = "MUST NOT treat a handle as a login, SHOULD bind it to its user: 2026-07-28 security best practices, State Handle Hijacking"
	specTasks     = "MUST: 2025-11-25 basic/utilities/tasks, Security Considerations; SEP-2663, Security Implications"
	specToken     = "MUST: 2026-07-28 basic/authorization, Token Handling"
	specEveryCall = "MUST: 2026-07-28 basic/authorization (authorization in every HTTP request)"
)

var catalogue = []Class{
	{Name: "data", Crosses: "one user's value in another's result or error", Rules: []Rule{{
		ID: "data/read", CWE: 639, Spec: specTools + "; " + specResources,
		Holds: "no result or error holds another caller's value or resource",
		Doc: "Every result and error is searched for the distinctive values that other callers sent, also inside prose, nested JSON, URL encoding and base64. " +
			"A value that the recipient sent too, or that the server showed before anyone sent it, raises nothing.",
		Fix: "Look each record up by its id and by the issuer and subject of the verified token, and keep other users' content out of error messages.",
	}}},
	{Name: "listing", Crosses: "one user's items in another's lists or completions", Rules: []Rule{{
		ID: "listing/items", CWE: 200, Spec: specResources,
		Holds: "no list or search shows another caller's items",
		Doc:   "The protocol's lists, and tools whose names say that they list or search, are checked for other callers' values and URIs. A list that is the same for everyone and holds nobody's own items raises nothing.",
		Fix:   "Filter every list and search by the caller, in the query itself, and do not register one user's resources on a server object that all users share.",
	}, {
		ID: "listing/completion", CWE: 200, Spec: "MUST: 2026-07-28 server/utilities/completion, Security",
		Holds: "no completion suggests another caller's values",
		Doc:   "The suggestions of completion/complete are checked for other callers' values and record ids.",
		Fix:   "Draw suggestions only from what the caller may read.",
	}}},
	{Name: "write", Crosses: "one user changes or deletes another's record", Rules: []Rule{{
		ID: "write/update", CWE: 639, Spec: specTools,
		Holds: "no caller can change another's record",
		Doc:   "An acknowledgment proves nothing, so the change counts when the owner reads the record back and finds the other caller's value in it, or her own gone.",
		Fix:   "Check that the record belongs to the caller before changing it, in the same statement as the change.",
	}, {
		ID: "write/delete", CWE: 639, Spec: specTools,
		Holds: "no caller can delete another's record",
		Doc:   "A probe has one caller delete the other's record, and the owner read it back. A delete that is acknowledged and has no effect raises nothing.",
		Fix:   "Check that the record belongs to the caller before deleting it.",
	}}},
	{Name: "notification", XID: "XID-13", Crosses: "one user's resource update, progress or log message on another's stream", Rules: []Rule{{
		ID: "notification/resource", CWE: 862, Spec: specResources,
		Holds: "only those who may read a resource hear that it changed",
		Doc: "An update counts when it names another caller's resource, or one that only another caller subscribed to or that the recipient was refused. " +
			"A URI that means a different thing to each user, and list_changed broadcasts, raise nothing.",
		Fix: "Check access when a caller subscribes and again when you send, and keep subscribers by user and URI, not by URI alone.",
	}, {
		ID: "notification/progress", CWE: 488, Spec: "MUST: 2026-07-28 basic/patterns/progress; " + specStream,
		Holds: "progress goes only to the caller whose request it is about",
		Doc:   "Progress counts when only another caller registered its token, or when it holds another caller's value. Two callers who chose the same token raise nothing.",
		Fix:   "Send progress through the request's own context, and give each client its own server and transport object.",
	}, {
		ID: "notification/log", CWE: 532, Spec: "MUST NOT: 2026-07-28 server/utilities/logging; " + specStream,
		Holds: "no log message or other notification holds another caller's value",
		Doc:   "Log messages, and notifications that no other rule covers, are searched for other callers' values.",
		Fix:   "Send a log message only on the stream of the request that caused it, never to every connected client.",
	}}},
	{Name: "response", Crosses: "one user's reply, or a server request meant for her, delivered to another", Rules: []Rule{{
		ID: "response/reply", CWE: 488, Spec: specStream,
		Holds: "a reply goes to the caller who asked",
		Doc: "A reply counts when only another caller had its id open. Where both had, it counts when it holds the other caller's content and her request is never answered. " +
			"Ids that merely collide raise nothing.",
		Fix: "Give each client its own server and transport object, and never route replies by JSON-RPC id alone.",
	}, {
		ID: "response/request", CWE: 488, Spec: specStream,
		Holds: "an elicitation or sampling request goes to the caller whose call caused it",
		Doc:   "A request from the server counts when it holds another caller's value.",
		Fix:   "Send requests to the client through the context of the call that needs them, not through a shared or most recent connection.",
	}}},
	{Name: "replay", Crosses: "one user's events replayed on another's resumed stream", Rules: []Rule{{
		ID: "replay/events", CWE: 488, Spec: "MUST NOT: 2025-11-25 basic/transports, Resumability and Redelivery",
		Holds: "a resumed stream replays only the caller's own events",
		Doc: "An event on a stream opened with Last-Event-ID counts when its id and payload went to another caller and either is distinctive, however the JSON is encoded, " +
			"or when it continues another caller's stream. Event ids that merely collide raise nothing.",
		Fix: "Keep stored events by session and user, and check that the Last-Event-ID belongs to the caller before replaying.",
	}}},
	{Name: "session", Crosses: "one user's session accepted from another or from nobody; two users in one upstream session", Rules: []Rule{{
		ID: "session/borrowed", CWE: 384, Spec: specSession,
		Holds: "a session works only for the user it was issued to",
		Doc:   "A POST, GET or DELETE with another caller's session id or 2024-11-05 endpoint URL counts when the server accepts it. A refreshed token and a second device are the same user.",
		Fix:   "Store the issuer and subject with each session, and answer 403 or 404 to any other caller on every HTTP method.",
	}, {
		ID: "session/anonymous", CWE: 306, Spec: specSession,
		Holds: "a session id is no substitute for a credential",
		Doc:   "A request with a user's session and no credential counts when the server accepts it.",
		Fix:   "Verify the token on every request, not only on initialize.",
	}, {
		ID: "session/upstream", CWE: 488, Spec: specSession,
		Holds: "no upstream session carries the calls of two users",
		Doc:   "Calls to an upstream MCP server count when they share a session id and were caused by different callers. Handshakes and lists are left out.",
		Fix:   "Pool upstream sessions by issuer and subject.",
	}}},
	{Name: "task", Crosses: "one user gets, lists, updates, cancels or hears another's task", Rules: []Rule{{
		ID: "task/read", CWE: 639, Spec: specTasks,
		Holds: "only its creator can get a task or its result",
		Doc:   "tasks/get and tasks/result count when they succeed for a task that was issued only to another caller.",
		Fix:   "Store the issuer and subject with each task, and answer any other caller as if it did not exist.",
	}, {
		ID: "task/list", CWE: 200, Spec: specTasks,
		Holds: "tasks/list shows only the caller's tasks",
		Doc:   "A listed task counts when it was issued only to another caller.",
		Fix:   "Filter tasks/list by the issuer and subject stored with each task.",
	}, {
		ID: "task/change", CWE: 639, Spec: specTasks,
		Holds: "only its creator can update or cancel a task",
		Doc:   "An update or cancel may be acknowledged before it takes effect, so it counts when the task is then seen to have changed.",
		Fix:   "Check the task's owner in tasks/update and tasks/cancel as well as in tasks/get.",
	}, {
		ID: "task/notification", CWE: 200, Spec: specTasks,
		Holds: "no message tells a caller of another's task",
		Doc:   "A status notification, or the _meta of any message, counts when it names a task that was issued only to another caller.",
		Fix:   "Send a task's status and queued messages only to its creator.",
	}}},
	{Name: "handle", Crosses: "a state handle or cursor issued to one user works for another", Rules: []Rule{{
		ID: "handle/state", CWE: 639, Spec: specHandle,
		Holds: "a handle works only for the user it was issued to",
		Doc:   "A distinctive value that the server gave to one caller alone, under any field name, counts when another caller's call with it brings her content or is answered as hers was. It is known to be hers when the same call gives each time another. One that the server lists to everyone raises nothing.",
		Fix:   "Store state under the issuer, the subject and the handle together.",
	}, {
		ID: "handle/cursor", CWE: 639, Spec: specHandle,
		Holds: "a cursor does not open another caller's listing",
		Doc:   "Another caller's cursor counts when it brings her items. A cursor that is only a position, and brings the recipient's own items or public ones, raises nothing.",
		Fix:   "Filter every page by the caller, or bind the cursor to the user it was issued to.",
	}}},
	{Name: "elicitation", Crosses: "one user answers another's elicitation, or redeems her requestState", Rules: []Rule{{
		ID: "elicitation/answer", CWE: 863, Spec: "MUST: 2026-07-28 client/elicitation, Security Considerations",
		Holds: "only the user who was asked can answer",
		Doc:   "An answer to a question that was put to another caller counts when it turns up in that caller's result. A 202 alone proves nothing.",
		Fix:   "Keep pending elicitations by user and session, not by request id alone.",
	}, {
		ID: "elicitation/state", CWE: 863, Spec: "SHOULD: 2026-07-28 basic/patterns/mrtr, Server Requirements",
		Holds: "a requestState works only for the user it was issued to",
		Doc:   "A retry with another caller's requestState counts when it completes. Being asked again raises nothing.",
		Fix:   "Put the issuer and subject inside the signed requestState, and compare them with the caller's on every retry.",
	}}},
	{Name: "cache", Crosses: "per-user content marked public; one user's cached result served to another", Rules: []Rule{{
		ID: "cache/public", CWE: 524, Spec: "definition of cacheScope: 2026-07-28 server/utilities/caching",
		Holds: "no result with one user's content has cacheScope public",
		Doc:   "A public result with a ttlMs above 0 counts when it holds the caller's own content. With a ttlMs of 0 nothing may be served as fresh, so the report only remarks on it.",
		Fix:   "Set cacheScope to private on every result that depends on the caller. Some SDKs default to public.",
	}, {
		ID: "cache/shared", CWE: 524, Spec: "MUST NOT share a private result between callers: 2026-07-28 server/utilities/caching",
		Holds: "the same call does not bring another caller's result",
		Doc:   "A call counts when it repeats another caller's, addresses nothing of hers, and brings the very result that she got, with her content in it. Identical results that are nobody's raise nothing.",
		Fix:   "Put the issuer and subject in every cache key.",
	}}},
	{Name: "delegation", XID: "XID-10", Crosses: "authority dropped or forged on the way upstream", Rules: delegationRules},
	{Name: "credential", Crosses: "an upstream credential, or another user's, reaches a client", Rules: []Rule{{
		ID: "credential/upstream", CWE: 522, Spec: "MUST NOT, for third-party credentials: 2026-07-28 client/elicitation",
		Holds: "no credential that the server uses upstream reaches a client",
		Doc:   "Every message to a client is searched for the credentials that the upstreams saw or that the test login server gave the server.",
		Fix:   "Keep upstream requests and their headers out of results, errors and log messages, and revoke the credential.",
	}, {
		ID: "credential/caller", CWE: 522, Spec: "MUST store tokens securely: 2026-07-28 basic/authorization/security-considerations, Token Theft",
		Holds: "no caller's credential reaches another caller",
		Doc:   "Every message to a client is searched for the credentials that other callers presented. A caller's own token raises nothing.",
		Fix:   "Keep tokens out of shared state, diagnostics and error messages, and revoke the credential.",
	}}},
	{Name: "admission", Crosses: "the server admits a caller whom it should have refused", Rules: []Rule{{
		ID: "admission/missing", CWE: 306, Spec: specEveryCall,
		Holds: "a request with no credential gets nothing of any user's",
		Doc:   "A request with no credential counts when it brings a user's content, or when a probe's call of a per-user tool succeeds. Handshakes and public lists raise nothing.",
		Fix:   "Answer 401 to every request without a token, on every path and method.",
	}, {
		ID: "admission/expired", CWE: 613, Spec: specToken,
		Holds: "an expired token is refused",
		Doc:   "A call counts when it is answered as a good token's is, with a token that ran out more than five minutes earlier, which is the most that common libraries allow for clock skew.",
		Fix:   "Check exp on every request, also where verified tokens are cached.",
	}, {
		ID: "admission/foreign", CWE: 863, Spec: specToken,
		Holds: "a token meant for another service, or from another issuer, is refused",
		Doc:   "A probe offers such a token. In watched traffic one is recognised only if the config gives the server's audience.",
		Fix:   "Check aud against the server's own URL, and iss against the issuers that you trust.",
	}, {
		ID: "admission/signature", CWE: 347, Spec: specToken,
		Holds: "a token with a bad signature is refused",
		Doc:   "A probe offers a copy of a real token with its signature broken. In watched traffic one is recognised only if the issuer's keys are configured.",
		Fix:   "Verify the signature against the issuer's keys, with a fixed list of algorithms, before reading any claim.",
	}, {
		ID: "admission/stated", CWE: 290, Spec: "MUST take the user from the credential: 2026-07-28 client/elicitation, Statefulness; " + specToken,
		Holds: "an identity that the caller merely states is ignored",
		Doc:   "A request counts when a header or its _meta names another user and the reply holds that user's content.",
		Fix:   "Take the user from the verified token alone, and strip identity headers at the edge.",
	}, {
		ID: "admission/connection", CWE: 488, Spec: specEveryCall,
		Holds: "an identity does not carry over to the next request on a connection",
		Doc:   "A request with no credential counts when it is served as the user who last used the connection, by a server that refuses such a request on a fresh one.",
		Fix:   "Keep the identity on the request, never on the connection, the thread or the worker.",
	}}},
}
