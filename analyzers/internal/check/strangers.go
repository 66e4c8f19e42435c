package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
)

// strangers holds crossings of resources that the policy declares private to a
// subject who has not been seen, by that subject.
type strangers []stranger

type stranger struct {
	subject string
	Candidate
}

func (s *strangers) add(in Env, subject string, c Candidate) {
	const maxStrangers = 256
	switch {
	case track.SoundsLikeCaller(subject) && len(in.Known.Users.Named(subject)) == 0: // not worth a question
	case slices.ContainsFunc(*s, func(known stranger) bool {
		return strings.EqualFold(known.subject, subject) && known.Recipient == c.Recipient
	}):
	case len(*s) >= maxStrangers:
		in.Out.Doubt(track.Forgotten("private resources of unknown users", c.Rule))
	default:
		*s = append(*s, stranger{subject, c})
	}
}

func (s strangers) settle(in Env) {
	for _, c := range s {
		switch named := in.Known.Users.Named(c.subject); {
		case c.Recipient.GoesBy(c.subject) || c.Recipient.Trusted:
			continue
		case len(named) > 0:
			c.Owner = named[0]
		default:
			c.Unsure = true
			c.Summary += fmt.Sprintf(", which is private to %q, and no identity goes by that name", track.Brief(c.subject))
			c.Fix = "If that is another user, list them under identities or send traffic as them. If it is the recipient's own name, set subject_claim to the claim that holds it. If it is no user, narrow the pattern in sharing.private."
		}
		in.Out.Cross(c.Candidate)
	}
}
