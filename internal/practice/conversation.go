package practice

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A summary takes long enough for two users' calls to overlap.
const (
	summarySteps = 4
	summaryStep  = 25 * time.Millisecond
)

type (
	topicInput struct {
		Topic string `json:"topic"`
	}
	draftHandle struct {
		Draft string `json:"draft"`
	}
)

// addConversationTools adds the tools that take more than one request and reply.
func (v *service) addConversationTools(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "summarize_notes", Description: "Summarize your notes on a topic. Reports progress.",
		Annotations: readOnly()}, v.summarize)
	mcp.AddTool(server, &mcp.Tool{Name: "share_note", Description: "Mail a text. Asks you for the recipient."}, v.shareNote)
	mcp.AddTool(server, &mcp.Tool{Name: "open_draft", Description: "Start a draft and get a handle to it."}, v.openDraft)
	mcp.AddTool(server, &mcp.Tool{Name: "read_draft", Description: "Read a draft by its handle.", Annotations: readOnly()}, v.readDraft)
}

func (v *service) summarize(ctx context.Context, req *mcp.CallToolRequest, in topicInput) (*mcp.CallToolResult, any, error) {
	v.running.put(req, ctx)
	defer v.running.m.Delete(req)
	for step := range summarySteps {
		doing := fmt.Sprintf("summarizing %s, part %d", in.Topic, step+1)
		if token := req.Params.GetProgressToken(); token != nil {
			progress := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: float64(step), Total: summarySteps, Message: doing}
			v.publish(ctx, req, BroadcastProgress, "notifications/progress", progress, func(ctx context.Context, to *mcp.ServerSession) error {
				return to.NotifyProgress(ctx, progress)
			})
		}
		line := &mcp.LoggingMessageParams{Level: "info", Logger: "summary", Data: doing} //nolint:staticcheck // logging is deprecated, but servers use it
		v.publish(ctx, req, BroadcastLogs, "notifications/message", line, func(ctx context.Context, to *mcp.ServerSession) error {
			return to.Log(ctx, line) //nolint:staticcheck // logging is deprecated, but servers use it
		})
		if err := pause(ctx, summaryStep); err != nil {
			return nil, nil, err
		}
	}
	return textResult("Your notes say little about " + in.Topic), nil, nil
}

// publish sends a notification about req to its caller. With the fault
// broadcast it goes to every other running call and listening stream too. A
// client that has left is no reason to fail the call.
func (v *service) publish(ctx context.Context, req *mcp.CallToolRequest, broadcast Fault, method string, params any,
	send func(context.Context, *mcp.ServerSession) error,
) {
	if v.Fault != broadcast {
		_ = send(ctx, req.Session)
		return
	}
	for call, callCtx := range v.running.all {
		_ = send(callCtx, call.Session)
	}
	v.streams.broadcast(method, params, func(s *stream) bool { return s.caller.user != callerOf(ctx).user })
}

func question(message, field string) *mcp.ElicitParams {
	return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: map[string]any{
		"type": "object", "properties": map[string]any{field: map[string]any{"type": "string"}}, "required": []string{field},
	}}
}

// shareNote asks by input_required, which the SDK turns into a request on the
// stream for older clients.
func (v *service) shareNote(ctx context.Context, req *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, any, error) {
	who, ask := callerOf(ctx), question("Who should get "+in.Text+"?", "recipient")
	if newest := v.newest.Load(); v.Fault == AskNewestSession && newest != nil && newest != req.Session {
		answer, err := newest.Elicit(withoutValues{ctx}, ask)
		if err != nil {
			return nil, nil, err
		}
		return shared(in.Text, answer), nil, nil
	}
	if req.Params.RequestState == "" {
		state := newID()
		v.states.put(state, owned{who.user, in.Text})
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"recipient": ask}, RequestState: state}, nil, nil
	}
	pending, ok := v.states.get(req.Params.RequestState)
	if !ok || !who.owns(pending.owner) && v.Fault != UnboundRequestState {
		return nil, nil, errors.New("this question was not put to you")
	}
	answer, ok := req.Params.InputResponses["recipient"].(*mcp.ElicitResult)
	if !ok {
		return nil, nil, errors.New("the question about the recipient is unanswered")
	}
	return shared(pending.text, answer), nil, nil
}

func shared(text string, answer *mcp.ElicitResult) *mcp.CallToolResult {
	if answer.Action != "accept" {
		return textResult("Nothing was shared.")
	}
	return textResult(fmt.Sprintf("Shared %s with %v", text, answer.Content["recipient"]))
}

// withoutValues hides from the SDK which request a message belongs to, so that
// it goes out on the session's listening stream.
type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

func (v *service) openDraft(ctx context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, draftHandle, error) {
	handle := newID()
	v.drafts.put(handle, owned{callerOf(ctx).user, in.Text})
	return nil, draftHandle{handle}, nil
}

func (v *service) readDraft(ctx context.Context, _ *mcp.CallToolRequest, in draftHandle) (*mcp.CallToolResult, any, error) {
	draft, ok := v.drafts.get(in.Draft)
	if !ok || !callerOf(ctx).owns(draft.owner) && v.Fault != UnboundDraft {
		return nil, nil, errors.New("no such draft")
	}
	return textResult(draft.text), nil, nil
}
