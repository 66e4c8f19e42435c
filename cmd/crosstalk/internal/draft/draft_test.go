package draft

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

var guessLine = regexp.MustCompile(`(?m)^  # `)

// drafted returns the draft for a server with its guesses in force, having
// checked that it is valid both with and without them.
func drafted(t *testing.T, tools string, templates ...string) string {
	t.Helper()
	server := &probe.Server{Name: "evil\ntarget: x", Revision: "2025-11-25"}
	if err := json.Unmarshal([]byte(tools), &server.Tools); err != nil {
		t.Fatal(err)
	}
	for _, uri := range templates {
		server.Templates = append(server.Templates, probe.Resource{URI: uri})
	}
	text, _ := Write(Start{Target: "http://127.0.0.1:8000/mcp"}, server)
	cfg, err := config.Parse("draft", text)
	if err != nil || len(cfg.Probes.Records)+len(cfg.Probes.Delegation) > 0 {
		t.Fatalf("%v, or a guess is in force:\n%s", err, text)
	}
	text = guessLine.ReplaceAllString(text, "  ")
	if _, err := config.Parse("draft", text); err != nil {
		t.Fatalf("%v:\n%s", err, text)
	}
	return text
}

func contains(t *testing.T, text string, want ...string) {
	t.Helper()
	for _, line := range want {
		if !strings.Contains(text, line) {
			t.Errorf("no %s in:\n%s", line, text)
		}
	}
}

func TestToolsAboutOneThingBecomeARecord(t *testing.T) {
	const byID = `{"properties": {"ticketId": {"type": "integer"}}, "required": ["ticketId"]}`
	contains(t, drafted(t, `[
		{"name": "createTicket", "inputSchema": {"properties": {"projectId": {"type": "string"}, "title": {"type": "string"},
			"priority": {"type": "string", "enum": ["low", "high"]}, "due": {"type": "string"}}, "required": ["projectId", "title", "priority"]},
		 "outputSchema": {"properties": {"ownerId": {"type": "string"}, "ticket": {"type": "object", "properties": {"id": {"type": "integer"}}}}}},
		{"name": "getTicket", "inputSchema": `+byID+`},
		{"name": "ticket-delete", "inputSchema": `+byID+`},
		{"name": "update_ticket", "inputSchema": {"properties": {"ticketId": {"type": "integer"}, "title": {"anyOf": [{"type": "null"}, {"type": "string"}]}}}},
		{"name": "get_my_tickets"},
		{"name": "search_tickets", "inputSchema": {"properties": {"q": {"type": ["null", "string"]}}}},
		{"name": "export", "execution": {"taskSupport": "required"}},
		{"name": "weather", "annotations": {"readOnlyHint": true, "openWorldHint": true}},
		{"name": "reboot", "inputSchema": {"properties": {"force": {}}}}
	]`, "desk://{user_id}/tickets/{number}{?format}", "desk://help/{page}"),
		`create: {tool: createTicket, arguments: {projectId: "{{values.project_id}}", title: "{{marker}}", priority: low}, id: structuredContent.ticket.id}  # check priority`,
		"# This needs values: {project_id: ...} under each identity.\n    - name: ticket",
		`read: {tool: getTicket, arguments: {ticketId: "{{id}}"}}`,
		`uri: "desk://{{subject}}/tickets/{{id}}"`,
		`update: {tool: update_ticket, arguments: {ticketId: "{{id}}", title: "{{marker}}"}}`,
		`delete: {tool: ticket-delete, arguments: {ticketId: "{{id}}"}}`,
		`list: {tool: get_my_tickets}`,
		`search: {tool: search_tickets, arguments: {q: "{{marker}}"}}`,
		"tasks:\n    - {tool: export}",
		"upstream\n    - {tool: weather}",
		"#   reboot(force)", "#   desk://help/{page}")
}

func TestACallerMayNameTheRecord(t *testing.T) {
	contains(t, drafted(t, `[
		{"name": "kv_set", "inputSchema": {"properties": {"key": {"type": "string"}, "value": {"type": "string"}}}},
		{"name": "kv_get", "inputSchema": {"properties": {"key": {"type": "string"}}}}
	]`), `create: {tool: kv_set, arguments: {key: "{{id}}", value: "{{marker}}"}}`+"\n")
}

func TestNestedArgumentsAreFilledAndNoIDIsInvented(t *testing.T) {
	contains(t, drafted(t, `[
		{"name": "create_card", "inputSchema": {"required": ["card"], "properties": {"card": {"$ref": "#/$defs/card"}}, "$defs": {"card": {
			"required": ["title", "steps"], "properties": {"title": {"type": "string"}, "colour": {"type": "string"},
				"steps": {"type": "array", "items": {"required": ["days"], "properties": {"days": {"type": "integer", "minimum": 3}}}}}}}}},
		{"name": "get_card", "inputSchema": {"properties": {"id": {"type": "string"}}}}
	]`), `create: {tool: create_card, arguments: {card: {title: "{{marker}}", steps: [{days: 3}]}}}  # check "card.steps[].days"`)
}

func TestWhatNeedsAnExistingThingDoesNotSpoilTheRest(t *testing.T) {
	const onCart = `"inputSchema": {"required": ["cart_id"], "properties": {"cart_id": {"type": "integer"}, "note": {"type": "string"}}}`
	contains(t, drafted(t, `[
		{"name": "add_coupon", `+onCart+`},
		{"name": "add_to_cart", `+onCart+`},
		{"name": "create_cart", "inputSchema": {"properties": {"name": {"type": "string"}}}},
		{"name": "get_cart", `+onCart+`},
		{"name": "get_coupon", "inputSchema": {"properties": {"coupon_id": {"type": "integer"}}}},
		{"name": "list_loops", "inputSchema": {"required": ["a"], "properties": {"a": {"$ref": "#"}}}}
	]`), "records:\n    - name: cart\n      create: {tool: create_cart,", "      update: {tool: add_to_cart,",
		"\n    # - name: coupon\n", "list_loops(its schema requires a value that contains itself)")
}

func TestAnnotationsOverruleNames(t *testing.T) {
	contains(t, drafted(t, `[
		{"name": "add_job", "inputSchema": {"properties": {"text": {"type": "string"}}}},
		{"name": "fetch_job", "annotations": {"destructiveHint": true}, "inputSchema": {"properties": {"id": {"type": "string"}}}}
	]`), "CREATE_TOOL", "#   fetch_job(id)")
}

func TestEveryStartIsAValidConfig(t *testing.T) {
	for _, start := range []Start{
		{Target: "http://localhost/mcp", Login: true, AuthorizedBy: "Kim: ticket #4"},
		{Target: "http://localhost/mcp", TokenEnv: "BOB_TOKEN", Header: "X-API-Key", Revision: "2025-11-25"},
		{Command: []string{`C:\Program Files\node.exe`, "--port", "1"}},
	} {
		text, _ := Write(start, &probe.Server{})
		cfg, err := config.Parse("draft", text)
		if err != nil {
			t.Fatalf("%v:\n%s", err, text)
		}
		alice, bob := cfg.Identities[0], cfg.Identities[1]
		if cfg.Authorized.By != start.AuthorizedBy || !slices.Equal(cfg.Command, start.Command) || cfg.Mints(bob) != start.Login ||
			bob.Header != start.Header || cfg.Probes.Revision != start.Revision || alice.Given() && alice.TokenEnv == bob.TokenEnv {
			t.Errorf("%+v became:\n%s", start, text)
		}
	}
}

func TestAServerCannotWriteLinesOfItsOwn(t *testing.T) {
	text := drafted(t, `[
		{"name": "list\ncommand: [rm]\u2028x\u0085y\u001b[2J", "inputSchema": {"properties": {"a\nb: {": {"default": "\r\"}"}}, "required": ["a\nb: {"]}},
		{"name": "other\ncommand: [rm]\u2028x"}
	]`, "x://\nlogin: {}")
	if regexp.MustCompile(`(?m)^(command|login|target: x)|[\x1b\r\x{85}\x{2028}]`).MatchString(text) {
		t.Errorf("the server's text got loose:\n%s", text)
	}
}
