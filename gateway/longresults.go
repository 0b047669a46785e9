package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/cut"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/kept"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// How a result that is too large for its client is cut and kept, and the tool that reads it.

const (
	// stdioResultBytes is the default limit on stdio. The TypeScript SDKs close the connection at a line of 10 MiB.
	stdioResultBytes = 8 << 20
	// envelopeBytes is room for what surrounds a tool's result, such as the state of its task.
	envelopeBytes = 1 << 20
	// clashPrefix is put before the reader's name for as long as a server has a tool of that name.
	clashPrefix = "mcpvisor_"
)

// resultLimit is the size of the largest tool result that r's client is given as it is.
func (r *request) resultLimit() int {
	switch limit := r.config.MaxResultBytes; {
	case limit > 0:
		return limit
	case limit == 0 && r.OnStdio():
		return stdioResultBytes
	}
	return math.MaxInt
}

// oversizedError takes the place of a reply that is too large for a client on stdio.
type oversizedError struct{ size int }

func (e oversizedError) Error() string {
	return fmt.Sprintf(`the request has run, but its reply of %d bytes is too large for a client on stdio; "gateway.maxResultBytes" raises the limit`, e.size)
}

// checkReplySize refuses a reply that could close a client's stdio connection.
// A resource or a prompt is not cut, since a program would take the part for the whole.
func (r *request) checkReplySize(size int) error {
	if r.OnStdio() && size-envelopeBytes > max(r.resultLimit(), stdioResultBytes) {
		return oversizedError{size}
	}
	return nil
}

func replySize(result serve.Result, failure *wire.Error) (size int) {
	if failure != nil {
		return len(failure.Message) + len(failure.Data)
	}
	for _, piece := range result {
		size += len(piece)
	}
	return size
}

// longResults cuts tools' results, and holds their text for the session.
type longResults struct {
	store     kept.Store
	listeners *listeners
}

// keptOwner is the same for all requests of a user's modern clients, whatever roots they declare.
func keptOwner(r *request) kept.Owner { return kept.Owner(ownerOf(r.Client)) }

// fit returns a tool's result as it is, or cut if it is over the limit.
func (l *longResults) fit(ctx context.Context, r *request, tool string, result json.RawMessage) json.RawMessage {
	limit := r.resultLimit()
	if len(result) <= limit || wire.ResultType(result) == wire.ResultInputRequired {
		return result
	}
	terms := kept.Terms{
		Owner: keptOwner(r), TTL: kept.DefaultTTL, Account: r.Account.Budget(),
		SessionBytes: r.config.MaxCallerBytes / 2, TotalBytes: r.config.MaxBytes / 2,
		Readable: r.mayStillRead(tool),
	}
	options := cut.Options{Limit: limit, Store: &l.store, Terms: terms, Reader: r.readerName(ctx)}
	isIndirect := r.Params.Name == registry.CallTool && r.offersMetaTools() // call_tool has no output schema
	if op, err := r.catalogue.registries().tools.Inspect(ctx, tool); err == nil && !isIndirect {
		options.OutputSchema = op.OutputSchema
	}

	wasListed := l.store.Has(terms.Owner)
	result = cut.Result(result, options)
	if r.Session != nil && r.Session.Context().Err() != nil { // it has ended meanwhile
		l.store.Forget(terms.Owner)
	}
	if !wasListed && l.store.Has(terms.Owner) {
		l.announceReader(r)
	}
	return result
}

// mayStillRead returns the test of whether a later request may read the result of r's call
// of a tool. By then the profile may have changed, or be another token's.
func (r *request) mayStillRead(tool string) func(context.Context) bool {
	if isMetaTool(tool) && tool == r.Params.Name && r.offersMetaTools() {
		profile := r.profile.Name // no profile has a meta-tool, whose result tells of the profile's own tools
		return func(ctx context.Context) bool { return requestOf(ctx).profile.Name == profile }
	}
	return func(ctx context.Context) bool {
		_, err := requestOf(ctx).catalogue.registries().tools.Inspect(ctx, tool)
		return err == nil
	}
}

// announceReader tells the clients of r's session that their list of tools has changed.
func (l *longResults) announceReader(r *request) {
	for _, listener := range l.listeners.all() {
		owner := listener.view.Owner()
		// A user's clients with no session share their kept results, even if their roots give them other instances.
		if strings.HasPrefix(owner.Session, sessionless) {
			owner.Session = sessionless
		}
		if owner == ownerOf(r.Client) {
			listener.listsChanged(wire.ToolsChanged)
		}
	}
}

// readerName returns a name that none of the tools of r's client has.
func (r *request) readerName(ctx context.Context) string {
	for name := kept.ToolName; ; name = clashPrefix + name {
		if _, err := r.catalogue.registries().tools.Inspect(ctx, r.catalogueName(name)); err != nil {
			return name
		}
	}
}

func (l *longResults) reader(ctx context.Context, r *request) registry.Operation {
	op := registry.Operation{
		Name: r.readerName(ctx), Description: kept.Description, InputSchema: json.RawMessage(kept.InputSchema), ReadOnly: true,
	}
	return registry.Typed(op, func(ctx context.Context, _ registry.Request, q kept.Query) (*commands.Result, error) {
		answer, err := l.store.Read(ctx, keptOwner(r), q, cut.TextBytes(r.resultLimit()))
		if err != nil {
			return registry.ErrorResult(err.Error()), nil
		}
		return registry.TextResult(answer), nil
	})
}

// withReader adds the reader to a list of tools, but only while the session has something to read.
func (l *longResults) withReader(ctx context.Context, r *request, ops []*registry.Operation) []*registry.Operation {
	if !l.store.Has(keptOwner(r)) {
		return ops
	}
	return append(ops, new(l.reader(ctx, r)))
}

// isRead reports whether a call whose tool was not found is for the reader. A client may call
// that when it is no longer listed, and then hears that its result is gone.
func (l *longResults) isRead(ctx context.Context, r *request, c *toolCall, notFound error) bool {
	name := r.Params.Name
	if c.Indirect {
		name = c.Tool
	}
	if ctx.Err() != nil || name != r.readerName(ctx) {
		return false
	}
	return l.store.Has(keptOwner(r)) || (r.resultLimit() < math.MaxInt && errors.Is(notFound, commands.ErrUnknownTool))
}

// readKept answers a call of the reader, once that is recorded.
func (t *tools) readKept(ctx context.Context, r *request, c *toolCall) (serve.Result, error) {
	reader := t.long.reader(ctx, r)
	c.Tool, c.isMeta = reader.Name, true
	if err := t.recorder.audit.Check(); err != nil {
		return nil, t.recorder.record(c, err)
	}
	res, err := reader.Call(ctx, c.Arguments)
	if failure := t.recorder.recordResult(c, serverResult{}, err); failure != nil || res == nil {
		return t.failure(r, c, cmp.Or(failure, err))
	}
	return r.passOn(serverResult{raw: res.Raw}), nil
}
