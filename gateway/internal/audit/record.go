// Package audit writes the gateway's record of tool calls, a line of JSON for each.
package audit

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// MaxName is the length at which a name that a caller made up is cut.
const MaxName = 128

// The outcomes that a call can have at the gateway, beside those of [commands.OutcomeOf].
const (
	InputRequired commands.Outcome = wire.ResultInputRequired
	TaskStarted   commands.Outcome = wire.ResultTask
	Denied        commands.Outcome = "denied"
	UnknownTool   commands.Outcome = "unknown_tool"
	Invalid       commands.Outcome = "invalid"
	Limited       commands.Outcome = "limited"
	Cancelled     commands.Outcome = "cancelled"
)

// Record is one tool call.
type Record struct {
	Start           time.Time
	Took            time.Duration
	Caller, Profile string
	Server, Tool    string
	// Method is set in place of Tool for an extension's method.
	Method    string
	Arguments json.RawMessage
	Outcome   commands.Outcome
	// Task is the same in the records of a task's start and end, and else empty.
	Task string
	// Indirect says that the call came through call_tool, whose arguments can be any text.
	Indirect bool
}

func (r *Record) appendLine(b []byte, withArguments bool) []byte {
	event, key, name := "call", "tool", r.Tool
	if r.Method != "" {
		event, key, name = "request", "method", r.Method
	}
	b = appendLineStart(b, r.Start, event)
	b = appendText(b, "caller", r.Caller)
	b = appendText(b, "profile", r.Profile)
	b = appendText(b, "server", r.Server)
	b = appendText(b, key, text.Cut(name, MaxName))
	b = appendText(b, "outcome", string(r.Outcome))
	if r.Task != "" {
		b = appendText(b, "task", r.Task)
	}
	b = append(b, `,"duration_us":`...)
	b = strconv.AppendInt(b, r.Took.Microseconds(), 10)
	if withArguments && len(r.Arguments) > 0 {
		b = append(b, `,"arguments":`...)
		b = append(b, r.argumentsOnOneLine()...)
	}
	return append(b, lineEnd...)
}

func (r *Record) argumentsOnOneLine() []byte {
	arguments := bytes.ToValidUTF8(r.Arguments, []byte("\uFFFD")) // a copy
	if r.Indirect && !json.Valid(arguments) {
		return jsonx.AppendString(nil, string(arguments))
	}
	wire.OneLine(arguments)
	return arguments
}

const lineEnd = "}\n"

func appendLineStart(b []byte, at time.Time, event string) []byte {
	b = append(b, `{"v":1,"time":"`...)
	b = at.UTC().AppendFormat(b, time.RFC3339Nano)
	b = append(b, '"')
	return appendText(b, "event", event)
}

func appendText(b []byte, key, value string) []byte {
	b = append(b, `,"`...)
	b = append(b, key...)
	b = append(b, `":`...)
	return jsonx.AppendString(b, value)
}
