// Package audit writes the gateway's record of tool calls and resource reads, a line of JSON for each.
//
// Version 1 of a line only ever gains members and events, so that what reads old lines reads new ones.
package audit

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/lazy"
	"github.com/mcpvisor/mcpvisor/internal/redact"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// MaxName is the length at which a name that a caller made up is cut.
const MaxName = 128

// maxURI is the same for a resource's URI.
const maxURI = 2048

// The outcomes that a call can have at the gateway, beside those of [commands.OutcomeOf].
const (
	InputRequired commands.Outcome = wire.ResultInputRequired
	TaskStarted   commands.Outcome = wire.ResultTask
	Denied        commands.Outcome = "denied"
	UnknownTool   commands.Outcome = "unknown_tool"
	NotFound      commands.Outcome = "not_found"
	Invalid       commands.Outcome = "invalid"
	Limited       commands.Outcome = "limited"
	Cancelled     commands.Outcome = "cancelled"
)

// Record is one tool call, or another request that is recorded like one.
type Record struct {
	Start           time.Time
	Took            time.Duration
	Caller, Profile string
	Server, Tool    string
	// Client and ClientVersion are what the client has said of itself, at a bounded length.
	Client, ClientVersion string
	// Method is set in place of Tool for any request but a tool's call.
	Method string
	// URI is that of a read.
	URI       string
	Arguments json.RawMessage
	Outcome   commands.Outcome
	// Task is the same in the records of a task's start and end, and else empty.
	Task string
	// Indirect says that the call came through call_tool, whose arguments can be any text.
	Indirect bool
}

func (r *Record) appendLine(b []byte, withArguments bool) []byte {
	event, key, name := "call", "tool", text.Cut(r.Tool, MaxName)
	if r.Method == wire.ReadResource {
		event, key, name = "read", "uri", ShownURI(r.URI)
	} else if r.Method != "" {
		event, key, name = "request", "method", text.Cut(r.Method, MaxName)
	}
	b = appendLineStart(b, r.Start, event)
	b = appendText(b, "caller", r.Caller)
	b = appendText(b, "profile", r.Profile)
	b = appendText(b, "server", r.Server)
	b = appendText(b, key, name)
	b = appendText(b, "outcome", string(r.Outcome))
	if r.Task != "" {
		b = appendText(b, "task", r.Task)
	}
	b = append(b, `,"duration_us":`...)
	b = strconv.AppendInt(b, r.Took.Microseconds(), 10)
	if r.Client != "" {
		b = appendText(b, "client", r.Client)
		b = appendText(b, "client_version", r.ClientVersion)
	}
	if withArguments && len(r.Arguments) > 0 {
		b = append(b, `,"arguments":`...)
		b = append(b, r.argumentsOnOneLine()...)
	}
	return append(b, lineEnd...)
}

// ShownURI returns a resource's URI with no password, and of a bounded length.
func ShownURI(uri string) string {
	return text.Cut(uriPassword().ReplaceAllString(uri, "${1}"+redact.Mask+"@"), maxURI)
}

// uriPassword also finds the password in a URI that is not well formed, or is inside an alias.
var uriPassword = lazy.Regexp(`(://[^/?#:]*:)[^/?#]*@`)

func (r *Record) argumentsOnOneLine() []byte {
	arguments := bytes.ToValidUTF8(r.Arguments, []byte("\uFFFD")) // a copy
	if r.Indirect && !json.Valid(arguments) {
		return jsonx.Quote(string(arguments))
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
