package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/output"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// receiver is a Session as its transport sees it. It passes each message to the part that it concerns.
type receiver Session

func (r *receiver) Receive(m wire.Message, via int64) {
	r.prober.noteHeard()
	r.core.contain(func() {
		switch {
		case m.IsReply():
			r.onReply(m, via)
		case m.IsRequest():
			r.requests.receive(m, r.calls.viaTask(m.Params, via))
		default:
			r.onNotification(m, via)
		}
	})
}

func (r *receiver) Failed(id int64, err error) {
	if errors.Is(err, commands.ErrBusy) || errors.Is(err, commands.ErrTooLarge) || errors.Is(err, commands.ErrNeedsAuth) {
		r.prober.noteHeard() // it has answered, in its way
	}
	r.core.contain(func() { r.calls.fail(id, err) })
}

func (r *receiver) Noise(line []byte) {
	if entry := r.core.log.Check(zap.InfoLevel, "the server wrote something that is not a message"); entry != nil {
		entry.Write(output.Field(output.Noise), zap.String("text", r.core.printable(string(line[:min(len(line), 16<<10)]))))
	}
}

func (r *receiver) ProbeNow() { r.prober.probeNow() }

func (r *receiver) MissedNotifications() { r.lists.markChanged() }

func (r *receiver) Stale(err error) { r.core.lose(err) }

func (r *receiver) Ended(err error) { (*Session)(r).end(err) }

func (r *receiver) onReply(m wire.Message, via int64) {
	id := cmp.Or(wire.NumericID(m.ID), via)
	refusesVersion := m.Error != nil && m.Error.Code == wire.CodeUnsupportedVersion
	if refusesVersion && r.core.protocol().version != "" && r.core.server().Transport == config.HTTP {
		r.core.lose(fmt.Errorf("%w: it no longer speaks our protocol version", transport.ErrSessionExpired))
	}
	c := r.calls.find(id)
	switch {
	case c == nil && id == 0 && m.Error != nil:
		r.core.log.Warn("the server sent an error for no request", zap.Error(r.core.serverError(m.Error)))
	case c == nil:
		r.calls.noteLateReply(id)
		r.prober.onReply(id, m.Error)
	case m.Error != nil:
		r.onRefusal(c, m.Error)
	case jsonx.IsNull(m.Result):
		r.calls.finish(c, json.RawMessage("{}"), nil)
	case c.allowsTask && !r.core.protocol().modern && jsonx.IsObject(jsonx.Field(m.Result, "task")):
		r.onTaskStarted(c, m.Result)
	case !wire.IsComplete(m.Result):
		r.onIncomplete(c, m.Result)
	default:
		if c.Tool != nil && saysUnknownTool(m.Result) {
			r.lists.markChanged()
		}
		r.calls.finish(c, m.Result, nil)
	}
}

// onRefusal acts on an error that answers c.
func (r *receiver) onRefusal(c *Call, refusal *wire.Error) {
	if refusal.Code == wire.CodeVisitRequired && c.Options != nil && c.relay() == nil && !c.awaitsTask {
		r.rounds.next(c, func(ctx context.Context) ([]byte, error) { return nil, r.rounds.visit(ctx, c, refusal) })
		return
	}
	if c.Tool != nil && (slices.Contains(codesOfChangedTool, refusal.Code) || saysUnknownTool([]byte(refusal.Message))) {
		r.lists.markChanged()
	}
	r.calls.finish(c, nil, r.core.serverError(refusal))
	if r.core.server().URL != "" && !r.core.protocol().modern {
		r.ProbeNow() // the error may be this server's way to say that the session is gone
	}
}

// codesOfChangedTool are the errors that can mean that a tool is not as it was listed.
var codesOfChangedTool = []int64{wire.CodeMethodNotFound, wire.CodeInvalidParams, wire.CodeHeaderMismatch}

// saysUnknownTool guesses whether a short answer says that the tool does not exist.
// The official SDKs say so in a result, and only in words. A wrong guess costs one listing.
func saysUnknownTool(answer []byte) bool {
	const short = 512
	has := func(words string) bool { return bytes.Contains(answer, []byte(words)) }
	// "nknown" and "ool" lack their first letter, which may be a capital.
	return len(answer) < short && (has("nknown tool") || (has("not found") && has("ool ")))
}

// onIncomplete acts on a result whose resultType is not "complete".
func (r *receiver) onIncomplete(c *Call, result json.RawMessage) {
	kind := wire.ResultType(result)
	asks := kind == wire.ResultInputRequired && r.core.protocol().modern && c.Options != nil
	switch {
	case asks && c.relay() != nil && c.relay().Rounds:
		r.calls.finish(c, result, nil)
	case asks:
		asked := jsonx.Lenient[wire.InputRequired](result)
		r.rounds.next(c, func(ctx context.Context) ([]byte, error) { return r.rounds.answer(ctx, c, &asked) })
	case kind == wire.ResultTask && c.TakesTask && r.core.protocol().modern: // also if it was the host that declared the extension
		r.onTaskStarted(c, result)
	case c.anyResultType && kind != wire.ResultInputRequired:
		r.calls.finish(c, result, nil)
	case !r.core.protocol().modern && jsonx.Field(result, "content") != nil:
		r.calls.finish(c, result, nil) // the legacy era has no resultType, so the member is the server's own
	default:
		r.calls.finish(c, nil, fmt.Errorf("%w: the result has the type %q, which this client does not know", commands.ErrOutcomeUnknown, text.Cut(kind, 64)))
	}
}
