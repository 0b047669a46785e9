// Package commands is the vocabulary of mcpvisor: the commands that a runtime
// takes, and the results, questions, states, events and errors that it gives.
//
// Build a command with its constructor, send it once, and wait for its reply.
// A completed send means that the runtime has taken the command, and it then
// replies exactly once. Senders also select on the runtime's Done channel,
// since a closed runtime takes nothing.
//
// The package starts no goroutine and does no I/O.
package commands
