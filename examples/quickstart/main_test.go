package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"
)

// This binary stands in for the filesystem server, so that the test needs no
// Node. make install-check runs the program against the real one.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != "files" {
		goleak.VerifyTestMain(m)
	}
	type folder struct {
		Path string `json:"path"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "list_directory"},
		func(_ context.Context, _ *mcp.CallToolRequest, f folder) (*mcp.CallToolResult, any, error) {
			names, err := filepath.Glob(filepath.Join(f.Path, "*"))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Join(names, "\n")}}}, nil, err
		})
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func TestListsAndCalls(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	self, err := os.Executable()
	check(err)
	t.Chdir(t.TempDir())
	check(os.WriteFile("mcp.json", fmt.Appendf(nil, `{"mcpServers": {"files": {"command": %q, "args": ["files"]}}}`, self), 0o600))
	out, err := os.Create("out.txt")
	check(err)
	defer out.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = out

	main()

	got, err := os.ReadFile("out.txt")
	check(err)
	if want := "files__list_directory\nmcp.json\nout.txt\n"; string(got) != want {
		t.Errorf("printed %q, want %q", got, want)
	}
}
