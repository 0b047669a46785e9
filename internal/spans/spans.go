// Package spans has the names of the attributes of our spans. But for those that begin
// with "mcpvisor", they are from OpenTelemetry's semantic conventions for MCP.
package spans

import "go.opentelemetry.io/otel/attribute"

// Scope is the instrumentation scope of all spans and metrics.
const Scope = "github.com/mcpvisor/mcpvisor"

// The attributes.
const (
	Method          = attribute.Key("mcp.method.name")
	ProtocolVersion = attribute.Key("mcp.protocol.version")
	SessionID       = attribute.Key("mcp.session.id")
	ResourceURI     = attribute.Key("mcp.resource.uri")
	Tool            = attribute.Key("gen_ai.tool.name")
	Prompt          = attribute.Key("gen_ai.prompt.name")
	RequestID       = attribute.Key("jsonrpc.request.id")
	StatusCode      = attribute.Key("rpc.status_code")
	ErrorType       = attribute.Key("error.type")

	Transport              = attribute.Key("network.transport")
	NetworkProtocol        = attribute.Key("network.protocol.name")
	NetworkProtocolVersion = attribute.Key("network.protocol.version")
	ClientAddress          = attribute.Key("client.address")
	ClientPort             = attribute.Key("client.port")

	Server  = attribute.Key("mcpvisor.server")
	Profile = attribute.Key("mcpvisor.profile")
	Client  = attribute.Key("mcpvisor.client")
)

// ExecuteTool marks the span of a tool's call.
var ExecuteTool = attribute.String("gen_ai.operation.name", "execute_tool")
