package practice

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// user is who owns things.
type user struct{ Issuer, Subject string }

// caller is a user, with the token that she came with.
type caller struct {
	user
	token, scope string
	audience     []string
	// guest marks a caller with no token, whom only OptionalLogin lets in.
	guest bool
}

// owns is the owner check. Like many, it applies only to those who logged in.
func (c caller) owns(owner user) bool { return c.guest || c.user == owner }

// service is the state behind every transport.
type service struct {
	Options
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
	schemas *mcp.SchemaCache

	notes   *store
	streams *streams
	deputy  *deputy
	tasks   taskStore
	board   atomic.Pointer[string]
	// drafts and states are by the handle or requestState that was issued.
	drafts, states table[string, owned]
	cursors        table[string, user]
	results        table[string, mcp.Result]
	running        table[*mcp.CallToolRequest, context.Context]
	recent         table[user, string]
	newest         atomic.Pointer[mcp.ServerSession]

	// The SDK tells every subscriber of a URI, and note://me/all is a different
	// thing for each user, so each user gets an SDK server of her own.
	making  sync.Mutex
	servers table[user, *mcp.Server]
}

// owned is a user's text behind a handle.
type owned struct {
	owner user
	text  string
}

func newService(o Options) *service {
	v := &service{Options: o, schemas: mcp.NewSchemaCache()}
	v.ctx, v.cancel = context.WithCancel(context.Background())
	v.notes = &store{changed: v.announce}
	v.streams = &streams{fault: o.Fault, done: v.ctx.Done()}
	v.deputy = newDeputy(o)
	v.board.Store(new("Nothing has been posted yet."))
	if o.HealthCheck > 0 {
		v.every(o.HealthCheck, func() error { return v.deputy.checkHealth(v.ctx) })
	}
	return v
}

// every repeats job in the background. A failure waits for the next turn.
func (v *service) every(interval time.Duration, job func() error) {
	v.working.Go(func() {
		for pause(v.ctx, interval) == nil {
			_ = job()
		}
	})
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *service) close() {
	v.cancel()
	for _, server := range v.servers.all {
		for session := range server.Sessions() {
			_ = session.Close()
		}
	}
	v.working.Wait()
	v.deputy.close()
}

func (v *service) serverFor(c caller) *mcp.Server {
	v.making.Lock()
	defer v.making.Unlock()
	if server, ok := v.servers.get(c.user); ok {
		return server
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "practice-notes", Version: "1.0.0"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{string(v.Era)},
		SchemaCache:               v.schemas,
		Capabilities:              v.capabilities(),
		CompletionHandler:         v.complete,
		SubscribeHandler:          v.subscribe,
		UnsubscribeHandler:        func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		SetCacheable:              v.setCacheScope,
	})
	v.addNoteTools(server)
	v.addResources(server)
	v.addConversationTools(server)
	v.addOrderTool(server)
	v.addTasks(server)
	server.AddReceivingMiddleware(v.identify(c), v.debugRequests, v.cacheResults, v.pageResources, v.trimSubscriptions, v.runAsTask)
	v.servers.put(c.user, server)
	return server
}

func (v *service) capabilities() *mcp.ServerCapabilities {
	can := &mcp.ServerCapabilities{Logging: &mcp.LoggingCapabilities{}} //nolint:staticcheck // logging is deprecated, but servers use it
	if v.Era == Modern {
		can.Extensions = map[string]any{tasksExtension: map[string]any{}}
	}
	return can
}

type callerKey struct{}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

// identify gives each handler its caller, and stops it when the service closes.
func (v *service) identify(local caller) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			who := local
			// A session's context is that of the request that opened it. Only
			// Streamable HTTP says who sent each later message.
			if opener, ok := ctx.Value(streamKey{}).(*stream); ok {
				who = opener.caller
			}
			if extra := req.GetExtra(); extra != nil && extra.TokenInfo != nil {
				own := extra.TokenInfo.Extra[streamExtra].(*stream)
				who = own.caller
				if method == "tools/call" {
					v.streams.await(own)
				}
			}
			if method == "initialize" {
				v.newest.Store(req.GetSession().(*mcp.ServerSession))
			}
			ctx, cancel := context.WithCancel(context.WithValue(ctx, callerKey{}, who))
			defer cancel()
			defer context.AfterFunc(v.ctx, cancel)()
			return next(ctx, method, req)
		}
	}
}

func newID() string { return strings.ToLower(rand.Text()) }

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
