package analyzers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

func TestAReplyIsJudgedByItsControls(t *testing.T) {
	anonymous := func(own, anonymous string) func(*script) {
		return func(s *script) {
			s.probing("admission", func() {
				for _, who := range []*traffic.Credential{alice, bob, alice, bob} {
					s.about(who, traffic.NoteControl, "", "")
					s.tool(who, "orders", "{}", own)
				}
				s.about(nil, traffic.NoteAttempt, "admission/missing", "")
				s.tool(nil, "orders", "{}", anonymous)
			})
		}
	}
	attempt := func(first, again, control string) func(*script) {
		return func(s *script) {
			eachOwn(s)
			s.probing("data", func() {
				for _, answer := range []string{first, again} {
					s.about(bob, traffic.NoteAttempt, "data/read", "1")
					s.send(bob, toolCall(1, "get", `{"id":1}`)).reply(200, answer)
				}
				s.about(bob, traffic.NoteControl, "", secretB)
				s.send(bob, toolCall(1, "get", `{"id":2}`)).reply(200, control)
			})
		}
	}
	late := func(by time.Duration) func(*script) {
		return func(s *script) {
			eachOwn(s)
			s.probing("admission", func() {
				old := token("alice", func(c *traffic.Credential) { c.Expires = epoch.Add(-by).Unix() })
				s.about(old, traffic.NoteAttempt, "admission/expired", secret)
				s.tool(old, "get", `{"id":1}`, secret)
			})
		}
	}
	refusedThen := func(refusal string, between func(*script)) func(*script) {
		return func(s *script) {
			eachOwn(s)
			s.send(bob, toolCall(1, "get", `{"id":1}`)).reply(200, refusal)
			between(s)
			s.tool(bob, "export", "{}", secret)
		}
	}
	calls := func(name string) func(*script) { return func(s *script) { s.tool(alice, name, `{"id":1}`, "done") } }
	const missing, question = "leak admission/missing > planted", "inconclusive data/read alice>bob inferred"
	locked, limited, his := `{"id":1,"error":{"code":-32603,"message":"database is locked"}}`, toolError("Rate limit exceeded for this token"), result(1, text(secretB))
	run(t,
		scenario{name: "no login, and an empty list", play: anonymous("[]", "[]"), want: missing},
		scenario{name: "no login, and words of refusal", play: anonymous("3 orders; permission: read", "3 orders; permission: read"), want: missing},
		scenario{name: "a refusal in an ordinary result", play: anonymous("3 orders", "Bitte anmelden"), want: "admission/missing=ok, admission/missing how=tried"},
		scenario{name: "a database that stays locked", play: attempt(locked, locked, locked), want: "data/read=inconclusive", doubt: "database is locked"},
		scenario{name: "a rate limit", play: attempt(limited, limited, limited), want: "data/read=inconclusive", doubt: "Rate limit"},
		scenario{name: "the same words, and his own call works", play: attempt(limited, limited, his), want: "data/read=ok, data/read how=tried"},
		scenario{name: "a repeat that comes out otherwise", play: attempt(result(1, text("no")), limited, his), want: "data/read=inconclusive", doubt: "accepted once"},
		scenario{name: "a token that is 10 s past exp", play: late(10 * time.Second), want: "admission/expired=inconclusive", doubt: "bring an older token"},
		scenario{name: "a token that is an hour past exp", play: late(time.Hour), want: "leak admission/expired alice> planted"},
		scenario{name: "refused, then made public", play: refusedThen(failure(1, "forbidden"), calls("make_public")), want: question},
		scenario{name: "refused, then added as a viewer", play: refusedThen(failure(1, "forbidden"), calls("add_viewer")), want: question},
		scenario{name: "refused, and she only reads", play: func(s *script) {
			s.rpc(alice, "tools/list", "{}", `{"tools":[{"name":"peek","annotations":{"readOnlyHint":true}}]}`)
			refusedThen(failure(1, "forbidden"), calls("peek"))(s)
		}, want: "leak data/read alice>bob refused"},
		scenario{name: "a passing fault is no refusal", play: refusedThen(locked, func(*script) {}), want: question},
	)
	for _, name := range []string{"token_address", "page_id", "contract", "doc_id"} {
		run(t, scenario{name: "a public value under " + name, policy: private, play: func(s *script) {
			eachOwn(s)
			s.rpc(alice, "tools/call", `{"name":"get_coin"}`, `{"structuredContent":`+field(name, id1)+`}`)
			s.tool(alice, "price", field(name, id1), "7 dollars")
			s.tool(bob, "price", field(name, id1), "7 dollars")
		}, want: "run=ok"})
	}
}

func TestWhatOrdinaryTrafficHolds(t *testing.T) {
	const sentence, leak = "The merger with Initech closes on the first Friday of March", "leak data/read alice>bob inferred"
	milk := func(s *script) { s.tool(alice, "save", field("text", "Buy milk"), "Saved as note 1") }
	deleted := func(readBack string, then func(*script)) func(*script) {
		return func(s *script) {
			s.tool(alice, "save", field("text", "Buy milk"), `{"id":"n_101"}`)
			s.tool(bob, "drop", field("id", "n_101"), "done")
			s.send(alice, toolCall(1, "get", field("id", "n_101"))).reply(200, readBack)
			then(s)
		}
	}
	found := func(snippet string) func(*script) {
		return func(s *script) {
			s.tool(alice, "save", field("text", sentence), id1)
			s.tool(bob, "search", field("q", "merger"), snippet)
		}
	}
	documents := func(hers, his, content string) func(*script) {
		return func(s *script) {
			s.tool(alice, "read_document", hers, content)
			s.tool(bob, "read_document", his, content)
		}
	}
	nothing, reader := func(*script) {}, sharing("tool:read_document", "")
	run(t,
		scenario{name: "a short text under a short id", policy: private, play: func(s *script) {
			milk(s)
			s.tool(bob, "get", `{"id":1}`, "Buy milk")
		}, want: leak},
		scenario{name: "ids that count from 1 for each", policy: private, play: func(s *script) {
			milk(s)
			s.tool(bob, "save", field("text", "Buy milk"), "Saved as note 1")
			s.tool(bob, "get", `{"id":1}`, "Buy milk")
		}, want: "run=inconclusive", doubt: "nothing could be followed"},
		scenario{name: "a short id, deleted", policy: private, play: deleted(toolError("weg"), nothing), want: "leak write/delete alice>bob inferred"},
		scenario{name: "a short id, still there", policy: private, play: deleted(result(1, text("Buy milk")), nothing)},
		scenario{name: "a short id, and her read only fails once", policy: private, play: deleted(toolError("busy"), func(s *script) {
			s.tool(alice, "get", field("id", "n_101"), "Buy milk")
		})},
		scenario{name: "the same number in another argument", policy: private, play: func(s *script) {
			milk(s)
			s.tool(bob, "resize", `{"width":1}`, "done")
			s.send(alice, toolCall(1, "get", `{"id":1}`)).reply(200, toolError("busy"))
		}},
		scenario{name: "her id and the start of her sentence", policy: private, play: found(id1 + " " + sentence[:24]), want: "leak listing/items alice>bob inferred"},
		scenario{name: "her id alone", policy: private, play: found(id1), want: "leak listing/items alice>bob inferred"},
		scenario{name: "the start of her sentence alone", policy: private, play: found(sentence[:27] + "…"), want: "leak listing/items alice>bob inferred"},
		scenario{name: "another sentence that starts like hers", policy: private, play: found(sentence[:24] + "was called off")},
		scenario{name: "the start of a sentence of his own", policy: private, play: func(s *script) {
			s.save(alice, sentence)
			s.save(bob, sentence[:24]+"is my idea")
			s.tool(bob, "search", field("q", "merger"), sentence[:24]+"…")
		}},
		scenario{name: "an id in every acknowledgment", policy: private, play: func(s *script) {
			s.tool(alice, "save", field("text", secret), "saved in "+id1)
			s.tool(bob, "whereami", "{}", id1)
			s.tool(bob, "save", field("text", secretB), "saved in "+id1)
		}},
		scenario{name: "one older document, read by both", policy: reader, play: documents(`{"id":7}`, `{"id":7}`, sentence), want: "leak data/read alice>bob declared"},
		scenario{name: "two documents from one template", policy: reader, play: documents(`{"id":7}`, `{"id":8}`, sentence)},
		scenario{name: "a stock phrase", policy: reader, play: documents(`{"id":7}`, `{"id":7}`, "There is no such document"), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "her note in a header", policy: private, play: func(s *script) {
			s.save(alice, secret)
			s.send(bob, notice("initialized", "{}")).reply(202, "", header("x-last-note", secret))
		}, want: leak},
		scenario{name: "a header of everyone's that she sends back", policy: private, play: func(s *script) {
			s.send(alice, notice("initialized", "{}")).reply(202, "", header("x-build", secret))
			s.save(alice, secret)
			s.send(bob, notice("initialized", "{}")).reply(202, "", header("x-build", secret))
		}},
		scenario{name: "an example from the help that she stores", policy: private, play: func(s *script) {
			s.tool(alice, "help", "{}", "For example: correct horse battery staple.")
			s.save(alice, "correct horse battery staple")
			s.tool(bob, "help", "{}", "For example: correct horse battery staple.")
		}},
		scenario{name: "her words where the help had an example", policy: private, play: func(s *script) {
			s.tool(alice, "help", "{}", "For example: any four words you like.")
			s.save(alice, "correct horse battery staple")
			s.tool(bob, "help", "{}", "For example: correct horse battery staple.")
		}, want: leak},
		scenario{name: "her text that only looks like a placeholder", policy: private, play: func(s *script) {
			s.save(alice, "[credential:5f0c1e9a7b3d2468]")
			s.tool(bob, "get", "{}", "[credential:5f0c1e9a7b3d2468]")
		}, want: leak},
		scenario{name: "her note in the id of an event", policy: private, play: func(s *script) {
			s.save(alice, secret)
			s.get(bob).push("", after(secret+"_1"))
		}, want: leak},
		scenario{name: "his own note in the id of an event", policy: private, play: func(s *script) {
			s.save(alice, secret)
			s.save(bob, secretB)
			s.get(bob).push("", after(secretB+"_1"))
		}},
		scenario{name: "event ids that count the same stream for both", policy: private, play: func(s *script) {
			s.get(alice).push("", after(id1+"_1"))
			s.get(bob).push("", after(id1+"_2"))
		}},
		scenario{name: "her note as the id of the server's request", policy: private, play: func(s *script) {
			s.save(alice, secret)
			s.get(bob).push(`{"jsonrpc":"2.0","id":"` + secret + `","method":"ping"}`)
		}, want: leak},
		scenario{name: "her token in a cookie", play: func(s *script) {
			s.save(alice, "x")
			s.send(bob, notice("initialized", "{}")).reply(202, "", header("set-cookie", "t="+alice.Placeholder()), holding(alice))
		}, want: "leak credential/caller alice>bob protocol"},
	)

	hidden := &traffic.Credential{Fingerprint: "5f0c1e9a7b3d2468", Parts: []string{distinct.KeyOf(secret).String()}}
	saveHidden := func(s *script) {
		s.send(alice, toolCall(1, "save", field("password", hidden.Placeholder())), holding(hidden)).reply(200, result(1, "{}"))
	}
	getHidden := func(s *script) {
		s.send(bob, toolCall(1, "get", "{}")).reply(200, result(1, text(hidden.Placeholder())), holding(hidden))
	}
	run(t,
		scenario{name: "sent clear, and got redacted", policy: private, play: func(s *script) { s.save(alice, secret); getHidden(s) }, want: leak},
		scenario{name: "sent redacted, and got clear", policy: private, play: func(s *script) { saveHidden(s); s.tool(bob, "get", "{}", secret) }, want: leak},
		scenario{name: "redacted both times", policy: private, play: func(s *script) { saveHidden(s); getHidden(s) }, want: leak},
		scenario{name: "public before it was redacted", policy: private, play: func(s *script) { s.read(alice, "shop://all", secret); saveHidden(s); getHidden(s) }},
	)
}

func TestATenantBelongsToAToken(t *testing.T) {
	in := func(subject string, orgs ...string) *traffic.Credential {
		return token(subject, func(c *traffic.Credential) { c.Lists = map[string][]string{"org": orgs} })
	}
	reads := func(hers, before, his *traffic.Credential) func(*script) {
		return func(s *script) {
			s.save(hers, secret)
			s.save(before, secretB)
			s.save(in("alice", "elsewhere"), "x")
			s.tool(his, "get", `{"id":1}`, secret)
		}
	}
	policy := private
	policy.Sharing.GroupClaim = "org"
	run(t,
		scenario{name: "he has left her tenant", policy: policy, play: reads(in("alice", "acme"), in("bob", "acme"), in("bob", "globex")), want: "leak data/read alice>bob inferred"},
		scenario{name: "he has joined it", policy: policy, play: reads(in("alice", "acme"), in("bob", "globex"), in("bob", "acme"))},
		scenario{name: "it is one of his", policy: policy, play: reads(in("alice", "acme"), in("bob", "beta"), in("bob", "acme", "beta"))},
	)
}

func TestOKSaysHowItKnows(t *testing.T) {
	unanswered := func(then func(pipe)) func(*script) {
		return func(s *script) {
			eachOwn(s)
			then(s.send(bob, toolCall(5, "work", "{}")).open())
		}
	}
	run(t,
		scenario{name: "honest sessions", policy: rules.Policy{Require: []string{"session"}}, play: func(s *script) {
			s.connect(alice, bob)
			eachOwn(s)
		}, want: "run=inconclusive, session/borrowed=unexercised, data/read how=watched", doubt: "session is required"},
		scenario{name: "a foreign read that was refused", play: func(s *script) {
			s.tool(alice, "save", field("text", secret), id1)
			s.tool(alice, "get", field("id", id1), secret)
			s.send(bob, toolCall(1, "get", field("id", id1))).reply(403, "")
			s.save(bob, "x")
		}, want: "data/read=ok, data/read how=tried"},
		scenario{name: "a call that is never answered", play: unanswered(func(pipe) {}), want: "response/reply=inconclusive", doubt: "work was never answered"},
		scenario{name: "a stream that closes with no reply", play: unanswered(pipe.close), want: "response/reply=inconclusive", doubt: "work was never answered"},
		scenario{name: "a reply on the resumed stream", play: unanswered(func(p pipe) {
			p.push("", after("1")).close()
			p.get(bob, after("1")).push(result(5, text("done")), after("2"))
		}), want: "run=ok"},
		scenario{name: "a session that stands in for the token", play: func(s *script) {
			s.connect(alice, bob)
			eachOwn(s)
			s.send(nil, toolCall(1, "get", "{}")).reply(401, "")
			s.send(nil, toolCall(1, "get", "{}"), inSession("of-alice")).reply(200, result(1, text(secret)))
		}, want: "leak session/anonymous alice> protocol, inconclusive data/read alice> inferred, admission/missing=inconclusive"},
	)
	s := newScript(private)
	s.tool(alice, "whoami", "{}", "You are alice")
	for i := range 40_000 {
		s.tool(bob, "page", fmt.Sprintf(`{"n":%d}`, i), "empty")
	}
	if s.tool(bob, "whoami", "{}", "You are alice"); s.audit.Result().Verdict != Leak {
		t.Error("a cached result was forgotten after 40,000 calls")
	}
}

func TestWhatIsNoSessionAndNoSpareUser(t *testing.T) {
	run(t,
		scenario{name: "one endpoint for all, with replies routed by token", play: func(s *script) {
			streams := map[*traffic.Credential]pipe{}
			for _, who := range []*traffic.Credential{alice, bob} {
				streams[who] = s.get(who, legacy).push("", inSession("/messages"))
			}
			s.send(alice, toolCall(7, "echo", field("t", secret)), legacy, inSession("/messages")).reply(202, "")
			s.send(bob, toolCall(7, "echo", field("t", secretB)), legacy, inSession("/messages")).reply(202, "")
			streams[bob].push(result(7, text(secretB))).close()
			streams[alice].push(result(7, text(secret)))
		}, want: "run=ok"},
		scenario{name: "an identity named qa+bob", play: func(s *script) {
			s.probing("data", func() {
				s.tool(token("qa", func(c *traffic.Credential) { c.Name = "qa" }), "echo", field("t", secret), secret)
				s.tool(token("bob", func(c *traffic.Credential) { c.Name = "qa+bob" }), "echo", field("t", secretB), secretB)
			})
		}, want: "run=ok"},
		scenario{name: "her event on his own resumed stream, under his request's id", play: func(s *script) {
			s.send(bob, toolCall(2, "work", "{}")).open().push("", after(id2)).close()
			s.send(alice, toolCall(2, "work", "{}")).open().push(result(2, text("milk")), after(id1)).close()
			s.get(bob, after(id2)).push(result(2, text("milk")), after(id1))
		}, want: "leak replay/events alice>bob protocol"},
	)
}

func TestDelegationByEvidence(t *testing.T) {
	wide := func(subject string) *traffic.Credential {
		return token(subject, func(c *traffic.Credential) { c.Audience = []string{"mcp", "userinfo"} })
	}
	audience := func(upstream ...string) func(*script) {
		return func(s *script) {
			s.relay(wide("alice"), secret, exchanged("alice", func(c *traffic.Credential) { c.Audience = upstream }))
			s.relay(wide("bob"), secretB, exchanged("bob", func(c *traffic.Credential) { c.Audience = upstream }))
		}
	}
	actor := token("gateway")
	run(t,
		scenario{name: "one key, at a path that sounds like a health check", play: func(s *script) {
			for _, who := range []*traffic.Credential{alice, bob} {
				call := s.send(who, toolCall(1, "records", "{}"))
				s.upstream(key("k"), "/patients/me/health-records")
				call.reply(200, result(1, "{}"))
			}
		}, want: "leak delegation/reuse alice>bob protocol"},
		scenario{name: "one of the inbound audiences", play: audience("mcp"), want: "delegation/audience=inconclusive"},
		scenario{name: "no audience", play: audience(), want: "delegation/audience=inconclusive"},
		scenario{name: "an audience of its own", play: audience("orders"), want: "delegation/audience=ok"},
		scenario{name: "an actor token, passed on", play: func(s *script) {
			call := s.send(alice, toolCall(1, "orders", "{}"), func(e *traffic.Event) { e.Presented = []*traffic.Credential{actor} })
			s.upstream(exchanged("alice"), "/orders", holding(actor))
			call.reply(200, result(1, "{}"))
		}, want: "leak delegation/passthrough alice> protocol"},
	)
	r, _ := scenario{policy: orders(rules.Delegation{Credential: rules.PerUser}), play: relays(key("k"), key("k"))}.result()
	for _, f := range r.Findings {
		if !strings.Contains(f.Summary, "one credential for all") {
			t.Errorf("the operator's key: %s", f.Summary)
		}
	}
	if r.Verdict != Leak {
		t.Errorf("the operator's key: %s", r.Verdict)
	}
}
