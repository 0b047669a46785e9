package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// turn is what the scripted model expects in a request's last message, and the
// call that it then makes. With no call it answers "done". ID in the arguments
// stands for the id of the result that the message says was cut.
type turn struct{ expect, tool, arguments string }

// endpoint plays a model that is offered the given number of tools.
func endpoint(t *testing.T, offered int, script ...turn) openai.Client {
	var turns atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []struct {
				Content string
				CallID  string `json:"tool_call_id"`
			}
			Tools []struct {
				Function struct{ Parameters struct{ Type string } }
			}
		}
		i := int(turns.Add(1)) - 1
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || i >= len(script) || len(request.Tools) != offered {
			http.Error(w, fmt.Sprintf(`{"error":{"message":"turn %d with %d tools: %v"}}`, i, len(request.Tools), err), http.StatusBadRequest)
			return
		}
		last := request.Messages[len(request.Messages)-1]
		if !strings.Contains(last.Content, script[i].expect) || i > 0 && last.CallID != fmt.Sprint("call", i-1) ||
			!strings.Contains(request.Messages[0].Content, "Notes are precious.") || request.Tools[0].Function.Parameters.Type != "object" {
			t.Errorf("turn %d: want %q in %+v", i, script[i].expect, request)
		}
		arguments := script[i].arguments
		if id := regexp.MustCompile(`"id":("\w+")`).FindStringSubmatch(last.Content); id != nil {
			arguments = strings.ReplaceAll(arguments, "ID", id[1])
		}
		message := `{"role":"assistant","content":"done"}`
		if script[i].tool != "" {
			message = fmt.Sprintf(`{"role":"assistant","tool_calls":[{"id":"call%d","type":"function","function":{"name":%q,"arguments":%q}}]}`,
				i, script[i].tool, arguments)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"choices":[{"message":%s}]}`, message)
	}))
	t.Cleanup(server.Close)
	return openai.NewClient(option.WithBaseURL(server.URL), option.WithAPIKey("test"), option.WithHTTPClient(server.Client()), option.WithMaxRetries(0))
}

// notes is a server with two tools that work, and some that only take room.
func notes(padding int, deleted *atomic.Int32) *supervisor.Builder {
	type note struct {
		Title string `json:"title"`
	}
	return supervisor.MCP().RegisterInMemoryServer("notes", func(context.Context, config.Server) (*mcp.Server, error) {
		s := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, &mcp.ServerOptions{Instructions: "Notes are precious."})
		add := func(name string, readOnly bool) {
			mcp.AddTool(s, &mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}},
				func(_ context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, any, error) {
					if !readOnly {
						deleted.Add(1)
					}
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " of " + in.Title}}}, nil, nil
				})
		}
		add("read", true)
		add("delete", false)
		for i := range padding {
			add(fmt.Sprint("other", i), true)
		}
		return s, nil
	})
}

func TestToolLoop(t *testing.T) {
	for name, c := range map[string]struct {
		padding, offered int
		typed            string
		script           []turn
	}{
		"all tools": {0, 3, "n\ny\n", []turn{
			{"tidy up", "notes__read", `{"title":1}`},
			{"Error: invalid arguments for notes__read: title", "notes__read", `{"title":"todo"}`},
			{"read of todo", "notes__delete", `{"title":"diary"}`},
			{"the user did not confirm", "notes__delete", `{"title":"todo"}`},
			{expect: "delete of todo"},
		}},
		"meta-tools": {300, 3, "y\n", []turn{
			{"tidy up", "search_tools", `{"query":"remove a note","limit":1}`},
			{"notes__delete", "inspect_tool", `{"name":"notes__delete"}`},
			{`"required":["title"]`, "call_tool", `{"name":"notes__delete","arguments":{"title":"todo"}}`},
			{expect: "delete of todo"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var deleted atomic.Int32
			user := newTerminal(strings.NewReader(c.typed), io.Discard)
			answer, err := run(t.Context(), notes(c.padding, &deleted), endpoint(t, c.offered, c.script...), "scripted", "tidy up", user)
			if err != nil || answer != "done" || deleted.Load() != 1 {
				t.Errorf("got %q, %v, after %d deletions", answer, err, deleted.Load())
			}
		})
	}
}

func TestTheModelReadsTheMiddleOfALongResult(t *testing.T) {
	filler := strings.Repeat("-", 100_000)
	long := `{"title":"` + filler + `the key is 42` + filler + `"}`
	for padding, script := range map[int][]turn{
		0: {
			{"find the key", "notes__read", long},
			{"call the tool read_result", "read_result", `{"id":ID,"search":"key"}`},
			{expect: "the key is 42"},
		},
		300: {
			{"find the key", "call_tool", `{"name":"notes__read","arguments":` + long + `}`},
			{"call the tool read_result", "call_tool", `{"name":"read_result","arguments":{"id":ID,"search":"key"}}`},
			{expect: "the key is 42"},
		},
	} {
		user := newTerminal(strings.NewReader(""), io.Discard)
		answer, err := run(t.Context(), notes(padding, nil), endpoint(t, 3, script...), "scripted", "find the key", user)
		if err != nil || answer != "done" {
			t.Errorf("with %d more tools: got %q, %v", padding, answer, err)
		}
	}
}
