package sweep

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	examplesEach   = 8
	largestExample = 16 << 10
	mostRemembered = 4096
)

// Examples collects the calls that a server accepted, as a source of valid
// arguments. It keeps a few for each operation. An id in one is only ever read.
// The zero value is ready to use.
type Examples struct {
	mu sync.Mutex
	// callers holds the caller of each open exchange, and waiting the calls that have no reply yet.
	callers  map[[2]uint64]*traffic.Credential
	waiting  map[string]example
	accepted map[string][]example
}

type example struct {
	operation string
	caller    *traffic.Credential
	arguments string
}

// Observe implements traffic.Observer.
func (x *Examples) Observe(e *traffic.Event) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.accepted == nil {
		x.callers, x.waiting, x.accepted = map[[2]uint64]*traffic.Credential{}, map[string]example{}, map[string][]example{}
	}
	exchange := [2]uint64{uint64(e.Source), e.Exchange}
	if e.Kind == traffic.KindRequest && e.Caller != nil && len(x.callers) < mostRemembered {
		x.callers[exchange] = e.Caller
	}
	caller := x.callers[exchange]
	if e.Done || e.Kind == traffic.KindClose {
		delete(x.callers, exchange)
	}
	if caller == nil || e.Kind != traffic.KindRequest && len(x.waiting) == 0 {
		return
	}
	for _, m := range gjson.ParseBytes(e.Body).Array() {
		key := caller.Fingerprint + m.Get("id").Raw
		prefix := map[string]string{toolmodel.CallTool: "tool:", toolmodel.GetPrompt: "prompt:"}[m.Get("method").Str]
		if e.Kind == traffic.KindRequest && prefix != "" && len(m.Raw) <= largestExample {
			if len(x.waiting) == mostRemembered {
				clear(x.waiting)
			}
			x.waiting[key] = example{prefix + m.Get("params.name").Str, caller, m.Get("params.arguments").Raw}
		} else if call, ok := x.waiting[key]; ok && e.Kind != traffic.KindRequest && !m.Get("method").Exists() {
			delete(x.waiting, key)
			kept := x.accepted[call.operation]
			hers := slices.DeleteFunc(slices.Clone(kept), func(other example) bool { return !sameCaller(other.caller, caller) })
			if outcome.Read(e.Status, m.Raw).Outcome() == outcome.Accepted && len(hers) < examplesEach/4 && len(kept) < examplesEach && len(x.accepted) < mostRemembered {
				x.accepted[call.operation] = append(kept, call)
			}
		}
	}
}

func sameCaller(a, b *traffic.Credential) bool {
	return a != nil && b != nil && (a.Fingerprint == b.Fingerprint || a.Identity.Known() && a.Identity.Subject == b.Identity.Subject)
}

// each yields the values in an operation's examples.
func (x *Examples) each(op *operation, yield func(caller *traffic.Credential, sl *slot, value any)) {
	if x == nil {
		return
	}
	x.mu.Lock()
	examples := slices.Clone(x.accepted[op.String()])
	x.mu.Unlock()
	for _, e := range examples {
		var arguments map[string]any
		decoder := json.NewDecoder(strings.NewReader(e.arguments))
		decoder.UseNumber()
		if decoder.Decode(&arguments) != nil {
			continue
		}
		values := op.Flatten(arguments)
		for _, sl := range op.Slots {
			value := values[sl.Path]
			if several, ok := value.(toolmodel.Several); ok {
				value = several[0]
			}
			if value != nil && !strings.Contains(fmt.Sprint(value), distinct.PlaceholderStart) {
				yield(e.caller, sl, value)
			}
		}
	}
}

var (
	idLike   = regexp.MustCompile(`^\S*[\d/@]\S*$`)
	dateLike = regexp.MustCompile(`^\d{4}-\d\d`)
)

// mayRefer reports whether a recorded value may name something of a user's.
func mayRefer(sl *slot, value any) bool {
	text, isText := value.(string)
	return len(sl.Choices) == 0 && (sl.Refers() || scopes(sl) || isText && idLike.MatchString(text) && !dateLike.MatchString(text) && sl.Form() == "" && !sl.Prose())
}

// suggest gives an operation's slots the recorded values that name nothing.
func (x *Examples) suggest(op *operation) {
	x.each(op, func(_ *traffic.Credential, sl *slot, value any) {
		if !mayRefer(sl, value) && sl.Form() != "uri" && sl.Form() != "email" {
			sl.Suggest(value, toolmodel.FromRecording)
		}
	})
}

// references yields the values by which a caller named her things in reads.
func (x *Examples) references(operations []*operation, caller *traffic.Credential, yield func(*operation, *slot, any)) {
	for _, op := range operations {
		found := map[string]any{}
		x.each(op, func(by *traffic.Credential, sl *slot, value any) {
			if sameCaller(by, caller) && (op.reads && mayRefer(sl, value) || scopes(sl) && !namesPerson(sl) && op.Action == toolmodel.Create) {
				found[sl.Path] = value
			}
		})
		for _, at := range slices.Sorted(maps.Keys(found)) {
			yield(op, op.Slots[slices.IndexFunc(op.Slots, func(sl *slot) bool { return sl.Path == at })], found[at])
		}
	}
}
