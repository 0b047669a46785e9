package gateway

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// request is a client's request, with what holds for it.
type request struct {
	*serve.Request
	config  *activeConfig
	clients *clients
	// host is nil unless the client is that of [Connect].
	host *hostClient
	// view is the session's. [clients.rootsRound] may put another in its place.
	view *view
	// log has a bounded rate, for what a caller can cause at will.
	log *zap.Logger
	// catalogue and profile are the view's tools and what the caller gets of them, as of the last refresh.
	catalogue *catalogue
	profile   *access.Permissions
	// resources is nil until the servers have been asked for theirs for this request.
	resources *resourceIndex
	// target is the server that the request was last sent to.
	target atomic.Pointer[target]
}

// refresh looks at the view's tools again. It follows each wait for servers to list.
func (r *request) refresh() {
	r.catalogue = r.view.catalogue()
	r.profile = r.catalogue.Under(r.config.policy.ProfileOf(r.Caller))
	if r.Server != "" {
		r.profile = r.profile.Only(r.Server)
	}
}

// refreshedCopy returns a copy of r with the view's present tools, and with no index of resources yet.
// A parked call runs on a goroutine of its own, where [request.refresh] would race with r's handler.
func (r *request) refreshedCopy() *request {
	later := &request{Request: r.Request, config: r.config, clients: r.clients, host: r.host, view: r.view, log: r.log}
	later.refresh()
	return later
}

type requestKey struct{}

// requestOf returns the request that ctx belongs to, or nil.
func requestOf(ctx context.Context) *request {
	r, _ := ctx.Value(requestKey{}).(*request)
	return r
}

type handler func(context.Context, *request) (serve.Result, error)

type method struct {
	handle handler
	// counted says that a request counts against its caller's limits, and that the drain waits for it.
	counted bool
	// continuesWork says that a request is about a call that has begun, and so is served during the drain.
	continuesWork bool
	// needsNoServer says that the client need not have been introduced to the runtime.
	needsNoServer bool
}

// dispatcher admits each request, and gives it to the handler of its method.
type dispatcher struct {
	life    context.Context // the gateway's
	methods map[string]method
	// extension is for the methods that are not among those.
	extension method
	configs   *configs
	views     *views
	tools     *tools
	relay     *relay
	clients   *clients
	errors    *errorWriter
	log       *zap.Logger
	// tracing is nil unless the runtime has a tracer.
	tracing *tracing
	host    *hostClient // see [Server]

	draining atomic.Bool
}

// serve is the gateway's [serve.Handler].
func (d *dispatcher) serve(ctx context.Context, req *serve.Request) (serve.Result, *wire.Error) {
	r := &request{Request: req, config: d.configs.current(), clients: d.clients, view: d.views.of(ownerOfRequest(req)), log: d.errors.log}
	r.host = d.host
	ctx = context.WithValue(ctx, requestKey{}, r)
	if d.tracing != nil {
		return d.tracing.inSpan(ctx, r, d)
	}
	return d.answer(ctx, r)
}

func (d *dispatcher) answer(ctx context.Context, r *request) (serve.Result, *wire.Error) {
	var result serve.Result
	var err error
	panicked := guard.Run(d.log, "the gateway", func() { result, err = d.admitAndHandle(ctx, r) })
	var failure *wire.Error
	if err := cmp.Or(panicked, err); err != nil {
		result, failure = nil, d.errors.forClient(r, err)
	}
	if err := r.checkReplySize(replySize(result, failure)); err != nil {
		return nil, d.errors.forClient(r, err)
	}
	return result, failure
}

func (d *dispatcher) admitAndHandle(ctx context.Context, r *request) (serve.Result, error) {
	r.refresh()
	method, known := d.methods[r.Method]
	if !known {
		method = d.extension
	}
	neededInDrain := r.Method == wire.Ping
	if method.counted {
		// The request is counted first, so that a drain either waits for it or is seen by it.
		isAnswer, err := d.count(r)
		if err != nil {
			return nil, d.refuse(r, err)
		}
		defer r.Account.Give(access.Requests)
		neededInDrain = isAnswer || method.continuesWork
	}
	if d.life.Err() != nil {
		return nil, d.refuse(r, context.Canceled)
	}
	if d.draining.Load() && !neededInDrain {
		return nil, d.refuse(r, serve.ErrDraining)
	}
	if !method.needsNoServer {
		if err := d.clients.introduce(ctx, r); err != nil {
			return nil, d.refuse(r, err)
		}
	}
	return method.handle(ctx, r)
}

// count takes one of the caller's requests. isAnswer says that r answers an open question, and so is no new work.
func (d *dispatcher) count(r *request) (isAnswer bool, err error) {
	if d.relay.parked.admitAnswer(r) {
		r.Account.Force(access.Requests) // the call was admitted when it began
		return true, nil
	}
	if err := r.Account.Take(access.Requests); err != nil {
		return false, err
	}
	return d.relay.rounds.close(r), nil
}

// refuse returns why, once a refused tool call or read is in the audit log.
func (d *dispatcher) refuse(r *request, why error) error {
	switch r.Method {
	case wire.CallTool:
		return d.tools.recordRefusal(r, why)
	case wire.ReadResource:
		return d.tools.recorder.recordRead(r, time.Now(), serverResult{}, why)
	}
	return why
}
