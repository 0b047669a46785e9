package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/errorkind"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/proc"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Message is a JSON-RPC message, in its sender's bytes.
type Message = wire.Message

// Conn is a connection to one server. It is safe for concurrent use.
type Conn interface {
	// Send starts a request on its way. It neither blocks nor calls the Receiver.
	Send(*Request)
	// Recall gives up on a request, and reports whether the server may have got
	// it. If not, it never will. After Receiver.Ended it can tell the most.
	Recall(*Request) (sent bool)
	// Unread reports that the server has certainly not read a request yet.
	Unread(*Request) bool
	// Post sends a notification, or a reply to a request of the server's.
	Post(context.Context, Message) error
	// Negotiated tells the connection the protocol version that was agreed on.
	Negotiated(version string)
	// Close ends the connection, allowing the server grace for each step of
	// stopping, and returns after Receiver.Ended. It can be repeated.
	Close(grace time.Duration)
	// PID returns the id of the child process, or 0.
	PID() int
}

// Receiver gets what comes of a connection. Its methods are called
// concurrently and must not block.
type Receiver interface {
	// Receive gets a message, whose bytes it may keep. via is the id of the
	// request that caused it, or 0 if the transport cannot tell.
	Receive(m Message, via int64)
	// Failed says that a request will get no reply. The error matches
	// commands.ErrNotSent if it provably did not arrive. The id is 0 if a reply
	// was lost and its request cannot be told.
	Failed(id int64, err error)
	// Noise is output that is not a message.
	Noise([]byte)
	// ProbeNow says that the server may be gone.
	ProbeNow()
	// MissedNotifications says that some may have been lost.
	MissedNotifications()
	// Stale says that new requests need a new connection. Those under way still
	// get their own outcomes.
	Stale(error)
	// Ended is called once, when nothing more will come.
	Ended(error)
}

// Request is a request of ours.
type Request struct {
	ID     int64
	Method string
	// Params is a JSON object.
	Params json.RawMessage
	// MoreMayFollow says that other requests are in flight, so that it pays to
	// wait a moment and write several at once.
	MoreMayFollow bool

	// The rest is for HTTP.

	// Version is the protocol version to name. It is empty for initialize.
	Version string
	// Name is the tool, prompt or resource that the request is about, if any.
	Name string
	// Session, if set, is the id of another connection's session, to send the request in.
	// If the server has forgotten that, the request fails with [ErrSessionExpired].
	Session string
	// Header holds the arguments that are repeated in headers.
	Header http.Header
	// Caller is the context of the host's call, which Options.Headers gets. It is
	// nil for a request of our own.
	Caller context.Context
	// Harmless says that the server runs no tool for the request, so that a second
	// run costs nothing. Probe says that it only asks for a sign of life.
	Harmless, Probe bool

	end        int64        // stdio: the stream's length once this is written; 0 while queued
	http       *httpRequest // HTTP
	handedOver bool         // in memory: it was queued; a host's transport: Write was called
}

// Authorizer supplies bearer tokens.
type Authorizer interface {
	// Token returns the token to send, or "".
	Token(context.Context) (string, error)
	// Rejected is told of a response that asks for a better token, and returns nil if one is ready.
	Rejected(ctx context.Context, token string, resp *http.Response) error
}

// Factory makes an in-memory server. Its context ends when that server is stopped.
type Factory func(context.Context, config.Server) (*mcp.Server, error)

// Options are what a connection needs beside the server's entry. All are optional.
type Options struct {
	Logger *zap.Logger
	// MessageLimit gives the size of the largest message, if that can change. By default it is the entry's.
	MessageLimit func() int

	// Env looks up the host's variables for a child, and Stderr gets its lines.
	Env     func(string) (string, bool)
	Stderr  func(line string)
	Process ProcessOptions
	// Spared gets each program that outlives a child on purpose, before Receiver.Ended.
	// The function that comes with it reports whether it still runs.
	Spared func(p commands.Process, running func() bool)
	// Launched, which may be nil, gets a child before the handshake, so that the supervisor can measure it.
	Launched func(*proc.Process)

	HTTPClient *http.Client
	// Headers adds headers to each HTTP request, from its caller's context.
	Headers func(context.Context) (http.Header, error)
	// Authorizer is used for requests that have no Authorization header.
	Authorizer Authorizer

	// An in-memory entry is served by Transport if that is set, and else by Factory.
	// The context of either ends when the connection is closed.
	Factory   Factory
	Transport func(context.Context, config.Server) (mcp.Transport, error)
}

var (
	// ErrHopeless marks a failure to dial that trying again cannot mend.
	ErrHopeless = errorkind.New("hopeless", "cannot start")
	// ErrWrongTransport means that the URL may speak the other HTTP transport.
	ErrWrongTransport = errors.New("the URL does not speak this transport")
	// ErrSessionExpired means that the server has forgotten our session.
	ErrSessionExpired = errors.New("the server has forgotten the session")

	errClosed = errors.New("the connection was closed")
)

// Dial connects to a server. ctx bounds the dialling only.
func Dial(ctx context.Context, server config.Server, opts Options, r Receiver) (Conn, error) {
	server = server.WithDefaults()
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	if opts.MessageLimit == nil {
		limit := server.Limits.MessageBytes
		opts.MessageLimit = func() int { return limit }
	}
	switch server.Transport {
	case config.Stdio:
		return dialStdio(server, opts, r)
	case config.HTTP:
		return dialStreamable(server, opts, r)
	case config.SSE:
		return dialSSE(ctx, server, opts, r)
	case config.InMemory:
		if opts.Transport != nil {
			return dialCustom(ctx, server, opts, r)
		}
		return dialMemory(ctx, server, opts, r)
	}
	return nil, fmt.Errorf("%w: unknown transport %q", ErrHopeless, server.Transport)
}

func tooLarge(limit int) error {
	return fmt.Errorf("%w: the reply is over the limit of %d bytes", commands.ErrTooLarge, limit)
}

// contain runs f, and returns a panic in it as its error.
func contain(log *zap.Logger, what string, f func() error) (err error) {
	panicked := guard.Run(log, what, func() { err = f() })
	return cmp.Or(panicked, err)
}
