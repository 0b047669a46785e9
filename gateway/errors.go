package gateway

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

func unknownName(kind, name string) *wire.Error {
	return serve.InvalidParams("unknown %s %q", kind, text.Cut(name, audit.MaxName))
}

// hasCode reports whether err is a server's error with this code.
func hasCode(err error, code int64) bool {
	refusal, ok := errors.AsType[*commands.ServerError](err)
	return ok && refusal.Code == code
}

// gotNoAnswer reports whether a request failed on its way to a server or back.
func gotNoAnswer(err error) bool {
	return errors.Is(err, commands.ErrNotSent) || errors.Is(err, commands.ErrOutcomeUnknown)
}

// errorWriter puts errors into words for a client. Only words that were written
// for a client get through: the gateway's own, and a server's answer. Other causes go to the log.
type errorWriter struct {
	log     *zap.Logger
	metrics *metrics
}

func (w *errorWriter) forClient(r *request, err error) *wire.Error {
	if limit, ok := errors.AsType[*access.LimitError](err); ok {
		w.metrics.countRefusal(limit.Limit)
		return &wire.Error{Code: serve.CodeLimited, Message: limit.Error()}
	}
	if oversized, ok := errors.AsType[oversizedError](err); ok {
		return &wire.Error{Code: wire.CodeInternalError, Message: oversized.Error()}
	}
	if errors.Is(err, context.Canceled) {
		return serve.ErrCancelled
	}
	if !gotNoAnswer(err) {
		if answer, ok := errors.AsType[*commands.ServerError](err); ok {
			return adapt.Error(wire.Error{Code: answer.Code, Message: answer.Message, Data: answer.Data}, r.Version())
		}
		if own, ok := errors.AsType[*wire.Error](err); ok {
			return own
		}
	}
	return &wire.Error{Code: wire.CodeInternalError, Message: w.explain(r, err)}
}

// explain logs err, and says without its cause what became of the request.
func (w *errorWriter) explain(r *request, err error) string {
	w.log.Warn("a request failed", zap.String("method", r.Method), zap.String("name", text.Cut(r.Params.Name, audit.MaxName)),
		zap.String("caller", r.Caller.ID), zap.Error(err))
	if errors.Is(err, commands.ErrStateLost) {
		return wordsForLostState(err)
	}
	if r.host != nil { // nothing is kept from the host
		return err.Error()
	}
	reason := "the server is unavailable"
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		reason = "the server did not answer in time"
	case errors.Is(err, commands.ErrTooLarge):
		reason = commands.ErrTooLarge.Error()
	case errors.Is(err, commands.ErrBusy):
		reason = commands.ErrBusy.Error()
	}
	switch {
	case errors.Is(err, commands.ErrOutcomeUnknown):
		return reason + "; the request may or may not have run"
	case errors.Is(err, commands.ErrNotSent):
		return reason + "; the request did not run"
	}
	return "internal error"
}
