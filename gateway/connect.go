package gateway

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/internal/version"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Connect returns a go-sdk session on a [*supervisor.Runtime] or a [*supervisor.View], for
// helpers that take one. It has all the view's servers as one, and needs no socket.
//
// A request of the session is one of the view's, with the same instances, logins and
// middleware. Questions go where the view's go. Each call gets opts, such as
// [commands.OnProgress] and [commands.OnElicitation], and the values of ctx.
// Only the entries' limits hold, no result is cut, and a failure names its cause.
//
// ctx bounds only the connecting. Close waits for the calls in flight, and leaves the
// view and its instances as they are. The session also ends with the view or the runtime.
func Connect(ctx context.Context, view interface {
	Owner() commands.Owner
	Session(id string) *supervisor.View
}, opts ...commands.CallOption,
) (*mcp.ClientSession, error) {
	owner := view.Owner()
	host := &hostClient{view: view.Session(owner.Session), options: opts}
	// With no servers this changes nothing, and fails if the view can take no commands.
	if err := host.view.AssumeLost(ctx); err != nil {
		return nil, fmt.Errorf("gateway: connecting: %w", err)
	}
	// The runtime's own view would otherwise make calls for any owner that ctx names.
	life := commands.WithOwner(context.WithoutCancel(ctx), owner)
	transport, err := host.serve(life)
	if err != nil {
		return nil, err
	}

	client := mcp.NewClient(&mcp.Implementation{Name: "mcpvisor", Version: version.String()}, nil)
	// In a legacy session a call keeps running while the host is asked a question.
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: wire.LastLegacy})
	if err != nil {
		_ = transport.Writer.Close()
		return nil, fmt.Errorf("gateway: connecting: %w", err)
	}
	return session, nil
}

// hostClient is the client of [Connect], which is the host itself. It has a gateway of its own.
// Unlike other clients it borrows a view: the gateway neither declares a client there nor ends it.
type hostClient struct {
	view    *supervisor.View
	options []commands.CallOption
}

// hostSettings lift the limits that protect a gateway from its callers. A listing waits for
// each server's first attempt, because a helper lists once and never hears of later tools.
var hostSettings = Settings{
	StartWait:      Duration(24 * time.Hour),
	MaxBodyBytes:   math.MaxInt / 4,
	MaxConcurrent:  math.MaxInt32,
	MaxResultBytes: -1,
}

// serve starts the client's gateway, which runs until the transport is closed or the view ends.
func (h *hostClient) serve(ctx context.Context) (*mcp.IOTransport, error) {
	s := &Server{log: zap.NewNop(), host: h, loginOptions: Logins{Store: oauth.NewMemoryStore()}}
	if err := s.start(ctx, nil, h.view, Config{Settings: hostSettings}); err != nil {
		return nil, err
	}

	fromClient, toGateway := io.Pipe()
	fromGateway, toClient := io.Pipe()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_ = s.ServeSession(s.life, "", fromClient, toClient) // a pipe fails only when the client has closed
		fromClient.Close()
		toClient.Close()
		s.Close()
	}()
	stop := func() {
		s.cancel()
		fromGateway.Close()
		<-gone
	}
	return &mcp.IOTransport{Reader: fromGateway, Writer: stoppingWriter{toGateway, stop}, MaxLineLength: -1}, nil
}

// stoppingWriter lets the session's Close wait until its gateway is gone.
type stoppingWriter struct {
	io.Writer
	stop func()
}

func (w stoppingWriter) Close() error {
	w.stop()
	return nil
}

// callOption sets no relay, so that the runtime treats the call as it does the host's own.
func (h *hostClient) callOption(r *request) commands.CallOption {
	return func(o *commands.CallOptions) {
		o.Caller = r.questionScope()
		o.Meta = adapt.UnrelatedMeta(r.Params.Meta.ForServers)
		for _, option := range h.options {
			option(o)
		}
	}
}
