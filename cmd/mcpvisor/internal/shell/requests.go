package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// verdictWait is how long the daemon gets, after a request's time is over, to say whether it was sent.
const verdictWait = time.Second

// Call calls a tool. Like all that follow, it is never sent twice.
func (s *Session) Call(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	result, err := s.forward(ctx, control.ServerRequest{Method: wire.CallTool, Name: name, Arguments: args}, opts)
	if tool, _ := s.Tool(name); errors.Is(err, control.ErrGone) && !tool.ReadOnly {
		err = fmt.Errorf("%w; %w", err, commands.ErrStateLost)
		// The session has now been told. If the mark stays, it is only told again.
		_ = KeepInMark(s.opening.Shell.Mark, func(server string) bool { return server != tool.Server })
	}
	return toolResult(result, err)
}

func toolResult(result control.Result, err error) (*commands.Result, error) {
	if err != nil {
		return nil, err
	}
	res := commands.NewResult(result.Raw)
	res.Restarted, res.Task = result.Restarted, result.Task
	return res, nil
}

// AwaitTask waits for a task's result.
func (s *Session) AwaitTask(ctx context.Context, task commands.Task, opts ...commands.CallOption) (*commands.Result, error) {
	return toolResult(s.forward(ctx, control.ServerRequest{Method: wire.TaskResult, Task: task}, opts))
}

// TaskStatus asks how far a task has come.
func (s *Session) TaskStatus(ctx context.Context, task commands.Task) (commands.TaskStatus, error) {
	result, err := s.forward(ctx, control.ServerRequest{Method: wire.GetTask, Task: task}, nil)
	return result.Status, err
}

// CancelTask asks a task's server to stop it.
func (s *Session) CancelTask(ctx context.Context, task commands.Task) error {
	_, err := s.forward(ctx, control.ServerRequest{Method: wire.CancelTask, Task: task}, nil)
	return err
}

// GetPrompt fills in a prompt.
func (s *Session) GetPrompt(ctx context.Context, name string, args map[string]string, opts ...commands.CallOption) (*commands.PromptResult, error) {
	result, err := s.forward(ctx, control.ServerRequest{Method: wire.GetPrompt, Name: name, Values: args}, opts)
	return &commands.PromptResult{Raw: result.Raw}, err
}

// ReadResource reads a resource.
func (s *Session) ReadResource(ctx context.Context, server, uri string, opts ...commands.CallOption) (*commands.ResourceResult, error) {
	result, err := s.forward(ctx, control.ServerRequest{Method: wire.ReadResource, Name: server, URI: uri}, opts)
	return &commands.ResourceResult{Raw: result.Raw}, err
}

// ListResources asks a server for its resources.
func (s *Session) ListResources(ctx context.Context, server string) ([]commands.Resource, error) {
	result, err := s.forward(ctx, control.ServerRequest{Method: wire.ListResources, Name: server}, nil)
	return result.Resources, err
}

// ListResourceTemplates asks a server for its templates.
func (s *Session) ListResourceTemplates(ctx context.Context, server string) ([]commands.ResourceTemplate, error) {
	result, err := s.forward(ctx, control.ServerRequest{Method: wire.ListTemplates, Name: server}, nil)
	return result.Templates, err
}

func (s *Session) forward(ctx context.Context, r control.ServerRequest, opts []commands.CallOption) (control.Result, error) {
	conn, err := control.Dial(control.DaemonSocket)
	if err != nil {
		return control.Result{}, fmt.Errorf("%w: the daemon cannot be reached: %w", commands.ErrNotSent, err)
	}
	defer conn.Close()
	listener := &listener{conn: conn}
	for _, opt := range opts {
		opt(&listener.options)
	}
	defer listener.close()
	r.Detach = listener.options.Detach

	waiting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			time.AfterFunc(verdictWait, stop)
		} else {
			stop()
		}
	})()
	if deadline, has := ctx.Deadline(); has {
		r.Timeout = max(time.Until(deadline), 1)
	}

	req := s.opening
	req.Op, req.Forward = control.Forward, &r
	reply, err := conn.Exchange(waiting, req, listener.take)
	switch {
	case !reply.Last && ctx.Err() != nil:
		return control.Result{}, callerr.OutcomeUnknown(ctx.Err())
	case !reply.Last:
		return control.Result{}, callerr.OutcomeUnknown(err)
	case reply.Result == nil:
		return control.Result{}, callerr.NotSent(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.statuses = reply.Listing.Statuses
	return *reply.Result, err
}

// listener gives a request's progress and questions to its options, and sends the answers back.
type listener struct {
	conn      *control.Conn
	options   commands.CallOptions
	questions []question
	asking    sync.WaitGroup
}

type question struct {
	*commands.Elicitation
	number int
}

func (l *listener) take(reply control.Reply) {
	switch {
	case reply.Progress != nil && l.options.OnProgress != nil:
		l.options.OnProgress(*reply.Progress)
	case reply.Question != nil:
		q := question{commands.NewElicitation(*reply.Question), reply.Asked}
		l.questions = append(l.questions, q)
		l.asking.Go(func() { l.ask(q) })
	case reply.Withdrawn != 0:
		if i := slices.IndexFunc(l.questions, func(q question) bool { return q.number == reply.Withdrawn }); i >= 0 {
			l.questions[i].Cancel()
		}
	}
}

func (l *listener) ask(q question) {
	if l.options.OnElicitation == nil {
		q.Cancel()
	} else {
		l.options.OnElicitation(q.Elicitation)
	}
	<-q.Done()
	_ = control.Send(l.conn, control.Answer{Asked: q.number, Answer: q.Answer()}) // the exchange sees a failure too
}

// close returns when no form has the terminal any more.
func (l *listener) close() {
	for _, q := range l.questions {
		q.Cancel()
	}
	l.asking.Wait()
}
