//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"

	mcpgoclient "github.com/mark3labs/mcp-go/client"
	mcpgotransport "github.com/mark3labs/mcp-go/client/transport"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

type workload struct {
	transport string
	server    canned
	arguments int
	callers   int
}

func (w workload) String() string {
	s := w.transport
	if w.server.stream {
		s += " stream"
	}
	if w.server.modern {
		s += " modern"
	}
	if s += ", " + size(max(w.server.bytes, w.arguments)); w.arguments > 0 {
		s += " arguments"
	}
	return fmt.Sprint(s, ", ", w.callers)
}

func benchCalls() {
	const small, medium, large = 64, 16 << 10, 1 << 20
	t := table{name: "Calls", head: "transport, size, callers | Call | channel | go-sdk | mcp-go | time lead, Call | time lead, channel | CPU lead | allocations lead | bytes lead"}
	for _, w := range []workload{
		{"stdio", canned{bytes: small}, 0, 1},
		{"stdio", canned{bytes: small}, 0, 64},
		{"stdio", canned{bytes: small, modern: true}, 0, 1},
		{"stdio", canned{bytes: small, modern: true}, 0, 64},
		{"stdio", canned{bytes: medium}, 0, 1},
		{"stdio", canned{bytes: medium}, 0, 64},
		{"stdio", canned{bytes: 128 << 10}, 0, 1},
		{"stdio", canned{bytes: large}, 0, 1},
		{"stdio", canned{bytes: large}, 0, 16},
		{"stdio", canned{bytes: small}, medium, 1},
		{"stdio", canned{bytes: small}, large, 1},
		{"stdio", canned{bytes: small}, large, 16},
		{"in-memory", canned{bytes: small}, 0, 1},
		{"in-memory", canned{bytes: small}, 0, 64},
		{"in-memory", canned{bytes: medium}, 0, 1},
		{"HTTP", canned{bytes: small}, 0, 1},
		{"HTTP", canned{bytes: small}, 0, 64},
		{"HTTP", canned{bytes: small, stream: true}, 0, 1},
		{"HTTP", canned{bytes: small, modern: true}, 0, 1},
		{"HTTP", canned{bytes: medium}, 0, 1},
		{"HTTP", canned{bytes: medium, stream: true}, 0, 64},
		{"HTTP", canned{bytes: large, stream: true}, 0, 1},
	} {
		if !t.wants(w.String()) {
			continue
		}
		length := *turn
		if max(w.server.bytes, w.arguments) == large {
			length *= 3
		}
		r := w.run(length)
		t.row(w.String(), r.time("Call"), r.time("channel"), r.time("go-sdk"), r.time("mcp-go"),
			r.lead("Call", seconds), r.lead("channel", seconds), r.lead("Call", cpu), r.lead("Call", allocs), r.lead("Call", allocated))
	}
	benchFloor()
}

func (w workload) run(length time.Duration) results {
	j, b := newJob(w.arguments, w.server.bytes), supervisor.MCP()
	var sdk mcp.Transport
	var other *mcpgoclient.Client
	switch w.transport {
	case "stdio":
		entry := w.server.entry("s")
		b.WithServers(entry)
		sdk = &mcp.CommandTransport{Command: exec.Command(self, entry.Args...)}
		other = must(mcpgoclient.NewStdioMCPClient(self, nil, entry.Args...))
	case "HTTP":
		url, _, stop := startHTTP(w.server.args("canned-http")...)
		defer stop()
		b.WithServers(config.Server{Name: "s", URL: url})
		sdk = &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: pooled()}
		other = must(mcpgoclient.NewStreamableHttpClient(url, mcpgotransport.WithHTTPBasicClient(pooled())))
	default:
		b.RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) { return j.sdkServer(), nil })
		near, far := mcp.NewInMemoryTransports()
		must(j.sdkServer().Connect(ctx, far, nil))
		sdk, other = near, must(mcpgoclient.NewInProcessClient(j.mcpGoServer()))
	}
	rt := spawn(b)
	return race(w.callers, length, j.viaCall("Call", rt), j.viaChannel(rt), j.viaSDK(sdk), j.viaMCPGo(other))
}

func (j job) sdkServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "read", InputSchema: json.RawMessage(toolSchema)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: j.text}}}, nil
	})
	return server
}

// mcpGoServer is needed because mcp-go's in-process client takes only its own server.
func (j job) mcpGoServer() *mcpgoserver.MCPServer {
	server := mcpgoserver.NewMCPServer("s", "1")
	server.AddTool(mcpgo.NewToolWithRawSchema("read", "", json.RawMessage(toolSchema)), func(context.Context, mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		return mcpgo.NewToolResultText(j.text), nil
	})
	return server
}
