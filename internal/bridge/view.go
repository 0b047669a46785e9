package bridge

import (
	"context"
	"encoding/json"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
)

// View is what the gateway needs of a supervisor.View, beyond its public methods.
type View interface {
	LazySource

	// Declare makes the view's session stand for a client. See [Declare].
	Declare(ctx context.Context, client Client) error

	// TaskRequest sends one request about a task. See [TaskRequest].
	TaskRequest(ctx context.Context, task commands.Task, method string, inputResponses json.RawMessage, opts ...commands.CallOption) (json.RawMessage, error)

	// AwaitListing returns when a server has listed for the view, or was found in the
	// cache. It starts the server if need be, also a lazy one.
	//
	// It gives up once the server has been starting for maxWait. Until that server has
	// listed it is then not waited for again, not even by a later runtime with the same cache.
	AwaitListing(ctx context.Context, server string, maxWait time.Duration) error

	// IsYetToList reports whether the view lacks the listing of a server that is idle, or is starting
	// and has not failed so far. A restart that drops the listing, as for the view's client, counts as a start.
	IsYetToList(server string) bool

	// Restarts returns, by server, how many attempts have followed a failure since the runtime
	// began. Unlike [commands.Status.Restarts], a count covers all instances, and outlasts them and
	// the server's entry. After hundreds of servers have been removed, theirs are added up under "".
	Restarts() map[string]int

	// TracerProvider returns the one that the runtime was built with, or nil.
	TracerProvider() trace.TracerProvider
}

// ViewOf returns the view behind a source. That must come from a supervisor.View's Source method.
func ViewOf(source hidden.Value[Source]) View { return hidden.Get(source).(View) }
