package journal

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	maxCalls        = 1000
	maxHistoryBytes = 8 << 20
	// MaxPayload is how much of a call's arguments, and of its result, is kept.
	MaxPayload = 16 << 10
)

// Call is a tool call that has ended.
type Call struct {
	Time    time.Time
	Took    time.Duration
	Client  string
	Tool    string
	Outcome commands.Outcome
	Error   string
	// Arguments and Result are JSON, unless they were cut at [MaxPayload].
	Arguments, Result string
}

func (c Call) size() int {
	return len(c.Client) + len(c.Tool) + len(c.Error) + len(c.Arguments) + len(c.Result)
}

// History holds the latest calls. Its zero value is empty.
type History struct {
	mu    sync.Mutex
	calls ring[Call]
}

// Middleware fills h. clientOf names whoever makes a call.
func (h *History) Middleware(clientOf func(context.Context) string) supervisor.Middleware {
	return func(next registry.CallFunc) registry.CallFunc {
		return func(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
			call := Call{Time: time.Now(), Client: clientOf(ctx), Tool: tool, Arguments: keptPart(args)}
			res, err := next(ctx, tool, args, opts...)
			call.Took, call.Outcome = time.Since(call.Time), commands.OutcomeOf(err)
			if err != nil {
				call.Error = text.Cut(err.Error(), MaxPayload)
			} else if res != nil {
				call.Result = keptPart(res.Raw)
			}
			if res != nil && res.IsError {
				call.Outcome = commands.OutcomeToolError
			}
			h.add(call)
			return res, err
		}
	}
}

// keptPart copies what is kept of a payload, so that the rest can be freed.
func keptPart(payload []byte) string {
	if len(payload) <= MaxPayload {
		return string(payload)
	}
	return string(payload[:MaxPayload]) + "…"
}

func (h *History) add(call Call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls.add(call, maxCalls, maxHistoryBytes)
}

// Latest returns up to n calls, in the order in which they ended.
func (h *History) Latest(n int) []Call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls.items[max(0, len(h.calls.items)-n):])
}
