package transport

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// custom is a host's own mcp.Transport. Nothing is known of what lies behind it,
// so a request counts as sent from the moment that Write is called.
//
// Each request is written on a goroutine of its own, because a Write may last as
// long as its call, as that of go-sdk's HTTP client does.
type custom struct {
	conn     mcp.Connection
	receiver Receiver
	limit    func() int
	log      *zap.Logger

	life    context.Context // what the host's code gets; ends when the connection is closed
	endLife context.CancelFunc
	ending  sync.Once
	// running counts the goroutines that are in the host's code.
	running sync.WaitGroup

	mu     sync.Mutex
	closed bool
	// unanswered has the function that ends the context of each request's Write.
	unanswered map[int64]context.CancelFunc
}

func dialCustom(ctx context.Context, s config.Server, opts Options, r Receiver) (Conn, error) {
	c := &custom{receiver: r, limit: opts.MessageLimit, log: opts.Logger, unanswered: map[int64]context.CancelFunc{}}
	c.life, c.endLife = context.WithCancel(context.Background())

	// Buffered, for a Connect that returns after ctx has ended.
	connected := make(chan error, 1)
	c.running.Go(func() {
		err := c.contain(func() error { return c.connect(s, opts) })
		connected <- err
		if err == nil {
			c.serve()
		}
	})
	var err error
	select {
	case err = <-connected:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		c.endLife()
		return nil, err
	}
	return c, nil
}

func (c *custom) connect(s config.Server, opts Options) error {
	t, err := opts.Transport(c.life, s)
	if err != nil {
		return err
	}
	if t == nil {
		return errors.New("the host returned no transport")
	}
	c.conn, err = t.Connect(c.life)
	return err
}

// contain runs the host's code. A panic there becomes its error.
func (c *custom) contain(f func() error) error { return contain(c.log, "the host's transport", f) }

// serve reads the host's connection, and closes it when life ends.
func (c *custom) serve() {
	c.running.Go(func() { c.end(c.contain(c.read)) })
	<-c.life.Done()
	_ = c.contain(func() error { return c.conn.Close() }) // the session is over whatever it says
}

// read delivers messages, and returns why no more come.
func (c *custom) read() error {
	for {
		m, err := c.conn.Read(c.life)
		if err != nil {
			return fmt.Errorf("the host's transport has ended: %w", err)
		}
		id := replyID(m)
		if reply, ok := m.(*jsonrpc.Response); ok && len(reply.Result) > 0 && !jsonx.Valid(reply.Result) {
			c.receiver.Failed(id, errMalformed)
		} else if err := deliverSDK(m, 0, c.limit(), c.receiver); err != nil {
			c.receiver.Noise([]byte(err.Error()))
		}
		c.release(id)
	}
}

func (c *custom) Send(r *Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	ctx, cancel := context.WithCancel(c.life)
	c.unanswered[r.ID] = cancel
	c.running.Go(func() { c.write(ctx, r) })
}

func (c *custom) write(ctx context.Context, r *Request) {
	c.mu.Lock()
	wanted := ctx.Err() == nil
	r.handedOver = wanted
	c.mu.Unlock()
	if !wanted {
		return
	}
	err := c.contain(func() error { return c.conn.Write(ctx, r.toSDK()) })
	if err == nil || ctx.Err() != nil {
		return
	}
	c.release(r.ID)
	c.receiver.Failed(r.ID, callerr.WithoutNotSent(err))
	if errors.Is(err, mcp.ErrConnectionClosed) || errors.Is(err, mcp.ErrSessionMissing) {
		c.end(err)
	} else {
		c.receiver.ProbeNow()
	}
}

// release ends the context of a request's Write. One that has not begun never will.
func (c *custom) release(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.unanswered[id]; cancel != nil {
		cancel()
		delete(c.unanswered, id)
	}
}

func (c *custom) Recall(r *Request) (sent bool) {
	c.release(r.ID)
	c.mu.Lock()
	defer c.mu.Unlock()
	return r.handedOver
}

func (c *custom) Post(ctx context.Context, m Message) error {
	converted, err := toSDK(m)
	if err != nil {
		return err
	}
	_, err = guard.Call(ctx, c.log, "the host's transport", func() (struct{}, error) {
		return struct{}{}, c.conn.Write(ctx, converted)
	})
	return err
}

func (c *custom) Unread(*Request) bool { return false }

func (c *custom) Negotiated(string) {}

func (c *custom) PID() int { return 0 }

func (c *custom) Close(grace time.Duration) {
	c.end(errClosed)
	gone := make(chan struct{})
	go func() {
		c.running.Wait()
		close(gone)
	}()
	select {
	case <-gone:
	case <-time.After(grace): // the host's code ignores its context, and cannot be killed
	}
}

func (c *custom) end(cause error) {
	c.ending.Do(func() {
		c.mu.Lock()
		c.closed = true
		c.mu.Unlock()
		c.endLife()
		c.receiver.Ended(cause)
	})
}
