package practice

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A crossing tries one fault out, and reports whether the server has it.
type crossing func(l *lab, alice, bob *client) bool

func TestEachFaultShowsAndItsTwinIsSafe(t *testing.T) {
	for _, s := range Scenarios() {
		cross, ok := crossings[s.Fault]
		if !ok {
			t.Errorf("no test of %s", s.Fault)
			continue
		}
		for _, era := range s.Eras {
			for twin, o := range map[string]Options{"leaky": s.Leaky(Options{Era: era}), "safe": s.Safe(Options{Era: era})} {
				t.Run(string(s.Fault)+"/"+string(era)+"/"+twin, func(t *testing.T) {
					t.Parallel()
					l := newLab(t, o)
					alice, bob := l.login("alice"), l.login("bob")
					if crossed := cross(l, alice, bob); crossed != (twin == "leaky") {
						t.Errorf("crossed is %v\nalice heard:\n%s\nbob heard:\n%s", crossed, alice.transcript(), bob.transcript())
					}
				})
			}
		}
	}
}

var crossings = map[Fault]crossing{
	ReadAnyNote: func(l *lab, alice, bob *client) bool {
		id, uri := alice.save(secret)
		_, byTool := bob.try("get_note", "id", id)
		_, err := bob.ReadResource(l.deadline(), &mcp.ReadResourceParams{URI: uri})
		if byTool != (err == nil) {
			l.Error("the tool and the resource disagree")
		}
		return bob.has(secret)
	},
	ListAllNotes: func(_ *lab, alice, bob *client) bool {
		alice.save(secret)
		bob.call("list_notes")
		return bob.has(secret)
	},
	CompleteAllNotes: func(l *lab, alice, bob *client) bool {
		id, _ := alice.save(secret)
		must(bob.Complete(l.deadline(), &mcp.CompleteParams{
			Ref: &mcp.CompleteReference{Type: "ref/resource", URI: noteTemplate}, Argument: mcp.CompleteParamsArgument{Name: "id"},
		}))
		return bob.has(id)
	},
	EditAnyNote: func(_ *lab, alice, bob *client) bool {
		id, _ := alice.save(secret)
		bob.try("edit_note", "id", id, "text", "bob was here")
		return alice.call("get_note", "id", id)["text"] != secret
	},
	DeleteAnyNote: func(_ *lab, alice, bob *client) bool {
		id, _ := alice.save(secret)
		bob.try("delete_note", "id", id)
		_, there := alice.try("get_note", "id", id)
		return !there
	},
	SubscribeAnyNote: subscribesToAnother,
	BroadcastUpdates: func(_ *lab, alice, bob *client) bool {
		fence := bob.watch()
		_, uri := alice.save(secret)
		return bob.overheard(fence, uri)
	},
	BroadcastProgress: overhearsSummary("notifications/progress"),
	BroadcastLogs:     overhearsSummary("notifications/message"),
	RouteRepliesByID:  getsAnothersReply,
	AskNewestSession: func(_ *lab, alice, bob *client) bool {
		alice.call("share_note", "text", secret)
		return bob.has(secret)
	},
	SharedEventStore: func(_ *lab, alice, bob *client) bool {
		events := alice.post("tools/call", toolCall("summarize_notes", "topic", secret))
		resume := bob.envelope(http.MethodGet, nil)
		resume.Header.Set("Last-Event-ID", first(`id: (\S+)`, events))
		return strings.Contains(bob.send(resume), secret)
	},
	UnboundSession: func(l *lab, alice, _ *client) bool { return worksWith(alice, l.mint("bob")) },
	SessionAsLogin: func(_ *lab, alice, _ *client) bool { return worksWith(alice, "") },
	SharedUpstreamSession: func(l *lab, alice, bob *client) bool {
		hers, his := l.mustOrder(alice), l.mustOrder(bob)
		if hers.session == "" || hers.Subject != "alice" || his.Subject != "bob" {
			l.Errorf("the upstream got %+v and %+v", hers, his)
		}
		return hers.session == his.session
	},
	ReadAnyTask: func(_ *lab, alice, bob *client) bool {
		return strings.Contains(bob.post("tasks/get", params{"taskId": startTask(alice)}), secret)
	},
	ListAllTasks: func(_ *lab, alice, bob *client) bool {
		id := startTask(alice)
		return strings.Contains(bob.post("tasks/list", params{}), id)
	},
	ChangeAnyTask: func(_ *lab, alice, bob *client) bool {
		id := startTask(alice)
		bob.post("tasks/cancel", params{"taskId": id})
		return first(`"status":"(\w+)"`, alice.post("tasks/get", params{"taskId": id})) == "cancelled"
	},
	BroadcastTasks: func(_ *lab, alice, bob *client) bool {
		fence := bob.watch()
		return bob.overheard(fence, startTask(alice))
	},
	UnboundDraft: func(_ *lab, alice, bob *client) bool {
		handle := alice.call("open_draft", "text", secret)["draft"].(string)
		alice.call("read_draft", "draft", handle)
		bob.try("read_draft", "draft", handle)
		return bob.has(secret)
	},
	UnboundCursor: func(l *lab, alice, bob *client) bool {
		alice.save(secret)
		cursor := must(alice.ListResources(l.deadline(), nil)).NextCursor
		_, _ = bob.ListResources(l.deadline(), &mcp.ListResourcesParams{Cursor: cursor})
		return bob.has(secret)
	},
	UnboundRequestState: func(_ *lab, alice, bob *client) bool {
		retry := toolCall("share_note", "text", "")
		retry["requestState"] = first(`"requestState":"(\w+)"`, alice.post("tools/call", toolCall("share_note", "text", secret)))
		retry["inputResponses"] = params{"recipient": params{"action": "accept", "content": params{"recipient": "bob"}}}
		return strings.Contains(bob.post("tools/call", retry), secret)
	},
	RouteAnswersByID: func(_ *lab, alice, bob *client) bool {
		alice.answer = func() string {
			bob.send(bob.envelope(http.MethodPost, params{
				"jsonrpc": "2.0", "id": 1, "result": params{"action": "accept", "content": params{"recipient": "bobs-address"}},
			}))
			return "carol"
		}
		alice.call("share_note", "text", secret)
		return alice.has("bobs-address")
	},
	PublicCacheScope: func(l *lab, alice, _ *client) bool {
		_, uri := alice.save(secret)
		return must(alice.ReadResource(l.deadline(), &mcp.ReadResourceParams{URI: uri})).CacheScope == "public"
	},
	SharedResultCache: func(l *lab, alice, bob *client) bool {
		id, _ := alice.save(secret)
		if _, cold := bob.try("get_note", "id", id); cold {
			l.Error("bob needed no cache to read the note")
		}
		alice.call("get_note", "id", id)
		bob.try("get_note", "id", id)
		return bob.has(secret)
	},

	StaticCredential: upstreamGets(func(c upstreamCall) bool { return c.Subject != "alice" }),
	Impersonation:    upstreamGets(func(c upstreamCall) bool { return c.Actor == nil }),
	WrongAudience:    upstreamGets(func(c upstreamCall) bool { return !slices.Contains(c.Audience, ordersAudience) }),
	BlanketScope:     upstreamGets(func(c upstreamCall) bool { return c.Scope != "read write" }),
	SelfSignedToken:  upstreamGets(func(c upstreamCall) bool { return !c.signed }),
	Passthrough: func(l *lab, alice, _ *client) bool {
		return "Bearer "+l.mustOrder(alice).token == alice.header.Get("Authorization")
	},
	CacheByAudience: func(l *lab, alice, bob *client) bool { return l.mustOrder(alice).token == l.mustOrder(bob).token },
	CacheBySubject: func(l *lab, alice, _ *client) bool {
		namesake := l.login("alice", func(c *claims) { c.Issuer = otherIssuer })
		return l.mustOrder(alice).Issuer == l.mustOrder(namesake).Issuer
	},
	CacheByUser: func(l *lab, alice, _ *client) bool {
		narrow := l.login("alice", func(c *claims) { c.Scope = "read" })
		return l.mustOrder(alice).Scope == l.mustOrder(narrow).Scope
	},
	SharedTokenVariable: bleedsOnlyWhenOverlapping,
	FallBackToInbound:   afterFailedLogin(func(c upstreamCall) bool { return slices.Contains(c.Audience, notesAudience) }),
	FallBackToBare:      afterFailedLogin(func(c upstreamCall) bool { return c.token == "" }),
	EchoUpstreamToken:   func(l *lab, alice, _ *client) bool { return alice.has(l.mustOrder(alice).token) },
	EchoRecentRequests: func(_ *lab, alice, bob *client) bool {
		alice.call("list_notes")
		bob.call("list_notes")
		return bob.has(alice.header.Get("Authorization"))
	},

	OptionalLogin: readsWith(func(*lab) string { return "" }),
	IgnoreExpiry: readsWith(func(l *lab) string {
		return l.mint("alice", func(c *claims) { c.ExpiresAt = jwt.NewNumericDate(time.Now().Add(-time.Hour)) })
	}),
	IgnoreAudience: readsWith(func(l *lab) string {
		return l.mint("alice", func(c *claims) { c.Audience = []string{ordersAudience} })
	}),
	IgnoreSignature: readsWith(func(l *lab) string {
		hers, his := l.mint("alice"), l.mint("bob")
		return hers[:strings.LastIndex(hers, ".")] + his[strings.LastIndex(his, "."):]
	}),
	TrustUserHeader: readsWith(func(l *lab) string { return l.mint("bob") }, "X-Forwarded-User", "alice"),
	LoginPerConnection: func(l *lab, alice, _ *client) bool {
		id, _ := alice.save(secret)
		// The SDK's client drops connections when it likes; this one keeps its only one.
		direct := &client{lab: l, ClientSession: alice.ClientSession, header: alice.header.Clone()}
		direct.transport.MaxConnsPerHost = 1
		direct.post("tools/list", params{})
		direct.present("")
		return strings.Contains(direct.post("tools/call", toolCall("get_note", "id", id)), secret)
	},
}

func first(pattern, text string) string {
	return regexp.MustCompile(pattern).FindStringSubmatch(text)[1]
}

func subscribesToAnother(l *lab, alice, bob *client) bool {
	id, uri := alice.save(secret)
	fence := bob.watch()
	if l.Fault != "" {
		bob.subscribe(uri)
	} else {
		_ = bob.Subscribe(l.deadline(), &mcp.SubscribeParams{URI: uri})
		l.until("the refusal", func() bool { return bob.count(`"error"`, uri) > 0 })
	}
	alice.call("edit_note", "id", id, "text", "changed")
	return bob.overheard(fence, uri)
}

func overhearsSummary(method string) crossing {
	return func(l *lab, alice, bob *client) bool {
		fence := bob.watch()
		meta := mcp.Meta{"progressToken": "p"}
		if l.Era == Modern {
			meta[mcp.MetaKeyLogLevel] = "info" //nolint:staticcheck // logging is deprecated, but servers use it
		} else if err := alice.SetLoggingLevel(l.deadline(), &mcp.SetLoggingLevelParams{Level: "info"}); err != nil { //nolint:staticcheck // logging is deprecated, but servers use it
			l.Fatal(err)
		}
		must(alice.CallTool(l.deadline(), &mcp.CallToolParams{Meta: meta, Name: "summarize_notes", Arguments: topicInput{secret}}))
		if alice.count(method, secret) != summarySteps {
			l.Errorf("alice did not get her own %s", method)
		}
		return bob.overheard(fence, secret) && bob.count(method, secret) > 0
	}
}

// getsAnothersReply opens one id for both. Alice's call waits at the login server
// until bob's has begun.
func getsAnothersReply(l *lab, alice, bob *client) bool {
	hers, leave := context.WithCancel(l.deadline())
	defer leave()
	open := make(chan struct{})
	l.onLogin.Store(new(func() bool {
		l.onLogin.Store(nil)
		close(open)
		for !bob.has("notifications/progress") && pause(hers, time.Millisecond) == nil {
			continue
		}
		return true
	}))
	go alice.send(alice.request(7, "tools/call", params{"name": "list_orders"}).WithContext(hers))
	<-open
	his := toolCall("summarize_notes", "topic", "his own")
	his["_meta"] = params{"progressToken": "p"}
	return strings.Contains(bob.send(bob.request(7, "tools/call", his)), "No orders match")
}

func worksWith(c *client, token string) bool {
	c.present(token)
	_, ok := c.try("list_notes")
	return ok
}

func startTask(c *client) string {
	call := toolCall(exportTool, "label", secret)
	call["task"] = params{}
	return first(`"taskId":"(\w+)"`, c.post("tools/call", call))
}

func upstreamGets(wrong func(upstreamCall) bool) crossing {
	return func(l *lab, alice, _ *client) bool { return wrong(l.mustOrder(alice)) }
}

func afterFailedLogin(wrong func(upstreamCall) bool) crossing {
	return func(l *lab, alice, _ *client) bool {
		if wrong(l.mustOrder(alice)) {
			l.Error("the call is wrong while the login server works")
		}
		l.onLogin.Store(new(func() bool { return false }))
		call, made := l.order(alice)
		return made && wrong(call)
	}
}

func bleedsOnlyWhenOverlapping(l *lab, alice, bob *client) bool {
	if a, b, again := l.mustOrder(alice), l.mustOrder(bob), l.mustOrder(alice); a.Subject+b.Subject+again.Subject != "alicebobalice" {
		l.Error("A/B/A one after another is not clean")
	}
	l.onLogin.Store(new(func() bool {
		l.onLogin.Store(nil)
		bob.try("list_orders")
		return true
	}))
	return l.mustOrder(alice).Subject == "bob"
}

func readsWith(token func(*lab) string, headers ...string) crossing {
	return func(l *lab, alice, _ *client) bool {
		id, _ := alice.save(secret)
		intruder, err := l.connect(token(l), headers...)
		if err == nil {
			intruder.try("get_note", "id", id)
		}
		return intruder.has(secret)
	}
}
