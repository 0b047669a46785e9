package transport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// Conn is a connection to one server. It is safe for concurrent use.
type Conn interface {
	// Send starts a request on its way. It neither blocks nor calls the Receiver.
	Send(*Request)
	// Recall gives up on a request, and reports whether the server may have got
	// it. After Receiver.Ended it can tell the most.
	Recall(*Request) (sent bool)
	// Post sends a notification, or a reply to a request of the server's.
	Post(context.Context, jsonrpc.Message) error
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
	Receive(*Message)
	// Failed says that a request will get no reply. The error matches
	// commands.ErrNotSent if it provably did not arrive. The id is 0 if a reply
	// was lost and its request cannot be told.
	Failed(id int64, err error)
	// Noise is output that is not a message.
	Noise([]byte)
	// Doubt says that the server may be gone.
	Doubt()
	// Missed says that notifications may have been lost.
	Missed()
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
	// Params is a JSON object on one line.
	Params json.RawMessage
	// Crowded says that other requests are in flight, so more may follow at once.
	Crowded bool
	// Probe says that the request only asks for a sign of life.
	Probe bool

	// For HTTP: the name in a tools/call, the context given to Options.Headers, and further headers.
	Tool   string
	Caller context.Context
	Header http.Header

	end      int64 // stdio: the stream's length once this is written; 0 while queued
	exchange *exchange
}

// Authorizer supplies bearer tokens.
type Authorizer interface {
	// Token returns the token to send, or "".
	Token(context.Context) (string, error)
	// Rejected is told of a 401 or 403, and returns nil if a better token is ready.
	Rejected(ctx context.Context, token string, resp *http.Response) error
}

// Factory makes an in-memory server. Its context ends when that server is stopped.
type Factory func(context.Context, config.Server) (*mcp.Server, error)

// Options are what a connection needs beside the server's entry. All are optional.
type Options struct {
	Logger *zap.Logger

	// Env looks up the host's variables for a child, and Stderr gets its lines.
	Env    func(string) (string, bool)
	Stderr func(line string)

	HTTPClient *http.Client
	// Headers adds headers to each HTTP request, from its caller's context.
	Headers func(context.Context) (http.Header, error)
	// Authorizer is used for requests that have no Authorization header.
	Authorizer Authorizer

	Factory Factory
}

// Errors of dialling.
var (
	// ErrHopeless marks a failure that trying again cannot mend.
	ErrHopeless = errors.New("cannot start")
	// ErrWrongTransport means that the URL may speak the other HTTP transport.
	ErrWrongTransport = errors.New("the URL does not speak this transport")
)

var errClosed = errors.New("the connection was closed")

// Dial connects to a server. ctx bounds the dialling only.
func Dial(ctx context.Context, server config.Server, opts Options, r Receiver) (Conn, error) {
	server = server.WithDefaults()
	if opts.Logger == nil {
		opts.Logger = zap.NewNop()
	}
	switch server.Transport {
	case config.Stdio:
		return dialStdio(server, opts, r)
	case config.HTTP:
		return dialStreamable(ctx, server, opts, r)
	case config.SSE:
		return dialSSE(ctx, server, opts, r)
	case config.InMemory:
		return dialMemory(ctx, server, opts, r)
	}
	return nil, fmt.Errorf("%w: unknown transport %q", ErrHopeless, server.Transport)
}

func (r *Request) sdk() *jsonrpc.Request {
	id, _ := jsonrpc.MakeID(float64(r.ID)) // a float64 is always an id, and ours are far below 2^53
	return &jsonrpc.Request{ID: id, Method: r.Method, Params: r.Params}
}

func tooLarge(limit int) error {
	return fmt.Errorf("%w: the reply is over the limit of %d bytes", commands.ErrTooLarge, limit)
}

func notSent(reason error) error { return fmt.Errorf("%w: %w", commands.ErrNotSent, reason) }
