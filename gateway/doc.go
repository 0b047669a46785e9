// Package gateway serves a runtime as one MCP server, on stdio or streamable
// HTTP, to clients of both protocol eras.
//
// [NewServer] puts a [Server] in front of a runtime. Serve it with
// [Server.ServeStdio], [NewHTTPServer] or [NewMux], and end it with [Server.Shutdown].
//
// A gateway guarantees that:
//
//   - results, definitions and questions pass in their sender's bytes;
//   - progress, log messages and questions reach only the client that caused them;
//   - a server's crash never ends a client's session;
//   - what a caller's profile lacks looks as if it did not exist;
//   - a caller's token goes to no server, and no internal cause goes to a caller;
//   - with an audit log, no tool's result is given out before its record is written;
//   - past a caller's budget of bytes, its new requests are refused.
//
// In return the host closes the gateway before the runtime. To have sampling and
// log messages of legacy servers passed on, it builds the runtime with [Prepare].
//
// # The way of a call
//
// mux.go identifies the caller (internal/access). internal/serve reads the
// message and checks it against the protocol. dispatch.go finds the caller's
// profile, applies its limits and picks the method's handler. tools.go runs the
// tool through the registry, relay.go passes progress and questions on meanwhile,
// and recorder.go writes the audit record (internal/audit).
package gateway
