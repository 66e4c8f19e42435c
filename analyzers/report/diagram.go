package report

import (
	"slices"

	"github.com/crosstalk/crosstalk/analyzers"
)

// diagram is a finding's evidence laid out as a sequence diagram.
type diagram struct {
	Lanes []lane
	Steps []step
}

type lane struct {
	analyzers.Party
	// Part is "owner", "recipient" or empty.
	Part string
}

// step is an arrow between two lanes, or a remark on one.
type step struct {
	analyzers.Evidence
	// Left is the index of the leftmost lane that it touches, and Span how many
	// lanes further the other end is.
	Left, Span int
	// Direction is "right", "left" or "none".
	Direction string
	Quote     quote
}

// newDiagram lays evidence out. Owner and recipient are names; either may be empty.
func newDiagram(evidence []analyzers.Evidence, owner, recipient string) diagram {
	parties := lanesOf(evidence, owner, recipient)
	var d diagram
	for _, p := range parties {
		l := lane{Party: p}
		if p.Role == analyzers.RoleCaller && p.Name != "" {
			l.Part = map[string]string{recipient: "recipient", owner: "owner"}[p.Name]
		}
		d.Lanes = append(d.Lanes, l)
	}
	server := slices.IndexFunc(parties, func(p analyzers.Party) bool { return p.Role == analyzers.RoleServer })
	for _, e := range evidence {
		from, to := slices.Index(parties, e.From), slices.Index(parties, e.To)
		switch {
		case from < 0 && to < 0:
			from, to = server, server
		case from < 0 || to < 0:
			from, to = max(from, to), max(from, to)
		}
		s := step{Evidence: e, Left: min(from, to), Span: max(from, to) - min(from, to), Direction: "none"}
		if from < to {
			s.Direction = "right"
		} else if from > to {
			s.Direction = "left"
		}
		s.Quote = newQuote(indented(e.Excerpt), e.Focus)
		d.Steps = append(d.Steps, s)
	}
	return d
}

// lanesOf orders the parties: callers, the server, upstreams. Where two callers
// are all there is, the server goes between them, so that a leak runs across.
func lanesOf(evidence []analyzers.Evidence, owner, recipient string) []analyzers.Party {
	byRole := map[analyzers.Role][]analyzers.Party{}
	add := func(p analyzers.Party) {
		if !slices.Contains(byRole[p.Role], p) {
			byRole[p.Role] = append(byRole[p.Role], p)
		}
	}
	for _, name := range []string{owner, recipient} {
		if name != "" {
			add(analyzers.Party{Role: analyzers.RoleCaller, Name: name})
		}
	}
	for _, e := range evidence {
		add(e.From)
		add(e.To)
	}
	callers, servers, upstreams := byRole[analyzers.RoleCaller], byRole[analyzers.RoleServer], byRole[analyzers.RoleUpstream]
	if len(servers) == 0 {
		servers = []analyzers.Party{{Role: analyzers.RoleServer}}
	}
	if len(callers) == 2 && len(upstreams) == 0 {
		return slices.Concat(callers[:1], servers, callers[1:])
	}
	return slices.Concat(callers, servers, upstreams)
}
