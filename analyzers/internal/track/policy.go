package track

import (
	"strings"

	"github.com/crosstalk/crosstalk/rules"
)

// Policy is a rules.Policy with its patterns compiled.
type Policy struct {
	rules.Policy
	Set             bool
	private, shared []rules.Pattern
	// stances spares the patterns from being run on every call of one tool.
	stances *Table[string, SharingRule]
}

// SharingRule is what the policy says of a URI, tool:NAME or prompt:NAME.
type SharingRule struct {
	Private, Shared bool
	// Subject is what stood for {subject} in the private pattern.
	Subject string
}

func compilePolicy(p rules.Policy) Policy {
	compile := func(texts []string) (patterns []rules.Pattern) {
		for _, text := range texts {
			if pattern, err := rules.ParsePattern(text); err == nil {
				patterns = append(patterns, pattern)
			}
		}
		return patterns
	}
	return Policy{Policy: p, Set: true, private: compile(p.Sharing.Private), shared: compile(p.Sharing.Shared), stances: Recent[string, SharingRule]()}
}

// On returns what the policy says of a site.
func (p *Policy) On(site string) (s SharingRule) {
	if site == "" || len(p.private)+len(p.shared) == 0 {
		return s
	}
	if known, ok := p.stances.Get(site); ok {
		return known
	}
	for _, pattern := range p.private {
		if subject, ok := pattern.Match(site); ok && s.Subject == "" {
			s.Private, s.Subject = true, strings.Clone(subject)
		}
	}
	for _, pattern := range p.shared {
		if _, ok := pattern.Match(site); ok {
			s.Shared = true
		}
	}
	p.stances.Put(strings.Clone(site), s)
	return s
}
