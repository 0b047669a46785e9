package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
)

// Config says what a [Registry] holds, and who may use it.
type Config struct {
	// Policy is required.
	Policy Policy
	// Operations are the application's own. They win over a tool of the same name.
	Operations []Operation
	// Source, if set, supplies servers' tools as they come and go.
	Source Source

	// OnElicitation gets the questions of policies and handlers, where the call
	// brings no handler of its own. It may answer after it has returned.
	OnElicitation func(*commands.Elicitation)
	// ResumeTTL is how long a suspended call waits. The default is 10 minutes,
	// which is also the longest that a question stays open.
	ResumeTTL time.Duration
	// MaxSuspended limits the suspended calls of one user in one scope. The default is 64.
	MaxSuspended int
	// MaxSuspendedBytes limits the memory that they hold, with the results of those
	// that have ended and are not yet resumed. The default is 128 MiB.
	MaxSuspendedBytes int
	// AppTools lets List, Inspect and Invoke reach the tools that only an MCP App's
	// page may call, for the host of such pages. Search and [Registry.Meta] never do.
	AppTools bool
	// SkipToolOutput leaves the results of servers' tools unread, for a proxy
	// whose clients check them. The application's own are always checked.
	SkipToolOutput bool

	hiddenConfig
}

// hiddenConfig is what only the gateway sets.
type hiddenConfig = hidden.Field[bridge.RegistryConfig]

// Source is the changing set of tools that a runtime, or one view of it, has.
// Get it from their Source method. The zero Source has no tools.
type Source struct{ hiddenSource }

type hiddenSource = hidden.Field[bridge.Source]

// Registry holds operations under a policy. It is safe for concurrent use.
type Registry struct {
	policy         Policy
	onElicitation  func(*commands.Elicitation)
	skipToolInput  bool
	skipToolOutput bool
	appTools       bool
	lazy           bridge.LazySource // nil unless the source is one
	catalogue      *catalogue
	suspended      suspendedCalls
	// target is the registry that this one's meta-tools work on. It is nil unless Meta made this one.
	target *Registry
}

// New checks the application's operations and compiles their schemas. Its error
// names every fault.
func New(cfg Config) (*Registry, error) {
	var faults []error
	if cfg.Policy.Authorize == nil || cfg.Policy.ScopeKey == nil {
		faults = append(faults, errors.New("a policy with Authorize and ScopeKey is required; AllowRegistered() allows everything"))
	}
	if cfg.ResumeTTL < 0 || cfg.MaxSuspended < 0 || cfg.MaxSuspendedBytes < 0 {
		faults = append(faults, errors.New("ResumeTTL, MaxSuspended and MaxSuspendedBytes must not be negative"))
	}
	own := make(map[string]*Operation, len(cfg.Operations))
	for _, given := range cfg.Operations {
		op, err := given.prepare()
		switch {
		case err != nil:
			faults = append(faults, err)
		case own[op.Name] != nil:
			faults = append(faults, fmt.Errorf("operation %q: the name is used twice", op.Name))
		default:
			own[op.Name] = op
		}
	}
	if err := errors.Join(faults...); err != nil {
		return nil, fmt.Errorf("registry: %w", err)
	}
	source := hidden.Get(cfg.Source)
	lazy, _ := source.(bridge.LazySource)
	return &Registry{
		policy:         cfg.Policy,
		onElicitation:  cfg.OnElicitation,
		skipToolInput:  hidden.Get(cfg).SkipToolInput,
		skipToolOutput: cfg.SkipToolOutput,
		appTools:       cfg.AppTools,
		lazy:           lazy,
		catalogue:      newCatalogue(own, source),
		suspended:      newSuspendedCalls(cfg),
	}, nil
}

// List returns every operation that the caller may see, by name, deferred ones included.
// It first waits, until ctx ends, for lazy servers that must start to be listed.
// Since it returns no error, a panic in the policy or the source reaches its caller.
func (r *Registry) List(ctx context.Context) []*Operation {
	r.listLazy(ctx)
	all := r.catalogue.snapshot().sorted()
	visible := make([]*Operation, 0, len(all))
	for _, op := range all {
		if r.visible(ctx, op) {
			visible = append(visible, op)
		}
	}
	return visible
}

// Inspect returns an operation's whole definition. That grants no right to run it.
// If the name is of a server that has not listed its tools, Inspect waits for that
// server as a call does, or says why it is down, as with [commands.ErrNeedsAuth].
func (r *Registry) Inspect(ctx context.Context, name string) (_ *Operation, err error) {
	defer recoverInto(&err)
	op := r.catalogue.lookup(name)
	if op == nil {
		op, err = r.awaitTool(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	if !r.visible(ctx, op) {
		return nil, unknown(name, ErrDenied)
	}
	return op, nil
}

func (r *Registry) visible(ctx context.Context, op *Operation) bool {
	if op.AppOnly && !r.appTools {
		return false
	}
	return r.policy.Authorize(ctx, Request{Action: Discover, Operation: op}) == nil
}

// forModels returns a view of r without the tools of apps' pages.
func (r *Registry) forModels() *Registry {
	view := *r
	view.appTools = false
	return &view
}

// Close cancels the calls that [Registry.Start] began, waits for them, and
// refuses further ones. A registry that never starts a call needs no Close.
func (r *Registry) Close() { r.suspended.table.Close() }
