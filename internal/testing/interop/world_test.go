//go:build interop && unix

package interop_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	configFile = "testdata/mcp.json"
	legacy     = "2025-11-25"
	modern     = "2026-07-28"
)

// servers is what configFile must come to, in the order of Statuses. Each probe
// is a call that changes nothing, with a part of its result.
var servers = []struct {
	name              string
	transport         config.Transport
	protocol          string
	probe, args, want string
}{
	{"everything", config.Stdio, legacy, "echo", `{"message":"héllo"}`, "Echo: héllo"},
	{"everything-http", config.HTTP, legacy, "echo", `{"message":"héllo"}`, "Echo: héllo"},
	{"everything-sse", config.SSE, legacy, "echo", `{"message":"héllo"}`, "Echo: héllo"},
	{"files", config.Stdio, legacy, "list_allowed_directories", `{}`, "workspace"},
	{"memory", config.Stdio, legacy, "read_graph", `{}`, `"entities"`},
	{"modern", config.Stdio, modern, "echo", `{"text":"héllo"}`, "héllo"},
	{"modern-http", config.HTTP, modern, "echo", `{"text":"héllo"}`, "héllo"},
	{"thinking", config.Stdio, legacy, "sequentialthinking",
		`{"thought":"one","thoughtNumber":1,"totalThoughts":7,"nextThoughtNeeded":true}`, `"totalThoughts": 7`},
}

// world is what configFile needs around it: its variables, a folder, and the
// HTTP servers, which nobody supervises.
type world struct {
	workspace string
	http      map[string]*httpServer
}

func newWorld(t *testing.T) *world {
	self := must(os.Executable())
	everything := func(transport string) *httpServer {
		program := npmProgram("mcp-server-everything")
		return &httpServer{argv: []string{"node", "--require", "./testdata/loopback.cjs", program, transport}}
	}
	w := &world{workspace: folder(t, "workspace"), http: map[string]*httpServer{
		"everything-http": everything("streamableHttp"),
		"everything-sse":  everything("sse"),
		"modern-http":     {argv: []string{self, "http"}},
	}}
	for _, server := range w.http {
		t.Cleanup(server.kill)
		server.start(t)
	}
	t.Setenv("EVERYTHING_HTTP", w.http["everything-http"].address)
	t.Setenv("EVERYTHING_SSE", w.http["everything-sse"].address)
	t.Setenv("MODERN_HTTP", w.http["modern-http"].address)
	t.Setenv("TEST_BINARY", self)
	t.Setenv("WORKSPACE", w.workspace)
	return w
}

// supervised returns this process's descendants, less the HTTP servers.
func (w *world) supervised() []int {
	pids := descendants(os.Getpid())
	for _, server := range w.http {
		pids = slices.DeleteFunc(pids, func(pid int) bool { return server.cmd != nil && pid == server.cmd.Process.Pid })
	}
	return pids
}

// host is a program that runs the servers of configFile.
type host struct {
	*supervisor.Runtime
	*world
	logs *observer.ObservedLogs
}

// spawn returns a host that must leave no process when it closes with the test.
func (w *world) spawn(t *testing.T, b *supervisor.Builder) host {
	t.Helper()
	core, logs := observer.New(zap.DebugLevel)
	rt, err := b.FromJSONFiles(configFile).WithRoots(w.workspace).WithLogger(zap.New(core)).OnSampling(parrot).Spawn(bounded(t))
	check(t, err)
	rt.Elicitations() // Questions now wait for the tests to take them.
	t.Cleanup(func() {
		before := w.supervised()
		check(t, rt.Close())
		wantGone(t, append(before, w.supervised()...))
		if t.Failed() {
			for _, entry := range logs.All() {
				t.Log(entry.Time.Format("15:04:05.000"), entry.Message, entry.ContextMap())
			}
		}
	})
	return host{rt, w, logs}
}

// parrot is a model that repeats who asked it what.
func parrot(_ context.Context, server string, params *mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
	text := fmt.Sprintf("%s asked for: %s", server, params.Messages[0].Content.(*mcp.TextContent).Text)
	return &mcp.CreateMessageResult{Model: "parrot", Role: "assistant", Content: &mcp.TextContent{Text: text}}, nil
}

// call returns the text of a call that must succeed.
func (h host) call(t *testing.T, tool, args string, opts ...commands.CallOption) string {
	t.Helper()
	return h.begin(t, tool, args, opts...).text(t)
}

type pending struct{ *commands.CallTool }

// begin puts a call on the command channel.
func (h host) begin(t *testing.T, tool, args string, opts ...commands.CallOption) pending {
	call := commands.NewCallTool(bounded(t), tool, []byte(args), opts...)
	h.Commands() <- call
	return pending{call}
}

func (p pending) text(t *testing.T) string {
	t.Helper()
	res, err := p.Wait()
	if err != nil {
		t.Fatalf("%s: %v", p.Name, err)
	} else if res.IsError {
		t.Fatalf("%s failed: %s", p.Name, res.Text())
	}
	return res.Text()
}

// question returns the next question on the channel, which must be server's.
func (h host) question(t *testing.T, server string) *commands.Elicitation {
	t.Helper()
	return receive(t, h.Elicitations(), func(q *commands.Elicitation) bool {
		wantEqual(t, q.Server, server)
		return true
	})
}

func (h host) status(server string) commands.Status {
	status, _ := h.Status(server)
	return status
}
