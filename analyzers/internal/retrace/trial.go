package retrace

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/internal/script"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Trial returns the calls behind a finding with what it takes to tell a refusal from
// an outage: each user's own call before and after, a repeat, and the cleaning up.
func (cs *Calls) Trial(f Finding) (*script.Script, error) { return cs.build(f, (*tracer).trial) }

func (t *tracer) trial() *script.Script {
	c, f := &t.calls[t.attempt], t.Finding
	out, s := t.newScript(), t.newScope()
	out.Recipient, out.Target, out.Marks = t.userOf(c), hers, t.marks(s)
	switch {
	case out.Owner == nil || c.user == "" || c.user == f.Owner || c.operation == "" && !strings.HasSuffix(c.method, "/list"):
		t.fail("it did not show in one user's call on another's thing")
		return nil
	case !slices.ContainsFunc(out.Marks, func(m script.Mark) bool { return m.Thing == hers }):
		t.fail("nothing is known by which " + f.Owner + "'s thing could be recognised")
		return nil
	}
	out.Rule, out.Kind = t.ruleAndKind()

	attempt := s.need(t.attempt)
	attempt.Role, s.taken[t.attempt] = script.Attempt, true
	if attempt.Session != nil && attempt.Session != attempt.User {
		t.fail("it showed in another user's session")
	}
	for _, i := range t.whileGranted() {
		s.need(i)
	}
	if proof := t.proof(s, out.Marks); c.reads {
		out.Steps = t.aroundRead(s, attempt, proof, out)
	} else {
		out.Steps = t.aroundWrite(s, attempt, proof, out)
	}
	if len(t.views) == 0 && len(t.dependencies(t.attempt)) == 0 && !outcome.Holds(c.request, f.Focus) {
		out.Crossed = f.Focus
		if i := slices.IndexFunc(c.hidden, func(secret *traffic.Credential) bool { return secret.Placeholder() == f.Focus }); i >= 0 {
			out.CrossedParts = c.hidden[i].Parts
		}
	}
	secret, _ := t.secret(s, out.Marks)
	if out.Compare = t.onlyDiffers(secret); out.Kind == traffic.TryRevoked {
		out.Marks = append(out.Marks, s.family(out.Marks[0])...)
	}
	for _, s := range t.scopes {
		out.Steps = append(out.Steps, s.cleanups()...)
		for _, v := range s.values {
			if v.Place != nil && v.Place.Key == "" {
				t.fail("it takes a value of the protocol's own, such as a cursor")
			}
		}
	}
	lettingIn := slices.DeleteFunc(slices.Collect(maps.Keys(s.needed)), func(i int) bool { return i <= t.plant || t.calls[i].reads })
	if out.Kind == traffic.TryRevoked && len(lettingIn) < 2 {
		t.incomplete = "the calls that gave and took back access were not found"
	}
	if t.incomplete != "" {
		t.fail(t.incomplete)
	}
	if t.harmful != "" {
		t.fail("its call of " + t.harmful + " could change something that was there before")
	}
	return out
}

func (t *tracer) ruleAndKind() (rule, kind string) {
	c := &t.calls[t.attempt]
	rule, kind = "data/read", traffic.TryPlain
	if len(t.dependencies(t.attempt)) > 0 && !c.swept() {
		kind = traffic.TryReference
	}
	switch {
	case c.noted(traffic.NoteTry):
		rule, kind = c.note.Rule, c.note.Value
	case strings.HasPrefix(t.Rule, "write/"):
		rule = t.Rule
	}
	if c.spare {
		kind = traffic.TryLookAlike
	}
	return rule, kind
}

// proof returns the owner's read that shows her thing, the more like the attempt the better; nil if she made none.
func (t *tracer) proof(s *scope, marks []script.Mark) *script.Step {
	c := &t.calls[t.attempt]
	likenesses := []func(*call) bool{
		func(read *call) bool { return read.asks() == c.asks() },
		func(read *call) bool { return read.operation == c.operation },
		func(*call) bool { return true },
	}
	for _, like := range likenesses {
		for _, m := range slices.Backward(marks) {
			was := t.recorded(m)
			shows := func(read *call) bool {
				return read.user == t.Owner && read.reads && read.accepted && like(read) && outcome.Holds(read.reply, was) && !outcome.Holds(read.request, was)
			}
			if m.Thing != hers || was == "" {
				continue
			}
			// A later read may name what she has made since.
			if i := t.last(t.attempt, shows); i > t.plant {
				step := s.step(i, script.Control)
				step.Shows = start(m)
				return step
			}
		}
		if !c.swept() && c.reads {
			break // her own call is made up below, and is as like it as can be
		}
	}
	i := t.attempt
	if c.swept() || !c.reads && len(t.views) == 0 {
		return nil
	} else if !c.reads {
		i = t.views[0]
	}
	step := s.step(i, script.Control)
	step.User, step.Shows = marks[0].Owner, start(marks[0])
	return step
}

// start returns enough of a mark to know it by, since a list may show only the start of a text.
func start(m script.Mark) script.Text {
	if len(m.Text) == 1 && m.Text[0].Value != nil && !m.Had {
		return script.Text{{Value: m.Text[0].Value, Length: markerStart}}
	}
	return m.Text
}

// control returns a user's call of the attempt's operation on her own things, after
// the steps that make those. It is one from the recording, or else the attempt with her in the owner's place.
func (t *tracer) control(u *script.User, out *script.Script) (setup []*script.Step, control *script.Step) {
	c, s := &t.calls[t.attempt], t.newScope()
	own := func(own *call) bool {
		return own.user == u.Name && own.operation == c.operation && own.accepted && own.noted(traffic.NoteOwn)
	}
	var shows script.Text
	i := t.last(t.attempt, own)
	if i < 0 {
		i = t.next(t.attempt, own)
	}
	if i < 0 {
		if out.Kind == traffic.TryRole || out.Kind == traffic.TryLookAlike {
			return nil, nil // he has no call of his own
		}
		i, s.standIn = t.attempt, u
		if u != out.Owner {
			s.rewrites = t.renamings(out.Owner, u)
		}
		// With no read of her thing to go by, this call has to show it.
		mustShow := u == out.Owner && !c.reads && len(t.views) == 0
		if t.plant >= 0 && (mustShow || len(t.dependencies(i)) > 0) {
			marks := t.addMark(s, t.plant, hers, u)
			if len(marks) == 0 && u != out.Owner {
				t.fail("no marker can be put in " + t.Owner + "'s thing")
			} else if len(marks) > 0 && mustShow {
				shows = start(marks[0])
			}
		}
		if !c.reads {
			t.addMark(s, i, his, u)
		}
	}
	control = s.need(i)
	control.Shows = shows
	control.Role, s.taken[i] = script.Control, true
	return s.setup(i), control
}

// renamings turns what a call says of one user into the same of another.
func (t *tracer) renamings(from, to *script.User) (rewrites []rewrite) {
	credential := func(u *script.User) *traffic.Credential {
		return t.calls[t.next(0, func(c *call) bool { return t.userOf(c) == u })].credential
	}
	a, b := credential(from), credential(to)
	add := func(was, now string) {
		if was != now && was != "" && now != "" {
			rewrites = append(rewrites, rewrite{was, script.Literal(now)})
		}
	}
	add(from.Subject, to.Subject)
	for i := range min(len(a.Aliases), len(b.Aliases)) {
		add(a.Aliases[i], b.Aliases[i])
	}
	for _, name := range slices.Sorted(maps.Keys(a.Claims)) {
		add(a.Claims[name], b.Claims[name])
	}
	return rewrites
}

func (t *tracer) aroundRead(s *scope, attempt, proof *script.Step, out *script.Script) []*script.Step {
	var hersSetup []*script.Step
	hersOwn := proof
	if proof == nil || proof.Operation != attempt.Operation {
		hersSetup, hersOwn = t.control(out.Owner, out)
	}
	// Her own call with the very same arguments is what fills a cache.
	var same *script.Step
	for _, i := range t.context() {
		if t.calls[i].user == t.Owner && t.calls[i].accepted {
			same = s.step(i, script.Control)
		}
	}
	hisSetup, hisOwn := t.control(out.Recipient, out)
	steps := slices.Concat(hersSetup, hisSetup, s.setup(t.attempt), []*script.Step{proof, hersOwn, hisOwn, cmp.Or(same, hersOwn), attempt, attempt, hisOwn, hersOwn})
	return slices.DeleteFunc(steps, func(step *script.Step) bool { return step == nil })
}

func (t *tracer) aroundWrite(s *scope, attempt, proof *script.Step, out *script.Script) []*script.Step {
	var before, after []*script.Step
	if proof != nil {
		proof.Role = script.View
		again := *proof
		again.Shows = nil
		before, after = append(before, proof), append(after, &again)
	}
	for _, i := range t.views {
		view := s.need(i)
		view.Role, s.taken[i] = script.View, true
		if after = append(after, view); view.User == out.Owner && !slices.Contains(t.dependencies(i), t.attempt) {
			before = append(before, view)
		}
	}
	controls := func() (steps []*script.Step) {
		for _, u := range []*script.User{out.Owner, out.Recipient} {
			if setup, control := t.control(u, out); control != nil {
				steps = append(append(steps, setup...), control)
			}
		}
		return steps
	}
	once := append([]*script.Step{attempt}, after...)
	steps := slices.Concat(controls(), s.setup(t.attempt), before, before, once, once, controls())
	// That she cannot read her thing any more counts once that read has worked again, on another.
	for _, i := range t.views {
		if !t.calls[i].accepted && t.calls[i].user == t.Owner {
			again := t.newScope()
			read := again.need(i)
			read.Role, again.taken[i] = script.Control, true
			steps = append(append(steps, again.setup(t.attempt)...), read)
		}
	}
	return steps
}
