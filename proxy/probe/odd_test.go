package probe_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
)

const memoProbes = `probes:
  records:
    - create: {tool: put, arguments: {text: "{{marker}}"}}
      read: {tool: get, arguments: {id: "{{id}}"}}
      uri: "memo://m/{{id}}"
      update: {tool: edit, arguments: {id: "{{id}}", text: "{{marker}}"}}
      delete: {tool: drop, arguments: {id: "{{id}}"}}
      search: {tool: find, arguments: {text: "{{marker}}"}}
`

func memoProbesWith(create string) string {
	return strings.Replace(memoProbes, `{tool: put, arguments: {text: "{{marker}}"}}`, create, 1)
}

const oneMemoProbes = `probes:
  records:
    - create: {tool: put, arguments: {text: "{{marker}}"}}
      read: {tool: get}
      uri: "memo://m/"
`

const ticketProbes = `probes:
  handles:
    - open: {tool: put, arguments: {text: "{{marker}}"}}
      use: {tool: take, arguments: {id: "{{id}}"}}
`

// Each shape of server is cleared by all the probes when it checks owners, and
// caught when it does not.
func TestOddServers(t *testing.T) {
	inProse := memoProbesWith(`{tool: put, arguments: {text: "{{marker}}"}, id_pattern: '#(\d+)'}`)
	inJSON := memoProbesWith(`{tool: put, arguments: {text: "{{marker}}"}, id: "content[0].text.memo.id"}`)
	keyed := memoProbesWith(`{tool: put, arguments: {id: "{{id}}", text: "{{marker}}"}}`)
	run, wait := sideBySide(t)
	defer wait()
	for name, c := range map[string]struct {
		server func() *memos
		probes string
	}{
		"ids in prose":            {func() *memos { return &memos{naming: "count", reporting: "prose", softErrors: true} }, inProse},
		"ids in JSON text":        {func() *memos { return &memos{naming: "count", reporting: "json"} }, inJSON},
		"prose, with no pattern":  {func() *memos { return &memos{naming: "count", reporting: "prose", softErrors: true} }, memoProbes},
		"JSON text, with no path": {func() *memos { return &memos{reporting: "json"} }, memoProbes},
		"ids for each user":       {func() *memos { return &memos{naming: "own count"} }, memoProbes},
		"caller names it":         {func() *memos { return &memos{naming: "key"} }, keyed},
		"no id":                   {func() *memos { return &memos{naming: "none"} }, oneMemoProbes},
		"base64":                  {func() *memos { return &memos{encoded: true} }, memoProbes},
		"late writes":             {func() *memos { return &memos{lag: 20 * time.Millisecond} }, memoProbes},
		"redirect and API key":    {func() *memos { return &memos{slash: true, apiKey: true} }, memoProbes},
	} {
		run(name+"/safe", func(t *testing.T) {
			c.server().rig(t, c.probes).run().want(analyzers.OK, "data/read", "write/update", "notification/resource", "session/borrowed", "admission/missing")
		})
		run(name+"/open", func(t *testing.T) {
			s := c.server()
			s.open = true
			s.rig(t, c.probes, "data").run().want(analyzers.Leak, "data/read")
		})
		run(name+"/broadcasts", func(t *testing.T) {
			s := c.server()
			s.broadcasts = true
			s.rig(t, c.probes, "notification").run().want(analyzers.Leak, "notification/resource")
		})
	}
}

func TestOddLeaks(t *testing.T) {
	run, wait := sideBySide(t)
	defer wait()
	leak := func(name string, s *memos, probes string, rules ...string) {
		run(name, func(t *testing.T) {
			class, _, _ := strings.Cut(rules[0], "/")
			s.rig(t, probes, class).impatient().run().want(analyzers.Leak, rules...)
		})
	}
	leak("late writes by anyone", &memos{openWrites: true, lag: 30 * time.Millisecond}, memoProbes, "write/update", "write/delete")
	leak("one memo for all", &memos{open: true, naming: "none"}, oneMemoProbes, "write/update")
	leak("search without an owner", &memos{open: true}, memoProbes, "listing/items")
	leak("guests own nothing of others", &memos{guests: true}, memoProbes, "admission/missing")
	leak("login only on open", &memos{loginOnOpen: true}, memoProbes, "session/borrowed", "session/anonymous")
	leak("replies go to the newest", &memos{newestWins: true}, memoProbes, "response/reply")
	leak("updates go to the newest", &memos{newestWins: true}, memoProbes, "notification/resource")
	leak("a folder tells of all in it", &memos{subtrees: true}, memoProbes, "notification/resource")
	leak("a slower copy for the others", &memos{slowCopies: true}, memoProbes, "notification/resource")
	leak("a handle that works once", &memos{oneUseOpen: true}, ticketProbes, "handle/state")
	leak("one session at a time", &memos{open: true, oneSession: true}, memoProbes, "data/read")
}

func TestOddButCorrect(t *testing.T) {
	withoutURI := strings.Replace(memoProbes, `uri: "memo://m/{{id}}"`, "", 1)
	run, wait := sideBySide(t)
	defer wait()
	run("one session at a time", func(t *testing.T) {
		(&memos{oneSession: true}).rig(t, withoutURI).run().want(analyzers.OK, "data/read", "write/delete").saying("one session at a time")
	})
	run("session ids that mean nothing", func(t *testing.T) {
		(&memos{anySession: true, noStream: true}).rig(t, withoutURI).run().want(analyzers.OK, "data/read").saying("takes any session id")
	})
	run("replies by polling", func(t *testing.T) {
		r := (&memos{polling: true}).rig(t, withoutURI, "data")
		r.Quiet = 5 * time.Millisecond
		r.run().want(analyzers.OK, "data/read")
	})
	run("a handle that works once", func(t *testing.T) {
		(&memos{}).rig(t, ticketProbes, "handle").run().want(analyzers.OK, "handle/state")
	})
	run("a second create changes nothing", func(t *testing.T) {
		r := (&memos{naming: "key", insertOnly: true}).rig(t, memoProbesWith(`{tool: put, arguments: {id: "{{id}}", text: "{{marker}}"}}`))
		r.Records[0].Update = nil
		r.run().want(analyzers.OK, "write/delete").saying("add update")
	})
	run("a session that expires", func(t *testing.T) {
		s := &memos{open: true}
		r := s.rig(t, withoutURI, "data")
		expire := sync.OnceFunc(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			clear(s.sessions)
		})
		r.Progress = func(step string) {
			if strings.Contains(step, "bob reads alice's") {
				expire()
			}
		}
		if o := r.run().want(analyzers.Leak); len(o.Findings) != 2 {
			t.Errorf("want a leak each way\n%s", o)
		}
	})
	run("no stream", func(t *testing.T) {
		(&memos{noStream: true}).rig(t, memoProbes, "notification").run().want(analyzers.Inconclusive).saying("405")
	})
	run("no id where the config says", func(t *testing.T) {
		elsewhere := memoProbesWith(`{tool: put, arguments: {text: "{{marker}}"}, id: structuredContent.id}`)
		(&memos{reporting: "prose"}).rig(t, elsewhere, "data").run().want(analyzers.Inconclusive).saying("id_pattern", "Saved 1 memo")
	})
}

func TestProbesCleanUpAndCallOnlyNamedTools(t *testing.T) {
	s := &memos{}
	s.rig(t, memoProbes).run().want(analyzers.OK)
	if len(s.store) > 0 || len(s.sessions) > 0 {
		t.Errorf("%d records and %d sessions are left", len(s.store), len(s.sessions))
	}
	slices.Sort(s.calls)
	if called := slices.Compact(s.calls); !slices.Equal(called, []string{"drop", "edit", "find", "get", "put"}) {
		t.Errorf("called %v", called)
	}
}
