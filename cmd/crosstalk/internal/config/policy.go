package config

import (
	"github.com/crosstalk/crosstalk/rules"
)

// Policy returns what the file says that a verdict can depend on. Names is left
// to the caller, who knows the addresses of the test login server's issuers.
func (c *Config) Policy() rules.Policy {
	policy := rules.Policy{Sharing: rules.Sharing(c.Sharing), Audience: c.Audience, Require: c.Require}
	if len(c.Upstreams) > 0 {
		policy.Upstreams = map[string]rules.Delegation{}
	}
	for _, u := range c.Upstreams {
		policy.Upstreams[u.Name] = rules.Delegation{
			Credential: u.Credential, UserHeader: u.UserHeader, Audience: u.Audience, Actor: u.Actor, MaxScope: u.MaxScope,
		}
	}
	for _, w := range c.Waivers {
		policy.Waivers = append(policy.Waivers, rules.Waiver(w))
	}
	return policy
}
