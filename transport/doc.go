// Package transport carries JSON-RPC messages to and from one MCP server: a
// child process, a streamable HTTP or SSE endpoint, a go-sdk server in memory, or
// a host's own mcp.Transport. Most programs want package supervisor instead.
//
// # Use
//
// [Dial] returns a [Conn]. Requests go out through [Conn.Send], and all that
// comes of them goes to the [Receiver].
//
// # Guarantees
//
//   - A request that may have run a tool is never sent twice. It is called "not
//     sent" only with proof that the server did not act on it.
//   - The server's bytes are kept, and noise or an oversized message costs no other request.
//   - A server's output is always read, and replies that are read in parallel share a budget of bytes.
//   - A panic in the host's code fails one request or ends the connection.
//   - A connection never reconnects.
//
// # What callers owe it
//
// Give each request a new positive id, and do not change it after Send. Recall
// a request that you stop waiting for, and bound those in flight: a Conn has no
// timeouts. Never block in a Receiver. Close every Conn, also one that has ended.
package transport
