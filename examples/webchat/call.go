package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

type callRequest struct{ Tool string }

// call runs a tool that the user has picked, which needs no confirming.
func (u *user) call(in callRequest) error {
	op, ok := u.view.Operation(in.Tool)
	if !ok || op.AppOnly {
		return fmt.Errorf("there is no tool %q", in.Tool)
	}
	return u.start("Call "+op.Name, func(ctx context.Context) error {
		args, ok := u.askForArguments(ctx, op)
		if !ok {
			return context.Canceled
		}
		res, err := op.Call(ctx, args, u.showProgress(op.Name))
		u.showResult(res, err, llm.Limits{Text: maxEntryText / 2})
		return nil
	})
}

// askForArguments makes a question of the tool's input schema. It is drawn, checked and kept like any other.
func (u *user) askForArguments(ctx context.Context, op registry.Operation) (args json.RawMessage, ok bool) {
	question := commands.NewElicitation(commands.Question{Message: "Arguments for " + op.Name, Schema: op.InputSchema})
	if len(question.Fields()) == 0 {
		return nil, true
	}
	context.AfterFunc(ctx, question.Cancel)
	u.view.Ask(question)
	answer := question.Answer()
	return answer.Content, answer.Action == commands.Accepted
}

func (u *user) showProgress(name string) commands.CallOption {
	u.transcript.setActivity(name)
	return commands.OnProgress(func(p commands.Progress) {
		done := fmt.Sprint(p.Done)
		if p.Total > 0 {
			done = fmt.Sprintf("%.0f%%", 100*p.Done/p.Total)
		}
		u.transcript.setActivity(name + " " + done + " " + p.Message)
	})
}

// showResult shows what a model would get, and then the text that is only for the user.
func (u *user) showResult(res *commands.Result, err error, limits llm.Limits) {
	content := llm.Render(res, err, limits)
	k := fromTool
	if content.IsError {
		k = failure
	}
	u.transcript.add(k, content.String())
	if res == nil {
		return
	}
	for _, block := range res.Content() {
		if block.UserOnly && block.Text != "" {
			u.transcript.add(k, block.Text)
		}
	}
}
