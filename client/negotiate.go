package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/transport"
)

// declaration is what a modern request says about the client.
type declaration struct {
	identity     []byte // _meta members: the protocol version and the client's name
	capabilities json.RawMessage
}

// negotiate has go-sdk's client agree on a version, or on the given one. That
// client is closed again: all later traffic is matched on our own connection.
func (s *Session) negotiate(ctx context.Context, version string) error {
	h := &handshake{session: s, ctx: ctx}
	defer h.dropProbe()
	greeting, err := h.run(version)
	if errors.Is(err, errProbeAnswered) {
		greeting, err = h.run(version)
	}
	if err != nil {
		return h.explain(err)
	}

	if greeting.Capabilities == nil {
		greeting.Capabilities = &mcp.ServerCapabilities{}
	}
	if greeting.ServerInfo == nil {
		greeting.ServerInfo = &mcp.Implementation{}
	}
	s.greeting = *greeting
	s.conn.Negotiated(greeting.ProtocolVersion)
	if greeting.ProtocolVersion < transport.Modern {
		// A server that refuses this notification shows whether it works at the listing.
		_ = s.conn.Post(ctx, &jsonrpc.Request{Method: "notifications/initialized", Params: []byte("{}")})
		return nil
	}

	var probe struct {
		Meta map[string]json.RawMessage `json:"_meta"`
	}
	if err := jsonx.Unmarshal(h.probe.params, &probe); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.modern = true
	s.declared = declaration{member(mcp.MetaKeyProtocolVersion, greeting.ProtocolVersion), probe.Meta[mcp.MetaKeyClientCapabilities]}
	// go-sdk in memory remembers the optional name from the probe, and is slow to decode it.
	if s.server().Transport != config.InMemory {
		s.declared.identity = fmt.Appendf(s.declared.identity, ",%q:%s", mcp.MetaKeyClientInfo, probe.Meta[mcp.MetaKeyClientInfo])
	}
	return nil
}

func (s *Session) capabilities() *mcp.ClientCapabilities {
	caps := &mcp.ClientCapabilities{}
	if s.opts.Elicit != nil {
		caps.Elicitation = &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}}
	}
	if s.opts.Sample != nil {
		caps.Sampling = &mcp.SamplingCapabilities{}
	}
	if s.opts.Roots != nil {
		caps.RootsV2 = &mcp.RootCapabilities{ListChanged: true}
	}
	return caps
}
