package bridge

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/commands"
)

// TaskRequest sends one request about a task to the instance that has it. The reply is the
// result, in the server's bytes and in the form of the server's era.
type TaskRequest struct {
	command[json.RawMessage]
	Task commands.Task
	// Method is tasks/get, tasks/cancel, a legacy server's tasks/result or a modern one's
	// tasks/update. tasks/result waits for the task's end, and only the context limits that.
	Method string
	// InputResponses is the object that tasks/update brings.
	InputResponses json.RawMessage
	Options        commands.CallOptions
}

// NewTaskRequest returns a command that sends a request about a task.
func NewTaskRequest(ctx context.Context, task commands.Task, method string, inputResponses json.RawMessage, opts ...commands.CallOption) *TaskRequest {
	c := &TaskRequest{command: command[json.RawMessage]{ctx: ctx}, Task: task, Method: method, InputResponses: inputResponses}
	for _, opt := range opts {
		opt(&c.Options)
	}
	return c
}
