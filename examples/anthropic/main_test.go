package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

var useNPM = flag.Bool("npm", false, "run the npm servers of mcp.json, and not this binary in their place")

const serverArgument = "play-server"

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, serverArgument) {
		playServer()
		return
	}
	goleak.VerifyTestMain(m)
}

// playServer has the tools of both npm servers that mcp.json allows, and one that it does not.
func playServer() {
	type arguments struct {
		Path string `json:"path,omitempty"`
		A    int    `json:"a,omitempty"`
		B    int    `json:"b,omitempty"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "stand-in", Version: "1"}, nil)
	for _, name := range []string{"read_text_file", "list_directory", "write_file", "get-sum"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
			text, err := fmt.Append(nil, in.A+in.B), error(nil)
			if name == "read_text_file" {
				text, err = os.ReadFile(in.Path)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, nil, err
		})
	}
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

func servers(t *testing.T) *supervisor.Builder {
	b := supervisor.MCP().FromJSONFiles("mcp.json")
	if *useNPM {
		return b
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return b.OnPrepare(func(_ context.Context, entry config.Server) (config.Server, error) {
		entry.Command, entry.Args = self, []string{serverArgument}
		return entry, nil
	})
}

// turn is what the scripted model expects in a request's last message, and the
// call that it then makes. With no call it answers "done".
type turn struct{ expect, tool, input string }

// endpoint plays a model that is offered these tools.
func endpoint(t *testing.T, offered []string, script []turn) anthropic.Client {
	var turns atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []json.RawMessage
			Tools    []struct {
				Name   string
				Schema struct{ Properties map[string]any } `json:"input_schema"`
			}
		}
		i := int(turns.Add(1)) - 1
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || i >= len(script) {
			http.Error(w, fmt.Sprintf("turn %d: %v", i, err), http.StatusBadRequest)
			return
		}
		var described []string
		for _, tool := range request.Tools {
			if len(tool.Schema.Properties) > 0 {
				described = append(described, tool.Name)
			}
		}
		slices.Sort(described)
		if i == 0 && !slices.Equal(described, offered) { // the runner sends them only once
			t.Errorf("turn %d: the tools with parameters are %v", i, described)
		}
		if last := string(request.Messages[len(request.Messages)-1]); !strings.Contains(last, script[i].expect) {
			t.Errorf("turn %d: want %q in %s", i, script[i].expect, last)
		}

		block, stop := `{"type":"text","text":"done"}`, "end_turn"
		if call := script[i]; call.tool != "" {
			block, stop = fmt.Sprintf(`{"type":"tool_use","id":"call%d","name":%q,"input":%s}`, i, call.tool, call.input), "tool_use"
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"type":"message","role":"assistant","content":[%s],"stop_reason":%q}`, block, stop)
	}))
	t.Cleanup(server.Close)
	return anthropic.NewClient(option.WithoutEnvironmentDefaults(),
		option.WithBaseURL(server.URL), option.WithAPIKey("test"), option.WithHTTPClient(server.Client()), option.WithMaxRetries(0))
}

func TestTheToolRunnerDrivesTheServers(t *testing.T) {
	client := endpoint(t, []string{"demo__get-sum", "files__list_directory", "files__read_text_file"}, []turn{
		{"Look around.", "files__read_text_file", `{"path":"mcp.json"}`},
		{"allowTools", "files__read_text_file", `{"path":"missing.txt"}`},
		{`"is_error":true`, "demo__get-sum", `{"a":1200,"b":34}`},
		{expect: "1234"},
	})
	answer, err := run(t.Context(), servers(t), client, "scripted", "Look around.")
	if err != nil || answer != "done" {
		t.Errorf("run = %q, %v", answer, err)
	}
}
