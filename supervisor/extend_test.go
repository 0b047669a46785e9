package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestRequestSendsAnyMethodButNoToolCall(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		result, err := rt.Request(t.Context(), "s", "tools/list", nil)
		if err != nil || !strings.Contains(string(result), `"echo"`) {
			t.Errorf("got %s, %v", result, err)
		}
		_, err = rt.Request(t.Context(), "s", "example/unknown", args(`{"a":1}`))
		if _, answered := errors.AsType[*commands.ServerError](err); !answered || len(s.Noted("example/unknown")) != 1 {
			t.Errorf("a method that the server lacks gave %v", err)
		}
		_, err = rt.Request(t.Context(), "s", "tools/call", args(`{"name":"echo"}`))
		wantFailure(t, err, commands.ErrNotSent)
		_, err = rt.Request(t.Context(), "nobody", "tools/list", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownServer)
	})
}

func TestAHostsOwnTransportIsSupervisedAndToldOfExtensions(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "own", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "tell", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		told, err := json.Marshal([]any{req.ClientCapabilities().Extensions, req.Params.Meta["example/tag"]})
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(told)}}}, nil, err
	})
	sessions := make(chan *mcp.ServerSession, 2)
	rt := spawn(t, supervisor.MCP().WithExtension("example/ui", args(`{ "level": 2 }`)).
		RegisterTransport("own", func(context.Context, config.Server) (mcp.Transport, error) {
			ours, theirs := mcp.NewInMemoryTransports()
			session, err := server.Connect(t.Context(), theirs, nil)
			sessions <- session
			return ours, err
		}))

	for restarts := range 2 {
		waitStatus(t, rt, "own", func(s commands.Status) bool { return s.State == commands.Connected && s.Restarts == restarts })
		got := mustCall(t, rt, "own__tell", nil, commands.WithMeta(args(`{"example/tag":"t"}`)))
		if want := `[{"example/ui":{"level":2}},"t"]`; got != want {
			t.Errorf("the server was told %s, want %s", got, want)
		}
		if restarts == 0 {
			receive(t, sessions).Close()
		}
	}
}

func TestAnExtensionWithBadSettingsIsSpawnsError(t *testing.T) {
	_, err := supervisor.MCP().WithExtension("example/ui", args(`[1]`)).Spawn(t.Context())
	if err == nil || !strings.Contains(err.Error(), "example/ui") {
		t.Errorf("Spawn: %v", err)
	}
}

func TestAnExtensionWithoutAPrefixIsSpawnsError(t *testing.T) {
	for _, name := range []string{"foo", "/foo", "foo/", ""} {
		rt, err := supervisor.MCP().WithExtension(name, nil).Spawn(t.Context())
		if err == nil {
			rt.Close()
		}
		if err == nil || !strings.Contains(err.Error(), "needs a prefix and a name") {
			t.Errorf("Spawn with the extension %q: %v", name, err)
		}
	}
}
