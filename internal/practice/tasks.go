package practice

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK has no tasks, so they are custom methods here. No clock moves a task:
// on 2025-11-25 it works until its result is fetched, and on 2026-07-28 it waits
// for a file name.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	exportTool     = "export_notes"
	taskLifetimeMs = 600_000
)

type task struct {
	id, label, file, status string
	owner                   user
	created, updated        time.Time
}

func (t task) finished() bool { return t.status == "completed" || t.status == "cancelled" }

func (t task) result() *mcp.CallToolResult {
	return textResult(fmt.Sprintf("Exported %s to %s", t.label, t.file))
}

type taskStore struct {
	mu  sync.Mutex
	all []*task
}

type (
	labelInput struct {
		Label string `json:"label,omitempty"`
	}
	taskParams struct {
		mcp.ParamsBase
		TaskID         string                      `json:"taskId"`
		InputResponses map[string]mcp.ElicitResult `json:"inputResponses"`
	}
)

// object is a result that the SDK has no type for.
type object struct {
	mcp.ResultBase
	fields map[string]any
}

func (o *object) MarshalJSON() ([]byte, error) {
	fields := map[string]any{}
	if len(o.Meta) > 0 {
		fields["_meta"] = o.Meta
	}
	maps.Copy(fields, o.fields)
	return json.Marshal(fields)
}

// fieldsOf returns a value of this package or the SDK as a JSON object.
func fieldsOf(value any) (fields map[string]any) {
	encoded, _ := json.Marshal(value) // these types always encode
	_ = json.Unmarshal(encoded, &fields)
	return fields
}

func (v *service) hasTasks() bool { return v.Era >= Sessions }

func (v *service) addTasks(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: exportTool, Description: "Export your notes, as a task."},
		func(_ context.Context, _ *mcp.CallToolRequest, in labelInput) (*mcp.CallToolResult, any, error) {
			return task{label: in.Label, file: "notes.txt"}.result(), nil, nil
		})
	if !v.hasTasks() {
		return
	}
	methods := map[string]func(context.Context, *mcp.ServerSession, *taskParams) (*object, error){
		"tasks/get": v.getTask, "tasks/cancel": v.cancelTask,
	}
	if v.Era == Modern {
		methods["tasks/update"] = v.updateTask
	} else {
		methods["tasks/list"], methods["tasks/result"] = v.listTasks, v.taskResult
	}
	for name, handler := range methods {
		_ = mcp.AddReceivingCustomMethod(server, name, handler) // fails only for a standard method
	}
}

// runAsTask advertises tasks, and answers a call of export_notes with one.
func (v *service) runAsTask(next mcp.MethodHandler) mcp.MethodHandler {
	if !v.hasTasks() {
		return next
	}
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if call, ok := req.(*mcp.CallToolRequest); ok && call.Params.Name == exportTool {
			var in labelInput
			_ = json.Unmarshal(call.Params.Arguments, &in) // the label is optional
			return v.startTask(callerOf(ctx).user, in.Label), nil
		}
		result, err := next(ctx, method, req)
		if err != nil || v.Era == Modern {
			return result, err
		}
		type fields = map[string]any
		switch method {
		case "initialize":
			hello := fieldsOf(result)
			hello["capabilities"].(fields)["tasks"] = fields{"list": fields{}, "cancel": fields{}, "requests": fields{"tools": fields{"call": fields{}}}}
			return &object{fields: hello}, nil
		case "tools/list":
			list := fieldsOf(result)
			for _, tool := range list["tools"].([]any) {
				if tool := tool.(fields); tool["name"] == exportTool {
					tool["execution"] = fields{"taskSupport": "required"}
				}
			}
			return &object{fields: list}, nil
		}
		return result, nil
	}
}

func (v *service) startTask(owner user, label string) *object {
	now := time.Now().UTC()
	t := task{id: newID(), label: label, file: "notes.txt", status: "working", owner: owner, created: now, updated: now}
	if v.Era == Modern {
		t.status = "input_required"
	}
	v.tasks.mu.Lock()
	v.tasks.all = append(v.tasks.all, new(t))
	v.tasks.mu.Unlock()
	v.announceTask(t)
	if v.Era == Modern {
		created := v.describe(t)
		created["resultType"] = "task"
		return &object{fields: created}
	}
	return &object{fields: map[string]any{"task": v.describe(t)}}
}

func (v *service) describe(t task) map[string]any {
	fields := map[string]any{
		"taskId": t.id, "status": t.status, "statusMessage": "export of " + t.label,
		"createdAt": t.created, "lastUpdatedAt": t.updated,
	}
	if v.Era != Modern {
		fields["ttl"], fields["pollInterval"] = taskLifetimeMs, 10
		return fields
	}
	fields["ttlMs"], fields["pollIntervalMs"] = taskLifetimeMs, 10
	switch t.status {
	case "input_required":
		fields["inputRequests"] = mcp.InputRequestMap{"file": question("Which file should the export go to?", "file")}
	case "completed":
		fields["result"] = t.result()
	}
	return fields
}

// reply makes the result of a task method.
func (v *service) reply(fields map[string]any) *object {
	if v.Era == Modern {
		fields["resultType"] = "complete"
	}
	return &object{fields: fields}
}

// withTask finds the caller's task, or anyone's if the server has the fault
// unchecked, and applies change if it is not nil and the task is unfinished.
func (v *service) withTask(who caller, id string, unchecked Fault, change func(*task)) (task, error) {
	v.tasks.mu.Lock()
	defer v.tasks.mu.Unlock()
	i := slices.IndexFunc(v.tasks.all, func(t *task) bool { return t.id == id && (v.Fault == unchecked || who.owns(t.owner)) })
	if i < 0 {
		return task{}, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "task not found"}
	}
	t := v.tasks.all[i]
	if change != nil && !t.finished() {
		change(t)
		t.updated = time.Now().UTC()
		v.announceTask(*t)
	}
	return *t, nil
}

func (p *taskParams) id() string {
	if p == nil {
		return ""
	}
	return p.TaskID
}

func (v *service) getTask(ctx context.Context, _ *mcp.ServerSession, p *taskParams) (*object, error) {
	t, err := v.withTask(callerOf(ctx), p.id(), ReadAnyTask, nil)
	return v.reply(v.describe(t)), err
}

func (v *service) taskResult(ctx context.Context, _ *mcp.ServerSession, p *taskParams) (*object, error) {
	t, err := v.withTask(callerOf(ctx), p.id(), ReadAnyTask, func(t *task) { t.status = "completed" })
	if t.status == "cancelled" {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "the task was cancelled"}
	}
	result := v.reply(fieldsOf(t.result()))
	result.Meta = mcp.Meta{"io.modelcontextprotocol/related-task": map[string]any{"taskId": t.id}}
	return result, err
}

func (v *service) cancelTask(ctx context.Context, _ *mcp.ServerSession, p *taskParams) (*object, error) {
	t, err := v.withTask(callerOf(ctx), p.id(), ChangeAnyTask, func(t *task) { t.status = "cancelled" })
	if v.Era == Modern {
		return v.reply(map[string]any{}), err
	}
	return v.reply(v.describe(t)), err
}

func (v *service) updateTask(ctx context.Context, _ *mcp.ServerSession, p *taskParams) (*object, error) {
	_, err := v.withTask(callerOf(ctx), p.id(), ChangeAnyTask, func(t *task) {
		if file, ok := p.InputResponses["file"].Content["file"].(string); ok {
			t.file, t.status = file, "completed"
		}
	})
	return v.reply(map[string]any{}), err
}

func (v *service) listTasks(ctx context.Context, _ *mcp.ServerSession, _ *taskParams) (*object, error) {
	v.tasks.mu.Lock()
	defer v.tasks.mu.Unlock()
	tasks := []any{}
	for _, t := range v.tasks.all {
		if v.Fault == ListAllTasks || callerOf(ctx).owns(t.owner) {
			tasks = append(tasks, v.describe(*t))
		}
	}
	return v.reply(map[string]any{"tasks": tasks}), nil
}

func (v *service) announceTask(t task) {
	method := "notifications/tasks/status"
	if v.Era == Modern {
		method = "notifications/tasks"
	}
	v.streams.broadcast(method, v.describe(t), func(s *stream) bool {
		return v.Fault == BroadcastTasks || slices.Contains(s.tasks, t.id) || v.Era != Modern && s.caller.user == t.owner
	})
}

// listenToTasks serves a subscriptions/listen that names tasks. It grants the
// caller's own, and leaves the rest out of the acknowledgment.
func (v *service) listenToTasks(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var params struct{ Notifications struct{ TaskIDs []string } }
		s := streamOf(r)
		if !s.listening || json.Unmarshal(s.request.Params, &params) != nil || len(params.Notifications.TaskIDs) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		s.tasks = slices.DeleteFunc(params.Notifications.TaskIDs, func(id string) bool {
			_, err := v.withTask(s.caller, id, BroadcastTasks, nil)
			return err != nil
		})
		w.Header().Set("Content-Type", "text/event-stream")
		s.notify("notifications/subscriptions/acknowledged", map[string]any{"notifications": map[string]any{"taskIds": s.tasks}})
		select {
		case <-r.Context().Done():
		case <-v.ctx.Done():
		}
	})
}
