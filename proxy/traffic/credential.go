package traffic

import "github.com/crosstalk/crosstalk/internal/distinct"

// Identity is a user. Two identities are the same only if both fields are.
type Identity struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
}

// Known reports whether the identity names anyone. An empty subject does not,
// and must never merge two callers.
func (id Identity) Known() bool { return id.Subject != "" }

// Format is the shape of a credential.
type Format string

// The shapes of credentials.
const (
	JWT       Format = "jwt"
	Encrypted Format = "encrypted"
	Opaque    Format = "opaque"
)

// Signature is the outcome of checking a token against its issuer's keys.
type Signature string

// The outcomes of a signature check.
const (
	Unchecked    Signature = ""            // no configured key is of a kind that could check it
	Valid        Signature = "valid"       // the issuer signed it
	Invalid      Signature = "invalid"     // the issuer did not sign it
	Unverifiable Signature = "unavailable" // keys are configured but could not be had
)

// Credential is what may be known of a token, key or password without holding
// it. Events share one value per credential, which nobody changes.
type Credential struct {
	// Fingerprint is the same wherever and whenever the same secret is seen.
	Fingerprint string `json:"fingerprint"`
	Format      Format `json:"format,omitempty"`
	// Name is the identity's name in the config, if it has one.
	Name string `json:"name,omitempty"`
	// Identity has the issuer's first name and the configured subject claim.
	Identity Identity `json:"identity,omitzero"`
	// Problem says why Identity is not known.
	Problem string `json:"problem,omitempty"`
	// Aliases are other names of the user: sub, email, preferred_username and so on.
	Aliases []string `json:"aliases,omitempty"`

	Audience []string `json:"audience,omitempty"`
	Scope    []string `json:"scope,omitempty"`
	// Actor is the subject of the outer act claim.
	Actor string `json:"actor,omitempty"`
	// Client is azp, client_id, appid or cid.
	Client string `json:"client,omitempty"`
	// Machine marks a token that stands for a client and no user.
	Machine bool `json:"machine,omitempty"`
	// Expires is in seconds since the epoch; 0 is never or unknown.
	Expires   int64     `json:"expires,omitempty"`
	Signature Signature `json:"signature,omitempty"`
	// Claims holds, as text, the further claims that a verdict or a hint can
	// depend on: the raw iss and sub, the group claim and a provider's own marks.
	Claims map[string]string `json:"claims,omitempty"`
	// Lists holds the elements of those Claims that have several.
	Lists map[string][]string `json:"lists,omitempty"`
	// Parts holds a hash of each id, marker or sentence in the secret, so
	// that it can be followed as if it stood in the clear. A short or common one has none.
	Parts []string `json:"parts,omitempty"`
}

// Claim returns the values of one of Claims: each element of an array, or else its text.
func (c *Credential) Claim(name string) []string {
	if list, ok := c.Lists[name]; ok {
		return list
	}
	if text := c.Claims[name]; text != "" {
		return []string{text}
	}
	return nil
}

// Size estimates the bytes of all that the credential says. It is 0 for nil.
func (c *Credential) Size() int {
	if c == nil {
		return 0
	}
	const perText = 16
	size := len(c.Identity.Issuer) + len(c.Identity.Subject) + len(c.Actor) + len(c.Client)
	for _, list := range [...][]string{c.Aliases, c.Audience, c.Scope, c.Parts} {
		for _, text := range list {
			size += perText + len(text)
		}
	}
	for name, text := range c.Claims {
		size += len(text) + perText*len(c.Lists[name])
	}
	return size
}

// Placeholder is the text that stands in an event where the credential stood.
func (c *Credential) Placeholder() string { return placeholderFor(c.Fingerprint) }

func placeholderFor(fingerprint string) string { return distinct.PlaceholderStart + fingerprint + "]" }
