// Package gateway serves a runtime as one MCP server, on stdio or streamable
// HTTP, to clients of both protocol eras.
//
// [NewServer] puts a [Server] in front of a runtime. Serve it with
// [Server.ServeStdio], [NewHTTPServer] or [NewMux], and end it with [Server.Shutdown].
// [Connect] gives the host itself a go-sdk session on a runtime or a view.
//
// A gateway guarantees that:
//
//   - results, definitions and questions pass in their sender's bytes, unless the client's
//     protocol version does not allow them (versions.go), two servers have one URI (aliases.go),
//     or a result is too large for its client (longresults.go);
//   - each caller with a token is a user of the runtime, and sees only their own instances and lists;
//   - no session's write runs on a restarted server before its client has been told;
//   - progress, log messages and questions reach only the client that caused them;
//   - a task's id works only for its user, and tells them nothing of its server;
//   - a server's crash never ends a client's session;
//   - what a caller's profile lacks looks as if it did not exist;
//   - a caller's token goes to no server, and no internal cause goes to a caller;
//   - with an audit log, no tool's result and no resource is given out before its record is written;
//   - past a caller's budget of bytes, its new requests are refused.
//
// In return the host closes the gateway before the runtime. To have sampling and
// log messages of legacy servers passed on, it builds the runtime with [Prepare].
//
// # The way of a call
//
// mux.go identifies the caller (internal/access). internal/serve reads the
// message and checks it against the protocol. dispatch.go finds the session's
// view of the runtime (views.go), the tools that it sees (catalogue.go) and what
// the caller's profile allows of them. It applies the caller's limits and picks the
// method's handler. tools.go runs the tool through the catalogue's registry,
// relay.go passes progress and questions on meanwhile, and recorder.go writes the
// audit record (internal/audit). taskstart.go gives a client the call's task, and tasks.go serves that.
//
// If the runtime has a tracer, tracing.go puts a span around all that follows dispatch.go.
//
// # Words
//
//   - A caller is whoever showed one token, or needed none. Its account counts what it holds against the limits.
//   - A session is the client on stdio, a legacy client over HTTP, or all of one user's modern clients over HTTP
//     that have the same roots (rootssessions.go).
//   - A question is a server's request to a client. A visit is one that sends a person to a URL.
//   - A parked call waits in the gateway for a modern client's answer to a legacy server.
//   - A round is a modern server's question to a modern client, for which no call waits.
//   - A notice is a notification that belongs to no request. A listener is a client that wants notices.
package gateway
