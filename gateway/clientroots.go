package gateway

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How the gateway learns a legacy client's roots. It asks for them itself, because they decide which instances fit the session.

const (
	// rootsWait is how long requests wait for a legacy client's answer. One within rootsLife still counts.
	rootsWait = 2 * time.Second
	rootsLife = time.Minute
	// maxRootsBytes bounds an answer, which the runtime holds for the session.
	maxRootsBytes = 64 << 10
)

// clientRoots knows whether the runtime has a client's present roots.
type clientRoots struct {
	// current says that a legacy client has been asked since its last change, and need not be waited for.
	current atomic.Bool

	mu      sync.Mutex
	changes int
	asked   chan struct{} // nil unless it has been asked since; closed when requests stop waiting
}

func (cr *clientRoots) areCurrent() bool { return cr.current.Load() }

func (cr *clientRoots) markChanged() {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	cr.changes++
	cr.asked = nil
	cr.current.Store(false)
}

// awaitRoots asks on r's own stream if the session has no other.
func (cs *clients) awaitRoots(ctx context.Context, r *request) {
	ask := r.Ask
	if r.Session.HasStream() {
		ask = r.Session.Ask
	}
	select {
	case <-cs.askRoots(r.Session.Context(), r.view, ask):
	case <-ctx.Done():
	}
}

// askRoots asks a legacy client unless it has been. The channel is closed when requests may go on.
func (cs *clients) askRoots(life context.Context, v *view, ask askClient) <-chan struct{} {
	cr := &v.client.roots
	cr.mu.Lock()
	defer cr.mu.Unlock()
	if cr.asked != nil {
		return cr.asked
	}
	asked, change := make(chan struct{}), cr.changes
	cr.asked = asked

	// settle takes the answer, unless the roots have changed again.
	stopWaiting := sync.OnceFunc(func() { close(asked) })
	settle := func(answer json.RawMessage) {
		defer stopWaiting()
		cr.mu.Lock()
		defer cr.mu.Unlock()
		isKnown := answer == nil && cr.current.Load()
		if cr.changes == change && !isKnown && life.Err() == nil {
			_ = v.declareRoots(life, readRoots(answer)) // it fails only when the session or the runtime has ended
			cr.current.Store(true)
		}
	}
	started := cs.workers.Go(func() {
		ctx, cancel := context.WithTimeout(life, rootsLife)
		defer cancel()
		late := time.AfterFunc(rootsWait, func() { settle(nil) })
		defer late.Stop()
		reply, _ := ask(ctx, wire.ListRoots, nil) // a client that fails to answer has no roots
		settle(reply.Result)
	})
	if !started {
		stopWaiting()
	}
	return asked
}

// readRoots never returns nil, which would say that they are not known.
func readRoots(answer json.RawMessage) []*mcp.Root {
	roots := []*mcp.Root{}
	if len(answer) > maxRootsBytes {
		return roots
	}
	for _, root := range jsonx.Lenient[[]*mcp.Root](jsonx.Field(answer, "roots")) {
		if root != nil && root.URI != "" {
			roots = append(roots, root)
		}
	}
	return roots
}
