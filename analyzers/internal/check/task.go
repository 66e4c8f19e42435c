package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/outcome"
)

// task is what is known of one task id.
type task struct {
	// owners holds everyone it was issued to: ids such as "1" may repeat by user.
	owners []*track.User
	id     string
	seq    uint64
	status string
	// early holds the sightings from before it was issued to anyone.
	early []sighting
	// tampered is another user's update or cancel that the server acknowledged.
	tampered *track.Call
}

// sighting is a message that told a user of a task.
type sighting struct {
	to       *track.User
	describe func(owner *track.User, proof track.Evidence) Candidate
}

// tasks watches who gets to see and change each task.
type tasks struct {
	Env
	byID *track.Table[uint64, *task]
}

func taskCheck(in Env) Check {
	ts := &tasks{Env: in, byID: track.Remember[uint64, *task](in.Known, track.KeepThings, "tasks", "task")}
	return Check{Class: "task", Heard: ts.heard, Ended: ts.ended}
}

func (t *task) foreignTo(u *track.User) bool {
	return len(t.owners) > 0 && !slices.Contains(t.owners, u)
}

func (t *task) proof() track.Evidence {
	return track.Given(t.seq, t.owners[0], "created the task", "taskId: "+t.id)
}

func (ts *tasks) heard(m *track.Message) {
	c := m.Call
	switch {
	case m.IssuesTask():
		ts.issue(m)
	case m.Succeeds() && (c.Method == "tasks/get" || c.Method == "tasks/result"):
		if ts.see("task/read", c.TaskID, "%s read %s's task with "+c.Method, m) {
			ts.watch(c.TaskID, track.Member(m.Result, "status").Str, m)
		}
	case m.Succeeds() && c.Method == "tasks/list":
		for _, item := range track.Member(m.Result, "tasks").Array() {
			if id := item.Get("taskId").String(); ts.see("task/list", id, "%s's tasks/list shows %s's task", m) {
				ts.watch(id, item.Get("status").Str, m)
			}
		}
	case m.Succeeds() && c.Method == "tasks/cancel" && track.Member(m.Result, "status").Str == "cancelled":
		ts.see("task/change", c.TaskID, "%s cancelled %s's task", m)
	case strings.HasPrefix(m.Method, "notifications/tasks"):
		if ts.see("task/notification", m.TaskID, "%s was told the status of %s's task", m) {
			ts.watch(m.TaskID, track.Member(m.Params, "status").Str, m)
		}
	}
	if c != nil && strings.HasPrefix(c.Method, "tasks/") {
		rule := "task/read"
		if c.Method == "tasks/list" {
			rule = "task/list"
		}
		ts.Out.crossAll(rule, m, ByKind)
	} else if related := m.MetaValue("related-task").Get("taskId").String(); related != "" {
		ts.see("task/notification", related, "%s got a message that belongs to %s's task", m)
	}
}

func (ts *tasks) issue(m *track.Message) {
	if !m.To.Known() {
		return
	}
	t := track.Obtain(ts.byID, ts.Known.Hidden.HashName(m.TaskID))
	if len(t.owners) == 0 {
		t.id, t.seq = track.Kept(m.TaskID), m.Event.Seq
	}
	if t.foreignTo(m.To) && distinct.Random(m.TaskID) {
		summary := fmt.Sprintf("%s was given the task id that %s had been given", m.To, t.owners[0])
		c := crossingIn(m, "task/read", t.owners[0], track.Protocol, summary, m.TaskID, t.proof())
		c.Unsure, c.Fix = true, "If it is one task, keep tasks and any cache of them by user. If each has a task of their own, make the ids random and not a function of the call."
		ts.Out.Cross(c)
	}
	if !slices.Contains(t.owners, m.To) {
		t.owners = append(t.owners, m.To)
	}
	for _, early := range t.early {
		if t.foreignTo(early.to) {
			ts.report(t, early)
		}
	}
	t.early = nil
}

// see judges a user's being told of a task, and reports whether it is his own.
func (ts *tasks) see(rule, id, summary string, m *track.Message) (own bool) {
	if id == "" {
		return false
	}
	l, t := ts.Out, track.Obtain(ts.byID, ts.Known.Hidden.HashName(id))
	l.Checked(rule)
	if slices.Contains(t.owners, m.To) {
		if rule == "task/list" || rule == "task/notification" { // the others break only when someone tries
			l.Watched(rule, m.To)
		}
		return true
	}
	seen := crossingIn(m, rule, nil, track.Protocol, "", id)
	s := sighting{m.To, func(owner *track.User, proof track.Evidence) Candidate {
		seen.Owner, seen.About.Whose, seen.Summary, seen.Place = owner, owner, fmt.Sprintf(summary, seen.Recipient, owner), ""
		seen.Evidence = append(seen.Evidence, proof)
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
	c.Recheck = func() track.Basis {
		if t.foreignTo(s.to) {
			return track.Protocol
		}
		return "" // his own reply, with the same id, came later
	}
	ts.Out.Cross(c)
}

// watch reads what the owner sees of her task for the effect of a foreign change.
func (ts *tasks) watch(id, status string, m *track.Message) {
	t := track.Obtain(ts.byID, ts.Known.Hidden.HashName(id))
	before, c := t.status, t.tampered
	if status != "" {
		t.status = track.Kept(status)
	}
	if c == nil {
		return
	}
	his := m.HitFrom(c.User) != nil
	ts.Out.excuse("task/change", m, c.User)
	verb := "updated"
	if c.Method == "tasks/cancel" {
		verb, his = "cancelled", status == "cancelled"
	} else if before == "input_required" && (status == "working" || status == "completed") && c.Answers != "" {
		his = true
	}
	if his {
		found := crossingIn(m, "task/change", m.To, track.Protocol, fmt.Sprintf("%s %s %s's task", c.User, verb, m.To), status, t.proof(), c.Evidence()).doneBy(c.Origin)
		found.Place, t.tampered = "", nil
		ts.Out.Cross(readBackShows(found, c.Event.Seq, "it "+verb))
	}
}

func (ts *tasks) ended(c *track.Call) {
	if !strings.HasPrefix(c.Method, "tasks/") || c.User == nil {
		return
	}
	t, _ := ts.byID.Get(ts.Known.Hidden.HashName(c.TaskID))
	if t == nil {
		return
	}
	l, changes := ts.Out, c.Method == "tasks/cancel" || c.Method == "tasks/update"
	switch foreign := t.foreignTo(c.User); {
	case foreign && c.Outcome == outcome.Refused && changes:
		l.refused("task/change", c)
	case foreign && c.Outcome == outcome.Refused:
		l.refused("task/read", c)
	case !changes || c.Outcome != outcome.Accepted:
	case foreign:
		l.Checked("task/change")
		t.tampered = ts.byID.Hold(c)
	default:
		if t.tampered != nil && t.tampered.Method == c.Method {
			t.tampered = nil // from here on, the change may be her own
		}
	}
}
