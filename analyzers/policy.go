package analyzers

import (
	"github.com/crosstalk/crosstalk/rules"
)

// policy is a rules.Policy with its patterns compiled.
type policy struct {
	rules.Policy
	set             bool
	private, shared []rules.Pattern
	// stances spares the patterns from being run on every call of one tool.
	stances *memo[string, stance]
}

// stance is what the policy says of a URI, tool:NAME or prompt:NAME.
type stance struct {
	private, shared bool
	// subject is what stood for {subject} in the private pattern.
	subject string
}

func compilePolicy(p rules.Policy) policy {
	compile := func(texts []string) (patterns []rules.Pattern) {
		for _, text := range texts {
			if pattern, err := rules.ParsePattern(text); err == nil {
				patterns = append(patterns, pattern)
			}
		}
		return patterns
	}
	return policy{Policy: p, set: true, private: compile(p.Sharing.Private), shared: compile(p.Sharing.Shared), stances: recent[string, stance]()}
}

func (p *policy) on(site string) (s stance) {
	if site == "" || len(p.private)+len(p.shared) == 0 {
		return s
	}
	if known, ok := p.stances.get(site); ok {
		return known
	}
	for _, pattern := range p.private {
		if subject, ok := pattern.Match(site); ok && s.subject == "" {
			s.private, s.subject = true, clone(subject)
		}
	}
	for _, pattern := range p.shared {
		if _, ok := pattern.Match(site); ok {
			s.shared = true
		}
	}
	p.stances.put(clone(site), s)
	return s
}
