package client

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/transport"
)

// receiver is a Session as its transport sees it.
type receiver Session

func (r *receiver) Receive(m *transport.Message) {
	s := (*Session)(r)
	s.heard.Store(int64(s.now()))
	switch {
	case m.Method == "":
		s.onReply(m)
	case jsonx.IsNull(m.ID):
		s.onNotification(m)
	default:
		s.onRequest(m)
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

func (r *receiver) Doubt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	(*Session)(r).doubt()
}

func (r *receiver) Missed() { (*Session)(r).markChanged() }

func (r *receiver) Stale(err error) { r.lose(err) }

func (r *receiver) Ended(err error) { (*Session)(r).end(err) }

func (s *Session) onReply(m *transport.Message) {
	id := transport.ParseID(m.ID)
	if id == 0 {
		id = m.Via
	}
	s.mu.Lock()
	if m.Error != nil && m.Error.Code == mcp.CodeUnsupportedProtocolVersion && s.negotiated && s.server().Transport == config.HTTP {
		s.lose(fmt.Errorf("%w: it no longer speaks our protocol version", transport.ErrSessionExpired))
	}
	c := s.calls[id]
	if c == nil || c.asking != nil {
		s.forget(id)
		s.probeAnswered = s.probeAnswered || (len(s.probes) > 0 && s.probes[0].ID == id)
		s.mu.Unlock()
		if m.Error != nil && id == 0 {
			s.log.Warn("the server sent an error for no request", zap.Error(s.masked(m.Error)))
		}
		return
	}
	s.mu.Unlock()

	switch {
	case s.needsInput(c, m):
	case m.Error != nil:
		if m.Error.Code == mcp.CodeHeaderMismatch {
			s.markChanged() // the tool's definition is not the one we know
		}
		s.finish(c, nil, s.masked(m.Error))
	case jsonx.IsNull(m.Result):
		s.finish(c, json.RawMessage("{}"), nil)
	default:
		s.finish(c, m.Result, nil)
	}
}

func (s *Session) masked(e *commands.ServerError) *commands.ServerError {
	masked := &commands.ServerError{Code: e.Code, Message: s.opts.Mask(e.Message)}
	if data := []byte(s.opts.Mask(string(e.Data))); jsonx.Valid(data) {
		masked.Data = data
	}
	return masked
}

func (s *Session) printable(line string) string { return text.Line(text.Cut(s.opts.Mask(line), 2048)) }

func wireError(err error) *jsonrpc.Error {
	if e, ok := errors.AsType[*commands.ServerError](err); ok {
		return &jsonrpc.Error{Code: e.Code, Message: e.Message, Data: e.Data}
	}
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
}
