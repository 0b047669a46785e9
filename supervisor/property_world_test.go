package supervisor_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

var (
	// In memory in the modern and the legacy era, and over HTTP without and with sessions.
	worldServers = []string{"mem", "old", "web", "hosted"}
	worldTools   = []*mcp.Tool{{Name: "write"}, {Name: "ask"}, {Name: "unlock"}, {Name: "read", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}}
	worldOwners  = []commands.Owner{
		{}, {User: "ann", Session: "1"}, {User: "ann", Session: "2"}, {User: "anna"}, {Session: "1"}, {User: "ann"}, {User: "anna", Session: "1"},
	}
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
	rt      *supervisor.Runtime
	file    string
	servers map[string]faultyServer
	remote  map[string]*supervisortest.Server
	// A history is about few servers and owners, so that its steps meet.
	inPlay []string
	owners []commands.Owner
	limits config.Limits

	orders   []*order
	ends     map[commands.Owner]int
	mayRetry bool
	mayIdle  map[string]bool                // the servers that have had an idleTimeout
	mayStay  map[commands.Owner]bool        // those who have had a subscription or a client
	lastSeen chan map[string]commands.State // a watcher's view, when its channel has closed
	alive    atomic.Int64                   // in-memory servers and running tools
	cookies  atomic.Int64

	mu           sync.Mutex
	byKey        map[string]*order
	writes       []*order          // as they ran, on servers with state
	secrets      map[string]*order // the first call with each token, cookie or ${user.id}
	instances    []*instance
	httpSessions map[string]*sighting
	questions    []*commands.Elicitation
	breaches     []string
}

func newWorld(t *rapid.T, file string) *world {
	w := &world{
		file: file, lastSeen: make(chan map[string]commands.State, 1),
		inPlay: rapid.SliceOfNDistinct(rapid.SampledFrom(worldServers), 1, 3, rapid.ID).Draw(t, "servers"),
		owners: worldOwners[:pick(t, "owners", 4, 3, 1, len(worldOwners))],
		limits: config.Limits{Instances: pick(t, "instances", 2, 1, 8), TotalInstances: pick(t, "total instances", 256, 3, 2)},
		ends:   map[commands.Owner]int{}, mayIdle: map[string]bool{}, mayStay: map[commands.Owner]bool{},
		byKey: map[string]*order{}, secrets: map[string]*order{}, httpSessions: map[string]*sighting{},
	}
	web, hosted := w.equip(supervisortest.NewServer("web")), w.equip(supervisortest.NewLegacyServer("hosted"))
	mem, old := &stagedMemory{world: w, name: "mem"}, &stagedMemory{world: w, name: "old"}
	w.remote = map[string]*supervisortest.Server{"web": web, "hosted": hosted}
	w.servers = map[string]faultyServer{"web": web, "hosted": hosted, "mem": mem, "old": old}
	w.save(t, `{"mcpServers":{}}`)
	b := supervisortest.Allow(supervisortest.Connect(supervisor.MCP(), web, hosted), "mem", "old").
		RegisterInMemoryServer("mem", mem.start).RegisterInMemoryServer("old", old.start).
		WithRoots(rootOf(commands.Owner{})).OnElicitation(func(e *commands.Elicitation) { w.asked(nil, e, time.Second) })
	for _, name := range worldServers {
		entry := w.plainEntry(name)
		entry.Disabled = !slices.Contains(w.inPlay, name)
		b.WithServers(entry)
	}
	b.WithServers(w.entries(t)...).FromJSONFiles(file)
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
	for _, owner := range w.owners {
		w.watchEvents(owner)
	}
	return w
}

func (w *world) view(owner commands.Owner) *supervisor.View {
	if owner.User == "" {
		return w.rt.Session(owner.Session)
	}
	return w.rt.User(owner.User).Session(owner.Session)
}

// watchEvents follows an owner's events until its session ends. Users subscribe only to their own resource.
func (w *world) watchEvents(owner commands.Owner) {
	events := w.view(owner).WatchEvents(context.Background())
	go func() {
		for e := range events {
			if e.Kind == commands.ResourceUpdated && e.URI != uriOf(owner.User) {
				w.breach("%+v was told of %s", owner, e.URI)
			}
		}
	}()
}

// abandon keeps a failed history's leftovers from hiding why it failed.
func (w *world) abandon() {
	for _, o := range w.orders {
		o.cancel()
	}
	go w.rt.Close()
	time.Sleep(time.Minute)
	w.closeRemotes()
	time.Sleep(time.Minute)
}

// closeRemotes ends what is the HTTP servers' own to end: sessions, and tools whose cancellation did not reach them.
func (w *world) closeRemotes() {
	for _, server := range w.remote {
		server.Close()
	}
}

func (w *world) plainEntry(name string) config.Server {
	s := config.Server{Name: name, Protocol: map[string]string{"mem": "2026-07-28", "old": "2025-11-25"}[name]}
	if remote := w.remote[name]; remote != nil {
		s = remote.Entry()
	}
	s.Limits = w.limits
	return s
}

func (w *world) breach(format string, values ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.breachLocked(format, values...)
}

func (w *world) breachLocked(format string, values ...any) {
	w.breaches = append(w.breaches, fmt.Sprintf(format, values...))
}

// orderWith returns the order that has a key, or nil.
func (w *world) orderWith(key string) *order {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byKey[key]
}

// asked is a person who takes a while, or never answers. o is nil for the runtime's own handler.
func (w *world) asked(o *order, e *commands.Elicitation, after time.Duration) {
	cause := w.orderWith(e.Message)
	if o != nil && cause != o {
		w.breach("%v was shown the question of %v", o, cause)
	}
	if o == nil && cause != nil && cause.by.User != e.Owner.User {
		w.breach("%+v was shown the question of %v", e.Owner, cause)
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
	number       int // its place among the orders
	key, kind    string
	by           conversation
	server, tool string // if it is a call
	ctx          context.Context
	cancel       context.CancelFunc

	answered func() bool // also fills in the next four
	text     string
	err      error
	heard    bool // its context had not ended when the reply came
	// The orders from answeredBefore on were sent after its reply, and those below openUntil before it.
	answeredBefore, openUntil int

	// What the servers know of it. The world's lock guards these.
	runs    int
	reached *sighting
	foreign string // what its result could show of another session's
}

func (o *order) String() string {
	return fmt.Sprintf("command %s (%s %s %s, by %+v)", o.key, o.kind, o.server, o.tool, o.by)
}

func (o *order) isWrite() bool { return o.tool == "write" || o.tool == "ask" || o.tool == "unlock" }

func (w *world) newOrder(t *rapid.T) *order {
	owner := pick(t, "owner", w.owners...)
	o := &order{number: len(w.orders), key: strconv.Itoa(len(w.orders)), by: conversation{owner, w.ends[owner]}}
	ctx := commands.WithOwner(context.Background(), owner)
	if limit := pick(t, "deadline", 0, 0, 0, 50*time.Millisecond, 20*time.Second); limit > 0 {
		o.ctx, o.cancel = context.WithTimeout(ctx, limit)
	} else {
		o.ctx, o.cancel = context.WithCancel(ctx)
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
			o.heard, o.answeredBefore = o.ctx.Err() == nil, len(w.orders)
			if result, ok := any(reply.Value).(*commands.Result); ok && reply.Err == nil {
				o.text = result.Text()
			}
		default:
		}
		return answered
	}
	w.orders = append(w.orders, o)
	w.mu.Lock()
	w.byKey[o.key] = o
	w.mu.Unlock()
	start := time.Now()
	if w.rt.Commands() <- cmd; time.Since(start) > 0 {
		w.breach("the manager took %v to take %v", time.Since(start), o)
	}
}
