package testserver

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

// The SDK server's resource, its resource template and its prompt.
const (
	NoteURI      = "test://note"
	ItemTemplate = "test://items/{id}"
	PromptName   = "greet"
)

// SDK returns a well-behaved go-sdk server of both eras. Beside the package's
// tools it has "touch", which reports its resource as updated, and "panic".
func SDK() *mcp.Server { return Script{}.SDK() }

// Factory is SDK as an in-memory server's factory.
func Factory(context.Context, config.Server) (*mcp.Server, error) { return SDK(), nil }

// SDK is the function of that name, with the script's journal and era.
func (s Script) SDK() *mcp.Server {
	opts := &mcp.ServerOptions{
		Instructions:       Instructions,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			value := req.Params.Ref.Name + req.Params.Ref.URI + ":" + req.Params.Argument.Value
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{value}}}, nil
		},
	}
	if s.Legacy {
		opts.SupportedProtocolVersions = []string{"2025-11-25"}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, opts)
	for _, name := range []string{"echo", "write", "sleep", "progress", "ask", "fail", "pid", "crash", "touch", "panic"} {
		server.AddTool(&mcp.Tool{
			Name: name, Description: "The " + name + " tool.", InputSchema: json.RawMessage(`{"type":"object"}`),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "echo" || name == "sleep"},
		}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return s.sdkTool(ctx, server, req)
		})
	}
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "content of " + req.Params.URI}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "note", URI: NoteURI, MIMEType: "text/plain"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "item", URITemplate: ItemTemplate}, read)
	server.AddPrompt(&mcp.Prompt{Name: PromptName, Arguments: []*mcp.PromptArgument{{Name: "name", Required: true}}},
		func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			greeting := &mcp.TextContent{Text: "Hello, " + req.Params.Arguments["name"]}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: greeting}}}, nil
		})
	return server
}

func (s Script) sdkTool(ctx context.Context, server *mcp.Server, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var a arguments
	if err := json.Unmarshal(req.Params.Arguments, &a); err != nil {
		return nil, err
	}
	pause := func(d time.Duration) bool { return d == 0 || backoff.Sleep(ctx, d) }
	text := a.Text
	switch req.Params.Name {
	case "write":
		s.note("write " + a.Key)
		pause(a.pause())
		text = a.Key
	case "sleep":
		pause(a.pause())
		text = "slept"
	case "progress":
		for i := 0; i < a.Steps && pause(a.pause()); i++ {
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: req.Params.GetProgressToken(), Progress: float64(i + 1), Total: float64(a.Steps),
			})
		}
		text = "done"
	case "ask":
		answer := req.Params.InputResponses["q"]
		if answer == nil {
			question := &mcp.ElicitParams{Mode: "form", Message: a.Text, RequestedSchema: json.RawMessage(Form)}
			if a.URL != "" {
				question = &mcp.ElicitParams{Mode: "url", Message: a.Text, URL: a.URL, ElicitationID: "1"}
			}
			pause(a.pause())
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": question}}, nil
		}
		encoded, _ := json.Marshal(answer)
		text = string(encoded)
	case "fail":
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "it failed"}}, IsError: true}, nil
	case "pid":
		text = strconv.Itoa(os.Getpid())
	case "crash":
		s.note("write " + a.Key)
		if s.has(OnSDK) {
			os.Exit(3)
		}
		text = "only a child process can crash"
	case "touch":
		_ = server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: NoteURI})
	case "panic":
		panic("staged panic")
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}
