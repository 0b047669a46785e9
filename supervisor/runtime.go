package supervisor

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/thejerf/suture/v4"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Runtime is a set of supervised servers. It is safe for concurrent use.
type Runtime struct {
	settings
	sources      *sources
	cache        *cache
	telemetry    *telemetry // nil unless asked for
	mcpClient    *http.Client
	currentRoots atomic.Pointer[[]*mcp.Root]

	tree      *suture.Supervisor
	manager   *manager
	board     *board
	roster    roster
	questions questions
	commands  chan commands.McpCommand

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

// Tools returns the tools of all enabled servers, sorted by name. A tool stays
// listed while its server restarts or fails.
func (rt *Runtime) Tools() []commands.Tool { return rt.board.tools() }

// Tool returns the tool with this name.
func (rt *Runtime) Tool(name string) (commands.Tool, bool) { return rt.board.tool(name) }

// Prompts returns the prompts of all enabled servers, sorted by name.
func (rt *Runtime) Prompts() []commands.Prompt { return rt.board.prompts() }

// Instructions returns the instructions of the servers that have any, sorted by server.
func (rt *Runtime) Instructions() []commands.Instructions { return rt.board.instructions() }

// Statuses returns every server's status, sorted by server.
func (rt *Runtime) Statuses() []commands.Status { return rt.board.statuses() }

// Status returns the status of the server with this name.
func (rt *Runtime) Status(server string) (commands.Status, bool) { return rt.board.status(server) }

// Wait returns when the named servers, or all, have finished their first
// attempt, whatever came of it. Disabled and idle servers have none to finish.
func (rt *Runtime) Wait(ctx context.Context, servers ...string) error {
	rows, err := rt.board.named(servers)
	if err != nil {
		return err
	}
	for _, r := range rows {
		select {
		case <-r.tried.done:
		case <-ctx.Done():
			return fmt.Errorf("waiting for server %q: %w", r.name, ctx.Err())
		}
	}
	return nil
}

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
