//go:build interop && unix

package interop_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestTasks(t *testing.T) {
	const tool = "everything__simulate-research-query"
	ambiguous := json.RawMessage(`{"topic":"python","ambiguous":true}`)
	clarify := commands.OnElicitation(func(q *commands.Elicitation) { _ = q.Accept(map[string]string{"interpretation": "snake"}) })
	spawn := func(t *testing.T, entry config.Server) *supervisor.Runtime {
		entry.Name = "everything"
		rt := must(supervisor.MCP().WithServers(entry).RequireAll().Spawn(bounded(t)))
		t.Cleanup(func() { rt.Close() })
		return rt
	}
	program := npmProgram("mcp-server-everything")

	t.Run("a plain call", func(t *testing.T) {
		var messages []string
		progress := commands.OnProgress(func(p commands.Progress) { messages = append(messages, p.Message) })
		res, err := spawn(t, config.Server{Command: program}).Call(bounded(t), tool, ambiguous, clarify, progress)
		check(t, err)
		wantText(t, res.Text(), "Research Report: python (snake)")
		wantText(t, strings.Join(messages, "\n"), "Gathering sources")
	})

	// This server knows a task only in the session that started it.
	t.Run("attached from another runtime", func(t *testing.T) {
		server := &httpServer{argv: []string{"node", "--require", "./testdata/loopback.cjs", program, "streamableHttp"}}
		t.Cleanup(server.kill)
		server.start(t)
		entry := config.Server{URL: "http://" + server.address + "/mcp"}
		first := spawn(t, entry)
		kept := must(first.Call(bounded(t), tool, ambiguous, commands.Detach())).Task
		unwanted := must(first.Call(bounded(t), tool, ambiguous, commands.Detach())).Task
		check(t, first.Close())

		second := spawn(t, entry)
		res, err := second.AwaitTask(bounded(t), *kept, clarify)
		check(t, err)
		wantText(t, res.Text(), "Research Report: python (snake)")
		check(t, second.CancelTask(bounded(t), *unwanted))
		wantEqual(t, must(second.TaskStatus(bounded(t), *unwanted)).State, commands.TaskCancelled)
	})
}
