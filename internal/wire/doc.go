// Package wire is the protocol as bytes, for both the client and the gateway:
// versions, method names, JSON-RPC messages, lines, server-sent events, HTTP
// headers and questions.
//
// It does no I/O of its own and starts no goroutine. Params and results stay in
// their sender's bytes, so numbers keep their digits and unknown members survive.
//
// There are two readers of messages. [Parse] is strict, and is for what clients
// send to the gateway. [Find] takes whatever has one meaning, and is for what
// servers send to us.
package wire
