//go:build interop && unix

package interop_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// entry is a stdio server in a config file.
type entry struct {
	Command string            `json:"command"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
}

// agent calls tools as one session of one user, and returns their text. A result with isError is an error.
type agent func(ctx context.Context, tool, args string) (string, error)

// fillForm is the person behind an agent, who fills in one form. It may be nil if the server never asks.
type fillForm func(message string) map[string]any

// text returns the text of a call that must succeed.
func (a agent) text(t *testing.T, tool, args string) string {
	t.Helper()
	text, err := a(bounded(t), tool, args)
	if err != nil {
		t.Fatalf("%s %s: %v", tool, args, err)
	}
	return text
}

func resultText(res *commands.Result) (string, error) {
	if res.IsError {
		return "", errors.New(res.Text())
	}
	return res.Text(), nil
}

// frontend is a way for agents to reach a supervised server.
type frontend struct {
	name string
	// hasSessions says that one user can have more than one session.
	hasSessions bool
	// start runs the server as "s", and returns a function that opens a new session for one of the users.
	start func(t *testing.T, server entry, users ...string) (connect func(user string, fill fillForm) agent)
}

var frontends = []frontend{
	{"library", true, startLibrary},
}

func startLibrary(t *testing.T, server entry, _ ...string) func(string, fillForm) agent {
	file := must(json.Marshal(map[string]any{"mcpServers": map[string]entry{"s": server}}))
	rt, err := supervisor.MCP().FromJSON(file).RequireAll().Spawn(bounded(t))
	check(t, err)
	t.Cleanup(func() {
		var trees []int
		for _, instance := range rt.Instances() {
			if instance.PID > 0 {
				trees = append(trees, instance.PID)
				trees = append(trees, descendants(instance.PID)...)
			}
		}
		check(t, rt.Close())
		wantGone(t, trees)
	})

	sessions := 0
	return func(user string, fill fillForm) agent {
		sessions++
		view := rt.User(user).Session(fmt.Sprint(sessions))
		questions := view.Elicitations()
		go func() {
			select {
			case question := <-questions:
				if err := question.Accept(fill(question.Message)); err != nil {
					t.Errorf("%s's answer: %v", user, err)
				}
			case <-t.Context().Done():
			}
		}()
		return func(ctx context.Context, tool, args string) (string, error) {
			res, err := view.Call(ctx, tool, []byte(args))
			if err != nil {
				return "", err
			}
			return resultText(res)
		}
	}
}
