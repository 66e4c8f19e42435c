package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/crosstalk/crosstalk/internal/spelling"
)

func (c *Config) validate() *mistake {
	for _, check := range []func() *mistake{
		c.checkTarget, c.checkServe, c.checkUpstreams, c.checkListeners, c.checkIdentities, c.checkHeaders, c.checkIssuers, c.checkLogin, c.checkProbes,
	} {
		if bad := check(); bad != nil {
			return bad
		}
	}
	if err := c.Policy().Validate(); err != nil {
		return c.locate("", err)
	}
	return nil
}

// CheckURL reports why text is not the address of an HTTP server. The error
// continues a sentence that starts with the name of the key or flag.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return errors.New("is not an http or https URL\nhint: write it in full, as in http://127.0.0.1:8000/mcp")
	case u.User != nil:
		return errors.New("has a user name or password in it\nhint: take it out; credentials come from token_env, token_file or token_command under identities")
	case u.Port() != "" && !isPort(u.Port()):
		return errors.New("has a port above 65535\nhint: check the number after the colon")
	}
	return nil
}

// CheckAddress is CheckURL for an address to listen on.
func CheckAddress(text string) error {
	if _, port, err := net.SplitHostPort(text); err != nil || !isPort(port) {
		return errors.New("is not a host and a port\nhint: write it as in " + DefaultListen + ", with no http://; port 0 picks a free one")
	}
	return nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

func (c *Config) checkURL(path, text string) *mistake {
	if err := CheckURL(text); text != "" && err != nil {
		return c.locate(path+" ", err)
	}
	return nil
}

func (c *Config) checkTarget() *mistake {
	if c.Target != "" && len(c.Command) > 0 {
		return c.at("command", "and target are both given").hint("keep target for an HTTP server, or command for a stdio server")
	}
	return c.checkURL("target", c.Target)
}

func (c *Config) checkListeners() *mistake {
	type listener struct{ path, address string }
	var all []listener
	if c.Listen != "" {
		all = append(all, listener{"listen", c.Listen})
	}
	if c.Login != nil {
		all = append(all, listener{"login.listen", c.Login.Listen})
	}
	for _, u := range c.Upstreams {
		if u.Listen == "" {
			return c.at("upstreams."+u.Name, "has no listen address").hint("only the first upstream has a default; give this one its own, as in listen: 127.0.0.1:8645")
		}
		all = append(all, listener{"upstreams." + u.Name + ".listen", u.Listen})
	}
	taken := map[string]string{}
	for _, l := range all {
		if err := CheckAddress(l.address); err != nil {
			return c.locate(l.path+" ", err)
		}
		if other, ok := taken[l.address]; ok && !strings.HasSuffix(l.address, ":0") {
			return c.at(l.path, "is %s, and so is %s", l.address, other).hint("give each listener its own port")
		}
		taken[l.address] = l.path
	}
	return nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// IsVariableName reports whether text can name an environment variable in a shell.
func IsVariableName(text string) bool { return variableName.MatchString(text) }

func (c *Config) checkSource(path string, s Source) *mistake {
	if s.count() > 1 {
		return c.at(path, "has more than one token source").hint("keep one of token_env, token_file and token_command")
	}
	if s.TokenEnv != "" && !IsVariableName(s.TokenEnv) {
		return c.at(path+".token_env", "is not the name of an environment variable").hint("give the name alone, as in ALICE_TOKEN: no $, and not the token itself")
	}
	for _, key := range []string{"token_env", "token_file", "token_command"} {
		if _, written := c.lines[path+"."+key]; written && !s.Given() {
			return c.at(path+"."+key, "is empty").hint("fill it in, or remove the key")
		}
	}
	return nil
}

func (c *Config) checkIdentities() *mistake {
	for _, id := range c.Identities {
		path := "identities." + id.Name
		if strings.TrimSpace(id.Name) == "" {
			return c.at("identities", "has an entry with no name").hint("name each identity, as in alice: {token_env: ALICE_TOKEN}")
		}
		if bad := c.checkSource(path, id.Source); bad != nil {
			return bad
		}
		switch {
		case id.SignIn && id.Given():
			return c.at(path, "has both sign_in and a token source").hint("keep one")
		case id.SignIn && len(c.Command) > 0:
			return c.at(path+".sign_in", "is for an HTTP server, and command names a stdio one").hint("give its process a credential under env")
		case id.Argument != "" && id.Header != "":
			return c.at(path, "has both header and argument").hint("keep the one that carries the credential; further headers go under headers")
		}
		if id.Given() && (len(id.Scope) > 0 || len(id.Claims) > 0) {
			return c.at(path, "has a token source, so its scope and claims would have no effect").hint("remove them; they are for tokens that the test login server mints")
		}
		for _, h := range id.Headers {
			if bad := c.checkSource(path+".headers."+h.Name, h.Source); bad != nil {
				return bad
			}
			if !h.Given() {
				return c.at(path+".headers."+h.Name, "has no source for its value").hint("give it token_env, token_file or token_command")
			}
		}
		if bad := c.checkVariables(path+".env", id.Env); bad != nil {
			return bad
		}
	}
	return nil
}

func (c *Config) checkHeaders() *mistake {
	names := map[string]string{}
	for i, name := range c.IdentityHeaders {
		names[fmt.Sprintf("identity_headers[%d]", i)] = name
	}
	for i, name := range c.Probes.Admission.Headers {
		names[fmt.Sprintf("probes.admission.headers[%d]", i)] = name
	}
	for _, id := range c.Identities {
		if id.Header != "" {
			names["identities."+id.Name+".header"] = id.Header
		}
		for _, h := range id.Headers {
			names["identities."+id.Name+".headers."+h.Name] = h.Name
		}
	}
	for _, path := range slices.Sorted(maps.Keys(names)) {
		if !httpguts.ValidHeaderFieldName(names[path]) {
			return c.at(path, "is not the name of a header").hint("give the name alone, as in X-API-Key")
		}
	}
	return nil
}

func (c *Config) checkIssuers() *mistake {
	listed := map[string]bool{}
	for i, issuer := range c.Issuers {
		path := fmt.Sprintf("issuers[%d]", i)
		if issuer.Issuer == "" {
			return c.at(path, "has no issuer").hint(`give the iss claim of its tokens, exactly; "crosstalk doctor" shows it`)
		}
		for _, name := range append([]string{issuer.Issuer}, issuer.SameAs...) {
			if listed[name] {
				return c.at(path, "repeats the issuer %s", name).hint("list each name once, as an issuer or under same_as")
			}
			listed[name] = true
		}
		if bad := c.checkURL(path+".jwks", issuer.JWKS); bad != nil {
			return bad
		}
	}
	return nil
}

func (c *Config) checkLogin() *mistake {
	for i, host := range c.LoginHosts {
		if u, err := url.Parse("https://" + host); err != nil || u.Host != host || u.Hostname() == "" || strings.Contains(host, "*") {
			return c.at(fmt.Sprintf("login_hosts[%d]", i), "is not the name of one host").hint("write it as in login.example.com or login.example.com:8443, with no https:// and no path")
		}
	}
	if c.Login == nil {
		return nil
	}
	checkIssuer := func(path, name string) *mistake {
		switch {
		case name == "" || slices.Contains(c.Login.Issuers, name):
			return nil
		case len(c.Login.Issuers) == 0:
			return c.at(path, "is %q, but the test login server has no named issuers", name).hint("list their names, as in login: {issuers: [north, south]}")
		}
		return c.at(path, "is %q, which is not in login.issuers", name).hint(spelling.Hint(name, c.Login.Issuers))
	}
	for _, id := range c.Identities {
		if bad := checkIssuer("identities."+id.Name+".issuer", id.Issuer); bad != nil && c.KnowsAtLogin(id) {
			return bad
		}
	}
	for _, user := range c.Login.Users {
		if slices.ContainsFunc(c.Identities, func(id Identity) bool { return id.Name == user.Name }) {
			return c.at("login.users."+user.Name, "is also under identities").hint("keep it there alone: the test login server knows every identity that has no token source")
		}
		if bad := checkIssuer("login.users."+user.Name+".issuer", user.Issuer); bad != nil {
			return bad
		}
	}
	return nil
}

// Mints reports whether the test login server signs the token that the identity presents.
func (c *Config) Mints(id Identity) bool { return c.KnowsAtLogin(id) && !id.SignIn }

// KnowsAtLogin reports whether the identity is a user of the test login server. One
// with no token source whose issuer is a URL only names a user of that provider.
func (c *Config) KnowsAtLogin(id Identity) bool {
	return c.Login != nil && !id.Given() && !strings.Contains(id.Issuer, "://")
}

func (c *Config) checkProbes() *mistake {
	if bad := c.checkSource("probes.admission.expired", c.Probes.Admission.Expired); bad != nil {
		return bad
	}
	if bad := c.checkSource("probes.admission.foreign", c.Probes.Admission.Foreign); bad != nil {
		return bad
	}
	if err := cmp.Or(c.Probes.Validate(), c.Sweep.Validate()); err != nil {
		return c.locate("", err)
	}
	return nil
}

// Origin returns the scheme, host and port of a URL that passed CheckURL.
func Origin(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return text
	}
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}
