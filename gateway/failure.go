package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Codes of the gateway's own, which are HTTP's: JSON-RPC and MCP reserve the negative ones near -32000.
const (
	codeLimited   = 429
	codeCancelled = 499
	codeDraining  = 503
)

var (
	errGone    = errors.New("the client has gone")
	errIDInUse = &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the request's id is in use or out of range"}
)

// outcome is how a tool call ended, for the audit log and the metrics.
type outcome string

const (
	outcomeOK            outcome = "ok"
	outcomeInputRequired outcome = "input_required"
	outcomeToolError     outcome = "tool_error"
	outcomeServerError   outcome = "server_error"
	outcomeDenied        outcome = "denied"
	outcomeUnknownTool   outcome = "unknown_tool"
	outcomeInvalid       outcome = "invalid"
	outcomeLimited       outcome = "limited"
	outcomeCancelled     outcome = "cancelled"
	outcomeNotSent       outcome = "not_sent"
	outcomeUnknown       outcome = "outcome_unknown"
)

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return outcomeOK
	case errors.Is(err, registry.ErrFailed):
		return outcomeToolError
	case errors.Is(err, registry.ErrDenied):
		return outcomeDenied
	case errors.Is(err, commands.ErrUnknownTool):
		return outcomeUnknownTool
	case errors.Is(err, context.Canceled):
		return outcomeCancelled
	case is[*limitError](err):
		return outcomeLimited
	case errors.Is(err, commands.ErrOutcomeUnknown):
		return outcomeUnknown
	case errors.Is(err, commands.ErrInvalidArguments), errors.Is(err, registry.ErrInvalidCursor):
		return outcomeInvalid
	case errors.Is(err, commands.ErrNotSent), errors.Is(err, errDraining), errors.Is(err, errAudit):
		return outcomeNotSent
	case is[*commands.ServerError](err):
		return outcomeServerError
	case is[*jsonrpc.Error](err):
		return outcomeInvalid
	}
	return outcomeUnknown
}

func invalidParams(format string, args ...any) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf(format, args...)}
}

func unknownName(kind, name string) *jsonrpc.Error {
	return invalidParams("unknown %s %q", kind, text.Cut(name, maxRecordedName))
}

// wireError returns what the caller is told of err. Only words that were written
// for a caller get through: the gateway's own, and a server's answer.
func (s *Server) wireError(x *exchange, err error) *jsonrpc.Error {
	if limit, ok := errors.AsType[*limitError](err); ok {
		s.metrics.refused.WithLabelValues(limit.limit).Inc()
		return &jsonrpc.Error{Code: codeLimited, Message: limit.text}
	}
	switch {
	case errors.Is(err, context.Canceled):
		return &jsonrpc.Error{Code: codeCancelled, Message: "the request was cancelled"}
	case errors.Is(err, errDraining):
		return &jsonrpc.Error{Code: codeDraining, Message: errDraining.Error()}
	case !errors.Is(err, commands.ErrNotSent) && !errors.Is(err, commands.ErrOutcomeUnknown):
		if own, ok := errors.AsType[*commands.ServerError](err); ok {
			return &jsonrpc.Error{Code: own.Code, Message: own.Message, Data: own.Data}
		}
		if coded, ok := errors.AsType[*jsonrpc.Error](err); ok {
			return &jsonrpc.Error{Code: coded.Code, Message: err.Error(), Data: coded.Data}
		}
	}
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: s.explain(x, err)}
}

// explain logs err, and says without its cause what became of the request.
func (s *Server) explain(x *exchange, err error) string {
	s.log.Warn("a request failed", zap.String("method", x.Method), zap.String("name", text.Cut(x.params.Name, maxRecordedName)),
		zap.String("caller", x.caller.id), zap.Error(err))
	reason := "the server is unavailable"
	for _, known := range []error{commands.ErrBusy, commands.ErrTooLarge} {
		if errors.Is(err, known) {
			reason = known.Error()
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		reason = "the server did not answer in time"
	}
	switch {
	case errors.Is(err, commands.ErrNotSent):
		return reason + "; the request did not run"
	case errors.Is(err, commands.ErrOutcomeUnknown):
		return reason + "; the request may or may not have run"
	}
	return "internal error"
}
