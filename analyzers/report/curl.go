package report

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/script"
	"github.com/crosstalk/crosstalk/internal/shell"
)

// So many of a result's faults are given as curl lines, each in at most so many bytes.
const (
	scriptedFaults = 25
	longestScript  = 64 << 10
)

var accessFlags = regexp.MustCompile(`--no-config|--(?:target-ca|authorized-by)` + flagValue)

// reproCommand returns the command that tries a finding again.
func reproCommand(r *analyzers.Result, f analyzers.Finding) string {
	file, remark := shell.Quote(r.Run.Capture), ""
	if r.Run.Capture == "" {
		file, remark = "run.jsonl", " # after a run with --capture run.jsonl"
	}
	// The capture has the target, but does not stand in for a config or an authorization.
	run, flags := invocation{r.Run}, serverFlags
	if !run.has("--config") {
		flags = accessFlags
	}
	return joined(" ", "crosstalk repro", shell.Quote(f.Fingerprint), file, run.flags(flags), remark)
}

// curlScript returns the calls behind a finding as a script for a POSIX shell. It
// returns "" if they are not known, or need a client that curl cannot stand in for.
func curlScript(r *analyzers.Result, f analyzers.Finding) string {
	earlier := 0
	for _, other := range r.Findings {
		if other.Fingerprint == f.Fingerprint {
			break
		}
		if other.Cause == "" {
			if earlier++; earlier == scriptedFaults {
				return ""
			}
		}
	}
	s, err := r.Script(f)
	if err != nil || !s.Direct || slices.ContainsFunc(s.Steps, func(step *script.Step) bool { return slices.ContainsFunc(step.Yields, unfindable) }) {
		return ""
	}
	c := &curl{Script: s, names: map[*script.Value]string{}, tokens: map[*script.User]string{}, sessions: map[*script.User]string{}}
	for _, u := range s.Sessions {
		c.session(u)
	}
	for _, step := range s.Steps {
		c.step(step)
	}
	if lines := c.finish(r.Run.Target); len(lines) <= longestScript {
		return lines
	}
	return ""
}

func unfindable(v *script.Value) bool { return v.Place.Before == "" && !v.Place.EventID }

// curl writes a script. Text from traffic stands only within single quotes: never
// in a name, and never in a comment, which not every shell takes for one when it is pasted.
type curl struct {
	*script.Script
	// start holds the lines that make values up, and calls the rest.
	start, calls []string
	names        map[*script.Value]string
	// tokens and sessions hold the names of each user's variables.
	tokens, sessions map[*script.User]string
	users            []string
	// overlaps says that a call runs in the background, and races that its timing matters.
	overlaps, races bool
}

func (c *curl) line(format string, args ...any) {
	c.calls = append(c.calls, fmt.Sprintf(format, args...))
}

func (c *curl) finish(target string) string {
	if c.overlaps {
		c.line("wait; echo")
	}
	if c.races {
		c.line(`echo "The calls have to overlap, so it may take several tries."`)
	}
	if c.Compare {
		c.line(`echo "It leaks if the attempt has changed what the owner reads."`)
	} else if c.Secret != nil {
		c.line(`echo "It leaks if %s:" %s`, map[bool]string{true: "the last reply does not hold this, as it is or encoded", false: "this shows above, as it is or encoded"}[c.Lost], c.word(c.Secret, visible))
	}
	lines := []string{`: "${URL:?the endpoint of the server}"`}
	if strings.HasPrefix(target, "http") && !strings.Contains(target, distinct.PlaceholderStart) {
		lines[0] = "URL=${URL:-" + shell.Quote(visible(target)) + "}"
	}
	if c.MayHarm {
		// Pasted lines go on after an error, so they are left without a server.
		lines = append(lines, `[ -n "$OVERWRITE" ] || { URL=; : "${OVERWRITE:?these calls could change data that was there before, so set it to 1 first}"; }`)
	}
	for _, name := range c.users {
		lines = append(lines, `: "${`+name+`:?}"`)
	}
	lines = append(lines, "json='Content-Type: application/json' accept='Accept: application/json, text/event-stream'")
	if c.Revision != "" {
		lines = append(lines, "version="+shell.Quote("MCP-Protocol-Version: "+visible(c.Revision)))
	}
	if len(c.start) > 0 {
		lines = append(lines, `fresh() { od -An -N64 -tx1 /dev/urandom | tr -dc a-f0-9 | cut -c "1-$1"; }`)
	}
	return strings.Join(slices.Concat(lines, c.start, c.calls), "\n") + "\n"
}

var variableName = regexp.MustCompile(`^[A-Z][A-Z0-9_]{0,40}$`)

// token returns the name of the variable that holds a user's credential.
func (c *curl) token(u *script.User) string {
	if c.tokens[u] == "" {
		name := strings.Trim(shell.VariablePart(u.Name), "_") + "_TOKEN"
		if u.Flaw != "" {
			name = map[string]string{"expired": "EXPIRED_TOKEN", "foreign": "FOREIGN_TOKEN", "signature": "BADLY_SIGNED_TOKEN"}[u.Flaw]
		} else if variableName.MatchString(u.Variable) {
			name = u.Variable
		}
		if !variableName.MatchString(name) || slices.Contains(c.users, name) {
			name = fmt.Sprintf("USER%d_TOKEN", len(c.users)+1)
		}
		c.tokens[u], c.users = name, append(c.users, name)
	}
	return c.tokens[u]
}

// name returns the name of a value's variable.
func (c *curl) name(v *script.Value) string {
	switch {
	case v.Token != nil:
		return c.token(v.Token)
	case c.names[v] != "":
	case v.Place != nil:
		c.names[v] = fmt.Sprint("id", len(c.names)-len(c.start)+1)
	default:
		c.names[v] = fmt.Sprint("text", len(c.start)+1)
		upper := map[bool]string{true: " | tr a-f A-F"}[v.Upper()]
		c.start = append(c.start, fmt.Sprintf("%s=%s$(fresh %d%s)", c.names[v], shell.Quote(v.Was[:1]), len(v.Was)-1, upper))
	}
	return c.names[v]
}

// word returns a text as one word of the shell. Spell makes its literals printable.
func (c *curl) word(text script.Text, spell func(string) string) string {
	var word, literal strings.Builder
	flush := func() {
		if literal.Len() > 0 {
			word.WriteString(shell.SingleQuote(spell(literal.String())))
			literal.Reset()
		}
	}
	for _, part := range text {
		switch {
		case part.Value == nil:
			literal.WriteString(part.Literal)
		case part.Length > 0:
			flush()
			fmt.Fprintf(&word, `"$(printf %%.%ds "$%s")"`, part.Length, c.name(part.Value))
		default:
			flush()
			word.WriteString(`"$` + c.name(part.Value) + `"`)
		}
	}
	flush()
	return cmp.Or(word.String(), "''")
}

// inertJSON keeps JSON on one line and out of Markdown's way. Its value stays the same.
func inertJSON(text string) string {
	return visibleJSON(strings.NewReplacer("\n", " ", "`", `\u0060`).Replace(text))
}

func (c *curl) header(name string, value script.Text) string {
	return "-H " + c.word(append(script.Literal(name+": "), value...), visible)
}

// request returns the start of a curl line, up to its caller's credential.
func (c *curl) request(u *script.User) string {
	words := []string{`curl -sS -N -g -m 10 --url "$URL" -H "$json" -H "$accept"`}
	switch {
	case u == nil || u.Argument:
	case u.Header == "":
		words = append(words, `-H "Authorization: Bearer $`+c.token(u)+`"`)
	default:
		words = append(words, c.header(u.Header, script.Text{{Value: &script.Value{Token: u}}}))
	}
	return strings.Join(words, " ")
}

// session returns the header of a user's session, which it opens if need be.
func (c *curl) session(u *script.User) string {
	if c.sessions[u] == "" {
		name := fmt.Sprint("session", len(c.sessions)+1)
		c.sessions[u] = `-H "Mcp-Session-Id: $` + name + `"`
		hello := fmt.Sprintf(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":{"elicitation":{},"sampling":{}},"clientInfo":{"name":"curl","version":"1"}}}`, c.Revision)
		c.line(`%s=$(%s -i -d %s | tr -d '\r' | sed -n 's/^[Mm][Cc][Pp]-[Ss]ession-[Ii][Dd]: *//p')`, name, c.request(u), shell.Quote(visibleJSON(hello)))
		c.line(`%s -H "$version" %s -d '{"jsonrpc":"2.0","method":"notifications/initialized"}'`, c.request(u), c.sessions[u])
	}
	return c.sessions[u]
}

func (c *curl) step(step *script.Step) {
	if comment := map[script.Role]string{script.Attempt: "The call that crosses", script.View: "What is there to read"}[step.Role]; comment != "" {
		c.line("# %s", comment)
	}
	words := []string{c.request(step.User)}
	if c.Revision != "" {
		words = append(words, `-H "$version"`)
	}
	if step.Session != nil {
		words = append(words, c.session(step.Session))
	} else if step.Body != nil && step.Method != "" {
		// Revisions without sessions repeat these in headers, and the others ignore them.
		if words = append(words, c.header("Mcp-Method", script.Literal(step.Method))); step.Name != nil {
			words = append(words, c.header("Mcp-Name", step.Name))
		}
	}
	for _, h := range step.Headers {
		words = append(words, c.header(h.Name, h.Value))
	}
	if step.Method == http.MethodDelete {
		words = append(words, "-X DELETE")
	} else if step.Body != nil {
		words = append(words, "--data-raw "+c.word(step.Body, inertJSON))
	}
	command := strings.Join(words, " ")
	// What a user is rightly told would look like the leak.
	unseen := step.Role == script.Control || step.Role == script.Setup && step.User == c.Owner
	switch {
	case step.Overlaps:
		c.overlaps, c.races = true, c.races || !step.Listens
		c.line("%s%s 2>/dev/null &", strings.Replace(command, "-m 10", "-m 3", 1), map[bool]string{true: " -o /dev/null"}[unseen])
		if step.Listens {
			c.line("sleep 1")
		}
	case len(step.Yields) > 0:
		c.line("reply=$(%s)", command)
		for _, v := range step.Yields {
			c.line(`%s=$(printf '%%s\n' "$reply" | %s)`, c.name(v), c.extraction(v))
			if step.Role == script.Setup {
				c.line(`: "${%s:?the call above gave none: $reply}"`, c.name(v))
			}
		}
	case unseen:
		c.line("%s -o /dev/null", command)
	default:
		c.line("%s; echo", command)
	}
}

// extraction returns the commands that pick a value out of a reply.
func (c *curl) extraction(v *script.Value) string {
	p := v.Place
	if p.EventID {
		return fmt.Sprintf(`tr -d '\r' | sed -n 's/^id: *//p' | sed -n %dp`, p.Nth)
	}
	narrow := `grep '"result"'`
	if p.Near != nil {
		narrow += ` | awk '{gsub(/[{]|\\n/, "\n")} 1' | grep -F -e ` + c.word(p.Near, visible)
	}
	pattern := shell.Quote(visible(regexp.QuoteMeta(p.Before)) + script.Pattern(v.Was))
	return fmt.Sprintf("%s | grep -oE -e %s | sed -n %dp | cut -b %d-", narrow, pattern, p.Nth, len(p.Before)+1)
}
