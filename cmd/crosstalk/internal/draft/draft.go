// Package draft writes a first crosstalk.yaml from what a server lists. The
// draft is valid as it stands, and again with the "# " taken from before any
// whole guess. No guess is in force until the user has read it, and nothing that
// a server says can become a line of its own.
package draft

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

// Start is what the user said on the command line.
type Start struct {
	Target       string
	Command      []string
	AuthorizedBy string
	Revision     string

	// At most one of these gives the first user's token.
	TokenEnv, TokenFile string
	Login               bool
	Header              string

	// Kept holds further top-level keys, as text, which win over the draft's own.
	Kept string

	targetCA string
}

func (s Start) keeps(key string) bool { return strings.Contains("\n"+s.Kept, "\n"+key+":") }

// HasToken reports whether the user said where a token comes from.
func (s Start) HasToken() bool { return s.TokenEnv != "" || s.TokenFile != "" || s.Login }

// Locate makes the paths in the draft relative to the file that it will be in.
func (s *Start) Locate(file, targetCA string) error {
	s.targetCA = targetCA
	for _, path := range []*string{&s.TokenFile, &s.targetCA} {
		if *path == "" || filepath.IsAbs(*path) || filepath.Dir(file) == "." {
			continue
		}
		abs, err := filepath.Abs(*path)
		if err != nil {
			return err
		}
		*path = abs
	}
	return nil
}

// Head returns the part of the draft that does not depend on the server.
func (s Start) Head() string {
	var b strings.Builder
	b.WriteString("version: 1\n")
	if len(s.Command) > 0 {
		fmt.Fprintf(&b, "command: %s\n", config.QuoteList(s.Command))
	} else {
		fmt.Fprintf(&b, "target: %s\n", config.Quote(s.Target))
	}
	if s.AuthorizedBy != "" {
		fmt.Fprintf(&b, "authorized: {by: %s}\n", config.Quote(s.AuthorizedBy))
	}
	if s.targetCA != "" {
		fmt.Fprintf(&b, "target_ca: %s\n", config.Quote(s.targetCA))
	}
	if b.WriteString(s.Kept); s.keeps("identities") {
		return b.String()
	}
	b.WriteString("\n# Two test accounts that should share nothing.\n")
	switch {
	case len(s.Command) > 0:
		b.WriteString(`# Each gets a process of its own. Tell it whom it serves, as in
# alice: {env: {API_KEY: "${ALICE_KEY}"}}
identities:
  alice: {env: {}}
  bob: {env: {}}
`)
	case s.keeps("login") && (s.Login || !s.HasToken()):
		b.WriteString("identities:\n  alice: {subject: alice}\n  bob: {subject: bob}\n")
	case s.Login:
		fmt.Fprintf(&b, `# The test login server signs their tokens. The server under test must trust the
# issuer http://%[1]s, whose keys are at http://%[1]s/jwks.
login: {listen: %[1]s}
identities:
  alice: {subject: alice}
  bob: {subject: bob}
`, config.DefaultLoginListen)
	default:
		b.WriteString("# A token comes from token_env, token_file or token_command.\n" + s.identities())
	}
	return b.String()
}

func (s Start) identities() string {
	first, second, header := "token_env: ALICE_TOKEN", "token_env: BOB_TOKEN", ""
	switch {
	case s.TokenFile != "":
		first, second = "token_file: "+config.Quote(s.TokenFile), "token_file: "+config.Quote(forBob(s.TokenFile, "bob.token"))
	case s.TokenEnv != "":
		first, second = "token_env: "+config.Quote(s.TokenEnv), "token_env: "+config.Quote(forBob(s.TokenEnv, "BOB_TOKEN"))
	}
	if s.Header != "" {
		header = ", header: " + config.Quote(s.Header)
	}
	return fmt.Sprintf("identities:\n  alice: {%s%s}\n  bob: {%s%s}\n", first, header, second, header)
}

// forBob names bob's variable or file after alice's, or else fallback.
func forBob(alices, fallback string) string {
	if bobs := strings.NewReplacer("alice", "bob", "ALICE", "BOB").Replace(alices); bobs != alices {
		return bobs
	}
	if alices == fallback {
		return fallback + "_2"
	}
	return fallback
}

// Write returns the whole draft, and the number of calls that it guesses.
func Write(s Start, server *probe.Server) (text string, guesses int) {
	g := guess(server)
	var b strings.Builder
	fmt.Fprintf(&b, "# Drafted by crosstalk init for %.80s, on revision %.20s.\n# docs/config.md describes every key.\n",
		console.Line(server.Name), console.Line(server.Revision))
	b.WriteString(s.Head())
	b.WriteString(`
# Probes call only the tools named here, and create, change and delete data with
# them. These are guesses from names and schemas: check each, then remove its "# ".
probes:
`)
	if s.Revision != "" {
		fmt.Fprintf(&b, "  revision: %s\n", config.Quote(s.Revision))
	}
	for _, line := range g.lines {
		b.WriteString("  # " + line + "\n")
	}
	if len(g.notes) > 0 {
		b.WriteString("\n")
	}
	for _, note := range g.notes {
		b.WriteString("# " + console.Line(note) + "\n")
	}
	if !s.keeps("upstreams") {
		b.WriteString(upstreamsTail)
	}
	if !s.keeps("sharing") {
		b.WriteString(sharingTail)
	}
	return b.String(), g.calls
}

const upstreamsTail = `
# If the server calls another API for its users, point it at this fake one, and
# name a call that reaches it under probes.delegation.
# upstreams:
#   api: {listen: ` + config.DefaultUpstreamListen + `, credential: exchange}
`

const sharingTail = `
# What is shared on purpose, and what is private. Watching traffic needs this
# more than probing does; a finding prints the line that settles it.
# sharing:
#   shared: []
#   private: []
`
