package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Script is what the probe of one class would do.
type Script struct {
	Class string
	// Calls lists the requests, for a reader. It is empty if Needs is set.
	Calls []string
	// Needs says what is missing before the class can be driven.
	Needs string
}

// Plan lists the calls that Run would make, and sends none. It needs no Proxy
// and no Recorder. It runs the scripts against a stand-in for a correct server, so
// a real one's answers decide how often a call is made, and may leave some out.
func Plan(o Options) ([]Script, error) {
	chosen, err := o.choose()
	if err != nil {
		return nil, err
	}
	recorder, err := traffic.NewRecorder(traffic.Options{})
	if err != nil {
		return nil, err
	}
	defer recorder.Close()
	server := &standIn{stored: map[string]string{}}
	d, err := newDriver(context.Background(), server.replace(o, recorder))
	if err != nil {
		return nil, err
	}
	defer d.Close()
	server.driver, d.Pretend, d.a, d.b = d, server.answer, d.Users[0], d.Users[1]
	d.meet(d.a)
	var scripts []Script
	for _, c := range chosen {
		server.calls, server.listed = nil, map[string]bool{}
		d.drive(c)
		scripts = append(scripts, Script{Class: c.name, Calls: server.calls, Needs: c.needs(d.o)})
	}
	return scripts, d.Err()
}

// standIn is the server, the proxy, the upstreams and the login server of a dry run.
type standIn struct {
	driver *driver
	// stored holds a text of each user's and the markers that she has sent, which all her replies show.
	stored map[string]string
	calls  []string
	listed map[string]bool
}

func (*standIn) URL() string           { return "http://dry-run.invalid" }
func (*standIn) CloseIdleConnections() {}
func (*standIn) Fail(string) func()    { return func() {} }

func (*standIn) Hold() (<-chan struct{}, func()) {
	arrived := make(chan struct{})
	close(arrived)
	return arrived, func() {}
}

// replace returns the options with nothing in them that reaches outside, and no waits.
func (s *standIn) replace(o Options, recorder *traffic.Recorder) Options {
	dry := Options{Command: o.Command, Recorder: recorder, Config: o.Config, Classes: o.Classes, Upstreams: slices.Repeat([]Holder{s}, len(o.Upstreams))}
	dry.Revision, dry.Timeout, dry.Quiet = client.RevisionSessions, time.Nanosecond, time.Nanosecond
	dry.Mint = func(Token) (traffic.Secret, error) { return traffic.NewSecret(client.NewMarker()), nil }
	swap := func(source TokenSource) TokenSource {
		if source == nil {
			return nil
		}
		return StaticToken(client.NewMarker())
	}
	dry.Admission = Admission{Expired: swap(o.Admission.Expired), Foreign: swap(o.Admission.Foreign)}
	if len(o.Command) == 0 {
		dry.Proxy = s
	}
	if o.Login != nil {
		dry.Login = s
	}
	for _, id := range o.Identities {
		dry.Identities = append(dry.Identities, Identity{Name: id.Name, Token: swap(id.Token), Claims: id.Claims, Values: id.Values})
	}
	for len(dry.Identities) < 2 {
		dry.Identities = append(dry.Identities, Identity{Name: fmt.Sprint("user", len(dry.Identities)+1)})
	}
	return dry
}

// answer writes down a request and accepts it.
func (s *standIn) answer(sender *user, q request) (messages []object) {
	var params strings.Builder
	encoder := json.NewEncoder(&params)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(q.Params) // the client has encoded them before
	sent := gjson.Parse(params.String())
	s.list(q, sent)
	s.stored[sender.Name] = cmp.Or(s.stored[sender.Name], client.NewMarker()+" ")
	s.stored[sender.Name] += strings.Join(anyMarker.FindAllString(sent.Get("[arguments,uri]").Raw, -1), " ") + " "
	result := object{
		"protocolVersion": client.RevisionSessions, "capabilities": object{"tools": object{}, "prompts": object{}, "resources": object{"subscribe": true}},
		"content": []object{{"text": s.stored[sender.Name]}},
	}
	if q.Tasks {
		result["taskId"], result["status"] = newKey(), "working"
	}
	named := func(c Call) bool { return c.Tool+c.Prompt == sent.Get("name").Str }
	if slices.ContainsFunc(s.driver.o.Elicitations, named) && q.Step != "" {
		messages = append(messages, object{"id": "question", "method": client.MethodElicit})
	}
	if slices.ContainsFunc(s.driver.o.Delegation, named) {
		s.driver.Recorder.Record(&traffic.Event{Kind: traffic.KindUpstream})
		s.driver.Recorder.Record(&traffic.Event{Kind: traffic.KindGrant})
	}
	return append(messages, object{"id": q.ID, "result": result})
}

var anyKey, anyStem = regexp.MustCompile(`\bk[a-z2-7]{13}\b`), regexp.MustCompile(`\bx[a-z2-7]{15}([a-z2-7]{10})?\b`)

// list adds a line for each step, less those that only swap A and B. A request
// with no step gets one if it is the first of its tool, prompt or resource.
func (s *standIn) list(q request, params gjson.Result) {
	what := strings.TrimSpace(q.Method + " " + params.Get("name").Str + params.Get("uri").Str)
	a, b := s.driver.a.Name, s.driver.b.Name
	if s.listed[q.Kind()+q.Step] || s.listed[q.Kind()+strings.NewReplacer(a, b, b, a).Replace(q.Step)] || q.Step == "" && what == q.Method {
		return
	}
	s.listed[q.Kind()], s.listed[q.Kind()+q.Step] = true, true
	if arguments := params.Get("arguments").Raw; len(arguments) > len("{}") {
		what += " " + arguments
	}
	what = anyStem.ReplaceAllString(anyKey.ReplaceAllString(what, "{{id}}"), "{{marker}}")
	s.calls = append(s.calls, strings.TrimSuffix(cmp.Or(what, "an answer")+": "+q.Step, ": "))
}
