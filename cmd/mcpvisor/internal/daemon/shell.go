package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// openShell brings a shell session up to date with its command's variables, and lists its servers.
func (c *served) openShell(ctx context.Context, x *control.Exchange) (control.Reply, error) {
	if x.Workspace == nil || x.Shell == nil {
		return control.Reply{}, errors.New("the request names no shell")
	}
	m, release, err := c.enterShell(ctx, x)
	if err != nil {
		return control.Reply{}, err
	}
	defer release()
	return control.Reply{Listing: listingOf(m.view, x.Servers, x.Shell.Tool)}, ctx.Err()
}

// await waits until a server has started or listed, as the command asks. It returns no error, since the server's status tells of one.
func await(ctx context.Context, view *supervisor.View, server string, named *control.Shell) {
	status, _ := view.Status(server)
	switch {
	case status.State == commands.Connected || status.State == commands.Disabled:
	case named.Start:
		if status.State == commands.NeedsAuth { // the person may have logged in just now
			_, _ = view.Restart(ctx, server)
		}
		_, _ = view.ListPrompts(ctx, server) // it waits as a call does, and runs nothing
	case named.List:
		_ = bridge.ViewOf(view.Source()).AwaitListing(ctx, server, time.Hour)
	}
}

func listingOf(view *supervisor.View, servers []string, onlyTool string) *control.Listing {
	l := &control.Listing{}
	if len(servers) == 0 {
		return l
	}
	l.Statuses = statusesOf(view.Statuses(), servers)
	if tool, found := view.Tool(onlyTool); found && slices.Contains(servers, tool.Server) {
		l.Tools = []control.Tool{{Tool: tool, Raw: tool.Raw, Examples: tool.Examples}}
		return l
	}
	for _, tool := range view.Tools() {
		if slices.Contains(servers, tool.Server) {
			l.Tools = append(l.Tools, control.Tool{Tool: tool, Raw: tool.Raw, Examples: tool.Examples})
		}
	}
	l.Prompts = slices.DeleteFunc(view.Prompts(), func(p commands.Prompt) bool { return !slices.Contains(servers, p.Server) })
	return l
}

// forward makes a shell's request of a server. The session's mark is on disk before the shell has the result.
func (c *served) forward(ctx context.Context, x *control.Exchange) (control.Reply, error) {
	if x.Workspace == nil || x.Shell == nil || x.Forward == nil {
		return control.Reply{}, errors.New("the request is empty")
	}
	if x.Forward.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, x.Forward.Timeout)
		defer cancel()
	}
	m, release, err := c.resumeShell(ctx, x)
	if err != nil {
		return control.Reply{}, err
	}
	defer release()
	result, err := request(ctx, m.view, x.Forward, relayTo(x)...)
	if failure := m.mark.Update(m.view.Written); failure != nil {
		c.opts.Log.Error("a session's mark could not be written, so it would not be told if the daemon ended", zap.Error(failure))
	}
	statuses := statusesOf(m.view.Statuses(), x.Servers)
	return control.Reply{Result: &result, Listing: &control.Listing{Statuses: statuses}}, err
}

func request(ctx context.Context, view *supervisor.View, r *control.ServerRequest, opts ...commands.CallOption) (result control.Result, err error) {
	var ofTool *commands.Result
	switch r.Method {
	case wire.CallTool:
		if r.Detach {
			opts = append(opts, commands.Detach())
		}
		ofTool, err = view.Call(ctx, r.Name, r.Arguments, opts...)
	case wire.TaskResult:
		ofTool, err = view.AwaitTask(ctx, r.Task, opts...)
	case wire.GetTask:
		result.Status, err = view.TaskStatus(ctx, r.Task)
	case wire.CancelTask:
		err = view.CancelTask(ctx, r.Task)
	case wire.ListResources:
		result.Resources, err = view.ListResources(ctx, r.Name)
	case wire.ListTemplates:
		result.Templates, err = view.ListResourceTemplates(ctx, r.Name)
	case wire.GetPrompt:
		var prompt *commands.PromptResult
		if prompt, err = view.GetPrompt(ctx, r.Name, r.Values, opts...); err == nil {
			result.Raw = prompt.Raw
		}
	case wire.ReadResource:
		var resource *commands.ResourceResult
		if resource, err = view.ReadResource(ctx, r.Name, r.URI, opts...); err == nil {
			result.Raw = resource.Raw
		}
	default:
		err = fmt.Errorf("%w: a shell cannot send %q", commands.ErrNotSent, r.Method)
	}
	if ofTool != nil {
		result.Raw, result.Restarted, result.Task = ofTool.Raw, ofTool.Restarted, ofTool.Task
	}
	return result, err
}

// relayTo returns the options that pass a request's progress and questions on to its command.
func relayTo(x *control.Exchange) []commands.CallOption {
	var mu sync.Mutex
	var asked []*commands.Elicitation // by their number, from 1
	x.OnAnswer(func(a control.Answer) {
		mu.Lock()
		defer mu.Unlock()
		if a.Asked >= 1 && a.Asked <= len(asked) {
			_ = asked[a.Asked-1].Respond(a.Answer) // the command has checked it against the same form
		}
	})
	// A command that has gone cancels its request, so a failed write needs no handling.
	onProgress := func(p commands.Progress) { _ = control.Send(x.Conn, control.Reply{Progress: &p}) }
	onQuestion := func(question *commands.Elicitation) {
		mu.Lock()
		asked = append(asked, question)
		number := len(asked)
		mu.Unlock()
		_ = control.Send(x.Conn, control.Reply{Question: &question.Question, Asked: number})
		<-question.Done()
		_ = control.Send(x.Conn, control.Reply{Withdrawn: number})
	}
	return []commands.CallOption{commands.OnProgress(onProgress), commands.OnElicitation(onQuestion)}
}
