package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serve plays one of the demo's servers on stdio. Both are plain go-sdk
// servers that know nothing of mcpvisor.
func serve(name string) error {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	switch name {
	case "notes":
		readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
		mcp.AddTool(server, &mcp.Tool{Name: "add", Description: "Saves a note, and asks who signs it."}, addNote)
		mcp.AddTool(server, &mcp.Tool{Name: "list", Description: "Lists the saved notes.", Annotations: readOnly}, listNotes)
	case "text":
		mcp.AddTool(server, &mcp.Tool{Name: "count", Description: "Counts words, slowly."}, countWords)
	default:
		return fmt.Errorf("the demo has no server %q", name)
	}
	return server.Run(context.Background(), &mcp.StdioTransport{})
}

type input struct {
	Text string `json:"text"`
}

const (
	notesFile = "notes.txt"
	signature = `{"type": "object", "properties": {"name": {"type": "string", "minLength": 1}}, "required": ["name"]}`
)

func addNote(_ context.Context, req *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
	answer, asked := req.Params.InputResponses["signer"].(*mcp.ElicitResult)
	if !asked {
		question := &mcp.ElicitParams{Mode: "form", Message: "Who signs this note?", RequestedSchema: json.RawMessage(signature)}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"signer": question}}, nil, nil
	}
	if answer.Action != "accept" {
		return nil, nil, errors.New("nobody signed the note")
	}
	file, err := os.OpenFile(notesFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	_, err = fmt.Fprintf(file, "%s (%s)\n", in.Text, answer.Content["name"])
	return reply("saved"), nil, errors.Join(err, file.Close())
}

func listNotes(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
	notes, err := os.ReadFile(notesFile)
	return reply(strings.TrimSpace(string(notes))), nil, err
}

func countWords(ctx context.Context, req *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
	words := strings.Fields(in.Text)
	for i, word := range words {
		progress := &mcp.ProgressNotificationParams{
			ProgressToken: req.Params.GetProgressToken(), Progress: float64(i + 1), Total: float64(len(words)), Message: word,
		}
		if err := req.Session.NotifyProgress(ctx, progress); err != nil {
			return nil, nil, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return reply(fmt.Sprint(len(words), " words")), nil, nil
}

func reply(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
