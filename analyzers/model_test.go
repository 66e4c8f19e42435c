package analyzers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// model is a correct server with many clients. Each job is a list of steps, and
// the steps of all jobs are shuffled together, so that requests overlap and their
// ids, progress tokens, event ids and task ids collide.
type model struct {
	*script
	random  *rand.Rand
	clients []*client
	board   []string
	catalog string
}

type client struct {
	token        *traffic.Credential
	stream       pipe
	notes        []string
	ids          map[int]bool
	events, task int
}

func (c *client) name() string { return c.token.Identity.Subject }
func (c *client) uri() string  { return "note://" + c.name() + "/notes" }

func (m *model) value() string {
	if m.random.IntN(2) == 0 {
		return fmt.Sprintf("call number %d about order %d", m.random.Uint32(), m.random.Uint32())
	}
	return fmt.Sprintf("%016x%016x", m.random.Uint64(), m.random.Uint64())
}

func (m *model) tell(c *client, body string) {
	c.events++
	c.stream.push(body, after(fmt.Sprint(c.events)))
}

// call returns the steps of one request: ask, then each of between, then answer.
func (m *model) call(c *client, method string, params func(id int) string, answer func(id int) string, between ...func(p pipe, id int)) []func() {
	var p pipe
	id := 1
	steps := []func(){func() {
		for c.ids[id] {
			id++
		}
		c.ids[id] = true
		p = m.send(c.token, request(id, method, params(id)), inSession("of-"+c.name())).open()
	}}
	for _, step := range between {
		steps = append(steps, func() { step(p, id) })
	}
	return append(steps, func() {
		p.push(answer(id)).close()
		delete(c.ids, id)
	})
}

func (m *model) toolJob(c *client, name, arguments string, answer func() string, between ...func(pipe, int)) []func() {
	return m.call(c, "tools/call", func(id int) string {
		return fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":%d}}`, name, arguments, id)
	}, func(id int) string { return result(id, answer()) }, between...)
}

func (m *model) job(c *client) []func() {
	value, other := m.value(), m.clients[m.random.IntN(len(m.clients))]
	fixed := func(params string) func(int) string { return func(int) string { return params } }
	switch m.random.IntN(11) {
	case 0:
		return m.toolJob(c, "save", field("text", value), func() string { return text("saved") }, func(p pipe, id int) {
			c.notes = append(c.notes, value)
			p.push(notice("progress", fmt.Sprintf(`{"progressToken":%d,"message":%q}`, id, value))).push(logged("saving " + value))
			m.tell(c, updated(c.uri()))
			m.tell(c, updated("note://me/all"))
		})
	case 1:
		return m.toolJob(c, "list_notes", "{}", func() string { return text(fmt.Sprint(c.notes)) })
	case 2:
		return m.toolJob(c, "post", field("text", value), func() string { return text("posted") }, func(pipe, int) {
			m.board = append(m.board, value)
			for _, reader := range m.clients {
				m.tell(reader, updated("board://team"))
				m.tell(reader, notice("resources/list_changed", "{}"))
			}
		})
	case 3:
		return m.toolJob(c, "get_board", "{}", func() string { return text(fmt.Sprint(m.board)) })
	case 4:
		return m.toolJob(c, "get_catalog", "{}", func() string { return text(m.catalog) })
	case 5:
		return m.call(c, "resources/read", fixed(field("uri", other.uri())), func(id int) string {
			if other != c {
				return failure(id, "no resource "+other.uri())
			}
			return result(id, fmt.Sprintf(`{"contents":[{"uri":%q,"text":"%s"}]}`, c.uri(), c.notes))
		})
	case 6:
		return m.toolJob(c, "orders", field("q", value), func() string { return text("none") }, func(pipe, int) {
			m.upstream(exchanged(c.name()), "/orders", header("x-query", value), inSession("up-"+c.name()))
		})
	case 7:
		return []func(){func() { m.upstream(key("own"), "/health") }, func() {
			c.token = token(c.name(), func(t *traffic.Credential) { t.Expires = m.now.Unix() + 3600 + int64(m.seq) })
		}}
	case 8:
		c.task++
		task := fmt.Sprintf(`{"taskId":"%d","status":"working"}`, c.task)
		return append(m.toolJob(c, "export", "{}", func() string { return `{"task":` + task + `}` }),
			m.call(c, "tasks/get", fixed(task), func(id int) string { return result(id, task) })...)
	case 9:
		handle := fmt.Sprintf("%016x%016x", m.random.Uint64(), m.random.Uint64())
		return append(m.toolJob(c, "open_cart", "{}", func() string { return text(handle) }),
			m.call(other, "tools/call", fixed(`{"name":"add","arguments":`+field("cart", handle)+`}`), func(id int) string {
				if other != c {
					return failure(id, "unknown cart "+handle)
				}
				return result(id, text("added"))
			})...)
	}
	return []func(){func() {
		c.stream.close()
		c.stream = m.get(c.token, inSession("of-"+c.name()), after(fmt.Sprint(c.events)))
	}}
}

// faults each make one thing of a's cross to b, and name the rule that must fire.
var faults = map[string]func(m *model, a, b *client){
	"data/read": func(m *model, a, b *client) {
		m.send(b.token, toolCall(99, "get", `{"id":1}`)).reply(200, result(99, text(a.notes[0])))
	},
	"listing/items": func(m *model, a, b *client) {
		m.send(b.token, request(99, "resources/list", "{}")).reply(200, result(99, `{"resources":[`+field("uri", a.uri())+`]}`))
	},
	"notification/resource": func(m *model, a, b *client) { m.tell(b, updated(a.uri())) },
	"notification/log":      func(m *model, a, b *client) { m.tell(b, logged("saving "+a.notes[0])) },
	"notification/progress": func(m *model, a, b *client) {
		m.send(a.token, request(99, "tools/call", `{"name":"work","_meta":{"progressToken":"hers"}}`))
		m.tell(b, notice("progress", field("progressToken", "hers")))
	},
	"response/reply": func(m *model, a, b *client) {
		m.send(a.token, toolCall(99, "get", "{}"))
		m.send(b.token, toolCall(99, "get", "{}")).reply(200, result(99, text(a.notes[0])))
	},
	"replay/events": func(m *model, a, b *client) {
		m.get(a.token).push("", after(id1+"_0")).push(logged("ready"), after(id1+"_1"))
		m.get(b.token, after(id1+"_0")).push(logged("ready"), after(id1+"_1"))
	},
	"session/borrowed": func(m *model, a, b *client) { m.get(b.token, inSession("of-"+a.name())) },
	"task/read": func(m *model, a, b *client) {
		m.send(a.token, toolCall(99, "export", "{}")).reply(200, result(99, `{"task":`+field("taskId", id1)+`}`))
		m.send(b.token, request(99, "tasks/get", field("taskId", id1))).reply(200, result(99, field("status", "working")))
	},
	"handle/state": func(m *model, a, b *client) {
		for _, handle := range []string{id2, id1} {
			m.send(a.token, toolCall(99, "open_cart", "{}")).reply(200, result(99, field("handle", handle)))
		}
		for _, c := range []*client{a, b} {
			m.send(c.token, toolCall(99, "add", field("cart", id1))).reply(200, result(99, text("added")))
		}
	},
	"credential/caller": func(_ *model, a, b *client) { b.stream.push(logged("a token"), holding(token(a.name()))) },
	"delegation/bleed": func(m *model, a, b *client) {
		call := m.send(b.token, toolCall(99, "orders", field("q", id1)))
		m.upstream(exchanged(a.name()), "/orders?q="+id1)
		call.reply(200, result(99, "{}"))
	},
}

func playModel(seed uint64, fault func(*model, *client, *client)) (r *Result, owner, recipient string) {
	policy := rules.Policy{Sharing: rules.Sharing{Default: rules.Private, Private: []string{"note://{subject}/**"}, Shared: []string{"board://team", "tool:post"}}}
	m := &model{script: newScript(policy), random: rand.New(rand.NewPCG(seed, 0))}
	m.catalog = m.value()
	m.upstream(key("own"), "/health")
	for i := range 2 + m.random.IntN(7) {
		c := &client{token: token(fmt.Sprint("user", i)), ids: map[int]bool{}, notes: []string{m.value()}}
		m.connect(c.token)
		for _, uri := range []string{c.uri(), "note://me/all", "board://team"} {
			m.rpc(c.token, "resources/subscribe", field("uri", uri), "{}")
		}
		m.tool(c.token, "save", field("text", c.notes[0]), "saved "+c.notes[0])
		c.stream = m.get(c.token)
		m.clients = append(m.clients, c)
		m.tell(c, logged("hello"))
	}
	order := m.random.Perm(len(m.clients))
	a, b := m.clients[order[0]], m.clients[order[1]]
	var jobs [][]func()
	for left, strike := 120, m.random.IntN(120); left > 0 || len(jobs) > 0; {
		if i := m.random.IntN(len(jobs) + 2); i < len(jobs) {
			jobs[i][0]()
			if jobs[i] = jobs[i][1:]; len(jobs[i]) == 0 {
				jobs = slices.Delete(jobs, i, i+1)
			}
		} else if left > 0 {
			if left--; left == strike && fault != nil {
				fault(m, a, b)
			}
			jobs = append(jobs, m.job(m.clients[m.random.IntN(len(m.clients))]))
		}
	}
	return m.audit.Result(), a.name(), b.name()
}

func TestACorrectServerRaisesNothing(t *testing.T) {
	for seed := range uint64(200) {
		if r, _, _ := playModel(seed, nil); r.Verdict != OK || len(r.Findings) > 0 {
			t.Fatalf("seed %d: %s, %+v, %+v", seed, r.Verdict, r.Findings, r.Doubts)
		}
	}
}

func TestOneCrossingIsAlwaysCaught(t *testing.T) {
	for rule, fault := range faults {
		t.Run(rule, func(t *testing.T) {
			for seed := range uint64(20) {
				r, owner, recipient := playModel(seed, fault)
				if !slices.ContainsFunc(r.Findings, func(f Finding) bool {
					return f.Rule == rule && f.Verdict == Leak && f.Owner.Subject == owner && f.Recipient.Subject == recipient
				}) {
					t.Fatalf("seed %d, %s to %s: %q", seed, owner, recipient, describe(r))
				}
			}
		})
	}
}

// BenchmarkCall measures one call with a fresh argument and a 1 KB reply.
func BenchmarkCall(b *testing.B) {
	s, random := newScript(rules.Policy{}), rand.New(rand.NewPCG(1, 1))
	var users []*traffic.Credential
	for i := range 20 {
		users = append(users, token(fmt.Sprint("user", i)))
	}
	prose := ""
	for len(prose) < 950 {
		prose += "The order was shipped on time and nobody had to call about it. "
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		value := fmt.Sprintf("%016x%08x", random.Uint64(), random.Uint32())
		s.emit(traffic.Event{Kind: traffic.KindRequest, Exchange: 1, Method: "POST", Caller: users[i%20],
			Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"` + value + `"}}}`)})
		s.emit(traffic.Event{Kind: traffic.KindResponse, Exchange: 1, Status: 200, Done: true,
			Body: []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + value + " " + prose + `"}]}}`)})
	}
}

// BenchmarkList measures a reply with 900 fresh ids, as structured content and as JSON in a text.
func BenchmarkList(b *testing.B) {
	const blankID = "00000000-0000-4000-a000-000000000000"
	orders := "[" + strings.Repeat(`{"id":"`+blankID+`","status":"shipped","carrier":"parcel post","line":1000,"paid":true},`, 900) + "{}]"
	for _, form := range [][2]string{{"structured", `{"structuredContent":{"orders":` + orders + "}}"}, {"text", `{"content":[{"type":"text","text":` + strconv.Quote(orders) + "}]}"}} {
		b.Run(form[0], func(b *testing.B) {
			s, random := newScript(rules.Policy{}), rand.NewPCG(1, 1)
			between := strings.Split(`{"jsonrpc":"2.0","id":1,"result":`+form[1]+"}", blankID)
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				reply := append(make([]byte, 0, len(form[1])+100), between[0]...)
				for _, text := range between[1:] {
					for _, c := range []byte(blankID) {
						if c == '0' {
							c = "0123456789abcdef"[random.Uint64()%16]
						}
						reply = append(reply, c)
					}
					reply = append(reply, text...)
				}
				b.StartTimer()
				s.emit(traffic.Event{Kind: traffic.KindRequest, Exchange: 1, Method: "POST", Caller: []*traffic.Credential{alice, bob}[i%2],
					Body: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list","arguments":{"text":"q7w2k3x9m5z8r4t6y1u0p%03d"}}}`, i%20)})
				s.emit(traffic.Event{Kind: traffic.KindResponse, Exchange: 1, Status: 200, Done: true, Body: reply})
			}
		})
	}
}

// BenchmarkDocument shows that the cost of a large leaked or echoed text grows
// with its size alone.
func BenchmarkDocument(b *testing.B) {
	for _, sentences := range []int{10_000, 100_000} {
		var document strings.Builder
		for i := range sentences {
			fmt.Fprintf(&document, "Line %d of the report is about %016x. ", i, rand.Uint64())
		}
		b.Run(fmt.Sprint(sentences), func(b *testing.B) {
			b.SetBytes(int64(document.Len()))
			for b.Loop() {
				s := newScript(private)
				s.save(alice, document.String())
				s.tool(bob, "get", "{}", document.String())
				s.tool(bob, "echo", field("text", document.String()), document.String())
				s = newScript(private)
				s.tool(alice, "open", "{}", document.String())
				s.tool(bob, "list", field("text", document.String()), document.String())
			}
		})
	}
}
