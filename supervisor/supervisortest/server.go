package supervisortest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// Server is a server whose faults a test stages. It is safe for concurrent use.
// Under testing/synctest, make it inside the bubble.
type Server struct {
	name, host string
	sdk        *mcp.Server
	legacy     bool

	mu         sync.Mutex
	process    *process
	middleware []func(http.Handler) http.Handler
	instances  map[string]int // by HTTP session id
	exchanges  map[*exchange]bool
	unnoticed  bool            // the next request finds the server down
	thawed     chan struct{}   // nil unless the server hangs
	tokens     map[string]bool // those that are accepted; nil unless a login is required
	crashNext  bool
	question   *question
	calls      []Call
}

// Call is one run of a tool.
type Call struct {
	// Tool is the server's own name for it.
	Tool      string
	Arguments json.RawMessage
	// Answer is the answer to the question that the call asked, if it asked one.
	Answer *commands.Answer
	// Instance says in which HTTP session of a legacy server the call ran. Sessions
	// are numbered from 1, by their first call. It is 0 at a modern server.
	Instance int
}

// NewServer returns a server with tools of these names, each of which returns
// its arguments as text. It keeps no state, and needs no closing.
func NewServer(name string, tools ...string) *Server { return newServer(name, false, tools) }

// NewLegacyServer is [NewServer] for a server with HTTP sessions. Each is an instance
// with its own [Server.History], which a crash loses. Call [Server.Close] when done.
func NewLegacyServer(name string, tools ...string) *Server { return newServer(name, true, tools) }

func newServer(name string, legacy bool, tools []string) *Server {
	s := &Server{
		name: name, host: strings.ToLower(rand.Text()) + ".invalid", legacy: legacy,
		exchanges: map[*exchange]bool{}, instances: map[string]int{},
		sdk: mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, &mcp.ServerOptions{
			Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
		}),
	}
	s.process = s.newProcess()
	s.sdk.AddReceivingMiddleware(s.endWithProcess)
	for _, tool := range tools {
		s.AddTool(&mcp.Tool{Name: tool}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, nil
		})
	}
	return s
}

// Entry returns the server's entry. To give it other settings, change them and
// pass it to WithServers after [Connect].
func (s *Server) Entry() config.Server {
	return config.Server{Name: s.name, URL: "https://" + s.host + "/mcp"}
}

// AddTool adds or replaces a tool, at any time. Without an input schema it takes any object.
func (s *Server) AddTool(tool *mcp.Tool, handler mcp.ToolHandler) {
	listed := *tool
	if listed.InputSchema == nil {
		listed.InputSchema = json.RawMessage(`{"type":"object"}`)
	}
	s.sdk.AddTool(&listed, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ask, crash := s.begin(req)
		if ask != nil {
			return ask, nil
		}
		if crash {
			defer s.Crash()
		}
		return handler(ctx, req)
	})
}

// Calls returns the calls that have reached a tool, in order.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// History returns what the instance that runs req remembers: its calls so far, with
// req among them. A tool's handler can take that for its state. A modern server remembers nothing.
func (s *Server) History(req *mcp.CallToolRequest) []Call {
	if !s.legacy {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	instance := s.instances[req.Session.ID()]
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return c.Instance != instance })
}

// Wrap puts HTTP middleware before the server and its login, to see or set headers and cookies.
func (s *Server) Wrap(middleware func(http.Handler) http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.middleware = append(s.middleware, middleware)
}

// begin returns the staged question, or else records the call and says whether it is to crash.
func (s *Server) begin(req *mcp.CallToolRequest) (ask *mcp.CallToolResult, crash bool) {
	params := req.Params
	s.mu.Lock()
	defer s.mu.Unlock()
	call := Call{Tool: params.Name, Arguments: params.Arguments, Answer: answerIn(params)}
	if q := s.question; q != nil && len(params.InputResponses) == 0 {
		s.question = nil
		return q.result(), false
	}
	if s.legacy {
		id := req.Session.ID()
		s.instances[id] = cmp.Or(s.instances[id], len(s.instances)+1)
		call.Instance = s.instances[id]
	}
	s.calls = append(s.calls, call)
	crash, s.crashNext = s.crashNext, false
	return nil, crash
}
