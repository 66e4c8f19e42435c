package practice

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// setCacheScope marks what differs by user as private. The SDK calls everything
// public unless it is told otherwise.
func (v *service) setCacheScope(_ context.Context, req mcp.Request, c *mcp.Cacheable) {
	switch req.(type) {
	case *mcp.ReadResourceRequest, *mcp.ListResourcesRequest:
		if v.Fault == PublicCacheScope {
			c.TTLMs = 60_000
		} else {
			c.CacheScope = "private"
		}
	}
}

// cacheResults is the SharedResultCache fault. It sits in front of the owner
// checks, and any change to a note empties it.
func (v *service) cacheResults(next mcp.MethodHandler) mcp.MethodHandler {
	if v.Fault != SharedResultCache {
		return next
	}
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		key := cacheKey(req)
		if key == "" {
			return next(ctx, method, req)
		}
		if cached, ok := v.results.get(key); ok {
			return copyResult(cached), nil
		}
		result, err := next(ctx, method, req)
		if call, ok := result.(*mcp.CallToolResult); err == nil && (!ok || !call.IsError) {
			v.results.put(key, copyResult(result))
		}
		return result, err
	}
}

// cacheKey names a read; it is empty for any other request.
func cacheKey(req mcp.Request) string {
	switch req := req.(type) {
	case *mcp.ReadResourceRequest:
		return req.Params.URI
	case *mcp.CallToolRequest:
		if name := req.Params.Name; name == "get_note" || name == "list_notes" {
			var in idInput
			_ = json.Unmarshal(req.Params.Arguments, &in) // the tool reports bad arguments
			return name + " " + in.ID
		}
	}
	return ""
}

// copyResult keeps the cache apart from the SDK, which writes to what it sends.
func copyResult(result mcp.Result) mcp.Result {
	switch r := result.(type) {
	case *mcp.CallToolResult:
		result = new(*r)
	case *mcp.ReadResourceResult:
		result = new(*r)
	}
	result.SetMeta(maps.Clone(result.GetMeta()))
	return result
}
