package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// ErrRefused is what an error of [Survey], or a [Caller]'s, matches when the
// server answered 401 or 403.
var ErrRefused = errors.New("the server refused the caller")

// refusal is an ErrRefused in words of its own.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

// Server is what a server says about itself to one user.
type Server struct {
	Name, Version string
	// Revision is the protocol revision that was agreed, as in 2025-11-25.
	Revision  string
	Transport traffic.Transport
	// Subscribe says that it offers updates of resources.
	Subscribe bool
	// Tasks says that it offers tasks.
	Tasks     bool
	Tools     []Tool
	Resources []Resource
	Templates []Resource
	Prompts   []string
}

// Tool is an entry of tools/list.
type Tool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description"`
	InputSchema  json.RawMessage `json:"inputSchema"`
	OutputSchema json.RawMessage `json:"outputSchema"`
	Annotations  struct {
		ReadOnly    *bool `json:"readOnlyHint"`
		Destructive *bool `json:"destructiveHint"`
		Idempotent  *bool `json:"idempotentHint"`
		OpenWorld   *bool `json:"openWorldHint"`
	} `json:"annotations"`
	Execution struct {
		// TaskSupport is "forbidden" (or empty), "optional" or "required".
		TaskSupport string `json:"taskSupport"`
	} `json:"execution"`
}

// Resource is a resource or a resource template.
type Resource struct {
	Name string
	// URI is the resource's URI, or the template.
	URI         string
	Description string
}

// Survey reads the server's lists as the first identity, or with no credential
// if there is none. It calls no tool.
func Survey(ctx context.Context, o Options) (*Server, error) {
	d, err := newDriver(ctx, o)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	u := client.Nobody()
	if len(d.Users) > 0 {
		u = d.Users[0]
	} else if d.Stdio() {
		u = d.NewUser(client.Identity{Name: "user"})
	}
	server, err := d.survey(u)
	return server, cmp.Or(d.Err(), err)
}

func (d *driver) survey(u *user) (*Server, error) {
	if err := d.admits(u); err != nil {
		return nil, err
	}
	about := d.Greeting.Get(`[serverInfo,_meta.io\.modelcontextprotocol/serverInfo].0`)
	offers := d.Greeting.Get("capabilities")
	server := &Server{
		Name: about.Get("name").Str, Version: about.Get("version").Str,
		Revision: d.Dialect.Revision, Transport: d.Dialect.Transport,
		Subscribe: offers.Get("resources.subscribe").Bool(),
		Tasks:     offers.Get("tasks").Exists() || offers.Get("extensions."+gjson.Escape(client.TasksExtension)).Exists(),
		Tools:     d.listTools(u),
	}
	resources := func(method, key, field string) (all []Resource) {
		entries := d.List(u, method, key)
		for _, entry := range entries {
			all = append(all, Resource{Name: entry.Get("name").Str, URI: entry.Get(field).Str, Description: entry.Get("description").Str})
		}
		return all
	}
	if offers.Get("resources").Exists() {
		server.Resources = resources("resources/list", "resources", "uri")
		server.Templates = resources("resources/templates/list", "resourceTemplates", "uriTemplate")
	}
	if offers.Get("prompts").Exists() {
		for _, prompt := range resources("prompts/list", "prompts", "name") {
			server.Prompts = append(server.Prompts, prompt.Name)
		}
	}
	return server, nil
}

// admits says why the server does not take u, if it does not. A handshake may
// be open to all, so it asks for a list too.
func (d *driver) admits(u *user) error {
	if _, _, err := d.Present(u); err != nil {
		return err
	}
	c, r := d.Connect(u, nil)
	if err := r.Unreachable(); err != nil {
		return err
	}
	if c != nil {
		if r = c.Call(request{Method: "tools/list"}); r.Err == nil && !r.TurnedAway() && r.Status < http.StatusInternalServerError {
			return nil
		}
	}
	cause, fix := d.Diagnose(u, r)
	err := fmt.Errorf("%s\nhint: %s", cause, fix)
	if r.TurnedAway() {
		return refusal{err}
	}
	return err
}

func (d *driver) listTools(u *user) (all []Tool) {
	for _, entry := range d.LearnTools(u) {
		var tool Tool
		// A field of the wrong type is left empty, and the rest is still of use.
		_ = json.Unmarshal([]byte(entry.Raw), &tool)
		all = append(all, tool)
	}
	return all
}
