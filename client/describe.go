package client

import (
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// clientDescription is what a server is told about us, as JSON.
type clientDescription struct {
	info, capabilities json.RawMessage
}

func describe(opts *Options) clientDescription {
	capabilities := map[string]json.RawMessage{}
	if opts.Elicit != nil {
		capabilities["elicitation"] = json.RawMessage(`{"form":{},"url":{}}`)
	}
	if opts.Sample != nil {
		capabilities["sampling"] = json.RawMessage(`{}`)
	}
	if opts.Roots != nil {
		capabilities["roots"] = json.RawMessage(`{"listChanged":true}`)
	}
	return clientDescription{info: encode(&opts.Info), capabilities: encode(capabilities)}
}

// handshakeParams are the whole params of a request that is sent before a version is agreed on.
type handshakeParams struct {
	params json.RawMessage
	// version is what HTTP names in its header. It is empty for initialize.
	version string
}

func (d clientDescription) initializeParams(offer string) *handshakeParams {
	return &handshakeParams{params: encode(map[string]json.RawMessage{
		"protocolVersion": encode(offer),
		"capabilities":    d.capabilities,
		"clientInfo":      d.info,
	})}
}

func (d clientDescription) discoverParams() *handshakeParams {
	meta := encode(map[string]json.RawMessage{
		wire.MetaVersion:      encode(wire.Modern),
		wire.MetaCapabilities: d.capabilities,
		wire.MetaClientInfo:   d.info,
	})
	return &handshakeParams{params: encode(map[string]json.RawMessage{"_meta": meta}), version: wire.Modern}
}

// encode is for values of our own, which always encode.
func encode[T any](value T) json.RawMessage {
	encoded, _ := jsonx.Marshal(value)
	return encoded
}
