package verdict

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// failedOnReply says which reply of an upstream's a call failed on, and how to give
// it another. The cause continues a sentence that starts with the tool.
func failedOnReply(c *track.Call, u *track.UpstreamCall) (cause, fix string) {
	route, upstream := u.Route(c), u.Event.Upstream
	cause = fmt.Sprintf(" failed after %s answered %s", upstream, route)
	switch {
	case !u.Faked:
		return cause, "look at what the mock behind " + upstream + " answers there"
	case u.Status == http.StatusUnauthorized:
		return cause + " with 401", "have the server send its caller's key, or if the route needs none, give it a reply with public: true"
	}
	return cause, fmt.Sprintf(`upstreams: {%s: {replies: [{match: %q, json: {id: 1, name: "{{marker}}"}}]}}, with the fields that the server reads`, upstream, route)
}

// unusableReplies holds each operation's first honest call that failed on a made-up
// reply. Such an operation shows nobody any data, so no cache could show either.
type unusableReplies []unusableReply

type unusableReply struct {
	from       *track.Origin
	cause, fix string
}

func (all *unusableReplies) add(c *track.Call, u *track.UpstreamCall) {
	honest := !c.Noted(traffic.NoteAttempt) && !c.Noted(traffic.NoteTry)
	if u == nil || !u.Faked || u.Status/100 != 2 || u.By() == nil || !honest || c.Origin.Op.Worked() || len(*all) >= maxDoubts {
		return
	}
	if !slices.ContainsFunc(*all, func(r unusableReply) bool { return r.from.Op == c.Origin.Op }) {
		cause, fix := failedOnReply(c, u)
		*all = append(*all, unusableReply{c.Origin, cause, fix})
	}
}

// reasons has one entry for each route, with the operations that never worked.
func (all unusableReplies) reasons() (list []Reason) {
	names := map[string][]string{}
	for _, r := range all {
		if r.from.Op.Worked() {
			continue
		}
		if names[r.cause] = append(names[r.cause], r.from.What); len(names[r.cause]) == 1 {
			list = append(list, Reason{Cause: r.cause, Fix: r.fix, Affects: []string{"data/read"}})
		}
	}
	for i, r := range list {
		list[i].Cause = strings.Join(names[r.Cause], ", ") + r.Cause + ", so only the credential was graded"
	}
	return list
}
