package analyzers

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func (s *script) refuse(who *traffic.Credential, name, arguments string) {
	s.send(who, toolCall(1, name, arguments)).reply(200, failure(1, "not found"))
}

func TestARecordWithPlainContent(t *testing.T) {
	made := func(tool string, then func(*script)) func(*script) {
		return func(s *script) {
			eachOwn(s)
			s.tool(alice, tool, field("name", "alice-project"), id1)
			s.tool(bob, tool, field("name", "bob-project"), id2)
			then(s)
		}
	}
	overview := func(text string) func(*script) { return func(s *script) { s.tool(bob, "overview", "{}", text) } }
	run(t,
		scenario{name: "her id reaches him", play: made("create", overview(id1+" alice-project")), want: "inconclusive data/read alice>bob inferred, run=inconclusive"},
		scenario{name: "only his own does", play: made("create", overview(id2+" bob-project")), want: "run=ok"},
		scenario{name: "her id without its name", play: made("create", overview(id1)), want: "run=ok"},
		scenario{name: "after he was refused it", play: made("create", func(s *script) {
			s.refuse(bob, "open", field("id", id1))
			overview(id1 + " alice-project")(s)
		}), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "a public thing that she looked up", play: made("resolve", overview(id1+" alice-project")), want: "run=ok"},
	)
}

func TestACallOnHerRecordThatBringsNothingDistinctive(t *testing.T) {
	const question = "inconclusive data/read alice>bob inferred, run=inconclusive"
	const trace = "h7d2k9s4w1q8z5x3c6v0"
	keyOf := func(value string) *traffic.Credential {
		return &traffic.Credential{Fingerprint: traffic.Fingerprint(value), Format: traffic.Opaque, Parts: []string{distinct.KeyOf(value).String()}}
	}
	keyA, keyB := keyOf("m4n8b2v6c1x9z3l7k5j0"), keyOf("t5r2e8w4q1y7u3i9o6p0")
	made := func(tool, answer string, edits ...edit) func(*script) {
		return func(s *script) {
			s.tool(alice, "create", fmt.Sprintf(`{"name":"Orders hook","scope":"private","note":%q}`, secret), id1)
			s.tool(bob, "create", fmt.Sprintf(`{"name":"Refunds hook","note":%q}`, secretB), id2)
			s.tool(alice, "notes", "{}", secret)
			s.tool(bob, "notes", "{}", secretB)
			s.send(alice, toolCall(1, "rotate", field("id", id1))).reply(200, result(1, text("The new key is "+keyA.Placeholder())), holding(keyA))
			s.tool(alice, "pause", field("id", id1), "Done, see t8y3u6i1o9p4a7s2d5f0")
			s.send(bob, toolCall(1, tool, field("id", id1))).reply(200, result(1, text(answer)), edits...)
		}
	}
	run(t,
		scenario{name: "its name", play: made("open", "Orders hook, active"), want: question},
		scenario{name: "a new key, as for her", play: made("rotate", "The new key is "+keyB.Placeholder(), holding(keyB)), want: question},
		scenario{name: "private by default", policy: private, play: made("rotate", "The new key is "+keyB.Placeholder(), holding(keyB)), want: question},
		scenario{name: "a refusal in words", play: made("open", "That hook is private, or there is none"), want: "run=ok"},
		scenario{name: "the same words for anyone, with a trace id", play: made("pause", "Done, see "+trace), want: "run=ok"},
		scenario{name: "a shared record", policy: sharing("", "tool:create"), play: made("open", "Orders hook, active"), want: "run=ok"},
	)
}

func TestRecordsMadeInOneCall(t *testing.T) {
	idOf := func(user string, n int) string { return fmt.Sprintf("7c9e6679-7425-40de-944b-e07fc1f9%s%02d", user, n) }
	made := func(items int, then func(*script)) func(*script) {
		return func(s *script) {
			eachOwn(s)
			for _, u := range []struct {
				who      *traffic.Credential
				id, note string
			}{{alice, "aa", "h7d2k9s4w1q8z5x3c6v0"}, {bob, "bb", "m4n8b2v6c1x9z3l7k5j0"}} {
				var ids []string
				for n := range 9 {
					ids = append(ids, idOf(u.id, n))
				}
				rows, _ := json.Marshal(append(make([]string, items-1), u.note))
				s.tool(u.who, "import", `{"rows":`+string(rows)+"}", strings.Join(ids, " "))
				s.tool(u.who, "open", field("id", ids[8]), u.note)
			}
			then(s)
		}
	}
	removed := func(s *script) {
		s.tool(bob, "remove", field("id", idOf("aa", 8)), "removed")
		s.refuse(alice, "open", field("id", idOf("aa", 8)))
		s.tool(alice, "open", field("id", idOf("aa", 0)), "empty")
	}
	logged := func(id string) func(*script) { return func(s *script) { s.tool(bob, "activity", "{}", id) } }
	run(t,
		scenario{name: "he deletes one", policy: private, play: made(9, removed), want: "inconclusive write/delete alice>bob inferred"},
		scenario{name: "he deletes a private one", policy: sharing("tool:import", ""), play: made(9, removed), want: "leak write/delete alice>bob declared"},
		scenario{name: "he is refused", policy: private, play: made(9, func(s *script) { s.refuse(bob, "remove", field("id", idOf("aa", 8))) }), want: "run=ok"},
		scenario{name: "one is in his log", play: made(9, logged(idOf("aa", 7))), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "it may be a lookup", policy: private, play: made(9, logged(idOf("aa", 8))), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "his own is", play: made(9, logged(idOf("bb", 7))), want: "run=ok"},
		scenario{name: "far more ids than items", play: made(2, logged(idOf("aa", 7))), want: "run=ok"},
	)
}
