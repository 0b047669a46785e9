// Package registry holds operations, which are servers' tools and the
// application's own handlers, and lets callers search, inspect and run them
// under a [Policy].
//
// A call is looked up, validated, authorized and run, in that order. Slips in
// its arguments that have one meaning are mended as they are validated. The
// registry guarantees that:
//
//   - a hidden operation reads like an unknown one, whatever the arguments;
//   - the policy and the tool get the same canonical arguments;
//   - a server's tool runs only under the definition that was decided on;
//   - no schema makes it read a file or the network;
//   - a resume token works once, for one scope, name and set of arguments;
//   - no policy, handler or source runs under a lock, and its panic fails one call.
//
// Callers owe it their identity in the context, if the policy needs one, and a
// [Registry.Close] if they use [Registry.Start].
//
// Package [github.com/mcpvisor/mcpvisor/registry/llm] turns operations and
// results into what model providers accept.
package registry
