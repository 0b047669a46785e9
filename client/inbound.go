package client

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxInbound bounds a server's open questions and sampling requests; further ones are refused.
	maxInbound = 256
)

var errWithdrawn = errors.New("the server withdrew its request")

// inbound is an open request of a legacy server.
type inbound struct {
	cancel   context.CancelCauseFunc
	suspects int // calls that may have caused it and have not ended
}

func (in *inbound) release() {
	if in.suspects--; in.suspects == 0 {
		in.cancel(nil)
	}
}

func (s *Session) onRequest(m wire.Message, via int64) {
	id := string(m.ID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.calls[wire.NumericID(m.ID)]; s.conn == nil || s.inbound[id] != nil || (c != nil && c.Method == m.Method) {
		return // unanswerable, a repeat, or the server's log of our own request
	}
	ctx, cancel := context.WithCancelCause(s.life)
	in := &inbound{cancel: cancel}
	var from origin
	if m.Method == wire.Elicit || m.Method == wire.Sample {
		if from = s.trace(via); from.orphan || len(s.inbound) >= maxInbound {
			cancel(nil)
		}
	}
	resume := s.pause(from.suspects)
	done := func() {
		cancel(nil)
		resume()
		delete(s.inbound, id)
		for _, c := range from.suspects {
			c.inbound = slices.DeleteFunc(c.inbound, func(other *inbound) bool { return other == in })
		}
	}
	s.inbound[id], in.suspects = in, len(from.suspects)
	for _, c := range from.suspects {
		c.inbound = append(c.inbound, in)
	}

	if !s.spawn(func() {
		result, err := s.serve(ctx, m.Method, m.Params, from)
		s.mu.Lock()
		done()
		s.mu.Unlock()
		if errors.Is(context.Cause(ctx), errWithdrawn) {
			return
		}
		if err != nil {
			s.post(wire.Message{ID: m.ID, Error: wireError(err)})
		} else {
			s.post(wire.Message{ID: m.ID, Result: result})
		}
	}) {
		done()
	}
}

// onCancelled acts on the end of a server's request or, in the modern era, of one of our subscriptions.
func (s *Session) onCancelled(id json.RawMessage) {
	s.mu.Lock()
	in, c := s.inbound[string(id)], s.calls[wire.NumericID(id)]
	s.mu.Unlock()
	if in != nil {
		in.cancel(errWithdrawn)
	} else if c != nil && c.standing != nil {
		s.finish(c, json.RawMessage("{}"), nil)
	}
}

// serve answers a request of the server's, in either era.
func (s *Session) serve(ctx context.Context, method string, params json.RawMessage, from origin) (json.RawMessage, error) {
	switch relay := from.relay(); {
	case method == wire.Ping:
		return json.RawMessage("{}"), nil
	case method == wire.ListRoots:
		roots := []*mcp.Root{}
		if s.opts.Roots != nil {
			roots = append(roots, s.opts.Roots()...)
		}
		return jsonx.Marshal(mcp.ListRootsResult{Roots: roots})
	case method == wire.Elicit:
		return s.elicit(ctx, params, from)
	case method == wire.Sample && relay != nil:
		return s.delegate(ctx, func() (json.RawMessage, error) { return relay(ctx, method, params) })
	case method == wire.Sample && s.opts.Sample != nil:
		return s.delegate(ctx, func() (json.RawMessage, error) { return s.opts.Sample(ctx, params) })
	}
	return nil, &commands.ServerError{Code: wire.CodeMethodNotFound, Message: "the client does not support " + method}
}

func (o origin) relay() func(context.Context, string, json.RawMessage) (json.RawMessage, error) {
	if o.owner == nil || o.owner.Options.Relay == nil {
		return nil
	}
	return o.owner.Options.Relay.Serve
}

// delegate has the host answer. Its errors may quote its own secrets, so the
// server gets only those that were made for it.
func (s *Session) delegate(ctx context.Context, f func() (json.RawMessage, error)) (json.RawMessage, error) {
	if ctx.Err() != nil {
		return nil, errors.New("the call has ended")
	}
	result, err := guard.Call(ctx, s.log, "a handler of server requests", f)
	if err == nil && (!jsonx.IsObject(result) || !jsonx.Valid(result)) {
		err = errors.New("its answer is not a JSON object")
	}
	if _, meant := errors.AsType[*commands.ServerError](err); err != nil && !meant {
		s.log.Warn("the host did not answer the server's request", zap.Error(err))
		return nil, errors.New("the client could not answer the request")
	}
	return result, err
}
