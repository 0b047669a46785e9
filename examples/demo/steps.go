package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

type demo struct {
	rt  *supervisor.Runtime
	out screen
}

func (d demo) list(context.Context) error {
	tools := d.rt.Tools()
	for _, tool := range tools {
		d.out.line("tool", "%-12s %s", tool.Name, tool.Description)
	}
	if len(tools) != 3 {
		return fmt.Errorf("got %d tools, want 3", len(tools))
	}
	return nil
}

func (d demo) progress(ctx context.Context) error {
	reports := 0
	err := d.call(ctx, "text__count", `{"text": "let it crash"}`, "3 words",
		commands.OnProgress(func(p commands.Progress) {
			reports++
			d.out.line("progress", "%v of %v: %s", p.Done, p.Total, p.Message)
		}))
	if err == nil && reports != 3 {
		return fmt.Errorf("got %d progress reports, want 3", reports)
	}
	return err
}

// question plays a UI: the call runs on one goroutine, and its question arrives on another.
func (d demo) question(ctx context.Context) error {
	questions := d.rt.Elicitations()
	done := make(chan error, 1)
	go func() { done <- d.call(ctx, "notes__add", `{"text": "Buy milk"}`, "saved") }()

	select {
	case err := <-done:
		return errors.Join(errors.New("the call ended without a question"), err)
	case question := <-questions:
		d.out.line("question", "%s asks: %s", question.Server, question.Message)
		answer := json.RawMessage(`{"name": "the demo"}`)
		d.out.line("answer", "%s", answer)
		if err := question.Accept(answer); err != nil {
			return err
		}
		return <-done
	}
}

func (d demo) crash(ctx context.Context) error {
	before, _ := d.rt.Status("notes")
	if before.PID == 0 {
		return fmt.Errorf("notes is %s, with no process to kill", before.State)
	}
	process, err := os.FindProcess(before.PID)
	if err != nil {
		return err
	}
	changes := d.rt.WatchStatus(ctx)
	d.out.line("kill", "pid %d", before.PID)
	killed := time.Now()
	if err := process.Kill(); err != nil {
		return err
	}
	if err := d.call(ctx, "notes__list", `{}`, "Buy milk (the demo)"); err != nil {
		return err
	}
	d.out.line("time", "%v from the kill to the result", time.Since(killed).Round(time.Millisecond))

	d.out.heading("Meanwhile, on the status channel")
	for change := range changes {
		if change.From == "" || change.From == change.State {
			continue // a present state, or only a detail of it
		}
		d.out.status(change.Status)
		if change.Server != "notes" {
			return fmt.Errorf("the crash disturbed %s", change.Server)
		}
		if change.State == commands.Connected && change.PID != before.PID {
			return nil
		}
	}
	return errors.New("no restart was reported")
}

func (d demo) close(context.Context) error {
	if err := d.rt.Close(); err != nil {
		return err
	}
	for _, status := range d.rt.Statuses() {
		d.out.status(status)
		if status.State != commands.Stopped || status.PID != 0 {
			return fmt.Errorf("%s is still %s", status.Server, status.State)
		}
	}
	return nil
}

// call shows a call and its result, which must be want.
func (d demo) call(ctx context.Context, tool, args, want string, opts ...commands.CallOption) error {
	d.out.line("call", "%s %s", tool, args)
	res, err := d.rt.Call(ctx, tool, json.RawMessage(args), opts...)
	if err != nil {
		return err
	}
	d.out.line("result", "%s", res.Text())
	if res.IsError || res.Text() != want {
		return fmt.Errorf("%s returned %q, want %q", tool, res.Text(), want)
	}
	return nil
}
