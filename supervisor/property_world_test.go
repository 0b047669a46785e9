package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

var (
	// In memory in the modern era, in memory in the legacy era, and over HTTP.
	worldServers = []string{"mem", "old", "web"}
	worldTools   = []*mcp.Tool{{Name: "write"}, {Name: "ask"}, {Name: "read", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}}
)

type faultyServer interface {
	Crash()
	CrashInNextCall()
	Hang()
	Resume()
	RequireLogin()
}

// world is one history's runtime, and what its servers and callers have seen.
type world struct {
	rt       *supervisor.Runtime
	file     string
	servers  map[string]faultyServer
	web      config.Server
	orders   []*order
	mayRetry bool
	lastSeen chan map[string]commands.State // a watcher's view, when its channel has closed
	alive    atomic.Int64                   // in-memory servers and running tools

	mu        sync.Mutex
	runs      map[string]int // by key
	questions []*commands.Elicitation
	breaches  []string
}

func newWorld(t *rapid.T, file string) *world {
	w := &world{file: file, runs: map[string]int{}, lastSeen: make(chan map[string]commands.State, 1)}
	web, mem, old := supervisortest.NewServer("web"), &stagedMemory{world: w}, &stagedMemory{world: w}
	for _, tool := range worldTools {
		web.AddTool(tool, w.runTool)
	}
	w.web, w.servers = web.Entry(), map[string]faultyServer{"web": web, "mem": mem, "old": old}
	w.save(t, `{"mcpServers":{}}`)
	b := supervisortest.Connect(supervisor.MCP(), web).
		RegisterInMemoryServer("mem", mem.start).RegisterInMemoryServer("old", old.start).
		WithServers(w.plainEntry("old")).WithServers(w.entries(t)...).FromJSONFiles(file).
		OnElicitation(func(e *commands.Elicitation) { w.asked(nil, e, time.Second) })
	if rapid.Bool().Draw(t, "without waiting") {
		b.WithStartWait(0)
	}
	var err error
	if w.rt, err = b.Spawn(context.Background()); err != nil {
		t.Fatal(err)
	}
	changes := w.rt.WatchStatus(context.Background())
	go func() {
		seen := map[string]commands.State{}
		for change := range changes {
			seen[change.Server] = change.State
		}
		w.lastSeen <- seen
	}()
	return w
}

// abandon keeps a failed history's leftovers from hiding why it failed.
func (w *world) abandon() {
	for _, o := range w.orders {
		o.cancel()
	}
	go w.rt.Close()
	time.Sleep(time.Minute)
}

func (w *world) plainEntry(name string) config.Server {
	return map[string]config.Server{"web": w.web, "mem": {Name: "mem", Protocol: "2026-07-28"}, "old": {Name: "old", Protocol: "2025-11-25"}}[name]
}

func (w *world) breach(format string, values ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.breaches = append(w.breaches, fmt.Sprintf(format, values...))
}

// runTool is every tool of every server. It counts its run, lasts, and returns its key.
func (w *world) runTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	w.alive.Add(1)
	defer w.alive.Add(-1)
	var in struct {
		Key   string
		Lasts time.Duration
	}
	if err := json.Unmarshal(req.Params.Arguments, &in); err != nil {
		return nil, err
	}
	if req.Params.Name == "ask" && req.Params.InputResponses == nil {
		form := &mcp.ElicitParams{Mode: "form", Message: in.Key, RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": form}}, nil
	}
	w.mu.Lock()
	w.runs[in.Key]++
	w.mu.Unlock()
	backoff.Sleep(ctx, in.Lasts)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Key}}}, nil
}

// asked is a person who takes a while, or never answers. o is nil for the runtime's own handler.
func (w *world) asked(o *order, e *commands.Elicitation, after time.Duration) {
	if o != nil && e.Message != o.key {
		w.breach("%v was shown the question of %s", o, e.Message)
	}
	w.mu.Lock()
	w.questions = append(w.questions, e)
	w.mu.Unlock()
	if after <= time.Minute {
		time.AfterFunc(after, e.Decline)
	}
}

// order is a command that the runtime has taken.
type order struct {
	key, kind string
	tool      string // if it is a call
	ctx       context.Context
	cancel    context.CancelFunc
	answered  func() bool // also fills in text and err
	text      string
	err       error
}

func (o *order) String() string { return fmt.Sprintf("command %s (%s %s)", o.key, o.kind, o.tool) }

func (w *world) newOrder(t *rapid.T) *order {
	o := &order{key: strconv.Itoa(len(w.orders))}
	if limit := pick(t, "deadline", 0, 0, 0, 50*time.Millisecond, 20*time.Second); limit > 0 {
		o.ctx, o.cancel = context.WithTimeout(context.Background(), limit)
	} else {
		o.ctx, o.cancel = context.WithCancel(context.Background())
	}
	return o
}

func submit[T any](w *world, o *order, cmd interface {
	commands.McpCommand
	Reply() <-chan commands.Reply[T]
}) {
	o.kind = fmt.Sprintf("%T", cmd)
	answered := false
	o.answered = func() bool {
		select {
		case reply := <-cmd.Reply():
			answered, o.err = true, reply.Err
			if result, ok := any(reply.Value).(*commands.Result); ok && reply.Err == nil {
				o.text = result.Text()
			}
		default:
		}
		return answered
	}
	w.orders = append(w.orders, o)
	start := time.Now()
	if w.rt.Commands() <- cmd; time.Since(start) > 0 {
		w.breach("the manager took %v to take %v", time.Since(start), o)
	}
}

// stagedMemory is an in-memory server that fails as a process does: a hang ends
// when it is replaced. Its stand-in for a missing login is a start that fails.
type stagedMemory struct {
	*world
	crashNext, failing atomic.Bool
	current            atomic.Pointer[instance]
}

type instance struct {
	server *mcp.Server
	life   context.Context // ends when the runtime stops it
	dead   context.Context // ends then, or when it crashes
	kill   context.CancelFunc
	hung   atomic.Bool
}

func (m *stagedMemory) start(life context.Context, entry config.Server) (*mcp.Server, error) {
	if m.failing.Load() {
		return nil, errors.New("staged failure to start")
	}
	in := &instance{life: life, server: mcp.NewServer(&mcp.Implementation{Name: entry.Name}, nil)}
	in.dead, in.kill = context.WithCancel(life)
	if last := m.current.Swap(in); last != nil && last.life.Err() == nil && life.Err() == nil {
		m.breach("server %q runs twice at once", entry.Name)
	}
	m.alive.Add(1)
	context.AfterFunc(life, func() { m.alive.Add(-1) })

	for _, tool := range worldTools {
		listed := *tool
		listed.InputSchema = json.RawMessage(`{"type":"object"}`)
		in.server.AddTool(&listed, m.runTool)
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

func (in *instance) crash() {
	in.kill()
	for session := range in.server.Sessions() {
		go session.Close()
	}
}

func (m *stagedMemory) Crash() {
	if in := m.current.Load(); in != nil {
		in.crash()
	}
}

func (m *stagedMemory) Hang() {
	if in := m.current.Load(); in != nil {
		in.hung.Store(true)
	}
}

func (m *stagedMemory) CrashInNextCall() { m.crashNext.Store(true) }
func (m *stagedMemory) RequireLogin()    { m.failing.Store(true); m.Crash() }
func (m *stagedMemory) Resume()          { m.failing.Store(false) }
