package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// task is what is known of one task id.
type task struct {
	// owners holds everyone it was issued to: ids such as "1" may repeat by user.
	owners []*user
	seq    uint64
	status string
	// early holds the sightings from before it was issued to anyone.
	early []sighting
	// tampered is another user's update or cancel that the server acknowledged.
	tampered *call
}

// sighting is a message that told a user of a task.
type sighting struct {
	to       *user
	describe func(owner *user, proof Evidence) crossing
}

// tasks watches who gets to see and change each task.
type tasks struct {
	env
	byID *memo[string, *task]
}

func taskCheck(in env) check {
	ts := &tasks{env: in, byID: remember[string, *task](in.known, keepThings, "tasks", "task")}
	return check{class: "task", heard: ts.heard, ended: ts.ended}
}

func (t *task) foreignTo(u *user) bool { return len(t.owners) > 0 && !slices.Contains(t.owners, u) }

func (t *task) proof() Evidence { return given(t.seq, t.owners[0], "created the task", "") }

func (ts *tasks) heard(m *message) {
	c := m.call
	switch {
	case m.issuesTask():
		ts.issue(m)
	case m.succeeds() && (c.method == "tasks/get" || c.method == "tasks/result"):
		if ts.see("task/read", c.taskID, "%s read %s's task with "+c.method, m) {
			ts.watch(c.taskID, member(m.result, "status").Str, m)
		}
	case m.succeeds() && c.method == "tasks/list":
		for _, item := range member(m.result, "tasks").Array() {
			if id := item.Get("taskId").String(); ts.see("task/list", id, "%s's tasks/list shows %s's task", m) {
				ts.watch(id, item.Get("status").Str, m)
			}
		}
	case m.succeeds() && c.method == "tasks/cancel" && member(m.result, "status").Str == "cancelled":
		ts.see("task/change", c.taskID, "%s cancelled %s's task", m)
	case strings.HasPrefix(m.method, "notifications/tasks"):
		if ts.see("task/notification", m.taskID, "%s was told the status of %s's task", m) {
			ts.watch(m.taskID, member(m.params, "status").Str, m)
		}
	}
	if c != nil && strings.HasPrefix(c.method, "tasks/") {
		rule := "task/read"
		if c.method == "tasks/list" {
			rule = "task/list"
		}
		ts.out.crossAll(rule, m, byKind)
	} else if related := m.metaValue("related-task").Get("taskId").String(); related != "" {
		ts.see("task/notification", related, "%s got a message that belongs to %s's task", m)
	}
}

func (ts *tasks) issue(m *message) {
	if !m.to.known() {
		return
	}
	t := obtain(ts.byID, clone(m.taskID))
	if len(t.owners) == 0 {
		t.seq = m.event.Seq
	}
	if t.foreignTo(m.to) && distinct.Random(m.taskID) {
		summary := fmt.Sprintf("%s was given the task id that %s had been given", m.to, t.owners[0])
		c := crossingIn(m, "task/read", t.owners[0], Protocol, summary, m.taskID, t.proof())
		c.unsure, c.fix = true, "If it is one task, keep tasks and any cache of them by user. If each has a task of their own, make the ids random and not a function of the call."
		ts.out.cross(c)
	}
	if !slices.Contains(t.owners, m.to) {
		t.owners = append(t.owners, m.to)
	}
	for _, early := range t.early {
		if t.foreignTo(early.to) {
			ts.report(t, early)
		}
	}
	t.early = nil
}

// see judges a user's being told of a task, and reports whether it is his own.
func (ts *tasks) see(rule, id, summary string, m *message) (own bool) {
	if id == "" {
		return false
	}
	l, t := ts.out, obtain(ts.byID, clone(id))
	l.checked(rule)
	if slices.Contains(t.owners, m.to) {
		l.exercised(rule, m.to)
		return true
	}
	seen := crossingIn(m, rule, nil, Protocol, "", id)
	s := sighting{m.to, func(owner *user, proof Evidence) crossing {
		seen.owner, seen.about.whose, seen.summary, seen.place = owner, owner, fmt.Sprintf(summary, seen.recipient, owner), ""
		seen.evidence = append(seen.evidence, proof)
		return seen
	}}
	switch {
	case len(t.owners) > 0:
		ts.report(t, s)
	case len(t.early) < 8 && distinct.Random(id):
		t.early = append(t.early, s) // its creator's reply may be on its way
	}
	return false
}

func (ts *tasks) report(t *task, s sighting) {
	c := s.describe(t.owners[0], t.proof())
	c.recheck = func() Basis {
		if t.foreignTo(s.to) {
			return Protocol
		}
		return "" // his own reply, with the same id, came later
	}
	ts.out.cross(c)
}

// watch reads what the owner sees of her task for the effect of a foreign change.
func (ts *tasks) watch(id, status string, m *message) {
	t := obtain(ts.byID, clone(id))
	before, c := t.status, t.tampered
	if status != "" {
		t.status = clone(status)
	}
	if c == nil {
		return
	}
	his := m.hitFrom(c.user) != nil
	ts.out.excuse("task/change", m, c.user)
	verb := "updated"
	if c.method == "tasks/cancel" {
		verb, his = "cancelled", status == "cancelled"
	} else if before == "input_required" && (status == "working" || status == "completed") && c.answers != "" {
		his = true
	}
	if his {
		found := crossingIn(m, "task/change", m.to, Protocol, fmt.Sprintf("%s %s %s's task", c.user, verb, m.to), status, t.proof(), c.evidence())
		found.recipient, found.about.whose, found.place, t.tampered = c.user, c.user, "", nil
		ts.out.cross(readBackShows(found, c.event.Seq, "it "+verb))
	}
}

func (ts *tasks) ended(c *call) {
	if !strings.HasPrefix(c.method, "tasks/") || c.user == nil {
		return
	}
	t, _ := ts.byID.get(c.taskID)
	if t == nil {
		return
	}
	l, changes := ts.out, c.method == "tasks/cancel" || c.method == "tasks/update"
	switch foreign := t.foreignTo(c.user); {
	case foreign && c.outcome == refused && changes:
		l.tried("task/change")
	case foreign && c.outcome == refused:
		l.tried("task/read")
	case !changes || c.outcome != accepted:
	case foreign:
		l.checked("task/change")
		t.tampered = c
	default:
		l.exercised("task/change", c.user)
		if t.tampered != nil && t.tampered.method == c.method {
			t.tampered = nil // from here on, the change may be her own
		}
	}
}
