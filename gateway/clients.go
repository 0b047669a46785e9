package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How the runtime is told of each session's client, so that its servers are.

const (
	// maxVariants bounds the sets of capabilities that are remembered as having been added.
	maxVariants = 8
	// maxMerged bounds the capabilities of a user's modern clients, taken together.
	maxMerged = 16 << 10
)

// sessionClient is a view's record of what the runtime has been told.
type sessionClient struct {
	declaring sync.Mutex
	declared  atomic.Pointer[declared]
	roots     clientRoots
}

// declared never changes.
type declared struct {
	bridge.Client
	at     time.Time
	config *activeConfig
	modern bool
	// variants are the capabilities, as requests wrote them, that Capabilities includes.
	variants []json.RawMessage
}

func (d *declared) covers(r *request) bool {
	isOwn := func(variant json.RawMessage) bool { return bytes.Equal(variant, r.Capabilities.Raw) }
	return d != nil && d.config == r.config && d.modern == r.Modern && slices.ContainsFunc(d.variants, isOwn)
}

// expire has the next request declare its client again, before the runtime can have forgotten it.
func (c *sessionClient) expire(now time.Time) {
	if last := c.declared.Load(); last != nil && last.config != nil && now.Sub(last.at) > viewLife {
		expired := *last
		expired.config = nil
		c.declared.CompareAndSwap(last, &expired)
	}
}

// clients declares sessions' clients, and gives them what their servers send outside any call.
type clients struct {
	configs *configs
	views   *views
	relay   *relay
	workers *serve.Workers
}

// introduce returns when the runtime knows r's client, and has had time to learn its roots.
func (cs *clients) introduce(ctx context.Context, r *request) error {
	if r.host != nil { // its servers know the host already
		return nil
	}
	c := &r.view.client
	if !c.declared.Load().covers(r) {
		if err := cs.declare(ctx, r, nil); err != nil {
			return err
		}
		r.refresh()
	}
	if r.Capabilities.Roots && !r.Modern && r.Method != wire.Initialize && !c.roots.areCurrent() {
		cs.awaitRoots(ctx, r)
		r.refresh()
	}
	return nil
}

// declare takes the roots that a modern client has just named, or nil to keep the session's.
func (cs *clients) declare(ctx context.Context, r *request, roots []*mcp.Root) error {
	c := &r.view.client
	c.declaring.Lock()
	defer c.declaring.Unlock()
	last := c.declared.Load()
	if last.covers(r) && (roots == nil || digestOfRoots(roots) == digestOfRoots(last.Roots)) {
		return nil
	}
	own := json.RawMessage(bytes.Clone(r.Capabilities.Raw))
	next := &declared{at: time.Now(), config: r.config, modern: r.Modern, variants: []json.RawMessage{own}}
	next.Info, next.Capabilities = bytes.Clone(r.ClientInfo()), own
	next.Remote = !r.Caller.IsLocal() && !r.config.policy.ProfileOf(r.Caller).Roots
	if r.Modern {
		next.addTo(last)
	} else {
		next.Serve, next.OnLog = cs.serveFor(r.Client), cs.logFor(r.Client)
		next.OnNotification = cs.notifyFor(r.Client)
	}
	if roots != nil {
		next.Roots = roots
	}

	err := r.view.bridge.Declare(ctx, next.Client)
	if err == nil {
		c.declared.Store(next)
	} else if ctx.Err() == nil && !errors.Is(err, commands.ErrClosed) && !errors.Is(err, commands.ErrBusy) {
		return serve.InvalidParams("the client cannot be described to servers: %v", err)
	}
	return err
}

// addTo makes a modern request's declaration include the last. A user's modern clients are one
// session, and a legacy server would be started anew each time that its capabilities changed.
func (d *declared) addTo(last *declared) {
	if last == nil || !last.modern {
		d.Roots = []*mcp.Root{} // such a client can be asked only during a call, so no server is to wait
		return
	}
	d.Roots = last.Roots
	if merged := mergeObjects(last.Capabilities, d.Capabilities, 2); len(merged) <= maxMerged {
		d.Capabilities = merged
		d.variants = append(d.variants, last.variants[:min(len(last.variants), maxVariants-1)]...)
	}
}

// mergeObjects adds to a the members of b that it lacks. levels is how deep it goes into members that both have.
func mergeObjects(a, b json.RawMessage, levels int) json.RawMessage {
	if levels == 0 || !jsonx.IsObject(a) || !jsonx.IsObject(b) {
		return a
	}
	merged := jsonx.Lenient[map[string]json.RawMessage](a)
	for key, value := range jsonx.Lenient[map[string]json.RawMessage](b) {
		if old := merged[key]; !jsonx.IsNull(old) {
			value = mergeObjects(old, value, levels-1)
		}
		merged[key] = value
	}
	return serve.Encode(merged)
}

// declareRoots does nothing if no client has been declared.
func (v *view) declareRoots(ctx context.Context, roots []*mcp.Root) error {
	c := &v.client
	c.declaring.Lock()
	defer c.declaring.Unlock()
	last := c.declared.Load()
	if last == nil {
		return nil
	}
	next := *last
	next.Roots = roots
	c.declared.Store(&next)
	return v.bridge.Declare(ctx, next.Client)
}

func (cs *clients) permissionsOf(session *serve.Session) *access.Permissions {
	profile := cs.configs.current().policy.ProfileOf(session.Caller())
	return cs.views.of(ownerOfSession(session)).catalogue().Under(profile)
}

func (cs *clients) hasServer(session *serve.Session, server string) bool {
	isServed := session.Server == "" || session.Server == server
	return isServed && cs.permissionsOf(session).Reaches(server)
}

func (cs *clients) serveFor(c serve.Client) func(context.Context, string, string, json.RawMessage) (json.RawMessage, error) {
	return func(ctx context.Context, server, method string, params json.RawMessage) (json.RawMessage, error) {
		if !cs.hasServer(c.Session, server) || !c.Session.Capabilities().CanAnswer(method, params) {
			return unanswered(method)
		}
		return cs.relay.ask(ctx, asking{c, server, c.Session.Ask}, method, params)
	}
}

func (cs *clients) logFor(c serve.Client) func(string, commands.LogMessage) {
	return func(server string, m commands.LogMessage) {
		if cs.hasServer(c.Session, server) && isWanted(m, c.Session.LogLevel()) {
			c.Session.Notices.PutRaw(wire.Log, serve.Encode(m))
		}
	}
}

// notifyFor passes on the notifications of extensions. As with their requests, nothing
// says what they are about, so the profile must have all of the server.
func (cs *clients) notifyFor(c serve.Client) func(string, string, json.RawMessage) {
	return func(server, method string, params json.RawMessage) {
		// These name a question or a task, which may go by another id at the client.
		if method == wire.ElicitationComplete || strings.HasPrefix(method, "notifications/tasks") {
			return
		}
		if cs.hasServer(c.Session, server) && cs.permissionsOf(c.Session).GrantsInFull(server) {
			c.Session.Notices.PutRaw(method, params)
		}
	}
}
