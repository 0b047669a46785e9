package registry

import (
	"cmp"
	"context"
)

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
