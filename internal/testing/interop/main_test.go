//go:build interop && unix

package interop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// cliVariable passes the built command to a test that runs again in a process of its own.
const cliVariable = "MCPVISOR_TEST_CLI"

// TestMain plays the go-sdk server if the last argument names a transport.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "stdio":
		if err := modernServer().Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			log.Fatal(err)
		}
	case "http":
		serveModernHTTP()
	default:
		if os.Getenv("MCPVISOR_NPM_DIR") == "" {
			log.Fatal("set MCPVISOR_NPM_DIR to the folder that holds node_modules, or run make interop")
		}
		dir := must(os.MkdirTemp("", "mcpvisor-interop"))
		if cli = os.Getenv(cliVariable); cli == "" {
			cli = filepath.Join(dir, "mcpvisor")
			if out, err := exec.Command("go", "build", "-o", cli, "../../../cmd/mcpvisor").CombinedOutput(); err != nil {
				log.Fatalf("go build: %v\n%s", err, out)
			}
		}
		goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
			_ = os.RemoveAll(dir)
			os.Exit(code)
		}))
	}
}

// modernServer adds tools that ask the client for something and return its answer.
func modernServer() *mcp.Server {
	server := testserver.SDK()
	for name, request := range map[string]mcp.InputRequest{
		"roots": &mcp.ListRootsParams{},
		"sample": &mcp.CreateMessageParams{
			MaxTokens: 10, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "a haiku"}}},
		},
	} {
		mcp.AddTool(server, &mcp.Tool{Name: name},
			func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
				answer := req.Params.InputResponses[name]
				if answer == nil {
					return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{name: request}}, nil, nil
				}
				text, err := json.Marshal(answer)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, nil, err
			})
	}
	return server
}

// serveModernHTTP behaves as [httpServer] expects.
func serveModernHTTP() {
	listener := must(net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT")))
	fmt.Println(listener.Addr())
	server := modernServer()
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	go func() { log.Fatal(http.Serve(listener, handler)) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
}
