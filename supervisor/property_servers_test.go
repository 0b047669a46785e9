package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

const (
	// An entry tells an HTTP server in these headers what an in-memory one reads in the entry itself.
	sharingHeader, userIDHeader = "X-Sharing", "X-User"
	// unlockedPrefix, and a call's key, name the tool that "unlock" adds to its instance.
	unlockedPrefix = "unlocked_"
)

// runTool is every tool of every server. It notes its run, lasts, and returns its key. in is nil over HTTP.
func (w *world) runTool(ctx context.Context, req *mcp.CallToolRequest, in *instance) (*mcp.CallToolResult, error) {
	w.alive.Add(1)
	defer w.alive.Add(-1)
	var given struct {
		Key   string
		Lasts time.Duration
	}
	_ = json.Unmarshal(req.Params.Arguments, &given) // a call with none is not an order
	result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: given.Key}}}
	o := w.orderWith(given.Key)
	if o == nil {
		return result, nil
	}

	var at *sighting
	if in != nil {
		at = &in.sighting
		w.visit(o, at, in.userWord)
	} else {
		header := req.Extra.Header
		at = w.httpSession(req.Session.ID(), header.Get(sharingHeader))
		w.visit(o, at, header.Get("Authorization"), header.Get("Cookie"), header.Get(userIDHeader))
	}
	if o.tool == "ask" && req.Params.InputResponses == nil {
		form := &mcp.ElicitParams{Mode: "form", Message: o.key, RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": form}}, nil
	}

	w.noteRun(o, at)
	if in != nil && o.isWrite() {
		_ = in.server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: uriOf(o.by.User)})
	}
	if in != nil && o.tool == "unlock" && !in.stateless {
		in.server.AddTool(&mcp.Tool{Name: unlockedPrefix + o.key, InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	}
	backoff.Sleep(ctx, given.Lasts)

	var root string
	if o.server == "old" && o.tool == "read" {
		if listed, err := req.Session.ListRoots(ctx, nil); err == nil {
			root = listed.Roots[0].URI
		}
	}
	w.noteResult(o, at, root)
	return result, nil
}

// equip gives an HTTP server the tools, and has it hand a new cookie to each request that has none.
func (w *world) equip(server *supervisortest.Server) *supervisortest.Server {
	for _, tool := range worldTools {
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return w.runTool(ctx, req, nil)
		})
	}
	server.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Cookie") == "" {
				reply.Header().Set("Set-Cookie", fmt.Sprint("n=", w.cookies.Add(1)))
			}
			next.ServeHTTP(reply, r)
		})
	})
	return server
}

func (w *world) httpSession(id, sharing string) *sighting {
	seen := &sighting{shared: sharing == "shared", stateless: sharing == "stateless" || id == ""}
	if id == "" {
		return seen
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.httpSessions[id] == nil {
		w.httpSessions[id] = seen
	}
	return w.httpSessions[id]
}

// stagedMemory is an in-memory server that fails as a process does: a hang ends
// when it is replaced. Its stand-in for a missing login is a start that fails.
type stagedMemory struct {
	*world
	name               string
	crashNext, failing atomic.Bool
}

type instance struct {
	sighting
	name     string
	userWord string // what ${user.id} stood for, if the entry has it
	server   *mcp.Server
	life     context.Context // ends when the runtime stops it
	dead     context.Context // ends then, or when it crashes
	kill     context.CancelFunc
	hung     atomic.Bool
}

func (m *stagedMemory) start(life context.Context, entry config.Server) (*mcp.Server, error) {
	if m.failing.Load() {
		return nil, errors.New("staged failure to start")
	}
	in := &instance{name: m.name, life: life, sighting: sighting{shared: entry.Shared, stateless: entry.Stateless}, userWord: entry.Env["USER_ID"]}
	in.server = mcp.NewServer(&mcp.Implementation{Name: m.name}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	in.server.AddResource(&mcp.Resource{Name: "own", URI: uriOf("")}, nil)
	in.dead, in.kill = context.WithCancel(life)
	for _, other := range m.running() {
		if life.Err() == nil && (len(m.owners) == 1 || (in.shared && other.shared)) {
			m.breach("server %q runs twice at once", m.name)
		}
	}
	m.mu.Lock()
	m.instances = append(m.instances, in)
	m.mu.Unlock()
	m.alive.Add(1)
	context.AfterFunc(life, func() { m.alive.Add(-1) })

	for _, tool := range worldTools {
		listed := *tool
		listed.InputSchema = json.RawMessage(`{"type":"object"}`)
		in.server.AddTool(&listed, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return m.runTool(ctx, req, in)
		})
	}
	in.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(in.dead, cancel)()
			result, err := next(ctx, method, req)
			if method == "tools/call" && m.crashNext.Swap(false) {
				in.crash()
			}
			if in.hung.Load() {
				<-in.dead.Done()
			}
			if in.dead.Err() != nil {
				backoff.Sleep(life, time.Microsecond) // the session closes first, and drops the result
			}
			return result, err
		}
	})
	return in.server, nil
}

// running returns the instances that the runtime has not stopped.
func (m *stagedMemory) running() (running []*instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, in := range m.instances {
		if in.name == m.name && in.life.Err() == nil {
			running = append(running, in)
		}
	}
	return running
}

func (in *instance) crash() {
	in.kill()
	for session := range in.server.Sessions() {
		go session.Close()
	}
}

func (m *stagedMemory) Crash() {
	for _, in := range m.running() {
		in.crash()
	}
}

func (m *stagedMemory) Hang() {
	for _, in := range m.running() {
		in.hung.Store(true)
	}
}

func (m *stagedMemory) CrashInNextCall() { m.crashNext.Store(true) }
func (m *stagedMemory) RequireLogin()    { m.failing.Store(true); m.Crash() }
func (m *stagedMemory) Resume()          { m.failing.Store(false) }
