package client

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// handlers puts a server's requests to the host's code.
type handlers struct{ core *core }

// serve answers a request of the server's, in either era.
func (h *handlers) serve(ctx context.Context, method string, params json.RawMessage, from origin) (json.RawMessage, error) {
	switch relay := h.relayFor(from); {
	case method == wire.Ping:
		return json.RawMessage("{}"), nil
	case method == wire.ListRoots:
		return h.delegate(ctx, h.listRoots)
	case method == wire.Elicit:
		return h.elicit(ctx, params, from)
	case relay != nil: // sampling, or a method that only the proxy's client knows
		return h.delegate(ctx, func() (json.RawMessage, error) { return relay(ctx, method, params) })
	case method == wire.Sample && h.core.opts.Sample != nil:
		return h.delegate(ctx, func() (json.RawMessage, error) { return h.core.opts.Sample(ctx, params) })
	}
	return nil, &commands.ServerError{Code: wire.CodeMethodNotFound, Message: "the client does not support " + method}
}

// relayFor returns what passes a request on to a proxy's client, or nil.
func (h *handlers) relayFor(from origin) func(context.Context, string, json.RawMessage) (json.RawMessage, error) {
	switch {
	case from.owner == nil && h.core.opts.Untied != nil:
		return h.core.opts.Untied()
	case from.owner == nil || from.owner.relay() == nil:
		return nil
	}
	return from.owner.relay().Serve
}

// delegate has the host answer. Its errors may quote its own secrets, so the
// server gets only those that were made for it.
func (h *handlers) delegate(ctx context.Context, f func() (json.RawMessage, error)) (json.RawMessage, error) {
	if ctx.Err() != nil {
		return nil, errors.New("the call has ended")
	}
	result, err := guard.Call(ctx, h.core.log, "a handler of server requests", f)
	if err == nil && (!jsonx.IsObject(result) || !jsonx.Valid(result)) {
		err = errors.New("its answer is not a JSON object")
	}
	if _, meant := errors.AsType[*commands.ServerError](err); err != nil && !meant {
		h.core.log.Warn("the host did not answer the server's request", zap.Error(err))
		return nil, errors.New("the client could not answer the request")
	}
	return result, err
}

func (h *handlers) listRoots() (json.RawMessage, error) {
	roots := []*mcp.Root{}
	if h.core.opts.Roots != nil {
		roots = append(roots, h.core.opts.Roots()...)
	}
	return jsonx.Marshal(mcp.ListRootsResult{Roots: roots})
}

func wireError(err error) *wire.Error {
	if e, ok := errors.AsType[*commands.ServerError](err); ok {
		return &wire.Error{Code: e.Code, Message: e.Message, Data: e.Data}
	}
	return &wire.Error{Code: wire.CodeInternalError, Message: err.Error()}
}
