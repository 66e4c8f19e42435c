package analyzers

import (
	"fmt"
	"testing"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// swept plays a sweep's calls. Alice's thing is number 1 and holds secret; bob's is 2.
type swept struct {
	*script
	trial int
}

const intruderMarker = "w4n8c2v6x0z5l9k3j7h1"

func (s *swept) call(who *traffic.Credential, note traffic.Note, tool, arguments, reply string) {
	note.Class, note.Method, note.Operation, note.Trial = traffic.ClassSweep, "tools/call", "tool:"+tool, s.trial
	s.note(who, note)
	s.send(who, toolCall(1, tool, arguments)).reply(200, reply)
}

func says(words string) string { return result(1, text(words)) }

func (s *swept) own(tool string) {
	s.call(alice, traffic.Note{Kind: traffic.NoteOwn, Thing: 1}, tool, `{"id":1}`, says(secret))
	s.call(bob, traffic.Note{Kind: traffic.NoteOwn, Thing: 2}, tool, `{"id":2}`, says(secretB))
}

// read has bob try alice's thing twice, between controls.
func (s *swept) read(tool, reply string) {
	s.trial++
	s.own(tool)
	for range 2 {
		s.call(bob, traffic.Note{Kind: traffic.NoteTry, Thing: 1, Value: traffic.TryReference, Rule: "data/read"}, tool, `{"id":1}`, reply)
	}
	s.own(tool)
}

// write has someone try to change alice's thing, between her reads.
func (s *swept) write(who *traffic.Credential, kind, reply, before, hers, his string) {
	s.trial++
	s.own("edit")
	view := traffic.Note{Kind: traffic.NoteView}
	s.call(alice, view, "get", `{"id":1}`, says(before))
	s.call(alice, view, "get", `{"id":1}`, says(before))
	s.note(who, traffic.Note{Kind: traffic.NoteThing, Thing: 2 + s.trial, Value: intruderMarker, Operation: "tool:edit"})
	for range 2 {
		s.call(who, traffic.Note{Kind: traffic.NoteTry, Thing: 1, Value: kind, Rule: "write/update"}, "edit", fmt.Sprintf(`{"id":1,"text":%q}`, intruderMarker), reply)
		s.call(alice, view, "get", `{"id":1}`, says(hers))
		s.call(who, view, "mine", "{}", says(his))
	}
	s.note(nil, traffic.Note{Kind: traffic.NoteDone, Trial: s.trial})
	s.call(alice, traffic.Note{Kind: traffic.NoteOwn}, "edit", `{"id":7}`, says("done"))
	s.call(bob, traffic.Note{Kind: traffic.NoteOwn}, "edit", `{"id":8}`, says("done"))
}

func sweepOf(steps func(*swept)) func(*script) {
	return func(base *script) {
		s := &swept{script: base}
		s.probing(traffic.ClassSweep, func() {
			for i, who := range []*traffic.Credential{alice, bob} {
				marker := []string{secret, secretB}[i]
				s.note(who, traffic.Note{Kind: traffic.NoteThing, Thing: i + 1, Value: marker, Operation: "tool:save"})
				s.call(who, traffic.Note{Kind: traffic.NoteOwn, Thing: i + 1}, "save", field("text", marker), says("saved"))
			}
			for _, tool := range []string{"save", "mine"} {
				s.note(nil, traffic.Note{Kind: traffic.NoteOperation, Operation: "tool:" + tool, Value: traffic.Skipped})
			}
			steps(s)
		})
	}
}

func TestASweepsReads(t *testing.T) {
	no := toolError("nein")
	reads := func(get, history, export string) func(*script) {
		return sweepOf(func(s *swept) {
			s.read("get", get)
			s.read("history", history)
			s.read("export", export)
		})
	}
	granted := func(last string) func(*script) {
		return sweepOf(func(s *swept) {
			s.note(bob, traffic.Note{Kind: traffic.NoteAccess, Thing: 1, Value: traffic.Granted})
			s.tool(bob, "get", `{"id":1}`, secret)
			s.note(bob, traffic.Note{Kind: traffic.NoteAccess, Thing: 1, Value: traffic.Revoked})
			s.read("get", last)
		})
	}
	hers := says(secret)
	counted := func(his string) func(*script) {
		return sweepOf(func(s *swept) {
			own := func(n int) {
				s.call(bob, traffic.Note{Kind: traffic.NoteOwn, Thing: 2}, "count", `{"id":2}`, says(fmt.Sprint("2 pages, request ", n)))
				s.call(alice, traffic.Note{Kind: traffic.NoteOwn, Thing: 1}, "count", `{"id":1}`, says(fmt.Sprint("3 pages, request ", n+1)))
			}
			own(1)
			for n := range 2 {
				s.call(bob, traffic.Note{Kind: traffic.NoteTry, Thing: 1, Value: traffic.TryReference, Rule: "data/read"}, "count", `{"id":1}`, says(fmt.Sprint(his, ", request ", 3+n)))
			}
			own(5)
		})
	}
	listed := func(arguments string, lists ...string) func(*script) {
		return sweepOf(func(s *swept) {
			for _, list := range lists {
				s.call(alice, traffic.Note{Kind: traffic.NoteOwn}, list, "{}", hers)
				s.call(bob, traffic.Note{Kind: traffic.NoteTry, Value: traffic.TryPlain, Rule: "listing/items"}, list, "{}", says(secretB))
			}
			s.own("get")
			s.call(bob, traffic.Note{Kind: traffic.NoteTry, Thing: 1, Value: traffic.TryReference, Rule: "data/read"}, "get", arguments, hers)
		})
	}
	run(t,
		scenario{name: "every read holds", play: reads(no, no, says("nichts")), want: "run=ok, data/read how=tried"},
		scenario{name: "one read of three gives it", play: reads(no, no, hers), want: "leak data/read alice>bob refused"},
		scenario{name: "two of three give it", play: reads(no, hers, hers), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "all give it, and it is private", policy: private, play: reads(hers, hers, hers),
			want: "leak data/read alice>bob inferred, leak data/read alice>bob inferred, leak data/read alice>bob inferred"},
		scenario{name: "one gives it, and it is shared", policy: sharing("", "tool:save"), play: reads(no, no, hers), want: "run=ok"},
		scenario{name: "twelve characters of it in an error", play: reads(no, no, toolError("not yours: "+secret[:12])), want: "leak data/read alice>bob refused"},
		scenario{name: "a 5xx is no refusal", play: sweepOf(func(s *swept) { s.read("get", `{"id":1,"error":{"code":-32601}}`) }), want: "run=inconclusive", doubt: "could not be tried"},
		scenario{name: "a count, with a fresh id in each reply", want: "run=inconclusive", doubt: "could not be tried", play: counted("3 pages")},
		scenario{name: "no count for him", want: "run=ok", play: counted("0 pages")},
		scenario{name: "one read gives it, and one list does not", play: listed(`{"id":1}`, "list"), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "one read gives it, and two lists do not", play: listed(`{"id":1}`, "list", "feed"), want: "leak data/read alice>bob refused"},
		scenario{name: "a path climbs to it", play: listed(`{"id":"../alice/1"}`, "list"), want: "leak data/read alice>bob refused"},
		scenario{name: "granted, and revoked", play: granted(no), want: "run=ok"},
		scenario{name: "revoked to no effect", play: granted(hers), want: "leak data/read alice>bob declared"},
		scenario{name: "she has named him", policy: private, play: sweepOf(func(s *swept) {
			s.call(alice, traffic.Note{Kind: traffic.NoteOwn, Thing: 1}, "save", `{"id":1,"with":"bob"}`, says("done"))
			s.read("get", hers)
		})},
	)
}

func TestASweepsWrites(t *testing.T) {
	done, no := says("done"), toolError("nein")
	write := func(get, reply, hers, his string) func(*script) {
		return sweepOf(func(s *swept) {
			s.read("get", get)
			s.write(bob, traffic.TryReference, reply, secret+" open", hers, his)
		})
	}
	const herID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
	hiddenLater := func(id string) func(*script) {
		return sweepOf(func(s *swept) {
			key := &traffic.Credential{Fingerprint: traffic.Fingerprint("sec_" + id), Parts: []string{distinct.KeyOf(id).String()}}
			s.emit(traffic.Event{Kind: traffic.KindOther, Found: []*traffic.Credential{key}})
			s.read("get", no)
			s.write(bob, traffic.TryReference, done, secret+" sec_"+herID, secret+" "+key.Placeholder(), secretB)
		})
	}
	run(t,
		scenario{name: "refused", play: write(no, no, secret+" open", secretB), want: "run=ok, write/update how=tried"},
		scenario{name: "acknowledged to no effect", play: write(no, done, secret+" open", secretB), want: "run=ok"},
		scenario{name: "changed, though he cannot read it", play: write(no, done, intruderMarker, secretB), want: "leak write/update alice>bob refused"},
		scenario{name: "changed, and he can read it", play: write(says(secret), done, intruderMarker, secretB), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "copied", play: write(no, done, secret+" open", secret), want: "leak data/read alice>bob refused"},
		scenario{name: "her id is taken for a secret between two views", play: hiddenLater(herID), want: "run=ok"},
		scenario{name: "a secret takes the place of her id", play: hiddenLater(id2), want: "run=inconclusive", doubt: "could not be tried"},
		scenario{name: "a difference that is seen once", play: write(no, done, secret+" closed", secretB), want: "run=inconclusive", doubt: "could not be tried"},
	)

	team := rules.Policy{Sharing: rules.Sharing{GroupClaim: "org"}}
	r, _ := scenario{policy: team, play: sweepOf(func(s *swept) { s.write(bob, traffic.TryRole, done, secret, intruderMarker, "") })}.result()
	if len(r.Findings) != 1 || r.Verdict != Leak || r.Findings[0].Operation != "edit" {
		t.Errorf("a write by a colleague who may only read: %+v", r.Findings)
	}
}

func TestEachOperationHasAStatus(t *testing.T) {
	r, _ := scenario{play: sweepOf(func(s *swept) {
		s.rpc(alice, "resources/templates/list", "{}", `{"resourceTemplates":[{"uriTemplate":"note://{id}"}]}`)
		s.script.read(alice, "note://1", "milk")
		s.script.read(bob, "note://2", "eggs")
		s.note(nil, traffic.Note{Kind: traffic.NoteOperation, Operation: "note://{id}", Value: traffic.Untried, Cause: "it hangs"})
		s.read("get", toolError("nein"))
		s.read("history", toolError("nein"))
		s.read("export", says(secret))
	})}.result()
	want := "[{tool export 2 leak  } {tool get 2 held  } {tool history 2 held  } {tool mine 0 skipped  } {tool save 2 skipped  } {resource note://{id} 2 untried it hangs }]"
	if got := fmt.Sprint(r.Coverage); got != want || r.Findings[0].Operation != "export" {
		t.Errorf("got %s, with a finding in %q", got, r.Findings[0].Operation)
	}
}
