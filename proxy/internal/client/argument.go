package client

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// withCredential returns a tool call's parameters with the sender's credential
// among the arguments, if that is how it travels.
func (cl *Client) withCredential(sender *User, q Request) (Object, error) {
	name, _ := q.Params["name"].(string)
	if q.Method != "tools/call" || sender.Argument == "" || sender.Token == nil || cl.Pretend != nil {
		return q.Params, nil
	}
	// A tool that does without it may refuse it. If no tool declares it, all get it.
	if cl.check(func() bool { return len(cl.keyed) > 0 && !cl.keyed[name] && cl.tools[name].Exists() }) {
		return q.Params, nil
	}
	secret, err := sender.Token(cl.Context())
	if err != nil {
		return nil, fmt.Errorf("get a token for %s: %w", sender, err)
	}
	cl.Recorder.Label(secret, sender.Name, sender.label())
	arguments := Object{}
	given, _ := q.Params["arguments"].(Object)
	maps.Copy(arguments, given)
	arguments[sender.Argument] = secret.Reveal()
	return q.With(Object{"arguments": arguments}).Params, nil
}

// withoutCredential takes the credential's argument out of a tool's entry, so that
// no script fills it in or asks for it. It reports whether the tool had it.
func (cl *Client) withoutCredential(entry gjson.Result) (_ gjson.Result, had bool) {
	for _, id := range cl.Identities {
		property := "inputSchema.properties." + gjson.Escape(id.Argument)
		if id.Argument == "" || !entry.Get(property).Exists() {
			continue
		}
		// Neither can fail, since both paths have just been read.
		text, _ := sjson.Delete(entry.Raw, property)
		if i := slices.IndexFunc(entry.Get("inputSchema.required").Array(), func(name gjson.Result) bool { return name.Str == id.Argument }); i >= 0 {
			text, _ = sjson.Delete(text, fmt.Sprint("inputSchema.required.", i))
		}
		entry, had = gjson.Parse(text), true
	}
	return entry, had
}
