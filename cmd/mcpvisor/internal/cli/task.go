package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

const maxReference = 64 << 10

func (a *app) taskCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "task REFERENCE",
		Short: "Wait for a detached call, show its status or cancel it",
		Long: `Wait for a task that call --detach has started, and print its result as call does.

REFERENCE is the JSON that call printed, or a file that holds it. Ctrl-C and
--timeout end only the wait, and the task goes on.`,
		Example: `  mcpvisor call --detach jobs__build target=all > build.task
  mcpvisor task build.task --status
  mcpvisor task build.task`,
		Args: takes(1, 1),
	}
	status := cmd.Flags().Bool("status", false, "show how far the task has come, and do not wait")
	cancel := cmd.Flags().Bool("cancel", false, "ask the server to stop the task")
	return a.requesting(cmd, func(ctx context.Context, r *request, args []string) error {
		if *status && *cancel {
			return misuse(errors.New("--status and --cancel exclude each other"), "Give one of them.")
		}
		task, err := readReference(args[0])
		if err != nil {
			return misuse(err, "Give what `mcpvisor call --detach` printed, or a file that holds it.")
		}
		act := r.awaitTask
		if *status {
			act = r.showTask
		} else if *cancel {
			act = r.cancelTask
		}
		return a.withServer(ctx, task.Server, func(rt backend) error { return act(ctx, rt, task) })
	})
}

func readReference(word string) (task commands.Task, err error) {
	data := []byte(word)
	if !strings.HasPrefix(strings.TrimSpace(word), "{") {
		file, err := os.Open(word)
		if err != nil {
			return task, err
		}
		defer file.Close()
		if data, err = io.ReadAll(io.LimitReader(file, maxReference)); err != nil {
			return task, err
		}
	}
	if err := json.Unmarshal(data, &task); err != nil {
		return task, fmt.Errorf("that is not a task's reference: %w", err)
	}
	return task, task.Validate()
}

// printReference prints it on one line, for a shell's variable or a file.
func (r *request) printReference(rt backend, res *commands.Result) error {
	reference, err := json.Marshal(res.Task)
	if err != nil {
		return err
	}
	r.out.result(string(reference) + "\n")
	if status, _ := rt.Status(res.Task.Server); status.PID != 0 && !isDaemons(rt) {
		r.note("The server's process ends with this command. Its task is lost unless the server stores it.")
	}
	return nil
}

func (r *request) awaitTask(ctx context.Context, rt backend, task commands.Task) error {
	var res *commands.Result
	err := r.do(ctx, text.Line(task.Tool), func(ctx context.Context, opts ...commands.CallOption) (err error) {
		res, err = rt.AwaitTask(ctx, task, opts...)
		return err
	})
	if err != nil {
		return r.taskFailed(rt, task, err)
	}
	if err := r.deliverToolResult(task.Server, res); err != nil || !res.IsError {
		return err
	}
	return failed(errors.New("the task reported a failure"))
}

func (r *request) showTask(ctx context.Context, rt backend, task commands.Task) error {
	status, err := rt.TaskStatus(ctx, task)
	switch {
	case err != nil:
		return r.taskFailed(rt, task, err)
	case r.json:
		return r.out.json(status)
	case status.Message == "":
		r.out.printf("%s\n", text.Line(string(status.State)))
	default:
		r.out.printf("%s: %s\n", text.Line(string(status.State)), text.Line(status.Message))
	}
	return nil
}

func (r *request) cancelTask(ctx context.Context, rt backend, task commands.Task) error {
	if err := rt.CancelTask(ctx, task); err != nil {
		return r.taskFailed(rt, task, err)
	}
	r.note("The server was asked to stop the task.")
	return nil
}

func (r *request) taskFailed(rt backend, task commands.Task, err error) error {
	if errors.Is(err, client.ErrTaskForgotten) {
		return failed(err, "It has expired, or its server has restarted.", mayHaveRun)
	}
	return r.requestFailed(rt, task.Server, err)
}
