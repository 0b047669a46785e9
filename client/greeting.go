package client

import (
	"cmp"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// tidyGreeting mends an initialize result whose meaning is plain but which
// go-sdk would refuse: a capability given as true, a numeric server version,
// a missing protocol version.
func tidyGreeting(raw json.RawMessage) json.RawMessage {
	var greeting mcp.InitializeResult
	if raw == nil || (json.Unmarshal(raw, &greeting) == nil && greeting.ProtocolVersion != "") {
		return raw
	}
	// encoding/json has kept every member that had the right type.
	given := jsonx.Lenient[struct {
		Capabilities map[string]json.RawMessage `json:"capabilities"`
	}](raw)
	denied := func(name string) bool { return string(given.Capabilities[name]) == "false" }
	if caps := greeting.Capabilities; caps != nil {
		if denied("prompts") {
			caps.Prompts = nil
		}
		if denied("resources") {
			caps.Resources = nil
		}
	}
	greeting.ProtocolVersion = cmp.Or(greeting.ProtocolVersion, "2024-11-05")
	tidied, err := jsonx.Marshal(&greeting)
	if err != nil {
		return raw
	}
	return tidied
}
