package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/login"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/names"
	"github.com/mcpvisor/mcpvisor/registry"
)

// The tool SERVER__login: how it is listed, and which calls lead to it.

const loginTool = "login"

const loginSchema = `{"type":"object","properties":{"code":{"type":"string",` +
	`"description":"The code that the user was shown after logging in. Leave it out to get the link."}}}`

func (s hostedServer) toolName() string { return names.Join(cmp.Or(s.Prefix, s.Server), loginTool) }

func (s hostedServer) toolDefinition() json.RawMessage {
	return serve.Encode(struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		InputSchema json.RawMessage `json:"inputSchema"`
	}{
		Name: s.toolName(),
		Description: fmt.Sprintf("Logs the user in to %s, whose tools need that. Call it with no code to get a link for the user. "+
			"The link leads to a short code: when the user gives you that, call this again with it.", s.Server),
		InputSchema: json.RawMessage(loginSchema),
	})
}

// definitions returns those of ops, and of the login tool of each server that wants r's user to log in.
func (l *logins) definitions(ctx context.Context, r *request, ops []*registry.Operation) (definitions []json.RawMessage) {
	wanting := slices.DeleteFunc(l.serversOf(ctx, r), func(s hostedServer) bool { return !s.wantsLogin() })
	for _, op := range ops {
		isReplaced := slices.ContainsFunc(wanting, func(s hostedServer) bool { return s.toolName() == op.Name })
		if definition := r.definitionOf(op); definition != nil && !isReplaced {
			definitions = append(definitions, definition)
		}
	}
	for _, server := range wanting {
		definitions = append(definitions, server.toolDefinition())
	}
	return definitions
}

// dialogueFor returns the login that a call is part of or leads to, or nil. op is the tool that was found for it, or nil.
func (l *logins) dialogueFor(ctx context.Context, r *request, c *toolCall, op *registry.Operation) *loginDialogue {
	resumedAt, _, isAnswer := r.loginRound()
	mayBeLoginTool := op == nil || (op.Tool != nil && op.Tool.OriginalName == loginTool)
	if c.isMeta || (!isAnswer && !mayBeLoginTool) {
		return nil
	}
	guesses := r.view.bridge.Guess(c.Tool)
	for _, server := range l.serversOf(ctx, r) {
		guess := slices.IndexFunc(guesses, func(t commands.Tool) bool { return t.Server == server.Server })
		d := &loginDialogue{logins: l, r: r, server: server}
		d.isLoginTool = c.Tool == server.toolName() || (guess >= 0 && guesses[guess].OriginalName == loginTool)
		switch {
		case isAnswer:
			if server.Server == resumedAt {
				return d
			}
		case d.isLoginTool && (server.wantsLogin() || (op == nil && server.stage == login.JustDone)):
			d.arguments = c.Arguments
			return d
		case guess >= 0 && op == nil && server.State == commands.NeedsAuth:
			return d
		}
	}
	return nil
}

// dialogueAfter returns the login that is called for by a call's failure, or nil.
func (l *logins) dialogueAfter(ctx context.Context, r *request, c *toolCall, failure error) *loginDialogue {
	if !lacksLogin(failure) {
		return nil
	}
	for _, server := range l.serversOf(ctx, r) {
		if server.Server == c.Server {
			return &loginDialogue{logins: l, r: r, server: server}
		}
	}
	return nil
}

// lacksLogin reports whether a call did not run for want of a login or a scope.
func lacksLogin(err error) bool {
	return errors.Is(err, commands.ErrNeedsAuth) && errors.Is(err, commands.ErrNotSent)
}

// withoutCode drops the arguments of a call that is refused, if they may hold a login's code.
func (r *request) withoutCode(c *toolCall) *toolCall {
	isItsTool := func(server string) bool { return c.Tool == names.Join(server, loginTool) }
	if r.Caller.User != "" && (strings.HasSuffix(c.Tool, "__"+loginTool) || slices.ContainsFunc(r.catalogue.Servers, isItsTool)) {
		c.Arguments = nil
	}
	return c
}

// divertToLogin answers a call that never went to its server with a login's dialogue.
func (t *tools) divertToLogin(ctx context.Context, c *toolCall, d *loginDialogue) (serve.Result, error) {
	if _, _, isAnswer := d.r.loginRound(); !isAnswer && !d.isLoginTool {
		c.Server = d.server.Server
		if err := t.recorder.record(c, errLoginFirst); !errors.Is(err, errLoginFirst) {
			return nil, err
		}
	}
	return t.logIn(ctx, d)
}

var errLoginFirst = callerr.NotSent(commands.ErrNeedsAuth)

// logIn runs a dialogue. Whatever call has led to it, it is recorded as one of the login tool, with no arguments.
func (t *tools) logIn(ctx context.Context, d *loginDialogue) (serve.Result, error) {
	r := d.r
	c := newToolCall(r)
	c.Server, c.Tool, c.Arguments = d.server.Server, d.server.toolName(), nil
	if err := t.recorder.audit.Check(); err != nil {
		return nil, t.recorder.record(c, err)
	}
	res, err := d.run(ctx, t.relay)
	err = t.recorder.recordResult(c, res, err)
	if err != nil && !errors.Is(err, registry.ErrFailed) {
		return nil, err
	}
	return r.passOn(res), nil
}
