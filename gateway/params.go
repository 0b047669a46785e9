package gateway

import (
	"bytes"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// params holds the members that the gateway reads, of whichever method.
type params struct {
	Name, URI, RequestState, Cursor, Level                   string
	Arguments, InputResponses, Capabilities, RequestID, Meta json.RawMessage
}

type meta struct {
	Version, LogLevel                 string
	Info, Capabilities, ProgressToken json.RawMessage
}

func (p *params) scan(object []byte) bool {
	var sc scanner
	return sc.object(object, func(key, value []byte) {
		switch string(key) {
		case "name":
			p.Name = sc.text(value)
		case "uri":
			p.URI = sc.text(value)
		case "requestState":
			p.RequestState = sc.text(value)
		case "cursor":
			p.Cursor = sc.text(value)
		case "level":
			p.Level = sc.text(value)
		case "arguments":
			p.Arguments = value
		case "inputResponses":
			p.InputResponses = value
		case "capabilities":
			p.Capabilities = value
		case "requestId":
			p.RequestID = value
		case "_meta":
			p.Meta = value
		}
	})
}

func (m *meta) scan(object []byte) bool {
	var sc scanner
	return sc.object(object, func(key, value []byte) {
		switch string(key) {
		case mcp.MetaKeyProtocolVersion:
			m.Version = sc.text(value)
		case mcp.MetaKeyLogLevel:
			m.LogLevel = sc.text(value)
		case mcp.MetaKeyClientInfo:
			m.Info = value
		case mcp.MetaKeyClientCapabilities:
			m.Capabilities = value
		case "progressToken":
			m.ProgressToken = value
		}
	})
}

// scanner reads one object without reflection, and notes whether a member had the wrong type.
type scanner struct{ mistyped bool }

// object reports whether data is null, or one object with members of the right types.
func (sc *scanner) object(data []byte, member func(key, value []byte)) bool {
	if jsonx.IsNull(data) {
		return true
	}
	rest, err := jsonx.ScanObject(data, member)
	return err == nil && len(bytes.TrimSpace(rest)) == 0 && !sc.mistyped
}

func (sc *scanner) text(value []byte) string {
	if value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	var text string
	sc.mistyped = jsonx.Unmarshal(value, &text) != nil || sc.mistyped
	return text
}
