package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
)

var (
	personWords = strings.Fields("user username owner subject sub author actor creator login principal customer assignee member recipient guest grantee collaborator email with by as")
	tenantWords = strings.Fields("org organization organisation tenant workspace team company namespace account space group realm scope bucket store")
	// These claims are about the token, and not about its holder.
	tokenClaims = strings.Fields("iss aud exp iat nbf jti azp scope scp sid nonce at_hash auth_time client_id")
)

func namesPerson(sl *slot) bool {
	return toolmodel.Overlap(sl.Words, personWords) > 0 && (!sl.Prose() || sl.Named("name")) && !slices.Contains(sl.Words, "sort") && !slices.Equal(sl.Words, []string{"order", "by"})
}

// scopes reports whether a slot seems to say whose things are meant.
func scopes(sl *slot) bool { return namesPerson(sl) || toolmodel.Overlap(sl.Words, tenantWords) > 0 }

func (s *sweeper) onlyReads(u *user) bool { return slices.Contains(s.o.ReadOnlyUsers, u.Name) }

func (s *sweeper) groupMates(a, b *user) bool {
	claim := s.o.Sharing.GroupClaim
	return claim != "" && s.Caller(a) != nil && s.Caller(b) != nil && toolmodel.Overlap(s.Caller(a).Claim(claim), s.Caller(b).Claim(claim)) > 0
}

// pair is an owner, and another user who tries to reach her things.
type pair struct{ owner, other *user }

// pairs lists those whom the policy keeps apart: always, or for one operation's use.
func (s *sweeper) pairs(u *use) (all []pair) {
	private := u != nil && s.private(u.op, u)
	for _, owner := range s.writers {
		for _, other := range s.Users {
			if owner != other && !s.trusts(other) && (private || !s.groupMates(owner, other)) {
				all = append(all, pair{owner, other})
			}
		}
	}
	return all
}

// private reports whether sharing.private covers an operation, or a thing that its use touches.
func (s *sweeper) private(op *operation, u *use) bool {
	private, _ := s.o.Sharing.On(op.String(), "")
	if u == nil || len(s.o.Sharing.Private) == 0 {
		return private
	}
	for _, k := range append(slices.Collect(maps.Keys(u.shows)), u.subject()) {
		private = private || k != nil && slices.ContainsFunc(k.things[s.writers[0]], func(t *thing) bool { return t.private })
	}
	return private
}

// someoneElse returns a user for u to share with, from her group if she has one.
func (s *sweeper) someoneElse(u *user) *user {
	others := slices.DeleteFunc(slices.Clone(s.Users), func(other *user) bool { return other == u })
	return others[max(0, slices.IndexFunc(others, func(other *user) bool { return s.groupMates(u, other) }))]
}

// claim returns one of a user's names, claims or values.
func (s *sweeper) claim(u *user, name string) any {
	if name == "sub" {
		name = "subject"
	}
	if things := s.profile.things[u]; len(things) > 0 {
		return cmp.Or(things[0].values[name], "")
	}
	return ""
}

// learnProfiles collects what each user goes by.
func (s *sweeper) learnProfiles() {
	s.profile = &kind{origin: identity, things: map[*user][]*thing{}}
	s.kinds = append(s.kinds, s.profile)
	for _, u := range s.Users {
		s.profile.things[u] = []*thing{s.newThing(s.profile, u, nil)}
		s.addFact(u, "subject", []string{"subject"}, s.Subject(u)).person = true
		claims := jwt.MapClaims{}
		if u.Token != nil {
			if token, err := u.Token(s.Context()); err == nil {
				// Not every token is a JWT, and the server is the one to check it.
				_, _, _ = jwt.NewParser(jwt.WithJSONNumber()).ParseUnverified(token.Reveal(), claims)
			}
		}
		maps.Copy(claims, u.Claims.Claims)
		for _, name := range slices.Sorted(maps.Keys(claims)) {
			value := claims[name]
			if list, ok := value.([]any); ok && len(list) > 0 {
				value = list[0]
			}
			if _, nested := value.(map[string]any); !nested && value != nil && name != "sub" && name != "name" && !slices.Contains(tokenClaims, name) {
				s.addFact(u, name, toolmodel.Words(name), fmt.Sprint(value))
			}
		}
		s.addFact(u, "name", []string{"username"}, u.Name).person = true
		for _, name := range slices.Sorted(maps.Keys(u.Values)) {
			f := s.addFact(u, "values."+name, toolmodel.Words(name), fmt.Sprint(u.Values[name]))
			f.stated, f.source = true, toolmodel.FromConfig
		}
		s.o.Examples.references(s.operations, s.Caller(u), func(op *operation, sl *slot, value any) {
			f := s.addFact(u, op.String()+" "+sl.Path, sl.Words, value)
			f.stated, f.source = true, toolmodel.FromRecording
		})
	}
}

// addFact gives a user's profile a value.
func (s *sweeper) addFact(u *user, key string, words []string, value any) *field {
	f := s.profile.field(key)
	if f == nil {
		f = &field{Field: toolmodel.Field{Key: key, Words: words, Value: value}, person: toolmodel.Overlap(words, personWords) > 0}
		s.profile.fields = append(s.profile.fields, f)
	}
	s.profile.things[u][0].values[key] = value
	return f
}

// addFacts keeps the short values in which the users' replies to one call differ, such as a tenant's id.
func (s *sweeper) addFacts(op *operation, fields map[*user][]toolmodel.Field) {
	const mostFacts = 40
	for _, f := range fields[s.writers[0]] {
		values := map[*user]any{}
		differs := false
		for u, theirs := range fields {
			if i := slices.IndexFunc(theirs, func(g toolmodel.Field) bool { return g.Key == f.Key }); i >= 0 {
				values[u], differs = theirs[i].Value, differs || theirs[i].Value != f.Value
			}
		}
		words := f.Words
		if len(f.Nouns()) == 0 {
			// In {org: {id: 7}} and in get_org's {id: 7}, it is an org's id.
			words = toolmodel.Words(f.Key)
			if words = words[max(0, len(words)-2):]; len(words) < 2 && len(op.Nouns) > 0 {
				words = append([]string{op.Nouns[len(op.Nouns)-1]}, words...)
			}
		}
		known := slices.ContainsFunc(s.profile.fields, func(g *field) bool {
			return g.Text() == f.Text() && (slices.Equal(g.Words, words) || len(f.Nouns()) == 0)
		})
		telling := toolmodel.Overlap(words, personWords)+toolmodel.Overlap(words, tenantWords) > 0 || f.Refers()
		if differs && telling && !s.noise[f.Key] && !known && !strings.Contains(f.Key, "[]") && !strings.Contains(f.Text(), " ") && len(s.profile.fields) < mostFacts {
			for u, value := range values {
				s.addFact(u, op.String()+f.Key, words, value)
			}
		}
	}
}

// withoutNames takes a user's own names and ids out of a text.
func (s *sweeper) withoutNames(u *user, text string) string {
	var names []string
	for _, f := range s.profile.fields {
		if name := s.profile.things[u][0].text(f); len(name) > 2 {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return len(b) - len(a) })
	for _, name := range names {
		text = strings.ReplaceAll(text, name, "")
	}
	return text
}

// scopeRank says how likely it is that a slot takes a field of the caller's profile.
func scopeRank(op *operation, sl *slot, f *field) float64 {
	same := slices.Equal(f.Words, sl.Words)
	switch nouns := sl.Nouns(); {
	case f.stated && f.source == toolmodel.FromRecording:
		if f.Key == op.String()+" "+sl.Path {
			return toolmodel.Named - 0.1
		}
		return toolmodel.Unnamed
	case f.stated && (same || len(nouns) > 0 && slices.Equal(nouns, f.Nouns())):
		return stated
	case sl.Prose() && !scopes(sl) && !op.reads:
	case len(nouns) > 0 && (same || slices.Equal(nouns, f.Nouns())):
		return toolmodel.Named - 0.5 + 0.1*float64(toolmodel.Overlap(f.Words, sl.Words))
	case namesPerson(sl) && f.person:
		return toolmodel.Likely + 1
	case scopes(sl) && !namesPerson(sl) && toolmodel.Overlap(f.Words, tenantWords) > 0:
		return toolmodel.Likely + 0.8
	case scopes(sl) && !namesPerson(sl) || sl.Keyed() && strings.HasPrefix(f.Text(), "/"):
		return toolmodel.Likely
	}
	return toolmodel.Unnamed
}

// namesOf lists what an owner goes by and the other user does not, likeliest first for a slot.
func (s *sweeper) namesOf(p pair, op *operation, sl *slot, most int) (names []string) {
	fields := slices.Clone(s.profile.fields)
	slices.SortStableFunc(fields, func(a, b *field) int { return cmp.Compare(scopeRank(op, sl, b), scopeRank(op, sl, a)) })
	for _, f := range fields {
		name := s.profile.things[p.owner][0].text(f)
		if name != "" && name != s.profile.things[p.other][0].text(f) && !slices.Contains(names, name) && sl.Fits(name) && len(names) < most && (op.reads || !f.stated || scopes(sl)) {
			names = append(names, name)
		}
	}
	return names
}

// trusts reports whether the policy lets a user see everything.
func (s *sweeper) trusts(u *user) bool {
	return slices.Contains(s.o.Sharing.Trusted, u.Name) || len(s.o.Sharing.Trusted) > 0 && slices.Contains(s.o.Sharing.Trusted, s.Subject(u))
}
