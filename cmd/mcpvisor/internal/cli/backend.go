package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/shell"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// backend is where a command's servers run: in the daemon, or in a runtime of the command's own.
type backend interface {
	Statuses() []commands.Status
	Status(server string) (commands.Status, bool)
	Tools() []commands.Tool
	Tool(name string) (commands.Tool, bool)
	Operation(name string) (registry.Operation, bool)
	Source() registry.Source
	Prompts() []commands.Prompt
	GetPrompt(ctx context.Context, name string, args map[string]string, opts ...commands.CallOption) (*commands.PromptResult, error)
	ListResources(ctx context.Context, server string) ([]commands.Resource, error)
	ListResourceTemplates(ctx context.Context, server string) ([]commands.ResourceTemplate, error)
	ReadResource(ctx context.Context, server, uri string, opts ...commands.CallOption) (*commands.ResourceResult, error)
	AwaitTask(ctx context.Context, task commands.Task, opts ...commands.CallOption) (*commands.Result, error)
	TaskStatus(ctx context.Context, task commands.Task) (commands.TaskStatus, error)
	CancelTask(ctx context.Context, task commands.Task) error
}

func isDaemons(b backend) bool {
	_, is := b.(*shell.Session)
	return is
}

// run calls use once each server has finished its first attempt. It uses the daemon if that has the config.
func (a *app) run(ctx context.Context, servers []config.Server, from freshness, use func(backend) error) error {
	return a.runFor(ctx, "", servers, from, use)
}

// runFor is run for a command that needs only one tool, which spares the daemon sending the others.
func (a *app) runFor(ctx context.Context, tool string, servers []config.Server, from freshness, use func(backend) error) error {
	opening, err := a.request(control.Open)
	if err != nil || a.showSecrets { // the daemon cannot read a pipe, and masks all secrets
		return a.runAlone(ctx, servers, from, func(rt *supervisor.Runtime) error { return use(rt) })
	}
	name := strings.Join(strings.Fields("shell "+a.session), " ") + " in " + opening.Workspace.Dir
	opening.Shell = &control.Shell{Name: name, Mark: shell.MarkPath(opening.Config, name), List: from == cached, Start: from == live, Tool: tool}
	opening.Servers = collect(servers, func(s config.Server) string { return s.Name })

	stop := a.activity.show(func() string { return "starting " + strings.Join(opening.Servers, ", ") })
	session, err := shell.Open(ctx, opening)
	stop()
	if errors.Is(err, control.ErrAbsent) || errors.Is(err, control.ErrGone) {
		if a.session != "" {
			a.note("No state outlasts this command, since the daemon has not got the config. `%s` starts it.", a.commandLine("up"))
		}
		return a.runAlone(ctx, servers, from, func(rt *supervisor.Runtime) error {
			return useAfterDaemon(ctx, rt, opening.Shell.Mark, use)
		})
	}
	if err != nil {
		return misuse(err)
	}
	return use(session)
}

// useAfterDaemon calls use, which is told if the shell's session had state in a daemon that is gone.
func useAfterDaemon(ctx context.Context, rt *supervisor.Runtime, mark string, use func(backend) error) error {
	lost := keep(shell.ReadMark(mark), func(server string) bool {
		_, runsHere := rt.Status(server)
		return runsHere
	})
	if len(lost) == 0 {
		return use(rt)
	}
	if err := rt.AssumeLost(ctx, lost...); err != nil {
		return err
	}
	err := use(rt)
	untold := rt.Written()
	// If the mark stays, the session is only told again.
	_ = shell.KeepInMark(mark, func(server string) bool { return !slices.Contains(lost, server) || slices.Contains(untold, server) })
	return err
}

// request begins one about this run's config, with all that the daemon needs to read it as this process would.
func (a *app) request(op control.Op) (control.Request, error) {
	files, err := a.files()
	if err != nil {
		return control.Request{}, err
	}
	known, err := control.RealPaths(files)
	if err != nil {
		return control.Request{}, misuse(err)
	}
	dir, err := os.Getwd()
	if err != nil {
		return control.Request{}, fmt.Errorf("finding the working folder: %w", err)
	}
	absolute := func(path string) string {
		path, _ = filepath.Abs(path) // it fails only without a working folder
		return path
	}
	w := &control.Workspace{Files: collect(files, absolute), Dir: dir, Roots: collect(a.roots, absolute), Environ: append(os.Environ(), a.answered...)}
	return control.Request{Op: op, Config: known, Workspace: w}, nil
}
