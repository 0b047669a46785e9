package gateway

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How a legacy server gets a modern client's roots. Such a client announces no change, and over
// HTTP nothing tells it from its user's other clients. So it is asked before each call.

// rootsStatePrefix begins the requestState with which it is asked.
const rootsStatePrefix = "mcpvisor-roots1."

var errWhoseRoots = serve.InvalidParams("your clients have different roots, and this method cannot ask which are meant: use stdio, or a legacy session")

// rootsRound returns the result that asks r's client for its roots, or none if the
// call can go on. If r has the answer, its view becomes the one with those roots.
func (cs *clients) rootsRound(ctx context.Context, r *request) (asking serverResult, err error) {
	ownState := rootsStatePrefix + r.stateStem()
	isAnswer := r.Params.RequestState == ownState
	switch {
	case isAnswer && r.answer() != nil:
		return serverResult{}, cs.takeRoots(ctx, r)
	case r.resumesParkedCall(), !isAnswer && !r.mayGoToLegacyServer():
		return serverResult{}, nil
	case r.Method == wire.CallTool, r.Method == wire.GetPrompt, r.Method == wire.ReadResource:
		question := wire.InputRequest{Method: wire.ListRoots, Params: json.RawMessage("{}")}
		return resultThatAsks(question, ownState), nil
	case r.Session == nil && cs.views.byRoots.hasSeveral(r.Caller.User): // the protocol lets no other method ask
		return serverResult{}, notStartedError{errWhoseRoots}
	}
	return serverResult{}, nil
}

func (cs *clients) takeRoots(ctx context.Context, r *request) error {
	roots := readRoots(r.answer())
	r.Params.RequestState, r.Params.InputResponses = "", nil
	if r.Session == nil {
		owner, displaced, err := cs.views.byRoots.ownerFor(r.Caller.User, roots)
		if err != nil {
			return notStartedError{err}
		}
		cs.views.endUnused(displaced)
		r.view = cs.views.of(owner)
	}
	if err := cs.declare(ctx, r, roots); err != nil {
		return notStartedError{err}
	}
	return nil
}

// mayGoToLegacyServer is false for a call to a modern server, which asks for roots itself.
func (r *request) mayGoToLegacyServer() bool {
	return slices.ContainsFunc(r.possibleServers(), func(status commands.Status) bool {
		if status.Protocol == "" {
			return !r.isRetry() // only a modern server can have asked for a retry
		}
		return !wire.IsModern(status.Protocol)
	})
}

func (r *request) possibleServers() (statuses []commands.Status) {
	var servers []string
	if t := r.target.Load(); t != nil {
		servers = []string{t.server}
	} else if r.Method != wire.ReadResource {
		return nil // the gateway answers it
	} else if at, found := r.locate(r.Params.URI); found {
		servers = []string{at.server}
	} else if index := r.view.resources.get(r.profile); index != nil {
		servers = index.serversOf(r.Params.URI)
	} else {
		return r.reachedServers()
	}
	for _, server := range servers {
		status, _ := r.view.Status(server)
		statuses = append(statuses, status)
	}
	return statuses
}
