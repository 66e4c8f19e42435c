package client

import (
	"errors"
	"time"

	"github.com/tidwall/gjson"
)

// TaskOf returns the task in a result, in the shape of either era.
func TaskOf(r Reply) gjson.Result {
	if task := r.Result().Get("task"); task.Get("taskId").Exists() {
		return task
	}
	if r.Result().Get("taskId").Exists() {
		return r.Result()
	}
	return gjson.Result{}
}

// TaskID returns a task's id.
func TaskID(task gjson.Result) string { return task.Get("taskId").String() }

// Running reports whether a task has not ended yet.
func Running(task gjson.Result) bool {
	status := task.Get("status").Str
	return status == "working" || status == "input_required"
}

// TaskRequest returns a request about a task, such as tasks/get.
func TaskRequest(method string, task gjson.Result) Request {
	return Request{Method: method, Params: Object{"taskId": TaskID(task)}, Tasks: true}
}

// cancelLater sees to it that a task does not outlive the script.
func (cl *Client) cancelLater(u *User, task gjson.Result) {
	cl.Later(func() {
		if u.Conn != nil && Running(TaskOf(cl.Do(u, TaskRequest("tasks/get", task)))) {
			cl.Do(u, TaskRequest("tasks/cancel", task).Named("%s cleans up a task", u))
		}
	})
}

// TaskResult waits for the result of the user's own task, and gives it the input
// that it asks for. A task that takes longer is no fault of the server's.
func (c *Conn) TaskResult(task gjson.Result, limit time.Duration) (r Reply) {
	if !c.Modern() {
		r, _ = c.Send(TaskRequest("tasks/result", task)).Within(limit)
		return r
	}
	finished := c.client.Poll(limit, func() bool {
		r = c.Call(TaskRequest("tasks/get", task))
		if answers := c.Responses(r.Result(), c.User); len(answers) > 0 {
			c.Call(TaskRequest("tasks/update", task).With(Object{"inputResponses": answers}))
		}
		return !Running(TaskOf(r))
	})
	switch {
	case !finished:
		r.Err = errSilent
	case r.Result().Get("status").Str == "completed":
		r.Message = r.Result()
	case r.Accepted():
		r.Err = errors.New("the task ended as " + Excerpt(r.Result().Get("status").Str))
	}
	return r
}
