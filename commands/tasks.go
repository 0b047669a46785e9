package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/hidden"
)

// Task refers to a tool call that goes on at its server. Keep it as JSON, and use it in
// any runtime that has the same entry. It holds no login, header or URL. But whoever has
// it and can reach the server may be able to read the result, so keep it as you would that.
type Task struct {
	Version int `json:"version"`
	// Server and Tool are names in the runtime.
	Server string `json:"server"`
	Tool   string `json:"tool,omitempty"`
	// ID and Created are the server's own words. Created tells apart two tasks with one ID.
	ID      string `json:"id"`
	Created string `json:"created,omitempty"`
	// HTTPSession is the session in which a legacy remote server started the task, and may alone know it.
	HTTPSession string `json:"http_session,omitempty"`
}

// Validate says what is wrong with a reference, if anything.
func (t Task) Validate() error {
	switch {
	case t.Version > hidden.TaskVersion:
		return fmt.Errorf("the task's reference has version %d, and this program reads only up to %d", t.Version, hidden.TaskVersion)
	case t.Version < 1 || t.Server == "" || t.ID == "":
		return errors.New("a task's reference needs a version, a server and an id")
	case strings.ContainsFunc(t.HTTPSession, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the http_session of the task's reference is not printable ASCII")
	}
	return nil
}

// TaskSupport says whether a legacy server runs a tool as a task. It is empty if the server never
// does. It is also empty at a modern server, which decides for each call.
type TaskSupport string

// The kinds of TaskSupport.
const (
	TaskOptional TaskSupport = "optional"
	TaskRequired TaskSupport = "required"
)

// TaskState is how far a task has come.
type TaskState string

// The states of a task. The last three are final.
const (
	TaskWorking       TaskState = "working"
	TaskInputRequired TaskState = "input_required"
	TaskCompleted     TaskState = "completed"
	TaskFailed        TaskState = "failed"
	TaskCancelled     TaskState = "cancelled"
)

// TaskStatus is what a server says of a task.
type TaskStatus struct {
	State   TaskState `json:"state"`
	Message string    `json:"message,omitempty"`
	// Raw is the result of tasks/get, byte for byte as the server sent it.
	Raw json.RawMessage `json:"-"`
}

// Detach has a tool call return as soon as its server has started a task, with [Result.Task]
// set. If the server runs the call without a task, the result is the tool's, as always.
func Detach() CallOption {
	return func(o *CallOptions) { o.Detach = true }
}

// AwaitTask waits for a task's result, through reconnects, and takes its questions and progress.
// The end of its context only ends the wait. The task goes on.
type AwaitTask struct {
	Future[*Result]
	Task    Task
	Options CallOptions
}

// NewAwaitTask returns a command that waits for a task.
func NewAwaitTask(ctx context.Context, task Task, opts ...CallOption) *AwaitTask {
	c := &AwaitTask{Future: newFuture[*Result](ctx), Task: task}
	c.Options.apply(opts)
	return c
}
