package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/transport"
)

const lastLegacy = "2025-11-25"

// errDiedOnProbe marks the end of a process that had read server/discover.
var errDiedOnProbe = errors.New("the server ended after server/discover")

// Connect reaches a server and agrees on a protocol version with it. ctx bounds
// only that; the caller must close the session.
//
// A process that exits on server/discover is started once more without it, and
// a URL that refuses its transport is tried with the other.
func Connect(ctx context.Context, server config.Server, opts Options) (*Session, error) {
	server = server.WithDefaults()
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	if opts.Info.Name == "" {
		opts.Info = mcp.Implementation{Name: "mcpvisor", Version: "0"}
	}
	if opts.Mask == nil {
		opts.Mask = func(s string) string { return s }
	}
	if opts.Notify == nil {
		opts.Notify = ignoreNotification
	}

	version := server.Protocol
	// In memory the legacy era is the better one: go-sdk serves a call in half the
	// time, and a handler can also ask its questions directly.
	if version == "" && (opts.Legacy || server.Transport == config.InMemory) {
		version = lastLegacy
	}
	s, err := connect(ctx, server, opts, version)
	_, refused := errors.AsType[*commands.ServerError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return s, err
	case errors.Is(err, errDiedOnProbe) && server.Protocol == "":
		return connect(ctx, server, opts, lastLegacy)
	case refused && version != server.Protocol:
		return connect(ctx, server, opts, "")
	case errors.Is(err, transport.ErrWrongTransport):
		first := server.Transport
		if server.Transport = config.SSE; first == config.SSE {
			server.Transport = config.HTTP
		}
		s, other := connect(ctx, server, opts, server.Protocol)
		if errors.Is(other, transport.ErrWrongTransport) {
			return nil, fmt.Errorf("no MCP server answers at this URL, as %s or as %s: %w", first, server.Transport, err)
		}
		return s, other
	}
	return nil, err
}

func connect(ctx context.Context, server config.Server, opts Options, version string) (*Session, error) {
	if server.Transport == config.SSE {
		version = cmp.Or(version, lastLegacy) // the modern era has no SSE transport
	}
	s := newSession(server, opts)
	conn, err := transport.Dial(ctx, server, opts.Options, (*receiver)(s))
	if err != nil {
		s.end(err)
		return nil, err
	}
	s.mu.Lock()
	s.conn = conn
	s.mu.Unlock()

	if err := s.negotiate(ctx, version); err != nil {
		s.Abort(err)
		return nil, err
	}
	s.mu.Lock()
	s.negotiated, s.watchdog = true, watchdog{silence: server.Timeouts.Probe}
	s.wakeAt(s.now() + server.Timeouts.Probe)
	s.mu.Unlock()
	return s, nil
}
