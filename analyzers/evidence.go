package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

var server = Party{Role: RoleServer}

func party(u *user) Party {
	if !u.known() {
		return Party{Role: RoleCaller, Name: "nobody"}
	}
	return Party{Role: RoleCaller, Name: u.name}
}

// sent is the evidence of something that a user sent. Did completes a sentence
// that starts with the user's name.
func sent(seq uint64, u *user, did, quote string) Evidence {
	return Evidence{Seq: seq, Summary: u.String() + " " + did, From: party(u), To: server, Excerpt: quote}
}

// given is the evidence of something that a user was given.
func given(seq uint64, u *user, did, quote string) Evidence {
	return Evidence{Seq: seq, Summary: u.String() + " " + did, From: server, To: party(u), Excerpt: quote}
}

// received is the evidence of the event in which something crossed.
func received(e *traffic.Event, u *user, summary, focus string) Evidence {
	return reached(e.Seq, u, summary, view(e.Body), focus)
}

func reached(seq uint64, u *user, summary, body, focus string) Evidence {
	e := Evidence{Seq: seq, Summary: summary, From: server, To: party(u), Excerpt: excerpt(body, focus), Crossing: true}
	if strings.Contains(e.Excerpt, focus) {
		e.Focus = clone(focus)
	}
	return e
}

func (c *call) evidence() Evidence {
	did := "called " + c.origin.what
	if c.method != "tools/call" {
		did = "sent " + c.origin.what
	}
	return sent(c.event.Seq, c.user, did, excerpt(cmp.Or(c.arguments, c.raw), ""))
}

// acceptance is the evidence that the server accepted a call that it should not have.
func (a *state) acceptance(c *call) []Evidence {
	focus := ""
	if c.note != nil {
		focus = c.note.Value
	}
	return []Evidence{c.evidence(), received(a.now, c.user, "the server accepted it", focus)}
}

// sharingLines returns the two settings that decide whether something is private.
func sharingLines(private, shared string) []Setting {
	return []Setting{
		{If: "it is private", Line: "sharing: {private: [" + strconv.Quote(private) + "]}"},
		{If: "it is shared on purpose", Line: "sharing: {shared: [" + strconv.Quote(shared) + "]}"},
	}
}

// siteLines is sharingLines for the first of some sites that is one.
func siteLines(sites ...string) []Setting {
	for _, site := range sites {
		if site != "" {
			pattern := generalize(site)
			return sharingLines(pattern, pattern)
		}
	}
	return []Setting{{If: "nothing is shared but what sharing.shared lists", Line: "sharing: {default: private}"}}
}

// strength orders the bases. No basis at all is 0.
func (b Basis) strength() int {
	return slices.Index([]Basis{Inferred, Refused, Declared, Protocol, Planted}, b) + 1
}

func stronger(a, b Basis) Basis {
	if b.strength() > a.strength() {
		return b
	}
	return a
}

func arrival(seq uint64, upstream, summary, quote string) Evidence {
	return Evidence{Seq: seq, Summary: summary, From: server, To: Party{Role: RoleUpstream, Name: upstream}, Excerpt: strings.TrimSpace(quote)}
}

// taken is the evidence of a call that was accepted by its HTTP status.
func (c *call) taken() []Evidence {
	e := c.evidence()
	e.Summary, e.Crossing = fmt.Sprintf("%s, and the server answered %d", e.Summary, c.exchange.status), true
	return []Evidence{e}
}
