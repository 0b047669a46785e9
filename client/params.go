package client

import (
	"encoding/json"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// protocol is the outcome of the handshake. It does not change.
type protocol struct {
	version string
	modern  bool
	server  mcp.InitializeResult

	// What each modern request says about the client.
	identity     []byte // _meta members: the protocol version and the client's name
	capabilities json.RawMessage
	logLevel     string
}

// params writes one round's params around the caller's bytes. input is the
// members that answer an input_required result.
func (p *protocol) params(c *Call, id int64, input []byte) json.RawMessage {
	if c.handshake != nil {
		return c.handshake.params
	}
	var relay bridge.Relay
	if p.modern && c.relay() != nil {
		relay = *c.relay()
	}
	if relay.Rounds {
		input = inputMembers(relay.InputResponses, relay.RequestState)
	}
	size := len(c.Params) + len(c.Arguments) + len(input) + len(c.meta) + 64
	if p.modern {
		size += len(p.identity) + len(p.capabilities) + 128
	}
	b := append(make([]byte, 0, size), '{')
	b = appendMembers(b, c.Params)
	if c.Tool != nil {
		b = append(append(b, `,"arguments":`...), c.Arguments...)
	}
	b = appendMembers(b, input)

	if p.modern || c.Options != nil || len(c.meta) > 0 {
		b = appendMembers(appendMembers(b, []byte(`"_meta":{`)), c.meta)
		if c.Options != nil {
			// Always asked for: progress holds off the timeout, whether or not anyone watches.
			b = strconv.AppendInt(appendMembers(b, []byte(`"`+wire.MetaProgressToken+`":`)), id, 10)
		}
		if p.modern {
			b = p.appendClientMeta(b, &relay, c.allowsTask)
		}
		b = append(b, '}')
	}
	return append(b, '}')
}

func (p *protocol) appendClientMeta(b []byte, relay *bridge.Relay, tasks bool) []byte {
	capabilities, level := p.capabilities, p.logLevel
	if relay.Capabilities != nil {
		capabilities, level = relay.Capabilities, ""
	}
	if tasks {
		capabilities = wire.WithTasks(capabilities)
	}
	if relay.LogLevel != "" {
		level = relay.LogLevel
	}
	b = appendMembers(b, p.identity)
	b = append(append(b, `,"`+wire.MetaCapabilities+`":`...), capabilities...)
	if level != "" {
		b = jsonx.AppendString(append(b, `,"`+wire.MetaLogLevel+`":`...), level)
	}
	return b
}

// appendMembers adds members to the object that b ends inside.
func appendMembers(b, members []byte) []byte {
	if len(members) > 0 && len(b) > 0 && b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	return append(b, members...)
}

func inputMembers(responses json.RawMessage, state string) []byte {
	var b []byte
	if !jsonx.IsNull(responses) {
		b = append([]byte(`"inputResponses":`), responses...)
	}
	if state != "" {
		b = appendMembers(b, member("requestState", state))
	}
	return b
}

func member(key, value string) []byte {
	return jsonx.AppendString([]byte(`"`+key+`":`), value)
}
