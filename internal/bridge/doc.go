// Package bridge holds what the gateway, the registry and the supervisor need
// from each other, and a host does not. It keeps that out of the public API.
//
// Each part travels in a [hidden.Field] of a public value that is passed anyway:
//
//	commands.CallOptions   [Options]
//
// This is the only package under internal/ that imports public ones: commands and config.
package bridge
