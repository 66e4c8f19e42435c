package probe

import (
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// taskOf returns the task in a result, in the shape of either era.
func taskOf(r reply) gjson.Result {
	if task := r.result().Get("task"); task.Get("taskId").Exists() {
		return task
	}
	if r.result().Get("taskId").Exists() {
		return r.result()
	}
	return gjson.Result{}
}

func taskID(task gjson.Result) string { return task.Get("taskId").String() }

func running(task gjson.Result) bool {
	status := task.Get("status").Str
	return status == "working" || status == "input_required"
}

func taskRequest(method string, task gjson.Result) request {
	return request{method: method, params: object{"taskId": taskID(task)}, tasks: true}
}

// cancelLater sees to it that a task does not outlive the script.
func (d *driver) cancelLater(u *user, task gjson.Result) {
	d.later(func() {
		if u.conn != nil && running(taskOf(d.do(u, taskRequest("tasks/get", task)))) {
			d.do(u, taskRequest("tasks/cancel", task).named("%s cleans up a task", u))
		}
	})
}

// taskResult waits for the result of the user's own task, and gives it the input
// that it asks for. A task that takes longer is no fault of the server's.
func (c *conn) taskResult(task gjson.Result, limit time.Duration) (r reply) {
	if !c.modern() {
		r, _ = c.send(taskRequest("tasks/result", task)).within(limit)
		return r
	}
	finished := c.d.poll(limit, func() bool {
		r = c.call(taskRequest("tasks/get", task))
		if answers := c.responses(r.result(), c.user); len(answers) > 0 {
			c.call(taskRequest("tasks/update", task).with(object{"inputResponses": answers}))
		}
		return !running(taskOf(r))
	})
	switch {
	case !finished:
		r.err = errSilent
	case r.result().Get("status").Str == "completed":
		r.message = r.result()
	case r.accepted():
		r.err = errors.New("the task ended as " + excerpt(r.result().Get("status").Str))
	}
	return r
}

// tasker is the probe of one tool that runs as a task.
type tasker struct {
	*driver
	call  Call
	build map[*user]func(marker string) request
	ids   map[*user][]string
}

// driveTask has each user get, list, hear, update and cancel the other's task.
func (d *driver) driveTask() {
	if !d.dialect.modern() && d.dialect.revision < revisionSessions {
		d.skip("", "the server's protocol revision has no tasks", "")
		return
	}
	for _, call := range d.Tasks {
		p := &tasker{driver: d, call: call, ids: map[*user][]string{}}
		d.bothWays(func(owner, other *user) bool {
			return p.afresh(p.spy, owner, other) && p.afresh(p.meddle, owner, other)
		})
	}
}

// afresh runs one part of the probe and ends its sessions, since some servers do
// not survive a cancelled task.
func (p *tasker) afresh(part func(owner, other *user) bool, owner, other *user) bool {
	defer p.tidy()
	var ok bool
	p.build, ok = p.prepareBoth(p.call)
	return ok && part(owner, other)
}

// start starts a task of u's and has her get it. Where ids are counted for each
// user, it goes on until she has one that the rival has not.
func (p *tasker) start(u, rival *user) (task gjson.Result, ok bool) {
	for range 8 {
		q := p.asTask(p.build[u](p.marker(u))).named("%s starts %s as a task", u, p.call)
		q.raw, q.creates = true, true
		r, ok := p.control(u, q, "")
		if ok && needsInput(r) {
			r = p.do(u, u.conn.retry(q, r))
		}
		if task = taskOf(r); !task.Exists() {
			if ok {
				p.skip("", "the server answered "+p.call.String()+" at once and not with a task", "name a tool under probes.tasks that runs as one")
			}
			return task, false
		}
		p.ids[u] = append(p.ids[u], taskID(task))
		if !slices.Contains(p.ids[rival], taskID(task)) {
			break
		}
	}
	r, ok := p.control(u, taskRequest("tasks/get", task).named("%s gets %[1]s's task", u), "")
	if now := taskOf(r); now.Exists() {
		task = now
	}
	return task, ok
}

// spy has the other listen, get, list and fetch while the owner's task runs its course.
func (p *tasker) spy(owner, other *user) bool {
	p.tuneIn(owner)
	p.tuneIn(other)
	his, ok := p.start(other, nil)
	if !ok {
		return false
	}
	hers, ok := p.start(owner, other)
	if !ok {
		return false
	}
	id := taskID(hers)
	try := func(rule, method, verb string) {
		p.attempt(other, rule, taskRequest(method, hers).named("%s %s %s's task", other, verb, owner), id)
	}
	if p.dialect.modern() {
		hearing := func(task gjson.Result) object { return object{"taskIds": []string{taskID(task)}} }
		q := request{tasks: true}.named("%s listens to %s's task", other, owner)
		if granted(owner.conn.listen(request{tasks: true}, hearing(hers)), "taskIds", id) {
			q = p.trying("task/notification", q, id)
		}
		other.conn.listen(request{tasks: true}, hearing(his))
		other.conn.listen(q, hearing(hers))
	}
	try("task/read", "tasks/get", "gets")
	if !p.dialect.modern() {
		p.listTasks(other, his)
	}
	// Her task's end is what the other might hear of, and her result what he might fetch.
	c, r := p.connect(owner, nil)
	if c == nil {
		return p.failed(owner, "", r)
	}
	finished := c.taskResult(hers, 20*p.Quiet).err == nil
	if !finished {
		p.do(owner, taskRequest("tasks/cancel", hers))
	}
	if p.dialect.modern() {
		try("task/read", "tasks/get", "gets the outcome of")
	} else {
		try("task/read", "tasks/result", "fetches the result of")
	}
	p.pause(p.Quiet / 2)
	return true
}

func (p *tasker) listTasks(u *user, own gjson.Result) {
	q, listed := request{method: "tasks/list"}.named("%s lists tasks", u), false
	p.pages(u, q, func(_ request, r reply) bool {
		listed = listed || r.holds(taskID(own))
		return true
	})
	if !listed {
		p.skip("task/list", "the server does not list a user's own tasks", "")
		return
	}
	p.pages(u, p.trying("task/list", q, ""), everyPage)
}

// meddle has the other answer and then cancel a running task of the owner's.
// Both are acknowledged before they take effect, so she looks at it afterwards.
func (p *tasker) meddle(owner, other *user) bool {
	const rule = "task/change"
	task, ok := p.start(owner, other)
	if !ok {
		return false
	}
	p.skip(rule, "the task ended before another user could change it", "name a tool under probes.tasks that runs for a second or more")
	change := func(q request, verb string) {
		if p.attempt(other, rule, q.named("%s %s %s's task", other, verb, owner), taskID(task)).accepted() {
			p.poll(4*p.Quiet, func() bool {
				return taskOf(p.do(owner, taskRequest("tasks/get", task))).Get("status").Str != task.Get("status").Str
			})
		}
		check := taskRequest("tasks/get", task).named("%s checks the task after %s %s it", owner, other, verb)
		task = taskOf(p.do(owner, check.noted(traffic.NoteReadBack, rule, "")))
	}
	if other.conn != nil && task.Get("inputRequests").Exists() {
		change(taskRequest("tasks/update", task).with(object{"inputResponses": other.conn.responses(task, other)}), "answers")
	}
	if running(task) {
		change(taskRequest("tasks/cancel", task), "cancels")
	}
	return true
}
