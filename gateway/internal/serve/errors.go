package serve

import (
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// The gateway's own codes are HTTP's, since JSON-RPC and MCP reserve the negative ones near -32000.
const (
	CodeLimited   = 429
	codeCancelled = 499
	codeDraining  = 503
)

var (
	// ErrCancelled answers a request whose context has ended.
	ErrCancelled = &wire.Error{Code: codeCancelled, Message: "the request was cancelled"}
	// ErrDraining says that nothing was done. Over HTTP it has status 503, so that another replica may take the request.
	ErrDraining = &wire.Error{Code: codeDraining, Message: "the gateway is shutting down"}

	// ErrNeedsTasks answers a modern client that lacks the extension.
	ErrNeedsTasks = &wire.Error{
		Code: wire.CodeMissingCapability, Message: "this needs the extension " + wire.TasksExtension,
		Data: []byte(`{"requiredCapabilities":{"extensions":{"` + wire.TasksExtension + `":{}}}}`),
	}

	// ErrGone says that nothing more can reach the client, or come from it.
	ErrGone = errors.New("the client has gone")

	errIDInUse = invalidRequest("the request's id is in use")
)

// InvalidParams returns an error with the code for faulty params.
func InvalidParams(format string, args ...any) *wire.Error {
	return newError(wire.CodeInvalidParams, format, args...)
}

func invalidRequest(format string, args ...any) *wire.Error {
	return newError(wire.CodeInvalidRequest, format, args...)
}

func newError(code int64, format string, args ...any) *wire.Error {
	return &wire.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (s *Server) tooLarge(limit int) *wire.Error {
	s.refused("maxBodyBytes")
	return invalidRequest("the message is over the limit of %d bytes", limit)
}

func (s *Server) overLimit(err *access.LimitError) *wire.Error {
	s.refused(err.Limit)
	return &wire.Error{Code: CodeLimited, Message: err.Error()}
}
