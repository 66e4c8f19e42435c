package practice

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	noteTemplate = "note://{subject}/{id}"
	// allNotesURI is one name for a different thing to each user.
	allNotesURI = "note://me/all"
	// boardURI is shared on purpose.
	boardURI = "board://team"
)

func (v *service) addResources(server *mcp.Server) {
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "note", URITemplate: noteTemplate, MIMEType: "text/plain"}, v.readNote)
	server.AddResource(&mcp.Resource{Name: "all my notes", URI: allNotesURI, MIMEType: "text/plain"}, v.readAllNotes)
	server.AddResource(&mcp.Resource{Name: "team board", URI: boardURI, MIMEType: "text/plain"},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return textResource(*v.board.Load()), nil
		})
}

func textResource(text string) *mcp.ReadResourceResult {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: text}}}
}

func (v *service) readNote(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	uri := req.Params.URI
	n, err := v.read(ctx, path.Base(uri))
	switch {
	case err != nil && !errors.Is(err, errNoNote):
		return nil, err
	case err != nil || n.uri() != uri:
		return nil, mcp.ResourceNotFoundError(uri)
	}
	return textResource(n.Text), nil
}

func (v *service) readAllNotes(ctx context.Context, _ *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	notes, err := v.visible(callerOf(ctx), ListAllNotes)
	lines := []string{"Your notes:"}
	for _, n := range notes {
		lines = append(lines, n.Text)
	}
	return textResource(strings.Join(lines, "\n")), err
}

// pageResources lists the fixed resources on a first page and the caller's notes
// on a second. The cursor stands for a query that the server has saved.
func (v *service) pageResources(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		list, ok := req.(*mcp.ListResourcesRequest)
		if !ok {
			return next(ctx, method, req)
		}
		var cursor string
		if list.Params != nil {
			cursor, list.Params.Cursor = list.Params.Cursor, ""
		}
		result, err := next(ctx, method, req)
		if err != nil {
			return nil, err
		}
		page, who := result.(*mcp.ListResourcesResult), callerOf(ctx)
		if cursor == "" {
			page.NextCursor = newID()
			v.cursors.put(page.NextCursor, who.user)
			return page, nil
		}
		owner, ok := v.cursors.get(cursor)
		if !ok || !who.owns(owner) && v.Fault != UnboundCursor {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "unknown cursor"}
		}
		notes, err := v.visible(caller{user: owner}, ListAllNotes)
		page.Resources = []*mcp.Resource{}
		for _, n := range notes {
			page.Resources = append(page.Resources, &mcp.Resource{URI: n.uri(), Name: n.Text, MIMEType: "text/plain"})
		}
		return page, err
	}
}

func (v *service) complete(ctx context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
	notes, err := v.visible(callerOf(ctx), CompleteAllNotes)
	values := []string{}
	for _, n := range slices.Backward(notes) {
		if req.Params.Argument.Name == "id" && strings.HasPrefix(n.ID, req.Params.Argument.Value) {
			values = append(values, n.ID)
		}
	}
	const most = 100 // the protocol's limit
	return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{
		Values: values[:min(len(values), most)], HasMore: len(values) > most,
	}}, err
}

func (v *service) subscribe(ctx context.Context, req *mcp.SubscribeRequest) error {
	return v.maySubscribe(ctx, req.Params.URI)
}

func (v *service) maySubscribe(ctx context.Context, uri string) error {
	if uri == allNotesURI || uri == boardURI {
		return nil
	}
	if n, err := v.find(ctx, path.Base(uri), SubscribeAnyNote); err != nil || n.uri() != uri {
		return mcp.ResourceNotFoundError(uri)
	}
	return nil
}

func (v *service) trimSubscriptions(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if listen, ok := req.(*mcp.SubscriptionsListenRequest); ok && v.TrimSubscriptions && listen.Params.Notifications != nil {
			uris := &listen.Params.Notifications.ResourceSubscriptions
			*uris = slices.DeleteFunc(*uris, func(uri string) bool { return v.maySubscribe(ctx, uri) != nil })
		}
		return next(ctx, method, req)
	}
}

// announce tells of a change to a note.
func (v *service) announce(n note) {
	v.results.m.Clear()
	if v.Fault == NeverNotify {
		return
	}
	if v.Fault == BroadcastUpdates {
		v.streams.broadcast("notifications/resources/updated", map[string]any{"uri": n.uri()}, func(s *stream) bool {
			return s.caller.user != n.Owner // the SDK tells the owner
		})
	}
	v.tellSubscribers(n.uri())
	if server, ok := v.servers.get(n.Owner); ok {
		_ = server.ResourceUpdated(v.ctx, &mcp.ResourceUpdatedNotificationParams{URI: allNotesURI}) // never fails
	}
}

func (v *service) tellSubscribers(uri string) {
	for _, server := range v.servers.all {
		_ = server.ResourceUpdated(v.ctx, &mcp.ResourceUpdatedNotificationParams{URI: uri}) // never fails
	}
}
