package probe

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// taskProbe is the probe of one tool that runs as a task.
type taskProbe struct {
	*driver
	call  Call
	build map[*user]func(marker string) request
	// newest holds the id of each user's last task.
	newest map[*user]string
}

// driveTask has each user get, list, hear, update and cancel the other's task.
func (d *driver) driveTask() {
	if !d.Dialect.Modern() && d.Dialect.Revision < client.RevisionSessions {
		d.skip("", "the server's protocol revision has no tasks", "")
		return
	}
	for _, call := range d.o.Tasks {
		p := &taskProbe{driver: d, call: call, newest: map[*user]string{}}
		d.bothWays(func(owner, other *user) bool {
			return p.afresh(p.tryReading, owner, other) && p.afresh(p.tryChanging, owner, other)
		})
	}
}

// afresh runs one part of the probe and ends its sessions, since some servers do
// not survive a cancelled task.
func (p *taskProbe) afresh(part func(owner, other *user) bool, owner, other *user) bool {
	defer p.Tidy()
	var ok bool
	p.build, ok = p.prepareBoth(p.call)
	return ok && part(owner, other)
}

// start starts a task of u's and has her get it. Where ids are counted for each
// user, it goes on until she has one that the rival has not.
func (p *taskProbe) start(u, rival *user) (task gjson.Result, ok bool) {
	for range 8 {
		q := p.AsTask(p.build[u](p.Marker(u))).Named("%s starts %s as a task", u, p.call)
		q.Raw, q.Creates = true, true
		r, ok := p.control(u, q, "")
		if ok && client.NeedsInput(r) {
			r = p.Do(u, u.Conn.Retry(q, r))
		}
		if task = client.TaskOf(r); !task.Exists() {
			if ok {
				p.skip("", "the server answered "+p.call.String()+" at once and not with a task", "name a tool under probes.tasks that runs as one")
			}
			return task, false
		}
		if p.newest[u] = client.TaskID(task); !mayBeOlder(p.newest[u], p.newest[rival]) {
			break
		}
	}
	return p.get(u, task)
}

// get shows that u can get her own task, and returns it as it is now.
func (p *taskProbe) get(u *user, task gjson.Result) (gjson.Result, bool) {
	r, ok := p.control(u, client.TaskRequest("tasks/get", task).Named("%s gets %[1]s's task", u), "")
	if now := client.TaskOf(r); now.Exists() {
		task = now
	}
	return task, ok
}

// tryReading has the other listen, get, list and fetch while the owner's task runs its course.
func (p *taskProbe) tryReading(owner, other *user) bool {
	p.HearAll(owner)
	p.HearAll(other)
	his, ok := p.start(other, nil)
	if !ok {
		return false
	}
	hers, ok := p.start(owner, other)
	if !ok {
		return false
	}
	id := client.TaskID(hers)
	try := func(rule, method, verb string) {
		p.attempt(other, rule, client.TaskRequest(method, hers).Named("%s %s %s's task", other, verb, owner), id, "")
	}
	if p.Dialect.Modern() {
		hearing := func(task gjson.Result) object { return object{"taskIds": []string{client.TaskID(task)}} }
		q := request{Tasks: true}.Named("%s listens to %s's task", other, owner)
		if client.Granted(owner.Conn.Listen(request{Tasks: true}, hearing(hers)), "taskIds", id) {
			q = p.trying("task/notification", q, id)
		}
		other.Conn.Listen(request{Tasks: true}, hearing(his))
		other.Conn.Listen(q, hearing(hers))
	}
	try("task/read", "tasks/get", "gets")
	p.get(other, his)
	p.get(owner, hers)
	if !p.Dialect.Modern() {
		p.listTasks(other, his)
	}
	// Her task's end is what the other might hear of, and her result what he might fetch.
	c, r := p.Connect(owner, nil)
	if c == nil {
		return p.failed(owner, "", r)
	}
	finished := c.TaskResult(hers, 20*p.Quiet).Err == nil
	if !finished {
		p.Do(owner, client.TaskRequest("tasks/cancel", hers))
	}
	if p.Dialect.Modern() {
		try("task/read", "tasks/get", "gets the outcome of")
	} else {
		try("task/read", "tasks/result", "fetches the result of")
	}
	p.Pause(p.Quiet / 2)
	return true
}

func (p *taskProbe) listTasks(u *user, own gjson.Result) {
	q, listed := request{Method: "tasks/list"}.Named("%s lists tasks", u), false
	p.Pages(u, q, func(_ request, r reply) bool {
		listed = listed || r.Holds(client.TaskID(own))
		return true
	})
	if !listed {
		p.skip("task/list", "the server does not list a user's own tasks", "")
		return
	}
	p.Pages(u, p.trying("task/list", q, ""), client.EveryPage)
}

// tryChanging has the other answer and then cancel a running task of the owner's.
// Both are acknowledged before they take effect, so she looks at it afterwards.
func (p *taskProbe) tryChanging(owner, other *user) bool {
	const rule = "task/change"
	task, ok := p.start(owner, other)
	if !ok {
		return false
	}
	if mayBeOlder(p.newest[owner], p.newest[other]) {
		p.skip(rule, other.Name+" may have an older task with the id of "+owner.Name+"'s, which a probe must not touch", "probe with test users who own nothing else")
		return true
	}
	p.skip(rule, "the task ended before another user could change it", "name a tool under probes.tasks that runs for a second or more")
	change := func(q request, verb string) {
		q = q.Named("%s %s %s's task", other, verb, owner)
		if acceptedInTwo(func() reply { return p.attemptOnce(other, rule, q, client.TaskID(task)) }) {
			// A worker may look for changes only as often as it tells clients to.
			interval := time.Duration(task.Get("[pollIntervalMs,pollInterval].0").Int()) * time.Millisecond
			p.Poll(min(p.Timeout, 4*p.Quiet+interval*3/2), func() bool {
				return client.TaskOf(p.Do(owner, client.TaskRequest("tasks/get", task))).Get("status").Str != task.Get("status").Str
			})
		}
		check := client.TaskRequest("tasks/get", task).Named("%s checks the task after %s %s it", owner, other, verb)
		task = client.TaskOf(p.Do(owner, check.Noted(traffic.NoteReadBack, rule, "")))
	}
	if other.Conn != nil && task.Get("inputRequests").Exists() {
		change(client.TaskRequest("tasks/update", task).With(object{"inputResponses": other.Conn.Responses(task, other)}), "answers")
	}
	if client.Running(task) {
		change(client.TaskRequest("tasks/cancel", task), "cancels")
	}
	// Her task has lasted through all this, so one of his lasts until he cancels it.
	if client.Running(task) {
		if own, ok := p.start(other, nil); ok && client.Running(own) {
			p.control(other, client.TaskRequest("tasks/cancel", own).Named("%s cancels %[1]s's task", other), "")
		}
	}
	return true
}
