// Package transport carries JSON-RPC messages to and from one MCP server: a
// child process, a streamable HTTP or SSE endpoint, or a go-sdk server in memory.
//
// Most programs want package supervisor instead. A [Conn] knows nothing of MCP
// methods and never reconnects. It keeps the server's bytes, survives noise and
// oversized messages, and can say of a failed request whether it may have arrived.
package transport
