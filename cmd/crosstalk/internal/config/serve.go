package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/internal/spelling"
)

// Serve says how Crosstalk starts the HTTP server under test.
type Serve struct {
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	Timeout time.Duration     `yaml:"timeout"`
}

// ServePlaceholder matches a placeholder under serve; its group is the name.
// Other text in braces, such as Docker's {{.Names}}, is the program's own.
var ServePlaceholder = regexp.MustCompile(`\{\{ *([A-Za-z][^{}]*?) *\}\}`)

func (c *Config) checkServe() *mistake {
	switch {
	case c.Serve == nil:
		return nil
	case len(c.Command) > 0:
		return c.at("serve", "and command are both given").hint("keep serve and target for an HTTP server, or command for a stdio server")
	case len(c.Serve.Command) == 0 || c.Serve.Command[0] == "":
		return c.at("serve", "has no command").hint("give the program and its arguments, as in command: [node, server.js]")
	}
	for i, word := range c.Serve.Command {
		if bad := c.checkPlaceholders(fmt.Sprintf("serve.command[%d]", i), word); bad != nil {
			return bad
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Serve.Env)) {
		if bad := c.checkPlaceholders("serve.env."+name, c.Serve.Env[name]); bad != nil {
			return bad
		}
	}
	return c.checkVariables("serve.env", c.Serve.Env)
}

func (c *Config) checkPlaceholders(path, text string) *mistake {
	known := []string{"login", "ca"}
	for _, u := range c.Upstreams {
		known = append(known, "upstreams."+u.Name)
	}
	for _, found := range ServePlaceholder.FindAllStringSubmatch(text, -1) {
		switch name := found[1]; {
		case name == "login" && c.Login == nil:
			return c.at(path, "has {{login}}, but there is no test login server").hint("add the top-level key login: {}")
		case strings.HasPrefix(name, "upstreams.") && len(c.Upstreams) == 0:
			return c.at(path, "has {{%.40s}}, but there are no upstreams", name).hint("add the top-level key, as in upstreams: {api: {credential: forwarded}}")
		case !slices.Contains(known, name):
			return c.at(path, "has the unknown placeholder {{%.40s}}", name).hint(spelling.Hint(name, known))
		}
	}
	return nil
}

func (c *Config) checkVariables(path string, env map[string]string) *mistake {
	for name := range env {
		if name == "" || strings.Contains(name, "=") {
			return c.at(path, "has a key that is not the name of a variable").hint("write NAME: value, not NAME=value")
		}
	}
	return nil
}
