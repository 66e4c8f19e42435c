package analyzers

import (
	"fmt"
	"slices"
	"strings"
)

// strangers holds crossings of resources that the policy declares private to a
// subject who has not been seen, by that subject.
type strangers []stranger

type stranger struct {
	subject string
	crossing
}

func (s *strangers) add(subject string, c crossing) {
	if len(*s) < 256 && !slices.ContainsFunc(*s, func(known stranger) bool {
		return strings.EqualFold(known.subject, subject) && known.recipient == c.recipient
	}) {
		*s = append(*s, stranger{subject, c})
	}
}

func (s strangers) settle(in env) {
	for _, c := range s {
		switch named := in.known.users.named(c.subject); {
		case c.recipient.goesBy(c.subject) || c.recipient.trusted:
			continue
		case len(named) > 0:
			c.owner = named[0]
		default:
			c.unsure = true
			c.summary += fmt.Sprintf(", which is private to %q, and no identity goes by that name", brief(c.subject))
			c.fix = "If that is another user, list them under identities or send traffic as them. If it is the recipient's own name, set subject_claim to the claim that holds it. If it is no user, narrow the pattern in sharing.private."
		}
		in.out.cross(c.crossing)
	}
}
