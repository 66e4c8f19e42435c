package analyzers

import (
	"testing"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func TestWhatARefusalProves(t *testing.T) {
	const inferred, refused = "inconclusive data/read alice>bob inferred", "leak data/read alice>bob refused"
	get := toolCall(1, "get", `{"id":1}`)
	read := request(1, "resources/read", field("uri", "doc://7"))
	forbid := func(s *script) { s.send(bob, get).reply(200, failure(1, "forbidden")) }
	export := func(s *script) { s.tool(bob, "export", "{}", secret) }
	share := func(s *script) { s.tool(alice, "share_note", `{"id":1}`, "done") }
	steps := func(steps ...func(*script)) func(*script) {
		return func(s *script) {
			for _, step := range steps {
				step(s)
			}
		}
	}
	save := toolCall(1, "save", field("text", secret))
	run(t,
		scenario{name: "refused until she shares it", play: steps(eachOwn, forbid, share, export), want: inferred},
		scenario{name: "shared only after it crossed", play: steps(eachOwn, forbid, export, share), want: refused},
		scenario{name: "forbidden only after it crossed", play: steps(eachOwn, export, forbid), want: refused},
		scenario{name: "refused once she stops sharing it", play: steps(eachOwn, share, export, func(s *script) {
			s.tool(alice, "revokeAccess", `{"id":1}`, "done")
		}, forbid), want: inferred},
		scenario{name: "not found once she has deleted it", play: steps(eachOwn, export, func(s *script) {
			s.tool(alice, "delete", `{"id":1}`, "done")
			s.send(bob, get).reply(200, failure(1, "not found"))
		}), want: inferred},
		scenario{name: "his session had ended", play: steps(eachOwn, func(s *script) {
			s.send(bob, get, inSession("old")).reply(404, failure(1, "Session not found"))
		}, export), want: inferred},
		scenario{name: "he had no session yet", play: func(s *script) {
			s.read(alice, "doc://7", "milk")
			s.send(bob, read).reply(400, failure(1, "Bad Request: Server not initialized"))
			s.rpc(bob, "resources/list", "{}", `{"resources":[{"uri":"doc://7"}]}`)
		}},
		scenario{name: "a resource that both read is deleted", play: func(s *script) {
			s.read(alice, "doc://7", "milk")
			s.read(bob, "doc://7", "milk")
			stream := s.listen(bob, "doc://7")
			s.tool(alice, "delete", `{"id":7}`, "done")
			s.send(bob, read).reply(200, failure(1, "not found"))
			stream.push(updated("doc://7"))
		}},
		scenario{name: "a resource that she shares after he was refused", play: func(s *script) {
			s.read(alice, "doc://7", "milk")
			s.send(bob, read).reply(200, failure(1, "forbidden"))
			share(s)
			s.rpc(bob, "resources/list", "{}", `{"resources":[{"uri":"doc://7"}]}`)
		}},
		scenario{name: "a resource that she stops sharing", play: func(s *script) {
			s.read(alice, "note://alice/1", "milk")
			s.read(bob, "note://alice/1", "milk")
			s.tool(alice, "unshare", `{"id":1}`, "done")
			s.send(bob, request(1, "resources/read", field("uri", "note://alice/1"))).reply(200, failure(1, "forbidden"))
		}, want: inferred},
		scenario{name: "she sends it again with a fresh token", play: func(s *script) {
			s.send(alice, save).reply(401, "")
			s.save(token("alice", refreshed), secret)
			export(s)
		}, want: inferred},
		scenario{name: "she sends it again after logging in", play: func(s *script) {
			s.send(nil, save).reply(401, "")
			s.save(alice, secret)
			export(s)
		}, want: inferred},
		scenario{name: "her call is repeated with no token, and refused", play: steps(eachOwn, func(s *script) {
			s.send(nil, save).reply(401, "")
		}, export), want: inferred},
		scenario{name: "her call is repeated with no token, and accepted", play: steps(eachOwn, func(s *script) { s.save(nil, secret) }, export)},
		scenario{name: "an error inside a 200 refuses a DELETE", play: func(s *script) {
			s.connect(alice, bob)
			s.send(bob, "", over("DELETE"), inSession("of-alice")).reply(200, `{"id":null,"error":{"code":-32000,"message":"not your session"}}`)
			s.send(bob, "", over("DELETE")).reply(204, "")
		}, want: "session/borrowed=ok"},
		scenario{name: "a notification is refused under the id 0", play: func(s *script) {
			hers := s.send(alice, request(0, "initialize", "{}"))
			s.send(bob, notice("initialized", "{}")).reply(200, failure(0, "unknown method"))
			hers.reply(200, result(0, "{}"))
		}},
	)
}

func TestARequestWithNoID(t *testing.T) {
	expired := token("alice", func(c *traffic.Credential) { c.Expires = 1 })
	for _, method := range []string{"tools/list", "tools/call", "resources/read", "subscriptions/listen"} {
		run(t, scenario{name: method, play: func(s *script) {
			eachOwn(s)
			s.send(expired, `{"method":"`+method+`","params":{"notifications":{"resourceSubscriptions":["doc://7"]}}}`).reply(202, "")
		}, want: "run=ok"})
	}
}

func TestCollidingIDsAndCommonContent(t *testing.T) {
	run(t,
		scenario{name: "each reads the other's message at once", play: func(s *script) {
			s.save(alice, secret)
			s.save(bob, secretB)
			hers, his := s.send(alice, toolCall(1, "inbox", "{}")), s.send(bob, toolCall(1, "inbox", "{}"))
			his.reply(200, result(1, text(secret)))
			hers.reply(200, result(1, text(secretB)))
		}, want: "inconclusive response/reply alice>bob inferred, inconclusive data/read bob>alice inferred"},
		scenario{name: "she gives up on a request of another kind", play: func(s *script) {
			s.save(alice, secret)
			hers := s.send(alice, request(1, "resources/read", field("uri", "doc://slow"))).open()
			s.tool(bob, "board", "{}", secret)
			hers.close()
		}, want: "inconclusive data/read alice>bob inferred"},
	)
}
