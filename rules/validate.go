package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var fingerprint = regexp.MustCompile(`^[0-9a-f]{12}$`)

// Validate returns the first thing that is wrong with the policy. The error
// starts with the config key and ends with a hint.
func (p Policy) Validate() error {
	if err := p.Sharing.validate(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(p.Upstreams)) {
		if err := p.Upstreams[name].validate(); err != nil {
			return fmt.Errorf("upstreams.%s.%w", name, err)
		}
	}
	var classes []string
	for _, class := range catalogue {
		classes = append(classes, class.Name)
	}
	for _, class := range p.Require {
		if !slices.Contains(classes, class) {
			return fmt.Errorf("require: %q is not a leak class\nhint: the classes are %s", class, strings.Join(classes, ", "))
		}
	}
	for i, waiver := range p.Waivers {
		if err := waiver.validate(); err != nil {
			return fmt.Errorf("waivers[%d].%w", i, err)
		}
	}
	return nil
}

// JSON returns the policy in the form that a capture records.
func (p Policy) JSON() json.RawMessage {
	encoded, _ := json.Marshal(p) // nothing in a Policy can fail to encode
	return encoded
}

func (s Sharing) validate() error {
	if err := oneOf("sharing.default", s.Default, Ask, Private); err != nil {
		return err
	}
	for i, text := range s.Private {
		if _, err := ParsePattern(text); err != nil {
			return fmt.Errorf("sharing.private[%d]: %w", i, err)
		}
	}
	for i, text := range s.Shared {
		if _, err := ParsePattern(text); err != nil {
			return fmt.Errorf("sharing.shared[%d]: %w", i, err)
		}
	}
	return nil
}

func (d Delegation) validate() error {
	if err := oneOf("credential", d.Credential, Exchange, PerUser, Forwarded, Service, Shared); err != nil {
		return err
	}
	if (d.Credential == Service) != (d.UserHeader != "") {
		return fmt.Errorf("user_header: it goes with credential: %s, and each needs the other\nhint: write credential: %[1]s and user_header: X-User-Id, or whichever header names the user", Service)
	}
	return oneOf("actor", d.Actor, ActClaim, ClientClaim, NoActor)
}

func (w Waiver) validate() error {
	if !fingerprint.MatchString(w.Finding) {
		return fmt.Errorf("finding: %q is not a fingerprint\nhint: copy the 12 characters that the report shows with the finding, in quotes", w.Finding)
	}
	if strings.TrimSpace(w.Reason) == "" {
		return fmt.Errorf("reason: the waiver of %s gives none\nhint: say why the finding may stay for now", w.Finding)
	}
	if _, err := time.Parse(time.DateOnly, w.Until); err != nil {
		return fmt.Errorf("until: %q is not a date\nhint: give the waiver's last day as YYYY-MM-DD", w.Until)
	}
	return nil
}

// InForce reports whether the waiver holds at a moment.
func (w Waiver) InForce(at time.Time) bool {
	last, err := time.Parse(time.DateOnly, w.Until)
	return err == nil && at.Before(last.AddDate(0, 0, 1))
}

func oneOf(key, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s: %q is not a known value\nhint: use one of %s", key, value, strings.Join(allowed, ", "))
}
