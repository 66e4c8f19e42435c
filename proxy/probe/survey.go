package probe

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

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
	return nil, errors.ErrUnsupported
}

// Checkup is what Check found out.
type Checkup struct {
	// Callers has one entry for each identity, in order.
	Callers []Caller
	// Server is nil if the server accepted nobody.
	Server *Server
	// Problems lists where the config and the server's lists disagree, such as an
	// unknown tool or a required argument that is left out. Each has a hint line.
	Problems []error
	// Plan is that of [Plan], less what the server has no feature for.
	Plan []Script
}

// Caller is how one identity fared.
type Caller struct {
	Name string
	// Credential is nil if no token could be had.
	Credential *traffic.Credential
	// Err is nil if the server accepted the identity.
	Err error
}

// Check connects as each identity and compares the config with the server's
// lists. It calls no tool.
func Check(ctx context.Context, o Options) (*Checkup, error) {
	return nil, errors.ErrUnsupported
}
