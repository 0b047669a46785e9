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
	declared := opts.Declared
	if declared == nil {
		return clientDescription{info: encode(&opts.Info), capabilities: ownCapabilities(opts)}
	}
	info := declared.Info
	if len(info) == 0 {
		info = encode(&opts.Info)
	}
	return clientDescription{info: info, capabilities: declared.Capabilities}
}

// ownCapabilities declares what the options have handlers or settings for.
func ownCapabilities(opts *Options) json.RawMessage {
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
	if len(opts.Extensions) > 0 {
		capabilities["extensions"] = encode(opts.Extensions)
	}
	return encode(capabilities)
}

// checkExtensions returns the extensions as they are declared, or says which is malformed.
func checkExtensions(extensions map[string]json.RawMessage) (map[string]json.RawMessage, error) {
	checked := make(map[string]json.RawMessage, len(extensions))
	for id, given := range extensions {
		settings, err := wire.CheckExtension(id, given)
		if err != nil {
			return nil, err
		}
		checked[id] = settings
	}
	return checked, nil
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
