package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// receiver is a Session as its transport sees it.
type receiver Session

func (r *receiver) Receive(m wire.Message, via int64) {
	s := (*Session)(r)
	s.heard.Store(int64(s.now()))
	switch {
	case m.IsReply():
		s.onReply(m, via)
	case m.IsRequest():
		s.onRequest(m, via)
	default:
		s.onNotification(m, via)
	}
}

func (r *receiver) Failed(id int64, err error) {
	s := (*Session)(r)
	if errors.Is(err, commands.ErrBusy) || errors.Is(err, commands.ErrTooLarge) || errors.Is(err, commands.ErrNeedsAuth) {
		s.heard.Store(int64(s.now())) // it has answered, in its way
	}
	s.mu.Lock()
	c := s.calls[id]
	if id == 0 {
		c = s.soleCall()
	}
	if c == nil || c.asking != nil {
		s.mu.Unlock()
		return
	}
	switch unsent := errors.Is(err, commands.ErrNotSent); {
	case unsent && c.rounds > 0:
		err = fmt.Errorf("%w: a later round was %s", commands.ErrOutcomeUnknown, err.Error())
	case !unsent:
		err = fmt.Errorf("%w: %w", commands.ErrOutcomeUnknown, err)
		s.remember(c)
	}
	s.mu.Unlock()
	s.finish(c, nil, err)
}

// soleCall returns the only request that a reply can be to, if there is just one.
func (s *Session) soleCall() (sole *Call) {
	for _, c := range s.calls {
		if c.standing == nil && c.asking == nil {
			if sole != nil {
				return nil
			}
			sole = c
		}
	}
	if s.forgetOld(); len(s.abandoned) > 0 {
		return nil
	}
	return sole
}

func (r *receiver) Noise(line []byte) {
	if entry := r.log.Check(zap.InfoLevel, "the server wrote something that is not a message"); entry != nil {
		entry.Write(zap.String("text", (*Session)(r).printable(string(line[:min(len(line), 16<<10)]))))
	}
}

func (r *receiver) ProbeNow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	(*Session)(r).probeNow()
}

func (r *receiver) MissedNotifications() { (*Session)(r).markChanged() }

func (r *receiver) Stale(err error) { r.lose(err) }

func (r *receiver) Ended(err error) { (*Session)(r).end(err) }

func (s *Session) onReply(m wire.Message, via int64) {
	id := wire.NumericID(m.ID)
	if id == 0 {
		id = via
	}
	s.mu.Lock()
	if m.Error != nil && m.Error.Code == wire.CodeUnsupportedVersion && s.version != "" && s.Transport() == config.HTTP {
		s.lose(fmt.Errorf("%w: it no longer speaks our protocol version", transport.ErrSessionExpired))
	}
	c := s.calls[id]
	if c == nil || c.asking != nil {
		s.forget(id)
		s.onProbeReply(id, m.Error)
		s.mu.Unlock()
		if m.Error != nil && id == 0 {
			s.log.Warn("the server sent an error for no request", zap.Error(s.masked(m.Error)))
		}
		return
	}
	s.mu.Unlock()

	switch {
	case m.Error != nil:
		s.onRefusal(c, m.Error)
	case jsonx.IsNull(m.Result):
		s.finish(c, json.RawMessage("{}"), nil)
	case !wire.IsComplete(m.Result):
		s.onIncomplete(c, m.Result)
	default:
		if c.Tool != nil && saysUnknownTool(m.Result) {
			s.markChanged()
		}
		s.finish(c, m.Result, nil)
	}
}

// onRefusal acts on an error that answers c.
func (s *Session) onRefusal(c *Call, refusal *wire.Error) {
	if refusal.Code == wire.CodeVisitRequired && c.Options != nil && c.Options.Relay == nil {
		s.nextRound(c, func(ctx context.Context) ([]byte, error) { return nil, s.visit(ctx, c, refusal) })
		return
	}
	if c.Tool != nil && (slices.Contains(codesOfChangedTool, refusal.Code) || saysUnknownTool([]byte(refusal.Message))) {
		s.markChanged()
	}
	s.finish(c, nil, s.masked(refusal))
	if s.server().URL != "" && !s.modern.Load() {
		(*receiver)(s).ProbeNow() // the error may be this server's way to say that the session is gone
	}
}

// codesOfChangedTool are the errors that can mean that a tool is not as it was listed.
var codesOfChangedTool = []int64{wire.CodeMethodNotFound, wire.CodeInvalidParams, wire.CodeHeaderMismatch}

// saysUnknownTool guesses whether a short answer says that the tool does not exist.
// The official SDKs say so in a result, and only in words. A wrong guess costs one listing.
func saysUnknownTool(answer []byte) bool {
	const short = 512
	has := func(words string) bool { return bytes.Contains(answer, []byte(words)) }
	return len(answer) < short && (has("nknown tool") || (has("not found") && has("ool ")))
}

// onIncomplete acts on a result whose resultType is not "complete".
func (s *Session) onIncomplete(c *Call, result json.RawMessage) {
	kind := wire.ResultType(result)
	asks := kind == wire.ResultInputRequired && s.modern.Load() && c.Options != nil
	switch {
	case asks && c.Options.Relay != nil && c.Options.Relay.Rounds:
		s.finish(c, result, nil)
	case asks:
		asked := jsonx.Lenient[wire.InputRequired](result)
		s.nextRound(c, func(ctx context.Context) ([]byte, error) { return s.answer(ctx, c, &asked) })
	case c.anyResultType && kind != wire.ResultInputRequired:
		s.finish(c, result, nil)
	case !s.modern.Load() && jsonx.Field(result, "content") != nil:
		s.finish(c, result, nil) // the legacy era has no resultType, so the member is the server's own
	default:
		s.finish(c, nil, fmt.Errorf("%w: the result has the type %q, which this client does not know", commands.ErrOutcomeUnknown, text.Cut(kind, 64)))
	}
}

func (s *Session) masked(e *wire.Error) *commands.ServerError {
	masked := &commands.ServerError{Code: e.Code, Message: s.opts.Mask(e.Message)}
	if data := []byte(s.opts.Mask(string(e.Data))); jsonx.Valid(data) {
		masked.Data = data
	}
	return masked
}

func (s *Session) printable(line string) string { return text.Line(text.Cut(s.opts.Mask(line), 2048)) }

func wireError(err error) *wire.Error {
	if e, ok := errors.AsType[*commands.ServerError](err); ok {
		return &wire.Error{Code: e.Code, Message: e.Message, Data: e.Data}
	}
	return &wire.Error{Code: wire.CodeInternalError, Message: err.Error()}
}
