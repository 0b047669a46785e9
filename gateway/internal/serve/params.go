package serve

import (
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Params holds the members of a request's params that are read for every
// method. The raw ones share the request's memory.
type Params struct {
	Name, URI, Cursor, RequestState string
	Arguments, InputResponses       json.RawMessage
	Meta                            Meta
	// TaskID names the task that a request is about. Task is a legacy call's wish for one.
	TaskID string
	Task   json.RawMessage
	// Raw is all of the params.
	Raw json.RawMessage
}

// Meta holds the members of _meta that the protocol defines.
type Meta struct {
	Version, LogLevel                       string
	ClientInfo, Capabilities, ProgressToken json.RawMessage
	// ForServers is all of _meta if it has any other member, and else nil.
	ForServers json.RawMessage
}

// readParams reports false if a member has the wrong type.
func readParams(raw json.RawMessage) (p Params, ok bool) {
	var in objectReader
	var meta []byte
	p.Raw = raw
	in.members(raw, func(key, value []byte) {
		switch string(key) {
		case "name":
			p.Name = in.text(value)
		case "uri":
			p.URI = in.text(value)
		case "cursor":
			p.Cursor = in.text(value)
		case "requestState":
			p.RequestState = in.text(value)
		case "arguments":
			p.Arguments = value
		case "inputResponses":
			p.InputResponses = value
		case "taskId":
			p.TaskID, _ = jsonx.String(value) // another extension may give it any type
		case "task":
			p.Task = value
		case "_meta":
			meta = value
		}
	})
	in.members(meta, func(key, value []byte) {
		switch string(key) {
		case wire.MetaVersion:
			p.Meta.Version = in.text(value)
		case wire.MetaLogLevel:
			p.Meta.LogLevel = in.text(value)
		case wire.MetaClientInfo:
			p.Meta.ClientInfo = value
		case wire.MetaCapabilities:
			p.Meta.Capabilities = value
		case wire.MetaProgressToken:
			p.Meta.ProgressToken = value
		default:
			p.Meta.ForServers = meta
		}
	})
	return p, !in.mistyped
}

// objectReader reads valid JSON without reflection, and notes whether a value had the wrong type.
type objectReader struct{ mistyped bool }

// members takes null, and an absent value, for an empty object.
func (in *objectReader) members(object []byte, member func(key, value []byte)) {
	if jsonx.IsNull(object) {
		return
	}
	if _, err := jsonx.ScanObject(object, member); err != nil {
		in.mistyped = true
	}
}

func (in *objectReader) text(value []byte) string {
	text, isText := jsonx.String(value)
	if !isText {
		in.mistyped = true
	}
	return text
}
