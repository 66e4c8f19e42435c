package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("c.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func fullText(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestEveryDocumentedKeyIsRead(t *testing.T) {
	c := mustParse(t, fullText(t))
	equal(t, c.Target, "http://127.0.0.1:8000/mcp")
	equal(t, c.Authorized.By, "security team, ticket 41")
	equal(t, c.Identities, []Identity{
		{Name: "zoe", Source: Source{TokenEnv: "ZOE_TOKEN"}},
		{Name: "bob", Subject: "bob", Scope: []string{"notes:read"}},
	})
	equal(t, c.Issuers[0].JWKS, "http://127.0.0.1:9000/jwks")
	equal(t, c.Upstreams[0].Forward, "http://127.0.0.1:9100")
	equal(t, c.Probes.Records[0].Update.Arguments, map[string]any{"id": "{{id}}", "text": "{{marker}}"})
	equal(t, c.Line("upstreams.orders.actor"), 24)

	policy := c.Policy()
	equal(t, policy.Upstreams["orders"].MaxScope, []string{"orders:read"})
	equal(t, policy.Sharing.GroupClaim, "org_id")
	equal(t, policy.Waivers[0].Until, "2027-03-01")
	equal(t, policy.Audience, "")
}

func TestEmptyFilesAreValid(t *testing.T) {
	for _, text := range []string{"", "\n\n", "# nothing\n", "---\n", "{}", "---\nversion: 1\n...\n"} {
		equal(t, mustParse(t, text).Target, "")
	}
}

func TestScalarsKeepTheirText(t *testing.T) {
	c := mustParse(t, `
identities:
  007: {subject: 007}
  no: {subject: 1.10}
waivers:
  - {finding: 12e345678901, reason: true, until: 2027-03-01}
  - {finding: 000123456701, reason: x, until: 2027-03-01}
probes:
  timeout: 30s
  tasks:
    - {tool: t, arguments: {zip: 01234, big: 12345678901234567890, on: true, none: null, text: !!str 5, list: [1.5]}}
`)
	equal(t, c.Identities, []Identity{{Name: "007", Subject: "007"}, {Name: "no", Subject: "1.10"}})
	equal(t, []string{c.Waivers[0].Finding, c.Waivers[1].Finding}, []string{"12e345678901", "000123456701"})
	equal(t, c.Probes.Timeout, 30*time.Second)
	arguments, _ := json.Marshal(c.Probes.Tasks[0].Arguments)
	equal(t, string(arguments), `{"big":12345678901234567890,"list":[1.5],"none":null,"on":true,"text":"5","zip":"01234"}`)
}

func TestShortForms(t *testing.T) {
	c := mustParse(t, `
login:
require: data
upstreams: {orders: {}}
identities:
  alice: &user {scope: [a], subject: one}
  bob:
    <<: *user
    subject: two
  carol:
  dave: {token_command: "get-token dave | tr -d x"}
  erin: {token_command: [get-token, erin]}
`)
	equal(t, c.Login.Listen, DefaultLoginListen)
	equal(t, c.Upstreams[0].Listen, DefaultUpstreamListen)
	equal(t, c.Require, []string{"data"})
	equal(t, c.Identities[1], Identity{Name: "bob", Subject: "two", Scope: []string{"a"}})
	equal(t, c.Identities[2], Identity{Name: "carol"})
	equal(t, c.Identities[3].TokenCommand, Program{Line: "get-token dave | tr -d x"})
	equal(t, c.Identities[4].TokenCommand, Program{Args: []string{"get-token", "erin"}})
}

func TestEncodingsReadTheSame(t *testing.T) {
	text := fullText(t)
	want := mustParse(t, text)
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{
		"bom": "\ufeff" + text, "crlf": crlf, "utf-16le": little, "utf-16be": big, "no last newline": strings.TrimSpace(text),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "c.yaml")
			if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
				t.Fatal(err)
			}
			got, err := Load(path)
			if err != nil {
				t.Fatal(err)
			}
			got.Path = want.Path
			equal(t, got, want)
		})
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%d [%sx]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

func TestMistakes(t *testing.T) {
	const secret = "s3cret"
	for _, c := range []struct{ text, want, hint string }{
		{"version: 1\ntraget: x", `c.yaml:2: unknown key "traget"`, `did you mean "target"?`},
		{"upstreams:\n  orders:\n    maxscope: [a]", `c.yaml:3: unknown key "maxscope" in upstreams.orders`, `"max_scope"`},
		{"probes:\n  records:\n    - create: {tool: a, args: {}}", `c.yaml:3: unknown key "args" in probes.records[0].create`, `arguments`},
		{"sharing:\n  require: [data]", `c.yaml:2: unknown key "require" in sharing`, "indentation"},
		{"identities:\n  a: {token: s3cret}", `unknown key "token" in identities.a`, "token_env"},
		{"identities:\n  a: {token_env: $s3cret}", "c.yaml:2: identities.a.token_env is not the name", "no $"},
		{"identities:\n  a:\n    token_env:", "c.yaml:3: identities.a.token_env is empty", "fill it in"},
		{"identities:\n  a: s3cret", "identities.a must be keys with values", "token_env"},
		{"identities:\n  a: {token_env: A, token_file: f}", "more than one token source", "keep one"},
		{"identities:\n  a: {token_env: A, scope: [x]}", "would have no effect", "remove"},
		{"identities:\n  a: {header: 'X-Key: s3cret'}", "identities.a.header is not the name of a header", "X-API-Key"},
		{"identities: [alice, bob]", "identities must be names with values, not a list", "no dash"},
		{"login:\nidentities:\n  a: {issuer: north}", "c.yaml:3: identities.a.issuer", "issuers: ["},
		{"login: {issuers: [north]}\nidentities:\n  a: {issuer: nroth}", "not in login.issuers", `"north"`},
		{"future: 1\nversion: 2", "c.yaml:2: this crosstalk reads config version 1", "upgrade"},
		{"target: localhost:8000", "c.yaml:1: target is not an http or https URL", "http://"},
		{"target: http://me:s3cret@localhost", "password", "token_env"},
		{"target: http://localhost\ncommand: [x]", "both given", "keep"},
		{"serve:", "c.yaml:1: serve has no command", "[node, server.js]"},
		{"serve: {command: node server.js}", "serve.command must be a list", "[one, two]"},
		{"command: [a]\nserve: {command: [b]}", "c.yaml:2: serve and command are both given", "keep"},
		{"serve:\n  command:\n    - a\n    - '{{login}}'", "c.yaml:4: serve.command[1] has {{login}}, but", "login: {}"},
		{"serve: {command: [a], env: {A: '{{upstreams.api}}'}}", "there are no upstreams", "upstreams: {api:"},
		{"identities:\n  a: {sign_in: true, token_env: A}", "c.yaml:2: identities.a has both sign_in and", "keep one"},
		{"command: [a]\nidentities: {a: {sign_in: true}}", "is for an HTTP server", "env"},
		{"identities: {a: {argument: k, header: K}}", "both header and argument", "headers"},
		{"login_hosts: [https://login.example.com]", "login_hosts[0] is not the name of one host", "no https://"},
		{"command: node server.js", "command must be a list", "[one, two]"},
		{"listen: 8642", "listen is not a host and a port", "127.0.0.1:8642"},
		{"listen: 127.0.0.1:8644\nlogin:", "login.listen is 127.0.0.1:8644, and so is listen", "own port"},
		{"upstreams:\n  a:\n    replies:\n      - {match: /a}\n      - {match: GET users}", "c.yaml:5: upstreams.a.replies[1].match", "GET /api"},
		{"upstreams:\n  a:\n    hosts: [https://api.invalid]", "c.yaml:3: upstreams.a.hosts[0] is not the name", "no https://"},
		{"upstreams:\n  a:\n    openapi: https://api.invalid/a.json", "c.yaml:3: upstreams.a.openapi is a URL", "save"},
		{"upstreams:\n  a:\n  b:", "c.yaml:3: upstreams.b has no listen", "its own"},
		{"upstreams:\n  a:\n    credential: exchang", "c.yaml:3: upstreams.a.credential", "exchange"},
		{"issuers:\n  - jwks: http://localhost", "c.yaml:2: issuers[0] has no issuer", "iss"},
		{"\nrequire: [notifications]", "c.yaml:2: require", "notification"},
		{"waivers:\n  - {finding: 3f9c1e0a52b7, reason: r, until: 01/03/2027}", "c.yaml:2: waivers[0]", "-"},
		{"probes:\n  records:\n    - create: {tool: a}", "c.yaml:3: probes.records[0] cannot be read back", "read"},
		{"probes: {timeout: 10}", "length of time", "30s"},
		{"probes:\n  records:\n    - uri: {{id}}", "c.yaml:3:", "quotes"},
		{"sharing:\n  private:\n    - **/x", "c.yaml:3:", "quotes"},
		{"sharing:\n\tdefault: ask", "c.yaml:2:", "tabs"},
		{"listen: a:1\nlisten: b:2", "c.yaml:2:", "keep one"},
		{"version: 1\n---\nversion: 1", "c.yaml:3: a second YAML document", "---"},
		{"audience: 'open s3cret\n", "not valid YAML", "quotes"},
		{"```yaml\nversion: 1\n```\n", "c.yaml:1: this line is a Markdown code fence", "remove"},
		{"version:\u00a01\nlisten: a:1", "c.yaml:1: there is a no-break space", "retype"},
		{"sharing:\n\u00a0\u00a0default: ask", "c.yaml:2: there is a no-break space", "retype"},
		{"just words", "the config must be keys with values", "key: value"},
		{"a: &a [*a]", "nested deeper", "its own anchor"},
		{"a: 1\nb: *c\nd: 2", "c.yaml:2: a value that starts with *", "quotes"},
		{"identities:\n  a: {}\n  b: {}\n c: {}\nlogin:", "c.yaml:4: this is not valid YAML", "indentation"},
		{"sharing:\n  private: [note://{subject}/x]", "c.yaml:2: this is not valid YAML", "placeholder"},
		{"identities:\n  a: {token_env:s3cret}", `no space after "token_env:"`, "space"},
		{`target_ca: "C:\Users\ca.pem"`, "not valid YAML", "single quotes"},
		{aliasBomb(), "limit of 100000 values", "aliases"},
		{"a: " + strings.Repeat("[", 100_000), "nested deeper", ""},
		{strings.Repeat("- ", 100_000), "nested deeper", ""},
	} {
		_, err := Parse("c.yaml", c.text)
		if err == nil {
			t.Errorf("%.60q was accepted", c.text)
			continue
		}
		message, hint, _ := strings.Cut(err.Error(), "\nhint: ")
		if !strings.Contains(message, c.want) || !strings.Contains(hint, c.hint) || hint == "" || strings.Contains(err.Error(), secret) {
			t.Errorf("%.60q:\n%v\nwant %q with the hint %q", c.text, err, c.want, c.hint)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	dir := t.TempDir()
	for want, content := range map[string]string{
		"larger than the limit of 256 KiB": strings.Repeat("#", maxSize+1),
		"line 2 is not UTF-8":              "version: 1\naudience: caf\xe9\n",
		"line 1 is not UTF-8":              "v\x00e\x00r\x00",
	} {
		path := filepath.Join(dir, "c.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fullText(f))
	f.Add(aliasBomb())
	f.Add("identities:\n  a: &x {env: {A: b}}\n  b: {<<: [*x], claims: {k: [1, !!str 2]}}\n? c\n: |\n  d\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("c.yaml", text); err != nil && !strings.Contains(err.Error(), "\nhint: ") {
			t.Errorf("no hint in %v", err)
		}
	})
}
