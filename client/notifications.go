package client

import (
	"encoding/json"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

func ignoreNotification(string, json.RawMessage) {}

func (s *Session) onNotification(m wire.Message, via int64) {
	switch m.Method {
	case wire.Progress:
		s.onProgress(m.Params)
	case wire.Log:
		s.onLog(m, via)
	case wire.Cancelled:
		s.onCancelled(jsonx.Lenient[wire.Cancellation](m.Params).RequestID)
	case wire.ToolsChanged, wire.PromptsChanged:
		s.markChanged()
	case wire.ListenAcknowledged:
		s.onAcknowledged(m, via)
	case wire.ElicitationComplete:
		s.onVisited(jsonx.Lenient[wire.Question](m.Params).ID)
		s.opts.Notify(m.Method, m.Params)
	default:
		s.opts.Notify(m.Method, m.Params)
	}
}

func (s *Session) onProgress(params json.RawMessage) {
	p := jsonx.Lenient[struct {
		Token    json.RawMessage `json:"progressToken"`
		Progress float64         `json:"progress"`
		Total    float64         `json:"total"`
		Message  string          `json:"message"`
	}](params)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.calls[wire.NumericID(p.Token)]
	if c == nil || c.Options == nil {
		return
	}
	c.active = s.now()
	if f := c.Options.OnProgress; f != nil {
		s.courier(c).add(func() { f(commands.Progress{Done: p.Progress, Total: p.Total, Message: p.Message}) })
	}
}

func (s *Session) onLog(m wire.Message, via int64) {
	message := jsonx.Lenient[commands.LogMessage](m.Params)
	message.Tied = via != 0
	if entry := s.log.Check(logLevel(message.Level), "server log"); entry != nil {
		data := jsonx.Lenient[string](message.Data)
		if data == "" {
			data = string(message.Data)
		}
		entry.Write(zap.String("source", s.printable(message.Logger)), zap.String("text", s.printable(data)))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.trace(via).owner; c != nil && c.Options.OnLog != nil {
		s.courier(c).add(func() { c.Options.OnLog(message) })
	}
}

// logLevel never goes above Error, where zap would panic or exit.
func logLevel(level string) zapcore.Level {
	switch level {
	case "debug":
		return zap.DebugLevel
	case "warning":
		return zap.WarnLevel
	case "error", "critical", "alert", "emergency":
		return zap.ErrorLevel
	}
	return zap.InfoLevel
}
