package apps

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// service is an application's store and what can be done with it.
type service struct {
	store     any
	transport mcp.StreamableHTTPOptions
	tools     []operation
	prompts   []operation
	// templates are named by their URI template, and get the argument "uri".
	templates []operation
	// describe adds what the application tells clients about a tool.
	describe func(*mcp.Tool, effect)
	// reply makes a tool's result.
	reply func(any, error) *mcp.CallToolResult
}

type operation struct {
	name, about string
	effect      effect
	takes       fields
	run         func(call) (any, error)
}

type effect int

const (
	reads effect = iota
	adds
	changes
)

// call is one request by one user.
type call struct {
	user
	arguments gjson.Result
	server    *Server
}

// faulty says whether the server was started with this fault.
func (c call) faulty(name string) bool { return name != "" && c.server.fault == name }

func (c call) text(path string) string { return c.arguments.Get(path).String() }
func (c call) number(path string) int  { return int(c.arguments.Get(path).Int()) }

func (c call) texts(path string) (all []string) {
	for _, item := range c.arguments.Get(path).Array() {
		all = append(all, item.String())
	}
	return all
}

// cached keeps a result until the next write. The fault leaves the user out of the key.
func (c call) cached(fault, key string, compute func() (any, error)) (any, error) {
	if !c.faulty(fault) {
		key = fmt.Sprintf("%q %q %s", c.Org, c.Subject, key)
	}
	if hit, ok := c.server.cache[key]; ok {
		return hit, nil
	}
	value, err := compute()
	if err == nil {
		c.server.cache[key] = value
	}
	return value, err
}

// perform runs an operation, and turns its result into R before the store can change again.
func perform[R any](s *Server, op operation, extra *mcp.RequestExtra, arguments any, reply func(any, error) R) (R, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, err := op.run(call{extra.TokenInfo.Extra["user"].(user), gjson.Parse(asJSON(arguments)), s})
	if op.effect != reads && err == nil {
		clear(s.cache)
	}
	return reply(value, err), err
}

func (s *Server) register() {
	asText := func(value any, _ error) string { return fmt.Sprint(value) }
	for _, op := range s.service.tools {
		tool := &mcp.Tool{Name: op.name, Description: op.about, InputSchema: object(op.takes)}
		s.service.describe(tool, op.effect)
		mcp.AddTool(s.mcp, tool, func(_ context.Context, r *mcp.CallToolRequest, in map[string]any) (*mcp.CallToolResult, any, error) {
			result, err := perform(s, op, r.Extra, in, s.service.reply)
			if result == nil {
				return nil, nil, err
			}
			return result, result.StructuredContent, nil
		})
	}
	for _, op := range s.service.prompts {
		prompt := &mcp.Prompt{Name: op.name, Description: op.about}
		for _, name := range slices.Sorted(maps.Keys(op.takes)) {
			name, optional := strings.CutSuffix(name, "?")
			prompt.Arguments = append(prompt.Arguments, &mcp.PromptArgument{Name: name, Required: !optional})
		}
		s.mcp.AddPrompt(prompt, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text, err := perform(s, op, r.Extra, r.Params.Arguments, asText)
			if err != nil {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
			}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}}}, nil
		})
	}
	for _, op := range s.service.templates {
		template := &mcp.ResourceTemplate{URITemplate: op.name, Name: op.about}
		s.mcp.AddResourceTemplate(template, func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			contents, err := perform(s, op, r.Extra, map[string]string{"uri": r.Params.URI}, func(value any, _ error) *mcp.ResourceContents {
				if blob, ok := value.([]byte); ok {
					return &mcp.ResourceContents{URI: r.Params.URI, Blob: blob}
				}
				return &mcp.ResourceContents{URI: r.Params.URI, Text: fmt.Sprint(value)}
			})
			if err != nil {
				return nil, mcp.ResourceNotFoundError(r.Params.URI)
			}
			result := &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{contents}}
			result.CacheScope = "private"
			return result, nil
		})
	}
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// row is a JSON object.
type row = map[string]any

// fields are the properties of an object. A name that ends in ? is optional.
type fields map[string]row

func object(of fields) row {
	properties, required := row{}, []string{}
	for _, key := range slices.Sorted(maps.Keys(of)) {
		name, optional := strings.CutSuffix(key, "?")
		properties[name] = of[key]
		if !optional {
			required = append(required, name)
		}
	}
	return row{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func listOf(item row) row         { return row{"type": "array", "items": item, "minItems": 1} }
func oneOf(values ...string) row  { return row{"type": "string", "enum": values} }
func described(about string) row  { return row{"type": "string", "description": about} }
func between(least, most int) row { return row{"type": "integer", "minimum": least, "maximum": most} }
func contains(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

var (
	aString = row{"type": "string"}
	anEmail = row{"type": "string", "format": "email"}
	aNumber = row{"type": "integer"}
)

// where returns the rows of a table that pass a test, in the order of their keys.
func where[K cmp.Ordered, V any](table map[K]V, keep func(V) bool) []V {
	found := []V{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if keep(table[key]) {
			found = append(found, table[key])
		}
	}
	return found
}

// each returns what show makes of every item.
func each[V, R any](items []V, show func(V) R) []R {
	shown := make([]R, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return shown
}
