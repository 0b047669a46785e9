package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// memory is a go-sdk server in this process. Messages cross without framing.
type memory struct {
	receiver Receiver
	limit    func() int
	cancel   context.CancelFunc // the factory's context
	stopped  chan struct{}      // closed when the server's handlers have returned
	end      sync.Once
	queue    *queue.Queue[jsonrpc.Message] // what the server has yet to read
}

type viaKey struct{}

func dialMemory(ctx context.Context, s config.Server, opts Options, r Receiver) (Conn, error) {
	if opts.Factory == nil {
		return nil, fmt.Errorf("%w: no in-memory server is registered as %q", ErrHopeless, s.Name)
	}
	life, cancel := context.WithCancel(context.Background())
	c := &memory{receiver: r, limit: opts.MessageLimit, cancel: cancel, stopped: make(chan struct{}), queue: queue.New[jsonrpc.Message]()}

	server, err := guard.Call(ctx, opts.Logger, "the factory", func() (*mcp.Server, error) { return opts.Factory(life, s) })
	if err == nil && server == nil {
		err = errors.New("the factory returned no server")
	}
	var session *mcp.ServerSession
	if err == nil {
		err = contain(opts.Logger, "the server", func() (err error) {
			server.AddReceivingMiddleware(containPanics(opts.Logger))
			session, err = server.Connect(life, serverEnd{c}, nil)
			return err
		})
	}
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		_ = session.Wait()
		close(c.stopped)
	}()
	return c, nil
}

// containPanics turns a handler's panic into an error for its call, since go-sdk
// recovers nothing, and marks what the handler sends with its request.
func containPanics(log *zap.Logger) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
			if method != wire.Listen {
				ctx = context.WithValue(ctx, viaKey{}, req.GetID().Raw())
			}
			if panicked := guard.Run(log, "the handler", func() { result, err = next(ctx, method, req) }); panicked != nil {
				return nil, panicked
			}
			return result, err
		}
	}
}

func (c *memory) Send(r *Request) { r.handedOver = c.queue.Put(r.toSDK()) }

func (c *memory) Post(_ context.Context, m Message) error {
	decoded, err := toSDK(m)
	if err == nil {
		c.queue.Put(decoded)
	}
	return err
}

func (c *memory) Recall(r *Request) (sent bool) {
	isRecalled := func(m jsonrpc.Message) bool {
		queued, ok := m.(*jsonrpc.Request)
		return ok && queued.ID.Raw() == r.ID
	}
	// A request that came after the closing never entered the queue.
	sent = r.handedOver
	c.queue.Edit(func(waiting []jsonrpc.Message, _ bool) []jsonrpc.Message {
		sent = sent && !slices.ContainsFunc(waiting, isRecalled)
		return slices.DeleteFunc(waiting, isRecalled)
	})
	return sent
}

func (c *memory) Unread(*Request) bool { return false }

func (c *memory) Negotiated(string) {}

func (c *memory) PID() int { return 0 }

func (c *memory) Close(grace time.Duration) {
	c.shut(errClosed)
	select {
	case <-c.stopped:
	case <-time.After(grace): // a handler ignores its context, and cannot be killed
	}
}

func (c *memory) shut(cause error) {
	c.end.Do(func() {
		c.queue.Close()
		c.cancel()
		c.receiver.Ended(cause)
	})
}

// serverEnd is the server's side of the connection.
type serverEnd struct{ c *memory }

func (e serverEnd) Connect(context.Context) (mcp.Connection, error) { return e, nil }

func (e serverEnd) SessionID() string { return "" }

func (e serverEnd) Read(context.Context) (jsonrpc.Message, error) {
	// What waits at the closing stays in the queue, where Recall finds that it was not sent.
	for !e.c.queue.Closed() {
		if m, ok := e.c.queue.Take(); ok {
			return m, nil
		}
		<-e.c.queue.Ready()
	}
	return nil, io.EOF
}

func (e serverEnd) Write(ctx context.Context, m jsonrpc.Message) error {
	via, _ := ctx.Value(viaKey{}).(int64)
	return deliverSDK(m, via, e.c.limit(), e.c.receiver)
}

func (e serverEnd) Close() error {
	// go-sdk calls this under its lock, and Ended leads to the caller's replies.
	go e.c.shut(errors.New("the in-memory server closed its session"))
	return nil
}
