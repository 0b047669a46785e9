package bridge

import (
	"context"

	"github.com/mcpvisor/mcpvisor/commands"
)

// command makes a type of this package a [commands.Command]. Only package commands can give
// a Future its context, so ask the command for that, and never its Future.
type command[T any] struct {
	commands.Future[T]
	ctx context.Context
}

// Context returns the context that bounds the command.
func (c *command[T]) Context() context.Context { return c.ctx }
