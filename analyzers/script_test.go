package analyzers

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

const (
	secret  = "k3x9q7w2m5z8r4t6v1b0"
	secretB = "p8j2h6g4f0d9s7a5z3x1"
	id1     = "3fa85f64-5717-4562-b3fc-2c963f66afa6"
	id2     = "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d"
)

var (
	epoch = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	alice = token("alice")
	bob   = token("bob")

	private = rules.Policy{Sharing: rules.Sharing{Default: rules.Private}}
	byName  = rules.Policy{Sharing: rules.Sharing{Private: []string{"note://{subject}/**"}}}
)

func token(subject string, edits ...func(*traffic.Credential)) *traffic.Credential {
	c := &traffic.Credential{
		Format: traffic.JWT, Identity: traffic.Identity{Issuer: "https://login.test", Subject: subject},
		Audience: []string{"mcp"}, Scope: []string{"read", "write"}, Claims: map[string]string{"org": "acme"},
	}
	for _, edit := range edits {
		edit(c)
	}
	c.Fingerprint = fmt.Sprintf("%016x", track.HashText(fmt.Sprint(*c)))
	return c
}

func refreshed(c *traffic.Credential) { c.Expires = epoch.Add(time.Hour).Unix() }

func sharing(private, shared string) rules.Policy {
	return rules.Policy{Sharing: rules.Sharing{Private: strings.Fields(private), Shared: strings.Fields(shared)}}
}

// script writes the events that the taps would record.
type script struct {
	audit    *Audit
	seq      uint64
	now      time.Time
	source   int
	sessions map[*traffic.Credential]string
	told     []Finding
	// events holds all that was emitted, if keep is set.
	events []traffic.Event
	keep   bool
}

func newScript(policy rules.Policy, extra ...Analyzer) *script {
	s := &script{now: epoch, sessions: map[*traffic.Credential]string{}}
	s.audit = New(Options{Extra: extra, OnFinding: func(f Finding) { s.told = append(s.told, f) }})
	s.emit(traffic.Event{Kind: traffic.KindStart, Run: &traffic.Run{Policy: policy.JSON()}})
	return s
}

func (s *script) emit(e traffic.Event) {
	s.seq, s.now = s.seq+1, s.now.Add(time.Millisecond)
	e.Seq, e.Time, e.Source = s.seq, s.now, s.source
	if s.keep {
		s.events = append(s.events, e)
	}
	s.audit.Observe(&e)
}

func (s *script) pause() { s.now = s.now.Add(time.Minute) }

// pipe is an exchange in a script.
type pipe struct {
	*script
	id uint64
}

type edit func(*traffic.Event)

func inSession(id string) edit { return func(e *traffic.Event) { e.Session = id } }
func after(id string) edit     { return func(e *traffic.Event) { e.EventID = id } }
func over(method string) edit  { return func(e *traffic.Event) { e.Method = method } }
func legacy(e *traffic.Event)  { e.Transport = traffic.SSE }
func header(name, value string) edit {
	return func(e *traffic.Event) { e.Headers = map[string]string{name: value} }
}
func holding(c *traffic.Credential) edit {
	return func(e *traffic.Event) { e.Found = []*traffic.Credential{c} }
}

func (s *script) edited(e traffic.Event, body string, edits []edit) {
	if body != "" {
		if e.Body = json.RawMessage(body); !json.Valid(e.Body) {
			panic("the script has invalid JSON: " + body)
		}
	}
	for _, edit := range edits {
		edit(&e)
	}
	s.emit(e)
}

func (s *script) send(who *traffic.Credential, body string, edits ...edit) pipe {
	p := pipe{s, s.seq + 1}
	s.edited(traffic.Event{Kind: traffic.KindRequest, Exchange: p.id, Transport: traffic.StreamableHTTP, Method: "POST", Caller: who, Session: s.sessions[who]}, body, edits)
	return p
}

func (p pipe) reply(status int, body string, edits ...edit) {
	p.edited(traffic.Event{Kind: traffic.KindResponse, Exchange: p.id, Status: status, Done: true, Conn: 1}, body, edits)
}

func (p pipe) open() pipe {
	p.emit(traffic.Event{Kind: traffic.KindResponse, Exchange: p.id, Status: 200})
	return p
}

func (p pipe) push(body string, edits ...edit) pipe {
	p.edited(traffic.Event{Kind: traffic.KindMessage, Exchange: p.id}, body, edits)
	return p
}

func (p pipe) close() {
	p.emit(traffic.Event{Kind: traffic.KindClose, Exchange: p.id, Cause: traffic.ClientLeft})
}

func request(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)
}
func notice(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/%s","params":%s}`, method, params)
}
func result(id int, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":%s}`, id, result)
}
func failure(id int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"error":{"code":-32602,"message":%q}}`, id, message)
}
func toolError(message string) string {
	return result(1, fmt.Sprintf(`{"isError":true,"content":[{"type":"text","text":%q}]}`, message))
}
func toolCall(id int, name, arguments string) string {
	return request(id, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments))
}
func text(text string) string         { return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text) }
func field(name, value string) string { return fmt.Sprintf(`{%q:%q}`, name, value) }
func updated(uri string) string       { return notice("resources/updated", field("uri", uri)) }
func logged(text string) string       { return notice("message", field("data", text)) }

func (s *script) rpc(who *traffic.Credential, method, params, answer string) {
	s.send(who, request(1, method, params)).reply(200, result(1, answer))
}

func (s *script) tool(who *traffic.Credential, name, arguments, answer string) {
	s.send(who, toolCall(1, name, arguments)).reply(200, result(1, text(answer)))
}

func (s *script) save(who *traffic.Credential, value string) {
	s.tool(who, "save", field("text", value), "saved")
}

func (s *script) read(who *traffic.Credential, uri, content string) {
	s.rpc(who, "resources/read", field("uri", uri), fmt.Sprintf(`{"contents":[{"uri":%q,"text":%q}]}`, uri, content))
}

// connect gives each user a session.
func (s *script) connect(users ...*traffic.Credential) {
	for _, who := range users {
		s.send(who, request(0, "initialize", "{}")).reply(200, result(0, `{"protocolVersion":"2025-11-25"}`), inSession("of-"+who.Identity.Subject))
		s.sessions[who] = "of-" + who.Identity.Subject
	}
}

func (s *script) get(who *traffic.Credential, edits ...edit) pipe {
	return s.send(who, "", append(edits, over("GET"))...).open()
}

func (s *script) listen(who *traffic.Credential, uris ...string) pipe {
	list, _ := json.Marshal(uris)
	filter := fmt.Sprintf(`{"notifications":{"resourceSubscriptions":%s}}`, list)
	return s.send(who, request(9, "subscriptions/listen", filter)).open().push(notice("subscriptions/acknowledged", filter))
}

func (s *script) note(who *traffic.Credential, note traffic.Note) {
	s.emit(traffic.Event{Kind: traffic.KindNote, Caller: who, Note: &note})
}

func (s *script) probing(class string, steps func()) {
	s.note(nil, traffic.Note{Kind: traffic.NoteBegin, Class: class})
	steps()
	s.note(nil, traffic.Note{Kind: traffic.NoteFinish, Class: class})
}

func (s *script) plant(who *traffic.Credential, marker string) {
	s.note(who, traffic.Note{Kind: traffic.NoteMarker, Value: marker})
	s.save(who, marker)
}

// about notes the next tool call.
func (s *script) about(who *traffic.Credential, kind traffic.NoteKind, rule, value string) {
	s.note(who, traffic.Note{Kind: kind, Rule: rule, Method: "tools/call", Value: value, Step: "the " + string(kind)})
}

// scenario is a script and all that must come of it. A surplus finding fails like
// a missing one.
type scenario struct {
	name   string
	policy rules.Policy
	play   func(*script)
	// want lists findings as "verdict rule owner>recipient basis", and rule
	// verdicts as "rule=verdict", with "run" for the whole and "rule how=tried".
	want string
	// doubt is a part of one doubt's cause or fix.
	doubt string
}

func describe(r *Result) (findings []string) {
	name := func(id *traffic.Identity) string {
		if id == nil {
			return ""
		}
		return strings.Fields(r.Name(*id))[0]
	}
	for _, f := range r.Findings {
		findings = append(findings, fmt.Sprintf("%s %s %s>%s %s", f.Verdict, f.Rule, name(f.Owner), name(f.Recipient), f.Basis))
	}
	slices.Sort(findings)
	return findings
}

func (sc scenario) result() (*Result, *script) {
	s := newScript(sc.policy)
	s.keep = true
	sc.play(s)
	s.emit(traffic.Event{Kind: traffic.KindEnd})
	return s.audit.Result(), s
}

func run(t *testing.T, scenarios ...scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			r, s := sc.result()
			verdicts := map[string]Verdict{"run": r.Verdict}
			for _, rule := range r.Rules {
				verdicts[rule.ID] = rule.Verdict
				verdicts[rule.ID+" how"] = Verdict(rule.How)
			}
			var want []string
			for line := range strings.SplitSeq(sc.want, ",") {
				if rule, verdict, ok := strings.Cut(strings.TrimSpace(line), "="); ok && string(verdicts[rule]) != verdict {
					t.Errorf("%s is %s, want %s; doubts: %v", rule, verdicts[rule], verdict, r.Doubts)
				} else if !ok && rule != "" {
					want = append(want, rule)
				}
			}
			slices.Sort(want)
			if got := describe(r); !slices.Equal(got, want) {
				t.Errorf("findings:\n got %q\nwant %q", got, want)
			}
			if doubts := fmt.Sprint(r.Doubts); !strings.Contains(doubts, sc.doubt) || strings.Contains(doubts, "fault in the analyzer") {
				t.Errorf("doubts are %s, want one with %q", doubts, sc.doubt)
			}
			checkFindings(t, r, s)
			checkSharing(t, sc, r)
			checkOrderOfChecks(t, sc, r, s.events)
			checkOtherWords(t, sc, r, s.events)
			checkHiddenValues(t, sc, r, s.events)
			checkRetracing(t, r)
			checkFindingsKeepNoMessage(t, sc, s.events)
		})
	}
}

// checkFindings holds every finding to what the reports rely on.
func checkFindings(t *testing.T, r *Result, s *script) {
	t.Helper()
	for _, f := range r.Findings {
		if f.Summary == "" || f.Fix == "" || !slices.ContainsFunc(f.Evidence, func(e Evidence) bool { return e.Crossing }) ||
			slices.ContainsFunc(f.Evidence, func(e Evidence) bool {
				return e.Seq == 0 || e.Summary == "" || e.Excerpt == "" || !strings.Contains(e.Excerpt, e.Focus)
			}) {
			t.Errorf("incomplete finding: %+v", f)
		}
		if !slices.ContainsFunc(s.told, func(told Finding) bool { return told.Fingerprint == f.Fingerprint && told.Verdict == f.Verdict }) {
			t.Errorf("%s was never announced", f.Rule)
		}
	}
}

// checkSharing replays every crossing between two users with the recipient
// trusted and with both in one group, and every inferred one with each of the
// lines that it says would settle it.
func checkSharing(t *testing.T, sc scenario, r *Result) {
	t.Helper()
	for _, f := range r.Findings {
		verdictUnder := func(edit func(*rules.Sharing)) Verdict {
			again := sc
			edit(&again.policy.Sharing)
			r, _ := again.result()
			if i := slices.IndexFunc(r.Findings, func(g Finding) bool { return g.Fingerprint == f.Fingerprint }); i >= 0 {
				return r.Findings[i].Verdict
			}
			return OK
		}
		if f.Owner != nil && f.Recipient != nil && f.Class != "delegation" && f.Owner.Subject != f.Recipient.Subject {
			if verdictUnder(func(s *rules.Sharing) { s.Trusted = []string{f.Recipient.Subject} }) != OK {
				t.Errorf("%s fires for a trusted recipient", f.Rule)
			}
			if sc.policy.Sharing.GroupClaim == "" && verdictUnder(func(s *rules.Sharing) { s.GroupClaim = "org" }) != OK {
				t.Errorf("%s fires within one group", f.Rule)
			}
		}
		for _, setting := range f.Settle {
			parts := strings.Split(setting.Line, `"`)
			got, want := verdictUnder(func(s *rules.Sharing) {
				switch {
				case len(parts) == 1:
					s.Default = rules.Private
				case strings.Contains(parts[0], "private"):
					s.Private = append(slices.Clip(s.Private), parts[1])
				default:
					s.Shared = append(slices.Clip(s.Shared), parts[1])
				}
			}), Leak
			if strings.Contains(parts[0], "shared") {
				want = OK
			}
			if got != want {
				t.Errorf("with %s, %s is %s, want %s", setting.Line, f.Rule, got, want)
			}
		}
	}
}
