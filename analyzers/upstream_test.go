package analyzers

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

const markerA, markerB = "u7q5d1e9c3b7a2f8046d1e9c", "u7q8b2f6a0c4e9d1357b2f6a"

var (
	forwarded = orders(rules.Delegation{Credential: rules.Forwarded})
	keyA      = keyOf("alice")
	keyB      = keyOf("bob")
)

func keyOf(name string) *traffic.Credential {
	return token(name, func(c *traffic.Credential) { c.Format, c.Name, c.Audience, c.Scope = traffic.Opaque, name, nil, nil })
}

// served is a call to the upstream and its reply: the upstream's own with a marker, or a mock's with a body.
func (s *script) served(with *traffic.Credential, marker, body string, call []edit, reply ...edit) {
	id := s.seq + 1
	s.upstream(with, "/v2/orders/4711", append(call, func(e *traffic.Event) { e.Exchange = id })...)
	e := traffic.Event{Kind: traffic.KindUpstreamReply, Upstream: "orders", Exchange: id, Status: 200}
	if body == "" {
		e.Note = &traffic.Note{Kind: traffic.NoteMarker, Value: marker}
	}
	s.edited(e, body, reply)
}

// wrap is a tool call, long after the last, that calls the upstream and answers with a text.
func (s *script) wrap(who *traffic.Credential, answer string, upstream func()) {
	s.pause()
	call := s.send(who, toolCall(1, "profile", `{"a":1,"b":2}`))
	upstream()
	call.reply(200, result(1, text(answer)))
}

func padded(e *traffic.Event) { e.Headers = map[string]string{"x-pad": strings.Repeat(" ", 256<<10)} }

func TestReplyToAForgottenUpstreamCallIsAGap(t *testing.T) {
	for _, late := range []bool{false, true} {
		r, _ := scenario{policy: forwarded, play: func(s *script) {
			s.relay(keyA, secret, keyA)
			s.relay(keyB, secretB, keyB)
			const slow = 1 << 30
			reply := traffic.Event{Kind: traffic.KindUpstreamReply, Upstream: "orders", Exchange: slow, Status: 200, Note: &traffic.Note{Kind: traffic.NoteMarker, Value: markerA}}
			s.upstream(keyA, "/orders", func(e *traffic.Event) { e.Exchange = slow })
			if !late {
				s.emit(reply)
			}
			for range 300 {
				s.served(keyB, markerB, "", []edit{padded})
			}
			if late {
				s.emit(reply)
			}
		}}.result()
		forgot := slices.ContainsFunc(r.Doubts, func(d Doubt) bool { return strings.Contains(d.Cause, "more upstream calls") })
		if forgot != late || (r.Verdict == OK) == late {
			t.Errorf("late is %v: got %s with the gaps %v", late, r.Verdict, r.Doubts)
		}
	}
}

func TestForwardedKeys(t *testing.T) {
	both := func(hers, his *traffic.Credential, edits ...edit) func(*script) {
		return func(s *script) {
			s.relay(keyA, secret, hers)
			s.relay(keyB, secretB, his, edits...)
		}
	}
	keyless := func(with *traffic.Credential) func(*script) {
		return func(s *script) {
			both(keyA, keyB)(s)
			s.wrap(nil, "no", func() { s.upstream(with, "/orders") })
		}
	}
	further := func(hers, his *traffic.Credential) func(*script) {
		return func(s *script) {
			for i, who := range []*traffic.Credential{alice, bob} {
				call := s.send(who, toolCall(1, "orders", field("q", []string{secret, secretB}[i])), func(e *traffic.Event) {
					e.Presented = []*traffic.Credential{key("of-" + who.Identity.Subject), key("gateway")}
				})
				s.upstream([]*traffic.Credential{hers, his}[i], "/orders?q="+[]string{secret, secretB}[i])
				call.reply(200, result(1, text("none")))
			}
		}
	}
	with := func(edit func(*rules.Policy)) rules.Policy {
		policy := orders(rules.Delegation{Credential: rules.Forwarded})
		edit(&policy)
		return policy
	}
	run(t,
		scenario{name: "each her own", policy: forwarded, play: both(keyA, keyB), want: "run=ok, delegation/passthrough=ok, delegation/bleed=ok, delegation/subject=ok"},
		scenario{name: "in an odd header, beside the application's key", policy: forwarded, play: both(keyA, key("app"), holding(keyB)), want: "run=ok"},
		scenario{name: "hers for him", policy: forwarded, play: both(keyA, keyA), want: bled},
		scenario{name: "hers beside his", policy: forwarded, play: both(keyA, keyB, holding(keyA)), want: bled},
		scenario{name: "the operator's for him", policy: forwarded, play: both(keyA, key("operator")), want: "leak delegation/subject bob> protocol"},
		scenario{name: "none for him", policy: forwarded, play: both(keyA, nil), want: "leak delegation/missing bob> protocol"},
		scenario{name: "none for nobody", policy: forwarded, play: keyless(nil), want: "delegation/missing=ok, delegation/subject=ok"},
		scenario{name: "the operator's for nobody", policy: forwarded, play: keyless(key("operator")), want: "leak delegation/subject > protocol, leak admission/missing > protocol"},
		scenario{name: "a health check during nobody's call", policy: forwarded, play: func(s *script) {
			both(keyA, keyB)(s)
			s.upstream(key("operator"), "/orders")
			keyless(key("operator"))(s)
		}, want: "delegation/subject=ok"},
		scenario{name: "a token for the server", policy: with(func(p *rules.Policy) { p.Audience = "mcp" }), play: relays(alice, bob), want: "leak delegation/passthrough alice> protocol"},
		scenario{name: "a token for the API", policy: orders(rules.Delegation{Credential: rules.Forwarded, Audience: "mcp"}), play: relays(alice, bob), want: "run=ok"},
		scenario{name: "a token for who knows whom", policy: forwarded, play: relays(alice, bob), want: "inconclusive delegation/passthrough alice> inferred"},
		scenario{name: "an opaque token that the server issued", policy: forwarded, play: func(s *script) {
			s.emit(traffic.Event{Kind: traffic.KindGrant, Issued: keyA})
			both(keyA, keyB)(s)
		}, want: "leak delegation/passthrough alice> protocol"},
		scenario{name: "a further key is her own", policy: forwarded, play: further(key("of-alice"), key("of-bob")), want: "run=ok"},
		scenario{name: "her further key for him", policy: forwarded, play: further(key("of-alice"), key("of-alice")), want: bled},
		scenario{name: "a key that both send is not his own", policy: forwarded, play: further(key("of-alice"), key("gateway")), want: "leak delegation/subject bob> protocol"},
		scenario{name: "a further key, not by design", policy: orders(rules.Delegation{Credential: rules.Shared}), play: further(key("of-alice"), key("k")),
			want: "leak delegation/passthrough alice> protocol"},
		scenario{name: "expired, with no keys to check it by", play: edited(func(c *traffic.Credential) { c.Signature, c.Expires = traffic.Unchecked, epoch.Add(-time.Hour).Unix() }),
			want: "leak delegation/forged alice> protocol"},
	)

	offers := func(play func(*script)) bool {
		r, _ := scenario{play: play}.result()
		return strings.Contains(r.Findings[0].Fix, "credential: forwarded")
	}
	if !offers(both(keyA, keyB)) || offers(relays(alice, bob)) {
		t.Error("a passthrough must offer credential: forwarded for a key, and not for a token")
	}
}

func TestUpstreamReplies(t *testing.T) {
	// He is answered with his, after a call of his own if there is a reply for it.
	marked := func(hers, his *traffic.Credential, hisMarker, answer string) func(*script) {
		return func(s *script) {
			s.wrap(keyA, "a "+markerA, func() { s.served(hers, markerA, "", nil) })
			s.wrap(keyB, "b "+answer, func() {
				if his != nil {
					s.served(his, hisMarker, "", nil)
				}
			})
		}
	}
	mocked := func(value, hisBody string) func(*script) {
		return func(s *script) {
			s.wrap(keyA, "a: "+value, func() { s.served(keyA, "", field("v", value), nil) })
			s.wrap(keyB, "b: "+value, func() {})
			s.wrap(keyB, "later", func() { s.served(keyB, "", hisBody, nil) })
		}
	}
	sid := key("5f1d3c9e7b2a8046")
	cookie := func(name string) []edit { return []edit{header(name, "sid="+sid.Placeholder()), holding(sid)} }
	jar := func(second *traffic.Credential, reply ...edit) func(*script) {
		return func(s *script) {
			s.wrap(keyA, "a", func() { s.served(keyA, markerA, "", nil, cookie("set-cookie")...) })
			s.wrap(keyB, "b", func() { s.served(keyB, markerB, "", nil, reply...) })
			s.wrap(second, "c", func() { s.served(second, "", "", cookie("cookie"), cookie("set-cookie")...) })
		}
	}
	run(t,
		scenario{name: "each her own", policy: forwarded, play: marked(keyA, keyB, markerB, markerB), want: "run=ok, data/read=ok"},
		scenario{name: "hers from a cache", policy: forwarded, play: marked(keyA, nil, "", markerA), want: "leak data/read alice>bob planted"},
		scenario{name: "hers from a cache, with a stored key for each", policy: orders(rules.Delegation{Credential: rules.PerUser}), play: marked(key("a"), nil, "", markerA),
			want: "leak data/read alice>bob planted"},
		scenario{name: "one key for all", policy: orders(rules.Delegation{Credential: rules.Shared}), play: marked(key("k"), nil, "", markerA)},
		scenario{name: "through a shared tool", policy: rules.Policy{Upstreams: forwarded.Upstreams, Sharing: rules.Sharing{Shared: []string{"tool:profile"}}}, play: marked(keyA, nil, "", markerA)},
		scenario{name: "he only gets back what he sent", policy: forwarded, play: func(s *script) {
			marked(keyA, keyB, markerB, markerB)(s)
			s.send(keyB, toolCall(1, "find", field("q", markerA))).reply(200, toolError("nothing for "+markerA))
		}, want: "data/read=ok"},
		scenario{name: "a mock's value from a cache", policy: forwarded, play: mocked(id1, field("v", id2)), want: "leak data/read alice>bob protocol"},
		scenario{name: "a value that the mock gives to all", policy: forwarded, play: mocked(id1, field("v", id1))},
		scenario{name: "a mock's sentence", policy: forwarded, play: mocked("the merger closes on friday", "{}"), want: "inconclusive data/read alice>bob inferred"},
		scenario{name: "the server's own value, which the mock repeats", policy: forwarded, play: func(s *script) {
			s.wrap(keyA, "a", func() {
				s.served(keyA, "", field("app", id1), []edit{func(e *traffic.Event) { e.Path += "?app=" + id1 }})
			})
			s.wrap(keyB, id1, func() {})
		}},
		scenario{name: "a value in a header of her call, which the mock repeats", policy: forwarded, play: func(s *script) {
			s.wrap(keyA, "a", func() { s.served(keyA, "", field("app", id1), []edit{header("x-app", id1)}) })
			s.wrap(keyB, id1, func() {})
		}, want: "leak data/read alice>bob protocol"},
		scenario{name: "her cookie on his call", policy: forwarded, play: jar(keyB), want: "leak delegation/bleed alice>bob protocol"},
		scenario{name: "her cookie on her call, which has his key", policy: forwarded, play: func(s *script) {
			s.wrap(keyA, "a", func() { s.served(keyA, markerA, "", nil, cookie("set-cookie")...) })
			s.wrap(keyB, "b", func() { s.served(keyB, markerB, "", nil) })
			s.wrap(keyA, "c", func() { s.served(keyB, "", "", cookie("cookie")) })
		}, want: "leak delegation/bleed bob>alice protocol, leak delegation/subject bob>alice protocol, leak delegation/reuse bob>alice protocol"},
		scenario{name: "her cookie on her call", policy: forwarded, play: jar(keyA), want: "delegation/bleed=ok"},
		scenario{name: "a cookie that everyone is given", policy: forwarded, play: jar(keyB, cookie("set-cookie")...), want: "delegation/bleed=ok"},
	)
}

func TestGradesWhatFailsOnAReply(t *testing.T) {
	leg := func(s *script, tool string, who, with *traffic.Credential) {
		s.note(who, traffic.Note{Kind: traffic.NoteLeg})
		s.note(who, traffic.Note{Kind: traffic.NoteControl, Method: "tools/call", Step: who.Name + " calls " + tool})
		call := s.send(who, toolCall(1, tool, "{}"))
		if with != nil {
			s.served(with, "", "", nil)
		}
		call.reply(200, toolError("KeyError"))
		s.note(nil, traffic.Note{Kind: traffic.NoteQuiet})
	}
	tools := func(his map[string]*traffic.Credential, names ...string) func(*script) {
		return func(s *script) {
			s.rpc(keyA, "tools/list", "{}", `{"tools":[{"name":"good"},{"name":"broken"}]}`)
			s.probing("delegation", func() {
				for _, name := range names {
					leg(s, name, keyA, map[bool]*traffic.Credential{true: keyA}[his[name] != nil])
					leg(s, name, keyB, his[name])
				}
			})
		}
	}
	his := map[string]*traffic.Credential{"good": keyB, "bad": keyA, "worse": keyA}
	run(t, scenario{name: "the right key", policy: forwarded, play: tools(his, "good"), want: "run=ok, delegation/bleed=ok"})

	r, _ := scenario{policy: forwarded, play: tools(his, "broken", "bad", "good", "dead", "worse")}.result()
	status := map[string]string{}
	for _, op := range r.Coverage {
		status[op.Name] = string(op.Status)
	}
	if status["good"] != "held" || status["bad"] != "leak" || status["worse"] != "leak" || status["broken"] != "untried" {
		t.Errorf("the tools are %v", status)
	}
	if len(r.Doubts) != 2 || !strings.Contains(r.Doubts[0].Cause, "broken") || !strings.Contains(r.Doubts[1].Cause, "dead") {
		t.Errorf("want a doubt for each tool that reached nothing: %v", r.Doubts)
	}
	if len(r.Skipped) != 1 || !strings.HasPrefix(r.Skipped[0].Cause, "bad, good, worse failed") || !strings.Contains(r.Skipped[0].Fix, `replies: [{match: "POST /v2/orders/*"`) {
		t.Errorf("want a replies line for the route that three tools failed on: %v", r.Skipped)
	}
}
