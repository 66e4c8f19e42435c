package sweep

import (
	"fmt"
	"maps"
	"slices"

	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/rules"
)

// Options says which server to sweep, as whom, and within which limits.
type Options struct {
	// Probe gives the server, the identities and the time limits. Its records are
	// taken as private, and its calls as examples.
	Probe probe.Options
	Config
	// Only limits the attempts to the operations that match, as in Config.Skip.
	// Others are still called, to make things and to read them.
	Only []string
	// Sharing says which things need no trying, and who may share with whom.
	Sharing rules.Sharing
	// ReadOnlyUsers names the identities that may read their group's things and change none.
	ReadOnlyUsers []string
	// Examples holds calls that the server has accepted; nil is none.
	Examples *Examples
}

// Config is the sweep key of crosstalk.yaml. Where it names an operation, that is
// a tool's name, prompt:NAME or a resource template, and * stands for any text.
type Config struct {
	// Write lets the sweep create things, and change and delete those.
	Write bool `json:"write,omitempty" yaml:"write,omitempty"`
	// Skip lists operations that are never called.
	Skip []string `json:"skip,omitempty" yaml:"skip,omitempty"`
	// Allow lists tools that are called although they may act outside the server,
	// or on what the run did not create.
	Allow []string `json:"allow,omitempty" yaml:"allow,omitempty"`
	// ReadOnly lists tools that change nothing, though the server does not say so.
	ReadOnly []string `json:"read_only,omitempty" yaml:"read_only,omitempty"`
	// Arguments gives arguments by operation. The rest are still generated. Text
	// may hold {{marker}}, {{subject}}, {{name}} and {{values.NAME}}.
	Arguments map[string]map[string]any `json:"arguments,omitempty" yaml:"arguments,omitempty"`
	// MaxCalls bounds the calls of one sweep, apart from cleaning up. The default
	// is 1000 for each operation.
	MaxCalls int `json:"max_calls,omitempty" yaml:"max_calls,omitempty"`
	// Grants lists the ways in which an owner lets another user in.
	Grants []Grant `json:"grants,omitempty" yaml:"grants,omitempty"`
	// Seed shuffles the order of the operations; 0 keeps the server's.
	Seed int64 `json:"seed,omitempty" yaml:"seed,omitempty"`
}

// Grant is a call that gives another user access to a thing, and the call that
// takes it back. Their text may hold {{id}}, which is the thing, and
// {{other.CLAIM}}, as well as what Config.Arguments may.
type Grant struct {
	Grant  probe.Call  `json:"grant" yaml:"grant"`
	Revoke *probe.Call `json:"revoke,omitempty" yaml:"revoke,omitempty"`
}

// Validate reports the first entry that cannot work, by its key in the config.
func (c Config) Validate() error {
	if c.MaxCalls < 0 {
		return fmt.Errorf("sweep.max_calls: %d is negative\nhint: give the most calls that a sweep may make, as in 5000", c.MaxCalls)
	}
	for key, patterns := range [][]string{c.Skip, c.Allow, c.ReadOnly} {
		if i := slices.Index(patterns, ""); i >= 0 {
			return fmt.Errorf("sweep.%s[%d] is empty\nhint: give a tool's name, in which * stands for any text", []string{"skip", "allow", "read_only"}[key], i)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Arguments)) {
		if err := checkPlaceholders(c.Arguments[name], "marker", "subject", "name", "values.NAME"); err != nil {
			return fmt.Errorf("sweep.arguments.%s: %w", name, err)
		}
	}
	for i, g := range c.Grants {
		for j, call := range []*probe.Call{&g.Grant, g.Revoke} {
			if call == nil {
				continue
			}
			at := fmt.Sprintf("sweep.grants[%d].%s", i, []string{"grant", "revoke"}[j])
			if call.Tool == "" || call.String() != call.Tool {
				return fmt.Errorf("%s must name a tool\nhint: write it as {tool: NAME, arguments: {...}}", at)
			}
			if err := checkPlaceholders(call.Arguments, "id", "marker", "subject", "name", "values.NAME", "other.CLAIM"); err != nil {
				return fmt.Errorf("%s: %w", at, err)
			}
		}
		if !slices.Contains(placeholders(g.Grant.Arguments), "id") {
			return fmt.Errorf("sweep.grants[%d].grant names no thing\nhint: put {{id}} in the argument that says what is shared", i)
		}
	}
	return nil
}
