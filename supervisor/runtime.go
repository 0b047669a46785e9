package supervisor

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/thejerf/suture/v4"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/pace"
)

// Runtime is a set of supervised servers. As a [View] it is one user with one
// session, and so has one instance of each. It is safe for concurrent use.
type Runtime struct {
	View

	settings
	// hostHasStore says that the token store is not just ours, in memory.
	hostHasStore bool
	sources      *sources
	cache        *cache
	telemetry    *telemetry // nil unless asked for
	mcpClient    *http.Client
	currentRoots atomic.Pointer[rootSet]

	tree      *suture.Supervisor
	manager   *manager
	board     *board
	roster    roster
	meter     meter
	pacer     *pace.Pacer
	commands  chan commands.McpCommand
	questions openQuestions

	// wrappedCall is a call through the middleware, or nil if there is none.
	wrappedCall registry.CallFunc

	stopLog func()

	forced context.Context // ends when Close is called
	force  context.CancelCauseFunc
	done   chan struct{}
}

// Commands returns the command channel. It is unbuffered: a completed send means
// that the command will get exactly one reply. Select on [Runtime.Done] while
// sending. Closing the channel closes the runtime.
func (rt *Runtime) Commands() chan<- commands.McpCommand { return rt.commands }

// Done is closed when the runtime has closed and its servers are gone.
func (rt *Runtime) Done() <-chan struct{} { return rt.done }

// Shutdown refuses new commands, stops restarting servers, lets the calls that
// were taken finish, and closes. If ctx ends first, it closes at once and
// returns ctx's error.
func (rt *Runtime) Shutdown(ctx context.Context) error {
	rt.manager.mail.Put(shutdownMsg{})
	select {
	case <-rt.done:
		return nil
	case <-ctx.Done():
		_ = rt.Close()
		return ctx.Err()
	}
}

// Close fails the calls in flight and stops all servers at once. It returns
// when their processes are gone, and can be repeated. The error is always nil.
func (rt *Runtime) Close() error {
	rt.force(commands.ErrClosed)
	<-rt.done
	return nil
}
