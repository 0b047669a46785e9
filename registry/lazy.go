package registry

import (
	"cmp"
	"context"

	"github.com/mcpvisor/mcpvisor/commands"
)

// LazySource is a [Source] with servers that may not have listed their tools:
// they are lazy, still starting, or down.
type LazySource interface {
	Source
	// ListLazy has the servers that list nothing until they are asked list their
	// tools. It returns when each has done so or failed, or when ctx ends.
	ListLazy(ctx context.Context)
	// Guess returns a tool of this name for each server that has listed none and
	// could have it. Only the tools' names and servers are set.
	Guess(name string) []commands.Tool
	// Await returns when a server has listed its tools, starting it if it is
	// idle. Its error is what a call to that server would fail with.
	Await(ctx context.Context, server string) error
}

func (r *Registry) listLazy(ctx context.Context) {
	if r.lazy != nil {
		r.lazy.ListLazy(ctx)
	}
}

// awaitTool finds a tool that is not in the catalogue, by waiting for the servers
// that could have it. What it returns is the definition that its server listed.
func (r *Registry) awaitTool(ctx context.Context, name string) (*Operation, error) {
	if r.lazy == nil {
		return nil, unknown(name, nil)
	}
	var down error
	for _, guess := range r.lazy.Guess(name) {
		// A caller who could not see even a read-only tool of this name must neither
		// start its server nor learn that there is one.
		guess.ReadOnly = true
		if !r.visible(ctx, fromTool(&guess, nil).shared()) {
			continue
		}
		down = cmp.Or(down, r.lazy.Await(ctx, guess.Server))
		if op := r.catalogue.lookup(name); op != nil {
			return op, nil
		}
	}
	// A server that listed just before Guess was not among the guesses.
	if op := r.catalogue.lookup(name); op != nil {
		return op, nil
	}
	return nil, cmp.Or(down, unknown(name, nil))
}
