// Package bridge holds what the gateway, the registry and the supervisor need
// from each other, and a host does not. It keeps that out of the public API.
//
// Each part travels in a [hidden.Field] of a public value that is passed anyway:
//
//   - commands.CallOptions holds a call's relay and its check of the tool. See [Options].
//   - registry.Config holds a [RegistryConfig].
//   - registry.Source holds a [Source]. That of a supervisor.View is also a [View]. See [ViewOf].
//
// [Declare] and [TaskRequest] go on the command channel like any other command.
// [Sensitive] and [WithAddressOf] need no field, since they use only public ones.
//
// This is the only package under internal/ that imports public ones: commands and config.
package bridge
