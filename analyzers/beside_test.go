package analyzers

import "testing"

func TestValuesBesideARecordsID(t *testing.T) {
	const keyA, keyB, question = "h7d2k9s4w1q8z5x3c6v0", "m4n8b2v6c1x9z3l7k5j0", "inconclusive data/read alice>bob inferred"
	const id3, other = "7c9e6679-7425-40de-944b-e07fc1f90ae7", "t5r2e8w4q1y7u3i9o6p0"
	made := func(hers, his string, then func(*script)) func(*script) {
		return func(s *script) {
			s.tool(alice, "create", field("name", secret), id1+" "+hers)
			s.tool(bob, "create", field("name", secretB), id2+" "+his)
			s.tool(alice, "list", "{}", secret)
			s.tool(bob, "list", "{}", secretB)
			then(s)
		}
	}
	logged := func(text string) func(*script) { return func(s *script) { s.tool(bob, "activity", "{}", text) } }
	run(t,
		scenario{name: "her key in his log", play: made(keyA, keyB, logged(keyA)), want: question + ", run=inconclusive"},
		scenario{name: "her id in his log", play: made(keyA, keyB, logged(id1)), want: question},
		scenario{name: "private by default", policy: private, play: made(keyA, keyB, logged(keyA)), want: question},
		scenario{name: "his own key in his log", play: made(keyA, keyB, logged(keyB)), want: "run=ok"},
		scenario{name: "her key on his stream", play: made(keyA, keyB, func(s *script) {
			s.get(bob).push(notice("message", field("data", keyA)))
		}), want: "inconclusive notification/log alice>bob inferred"},
		scenario{name: "a value that everyone is given", play: made(keyA, keyA, logged(keyA)), want: "run=ok"},
		scenario{name: "a value that she is given again later", play: made(keyA, keyB, func(s *script) {
			logged(keyA)(s)
			s.tool(alice, "create", field("name", other), id3+" "+keyA)
		}), want: "run=ok"},
		scenario{name: "a value out of something shared", policy: sharing("", "tool:activity"), play: made(keyA, keyB, logged(keyA)), want: "run=ok"},
		scenario{name: "an id that he asked for", play: made(keyA, keyB, func(s *script) {
			s.send(bob, toolCall(1, "get", field("id", id1))).reply(200, failure(1, "no "+id1))
		}), want: "run=ok"},
		scenario{name: "the results of a search", policy: private, play: func(s *script) {
			eachOwn(s)
			s.tool(alice, "suggest", field("for", "a warm coat for the winter"), id1+" "+keyA)
			s.tool(bob, "suggest", field("for", "some light shoes for running"), id2+" "+keyB)
			s.tool(bob, "catalog", "{}", id1+" "+keyA)
		}, want: "run=ok"},
	)
}
