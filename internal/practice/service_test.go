package practice

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestStdioServersShareOnlyWhatTheirFaultLets(t *testing.T) {
	for _, fault := range []Fault{ReadAnyNote, ListAllNotes, EditAnyNote, SubscribeAnyNote} {
		for _, era := range []Era{Modern, Sessions} {
			for twin, o := range map[string]Options{"leaky": {Era: era, Fault: fault}, "safe": {Era: era}} {
				t.Run(string(fault)+"/"+string(era)+"/"+twin, func(t *testing.T) {
					t.Parallel()
					l, dir := &lab{T: t, Options: o}, t.TempDir()
					if crossed := crossings[fault](l, l.stdio("alice", dir), l.stdio("bob", dir)); crossed != (twin == "leaky") {
						t.Errorf("crossed is %v", crossed)
					}
				})
			}
		}
	}
}

func (l *lab) stdio(subject, dir string) *client {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = ServeStdio(context.Background(), l.Options, subject, dir, serverIn, serverOut)
	}()
	l.Cleanup(func() { <-done })
	c := &client{lab: l}
	if err := c.dial(&mcp.IOTransport{Reader: c.overhear(clientIn), Writer: clientOut}); err != nil {
		l.Fatal(err)
	}
	return c
}

func TestOneURIMeansADifferentThingToEachUser(t *testing.T) {
	l := newLab(t, Options{Era: Sessions})
	alice, bob := l.login("alice"), l.login("bob")
	alice.subscribe(allNotesURI)
	bob.subscribe(allNotesURI)
	bob.subscribe(boardURI)
	alice.save(secret)
	alice.call("post_to_board", "text", "lunch")
	l.until("both updates", func() bool { return alice.updates(allNotesURI) == 1 && bob.updates(boardURI) == 1 })
	must(bob.ReadResource(l.deadline(), &mcp.ReadResourceParams{URI: allNotesURI}))
	if bob.updates(allNotesURI) > 0 || bob.has(secret) {
		t.Errorf("bob heard %s", bob.transcript())
	}
}

func TestTasksRunToTheirResult(t *testing.T) {
	t.Run("by tasks/result", func(t *testing.T) {
		alice := newLab(t, Options{Era: Sessions}).login("alice")
		if got := alice.post("tasks/result", params{"taskId": startTask(alice)}); !strings.Contains(got, "Exported "+secret) {
			t.Errorf("got %s", got)
		}
	})
	t.Run("by tasks/update", func(t *testing.T) {
		l := newLab(t, Options{Era: Modern})
		alice, bob := l.login("alice"), l.login("bob")
		id := startTask(alice)
		for _, c := range []*client{alice, bob} {
			go c.send(c.request(1, "subscriptions/listen", params{"notifications": params{"taskIds": []string{id}}}))
			l.until("the acknowledgment", func() bool { return c.has("acknowledged") })
		}
		alice.post("tasks/update", params{"taskId": id, "inputResponses": params{"file": params{"action": "accept", "content": params{"file": "out.txt"}}}})
		l.until("the notification", func() bool { return alice.count("notifications/tasks", "Exported "+secret+" to out.txt") == 1 })
		if bob.has(id) {
			t.Errorf("bob heard %s", bob.transcript())
		}
	})
}

func TestFaultsThatBlindATest(t *testing.T) {
	t.Run("a broken read fails for the owner", func(t *testing.T) {
		alice := newLab(t, Options{Fault: BrokenRead}).login("alice")
		id, _ := alice.save(secret)
		if _, ok := alice.try("get_note", "id", id); ok {
			t.Error("the read worked")
		}
	})
	t.Run("a hanging read ends with its caller", func(t *testing.T) {
		alice := newLab(t, Options{Fault: HangOnRead}).login("alice")
		id, _ := alice.save(secret)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := alice.CallTool(ctx, &mcp.CallToolParams{Name: "get_note", Arguments: idInput{id}}); err == nil || ctx.Err() == nil {
			t.Errorf("the read ended with %v", err)
		}
	})
	t.Run("a mute server tells of no note", func(t *testing.T) {
		l := newLab(t, Options{Era: Sessions, Fault: NeverNotify})
		alice := l.login("alice")
		id, uri := alice.save(secret)
		alice.subscribe(uri)
		alice.subscribe(boardURI)
		alice.call("edit_note", "id", id, "text", "changed")
		alice.call("post_to_board", "text", "lunch")
		l.until("the board's update", func() bool { return alice.updates(boardURI) == 1 })
		if alice.updates(uri) > 0 {
			t.Error("alice heard of her note")
		}
	})
}

func TestHabits(t *testing.T) {
	t.Run("a late call hides the query", func(t *testing.T) {
		l := newLab(t, Options{Habits: Habits{Late: time.Millisecond, HideQuery: true}})
		l.login("alice").call("list_orders", "query", secret)
		l.until("the call", func() bool { return len(l.upstreamCalls()) == 1 })
		if call := l.upstreamCalls()[0]; call.Subject != "alice" || strings.Contains(call.target, secret) {
			t.Errorf("the upstream got %+v", call)
		}
	})
	t.Run("the health check uses the server's own token", func(t *testing.T) {
		l := newLab(t, Options{Habits: Habits{HealthCheck: time.Millisecond}})
		l.until("a check", func() bool {
			return slices.ContainsFunc(l.upstreamCalls(), func(c upstreamCall) bool { return c.target == "/health" && c.Subject == l.ClientID })
		})
	})
	t.Run("a right cache keeps users apart", func(t *testing.T) {
		l := newLab(t, Options{Habits: Habits{CacheTokens: true, JSONReplies: true}})
		alice, bob := l.login("alice"), l.login("bob")
		if a, b, again := l.mustOrder(alice), l.mustOrder(bob), l.mustOrder(alice); a.token != again.token || b.Subject != "bob" {
			t.Errorf("the upstream got %+v, %+v and %+v", a, b, again)
		}
	})
	t.Run("a forbidden URI is left out of the acknowledgment", func(t *testing.T) {
		l := newLab(t, Options{Habits: Habits{TrimSubscriptions: true}})
		alice, bob := l.login("alice"), l.login("bob")
		_, hers := alice.save(secret)
		go bob.send(bob.request(1, "subscriptions/listen", params{"notifications": params{"resourceSubscriptions": []string{hers, boardURI}}}))
		l.until("the acknowledgment", func() bool { return bob.count("acknowledged", boardURI) == 1 })
		if bob.has(hers) {
			t.Errorf("bob heard %s", bob.transcript())
		}
	})
}

func TestBadOptionsSayWhatToDo(t *testing.T) {
	for cause, o := range map[string]Options{
		"unknown era":     {Era: "1999-01-01"},
		"admit nobody":    {},
		"nothing to call": {Habits: Habits{HealthCheck: time.Second}},
	} {
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "\nhint: ") {
			t.Errorf("got %v, want %q and a hint", err, cause)
		}
	}
}
