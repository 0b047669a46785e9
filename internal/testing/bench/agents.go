//go:build linux

package main

import (
	"encoding/json"
	"log"
	"maps"
	"os/exec"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// officialServers returns the four. The filesystem server is given the folder that it runs in.
func officialServers() map[string]entry {
	return map[string]entry{
		"everything": {Command: npmBinary("mcp-server-everything")},
		"files":      {Command: npmBinary("mcp-server-filesystem"), Args: []string{"."}},
		"memory":     {Command: npmBinary("mcp-server-memory")},
		"thinking":   {Command: npmBinary("mcp-server-sequential-thinking")},
	}
}

// reads has a read-only call for each official server.
var reads = map[string]struct{ tool, arguments string }{
	"everything": {"echo", `{"message":"hello"}`},
	"files":      {"list_allowed_directories", `{}`},
	"memory":     {"read_graph", `{}`},
	"thinking":   {"sequentialthinking", `{"thought":"a","thoughtNumber":1,"totalThoughts":1,"nextThoughtNeeded":false}`},
}

var officialNames = slices.Sorted(maps.Keys(reads))

// agent is an editor that has listed the official servers' tools. It is a go-sdk client of protocol 2025-11-25.
type agent struct {
	sessions map[string]*mcp.ClientSession // by server
	// prefixed says that a tool's name begins with its server's.
	prefixed bool
}

// launcher starts an agent in a folder.
type launcher func(dir string) agent

// withOwnServers starts the four servers at once.
func (a account) withOwnServers(dir string) agent {
	sessions := map[string]*mcp.ClientSession{}
	var mu sync.Mutex
	var starts sync.WaitGroup
	for name, server := range officialServers() {
		starts.Go(func() {
			session := launchAndList(a.command(dir, server.Command, server.Args...), reads[name].tool)
			mu.Lock()
			defer mu.Unlock()
			sessions[name] = session
		})
	}
	starts.Wait()
	return agent{sessions: sessions}
}

// withConnect starts mcpvisor connect.
func (a account) withConnect(dir string) agent {
	var tools []string
	for name, read := range reads {
		tools = append(tools, name+"__"+read.tool)
	}
	session := launchAndList(a.command(dir, cli(), "connect"), tools...)
	sessions := map[string]*mcp.ClientSession{}
	for name := range reads {
		sessions[name] = session
	}
	return agent{sessions: sessions, prefixed: true}
}

func launchAndList(cmd *exec.Cmd, wanted ...string) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	session := must(client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"}))
	tools := must(session.ListTools(ctx, nil)).Tools
	for _, name := range wanted {
		if !slices.ContainsFunc(tools, func(tool *mcp.Tool) bool { return tool.Name == name }) {
			log.Panicf("%v did not list %s", cmd.Args, name)
		}
	}
	return session
}

func (a agent) read(servers ...string) {
	for _, server := range servers {
		tool := reads[server].tool
		if a.prefixed {
			tool = server + "__" + tool
		}
		result := must(a.sessions[server].CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(reads[server].arguments)}))
		if result.IsError || len(result.Content) == 0 {
			log.Panicf("%s answered %s", tool, must(json.Marshal(result)))
		}
	}
}

func (a agent) close() {
	var closing sync.WaitGroup
	for _, session := range a.sessions {
		closing.Go(func() { session.Close() })
	}
	closing.Wait()
}
