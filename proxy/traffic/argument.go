package traffic

import (
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/wire"
)

// callerHeader is how Crosstalk's own client tells a tap whose request it is, where
// the credential is a tool argument and so missing from most requests. It holds the
// fingerprint of a labelled credential, or "none". It is no secret, and proves nothing to a server.
const callerHeader = "Crosstalk-Caller"

// keepCallers bounds each table of byArgument.
const keepCallers = 1 << 14

// byArgument finds the callers of a server that takes credentials as tool arguments.
type byArgument struct {
	names []string
	// labelled holds the config's credentials by fingerprint, and inSession the last
	// credential that each session carried.
	labelled, inSession *lru.Cache[string, *Credential]
}

func newByArgument(names []string) *byArgument {
	if len(names) == 0 {
		return nil
	}
	// Neither fails, since the size is positive.
	labelled, _ := lru.New[string, *Credential](keepCallers)
	inSession, _ := lru.New[string, *Credential](keepCallers)
	return &byArgument{names, labelled, inSession}
}

// Vouch marks a request as sent by the holder of a labelled credential, or by nobody
// if that is nil. It does nothing unless Options.Arguments names an argument.
func (r *Recorder) Vouch(h http.Header, caller *Credential) {
	switch {
	case r.arguments == nil:
	case caller == nil:
		h.Set(callerHeader, "none")
	default:
		r.arguments.labelled.Add(caller.Fingerprint, caller)
		h.Set(callerHeader, caller.Fingerprint)
	}
}

// HasArgument reports whether a message has a credential in one of Options.Arguments.
// It is redacted from then on.
func (r *Recorder) HasArgument(decodedBody []byte) bool {
	all, _ := r.inArguments(decodedBody)
	return len(all) > 0
}

// inArguments returns the credentials among the arguments of a message or a batch,
// which are redacted from then on, and whether it calls a tool.
func (r *Recorder) inArguments(body []byte) (all []*Credential, callsTool bool) {
	if r.arguments == nil || len(body) > wire.MaxMessage {
		return nil, false
	}
	for _, message := range gjson.ParseBytes(wire.Text(body)).Array() {
		callsTool = callsTool || message.Get("method").Str == "tools/call"
		arguments := message.Get("params.arguments")
		for _, name := range r.arguments.names {
			if value := arguments.Get(gjson.Escape(name)); value.Type == gjson.String {
				all = appendNew(all, r.Inspect(NewSecret(value.Str)))
			}
		}
	}
	return all, callsTool
}

// argumentCaller returns the caller of a request by its arguments, or else by who
// sent it or last used its session. A tool call must bring its own credential.
func (r *Recorder) argumentCaller(h http.Header, session string, body []byte) *Credential {
	all, callsTool := r.inArguments(body)
	vouched := first(h, callerHeader)
	var caller *Credential
	switch {
	case len(all) > 1:
		caller = &Credential{Fingerprint: Fingerprint(all[0].Fingerprint + all[1].Fingerprint), Problem: "the request's arguments hold more than one credential"}
	case len(all) == 1:
		if caller = all[0]; session != "" {
			r.arguments.inSession.Add(session, caller)
		}
	case vouched != "":
		caller, _ = r.arguments.labelled.Get(vouched)
	case !callsTool && session != "" && r.Identify(h) == nil:
		caller, _ = r.arguments.inSession.Get(session)
	}
	return caller
}
