//go:build soak && linux

package soak

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// journalVariable makes the test binary a server with state, and names its journal.
const journalVariable = "SOAK_NOTES_JOURNAL"

// noteRequest says whose a call is, and which of theirs.
type noteRequest struct {
	User    string `json:"user"`
	Session string `json:"session"`
	Number  int    `json:"number"`
}

// serveNotesIfAsked serves the tools "add" and "peek" over stdio, and exits. Each
// call adds a line to the journal before it replies. Both return all who have added to this process.
func serveNotesIfAsked() {
	path := os.Getenv(journalVariable)
	if path == "" {
		return
	}
	journal, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	process := fmt.Sprint(os.Getpid(), "-", time.Now().UnixNano()) // a pid alone can come again

	var mu sync.Mutex
	var writers []string
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	for _, name := range []string{"add", "peek"} {
		tool := &mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "peek"}}
		mcp.AddTool(server, tool, func(_ context.Context, _ *mcp.CallToolRequest, in noteRequest) (*mcp.CallToolResult, any, error) {
			fmt.Fprintln(journal, process, name, in.User, in.Session, in.Number)
			if in.Number%5 == 0 {
				time.Sleep(3 * time.Millisecond) // for a kill, or another session's write, to land in
			}
			mu.Lock()
			defer mu.Unlock()
			if name == "add" && !slices.Contains(writers, in.Session) {
				writers = append(writers, in.Session)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Join(writers, " ")}}}, nil, nil
		})
	}
	_ = server.Run(context.Background(), &mcp.StdioTransport{}) // it ends with its input
	os.Exit(0)
}
