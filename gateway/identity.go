package gateway

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/version"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// What the gateway says of itself in a handshake. None of it waits for a server.

var gatewayInfo = serve.Encode(mcp.Implementation{Name: "mcpvisor", Version: version.String()})

// servedAlone returns the status of the one server that r's client is served, once that has described itself.
func (r *request) servedAlone() (status commands.Status, known bool) {
	if r.Server == "" || r.profile == nil || !r.profile.Includes(r.Server) {
		return status, false
	}
	status, _ = r.view.Status(r.Server)
	return status, status.Protocol != ""
}

func (r *request) serverInfo() json.RawMessage {
	if r.Server == "" {
		return gatewayInfo
	}
	status, _ := r.servedAlone()
	if status.Info.Name == "" {
		status.Info.Name = r.Server
	}
	return serve.Encode(status.Info)
}

// serverCapabilities are those of the one server that is served. Otherwise they
// have everything, since a reload can bring a server that has it.
func (r *request) serverCapabilities() json.RawMessage {
	c := mcp.ServerCapabilities{
		Completions: &mcp.CompletionCapabilities{},
		Logging:     &mcp.LoggingCapabilities{},
		Prompts:     &mcp.PromptCapabilities{ListChanged: true},
		Resources:   &mcp.ResourceCapabilities{ListChanged: true, Subscribe: true},
		Tools:       &mcp.ToolCapabilities{ListChanged: true},
	}
	if status, known := r.servedAlone(); known {
		c = withListChanges(status.Capabilities)
	}
	c.Extensions, c.Experimental = r.workingExtensions()
	switch {
	case !r.offersTasks():
	case r.Modern:
		c.Extensions[wire.TasksExtension] = struct{}{}
	case adapt.HasLegacyTasks(r.Version()):
		return adapt.DeclareLegacyTasks(serve.Encode(c))
	}
	return serve.Encode(c)
}

// withListChanges says that each list can change, as it does with a restart or a new profile.
func withListChanges(c mcp.ServerCapabilities) mcp.ServerCapabilities {
	if c.Tools != nil {
		c.Tools = &mcp.ToolCapabilities{ListChanged: true}
	}
	if c.Prompts != nil {
		c.Prompts = &mcp.PromptCapabilities{ListChanged: true}
	}
	if c.Resources != nil {
		c.Resources = &mcp.ResourceCapabilities{ListChanged: true, Subscribe: c.Resources.Subscribe}
	}
	return c
}
