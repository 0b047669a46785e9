package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// core is what all parts of a session share: its settings, connection, clock and lifetime.
type core struct {
	entry  atomic.Pointer[config.Server]
	agreed atomic.Pointer[protocol]
	opts   Options
	log    *zap.Logger
	born   time.Time
	lastID atomic.Int64

	// conn is set before dialled, and a server can speak before either.
	conn    transport.Conn
	dialled atomic.Bool

	usable  context.Context // ends, with the cause, when the session takes no more calls
	lose    context.CancelCauseFunc
	life    context.Context // ends when the connection has
	endLife context.CancelFunc
	// onPanic ends the session after a panic in its own code.
	onPanic func(error)

	spawning   sync.Mutex // orders the start of a goroutine and the wait for all
	stopped    bool
	goroutines sync.WaitGroup
}

// firstID keeps our request ids apart from a server's own, which matters when
// one logs the messages that it receives to stdout.
const firstID = 1_000_000

func newCore(server config.Server, opts Options) *core {
	c := &core{opts: opts, log: opts.Logger, born: time.Now()}
	c.entry.Store(&server)
	c.agreed.Store(new(protocol))
	c.lastID.Store(firstID)
	c.usable, c.lose = context.WithCancelCause(context.Background())
	c.life, c.endLife = context.WithCancel(context.Background())
	return c
}

// server returns the entry in force, with its defaults.
func (c *core) server() *config.Server { return c.entry.Load() }

// protocol returns the outcome of the handshake, which is zero until then.
func (c *core) protocol() *protocol { return c.agreed.Load() }

// now is the session's clock, which is cheaper to read and store than a time.Time.
func (c *core) now() time.Duration { return time.Since(c.born) }

func (c *core) isLost() bool { return c.usable.Err() != nil }

// unavailable is the reason given to calls once the session is lost.
func (c *core) unavailable() error {
	cause := context.Cause(c.usable)
	if errors.Is(cause, commands.ErrUnavailable) {
		return cause
	}
	return fmt.Errorf("%w: %w", commands.ErrUnavailable, cause)
}

// contain runs the session's own code, and ends the session if that panics.
func (c *core) contain(f func()) {
	if err := guard.Run(c.log, "the session", f); err != nil {
		c.onPanic(err)
	}
}

// spawn runs f on a goroutine that Close waits for. It reports false if the session has ended.
func (c *core) spawn(f func()) bool {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	if !c.stopped {
		c.goroutines.Go(func() { c.contain(f) })
	}
	return !c.stopped
}

// goroutineLimit counts the goroutines of one purpose, so that no purpose can use up another's.
type goroutineLimit struct{ running atomic.Int32 }

// spawnWithin is spawn that also refuses if most goroutines already run under limit.
func (c *core) spawnWithin(limit *goroutineLimit, most int32, f func()) bool {
	hasRoom := limit.running.Add(1) <= most
	started := hasRoom && c.spawn(func() {
		defer limit.running.Add(-1)
		f()
	})
	if !started {
		limit.running.Add(-1)
	}
	return started
}

func (c *core) stopSpawning() {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	c.stopped = true
}

// post sends a notification or a reply. One that is lost has no caller to tell.
func (c *core) post(m wire.Message) {
	ctx, cancel := context.WithTimeout(c.life, c.server().Timeouts.Start)
	defer cancel()
	if err := c.conn.Post(ctx, m); err != nil && c.life.Err() == nil {
		c.log.Debug("a message was not delivered", zap.String("error", c.printable(err.Error())))
	}
}

// mask hides secrets in a server's text, and all of it if the host's function panics.
func (c *core) mask(line string) string {
	if c.opts.Mask == nil {
		return line
	}
	masked := "***"
	_ = guard.Run(c.log, "the mask", func() { masked = c.opts.Mask(line) })
	return masked
}

func (c *core) printable(line string) string { return text.Line(text.Cut(c.mask(line), 2048)) }

func (c *core) serverError(e *wire.Error) *commands.ServerError {
	masked := &commands.ServerError{Code: e.Code, Message: c.mask(e.Message)}
	if data := []byte(c.mask(string(e.Data))); jsonx.Valid(data) {
		masked.Data = data
	}
	return masked
}
