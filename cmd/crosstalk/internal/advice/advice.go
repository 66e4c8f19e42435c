// Package advice knows the habits of common login providers. From the claims in
// the users' tokens it gives the config lines without which a correct
// deployment would be judged wrongly, and none that the config already has.
package advice

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
)

// Advice is what one issuer's tokens call for.
type Advice struct {
	// Provider is the product's name, or empty if it is not recognised.
	Provider string
	Issuer   string
	// Reasons says why each line is needed, and what only the provider can mend.
	Reasons []string
	// YAML holds the lines to merge into the config; it may be empty.
	YAML string
}

var providers = map[string]string{"keycloak": "Keycloak", "entra": "Entra", "okta": "Okta", "auth0": "Auth0", "cognito": "Cognito"}

// For returns the advice for each issuer of the credentials that needs any.
func For(cfg *config.Config, credentials []*traffic.Credential) []Advice {
	var all []Advice
	seen := map[string]bool{}
	for _, c := range credentials {
		if c == nil || c.Format != traffic.JWT || c.Claims["iss"] == "" || seen[c.Identity.Issuer] {
			continue
		}
		seen[c.Identity.Issuer] = true
		if a := advise(cfg, c); len(a.Reasons) > 0 {
			all = append(all, a)
		}
	}
	return all
}

func advise(cfg *config.Config, c *traffic.Credential) Advice {
	provider := c.Claims["provider"]
	a := Advice{Provider: providers[provider], Issuer: c.Claims["iss"]}
	have := configured(cfg, a.Issuer)
	want := have
	if keys := jwks(provider, a.Issuer, c.Claims["tid"]); have.JWKS == "" && c.Signature == traffic.Unchecked && keys != "" {
		want.JWKS = keys
		a.because("With its keys, signatures are checked, so a forged token can be told from a real one.")
	}
	switch provider {
	case "keycloak":
		if !c.Identity.Known() && have.SubjectClaim == "" {
			want.SubjectClaim = "preferred_username"
			a.because("The token has no sub, because the client lacks Keycloak's basic scope. Add that scope to the client, or name users by preferred_username.")
		}
	case "entra":
		if have.SubjectClaim == "" {
			want.SubjectClaim = "oid"
			a.because("Entra gives a user another sub for each application; oid stays the same.")
		}
		if other := otherEntraName(a.Issuer, c.Claims["tid"]); other != "" && other != have.Issuer && !slices.Contains(have.SameAs, other) {
			want.SameAs = append(slices.Clone(have.SameAs), other)
			a.because("One tenant has two issuer names, v1 and v2, and a token for the upstream may carry the other.")
		}
	case "okta":
		if have.SubjectClaim == "" && c.Claims["uid"] != "" {
			want.SubjectClaim = "uid"
			a.because("Okta's sub is the login name, which can change; uid does not. If the exchange goes to another authorization server, give that an entry like this one too.")
		}
	}
	if len(a.Reasons) > 0 {
		a.YAML = issuerLines(want)
	}
	a.adviseUpstreams(cfg, provider)
	return a
}

func (a *Advice) because(reason string) { a.Reasons = append(a.Reasons, reason) }

// adviseUpstreams covers the providers whose token exchange sets no act claim.
func (a *Advice) adviseUpstreams(cfg *config.Config, provider string) {
	claim := map[string]string{"keycloak": "azp", "entra": "azp or appid", "okta": "cid"}[provider]
	if claim == "" {
		return
	}
	var lines strings.Builder
	unbounded := false
	for _, u := range cfg.Upstreams {
		if u.Credential != "" && u.Credential != rules.Exchange {
			continue
		}
		unbounded = unbounded || len(u.MaxScope) == 0
		if u.Actor == "" {
			fmt.Fprintf(&lines, "  %s:\n    actor: %s\n", config.Quote(u.Name), rules.ClientClaim)
		}
	}
	if lines.Len() > 0 {
		a.YAML += "upstreams:\n" + lines.String()
		a.because(fmt.Sprintf("%s's token exchange names the acting client in %s, and sets no act claim.", a.Provider, claim))
	}
	switch {
	case len(cfg.Upstreams) == 0:
		a.because(fmt.Sprintf("When you add an upstream, give it actor: client. %s names the acting client in %s, and sets no act claim.", a.Provider, claim))
	case unbounded:
		a.because("An exchanged token may have other scopes than the user's. List those that each upstream may get under its max_scope.")
	}
}

func configured(cfg *config.Config, iss string) config.Issuer {
	same := func(name string) bool { return strings.TrimSuffix(name, "/") == strings.TrimSuffix(iss, "/") }
	for _, issuer := range cfg.Issuers {
		if same(issuer.Issuer) || slices.ContainsFunc(issuer.SameAs, same) {
			return issuer
		}
	}
	return config.Issuer{Issuer: iss}
}

// jwks returns where a provider publishes an issuer's keys.
func jwks(provider, iss, tenant string) string {
	u, err := url.Parse(iss)
	if err != nil || config.CheckURL(iss) != nil {
		return ""
	}
	base := strings.TrimSuffix(iss, "/")
	switch provider {
	case "keycloak":
		return base + "/protocol/openid-connect/certs"
	case "entra":
		if u.Host == entraV1 {
			return "https://" + entraV2 + "/" + tenant + "/discovery/v2.0/keys"
		}
		return strings.TrimSuffix(base, "/v2.0") + "/discovery/v2.0/keys"
	case "okta":
		// The org's own server, which has no path, publishes no keys for access tokens.
		if strings.HasPrefix(u.Path, "/oauth2/") {
			return base + "/v1/keys"
		}
	case "auth0", "cognito":
		return base + "/.well-known/jwks.json"
	}
	return ""
}

// The hosts in the two issuer names of an Entra tenant.
const (
	entraV1 = "sts.windows.net"
	entraV2 = "login.microsoftonline.com"
)

func otherEntraName(iss, tenant string) string {
	v1, v2 := "https://"+entraV1+"/"+tenant+"/", "https://"+entraV2+"/"+tenant+"/v2.0"
	return map[string]string{v1: v2, v2: v1}[iss]
}

func issuerLines(issuer config.Issuer) string {
	lines := "issuers:\n  - issuer: " + config.Quote(issuer.Issuer) + "\n"
	if issuer.JWKS != "" {
		lines += "    jwks: " + config.Quote(issuer.JWKS) + "\n"
	}
	if issuer.SubjectClaim != "" {
		lines += "    subject_claim: " + config.Quote(issuer.SubjectClaim) + "\n"
	}
	if len(issuer.SameAs) > 0 {
		lines += "    same_as: " + config.QuoteList(issuer.SameAs) + "\n"
	}
	return lines
}
