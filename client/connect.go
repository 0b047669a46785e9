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
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// errDiedOnDiscover marks the end of a process that had read server/discover.
var errDiedOnDiscover = errors.New("the server ended after server/discover")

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
	var err error
	if opts.Extensions, err = checkExtensions(opts.Extensions); err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrHopeless, err)
	}

	version := server.Protocol
	// In memory the legacy era is the better one: go-sdk serves a call in half the
	// time, and a handler can also ask its questions directly.
	if version == "" && (opts.Legacy || runsOnSDK(&server, &opts)) {
		version = wire.LastLegacy
	}
	s, err := connect(ctx, server, opts, version)
	_, refused := errors.AsType[*commands.ServerError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return s, err
	case errors.Is(err, errDiedOnDiscover) && server.Protocol == "":
		return connect(ctx, server, opts, wire.LastLegacy)
	case refused && version != server.Protocol:
		return connect(ctx, server, opts, "")
	case errors.Is(err, transport.ErrWrongTransport):
		first := server.Transport
		server.Transport = config.SSE
		if first == config.SSE {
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

// runsOnSDK reports whether the server is a go-sdk server in this process.
func runsOnSDK(server *config.Server, opts *Options) bool {
	return server.Transport == config.InMemory && opts.Transport == nil
}

func connect(ctx context.Context, server config.Server, opts Options, version string) (*Session, error) {
	if server.Transport == config.SSE {
		version = cmp.Or(version, wire.LastLegacy) // the modern era has no SSE transport
	}
	s := newSession(server, opts)
	opts.MessageLimit = func() int { return s.core.server().Limits.MessageBytes }
	conn, err := transport.Dial(ctx, server, opts.Options, (*receiver)(s))
	if err != nil {
		s.end(err)
		return nil, err
	}
	s.core.conn = conn
	s.core.dialled.Store(true)

	h := handshake{session: s, client: describe(&opts)}
	info, err := h.run(ctx, version)
	if err != nil {
		s.Abort(err)
		return nil, err
	}
	s.begin(info, h.client)
	if !s.core.protocol().modern {
		// A server that refuses this notification shows whether it works at the listing.
		_ = conn.Post(ctx, wire.Message{Method: wire.Initialized, Params: []byte("{}")})
	}
	return s, nil
}

// begin puts the outcome of the handshake in force, and starts the watchdog.
func (s *Session) begin(info mcp.InitializeResult, client clientDescription) {
	agreed := &protocol{
		version: info.ProtocolVersion, modern: wire.IsModern(info.ProtocolVersion), server: info,
		identity: member(wire.MetaVersion, info.ProtocolVersion), capabilities: client.capabilities, logLevel: s.core.opts.LogLevel,
	}
	// go-sdk in memory remembers the optional name from server/discover, and is slow to decode it.
	if !runsOnSDK(s.core.server(), &s.core.opts) {
		agreed.identity = fmt.Appendf(agreed.identity, ",%q:%s", wire.MetaClientInfo, client.info)
	}
	s.core.conn.Negotiated(agreed.version)
	s.core.agreed.Store(agreed)
	s.prober.setSilence(s.core.server().Timeouts.Probe)
}
