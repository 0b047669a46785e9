package client

import (
	"encoding/json"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/output"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

func (r *receiver) onNotification(m wire.Message, via int64) {
	switch m.Method {
	case wire.Progress:
		r.onProgress(m.Params)
	case wire.Log:
		r.onLog(m, via)
	case wire.Cancelled:
		r.onCancelled(jsonx.Lenient[wire.Cancellation](m.Params).RequestID)
	case wire.ToolsChanged, wire.PromptsChanged:
		r.lists.markChanged()
	case wire.ListenAcknowledged:
		r.subscriptions.onAcknowledged(m, via)
	case wire.ElicitationComplete:
		r.rounds.onVisited(jsonx.Lenient[wire.Question](m.Params).ID)
		r.notifyHost(m)
	default:
		r.notifyHost(m)
	}
}

func (r *receiver) onProgress(params json.RawMessage) {
	p := jsonx.Lenient[struct {
		Token    json.RawMessage `json:"progressToken"`
		Progress float64         `json:"progress"`
		Total    float64         `json:"total"`
		Message  string          `json:"message"`
	}](params)
	r.calls.noteProgress(wire.NumericID(p.Token), commands.Progress{Done: p.Progress, Total: p.Total, Message: p.Message})
}

func (r *receiver) onLog(m wire.Message, via int64) {
	message := jsonx.Lenient[commands.LogMessage](m.Params)
	message.Tied = via != 0
	if entry := r.core.log.Check(logLevel(message.Level), "server log"); entry != nil {
		data := jsonx.Lenient[string](message.Data)
		if data == "" {
			data = string(message.Data)
		}
		entry.Write(output.Field(output.Message), zap.String("source", r.core.printable(message.Logger)), zap.String("text", r.core.printable(data)))
	}
	hasOwner := r.calls.noteLog(via, message)
	if log := r.core.opts.Log; log != nil && !hasOwner {
		_ = guard.Run(r.core.log, "the log handler", func() { log(message) })
	}
}

// onCancelled acts on the end of a server's request or, in the modern era, of one of our subscriptions.
func (r *receiver) onCancelled(id json.RawMessage) {
	if !r.requests.withdraw(id) {
		r.subscriptions.onCancelled(wire.NumericID(id))
	}
}

func (r *receiver) notifyHost(m wire.Message) {
	if notify := r.core.opts.Notify; notify != nil {
		_ = guard.Run(r.core.log, "the notification handler", func() { notify(m.Method, m.Params) })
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
